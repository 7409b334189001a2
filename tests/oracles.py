"""Reference implementations in plain NumPy, which share no code with the engine."""

import numpy as np
import pytest

from harness.tables import TEST_DATA

needs_test_data = pytest.mark.skipif(
    not TEST_DATA.is_dir(), reason="KMEANSD_TEST_DATA does not point at the reference data"
)


def compute_squared_distances(rows, centers):
    """Return the (n, k) squared Euclidean distances from `rows` to `centers`."""
    rows, centers = np.asarray(rows, float), np.asarray(centers, float)
    return ((rows[:, None, :] - centers[None, :, :]) ** 2).sum(axis=2)


def is_same_partition(labels, other_labels):
    """Return whether `labels` and `other_labels` are equal up to renaming."""
    return (
        len(set(zip(labels, other_labels, strict=True)))
        == len(set(labels))
        == len(set(other_labels))
    )


def compute_best_transfer_gain(rows, labels):
    """Return the largest decrease in `within_ss` from changing one entry of `labels`."""
    labels, sizes = np.asarray(labels), np.bincount(labels)
    centers = [rows[labels == cluster].mean(axis=0) for cluster in range(len(sizes))]
    squared_distances = compute_squared_distances(rows, centers)
    assigned = np.arange(len(rows)), labels
    insertion_costs = squared_distances * sizes / (sizes + 1)
    insertion_costs[assigned] = np.inf
    removal_gains = squared_distances[assigned] * (sizes / np.maximum(sizes - 1, 1))[labels]
    return (removal_gains - insertion_costs.min(axis=1)).max()


def assert_kmeans_invariants(table, result):
    """Assert the invariants of a `kmeans` `result` for a `table` without missing values."""
    table = np.asarray(table, float).reshape(len(table), -1)
    offset, factor = (np.array([s[key] for s in result["scaling"]]) for key in ("offset", "factor"))
    rows, centers = (table - offset) * factor, (np.array(result["centers"]) - offset) * factor
    labels, k, sizes = np.array(result["labels"]), result["k"], result["sizes"]
    total_ss = ((rows - rows.mean(axis=0)) ** 2).sum()
    tolerances = {"rtol": 1e-8, "atol": 1e-12 * total_ss + 1e-24}

    assert sizes == np.bincount(labels, minlength=k).tolist() == sorted(sizes, reverse=True)
    assert len(sizes) == k
    assert min(sizes) > 0
    squared_distances = compute_squared_distances(rows, centers)
    row_ss = squared_distances[np.arange(len(rows)), labels]
    np.testing.assert_allclose(row_ss, squared_distances.min(axis=1), **tolerances)
    np.testing.assert_allclose(result["cluster_ss"], np.bincount(labels, row_ss), **tolerances)
    np.testing.assert_allclose(result["within_ss"], row_ss.sum(), **tolerances)
    np.testing.assert_allclose(result["total_ss"], total_ss, **tolerances)
    np.testing.assert_allclose(result["within_ss"] + result["between_ss"], total_ss, **tolerances)
    if result["stopped_by"] == "no_change":
        means = [rows[labels == cluster].mean(axis=0) for cluster in range(k)]
        np.testing.assert_allclose(centers, means, rtol=1e-9, atol=1e-9 * np.abs(rows).max())


def normalize_rows(rows):
    """Return `rows` scaled to unit length."""
    return np.asarray(rows, float) / np.linalg.norm(rows, axis=-1, keepdims=True)


def compute_spherical_objective(rows, labels, weights=1):
    """Return the spherical `within_ss` of `rows` under `labels` and `weights`."""
    weights = np.broadcast_to(weights, len(rows))
    sums = np.eye(max(labels) + 1)[labels].T @ (normalize_rows(rows) * weights[:, None])
    return 2 * (weights.sum() - np.linalg.norm(sums, axis=1).sum())


def run_spherical_lloyd(rows, centers):
    """Return the labels to which textbook spherical k-means converges on `rows` from `centers`."""
    rows, labels = normalize_rows(rows), None
    while True:
        previous = labels
        labels = (rows @ normalize_rows(centers).T).argmax(axis=1)
        if np.array_equal(previous, labels):
            return labels
        centers = np.eye(len(centers))[labels].T @ rows
