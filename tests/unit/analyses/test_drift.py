"""Training statistics, `drift`, `data_drift` and `outlier_scores`."""

import copy
import json

import numpy as np
import polars as pl
import pytest

from harness.false_alarms import measure_false_alarm_rate
from harness.in_process import run_job
from harness.nightly_exports import COLUMNS, generate_export
from kmeansd.analyses.table.predictor import RequestPredictor
from kmeansd.errors import InputError
from kmeansd.schemas.models import ModelVersion
from kmeansd.schemas.serialization import to_json
from kmeansd.schemas.validation import parse_model
from kmeansd.settings import Settings

EXPORT = generate_export(2000)


@pytest.fixture(scope="module")
def model():
    return run_job(EXPORT.write_csv(), k=4, columns=COLUMNS, save_as="m")["saved"]


def run_prediction(model, content, **spec):
    return run_job(content, kind="predict", model="m", stored=model, **spec)


def predict_rows(model, rows):
    version = ModelVersion(id="mdl_0", name="m", version=1)
    predictor = RequestPredictor(version, parse_model(model), Settings())
    return json.loads(to_json(predictor.predict(rows)))


def list_significant_columns(result):
    return [column["name"] for column in result["drift"]["columns"] if column["significant"]]


@pytest.mark.parametrize(
    ("training_count", "batch_count", "group_count"),
    [(1000, 1, 1), (1000, 8, 1), (300, 30, 1), (300, 300, 1), (20, 3000, 1), (300, 300, 4)],
)
def test_false_alarm_rate_is_below_one_percent(training_count, batch_count, group_count):
    assert measure_false_alarm_rate(training_count, batch_count, group_count, 400) < 0.01


def test_psi_matches_its_definition_on_deciles_and_categories():
    def build_csv(numbers, counts):
        plans = np.repeat(["a", "b", ""], counts)
        return pl.DataFrame({"x": numbers, "plan": plans}).write_csv()

    training = build_csv(np.arange(1000) * 1.5, [500, 400, 100])
    model = run_job(training, k=2, columns=["x", "plan"], save_as="m")["saved"]
    numbers = np.random.default_rng(0).beta(1.5, 1, 500) * 1498

    drift = run_prediction(model, build_csv(numbers, [100, 300, 100]))["drift"]

    def compute_psi(old, new):
        return sum((b - a) * np.log(b / a) for a, b in zip(old, new, strict=True))

    deciles = np.histogram(numbers, np.arange(0, 1501, 150) - 0.75)[0] / 500
    expected = [compute_psi([0.1] * 10, deciles), compute_psi([0.5, 0.4, 0.1], [0.2, 0.6, 0.2])]
    assert [column["psi"] for column in drift["columns"]] == pytest.approx(expected)
    assert (drift["max_psi"], drift["row_count_ratio"]) == (pytest.approx(max(expected)), 0.5)


@pytest.mark.parametrize("row_count", [500, 100_000])
def test_training_rows_have_no_drift_whatever_their_weights(row_count):
    export = generate_export(row_count).with_columns(weight=pl.col("segment") ** 3).write_csv()
    spec = {"k": 3, "columns": COLUMNS, "weights": "weight", "restarts": 1, "silhouette": False}

    result = run_prediction(run_job(export, save_as="m", **spec)["saved"], export)

    assert (result["drift"]["max_psi"], result["drift"]["row_count_ratio"]) == (0, 1)
    assert "data_drift" not in result["warnings"]


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("spend", pl.col("spend") * 100),
        ("spend", pl.col("spend") * 1.4),
        ("refunds", pl.lit(0)),
        ("tenure", pl.when(pl.int_range(pl.len()) % 4 > 0).then("tenure")),
        ("region", pl.col("region").str.to_uppercase()),
    ],
)
def test_both_interfaces_name_only_the_drifted_column(model, column, values):
    batch = generate_export(1000, seed=1).with_columns(values.alias(column))

    result = run_prediction(model, batch.write_csv())

    assert list_significant_columns(result) == [column]
    assert [name for name in COLUMNS if f"'{name}'" in result["warnings"]["data_drift"]] == [column]
    expected_warning = {"code": "data_drift", "detail": result["warnings"]["data_drift"]}
    assert expected_warning in predict_rows(model, batch.to_dicts())["warnings"]


