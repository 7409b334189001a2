"""Export, import, prediction and warm starts of table models."""

import io
import json

import numpy as np
import polars as pl

from harness.tables import EXAMPLES, ROOT

CASES = ROOT / "tests" / "data" / "cases"
PENGUINS = (EXAMPLES / "penguins_raw.csv").read_bytes()
ROWS = json.loads(pl.read_csv(PENGUINS, null_values="NA", infer_schema_length=None).write_json())
COLUMNS = ["Culmen Length (mm)", "Flipper Length (mm)", "Body Mass (g)", "Island", "Sex"]


def predict(client, ref, rows):
    return client.post(f"/v1/models/{ref}/predict", json={"data": rows})


def test_training_rows_keep_their_labels_after_export_and_import(client):
    dataset = client.upload(PENGUINS)
    fit = client.run_job(
        dataset=dataset, k=5, columns=COLUMNS, weights="Sample Number", save_as="birds"
    )

    exported = client.get("/v1/models/birds").content
    client.put("/v1/models/birds-copy", content=exported).raise_for_status()

    for name in ("birds", "birds-copy"):
        assert predict(client, name, ROWS).json()["labels"] == fit["labels"]
        job = client.submit(wait=60, kind="predict", model=name, dataset=dataset)
        assert (job["result"]["labels"], job["result"]["model"]["name"]) == (fit["labels"], name)
    rows = pl.read_parquet(io.BytesIO(client.get(job["files"]["rows.parquet"]).content))
    assert rows["label"].to_list() == fit["labels"]
    assert predict(client, "birds", [{"Island": "Dream"}]).status_code == 422
    rejection = client.put("/v1/models/birds-copy", json=json.loads(exported) | {"k": 4})
    assert (rejection.status_code, rejection.json()["errors"][0]["pointer"]) == (422, "/centers")


def test_fit_that_fails_publish_if_does_not_replace_the_model(client):
    spec = {"k": 3, "columns": COLUMNS, "continue_from": "nightly", "save_as": "nightly"}
    spec["publish_if"] = {"min_silhouette": 0.3, "max_moved_share": 0.05}
    cold, warm = client.run_job(data=ROWS, **spec), client.run_job(data=ROWS[20:], **spec)
    served_model = client.get("/v1/models/nightly").json()
    prediction = predict(client, "nightly", ROWS).json()
    rng = np.random.default_rng(0)
    shuffled_rows = [{name: ROWS[rng.integers(344)][name] for name in COLUMNS} for _ in ROWS]

    job = client.submit(wait=60, data=shuffled_rows, **spec)

    assert (cold["changes"], cold["model"]["version"]) == (None, 1)
    assert (warm["changes"]["sizes_before"], warm["model"]["version"]) == (cold["sizes"], 2)
    assert (job["status"], job["result"]["model"]) == ("succeeded", None)
    assert "not_published" in [warning["code"] for warning in job["warnings"]]
    assert client.get("/v1/models/nightly").json() == served_model
    assert predict(client, "nightly", ROWS).json() == prediction
    other_k = client.post("/v1/jobs", json={"kind": "kmeans", "data": ROWS, **spec, "k": 4})
    assert (other_k.status_code, other_k.json()["code"]) == (422, "model_mismatch")


def test_synchronous_prediction_rejects_read_options(client):
    client.run_job(data=ROWS, k=2, columns=COLUMNS, save_as="no-options")

    response = client.post("/v1/models/no-options/predict?decimal=,", json={"data": ROWS[:1]})

    assert (response.status_code, response.json()["code"]) == (422, "invalid_request")
    assert "'decimal' is not a query parameter" in response.json()["detail"]


def test_every_prediction_route_uses_the_decimal_separator_of_the_model(client):
    training = (CASES / "predict_decimal.train.tsv").read_bytes()
    rows = (CASES / "predict_decimal.tsv").read_bytes()
    expected = client.run_job(dataset=client.upload(training), k=2, save_as="incomes")["labels"][2:]
    spec = {"kind": "predict", "model": "incomes"}
    objects = [{"income": "97.500", "rate": 8}, {"income": "98.250", "rate": 7}]

    multipart = client.post(
        "/v1/jobs?wait=60", files={"file": rows}, data={"spec": json.dumps(spec)}
    )
    stored = client.post("/v1/jobs", json=spec | {"dataset": client.upload(rows)})

    assert multipart.json()["result"]["labels"] == expected
    assert client.run_job(**spec, data=objects)["labels"] == expected
    assert predict(client, "incomes", objects).json()["labels"] == expected
    assert (stored.status_code, stored.json()["code"]) == (422, "model_mismatch")
