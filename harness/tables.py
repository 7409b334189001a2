"""Generated tables, reference data paths, and a reference implementation of the objective."""

import csv
import io
import os
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples"
TEST_DATA = Path(os.environ.get("KMEANSD_TEST_DATA", ROOT.parent / "shared" / "data"))


def generate_mixture(row_count, column_count, cluster_count, spread, seed=0):
    """Return a float32 Gaussian mixture with unequal clusters and correlated columns.

    `spread` is the standard deviation of the `cluster_count` centers.
    """
    rng = np.random.default_rng(seed)
    labels = rng.choice(cluster_count, row_count, p=rng.dirichlet(np.full(cluster_count, 2.0)))
    centers = rng.normal(0, spread, (cluster_count, column_count))
    deviations = rng.uniform(0.6, 1.4, cluster_count)
    table = centers[labels] + rng.normal(size=(row_count, column_count)) * deviations[labels, None]
    rotation, _ = np.linalg.qr(rng.normal(size=(column_count, column_count)))
    return (table / np.sqrt(1 + np.arange(column_count) / 4) @ rotation).astype(np.float32)


def read_columns(path, names):
    """Return the columns `names` of the CSV file at `path` as a float matrix."""
    with path.open(newline="") as file:
        return np.array([[float(row[name]) for name in names] for row in csv.DictReader(file)])


def as_npy(array):
    """Return `array` as the bytes of a .npy file."""
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def compute_objective(table, labels):
    """Return the within-cluster sum of squares of `table` for `labels`, in float64."""
    table, labels = np.asarray(table, np.float64), np.asarray(labels)
    order = np.argsort(labels, kind="stable")
    clusters = np.split(table[order], np.flatnonzero(np.diff(labels[order])) + 1)
    return sum(((cluster - cluster.mean(axis=0)) ** 2).sum() for cluster in clusters)
