import csv
import json

import numpy as np
import pytest

from harness.processes import wait_until
from harness.tables import EXAMPLES, as_npy, generate_mixture
from kmeansd.schemas.jobs import Job
from tests.oracles import assert_kmeans_invariants

ROWS = [[0, 0], [0, 1], [10, 10], [10, 11], [10, 12]]
SPEC = {"kind": "kmeans", "k": 2, "data": ROWS}


def post_file(client, content, spec='{"kind": "kmeans", "k": 2}', **request):
    return client.post("/v1/jobs?wait=30", files={"file": content}, data={"spec": spec}, **request)


def test_kmeans_job_on_old_faithful(client):
    response = post_file(client, (EXAMPLES / "faithful.csv").read_bytes())

    job = Job.model_validate(response.json())
    assert (response.status_code, response.headers["location"]) == (200, f"/v1/jobs/{job.id}")
    assert (job.status, job.progress, job.error) == ("succeeded", 1, None)
    assert job.created_at <= job.started_at <= job.ended_at
    assert (job.expires_at - job.ended_at).days == 7
    assert job.result.within_ss == pytest.approx(8901.769, abs=1e-3)
    assert job.result.sizes == [172, 100]
    assert job.result.silhouette.average == pytest.approx(0.72405, abs=1e-5)


def test_stored_spec_includes_defaults_and_reproduces_the_result(client):
    job = client.submit(wait=30, data=generate_mixture(500, 3, 1, 1).tolist(), k=9)

    unset = {key for key, value in job["spec"].items() if value is None}
    optional_keys = {
        "webhook",
        "weights",
        "save_as",
        "continue_from",
        "publish_if",
        "cluster_names",
    }
    assert unset <= optional_keys | {"exclude_columns", "categorical_columns", "profile_columns"}
    assert (job["spec"]["dataset"], job["spec"]["columns"]) == (job["dataset"], ["x1", "x2", "x3"])
    assert client.run_job(**job["spec"]) == job["result"]


def test_all_upload_methods_give_equal_results(client):
    table = generate_mixture(20_000, 3, 4, 2.0).astype(float)
    text = "".join(",".join(map(repr, row)) + "\n" for row in table.tolist())
    spec = json.dumps({"kind": "kmeans", "k": 2, "data": table.tolist()})
    curl_headers = {"Content-Type": "application/x-www-form-urlencoded"}
    spec_as_file = {"file": as_npy(table), "spec": b'{"kind": "kmeans", "k": 2}'}

    results = [
        client.run_job(dataset=client.upload(as_npy(table)), k=2),
        client.run_job(dataset=client.upload(json.dumps(table.tolist())), k=2),
        client.post("/v1/jobs?wait=30", content=spec, headers=curl_headers).json()["result"],
        client.post("/v1/jobs?wait=30", files=spec_as_file).json()["result"],
        post_file(client, text.encode()).json()["result"],
    ]

    assert all(result == results[0] for result in results)
    assert_kmeans_invariants(table, results[0])


def test_summary_view_omits_only_per_row_fields(client):
    job = client.submit(wait=30, **SPEC)

    summary = client.get(f"/v1/jobs/{job['id']}?view=summary").json()

    del job["result"]["labels"], job["result"]["ids"]
    del job["result"]["silhouette"]["widths"], job["result"]["silhouette"]["neighbors"]
    assert summary == job


def test_prefer_header_waits_like_the_query_parameter(client):
    response = client.post("/v1/jobs", json=SPEC, headers={"Prefer": "respond-async, wait=30"})

    assert (response.status_code, response.json()["status"]) == (200, "succeeded")


def test_small_job_is_not_blocked_by_a_large_job_which_can_be_canceled(
    client, long_running_spec, store
):
    response = client.post("/v1/jobs?wait=0.2", json={"kind": "kmeans", **long_running_spec})
    url = response.headers["location"]
    assert response.status_code == 202
    wait_until(lambda: store.zcard("kmeansd:leases") == 2)

    assert client.run_job(**SPEC)["sizes"] == [3, 2]
    assert client.get(url).json()["status"] == "running"
    assert client.get(f"{url}/files/rows.csv").status_code == 409

    canceled = client.post(f"{url}/cancel").json()
    assert (canceled["status"], canceled["result"]) == ("canceled", None)
    assert client.run_job(**long_running_spec | {"restarts": 1})["k"] == 300


