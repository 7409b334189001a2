"""`choose_k`: its statistics, edge cases and recommendation."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from sklearn.metrics import silhouette_score

from harness.in_process import run_job
from harness.known_k import generate_known_k_table
from harness.tables import generate_mixture
from kmeansd.errors import InputError
from kmeansd.schemas.kinds.choose_k import ChooseKResult
from tests.oracles import compute_squared_distances

FAST_SPEC = {"gap": {"references": 5}, "prediction_strength": {"splits": 5}}


def run_choose_k(table, **spec):
    result = run_job(table, kind="choose_k", **spec)
    ChooseKResult.model_validate(result)
    return result


def generate_blobs(centers, row_count=40):
    noise = np.random.default_rng(0).normal(size=(row_count * len(centers), 2))
    return np.repeat(centers, row_count, axis=0) + noise


GRID_CENTERS = [(20 * (index // 4), 20 * (index % 4)) for index in range(15)]


@pytest.mark.parametrize("power", [1, 2])
def test_statistics_match_their_definitions_on_scaled_data(power):
    table = generate_mixture(300, 3, 4, 3.0) * np.array([1, 50, 1e4])
    scaled = (table - table.mean(axis=0)) / table.std(axis=0, ddof=1)

    result = run_choose_k(
        table, scale="standard", **FAST_SPEC | {"gap": {"references": 9, "power": power}}
    )

    gap, references = result["gap"], np.array(result["gap"]["reference_log_w"])
    assert gap["expected_log_w"] == pytest.approx(references.mean(axis=0))
    assert gap["standard_error"] == pytest.approx(references.std(axis=0, ddof=1) * (10 / 9) ** 0.5)
    assert gap["gap"] == pytest.approx(references.mean(axis=0) - gap["log_w"])
    assert len(result["candidates"]) >= 3
    for candidate in result["candidates"]:
        k = candidate["k"]
        centers = (candidate["centers"] - table.mean(axis=0)) / table.std(axis=0, ddof=1)
        squared_distances = compute_squared_distances(scaled, centers)
        clusters = [scaled[squared_distances.argmin(axis=1) == label] for label in range(k)]
        dispersion = sum(
            (pdist(cluster) ** power).sum() / (2 * len(cluster)) for cluster in clusters
        )
        assert gap["log_w"][k - 1] == pytest.approx(np.log(dispersion), abs=1e-9)
        assert result["within_ss"][k - 1] == pytest.approx(squared_distances.min(axis=1).sum())
        average_width = silhouette_score(scaled, squared_distances.argmin(axis=1))
        assert result["silhouette"]["average"][k - 1] == pytest.approx(average_width)


def test_column_permutation_preserves_variances_and_removes_correlation():
    collinear = np.random.default_rng(0).normal(size=(300, 1)) * [1, 1]

    gap = run_choose_k(collinear, gap={"references": 5, "reference": "column_permutation"})["gap"]

    assert gap["gap"][0] == pytest.approx(0, abs=1e-6)
    assert gap["gap"][5] > 1


def test_fit_equals_the_kmeans_job_result():
    table = generate_blobs(GRID_CENTERS[2:5])

    fit = run_choose_k(table, seed=4, **FAST_SPEC)["fit"]

    assert fit | {"warnings": {}, "pieces": 1, "saved": None} == run_job(table, k=3, seed=4)


@pytest.mark.parametrize("row_count", [200, 7000])
def test_result_is_independent_of_thread_and_task_count(row_count):
    table = generate_mixture(row_count, 4, 3, 2.0)

    single_task = run_choose_k(table, threads=1, piece_seconds=1e9, **FAST_SPEC)
    multi_task = run_choose_k(table, threads=3, piece_seconds=1e-9, **FAST_SPEC)

    assert (single_task.pop("pieces"), multi_task.pop("pieces")) == (1, 10)
    assert single_task == multi_task


def test_large_table_selects_k_on_a_sample_and_computes_within_ss_on_all_rows():
    result = run_choose_k(generate_blobs(GRID_CENTERS[:4], 20_000), **FAST_SPEC)

    assert (result["search_rows"], result["recommended"]["k"]) == (5000, 4)
    assert result["within_ss"][3] == pytest.approx(result["fit"]["within_ss"])
    assert len(result["fit"]["labels"]) == 80_000


@pytest.mark.parametrize("reference", ["pca", "box", "row_permutation", "column_permutation"])
@pytest.mark.parametrize(("distinct_count", "copy_count"), [(1, 9), (2, 30), (5, 1), (6, 10)])
def test_k_max_is_reduced_below_the_distinct_row_count(reference, distinct_count, copy_count):
    indices = np.arange(distinct_count)
    table = np.repeat(np.column_stack([indices**2, indices % 2]), copy_count, 0)

    result = run_choose_k(table, k_max=6, gap={"reference": reference})

    assert result["ks"] == list(range(1, max(2, distinct_count)))
    assert "k_max_reduced" in result["warnings"]
    assert distinct_count == 1 or None not in result["gap"]["log_w"]


def test_prediction_strength_is_null_above_a_quarter_of_the_rows():
    mean = run_choose_k(generate_mixture(22, 2, 2, 3.0))["prediction_strength"]["mean"]

    assert [value is None for value in mean] == [False] * 5 + [True] * 5


@pytest.mark.parametrize("column_count", [1, 2, 20])
@pytest.mark.parametrize("distribution", ["random", "standard_normal"])
def test_noise_has_one_cluster(distribution, column_count):
    table = getattr(np.random.default_rng(0), distribution)((400, column_count))

    recommendation = run_choose_k(table)["recommended"]

    assert recommendation["k"] == 1
    assert "no real structure" in recommendation["reason"]


UNIMODAL_SAMPLERS = {
    "skewed": lambda rng: rng.lognormal(size=(600, 3)),
    "heavy tails": lambda rng: rng.standard_t(3, (600, 3)),
    "compositional": lambda rng: rng.dirichlet([2] * 4, 1500),
    "one-factor ratings": lambda rng: np.clip(
        np.round(3 + 0.7 * rng.normal(size=(1500, 1)) + 0.8 * rng.normal(size=(1500, 6))),
        1,
        5,
    ),
}


@pytest.mark.parametrize("distribution", UNIMODAL_SAMPLERS)
def test_unimodal_distribution_has_one_cluster(distribution):
    table = UNIMODAL_SAMPLERS[distribution](np.random.default_rng(0))

    assert run_choose_k(table, **FAST_SPEC)["recommended"]["k"] == 1


@pytest.mark.parametrize("seed", [104, 222, 244, 538])
def test_rotated_box_has_one_cluster_despite_an_increasing_gap(seed):
    table, k, _ = generate_known_k_table(seed)

    result = run_choose_k(table)

    assert result["recommended"]["k"] == k == 1 < result["gap"]["k_by_rule"]["global_se_max"]


MERGED = pytest.mark.xfail(strict=True, reason="the rule merges these 7 overlapping clusters")


@pytest.mark.parametrize("seed", [31, 53, pytest.param(105, marks=MERGED), 415])
def test_overlapping_clusters_are_counted_without_high_confidence(seed):
    table, k, _ = generate_known_k_table(seed)

    result = run_choose_k(table)

    assert result["separation"][k - 1] < 1
    assert result["recommended"]["k"] == k
    assert result["recommended"]["confidence"] != "high"


def test_overlapping_clusters_that_are_merged_get_low_confidence():
    table, k, _ = generate_known_k_table(105)

    result = run_choose_k(table)

    assert 1 < result["recommended"]["k"] < k
    assert result["recommended"]["confidence"] == "low"


def test_more_clusters_than_k_max_recommends_k_max_with_low_confidence():
    recommendation = run_choose_k(generate_blobs(GRID_CENTERS))["recommended"]

    assert (recommendation["k"], recommendation["confidence"]) == (10, "low")
    assert "edge of the range" in recommendation["reason"]
    assert run_choose_k(generate_blobs(GRID_CENTERS), k_max=20)["recommended"]["k"] == 15


def test_high_dimensional_clusters_are_found_despite_a_low_silhouette():
    table = np.random.default_rng(0).normal(size=(450, 200)) + np.repeat(np.eye(3, 200) * 8, 150, 0)

    result = run_choose_k(table, **FAST_SPEC)

    assert result["silhouette"]["average"][2] < 0.2
    assert result["recommended"]["k"] == 3
    assert "many columns" in result["recommended"]["reason"]


@pytest.mark.parametrize("enabled", ["gap", "silhouette", "prediction_strength", None])
def test_each_method_works_with_the_others_disabled(enabled):
    methods = {name: name == enabled for name in ("gap", "silhouette", "prediction_strength")}

    result = run_choose_k(generate_blobs(GRID_CENTERS[:5]), **methods)

    assert {name: result[name] is not None for name in methods} == methods
    confidence = "high" if enabled == "prediction_strength" else "medium"
    assert (result["recommended"]["k"], result["recommended"]["confidence"]) == (5, confidence)


def test_recommendation_accuracy_on_unambiguous_generated_tables():
    cases = map(generate_known_k_table, range(5000, 5070))
    tables = [case for case in cases if case.separation in (0, 8, 12)]

    is_correct = [run_choose_k(table)["recommended"]["k"] == k for table, k, _ in tables]

    assert np.mean(is_correct) >= 0.95


@pytest.mark.parametrize(
    ("row_count", "spec", "message"),
    [
        (2, {}, "3 rows or more"),
        (7, {"prediction_strength": True}, "8 rows or more"),
        (50, {"gap": {"reference": "row_permutation"}}, "one column"),
        (50, {"gap": {"references": 1}}, "gap.references"),
        (50, {"gap": {"power": 3}}, "gap.power"),
        (50, {"k_max": 1}, "k_max"),
        (50, {"k_max": 201}, "KMEANSD_MAX_K_MAX"),
        (50, {"gap": {"references": 10_001}}, "KMEANSD_MAX_REFERENCES"),
        (50, {"prediction_strength": {"splits": 10_001}}, "KMEANSD_MAX_SPLITS"),
    ],
)
def test_invalid_method_options_are_rejected(row_count, spec, message):
    with pytest.raises(InputError, match=message):
        run_choose_k(np.arange(row_count), **spec)


def test_prediction_strength_is_skipped_for_a_table_too_small_to_split():
    result = run_choose_k([0, 1, 2, 50, 51])

    assert (result["ks"], result["prediction_strength"]) == ([1, 2, 3, 4], None)
    assert "method_skipped" in result["warnings"]
