"""The gap statistic (Tibshirani, Walther and Hastie, 2001), as in R's `clusGap` and `maxSE`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kmeansd.engine.core.distances import sum_distances
from kmeansd.engine.core.partition import compute_within_ss, group_rows
from kmeansd.engine.core.points import Points, build_tiles, get_tile_rows, make_points
from kmeansd.engine.core.spherical import NO_SPHERE
from kmeansd.engine.model_selection.null_distributions import create_null_sampler
from kmeansd.engine.model_selection.selection_sample import SelectionSample
from kmeansd.engine.runtime.array_types import Floats, Labels, Reals
from kmeansd.engine.runtime.jit import kernel
from kmeansd.engine.runtime.random_streams import REFERENCES, create_numpy_generator, open_stream
from kmeansd.engine.runtime.simd import count_lanes, spill
from kmeansd.engine.runtime.thread_pool import ThreadPool

_MAX_CALL_COST = 1e10


class Gap(NamedTuple):
    """Curves over k, with NaN where the dispersion is 0."""

    log_w: Floats
    expected_log_w: Floats
    gap: Floats
    standard_error: Floats


def compute_observed_log_w(sample: SelectionSample, power: int, pool: ThreadPool) -> Floats:
    """Return log W by k for `sample`, with distances raised to `power`, in float64."""
    exact, labels = sample.fit_input.exact_points, sample.k_path.labels
    sums = [
        compute_within_ss(exact, k_labels, sample.get_centers(k), pool)
        for k, k_labels in enumerate(labels, 1)
    ]
    return _compute_log_w(exact, labels, np.array(sums), power, pool)


def compute_reference_log_w(
    sample: SelectionSample,
    kind: str,
    power: int,
    indices: range,
    pool: ThreadPool,
    categories: Sequence[slice] = (),
    k_max: int | None = None,
) -> Floats:
    """Return log W up to `k_max` for the references `indices`, drawn from null distribution `kind`.

    They have the shape of `sample`, and by default its `k_max`. Each slice of `categories` is one
    one-hot encoded column.
    """
    fit_input, last_k = sample.fit_input, k_max or sample.k_max
    draw = create_null_sampler(fit_input, kind, categories)

    def fit_reference(index: int) -> Floats:
        rows = draw(create_numpy_generator(sample.seed, REFERENCES + index))
        mean = rows.mean(axis=0)
        rows = ((rows - mean) / fit_input.radius).astype(np.float32, order="C")
        sphere = np.append(-mean, 1) / fit_input.radius if fit_input.spherical else NO_SPHERE
        points = make_points(rows, sample.points.weights[: len(rows)], tiled=True, sphere=sphere)
        stream = open_stream(sample.seed, REFERENCES + index)
        serial_pool = pool.to_single_threaded()
        k_path = sample.fit(points, last_k, stream, serial_pool)
        return _compute_log_w(points, k_path.labels, k_path.within_ss, power, serial_pool)

    curves = np.reshape(pool.map(fit_reference, indices), (-1, last_k))
    return curves + float(power * np.log(fit_input.radius) + np.log(fit_input.weight_unit))


def _compute_log_w(
    points: Points, labels: Labels, within_ss: Floats, power: int, pool: ThreadPool
) -> Floats:
    """Return log W per row of `labels`: pairwise distances to `power`, over twice the size."""
    dispersions = within_ss / 2
    if power == 1:
        step = max(1, int(_MAX_CALL_COST / (len(points.rows) * points.rows.size)))
        batches = [labels[first : first + step] for first in range(0, len(labels), step)]
        sums = pool.map(lambda batch: _sum_pair_distances(points, batch), batches)
        dispersions = np.concatenate(sums)
    return np.log(np.where(dispersions > 0, dispersions, np.nan))


@kernel
def _sum_pair_distances(points: Points, labels: Labels) -> Floats:
    rows, dispersions = points.rows, np.zeros(len(labels))
    for k_index in range(len(labels)):
        order, offsets = group_rows(labels[k_index], labels[k_index].max() + 1)
        for cluster in range(len(offsets) - 1):
            count, cluster_weight = offsets[cluster + 1] - offsets[cluster], 0.0
            members = np.empty((count, rows.shape[1]), rows.dtype)
            weights = np.empty(count, rows.dtype)
            for member in range(count):
                row = order[offsets[cluster] + member]
                weights[member] = points.weights[row]
                cluster_weight += weights[member]
                for column in range(rows.shape[1]):
                    members[member, column] = rows[row, column]
            tiles = build_tiles(members, -(-count // count_lanes(rows)))
            for tile in range(len(tiles)):
                sums = spill(sum_distances(tiles, tile, members, weights, 0, count))
                for lane, member in enumerate(get_tile_rows(members, tile)):
                    # Each pair is counted twice.
                    dispersions[k_index] += weights[member] / (4 * cluster_weight) * sums[lane]
    return dispersions


def compute_gap(log_w: Floats, references: Floats) -> Gap:
    """Compare the observed `log_w` with the (count, k_max) log W of the `references`."""
    expected = references.mean(axis=0)
    error = np.sqrt(1 + 1 / len(references)) * references.std(axis=0, ddof=1)
    return Gap(log_w, expected, expected - log_w, error)


def select_k_by_rule(gap: Floats, error: Floats) -> dict[str, int]:
    """Return k by each rule, on the finite prefix of `gap`. `error` includes its SE factor."""
    defined_count = max(1, int(np.append(np.isfinite(gap), False).argmin()))
    gap, error = gap[:defined_count], error[:defined_count]

    def find_first_k(condition: Reals) -> int:
        """Return the smallest k for which `condition` holds, or else the largest k."""
        return min(int(np.append(condition, True).argmax()) + 1, defined_count)

    def find_k_within_error(k: int) -> int:
        return find_first_k(gap >= gap[k - 1] - error[k - 1])

    first_max, global_max = find_first_k(gap[:-1] >= gap[1:]), int(gap.argmax()) + 1
    return {
        "first_se_max": find_k_within_error(first_max),
        "tibshirani": find_first_k(gap[:-1] >= gap[1:] - error[1:]),
        "global_se_max": find_k_within_error(global_max),
        "first_max": first_max,
        "global_max": global_max,
    }
