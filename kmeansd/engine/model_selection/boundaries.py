"""Whether neighboring clusters are distinct groups or parts of one distribution.

Two clusters are projected onto the line through their centers. Unlike the silhouette, statistics of
that projection do not decrease as columns are added.

- Separation is the distance between the centers over the sum of the two standard deviations. Halves
  of a normal distribution score 1.3, halves of a uniform one 1.7, and groups eight standard
  deviations apart 4.
- A density valley is an interval between the centers with fewer rows than an interval on each side.

k-means selects the most favorable direction, which creates both in noise with many columns. So each
row is projected as if it had not contributed to its own center (leave-one-out).
"""

from typing import NamedTuple

import numpy as np

from kmeansd.engine.runtime.array_types import Floats, Indices, Labels

_MIN_CLUSTER_ROWS = 3
_UNIFORM_SEPARATION = np.sqrt(3)
# Keeps the separation of clusters of identical rows finite.
_MIN_DEVIATION = 1e-3
# A position is 0 at one center and 1 at the other. The histogram covers -0.5 to 1.5.
_BINS_PER_UNIT = 24
_WINDOW_BIN_COUNTS = (12, 8)
_MAX_VALLEY_OFFSET = 0.3
_MIN_DITHERED_VALUES = 4
# In a small table, one row that the noise moves across a bin edge changes a valley by about 0.3.
SMALL_TABLE_ROWS, _SMALL_TABLE_DRAWS = 80, 8


class Boundaries(NamedTuple):
    """Arrays run over the k - 1 edges of the spanning tree that joins the closest clusters."""

    separations: Floats  # 0 next to a cluster of fewer than _MIN_CLUSTER_ROWS rows
    valleys: Floats  # z-scores, from all rows of the two clusters
    # From the rows in the prism over the clusters' shared face. The union of two Voronoi cells is
    # narrowest at that face, but a prism is convex, so a log-concave density has no valley in it.
    prism_valleys: Floats
    # Of the rows behind their center, seen from the nearest other: 1.8 if uniform, 3 if normal.
    tail_kurtosis: float
    relative_separation: float  # the minimum, over what halves of a uniform distribution reach


def dither_columns(matrix: Floats, rng: np.random.Generator) -> Floats:
    """Return `matrix` centered, plus noise from `rng` as wide as each column's rounding step.

    Otherwise every step of a rating or a count is a valley. Indicator columns get no noise.
    """
    differences = np.diff(np.sort(matrix, axis=0), axis=0)
    steps = differences.min(axis=0, where=differences > 0, initial=np.inf)
    steps[np.count_nonzero(differences, axis=0) + 1 < _MIN_DITHERED_VALUES] = 0
    dithered: Floats = matrix - matrix.mean(axis=0) + steps * rng.uniform(-0.5, 0.5, matrix.shape)
    return dithered


def draw_dithered_matrices(matrix: Floats, rng: np.random.Generator) -> list[Floats]:
    """Return independent dithers of `matrix` from `rng`: several if it has few rows, else one."""
    draw_count = _SMALL_TABLE_DRAWS if len(matrix) < SMALL_TABLE_ROWS else 1
    return [dither_columns(matrix, rng) for _ in range(draw_count)]


def measure_mean_boundaries(matrices: list[Floats], labels: Labels, weights: Floats) -> Boundaries:
    """Return the mean of `measure_boundaries` over `matrices`, which are dithers of one matrix."""
    draws = [measure_boundaries(matrix, labels, weights) for matrix in matrices]
    return Boundaries(*(np.mean(values, axis=0) for values in zip(*draws, strict=True)))


