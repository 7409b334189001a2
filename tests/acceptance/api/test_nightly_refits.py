"""Unattended refits on real processes: bad exports, concurrent changes and alerts."""

import json
import re
from contextlib import contextmanager

import numpy as np
import polars as pl
import pytest

from harness.nightly_exports import (
    FAULTS,
    build_nightly_spec,
    generate_export,
    get_segment_labels,
    get_warnings,
    refit_export,
    simulate_nights,
)
from harness.processes import start_service, wait_until
from harness.tables import ROOT
from harness.webhook_endpoint import SECRET, start_webhook_endpoint

FIRST_EXPORT, NEXT_EXPORT = generate_export(300), generate_export(300, night=1)


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    settings = {"webhook_secret": SECRET, "webhook_allow": "127.0.0.1"}
    with start_service(tmp_path_factory.mktemp("nightly"), **settings) as (process, client):
        yield process, client
        assert "Traceback" not in process.read_output(), process.read_output()


@pytest.fixture
def client(service):
    service[1].delete_all_objects()
    return service[1]


@pytest.fixture
def spec(client):
    """The nightly spec, after it has saved version 1 of the model `segments`."""
    spec = build_nightly_spec("segments")
    assert refit_export(client, FIRST_EXPORT, spec)["result"]["model"]["version"] == 1
    return spec


def list_models(client):
    return client.get("/v1/models").json()["items"]


def read_counter(client, name):
    return float(re.search(rf"^{name} (\S+)", client.get("/metrics").text, re.MULTILINE)[1])


def wait_for_log_warning(process, job_id):
    def find_record():
        lines = [line for line in process.read_output().splitlines() if job_id in line]
        return next((json.loads(line) for line in lines if '"level": "warning"' in line), None)

    return wait_until(find_record)


@contextmanager
def suspend_workers(process):
    """Suspend the service's workers, so that no job can finish during the block."""
    workers = [child for child in process.list_process_tree() if "workers" in child.cmdline()]
    workers = {*workers, *(child for worker in workers for child in worker.children(True))}
    assert workers
    for worker in workers:
        worker.suspend()
    try:
        yield
    finally:
        for worker in workers:
            worker.resume()


@pytest.mark.parametrize(("row_count", "night_count"), [(300, 20), (20_000, 5)])
def test_clean_nights_publish_and_every_fault_is_rejected(client, row_count, night_count):
    counts = simulate_nights(client, row_count, night_count, night_count // len(FAULTS), seed=1)

    assert (counts.clean_published, counts.clean_with_same_segments) == (night_count, night_count)
    assert counts.faults_rejected == dict.fromkeys(FAULTS, 1)


def test_extreme_cell_is_excluded_and_later_exports_keep_the_segments(client):
    spec = build_nightly_spec("segments")
    exports = [generate_export(300, night) for night in range(5)]
    exports[1][7, "spend"] = 99_999_999

    results = [refit_export(client, export, spec)["result"] for export in exports]

    assert [result["model"]["version"] for result in results] == [1, 2, 3, 4, 5]
    assert [result["outlier_rows"] for result in results] == [[], [7], [], [], []]
    labels = [get_segment_labels(exports[i], results[i]["labels"]) for i in range(5)]
    assert labels == [labels[0]] * 5
    assert max(center[0] for center in results[1]["centers"]) < 400


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("zeroed column", "'max_psi', 0.25, in 'visits'"), ("truncated file", " rows to the last")],
)
def test_rejection_reaches_the_webhook_the_log_and_metrics(service, client, spec, fault, cause):
    models, count = list_models(client), read_counter(client, "kmeansd_not_published_total")
    with start_webhook_endpoint() as (port, received):
        spec |= {"publish_if": None, "webhook": {"url": f"http://127.0.0.1:{port}/"}}

        job = refit_export(client, FAULTS[fault].inject(NEXT_EXPORT), spec)

        delivered = json.loads(wait_until(lambda: received)[0].body)
    detail = get_warnings(job)["not_published"]
    assert cause in detail
    assert (job["result"]["model"], list_models(client)) == (None, models)
    assert job["spec"]["publish_if"]["max_psi"] == 0.25
    assert get_warnings(delivered)["not_published"] == detail
    assert wait_for_log_warning(service[0], job["id"])["detail"] == detail
    assert read_counter(client, "kmeansd_not_published_total") == count + 1


@pytest.mark.usefixtures("spec")
def test_prediction_in_cents_warns_of_drift(client):
    rows = NEXT_EXPORT.with_columns(pl.col("spend", "refunds") * 100).to_dicts()

    job = client.submit(wait=60, kind="predict", model="segments", data=rows)
    prediction = client.post("/v1/models/segments/predict", json={"data": rows}).json()

    for response in (job, prediction):
        names = re.findall(r"'(\w+)' \(PSI", get_warnings(response)["data_drift"])
        assert sorted(names) == ["refunds", "spend"]
    assert min(prediction["outlier_scores"]) > 1
    assert job["result"]["outlier_scores"] == pytest.approx(prediction["outlier_scores"])


