"""The Python client against the service."""

import re
from datetime import date, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

from harness.images import open_image
from harness.tables import EXAMPLES, ROOT, generate_mixture
from kmeansd.client import (
    Client,
    JobCanceledError,
    JobFailedError,
    KmeansdError,
    ProblemError,
    StillRunningError,
)
from kmeansd.schemas.kinds.images import PaletteResult
from kmeansd.schemas.kinds.kmeans import KmeansSpec
from kmeansd.schemas.kinds.predict import PredictResult

IRIS = EXAMPLES / "iris.csv"
PEOPLE = {
    "customer_id": ["007", "010", "1e3", "9007199254740993123"],
    "spent, €": [0.1 + 0.2, None, 10.0, 11.0],
    "2024": [1, 2, None, 30],
    "member": [True, None, False, True],
    "city": ["Köln", None, 'a "b"\nc', "Köln"],
    "joined": [date(2024, 1, 2), None, date(2024, 3, 1), date(2024, 3, 2)],
    "price": [Decimal("1.50"), Decimal("2.25"), None, Decimal(4)],
}


@pytest.fixture(scope="module")
def service(client):
    with Client(str(client.base_url)) as service:
        yield service


@pytest.mark.parametrize(
    "frame",
    [
        pl.DataFrame(PEOPLE),
        pd.DataFrame(PEOPLE),
        pd.DataFrame(PEOPLE).convert_dtypes().astype({"city": "category", "joined": "M8[s]"}),
        pd.DataFrame(PEOPLE).set_index("customer_id"),
    ],
    ids=["polars", "pandas", "nullable", "indexed"],
)
def test_dataframe_preserves_names_types_ids_and_missing_values(service, frame):
    dataset = service.upload(frame)
    fit = service.run(frame, k=3, columns=["spent, €"], missing="drop").result

    assert [column.name for column in dataset.columns] == list(PEOPLE)
    assert [(column.type, column.missing) for column in dataset.columns[1:]] == [
        (kind, 1) for kind in ("number", "number", "boolean", "text", "datetime", "number")
    ]
    assert (fit.ids, fit.labels[1]) == (PEOPLE["customer_id"], None)
    assert sorted(fit.centers) == [[pytest.approx(value, abs=1e-14)] for value in (0.3, 10, 11)]


@pytest.mark.parametrize(
    ("index", "ids"),
    [
        (pd.RangeIndex(3), None),
        (pd.Index([0, 1, 0]), None),
        (pd.Index([4, 9, 2]), [4, 9, 2]),
        (pd.Index(["a", "b", "c"]), ["a", "b", "c"]),
        (pd.Index([2001, 2002, 2003], name="year"), [2001, 2002, 2003]),
        (pd.Index([2**62 + 1, 1, 2], name="key"), [str(2**62 + 1), "1", "2"]),
        (pd.MultiIndex.from_arrays([[1, 1, 2], list("abc")], names=["shop", None]), list("abc")),
        (pd.date_range("2024-01-01", periods=3), ["2024-01-01", "2024-01-02", "2024-01-03"]),
    ],
)
def test_pandas_index_provides_ids_and_is_not_a_feature(service, index, ids):
    fit = service.run(pd.DataFrame([[1.0, 2], [1.5, 2], [9, 9]], index), k=2).result

    assert (fit.columns, fit.ids, fit.labels) == (["0", "1"], ids, [0, 0, 1])


def test_arrays_lists_and_files_give_equal_results(service, tmp_path):
    table = generate_mixture(40, 3, 3, 4.0).astype(float)
    np.savetxt(tmp_path / "rows.txt", table, "%.17g")
    inputs = [table.tolist(), np.asfortranarray(table), table.astype(object), tmp_path / "rows.txt"]

    expected = service.run(table, k=np.int64(3), init=table[:3]).result
    for data in [*inputs, str(inputs[-1]), inputs[-1].read_bytes()]:
        assert service.run(data, k=3, init=table[:3]).result == expected


def test_vector_column_expands_to_one_feature_per_element(service):
    frame = pd.DataFrame({"embedding": [np.array([0.0, 1]), None, np.array([9.0, 9])]})

    assert service.run(frame, k=2).result.centers in ([[0, 1], [9, 9]], [[9, 9], [0, 1]])


def test_masked_values_are_missing_values(service):
    masked = np.ma.masked_equal([[1, 1], [2, -999], [9, 9]], -999)

    assert service.run(masked, k=2, missing="drop").result.labels[1] is None


def test_unserializable_data_raises_with_the_cause(service):
    with pytest.raises(KmeansdError, match="repeats 'a'"):
        service.run(pd.DataFrame([[1, 2]], columns=["a", "a"]), k=1)
    with pytest.raises(KmeansdError, match="but is a dict"):
        service.run({"a": [1, 2]}, k=1)


def test_spec_can_be_a_schema_object_or_a_previous_job_spec(service):
    first = service.run(IRIS, KmeansSpec(kind="kmeans", k=3, scale="standard"))

    assert service.run(None, first.spec).result == first.result
    assert service.run(IRIS, first.spec, view="summary").result.labels is None
    evaluation = service.run(IRIS, kind="evaluate", labels=pd.Series(first.result.labels)).result
    assert (evaluation.classes, evaluation.sizes) == ([0, 1, 2], first.result.sizes)


