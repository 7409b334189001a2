"""Generated and published tables with a known number of clusters."""

import json
from typing import NamedTuple

import numpy as np

from harness.tables import TEST_DATA

SEPARATIONS = (3, 4, 6, 8, 12)
SHAPES = ("elongated", "unequal", "skewed", "contaminated", "uniform")


class KnownKTable(NamedTuple):
    table: np.ndarray
    k: int
    separation: int  # of the closest centers, in units of the largest deviation; 0 for k = 1


def generate_known_k_table(seed):
    """Generate 1 to 9 clusters in 2 to 50 columns from `seed`; sizes and variances may differ."""
    rng = np.random.default_rng([seed, 1])
    column_count = int(rng.choice([2, 3, 5, 10, 20, 50]))
    if rng.random() < 0.2:
        return KnownKTable(_generate_unclustered_table(rng, column_count), 1, 0)
    k, separation = int(rng.integers(2, 10)), int(rng.choice(SEPARATIONS))
    sizes = np.full(k, rng.choice([30, 60, 120]))
    if rng.random() < 0.5:
        sizes = np.maximum(15, sizes * np.exp(rng.uniform(-1, 1, k))).astype(int)
    deviations = rng.uniform(0.4, 1, k) if rng.random() < 0.5 else np.ones(k)
    centers = _generate_centers(rng, k, column_count) * separation * deviations.max()
    labels = rng.permutation(np.repeat(np.arange(k), sizes))
    noise = rng.normal(size=(len(labels), column_count)) * deviations[labels, None]
    return KnownKTable(centers[labels] + noise, k, separation)


def _generate_centers(rng, k, column_count):
    """Return the most evenly spaced of 5 sets of `k` centers, scaled to a minimum distance of 1."""
    candidates = rng.normal(size=(5, k, column_count))
    distances = np.linalg.norm(candidates[:, :, None] - candidates[:, None], axis=3) + np.diag(
        [np.inf] * k
    )
    min_distances = distances.min(axis=(1, 2))
    return candidates[min_distances.argmax()] / min_distances.max()


def _generate_unclustered_table(rng, column_count):
    """Return uniform or Gaussian noise, either isotropic or scaled and rotated."""
    shape = int(rng.choice([50, 100, 300, 1000])), column_count
    table = rng.random(shape) if rng.random() < 0.5 else rng.normal(size=shape)
    if rng.random() < 0.5:
        rotation, _ = np.linalg.qr(rng.normal(size=(column_count, column_count)))
        table = table * np.exp(rng.uniform(-1, 1, column_count)) @ rotation
    return table


def generate_shaped_table(shape, seed):
    """Generate 2 to 8 clusters of one of `SHAPES` in 2 to 10 columns, from `seed`."""
    rng = np.random.default_rng([seed, 2, SHAPES.index(shape)])
    column_count, k = int(rng.choice([2, 2, 2, 3, 5, 10])), int(rng.integers(2, 9))
    separation, sizes = int(rng.choice([4, 5, 6, 8])), np.full(k, rng.choice([50, 100, 250]))
    deviations = np.exp(rng.uniform(-0.3, 0.3, (k, column_count)))
    if shape == "elongated":
        deviations[:, 0] *= rng.uniform(2, 4, k)
    if shape == "unequal":
        sizes = np.maximum(15, sizes * np.exp(rng.uniform(-1.5, 1.5, k))).astype(int)
        deviations *= np.exp(rng.uniform(-0.6, 0.6, (k, 1)))
    rotations, _ = np.linalg.qr(rng.normal(size=(k, column_count, column_count)))
    factors, labels = deviations[:, :, None] * rotations, np.repeat(np.arange(k), sizes)
    noise = rng.normal(size=(len(labels), column_count))
    if shape == "skewed":
        noise = (rng.gamma(2, size=noise.shape) - 2) / np.sqrt(2)
    if shape == "uniform":
        noise = rng.uniform(-np.sqrt(3), np.sqrt(3), noise.shape)
    table = _pack_centers(rng, factors, separation)[labels]
    table += np.einsum("ni,nij->nj", noise, factors[labels])
    if shape == "contaminated":
        background_shape = int(len(table) * rng.uniform(0.02, 0.1)), column_count
        table = np.vstack([table, rng.uniform(table.min(0), table.max(0), background_shape)])
    return KnownKTable(table, k, separation)


def _pack_centers(rng, factors, separation):
    """Return a center per covariance factor, `separation` mean deviations or more from the rest."""
    centers = np.zeros((1, factors.shape[1]))
    for cluster in range(1, len(factors)):
        center, step = rng.choice(centers), rng.normal(0, 0.1, factors.shape[1])
        min_distance = separation * rng.uniform(1, 1.5)
        while True:
            center = center + step
            lines = center - centers
            # Both are the deviation along a line times its length.
            own = np.linalg.norm(lines @ factors[cluster].T, axis=1)
            other = np.linalg.norm(np.einsum("cij,cj->ci", factors[:cluster], lines), axis=1)
            if (2 * (lines**2).sum(axis=1) / (own + other)).min() >= min_distance:
                break
        centers = np.vstack([centers, center])
    return centers


def _draw_factor_model(rng, shape):
    factor_count = rng.integers(1, 4)
    table = rng.normal(size=(shape[0], factor_count)) @ rng.normal(size=(factor_count, shape[1]))
    table += rng.normal(0, rng.uniform(0.3, 1), shape)
    return table / table.std(axis=0)


UNIMODAL_SAMPLERS = {
    "lognormal": lambda rng, shape: rng.lognormal(0, rng.uniform(0.4, 1.2), shape),
    "exponential": lambda rng, shape: rng.exponential(size=shape),
    "independent t": lambda rng, shape: rng.standard_t(rng.choice([2, 3, 5]), shape),
    "multivariate t": lambda rng, shape: (
        rng.normal(size=shape) / np.sqrt(rng.chisquare(3, (shape[0], 1)))
    ),
    "factors": _draw_factor_model,
    "skewed factors": lambda rng, shape: np.exp(0.7 * _draw_factor_model(rng, shape)),
    "ratings": lambda rng, shape: np.round(3 + _draw_factor_model(rng, shape)).clip(1, 5),
}


def generate_unimodal_table(seed):
    """Generate one skewed, heavy-tailed, correlated or rounded population, from `seed`."""
    rng = np.random.default_rng([seed, 3])
    sampler = list(UNIMODAL_SAMPLERS.values())[seed % len(UNIMODAL_SAMPLERS)]
    shape = int(rng.choice([50, 100, 300, 1000])), int(rng.choice([2, 3, 5, 10, 20]))
    return KnownKTable(sampler(rng, shape), 1, 0)


def read_published_tables():
    """Yield the CSV content, the spec and the published k of each table in the test data."""
    directory = TEST_DATA / "known_k"
    for entry in json.loads((directory / "index.json").read_text()):
        spec = {"scale": entry["scale"], "k_max": entry["k_max"]}
        yield (directory / entry["file"]).read_bytes(), spec, entry["k"]
