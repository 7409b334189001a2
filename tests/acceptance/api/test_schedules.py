"""Schedules and webhooks on real processes: two APIs and two workers on one Redis."""

from contextlib import ExitStack
from datetime import datetime
from itertools import pairwise

import pytest
from standardwebhooks import Webhook

from harness import deployment
from harness.processes import start_redis_server, start_service, wait_until
from harness.tables import as_npy, generate_mixture
from harness.webhook_endpoint import SECRET, start_webhook_endpoint

WEBHOOK_SETTINGS = {"webhook_secret": SECRET, "webhook_allow": "127.0.0.1"}


@pytest.fixture(scope="module")
def clients(tmp_path_factory):
    directory = tmp_path_factory.mktemp("roles")
    with ExitStack() as stack:
        url = stack.enter_context(start_redis_server(directory, "--appendonly", "yes"))
        clients = [
            stack.enter_context(deployment.start_api(directory, redis_url=url, **WEBHOOK_SETTINGS))[
                1
            ]
            for _ in range(2)
        ]
        for name in "ab":
            stack.enter_context(deployment.start_worker(directory, name, redis_url=url))
        for client in clients:
            client.wait_until_ready()
        yield clients


def test_schedule_runs_one_job_per_fire_time_on_the_latest_dataset_version(clients):
    client, payloads = clients[0], []
    all_rows = generate_mixture(3300, 4, 5, 3.0)
    with start_webhook_endpoint() as (port, received):
        spec = {"kind": "kmeans", "k": 5, "dataset": "customers", "continue_from": "segments"}
        spec |= {"save_as": "segments", "webhook": {"url": f"http://127.0.0.1:{port}/hook"}}
        for run_index in range(3):
            rows = all_rows[150 * run_index :][:3000]
            dataset = client.put("/v1/datasets/customers", content=as_npy(rows)).json()["id"]
            if run_index == 0:
                stored = client.put("/v1/schedules/nightly", json={"every_seconds": 5, "job": spec})
            _, headers, body = wait_until(lambda run_index=run_index: received[run_index:])[0]
            payloads.append(Webhook(SECRET).verify(body, headers))
            assert (payloads[-1]["dataset"], payloads[-1]["schedule"]) == (dataset, "nightly")
        last_job_id = clients[1].get("/v1/schedules/nightly").json()["last_job"]
        assert clients[1].delete("/v1/schedules/nightly").status_code == 204
        wait_until(lambda: client.get_job(last_job_id)["webhook"]["status"] == "delivered")

    assert stored.status_code == 201
    listed = client.get("/v1/jobs?schedule=nightly").json()["items"]
    assert [job["id"] for job in reversed(listed)] == [job["id"] for job in payloads]
    assert len(received) == 3
    fire_times = [datetime.fromisoformat(job["scheduled_for"]) for job in payloads]
    assert [(b - a).total_seconds() for a, b in pairwise(fire_times)] == [5, 5]
    results = [job["result"] for job in payloads]
    assert [result["model"]["version"] for result in results] == [1, 2, 3]
    assert "labels" not in results[0]
    assert results[0]["changes"] is None
    labels = [client.get_job(job["id"])["result"]["labels"] for job in payloads]
    for before, after in pairwise(labels):
        assert sum(a != b for a, b in zip(before[150:], after, strict=False)) < 30


def test_schedule_is_listed_run_on_demand_and_validated(clients):
    client = clients[0]
    body = {"cron": "@yearly", "paused": True, "job": {"kind": "mds", "data": [1, 2]}}

    responses = [client.put("/v1/schedules/rare", json=body) for _ in range(2)]
    job = client.post("/v1/schedules/rare/run?wait=30").json()

    assert [response.status_code for response in responses] == [201, 200]
    assert (job["status"], job["schedule"]) == ("succeeded", "rare")
    stored = responses[1].json() | {"last_job": job["id"]}
    assert client.get("/v1/schedules/rare").json() == stored
    # Lists omit per-row arrays.
    listed = stored | {"job": {"kind": "mds", "data": []}}
    assert client.get("/v1/schedules").json()["items"] == [listed]
    assert client.put("/v1/schedules/rare", json=body | {"cron": "never"}).status_code == 422
    assert client.put("/v1/schedules/job_1", json=body).status_code == 422
    assert client.post("/v1/schedules/none/run").status_code == 404


def test_webhook_is_delivered_after_two_failures_and_a_service_restart(tmp_path):
    with start_webhook_endpoint(500, 503) as (port, received):
        with start_service(tmp_path, **WEBHOOK_SETTINGS) as (_, client):
            webhook = {"url": f"http://127.0.0.1:{port}"}
            job_id = client.submit(k=1, data=[1], webhook=webhook)["id"]
            client.put(
                "/v1/schedules/kept", json={"cron": "@daily", "job": {"kind": "mds", "data": [1]}}
            )
            wait_until(lambda: "503" in str(client.get_job(job_id)["webhook"]["error"]))
        assert len(received) == 2

        with start_service(tmp_path, **WEBHOOK_SETTINGS) as (_, client):
            wait_until(lambda: client.get_job(job_id)["webhook"]["status"] == "delivered")

            assert client.get_job(job_id)["webhook"]["attempts"] == 3
            assert client.get("/v1/schedules/kept").json()["next_run_at"]
    payloads = [Webhook(SECRET).verify(request.body, request.headers) for request in received]
    assert [payload["id"] for payload in payloads] == [job_id] * 3
    assert {request.headers["webhook-id"] for request in received} == {job_id}
