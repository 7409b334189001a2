"""Small jobs and the API's memory during renders, uploads, downloads and misestimated jobs."""

import http.client
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import orjson
import polars as pl

from benchmarks.timing import format_ms
from harness.files import write_to_bytes
from harness.memory import list_api_processes, track_memory_growth
from harness.tables import as_npy, generate_mixture

_IDLE_SECONDS, _LOADED_SECONDS = 3, 20
_DOWNLOAD_ROW_COUNT = 2_000_000


def measure_mixed_load(process, client, time_small_jobs, data_seed):
    """Yield table rows for the service `process`. `time_small_jobs(seconds)` returns latencies."""
    table = generate_mixture(760_000, 12, 8, 1.2, data_seed).astype(np.float64).round(7)
    uploads = {
        "CSV": write_to_bytes(pl.DataFrame(table).write_csv),
        "JSON": orjson.dumps(table, option=orjson.OPT_SERIALIZE_NUMPY),
    }
    loads = {f"{name} uploads": _prepare_upload(client, body) for name, body in uploads.items()}
    loads |= _prepare_downloads(client, data_seed)
    loads["renders"] = _prepare_render(client, table[:20_000])
    loads["misestimated jobs"] = _prepare_misestimated_job(client, data_seed)
    # Starts the subprocesses, so that their idle size is not counted as growth.
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(client.upload, [as_npy(table[:20_000])] * 2))

    idle_p95 = np.percentile(time_small_jobs(_IDLE_SECONDS), 95)
    api_processes, stop = list_api_processes(process), threading.Event()
    get_growth, get_api_growth = map(track_memory_growth, (api_processes, api_processes[:1]))
    with ThreadPoolExecutor(len(loads)) as pool:
        counts = {name: pool.submit(_repeat_until, stop, load) for name, load in loads.items()}
        try:
            time.sleep(0.5)
            loaded_p95 = np.percentile(time_small_jobs(_LOADED_SECONDS), 95)
        finally:
            stop.set()

    yield "mixed load", ", ".join(f"{count.result()} {name}" for name, count in counts.items())
    yield (
        "small job's p95 when idle and under that load, ms",
        f"{format_ms(idle_p95)}, {format_ms(loaded_p95)} ({loaded_p95 / idle_p95:.1f}x)",
    )
    upload_bytes = sum(map(len, uploads.values()))
    yield (
        f"peak growth of the API, and with its parsers, for {upload_bytes / 1e6:.0f} MB of uploads",
        f"{get_api_growth() / 1e6:.0f}, {get_growth() / 1e6:.0f} MB "
        f"({get_growth() / upload_bytes:.1f}x)",
    )


def _repeat_until(stop, load):
    count = 0
    while not stop.is_set():
        load()
        count += 1
    return count


def _prepare_upload(client, content):
    return lambda: client.delete(f"/v1/datasets/{client.upload(content)}").raise_for_status()


def _prepare_downloads(client, data_seed):
    dataset = client.upload(as_npy(generate_mixture(_DOWNLOAD_ROW_COUNT, 2, 3, 6, data_seed)))
    job = client.submit(wait=60, dataset=dataset, k=3, restarts=1, silhouette=False)

    def download():
        # `http.client` minimizes the CPU time that the load generator takes from the service.
        with closing(http.client.HTTPConnection("127.0.0.1", client.base_url.port)) as connection:
            for path in (job["files"]["rows.csv"], f"/v1/jobs/{job['id']}"):
                connection.request("GET", path)
                response = connection.getresponse()
                assert response.status == 200
                while response.read(2**20):
                    pass

    download()
    return {f"downloads by client {number}": download for number in (1, 2)}


def _prepare_render(client, table):
    dataset = client.upload(as_npy(table))
    # Fitted in advance, so that the renders do not wait for the misestimated jobs.
    spec = {"dataset": dataset, "k": 8, "restarts": 1, "silhouette": False}
    jobs = [client.submit(wait=60, **spec) for _ in range(40)]
    return lambda: client.get(jobs.pop()["files"]["report.html"]).raise_for_status()


def _prepare_misestimated_job(client, data_seed):
    """The planner cannot see that each of the two columns becomes 1,000 features."""
    codes = np.random.default_rng(data_seed).integers(0, 1000, (5000, 2))
    dataset = client.upload("a,b\n" + "".join(f"a{a},b{b}\n" for a, b in codes))

    def run_job():
        job = client.submit(wait=2, dataset=dataset, columns=["a", "b"], k=20, silhouette=False)
        assert job["status"] != "failed", job
        client.delete(f"/v1/jobs/{job['id']}")

    return run_job
