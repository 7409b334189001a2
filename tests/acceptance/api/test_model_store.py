"""Model versions, and the references that jobs hold to models."""

import pytest

ROWS = [[0], [1], [10], [11], [12]]


def test_versions_are_listed_exported_rolled_back_and_deleted(client):
    first, second = (client.submit(wait=30, data=ROWS, k=k, save_as="rolled") for k in (2, 3))
    exported = client.get("/v1/models/rolled@1").json()

    restored = client.put("/v1/models/rolled", json=exported)

    assert second["result"]["model"]["version"] == 2
    summary = client.get(f"/v1/jobs/{second['id']}?view=summary").json()["result"]
    assert summary["model"] == second["result"]["model"]
    assert (exported["format_version"], exported["job"]) == (2, first["id"])
    assert (restored.status_code, restored.json()["version"]) == (201, 3)
    assert client.get("/v1/models?limit=1").json()["items"] == [restored.json()]
    predicted = client.post("/v1/models/rolled/predict", json={"data": ROWS}).json()
    assert (predicted["labels"], predicted["model"]["version"]) == (first["result"]["labels"], 3)
    assert client.delete("/v1/models/rolled@3").status_code == 204
    predicted = client.post("/v1/models/rolled/predict", json={"data": ROWS}).json()
    assert predicted["model"]["version"] == 2
    assert client.delete("/v1/models/rolled").status_code == 204
    assert client.post("/v1/models/rolled/predict", json={"data": ROWS}).status_code == 404


def test_job_retains_its_model_until_the_job_is_deleted(client, store):
    model = client.run_job(data=ROWS, k=2, save_as="held")["model"]
    job = client.submit(wait=30, kind="predict", model="held", data=ROWS)

    client.delete("/v1/models/held")

    assert (job["model"], job["result"]["model"]) == (model["id"], model)
    assert client.get(job["files"]["rows.csv"]).text.count("\n") == 6
    assert client.get(f"/v1/models/{model['id']}").status_code == 404
    client.delete(f"/v1/jobs/{job['id']}")
    assert store.keys(f"*{model['id']}*") == []


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"format_version": 3}, "this release reads 1 and 2"),
        ({"format_version": None}, "'format_version' is required"),
        ({"kind": "tree"}, "not a kind of model"),
        ({"centres": []}, "'centers'?"),
        ({"centers": [[1, 2, 3]]}, "cent"),
    ],
)
def test_invalid_model_import_is_rejected(client, overrides, message):
    client.run_job(data=ROWS, k=2, save_as="valid")

    response = client.put(
        "/v1/models/invalid", json=client.get("/v1/models/valid").json() | overrides
    )

    assert response.status_code == 422
    assert message in response.json()["detail"]
    assert client.get("/v1/models/invalid").status_code == 404


def test_continue_from_may_name_a_missing_model_only_if_equal_to_save_as(client):
    spec = {"kind": "kmeans", "k": 2, "data": ROWS, "continue_from": "series"}

    problem = client.post("/v1/jobs", json=spec | {"save_as": "other"}).json()

    assert (problem["code"], problem["errors"][0]["pointer"]) == ("unknown_model", "/continue_from")
    assert client.run_job(**spec, save_as="series")["changes"] is None
    assert client.run_job(**spec, save_as="series")["changes"]["moved_share"] == 0
