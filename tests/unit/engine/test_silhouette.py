import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise_distances, silhouette_samples

from harness.in_process import run_job
from harness.tables import generate_mixture
from kmeansd.engine.metrics.silhouette import compute_silhouette
from kmeansd.engine.runtime.thread_pool import ThreadPool


def compute_scores(table, labels, max_rows=10**9, seed=0):
    table, labels = np.asarray(table, float).reshape(len(table), -1), np.asarray(labels, np.int32)
    return compute_silhouette(table, labels, labels.max() + 1, max_rows, seed, ThreadPool(2))


def test_widths_match_manually_computed_values():
    scores = compute_scores([0, 1, 10], [0, 0, 1])

    assert scores.widths.tolist() == pytest.approx([0.9, 8 / 9, 0])
    assert scores.neighbors.tolist() == [1, 1, 0]


def test_equal_rows_score_zero_and_tied_neighbors_take_the_lowest_label():
    scores = compute_scores([5] * 6, [0, 0, 1, 1, 2, 2])

    assert (scores.widths.tolist(), scores.neighbors.tolist()) == ([0] * 6, [1, 1, 0, 0, 0, 0])


@pytest.mark.parametrize("labels", [[0, 0, 0], [0, 1, 2]])
def test_silhouette_is_undefined_for_one_cluster_or_only_singletons(labels):
    assert compute_scores([0, 1, 10], labels) is None


@pytest.mark.parametrize(
    ("row_count", "column_count", "k"), [(37, 1, 9), (1500, 7, 3), (400, 130, 60)]
)
def test_exact_widths_and_neighbors_match_scikit_learn(row_count, column_count, k):
    table = generate_mixture(row_count, column_count, 4, 1.0).astype(float)
    labels = np.random.default_rng(0).permutation(row_count) % k

    scores = compute_scores(table, labels)

    np.testing.assert_allclose(scores.widths, silhouette_samples(table, labels), atol=1e-9)
    means = pairwise_distances(table) @ np.eye(k)[labels] / np.bincount(labels)
    means[np.arange(row_count), labels] = np.inf
    np.testing.assert_array_equal(scores.neighbors, means.argmin(axis=1))


@pytest.mark.parametrize("offset", [0, 1e13])
@pytest.mark.parametrize(("column_count", "k"), [(1, 30), (3, 9), (40, 70)])
def test_pruning_changes_no_width_or_neighbor(column_count, k, offset):
    table = generate_mixture(2500, column_count, 12, 1.5).astype(float)
    labels = np.array(run_job(table, k=k, silhouette=False)["labels"])
    # A high-variance cluster, whose center is near rows that are far from its members.
    labels[::50] = k
    table, labels = table + offset, np.unique(labels, return_inverse=True)[1]
    distances = cdist(table, table)

    scores = compute_scores(table, labels)

    expected = silhouette_samples(distances, labels, metric="precomputed")
    np.testing.assert_allclose(scores.widths, expected, atol=1e-12)
    means = distances @ np.eye(labels.max() + 1)[labels] / np.bincount(labels)
    means[np.arange(len(table)), labels] = np.inf
    np.testing.assert_allclose(means[np.arange(len(table)), scores.neighbors], means.min(axis=1))


@pytest.mark.parametrize("k", [2, 40])
def test_standard_error_of_the_estimate_is_calibrated(k):
    table = generate_mixture(12_000, 6, 8, 1.2)
    labels = run_job(table, k=k, silhouette=False)["labels"]
    exact = compute_scores(table, labels).average

    estimates = [compute_scores(table, labels, 1000, seed) for seed in range(40)]

    errors = np.array(
        [(estimate.average - exact) / estimate.standard_error for estimate in estimates]
    )
    assert abs(errors.mean()) < 0.75
    assert 0.5 < errors.std() < 1.5


def test_sample_includes_the_smallest_cluster():
    table = np.concatenate([np.random.default_rng(0).normal(size=30_000), [500, 501]])

    scores = run_job(table, k=2, silhouette={"max_rows": 200})["silhouette"]

    assert (scores["exact"], scores["widths"], scores["neighbors"]) == (False, None, None)
    assert scores["by_cluster"][1] == pytest.approx(0.998, abs=1e-3)


def test_memory_is_linear_in_the_row_count():
    table = generate_mixture(100_000, 2, 3, 2.0).astype(float)
    compute_scores(table[:9], np.arange(9) % 3)

    tracemalloc.start()
    scores = compute_scores(table, np.arange(100_000) % 3)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert scores.rows == 100_000
    assert peak < 200 * 100_000
