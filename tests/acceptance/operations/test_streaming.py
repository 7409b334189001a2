"""Large uploads, files and results, and what they cost the API process."""

import hashlib
import http.client
import io
import os
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import redis

import kmeansd.client
from harness.deployment import start_api
from harness.memory import list_api_processes, track_memory_growth
from harness.processes import start_service, wait_until
from harness.tables import as_npy

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

ROW_COUNT = 600_000
IDS = "customer-" + pl.int_range(ROW_COUNT, eager=True).cast(pl.String).str.zfill(50)
# Even rows are near 0, and odd rows near 10.
VALUES = np.arange(ROW_COUNT) % 2 * 10 + np.random.default_rng(0).random(ROW_COUNT)


@pytest.fixture(scope="module")
def service_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("streaming")


@pytest.fixture(scope="module")
def service(service_directory):
    with start_service(service_directory) as (process, client):
        yield process, client
        assert "Traceback" not in process.read_output(), process.read_output()


@pytest.fixture(scope="module")
def redis_client(service, service_directory):
    with redis.Redis(unix_socket_path=str(service_directory / "redis.sock")) as connection:
        yield connection


@pytest.fixture(scope="module")
def large_spec(service):
    """A spec whose result and `rows.csv` have about 40 and 50 MB."""
    pl.DataFrame({"id": IDS, "x": VALUES}).write_parquet(file := io.BytesIO())
    dataset = service[1].upload(file.getvalue())
    return {"dataset": dataset, "k": 2, "restarts": 1, "silhouette": False}


@pytest.fixture(scope="module")
def large_job(service, large_spec):
    job = service[1].submit(wait=60, **large_spec)
    assert job["result"]["ids"] == IDS.to_list()
    return job


def hash_download(client, path):
    digest = hashlib.sha256()
    with client.stream("GET", path) as response:
        for chunk in response.raise_for_status().iter_bytes():
            digest.update(chunk)
    return digest.digest()


def test_abandoned_requests_share_one_render_and_block_no_prediction(service, redis_client):
    process, client = service
    job = client.submit(wait=60, k=2, data=[[0], [1], [10], [11]], save_as="pairs")
    request = f"GET {job['files']['report.html']} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()
    # A lease that no worker holds keeps the render pending for as long as the test needs.
    task = f"default {job['id']} file:report.html"
    redis_client.zadd("kmeansd:leases", {task: 2**50})

    for _ in range(12):
        with socket.create_connection(("127.0.0.1", client.base_url.port)) as connection:
            connection.sendall(request)
    prediction = client.post("/v1/models/pairs/predict", json={"data": [[0.5]]})
    # This body is large enough to need a subprocess.
    bulk_prediction = client.post(
        "/v1/models/pairs/predict", content=b'{"data": [[0.5]]}' + b" " * 2**19
    )
    assert (
        prediction.json()["labels"]
        == bulk_prediction.json()["labels"]
        == [job["result"]["labels"][0]]
    )
    redis_client.zrem("kmeansd:leases", task)

    def count_log_lines(text):
        lines = process.read_output().splitlines()
        return sum(text in line and job["id"] in line for line in lines)

    assert "<html" in client.get(job["files"]["report.html"]).text
    wait_until(lambda: count_log_lines("/files/{name}") == 13 and count_log_lines("was rendered"))
    assert count_log_lines("was rendered") == 1