@pytest.mark.parametrize("column", [[5] * 200, [1] * 190 + [2] * 10, [0] * 20 + [1] * 180])
def test_zeroed_column_drifts_when_training_values_are_tied(column):
    table = np.column_stack([np.random.default_rng(0).normal(size=200), column])
    model = run_job(table, k=2, save_as="m")["saved"]

    result = run_prediction(model, table * [1, 0])

    assert list_significant_columns(result) == ["x2"]
    assert result["drift"]["max_psi"] > 1


def test_float32_rounding_is_not_drift():
    table = np.random.default_rng(0).choice([0.1, 0.2, 0.7], (1000, 2))
    model = run_job(table.astype(np.float32), k=2, save_as="m")["saved"]

    assert run_prediction(model, table)["drift"]["max_psi"] == 0


def test_drift_in_the_last_rows_of_a_sampled_table_is_detected():
    table = np.random.default_rng(0).normal(size=(300_000, 2))
    model = run_job(table[:5000], k=2, save_as="m")["saved"]
    table[-30_000:, 1] *= 100

    assert list_significant_columns(run_prediction(model, table, distances=False)) == ["x2"]


@pytest.mark.parametrize("is_weighted", [False, True])
def test_outlier_scores_are_distances_over_the_clusters_99th_percentile(is_weighted):
    rng = np.random.default_rng(0)
    table = np.vstack([rng.normal(0, 1, (300, 2)), rng.normal(50, 4, (200, 2))])
    weights = rng.integers(0, 4, 500) if is_weighted else np.ones(500, int)
    spec = {"k": 2, "columns": ["x1", "x2"], "weights": "x3" if is_weighted else None}
    fit = run_job(np.column_stack([table, weights]), save_as="m", **spec)
    labels = np.array(fit["labels"])
    distances = np.linalg.norm(table - np.array(fit["centers"])[labels], axis=1)
    p99 = [np.percentile(distances.repeat(weights * (labels == label)), 99) for label in (0, 1)]
    expected = pytest.approx(distances / np.take(p99, labels))

    assert run_prediction(fit["saved"], table)["outlier_scores"] == expected
    assert predict_rows(fit["saved"], table.tolist())["outlier_scores"] == expected
    assert run_prediction(fit["saved"], table, distances=False)["outlier_scores"] is None


def test_cluster_without_spread_uses_the_others_and_dropped_rows_have_no_score():
    model = run_job([[0.1], [0.1], [0.1], [98], [102]], k=2, save_as="m")["saved"]
    rows = [[0.1], [1.1], [106], [None]]

    expected = pytest.approx([0, 0.5, 3, None])
    assert predict_rows(model, rows)["outlier_scores"] == expected
    assert run_prediction(model, json.dumps(rows))["outlier_scores"] == expected


def test_model_without_statistics_gives_null(model):
    old_model = {key: model[key] for key in model.keys() - {"statistics"}}
    batch = EXPORT.with_columns(pl.col("spend") * 100)

    result = run_prediction(old_model, batch.write_csv())

    assert (result["drift"], result["outlier_scores"]) == (None, None)
    assert "data_drift" not in result["warnings"]
    assert predict_rows(old_model, batch.to_dicts())["outlier_scores"] is None


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (["p99_distances"], [1.0], "4 'p99_distances'"),
        (["p99_distances"], [1.0, 1.0, 1.0, 0.0], "greater than 0"),
        (["histograms"], {}, "one histogram for each"),
        (["histograms", "age"], {"categories": ["a"], "counts": [1, 0]}, "the column's type"),
        (["histograms", "age"], {"counts": [1, 0]}, "either 'edges' or 'categories'"),
        (["histograms", "age"], {"edges": [2, 1], "counts": [1, 1, 1, 0]}, "increasing"),
        (["histograms", "age"], {"edges": [1], "counts": [1, 1]}, "3 long"),
        (["histograms", "age"], {"edges": [1], "counts": [0, 0, 0]}, "positive"),
        (["histograms", "region"], {"categories": ["a", "a"], "counts": [1, 1, 0]}, "repeats"),
    ],
)
def test_invalid_statistics_are_rejected_on_import(model, path, value, message):
    document = copy.deepcopy(model)
    parent = document["statistics"] if len(path) == 1 else document["statistics"][path[0]]
    parent[path[-1]] = value

    with pytest.raises(InputError, match=message):
        parse_model(document)
