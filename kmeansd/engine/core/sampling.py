"""Samples of weighted rows."""

from typing import NamedTuple

import numpy as np

from kmeansd.engine.runtime.array_types import Floats, Indices


class PrioritySample(NamedTuple):
    """Rows ordered so that every prefix is a sample of all rows."""

    rows: Indices
    weights: Floats  # unadjusted
    thresholds: Floats  # `thresholds[m - 1]` is the minimum adjusted weight in a sample of m rows

    def get_adjusted_weights(self, count: int) -> Floats:
        """Return weights with which sums over the first `count` rows estimate the full sums."""
        return self.weights[:count].clip(self.thresholds[count - 1])


def draw_priority_sample(
    rows: Indices, weights: Floats | None, size: int, rng: np.random.Generator
) -> PrioritySample:
    """Draw `size` of the `rows`, which index `weights`, with `rng`.

    Priority sampling (Duffield, Lund and Thorup, 2007) always includes rows of large weight.
    """
    if weights is None:
        thresholds = len(rows) / np.arange(1, size + 1)
        return PrioritySample(rng.choice(rows, size, replace=False), np.ones(size), thresholds)
    priorities = np.append(weights[rows] / (1 - rng.random(len(rows))), 0.0)
    top = np.argpartition(-priorities, size)[: size + 1]
    top = top[np.argsort(-priorities[top], kind="stable")]
    return PrioritySample(rows[top[:-1]], weights[rows[top[:-1]]], priorities[top[1:]])


def resample_to_equal_weights(weights: Floats) -> Indices:
    """Return `len(weights)` row indices, repeated in proportion to `weights`."""
    cumulative = np.cumsum(weights)
    positions: Floats = (np.arange(len(cumulative)) + 0.5) * (cumulative[-1] / len(cumulative))
    return np.searchsorted(cumulative, positions)
