"""`labeled.csv` and `labeled.parquet`, read back with the standard library and PyArrow."""

import csv
import io
from datetime import UTC, date, datetime

import numpy as np
import pyarrow.parquet as pq
import pytest

from harness.in_process import run_job, run_job_with_artifacts
from harness.tables import EXAMPLES, generate_mixture
from kmeansd.artifacts import input_columns

ADDED_COLUMNS = ["cluster", "cluster_name", "distance", "outlier_score"]
IRIS = (EXAMPLES / "iris.csv").read_bytes()
CUSTOMERS = '''customer_id,zip,card,spend,visits,member,joined,note
007,01234,4000123412341234567,0.1,1,true,2024-01-31,"a, ""b"""
008,98765,4000123412341234568,1234567.125,,false,2024-02-29,"two
lines"
009,00501,4000123412341234569,1e-7,3,,,日本
'''


def read_csv(files):
    return list(csv.reader(io.StringIO(files["labeled.csv"]().decode(), newline="")))


def read_parquet(files):
    return pq.ParquetFile(io.BytesIO(files["labeled.parquet"]())).read().to_pydict()


def test_csv_repeats_every_input_cell():
    _, files = run_job_with_artifacts(CUSTOMERS, k=2, columns=["spend"])

    rows = read_csv(files)

    assert [row[:-4] for row in rows] == list(csv.reader(io.StringIO(CUSTOMERS)))
    assert rows[0][-4:] == ADDED_COLUMNS


def test_parquet_columns_have_the_types_of_their_values():
    columns = read_parquet(run_job_with_artifacts(CUSTOMERS, k=2, columns=["spend"])[1])

    first_row = [values[0] for values in columns.values()][:-4]
    expected = ["007", "01234", 4000123412341234567, 0.1, 1, True, date(2024, 1, 31), 'a, "b"']
    assert [(value, type(value)) for value in first_row] == [(x, type(x)) for x in expected]
    assert (columns["visits"], columns["member"]) == ([1, None, 3], [True, False, None])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2024-05-01 12:30:01.25", datetime(2024, 5, 1, 12, 30, 1, 250_000)),
        ("2024-05-01T12:30:01+02:00", datetime(2024, 5, 1, 10, 30, 1, tzinfo=UTC)),
        ("31/05/2024", "31/05/2024"),
    ],
)
def test_parquet_has_timestamps_for_iso_text_only(text, expected):
    _, files = run_job_with_artifacts(f"x,seen\n0.5,{text}\n9.5,\n", k=2)

    assert read_parquet(files)["seen"] == [expected, None]


def test_decimal_commas_are_written_as_points_and_invalid_values_are_kept():
    table = "name;price;units;dose\na;1,5;1.500;1\nb;2,25;2.000;<5\nc;9,5;12.000;3\n"

    rows = read_csv(run_job_with_artifacts(table, k=2, columns=["price"])[1])

    assert [row[:4] for row in rows[1:3]] == [
        ["a", "1.5", "1500", "1"],
        ["b", "2.25", "2000", "<5"],
    ]


@pytest.mark.parametrize(
    "spec",
    [
        {"k": 3},
        {"kind": "choose_k", "k_max": 3, "gap": {"references": 3}},
        {"kind": "evaluate", "labels": "Species"},
    ],
    ids=["kmeans", "choose_k", "evaluate"],
)
def test_added_columns_match_a_numpy_reference(spec):
    result, files = run_job_with_artifacts(IRIS, **spec, scale="standard")
    fit, columns = result.get("fit", result), read_parquet(files)

    rows, labels = np.column_stack([columns[name] for name in fit["columns"]]), fit["labels"]
    factors = [scaling["factor"] for scaling in fit["scaling"]]
    distances = np.linalg.norm((rows - np.array(fit["centers"])[labels]) * factors, axis=1)
    p99 = [np.quantile(distances[np.equal(labels, label)], 0.99) for label in range(fit["k"])]
    names = fit.get("classes") or fit["cluster_names"]
    assert columns["cluster"] == labels
    assert columns["cluster_name"] == [names[label] for label in labels]
    np.testing.assert_allclose(columns["distance"], distances)
    np.testing.assert_allclose(columns["outlier_score"], distances / np.array(p99)[labels])


def test_prediction_of_the_training_rows_has_the_file_of_the_fit():
    table = "x,w\n0,1\n1,2\n,1\n3,1\n5,0\n20,1\n21,3\n25,1\n"
    fit, fit_files = run_job_with_artifacts(table, k=2, weights="w", missing="drop", save_as="m")

    _, files = run_job_with_artifacts(table, kind="predict", model="m", stored=fit["saved"])

    actual, expected = read_parquet(files), read_parquet(fit_files)
    assert actual == {name: pytest.approx(values) for name, values in expected.items()}
    assert read_csv(files)[3] == ["", "1", "", "", "", ""]


def test_prediction_has_only_the_scores_that_exist():
    model = run_job("x\n0\n1\n9\n", k=2, save_as="m")["saved"]
    old_model = {key: model[key] for key in model.keys() - {"statistics", "cluster_names"}}
    spec = {"kind": "predict", "model": "m"}

    _, labels_only = run_job_with_artifacts("x\n8\n", **spec, stored=model, distances=False)
    _, unscored = run_job_with_artifacts("x\n8\n", **spec, stored=old_model)

    assert read_csv(labels_only) == [["x", "cluster", "cluster_name"], ["8", "1", "High x"]]
    assert read_csv(unscored)[1] == ["8", "1", "Cluster 1", "1.0", ""]


def test_colliding_input_columns_get_a_suffix():
    table = "cluster,distance,distance_input\n7,0,5\n8,9,6\n"

    columns = read_parquet(run_job_with_artifacts(table, k=2)[1])

    assert list(columns) == ["cluster_input", "distance_input_2", "distance_input", *ADDED_COLUMNS]
    assert (columns["cluster_input"], sorted(columns["cluster"])) == ([7, 8], [0, 1])


def test_formulas_are_escaped_in_csv_and_unchanged_in_parquet():
    table = "=SUM(A1),'=SUM(A1),*,^x$\n-1,@cmd,=a,-b\n9,+1+1,b,c\n"
    spec = {"k": 2, "init": [[0], [9]], "cluster_names": ["=1+1", "<b>"]}

    _, files = run_job_with_artifacts(table, **spec)

    assert [row[:6] for row in read_csv(files)] == [
        ["'=SUM(A1)", "'=SUM(A1)", "*", "^x$", "cluster", "cluster_name"],
        ["-1", "'@cmd", "'=a", "'-b", "0", "'=1+1"],
        ["9", "'+1+1", "b", "c", "1", "<b>"],
    ]
    columns = read_parquet(files)
    assert (columns["=SUM(A1)"], columns["cluster_name"]) == ([-1, 9], ["=1+1", "<b>"])


def test_blocks_share_one_schema_and_keep_the_row_order(monkeypatch):
    monkeypatch.setattr(input_columns, "_BLOCK_CELLS", 1)
    values = generate_mixture(3000, 1, 2, 9.0)[:, 0].round()
    values[-1] += 0.5
    table = "name,x\n" + "".join(f"r{row},{value}\n" for row, value in enumerate(values))

    result, files = run_job_with_artifacts(table, k=2, silhouette=False)

    assert pq.ParquetFile(io.BytesIO(files["labeled.parquet"]())).num_row_groups == 3
    columns = read_parquet(files)
    assert (columns["x"], columns["cluster"]) == (values.tolist(), result["labels"])
    assert [row[0] for row in read_csv(files)[1:]] == columns["name"] == result["ids"]
