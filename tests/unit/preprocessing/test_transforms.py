"""`transform`, against fits of tables that NumPy and SciPy transformed."""

import numpy as np
import pytest
from pydantic import ValidationError
from scipy.stats import rankdata

from harness.in_process import run_job, run_job_with_artifacts
from kmeansd.errors import InputError
from kmeansd.schemas.models import TableModel

ORACLES = {
    "log": lambda table: np.sign(table) * np.log(1 + np.abs(table)),
    "quantile": lambda table: (rankdata(table, axis=0) - 0.5) / len(table),
}


def generate_skewed_table(row_count=200):
    rng = np.random.default_rng(0)
    table = np.exp(rng.normal(size=(row_count, 3)) + 4 * (np.arange(row_count) % 2)[:, None])
    return np.round(table * [1, -1, 10], 1)


@pytest.mark.parametrize("method", ORACLES)
@pytest.mark.parametrize("scale", ["none", "standard"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_fit_and_prediction_match_the_transformed_table(method, scale, metric):
    table, spec = generate_skewed_table(), {"k": 2, "scale": scale, "metric": metric}
    result = run_job(table, transform=method, save_as="m", **spec)
    expected = run_job(ORACLES[method](table), save_as="m", **spec)
    predicted = run_job(table, kind="predict", model="m", stored=result["saved"])
    oracle = run_job(ORACLES[method](table), kind="predict", model="m", stored=expected["saved"])

    assert result["labels"] == predicted["labels"] == expected["labels"]
    assert result["within_ss"] == pytest.approx(expected["within_ss"])
    assert predicted["distances"] == pytest.approx(oracle["distances"])


def test_centers_and_profiles_are_in_the_units_of_the_data():
    table = generate_skewed_table()
    result = run_job(table, k=2, transform={"x1": "log", "x2": "none"}, scale="standard")

    for cluster, center in enumerate(result["centers"]):
        rows = table[np.array(result["labels"]) == cluster]
        expected = [np.expm1(np.log1p(rows[:, 0]).mean()), *rows[:, 1:].mean(axis=0)]
        assert center == pytest.approx(expected)
        means = {entry["name"]: entry["mean"] for entry in result["profiles"][cluster]["columns"]}
        assert means["x1"] == pytest.approx(expected[0])


def test_quantile_of_many_rows_is_accurate_and_bounded():
    table = generate_skewed_table(5000) + np.random.default_rng(1).random((5000, 3))
    model = run_job(table, k=1, transform="quantile", save_as="m")["saved"]
    rows = np.vstack([table, [1e12, -1e12, 1e12]])
    distances = run_job(rows, kind="predict", model="m", stored=model)["distances"]

    expected = np.linalg.norm(np.vstack([ORACLES["quantile"](table), [1, 0, 1]]) - 0.5, axis=1)
    np.testing.assert_allclose(distances, expected, atol=0.002)
    assert len(model["transforms"]["x1"]["values"]) <= 1000


def test_quantile_counts_weights_as_rows():
    table, weights = generate_skewed_table(), np.arange(200) % 3
    weighted = run_job(np.column_stack([table, weights]), k=2, transform="quantile", weights="x4")
    repeated = run_job(table.repeat(weights, axis=0), k=2, transform="quantile")

    np.testing.assert_allclose(sorted(weighted["centers"]), sorted(repeated["centers"]))


@pytest.mark.parametrize("method", ORACLES)
def test_constant_column_missing_value_and_category(method):
    content = "plan,a,b\nx,7.5,1\nx,7.5,2\nx,,3\ny,7.5,900\ny,7.5,1000\ny,7.5,\n"
    spec = {"k": 2, "columns": ["plan", "a", "b"], "missing": "mean"}
    result = run_job(content, transform=method, **spec)

    assert result["labels"] == [0, 0, 0, 1, 1, 1]
    np.testing.assert_allclose(np.array(result["centers"])[:, :3], [[1, 0, 7.5], [0, 1, 7.5]])


@pytest.mark.parametrize("method", ORACLES)
def test_other_kinds_match_the_transformed_table(method):
    table = generate_skewed_table()
    for spec, key in [
        ({"kind": "mds"}, "eigenvalues"),
        ({"kind": "evaluate", "labels": [0, 1] * 100}, "cluster_ss"),
        ({"kind": "choose_k", "k_max": 3, "gap": False}, "within_ss"),
    ]:
        expected = run_job(ORACLES[method](table), **spec)[key]
        assert run_job(table, transform=method, **spec)[key] == pytest.approx(expected)


@pytest.mark.parametrize("method", ORACLES)
def test_continued_fit_keeps_labels_and_reports_a_changed_transform(method):
    table, spec = generate_skewed_table()[:, :2], {"k": 2, "scale": "standard"}
    first, files = run_job_with_artifacts(table, transform=method, save_as="m", **spec)
    spec |= {"continue_from": "m", "stored": first["saved"]}
    same = run_job(table, transform=method, **spec)

    assert (same["labels"], same["warnings"]) == (first["labels"], {})
    assert "'x1'" in run_job(table, **spec)["warnings"]["transform_changed"]
    assert b"2 clusters of 200 rows" in files["clusters.svg"]()


@pytest.mark.parametrize(
    ("columns", "transform", "message"),
    [
        (["spend"], {"spnd": "log"}, "'spnd', which is not a numeric feature.*'spend'"),
        (["spend", "plan"], {"plan": "log"}, "'plan', which is not a numeric feature"),
        (["plan"], "log", "numeric features, and there are none"),
    ],
)
def test_transform_needs_a_numeric_feature(columns, transform, message):
    with pytest.raises(InputError, match=message):
        run_job("spend,plan\n1.5,a\n2,b\n9,b\n", k=2, columns=columns, transform=transform)


@pytest.mark.parametrize(
    "transforms",
    [
        {"other": {"method": "log"}},
        {"x1": {"method": "quantile"}},
        {"x1": {"method": "quantile", "values": [2.0, 1.0], "ranks": [0.25, 0.75]}},
    ],
)
def test_imported_transforms_are_validated(transforms):
    model = run_job(generate_skewed_table(), k=2, save_as="m")["saved"]

    with pytest.raises(ValidationError, match="transforms"):
        TableModel.model_validate(model | {"transforms": transforms})
