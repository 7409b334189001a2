"""The recommended k and its reason, on real tables and on known failure cases."""

import numpy as np
import pytest

from harness.in_process import run_job
from harness.known_k import SHAPES, generate_shaped_table, read_published_tables
from harness.tables import EXAMPLES, TEST_DATA
from tests.oracles import needs_test_data

SEEDS = range(5)
FAST_SPEC = {"gap": {"references": 8}, "prediction_strength": {"splits": 8}}
SPENDING_COLUMNS = ["Fresh", "Milk", "Grocery", "Frozen", "Detergents_Paper", "Delicassen"]


def run_choose_k(content, **spec):
    return run_job(content, kind="choose_k", **spec)


@needs_test_data
@pytest.mark.parametrize("seed", SEEDS)
def test_mall_customers_has_five_segments(seed):
    result = run_choose_k((TEST_DATA / "mall_customers.csv").read_bytes(), seed=seed)

    assert (result["recommended"]["k"], result["segmentation"]) == (5, None)
    assert "skewed" not in result["recommended"]["reason"]


@needs_test_data
@pytest.mark.parametrize("seed", SEEDS)
def test_reason_names_the_skew_of_wholesale_spending(seed):
    content = (TEST_DATA / "wholesale.csv").read_bytes()

    result = run_choose_k(content, columns=SPENDING_COLUMNS, seed=seed, **FAST_SPEC)

    assert "skewed columns" in result["recommended"]["reason"]
    assert "transform: log" in result["recommended"]["reason"]


@needs_test_data
@pytest.mark.parametrize("seed", SEEDS)
def test_logarithms_of_wholesale_spending_have_two_clusters(seed):
    content = (TEST_DATA / "wholesale.csv").read_bytes()
    spec = {"columns": SPENDING_COLUMNS, "transform": "log", "scale": "standard"}

    recommendation = run_choose_k(content, seed=seed, **spec)["recommended"]

    assert recommendation["k"] == 2
    assert "skewed" not in recommendation["reason"]


@needs_test_data
@pytest.mark.parametrize("seed", SEEDS)
def test_published_k_is_found_more_often_than_by_any_single_method(seed):
    matches = []
    for content, spec, k in read_published_tables():
        result = run_choose_k(content, seed=seed, restarts=5, **spec, **FAST_SPEC)
        methods = ("recommended", "silhouette", "prediction_strength")
        estimates = [result[name]["k"] for name in methods] + [*result["gap"]["k_by_rule"].values()]
        matches.append(np.equal(estimates, k))

    recommended_count, *method_counts = np.sum(matches, axis=0)
    assert recommended_count >= max(27, *method_counts)


@pytest.mark.parametrize("seed", SEEDS)
def test_small_distant_group_in_a_large_table_is_a_cluster_or_outliers(seed):
    table = np.random.default_rng(seed).normal(size=(300_030, 2))
    table[:30] += 150

    result = run_choose_k(table, seed=seed, k_max=4, silhouette=False, **FAST_SPEC)

    is_cluster = result["fit"]["sizes"] == [300_000, 30]
    assert is_cluster or result["outlier_rows"] == list(range(30))


def test_sample_keeps_a_distant_group_among_large_clusters():
    table = np.random.default_rng(0).normal(size=(100_100, 2))
    table[:50_000, 0] += 10
    table[-100:, 1] += 80

    result = run_choose_k(table, k_max=5, silhouette=False, **FAST_SPEC)

    assert result["fit"]["sizes"] == [50_000, 50_000, 100]
    # The weights of the oversampled rows keep the sample's sum of squares unbiased.
    sample_ss = 2 * np.exp(result["gap"]["log_w"][0]) * len(table) / result["search_rows"]
    assert sample_ss == pytest.approx(result["within_ss"][0], rel=0.1)


def test_large_heavy_tailed_table_has_one_cluster():
    table = np.random.default_rng(0).standard_t(3, (50_000, 3))

    assert run_choose_k(table, silhouette=False, **FAST_SPEC)["recommended"]["k"] == 1


@pytest.mark.parametrize("shape", SHAPES)
def test_clusters_that_are_not_spherical_are_counted(shape):
    cases = (generate_shaped_table(shape, seed) for seed in range(5000, 5100))
    table, k, _ = next(case for case in cases if case.separation == 8)

    assert run_choose_k(table, **FAST_SPEC)["recommended"]["k"] == k


def test_one_population_gets_a_segmentation_equal_to_the_kmeans_fit():
    table = np.random.default_rng(0).normal(size=(300, 2))

    result = run_choose_k(table, **FAST_SPEC)

    segmentation = result["segmentation"]
    expected = run_job(table, k=segmentation["k"])
    assert result["recommended"]["k"] == result["fit"]["k"] == 1 < segmentation["k"]
    assert segmentation == {key: expected[key] for key in ("k", "sizes", "centers", "profiles")}
    assert "split of one population" in result["recommended"]["reason"]


def test_reason_names_a_dominant_column_until_the_table_is_scaled():
    content = (EXAMPLES / "faithful.csv").read_bytes()

    unscaled = run_choose_k(content, **FAST_SPEC)["recommended"]["reason"]
    scaled = run_choose_k(content, scale="standard", **FAST_SPEC)["recommended"]["reason"]

    assert "'waiting' drives the result, with 99%" in unscaled
    assert "drives" not in scaled


@pytest.mark.parametrize("values", [[0, 1, 2, 50, 51, 52], [0, 1, 2, 3, 4, 50, 51, 52, 53, 54]])
def test_tiny_table_with_two_distant_groups_has_two_clusters(values):
    assert run_choose_k(values)["recommended"]["k"] == 2