@pytest.mark.parametrize("change", ["replace", "roll back", "delete version", "delete", "recreate"])
def test_job_does_not_overwrite_a_model_that_changed_after_submission(
    service, client, spec, change
):
    refit_export(client, NEXT_EXPORT, spec)
    first, second = (client.get(f"/v1/models/segments@{version}").json() for version in (1, 2))
    reordered = second | {"centers": second["centers"][::-1]}
    requests = {
        "replace": [("PUT", "segments", reordered)],
        "roll back": [("PUT", "segments", first)],
        "delete version": [("DELETE", "segments@2", None)],
        "delete": [("DELETE", "segments", None)],
        # Ends at version 2 again, so only the id shows the change.
        "recreate": [("DELETE", "segments", None), *[("PUT", "segments", reordered)] * 2],
    }
    count = read_counter(client, "kmeansd_not_published_total")

    with suspend_workers(service[0]):
        job_id = client.submit(data=NEXT_EXPORT.to_dicts(), **spec)["id"]
        for method, ref, body in requests[change]:
            client.request(method, f"/v1/models/{ref}", json=body).raise_for_status()
        models = list_models(client)
    job = client.get_job(job_id, wait=60)

    assert (job["status"], job["result"]["model"]) == ("succeeded", None)
    assert "replaced, rolled back or deleted" in get_warnings(job)["not_published"]
    assert list_models(client) == models
    assert wait_for_log_warning(service[0], job_id)["code"] == "not_published"
    assert read_counter(client, "kmeansd_not_published_total") == count + 1


@pytest.mark.parametrize(
    ("is_cold_start", "continue_from", "published_count"),
    [(False, "segments", 1), (True, "segments", 1), (False, "segments@1", 3)],
)
def test_one_of_concurrent_updates_is_published(
    service, client, spec, is_cold_start, continue_from, published_count
):
    if is_cold_start:
        client.delete("/v1/models/segments").raise_for_status()
    spec |= {"data": NEXT_EXPORT.to_dicts(), "continue_from": continue_from}

    with suspend_workers(service[0]):
        job_ids = [client.submit(**spec)["id"] for _ in range(3)]
    models = [client.get_job(job_id, wait=60)["result"]["model"] for job_id in job_ids]

    assert sum(model is not None for model in models) == published_count


def test_choose_k_result_of_one_cluster_replaces_no_model(client):
    rows = np.random.default_rng(0).normal(size=(200, 2)).tolist()
    spec = {"kind": "choose_k", "data": rows, "k_max": 3, "save_as": "segments"}

    first, second = client.submit(wait=60, **spec), client.submit(wait=60, **spec)

    assert (first["result"]["recommended"]["k"], first["result"]["model"]["version"]) == (1, 1)
    assert (second["result"]["model"], len(list_models(client))) == (None, 1)
    assert "k is 1" in get_warnings(second)["not_published"]


@pytest.mark.parametrize(
    ("source", "code"),
    [({"dataset": "absent"}, "unknown_dataset"), ({"data": [[1], [1]]}, "too_few_distinct_rows")],
)
def test_failed_scheduled_run_is_logged_and_counted(service, client, source, code):
    schedule = {"cron": "@daily", "paused": True, "job": {"kind": "kmeans", "k": 2, **source}}
    client.put("/v1/schedules/nightly", json=schedule).raise_for_status()
    count = read_counter(client, "kmeansd_failed_scheduled_runs_total")

    job = client.post("/v1/schedules/nightly/run?wait=60").json()
    unscheduled = client.submit(wait=60, k=2, data=[[1], [1]])

    assert (job["status"], unscheduled["status"]) == ("failed", "failed")
    record = wait_for_log_warning(service[0], job["id"])
    assert (record["schedule"], record["code"]) == ("nightly", code)
    assert read_counter(client, "kmeansd_failed_scheduled_runs_total") == count + 1


def test_format_1_model_is_continued_from_and_gains_statistics(client):
    responses = json.loads((ROOT / "tests/data/released/c7d1d2c/responses.json").read_text())
    document = responses["/v1/models/segments"]
    client.put("/v1/models/segments", json=document).raise_for_status()
    table = pl.read_csv(ROOT / "examples" / "penguins_raw.csv", null_values="NA")
    spec = {key: document[key] for key in ("k", "columns", "scale", "missing")}
    spec |= {"continue_from": "segments", "save_as": "segments"}
    before = client.run_job(kind="predict", model="segments", data=table.to_dicts())

    truncated = refit_export(client, table.gather_every(10), spec)
    first, second = (refit_export(client, table, spec)["result"] for _ in range(2))

    assert (document["format_version"], before["drift"]) == (1, None)
    assert "'min_row_count_ratio'" in get_warnings(truncated)["not_published"]
    assert (first["model"]["version"], first["drift"]) == (2, None)
    assert first["labels"] == before["labels"]
    assert (second["model"]["version"], second["drift"]["max_psi"]) == (3, 0)