def test_service_errors_are_raised(service):
    with pytest.raises(ProblemError, match="Did you mean 'restarts'") as rejected:
        service.run(IRIS, k=3, restart=1)
    with pytest.raises(JobFailedError) as failed:
        service.run([[1], [1], [2]], k=3)

    assert (rejected.value.status, rejected.value.faults[0].pointer) == (422, "/restart")
    assert (failed.value.code, failed.value.job.status) == ("too_few_distinct_rows", "failed")


def test_wait_raises_on_timeout_or_cancellation(service, long_running_spec):
    job = service.submit(**long_running_spec)
    try:
        for on_progress in (None, print):
            with pytest.raises(StillRunningError):
                service.wait(job, timeout=0.05, on_progress=on_progress)
    finally:
        service.cancel(job)

    with pytest.raises(JobCanceledError):
        service.wait(job.id)
    assert [event.status for event in service.events(job)] == ["canceled"]


def test_jobs_are_filtered_by_creation_time(service):
    first, second, third = (service.run([[0], [1], [10]], k=2) for _ in range(3))
    after = first.created_at.astimezone(timezone(timedelta(hours=2)))

    listed = service.jobs(created_after=after, created_before=third.created_at.isoformat())

    assert [job.id for job in listed] == [second.id]
    with pytest.raises(ProblemError, match=r"created_after.*timezone"):
        next(service.jobs(created_after="2027-01-01"))


def test_dataset_reports_its_stored_size(service):
    table = np.random.default_rng(0).random((10_000, 2))

    dataset = service.upload(table)

    assert table.nbytes < dataset.size_bytes < table.nbytes + 5000
    assert next(service.datasets()).size_bytes == dataset.size_bytes


def test_progress_is_reported_and_files_are_downloaded(service, tmp_path):
    events = []
    job = service.run(IRIS, kind="mds", on_progress=events.append)

    assert (events[-1].status, events[-1].progress) == ("succeeded", 1)
    assert [path.name for path in service.download(job, tmp_path / "new")] == list(job.files)
    assert (tmp_path / "new" / "rows.csv").read_text().count("\n") == 151
    service.delete_job(job)
    assert job.id not in [listed.id for listed in service.jobs(kind="mds")]


def test_list_methods_iterate_over_all_pages(service):
    ids = [service.upload(b"x\n1\n", "many-versions").id for _ in range(52)]

    assert [dataset.id for dataset in service.datasets() if dataset.name == "many-versions"] == ids[
        ::-1
    ]
    assert service.dataset("many-versions@2").id == ids[1]
    service.delete_dataset("many-versions")


def test_a_model_is_saved_applied_exported_and_imported(service, tmp_path):
    frame = pd.read_csv(IRIS)
    fit = service.run(frame, k=3, save_as="client.iris").result
    (tmp_path / "model.json").write_text(service.model("client.iris").model_dump_json())

    assert service.put_model("client.iris", tmp_path / "model.json").version == 2
    assert service.put_model("client.iris", service.model("client.iris@1")).version == 3
    for rows in (frame.iloc[:, ::-1], pl.read_csv(IRIS), frame.iloc[:, :4].to_numpy()):
        assert service.predict("client.iris", rows).labels == fit.labels
    prediction = service.run(frame, kind="predict", model="client.iris").result
    assert (type(prediction), prediction.labels) == (PredictResult, fit.labels)
    assert fit.model.id in [model.id for model in service.models()]
    service.delete_model("client.iris")


def test_images_are_quantized_and_decoded(service):
    pixels = np.random.default_rng(0).integers(0, 256, (13, 17, 3), np.uint8)
    compressed = service.run(pixels, kind="vq", k=4, patch=(2, 3), view="summary")
    service.run(pixels, kind="palette", k=3, save_as="client.colors")

    image = service.decode(service.file(compressed, "encoded.vq"))
    assert image == service.file(compressed, "image.png")
    assert open_image(image).size == (17, 13)
    prediction = service.run(pixels, kind="predict", model="client.colors")
    assert isinstance(prediction.result, PaletteResult)
    service.delete_model("client.colors")


def test_a_schedule_is_stored_run_and_deleted(service):
    job = {"dataset": service.upload(IRIS).id, "k": 2}
    stored = service.put_schedule("client-nightly", job, cron="@daily", paused=True)

    completed_job = service.wait(service.run_schedule("client-nightly"))
    assert (stored.job.k, completed_job.result.k, service.schedule(stored.name).last_job) == (
        2,
        2,
        completed_job.id,
    )
    assert [listed.id for listed in service.jobs(schedule=stored.name)] == [completed_job.id]
    service.delete_schedule(stored.name)
    assert stored.name not in [schedule.name for schedule in service.schedules()]


def test_documented_examples_run(client, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(EXAMPLES)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KMEANSD_URL", str(client.base_url))
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/client.md").read_text(), re.DOTALL)

    exec("\n".join(examples), namespace := {})

    assert namespace["job"].result.sizes == [62, 50, 38]
    assert (tmp_path / "report.html").exists()
