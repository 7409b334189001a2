"""Fits of edge-case inputs, compared with their known results."""

import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.metrics import calinski_harabasz_score, davies_bouldin_score

from harness.in_process import run_job
from harness.tables import generate_mixture
from kmeansd.engine.core.fit_input import FitInput
from kmeansd.engine.kmeans.fit import Fitter
from kmeansd.engine.kmeans.strategy import KMeansConfig
from kmeansd.engine.runtime.thread_pool import ThreadPool
from kmeansd.errors import InputError, TooFewDistinctRowsError
from tests.oracles import assert_kmeans_invariants, compute_best_transfer_gain, is_same_partition

FIT_OPTIONS = [
    {},
    {"effort": "fast"},
    {"effort": "best"},
    {"algorithm": "lloyd"},
    {"algorithm": "hartigan", "init": "random"},
]
parametrize_options = pytest.mark.parametrize("options", FIT_OPTIONS, ids=str)


def test_k_above_unique_row_count_raises_with_both_values():
    with pytest.raises(TooFewDistinctRowsError, match=r"k is 3.* distinct rows is 2"):
        run_job([1, 1, 1, 2, 2, 2], k=3)


@parametrize_options
def test_k_equal_to_unique_row_count_gives_zero_within_ss(options):
    table = np.repeat([[0.1, 0.0], [0.7, 1e-9], [0.7, 0.0], [1e6, 0.3]], [3, 7, 1, 500], axis=0)

    result = run_job(table, k=4, **options)

    assert (result["within_ss"], result["sizes"]) == (0, [500, 7, 3, 1])


def test_rare_rows_form_clusters_in_a_large_table_of_duplicates():
    table = np.concatenate([np.zeros(100_000), np.ones(100_000), [0.001, 0.002, 5]])

    assert run_job(table, k=5)["within_ss"] == 0


@parametrize_options
def test_single_cluster_has_within_ss_equal_to_total_ss(options):
    result = run_job(generate_mixture(300, 3, 2, 1.0), k=1, **options)

    assert result["within_ss"] == result["total_ss"]
    assert result["silhouette"] is result["calinski_harabasz"] is result["davies_bouldin"] is None


@parametrize_options
def test_float32_rows_far_from_the_origin(options):
    result = run_job(np.float32(1_000_000) + np.float32([0, 1, 2, 10, 11, 12]), k=2, **options)

    assert (result["labels"], result["within_ss"]) == ([0, 0, 0, 1, 1, 1], 4)


@pytest.mark.parametrize("row_count", [40, 5000])
def test_clusters_below_float32_resolution_are_recovered(row_count):
    truth = np.repeat(np.arange(6), row_count)
    noise = np.random.default_rng(0).normal(size=len(truth))

    result = run_job(np.array([0, 30, 60, 1e12, 1e12 + 30, 1e12 + 60])[truth] + noise, k=6)

    assert is_same_partition(result["labels"], truth)


@pytest.mark.parametrize("row_count", [500, 30_000])
@pytest.mark.parametrize(
    ("factor", "shift"), [(1, 1e7), (1e-3, -5), (-7.3, 0), (1e30, 0), (1e-200, 0), (1e200, 0)]
)
def test_partition_is_invariant_to_translation_and_scaling(row_count, factor, shift):
    table = generate_mixture(row_count, 4, 7, 1.5).astype(float)

    transformed = run_job(table * factor + shift, k=7, silhouette=False)

    assert transformed["labels"] == run_job(table, k=7, silhouette=False)["labels"]


@pytest.mark.parametrize("outlier", [1e20, -3.4e38])
def test_extreme_outlier_does_not_change_other_clusters(outlier):
    truth = np.repeat(np.arange(9), 40)
    noise = np.random.default_rng(0).normal(0, 0.05, (360, 2))
    blobs = np.column_stack(np.divmod(truth, 3)) + noise

    result = run_job(np.vstack([[outlier, outlier], blobs]), k=10)

    assert is_same_partition(result["labels"], [9, *truth])


def test_precision_loss_from_an_outlier_is_not_reported_as_duplicate_rows():
    with pytest.raises(InputError, match="indistinguishable in float64"):
        run_job([0, 1, 2, 10, 11, 12, 1e300], k=3)


@pytest.mark.parametrize("seed", range(10))
def test_fit_converges_when_means_are_rounded(seed):
    table = np.random.default_rng(seed).integers(0, 9, (80, 3)) + 1e15

    assert run_job(table, k=4)["stopped_by"] != "max_iterations"


@pytest.mark.parametrize("seed", range(25))
def test_all_clusters_of_a_grid_are_recovered(seed):
    truth = np.repeat(np.arange(49), 40)
    noise = np.random.default_rng(seed).normal(0, 0.08, (len(truth), 2))

    result = run_job(np.column_stack(np.divmod(truth, 7)) + noise, k=49, seed=seed)

    assert is_same_partition(result["labels"], truth)


@pytest.mark.parametrize("effort", ["fast", "balanced"])
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("position", ["outside", "inside"])
def test_sampling_preserves_a_small_distant_cluster(effort, seed, position):
    rng = np.random.default_rng(seed)
    corners = np.array([[-300, -300], [-300, 300], [300, -300], [300, 300]])
    majority = corners[rng.integers(4, size=300_000)] + rng.normal(size=(300_000, 2))
    minority = rng.normal(size=(30, 2)) + (600 if position == "outside" else 0)

    result = run_job(np.vstack([majority, minority]), k=5, effort=effort, seed=seed, restarts=1)

    assert result["search_rows"] < 10_000
    assert (result["sizes"][-1], result["labels"][-30:]) == (30, [4] * 30)