def measure_boundaries(matrix: Floats, labels: Labels, weights: Floats) -> Boundaries:
    """Measure the two or more clusters that `labels` gives the rows of `matrix` with `weights`."""
    # Importing SciPy takes longer than most jobs of the other kinds.
    from scipy.sparse.csgraph import minimum_spanning_tree
    from scipy.spatial.distance import cdist

    _, clusters, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    rows, k, totals = np.arange(len(labels)), len(sizes), np.bincount(clusters, weights)
    # Multiplying by `averaging` takes the weighted mean over each cluster.
    averaging, leverages = np.zeros((k, len(rows))), weights / totals[clusters]
    averaging[clusters, rows] = leverages
    centers = averaging @ matrix
    residuals, squared_spans = matrix - centers[clusters], cdist(centers, centers, "sqeuclidean")
    divisors = np.where(squared_spans > 0, squared_spans, np.inf)[clusters]
    # Entry (row, other) is on the line from the row's own center to center `other`.
    products = residuals @ centers.T
    positions = (products - products[rows, clusters, None]) / divisors
    inflation = np.einsum("ij,ij->i", residuals, residuals) * (
        (1 - leverages.clip(0, 0.5)) ** -2 - 1
    )
    shifts = inflation[:, None] / (2 * divisors)

    deviations = np.sqrt(averaging @ positions**2 * (sizes / np.maximum(sizes - 1, 1))[:, None])
    min_sizes = np.minimum.outer(sizes, sizes)
    is_measurable = min_sizes >= _MIN_CLUSTER_ROWS
    separations = is_measurable / (deviations + deviations.T + _MIN_DEVIATION)
    bias = 2 / np.sqrt(min_sizes) + np.sqrt(matrix.shape[1] / np.add.outer(sizes, sizes))
    relative = separations / (_UNIFORM_SEPARATION + bias)
    mean_shifts = averaging @ shifts
    separations *= (1 - mean_shifts - mean_shifts.T).clip(0)
    # A cluster too small to measure joins the tree last, as a leaf of its nearest neighbor.
    leaf_costs = relative.max() + np.log1p(squared_spans / (squared_spans.max() or 1))
    costs = 1 + np.where(is_measurable, relative, leaf_costs)
    first, second = minimum_spanning_tree(np.triu(costs, 1)).nonzero()

    nearest = np.where(squared_spans > 0, squared_spans, np.inf).argmin(axis=1)[clusters]
    tails = positions[rows, nearest].clip(max=0) / (deviations[clusters, nearest] + _MIN_DEVIATION)

    edge_indices = np.full((k, k), -1)
    edge_indices[first, second] = edge_indices[second, first] = np.arange(k - 1)
    members, others = np.nonzero(edge_indices[clusters] >= 0)
    owners = clusters[members]
    edges, along = edge_indices[owners, others], (positions + shifts)[members, others]
    along = np.where(owners < others, along, 1 - along)
    # In these units the variance of a weighted count equals its mean, as for a count of rows.
    squared_totals = np.bincount(clusters, weights**2)
    units = (squared_totals[first] + squared_totals[second]) / (totals[first] + totals[second])
    counts = weights[members] / units[edges]
    is_in_prism = _test_prism_membership(positions[members], owners, others, squared_spans)
    return Boundaries(
        separations[first, second],
        _score_valleys(along, edges, counts, k - 1),
        _score_valleys(along, edges, counts * is_in_prism, k - 1),
        2 * float(np.average(tails**4, weights=weights)),
        float(relative[first, second].min()),
    )


def _test_prism_membership(
    positions: Floats, owners: Indices, others: Indices, squared_spans: Floats
) -> Floats:
    """Return 1 where a row, moved to the plane between its two centers, has no nearer center."""
    entries, own_spans = np.arange(len(owners)), squared_spans[owners]
    slopes = squared_spans[others] - own_spans[entries, others, None] - own_spans
    # The squared distance to each center, minus that to the row's own.
    margins = own_spans * (1 - 2 * positions) + (0.5 - positions[entries, others, None]) * slopes
    margins[entries, owners] = margins[entries, others] = 0
    return np.where(margins.min(axis=1) >= 0, 1.0, 0.0)


def _score_valleys(positions: Floats, edges: Indices, counts: Floats, edge_count: int) -> Floats:
    """Return the z-score of each edge's deepest valley, against the lower peak next to it."""
    # The first and last bins collect the positions outside the histogram.
    bin_count = 2 * _BINS_PER_UNIT + 2
    bins = ((positions + 0.5) * _BINS_PER_UNIT + 1).clip(0, bin_count - 1).astype(np.intp)
    histograms = np.bincount(edges * bin_count + bins, counts, edge_count * bin_count)
    cumulative = histograms.reshape(edge_count, bin_count)[:, :-1].cumsum(axis=1)
    scores = np.zeros(edge_count)
    for width in _WINDOW_BIN_COUNTS:
        # The Anscombe transform gives a Poisson count unit variance.
        heights = 2 * np.sqrt(cumulative[:, width:] - cumulative[:, :-width] + 3 / 8)
        left_peaks = np.maximum.accumulate(heights, axis=1)
        right_peaks = np.maximum.accumulate(heights[:, ::-1], axis=1)[:, ::-1]
        offsets = (np.arange(heights.shape[1]) + width / 2) / _BINS_PER_UNIT - 1
        depths = (np.minimum(left_peaks, right_peaks) - heights) / np.sqrt(2)
        scores = np.maximum(scores, depths[:, np.abs(offsets) <= _MAX_VALLEY_OFFSET].max(axis=1))
    return scores
