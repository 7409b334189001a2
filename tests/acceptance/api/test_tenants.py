"""Tenant isolation: no route lets a tenant read, modify, use or detect another's objects."""

import json
import re

import pytest

from harness.processes import Client, start_service, wait_until

KEYS = {"ann": "anns-own-key", "bob": "bobs-own-key"}
FIT = {"kind": "kmeans", "k": 1}
IDEMPOTENCY_HEADERS = {"Idempotency-Key": "1"}
# The request body for each route that takes one.
BODIES = {
    "/v1/datasets": [5],
    "/v1/datasets/{ref}": [5],
    "/v1/jobs": FIT | {"data": [1], "save_as": "mine"},
    "/v1/models/{ref}": {"cluster_names": ["Everyone"]},
    "/v1/models/{ref}/predict": {"data": [[1]]},
    "/v1/schedules/{name}": {"cron": "@yearly", "job": FIT | {"dataset": "mine"}},
}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    keys = ",".join(f"{tenant}:{key}" for tenant, key in KEYS.items())
    with start_service(tmp_path_factory.mktemp("tenants"), api_keys=keys) as (process, anonymous):
        port = anonymous.base_url.port
        with Client(port, KEYS["ann"]) as ann, Client(port, KEYS["bob"]) as bob:
            yield process, ann, bob


@pytest.fixture(scope="module")
def refs(service):
    """Every reference to Ann's objects, by resource. All of her objects are named `mine`."""
    _, ann, _ = service
    dataset = ann.put("/v1/datasets/mine", json=[1]).json()["id"]
    job = ann.post("/v1/jobs?wait=30", json=BODIES["/v1/jobs"], headers=IDEMPOTENCY_HEADERS).json()
    ann.put("/v1/schedules/mine", json=BODIES["/v1/schedules/{name}"]).raise_for_status()
    ann.post("/v1/schedules/mine/run?wait=30").raise_for_status()
    return {
        "datasets": [dataset, "mine", "mine@1"],
        "jobs": [job["id"]],
        "models": [job["result"]["model"]["id"], "mine", "mine@1"],
        "schedules": ["mine"],
    }


def read_all_objects(client, refs):
    paths = [f"/v1/{kind}{ref}" for kind in refs for ref in ["", *(f"/{r}" for r in refs[kind])]]
    return [client.get(path).raise_for_status().json() for path in paths]


def to_missing_ref(ref):
    """Return a reference with the same format as `ref` that matches no object."""
    return re.sub(r"_[0-9a-f]{6}", "_000000", ref).replace("mine", "none")


def test_other_tenants_object_is_indistinguishable_from_a_missing_one(service, refs):
    _, ann, bob = service
    before, tested_routes = read_all_objects(ann, refs), set()
    paths = ann.get("/openapi.json").json()["paths"]
    routes = {(method, path) for path in paths for method in paths[path] if path.startswith("/v1")}

    def send_request(method, path, ref, body=None):
        url = re.sub(r"{\w+}", ref, path.replace("files/{name}", "files/rows.csv"))
        response = bob.request(method, url, json=body or BODIES.get(path))
        tested_routes.add((method, path))
        return response.status_code, response.text.replace(ref, "REF")

    for method, path in routes:
        for ref in refs[path.split("/")[2]] if "{" in path and method != "put" else ():
            assert send_request(method, path, ref) == send_request(
                method, path, to_missing_ref(ref)
            )
            assert send_request(method, path, ref)[0] == 404
    spec_builders = {
        "datasets": [lambda ref: FIT | {"dataset": ref}],
        "models": [
            lambda ref: FIT | {"data": [1], "continue_from": ref},
            lambda ref: {"kind": "predict", "data": [1], "model": ref},
        ],
    }
    for spec, ref in [
        (spec, ref) for kind in spec_builders for spec in spec_builders[kind] for ref in refs[kind]
    ]:
        missing_ref = to_missing_ref(ref)
        response = send_request("post", "/v1/jobs", ref, spec(ref))
        assert response[0] == 422
        assert response == send_request("post", "/v1/jobs", missing_ref, spec(missing_ref))
    for kind in refs:
        assert json.loads(send_request("get", f"/v1/{kind}", "-")[1]) == {"items": [], "next": None}
    assert bob.get("/v1/jobs?schedule=mine").json()["items"] == []

    # Bob's objects with the same names start at version 1 and do not affect Ann's.
    assert send_request("put", "/v1/schedules/{name}", "mine")[0] == 201
    assert bob.post("/v1/schedules/mine/run").json()["error"]["code"] == "unknown_dataset"
    assert '"version":1' in send_request("put", "/v1/datasets/{ref}", "mine")[1]
    model = ann.get("/v1/models/mine").json()
    assert '"version":1' in send_request("put", "/v1/models/{ref}", "mine", model)[1]
    job = bob.post("/v1/jobs?wait=30", json=BODIES["/v1/jobs"], headers=IDEMPOTENCY_HEADERS).json()
    assert job["id"] not in refs["jobs"]
    assert read_all_objects(ann, refs) == before
    # These two routes reference no stored object.
    assert routes - tested_routes == {("post", "/v1/datasets"), ("post", "/v1/decode")}


def test_log_is_json_with_request_and_job_ids_and_no_api_key(service):
    process, ann, _ = service
    key = KEYS["ann"]
    ann.get(f"/v1/jobs/{key}?key={key}", headers={"Authorization": f"Bearer {key}x"})
    ann.get(f"/{key}")

    response = ann.post(
        "/v1/jobs?wait=30", json=FIT | {"data": [1]}, headers={"X-Request-Id": "mine-1"}
    )

    job_id = response.json()["id"]
    wait_until(lambda: process.read_output().count(job_id) == 2)
    lines = [line for line in process.read_output().splitlines() if not line.startswith("kmeansd ")]
    entries = {
        entry["event"]: entry for entry in map(json.loads, lines) if entry.get("job_id") == job_id
    }
    access_entry = entries["Request completed."]
    assert access_entry["request_id"] == response.headers["x-request-id"] == "mine-1"
    assert access_entry["tenant"] == entries["The job succeeded."]["tenant"] == "ann"
    assert key not in process.read_output()


def test_metrics_cover_the_whole_service_and_name_no_tenant(service, refs):
    metrics_text = service[1].get("/metrics").text
    values = dict(
        line.rsplit(" ", 1) for line in metrics_text.splitlines() if not line.startswith("#")
    )

    assert float(values['kmeansd_job_seconds_count{kind="kmeans",status="succeeded"}']) >= 2
    assert float(values['kmeansd_job_seconds_sum{kind="kmeans",status="succeeded"}']) > 0
    assert 0 < float(values["kmeansd_store_bytes"]) < float(values["kmeansd_store_quota_bytes"])
    assert values['kmeansd_ready_pieces{lane="small"}'] == values["kmeansd_retries_total"] == "0.0"
    assert not re.search(r"\b(ann|bob)\b", metrics_text)
