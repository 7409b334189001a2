"""`missing: partial`, against NumPy oracles that skip missing values."""

import io
import json

import numpy as np
import polars as pl
import pytest

from harness.in_process import run_job, run_job_with_artifacts
from harness.tables import ROOT
from kmeansd.analyses.table.predictor import RequestPredictor
from kmeansd.schemas.models import ModelVersion, TableModel
from kmeansd.settings import Settings


def generate_groups(seed=0, row_count=600, fractions=(0.3, 0, 0, 0), spread=1.0):
    """Return four groups with `fractions` of each column missing, and their labels."""
    rng, truth = np.random.default_rng(seed), np.arange(row_count) % 4
    centers = 4.0 * np.array([[0, 0, 0, 2], [2, 1, 0, 0], [0, 2, 1, 0], [2, 0, 2, 1]])
    table = centers[truth] + spread * rng.normal(size=(row_count, 4))
    is_missing = rng.random(table.shape) < fractions
    return np.where(is_missing & ~is_missing.all(axis=1, keepdims=True), np.nan, table), truth


def compute_squared_distances(table, centers, metric="euclidean"):
    rows, centers = table[:, None], np.where(np.isnan(table[:, None]), np.nan, centers)
    if metric == "cosine":
        rows, centers = (x / np.sqrt(np.nansum(x**2, 2, keepdims=True)) for x in (rows, centers))
    return np.nansum((rows - centers) ** 2, axis=2)


def count_errors(labels, truth):
    labels = np.array(labels)
    return sum((labels == i).sum() - np.bincount(truth[labels == i]).max() for i in set(labels))


@pytest.mark.parametrize("seed", range(5))
def test_missing_values_make_no_cluster(seed):
    content = (ROOT / "tests/data/cases/mean_fill.csv").read_bytes()
    result = run_job(content, kind="choose_k", seed=seed)

    assert result["recommended"]["k"] == 2
    assert None not in result["fit"]["labels"]


@pytest.mark.parametrize("seed", range(5))
def test_recovers_planted_groups_as_well_as_drop(seed):
    table, truth = generate_groups(seed, spread=1.5)
    is_complete = ~np.isnan(table[:, 0])
    labels = np.array(run_job(table, k=4, seed=seed)["labels"], int)
    dropped = np.array(run_job(table, k=4, seed=seed, missing="drop")["labels"])[is_complete]

    expected_errors = count_errors(dropped, truth[is_complete])
    assert count_errors(labels[is_complete], truth[is_complete]) <= expected_errors
    assert count_errors(labels, truth) < 0.02 * len(truth)


@pytest.mark.parametrize("fractions", [(0.3, 0, 0, 0), (0.4,) * 4])
@pytest.mark.parametrize("k", [1, 4, 7])
def test_fit_is_a_fixed_point_on_the_observed_values(fractions, k):
    table, _ = generate_groups(fractions=fractions, spread=2)
    result = run_job(table, k=k, scale="standard")

    mean, deviation = np.nanmean(table, axis=0), np.nanstd(table, axis=0, ddof=1)
    labels, centers = np.array(result["labels"]), np.array(result["centers"])
    squared = compute_squared_distances(table / deviation, centers / deviation)
    np.testing.assert_array_equal(labels, squared.argmin(axis=1))
    np.testing.assert_allclose(centers, [np.nanmean(table[labels == i], axis=0) for i in range(k)])
    assert result["within_ss"] == pytest.approx(squared.min(axis=1).sum())
    assert result["total_ss"] == pytest.approx(np.nansum(((table - mean) / deviation) ** 2))
    assert f"{np.isnan(table).sum()} in 'x1'" in result["warnings"]["partial_rows"]


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_predictions_and_files_agree_with_the_fit(metric):
    table, truth = generate_groups(fractions=(0.15,) * 4, spread=0.5)
    result, files = run_job_with_artifacts(table, k=4, metric=metric, save_as="m")
    job = run_job(table, kind="predict", model="m", stored=result["saved"])
    version = ModelVersion(id="mdl_1", name="m", version=1)
    predictor = RequestPredictor(version, TableModel.model_validate(result["saved"]), Settings())
    rows = json.loads(json.dumps(table.tolist()).replace("NaN", "null"))
    exported = pl.read_csv(io.BytesIO(files["rows.csv"]()))

    squared = compute_squared_distances(table, np.array(result["centers"]), metric)
    assert result["labels"] == job["labels"] == [predictor.predict([r]).labels[0] for r in rows]
    for distances in (job["distances"], exported["distance"], predictor.predict(rows).distances):
        np.testing.assert_allclose(distances, np.sqrt(squared.min(axis=1)), atol=1e-9)
    assert count_errors(result["labels"], truth) < 0.1 * len(truth)
    assert all(files[name]() for name in ("clusters.png", "profiles.png", "silhouette.png"))


def test_weights_count_as_rows():
    table, _ = generate_groups(fractions=(0.2, 0.2, 0, 0), spread=0.3)
    weights, spec = np.arange(600) % 3, {"k": 4, "scale": "standard"}
    weighted = run_job(np.column_stack([table, weights]), weights="x5", **spec)
    repeated = run_job(table.repeat(weights, axis=0), **spec)

    np.testing.assert_allclose(sorted(weighted["centers"]), sorted(repeated["centers"]))
    assert weighted["total_ss"] == pytest.approx(repeated["total_ss"])
    assert None not in weighted["labels"]