def test_large_file_is_written_in_chunks_and_downloaded_intact(
    service, large_job, redis_client, tmp_path
):
    with kmeansd.client.Client(str(service[1].base_url)) as client:
        client.download_file(large_job["id"], "rows.csv", tmp_path / "rows.csv")

    rows = pl.read_csv(tmp_path / "rows.csv")
    assert rows["id"].to_list() == IDS.to_list()
    assert rows["label"].to_list() == large_job["result"]["labels"]
    means = np.tile([VALUES[::2].mean(), VALUES[1::2].mean()], ROW_COUNT // 2)
    np.testing.assert_allclose(rows["distance"], np.abs(VALUES - means), atol=1e-9)
    key = f"kmeansd:t:default:{large_job['id']}"
    assert max(redis_client.hstrlen(key, field) for field in redis_client.hkeys(key)) <= 2**20


@linux_only
@pytest.mark.parametrize("suffix", ["", "/files/rows.csv"], ids=["result", "file"])
def test_four_downloads_take_less_memory_than_one_copy(service, large_job, suffix):
    process, client = service
    path = f"/v1/jobs/{large_job['id']}{suffix}"
    get_growth = track_memory_growth(list_api_processes(process)[:1])
    content = client.get(path).raise_for_status().content

    with ThreadPoolExecutor(4) as pool:
        digests = set(pool.map(lambda _: hash_download(client, path), range(4)))

    assert digests == {hashlib.sha256(content).digest()}
    assert get_growth() < len(content)


def test_download_of_a_deleted_job_is_visibly_truncated(service, large_spec):
    _, client = service
    job_id = client.submit(**large_spec)["id"]
    with closing(http.client.HTTPConnection("127.0.0.1", client.base_url.port)) as connection:
        connection.request("GET", f"/v1/jobs/{job_id}?wait=60")
        response = connection.getresponse()

        client.delete(f"/v1/jobs/{job_id}").raise_for_status()

        with pytest.raises(http.client.IncompleteRead):
            response.read()


def test_lists_and_summaries_have_no_per_row_arrays(service):
    _, client = service
    labels = [f"segment number {row % 2}" for row in range(100_000)]
    dataset = client.upload(as_npy(VALUES[: len(labels), None]))
    spec = {"kind": "evaluate", "dataset": dataset, "labels": labels, "truth": labels}
    job = client.submit(wait=60, silhouette=False, **spec)
    client.put("/v1/schedules/scores", json={"cron": "@yearly", "job": spec}).raise_for_status()

    page = client.get("/v1/jobs?kind=evaluate")
    summary = client.get(f"/v1/jobs/{job['id']}?view=summary")
    schedules = client.get("/v1/schedules")

    assert max(len(response.content) for response in (page, summary, schedules)) < 10_000
    summary_spec = job["spec"] | {"labels": [], "truth": []}
    assert page.json()["items"][0]["spec"] == summary.json()["spec"] == summary_spec
    assert client.post("/v1/jobs", json=summary_spec).status_code == 422
    assert client.get("/v1/schedules/scores").json()["job"] == spec
    assert job["spec"]["labels"] == labels
    assert client.run_job(**job["spec"]) == job["result"]


@linux_only
def test_wide_table_is_parsed_outside_the_api_process(service):
    process, client = service
    api = list_api_processes(process)[0]
    rows = np.random.default_rng(0).integers(0, 10, (2, 10_000))
    content = "\n".join(",".join(map(str, row)) for row in rows)

    def measure_cpu_seconds():
        parsers = sum(child.cpu_times().user for child in api.children())
        return np.array([api.cpu_times().user, parsers])

    client.upload(content)
    before = measure_cpu_seconds()
    response = client.post("/v1/datasets", content=content)
    api_seconds, parser_seconds = measure_cpu_seconds() - before

    assert len(response.json()["columns"]) == 10_000
    assert api_seconds < parser_seconds


@linux_only
def test_killed_api_leaves_no_spool_file(service, service_directory, tmp_path, monkeypatch):
    (spool_directory := tmp_path / "spool").mkdir()
    monkeypatch.setenv("TMPDIR", str(spool_directory))
    redis_url = f"unix://{service_directory}/redis.sock"
    with start_api(tmp_path, redis_url=redis_url) as (process, client):
        client.wait_until_ready()
        api = list_api_processes(process)[0]
        with closing(http.client.HTTPConnection("127.0.0.1", client.base_url.port)) as connection:
            connection.request("POST", "/v1/datasets", b"1,2\n" * 10**6, {"Content-Length": 10**8})
            wait_until(
                lambda: any(str(spool_directory) in target for target in list_open_files(api))
            )

            api.kill()
            process.popen.wait()

    assert list(spool_directory.iterdir()) == []


def list_open_files(process):
    """Return the targets of the descriptors of `process`. psutil omits files without a name."""
    return [os.path.realpath(path) for path in Path(f"/proc/{process.pid}/fd").iterdir()]
