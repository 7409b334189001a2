"""An Idempotency-Key on datasets, models and schedule runs."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import orjson
import pytest

from service.examples import MODELS

SPEC = {"kind": "kmeans", "k": 2, "data": [0, 1, 10, 11]}
MODEL = next(iter(MODELS.values()))
LARGE_TABLE = b"1.5\n" * 1_000_000
# Each request's collection, then a method, path and body, and a path and body that conflict.
REQUESTS = {
    "dataset": ("datasets", "POST", "datasets", b"1\n2\n", "datasets", b"1\n3\n"),
    "staged": ("datasets", "PUT", "datasets/a", LARGE_TABLE, "datasets/b", LARGE_TABLE),
    "read options": ("datasets", "POST", "datasets", b"1\n2\n", "datasets?header=true", b"1\n2\n"),
    "model": ("models", "PUT", "models/a", orjson.dumps(MODEL), "models/b", orjson.dumps(MODEL)),
    "run": ("jobs", "POST", "schedules/valid/run", b"", "schedules/failing/run", b""),
    "failed run": ("jobs", "POST", "schedules/failing/run", b"", "schedules/valid/run", b""),
}


@pytest.mark.parametrize("name", REQUESTS)
def test_repeated_key_creates_one_object(client, store, name):
    collection, method, path, body, other_path, other_body = REQUESTS[name]
    client.delete_all_objects()
    failing_spec = {"kind": "kmeans", "k": 2, "dataset": "absent"}
    for schedule, spec in {"valid": SPEC, "failing": failing_spec}.items():
        client.put(f"/v1/schedules/{schedule}", json={"cron": "@yearly", "job": spec})
    headers = {"Idempotency-Key": uuid.uuid4().hex}

    def send_request(path, body):
        return client.request(method, f"/v1/{path}", content=body, headers=headers).json()

    with ThreadPoolExecutor(4) as threads:
        (object_id,) = set(threads.map(lambda _: send_request(path, body)["id"], range(4)))

    assert [item["id"] for item in client.get(f"/v1/{collection}").json()["items"]] == [object_id]
    assert len(store.keys("kmeansd:t:default:ds_*")) <= 1
    assert send_request(other_path, other_body)["code"] == "idempotency_conflict"
    client.delete(f"/v1/{collection}/{object_id}")
    assert send_request(path, body)["id"] != object_id
    client.delete_all_objects()


def test_one_key_serves_both_an_upload_and_its_job(client):
    headers = {"Idempotency-Key": uuid.uuid4().hex}
    dataset = client.post("/v1/datasets", content="1\n2\n", headers=headers).json()
    spec = {"kind": "kmeans", "k": 2, "dataset": dataset["id"]}

    assert client.post("/v1/jobs", json=spec, headers=headers).json()["dataset"] == dataset["id"]