def test_row_with_only_a_category_is_labeled_and_empty_row_is_not():
    content = "n,plan,spend\n1,a,1\n2,a,2\n3,a,\n4,b,90\n5,b,\n6,,\n"
    result = run_job(content, k=2, columns=["plan", "spend"])

    assert result["labels"] == [0, 0, 0, 1, 1, None]
    np.testing.assert_allclose(result["centers"], [[1, 0, 1.5], [0, 1, 90]])


def test_column_that_one_group_lacks_gets_the_overall_mean():
    table, truth = generate_groups(fractions=0, spread=0.5)
    table[truth == 0, 1] = np.nan
    fit = run_job(table, kind="choose_k", k_max=7)["fit"]
    cluster = fit["labels"][0]

    assert (fit["k"], count_errors(fit["labels"], truth)) == (4, 0)
    assert fit["centers"][cluster][1] == pytest.approx(np.nanmean(table[:, 1]))
    assert "x2" not in [entry["name"] for entry in fit["profiles"][cluster]["columns"]]


@pytest.mark.parametrize("seed", range(3))
def test_diagnostics_find_no_structure_in_missing_values(seed):
    rng = np.random.default_rng(seed)
    table = rng.normal(size=(500, 2))
    table[:200, 1] = np.nan

    assert run_job(table, kind="choose_k", k_max=6)["recommended"]["k"] == 1


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_exact_silhouette_compares_pairs_on_their_common_columns(metric):
    table, _ = generate_groups(row_count=120, fractions=0.35)
    result = run_job(table, k=4, metric=metric)

    is_common = ~np.isnan(table[:, None] + table)
    left, right = np.where(is_common, table[:, None], np.nan), np.where(is_common, table, np.nan)
    with np.errstate(all="ignore"):
        if metric == "cosine":
            left, right = (x / np.sqrt(np.nansum(x**2, 2, keepdims=True)) for x in (left, right))
        factors = 4 / is_common.sum(axis=2) if metric == "euclidean" else 1
        distances = np.sqrt(np.nansum((left - right) ** 2, axis=2) * factors)
    distances[~is_common.any(axis=2) | np.eye(120, dtype=bool)] = np.nan
    labels = np.array(result["labels"])
    means = np.column_stack([np.nanmean(distances[:, labels == i], axis=1) for i in range(4)])
    own = means[np.arange(120), labels]
    nearest = np.where(labels[:, None] == np.arange(4), np.inf, means).min(axis=1)
    with np.errstate(all="ignore"):
        expected = np.nan_to_num((nearest - own) / np.maximum(nearest, own))
    np.testing.assert_allclose(result["silhouette"]["widths"], expected, atol=1e-7)


def test_estimated_silhouette_and_stability_are_near_those_of_the_complete_table():
    spec = {"k": 4, "silhouette": {"max_rows": 500}, "stability": {"resamples": 5}}
    result, expected = (run_job(generate_groups(fractions=f)[0], **spec) for f in (0.15, 0))

    average = expected["silhouette"]["average"]
    assert result["silhouette"]["average"] == pytest.approx(average, abs=0.04)
    assert min(result["stability"]["jaccard"]) > 0.97


def test_evaluate_uses_the_observed_values():
    table, truth = generate_groups(fractions=(0.3,) * 4)
    result = run_job(table, kind="evaluate", labels=[None, *truth[1:].tolist()])

    groups = [table[1:][truth[1:] == label] for label in result["classes"]]
    np.testing.assert_allclose(result["centers"], [np.nanmean(rows, axis=0) for rows in groups])
    expected_ss = [np.nansum((rows - np.nanmean(rows, axis=0)) ** 2) for rows in groups]
    assert result["cluster_ss"] == pytest.approx(expected_ss)


def test_mds_imputes_the_mean_unless_partial_is_requested():
    table, _ = generate_groups()
    expected = run_job(generate_groups(fractions=0)[0], kind="mds")["eigenvalues"]
    partial = run_job(table, kind="mds", missing="partial")

    assert run_job(table, kind="mds") == run_job(table, kind="mds", missing="mean")
    assert partial["eigenvalues"] == pytest.approx(expected, rel=0.2)


def test_continued_fit_combines_all_options():
    spec = {"k": 4, "transform": {"x4": "log"}, "scale": "standard", "save_as": "m"}
    first = run_job(generate_groups(spread=0.3)[0], **spec)
    table, _ = generate_groups(seed=1, spread=0.3)
    table[9, :2] = np.nan, 1e9
    result = run_job(table, continue_from="m", stored=first["saved"], **spec)

    assert (result["outlier_rows"], result["changes"]["moved_share"]) == (
        [9],
        pytest.approx(0, abs=0.002),
    )
    np.testing.assert_allclose(result["saved"]["centers"], first["centers"], atol=0.2)


def test_complete_table_is_unaffected():
    table, _ = generate_groups(fractions=0)

    assert run_job(table, k=4, scale="robust") == run_job(
        table, k=4, scale="robust", missing="mean"
    )