@pytest.mark.parametrize("algorithm", ["auto", "lloyd", "hartigan"])
@pytest.mark.parametrize("max_iterations", [1, 1000])
@pytest.mark.parametrize("init", [[[0, 0], [1, 1], [1e300, 0]], [[0, 0]] * 3])
def test_initially_empty_cluster_is_refilled(algorithm, max_iterations, init):
    table = generate_mixture(200, 2, 3, 2.0)

    result = run_job(table, k=3, init=init, algorithm=algorithm, max_iterations=max_iterations)

    assert_kmeans_invariants(table, result)


@parametrize_options
def test_reaching_max_iterations_is_reported(options):
    table = generate_mixture(2000, 5, 1, 1.0)

    result = run_job(table, k=12, max_iterations=1, **options)

    assert (result["stopped_by"], result["iterations"]) == ("max_iterations", 1)
    assert "max_iterations" in result["warnings"]
    assert_kmeans_invariants(table, result)


@parametrize_options
@pytest.mark.parametrize(("row_count", "column_count", "k"), [(900, 3, 6), (25_000, 40, 12)])
def test_result_is_independent_of_thread_and_task_count(options, row_count, column_count, k):
    table = generate_mixture(row_count, column_count, 20, 1.0)
    spec = {"k": k, "restarts": 5, "seed": 3, **options}

    single_task = run_job(table, threads=1, piece_seconds=1e9, **spec)
    multi_task = run_job(table, threads=3, piece_seconds=1e-9, **spec)

    assert (single_task.pop("pieces"), multi_task.pop("pieces")) == (1, 5)
    assert single_task == multi_task


def test_local_search_is_skipped_when_k_equals_unique_row_count():
    calls, fit_input = [], FitInput(np.array([[0.0]] * 30 + [[9.0]]))

    fit = Fitter(fit_input, KMeansConfig(k=2), ThreadPool(1, lambda: calls.append(None))).fit()

    assert fit.clusters.labels.tolist() == [0] * 30 + [1]
    # With random swaps, there are about 700.
    assert len(calls) < 300


def test_different_seeds_give_different_restarts():
    table, spec = generate_mixture(500, 5, 1, 1.0), {"k": 9, "algorithm": "lloyd"}

    first, second = (run_job(table, seed=seed, **spec)["restart_ss"] for seed in (0, 1))

    assert len(set(first + second)) == 20


@pytest.mark.parametrize("row_count", [400, 40_000])
@pytest.mark.parametrize("scale", ["none", "standard"])
def test_lloyd_from_initial_centers_matches_scikit_learn(row_count, scale):
    table = generate_mixture(row_count, 6, 5, 1.0) * np.arange(1.0, 7) + 100
    scaled = (table - table.mean(axis=0)) / table.std(axis=0) if scale == "standard" else table
    expected = KMeans(8, init=scaled[:8], n_init=1, tol=0, max_iter=1000).fit(scaled)

    result = run_job(
        table, k=8, init=table[:8].tolist(), algorithm="lloyd", tolerance=0, scale=scale
    )

    assert is_same_partition(result["labels"], expected.labels_)
    assert result["iterations"] == expected.n_iter_


@pytest.mark.parametrize("algorithm", ["lloyd", "hartigan"])
def test_lloyd_and_hartigan_return_the_best_restart_on_all_rows(algorithm):
    table = generate_mixture(12_000, 3, 9, 1.0).astype(float)

    result = run_job(table, k=9, algorithm=algorithm, restarts=4)

    assert (result["search_rows"], len(result["restart_ss"])) == (12_000, 4)
    assert result["within_ss"] == pytest.approx(min(result["restart_ss"]), rel=1e-12)
    assert algorithm == "lloyd" or compute_best_transfer_gain(table, result["labels"]) < 1e-9


@pytest.mark.parametrize(
    ("row_count", "stopped_by"), [(20_000, "no_change"), (60_000, "tolerance")]
)
def test_only_large_tables_stop_early_by_default(row_count, stopped_by):
    table = generate_mixture(row_count, 4, 1, 1.0)

    result = run_job(table, k=10)

    assert result["stopped_by"] == stopped_by
    assert_kmeans_invariants(table, result)


@pytest.mark.parametrize(
    ("column_count", "group_count", "k"), [(12, 8, 8), (32, 60, 60), (200, 50, 40)]
)
def test_a_sampled_search_is_no_worse_than_scikit_learn(column_count, group_count, k):
    table = generate_mixture(25_000, column_count, group_count, 1.0, seed=5)

    result = run_job(table, k=k, restarts=1, silhouette=False)

    assert result["search_rows"] < 25_000
    assert result["within_ss"] < 1.002 * KMeans(k, n_init=1, random_state=0).fit(table).inertia_


def test_internal_scores_match_scikit_learn():
    table = generate_mixture(800, 5, 4, 1.5).astype(float)

    result = run_job(table, k=6)

    labels = result["labels"]
    assert result["calinski_harabasz"] == pytest.approx(calinski_harabasz_score(table, labels))
    assert result["davies_bouldin"] == pytest.approx(davies_bouldin_score(table, labels))