def test_canceling_a_completed_job_has_no_effect(client):
    job = client.submit(wait=30, **SPEC)

    assert client.post(f"/v1/jobs/{job['id']}/cancel").json() == job


def test_deleting_a_running_job_removes_it(client, long_running_spec, store):
    job_id = client.submit(**long_running_spec)["id"]
    wait_until(lambda: client.get_job(job_id)["status"] == "running")

    assert client.delete(f"/v1/jobs/{job_id}").status_code == 204

    assert client.run_job(**long_running_spec | {"restarts": 1})["k"] == 300
    assert client.get(f"/v1/jobs/{job_id}").status_code == 404
    assert store.keys(f"*{job_id}*") == []


def test_job_that_exceeds_its_timeout_fails(client, long_running_spec):
    job = client.submit(wait=60, timeout_seconds=0.2, **long_running_spec)

    assert (job["status"], job["error"]["code"]) == ("failed", "timeout")


def test_data_error_fails_the_job_with_a_problem(client):
    job = client.submit(wait=30, data=[1, 1, 1, 2, 2, 2], k=3)

    assert (job["status"], job["result"], job["files"]) == ("failed", None, {})
    assert (job["error"]["status"], job["error"]["code"]) == (422, "too_few_distinct_rows")


def test_job_list_is_newest_first_paginated_filtered_and_omits_results(client):
    ids = [client.submit(wait=30, data=[1, 1, 2], k=k)["id"] for k in (2, 3, 2)]

    first = client.get("/v1/jobs?limit=2&kind=kmeans").json()
    second = client.get("/v1/jobs", params={"limit": 1, "after": first["next"]}).json()
    failed = client.get("/v1/jobs?status=failed&limit=1000").json()

    assert [job["id"] for job in first["items"] + second["items"]] == ids[::-1]
    assert first["items"][0]["result"] is None
    assert (failed["items"][0]["id"], failed["next"]) == (ids[1], None)
    assert {job["status"] for job in failed["items"]} == {"failed"}


def test_idempotency_key_compares_request_content(client):
    content, key = b"x\n1\n2\n9\n", {"Idempotency-Key": "nightly 1"}
    first = post_file(client, content, headers=key).json()

    repeated = post_file(client, content, '{"k":2,"kind":"kmeans"}', headers=key)
    other_file = post_file(client, content + b"7\n", headers=key)
    other_spec = post_file(client, content, '{"kind": "kmeans", "k": 3}', headers=key)

    assert repeated.json() == first
    assert other_file.json()["code"] == other_spec.json()["code"] == "idempotency_conflict"
    assert other_file.status_code == 422


def test_rows_csv_has_every_row_and_escapes_formulas(client):
    content = b'name,x\n=1+1,0\n"a,""b",4\n@c,\n-5,20\n'
    job = post_file(client, content, '{"kind": "kmeans", "k": 2, "scale": "minmax"}').json()

    rendered, stored = (client.get(job["files"]["rows.csv"]) for _ in range(2))

    header, *rows = csv.reader(rendered.text.splitlines())
    assert (rendered.headers["content-type"], rendered.text) == (
        "text/csv; charset=utf-8",
        stored.text,
    )
    assert header == ["id", "label", "distance", "silhouette"]
    assert [row[:2] for row in rows] == [["'=1+1", "0"], ['a,"b', "0"], ["'@c", ""], ["-5", "1"]]
    numbers = [[float(cell or "nan") for cell in row[2:]] for row in rows]
    np.testing.assert_allclose(numbers, [[0.1, 0.8], [0.1, 0.75], [np.nan] * 2, [0, 0]])


def test_rows_csv_numbers_rows_that_have_no_ids(client):
    job = client.submit(wait=30, data=[1, 3, 10], k=2, silhouette=False)

    assert (
        client.get(job["files"]["rows.csv"]).text
        == "id,label,distance\n1,0,1.0\n2,0,1.0\n3,1,0.0\n"
    )
