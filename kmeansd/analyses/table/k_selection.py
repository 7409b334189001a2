"""The recommendation of `choose_k`: which k splits the rows best, and is that split real?

Each question has a linear score. The terms were selected, and the weights fitted by logistic
regression, on generated tables of many shapes and on 33 published ones.
docs/choose_k.md describes the rule, and docs/performance.md gives its accuracy on other data.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kmeansd.engine.model_selection.boundaries import SMALL_TABLE_ROWS, Boundaries
from kmeansd.engine.runtime.array_types import Floats
from kmeansd.schemas.kinds.choose_k import Confidence

# In the order of the terms in `compute_split_terms` and `compute_structure_terms`.
SPLIT_WEIGHTS = np.array([2.2, 1.9, 4.8, 3.2])
STRUCTURE_WEIGHTS = np.array([2.8, 0.9, -1.5, 2.5, 4.1, 2.4])
# About 1% of the unimodal calibration tables score above this.
STRUCTURE_THRESHOLD = 12.3

# A valley counts for a split above this z-score and against it below, saturating on this scale.
_NEUTRAL_VALLEY, _VALLEY_SCALE = 2.0, 4.0
# From the halves of a normal distribution to groups that no longer touch.
_SEPARATION_RANGE = (1.3, 6.0)
_KURTOSIS_RANGE = (1.4, 5.0)
# With smaller clusters, log within_ss falls steeply whatever the data.
_MIN_MEAN_CLUSTER_ROWS = 3
_MIN_LOG_DECREASE = 1e-4
# Below SMALL_TABLE_ROWS the structure test has little power, so weaker evidence of 2 groups counts.
_SMALL_TABLE_STRENGTH, _SMALL_TABLE_VALLEY = 0.75, 1.5
_HIGH_PROBABILITY, _MEDIUM_PROBABILITY = 0.98, 0.75
_CANDIDATE_COUNT = 3

# Returns the gap statistic and its standard error for 1 to k clusters.
GapFunction = Callable[[int], tuple[Floats, Floats]]


class Evidence(NamedTuple):
    """Statistics of the selection sample."""

    row_count: int
    within_ss: Floats  # from k = 1
    boundaries: list[Boundaries]  # from k = 2
    strengths: Floats | None  # prediction strength from k = 1; None if disabled


class Selection(NamedTuple):
    k: int
    confidence: Confidence
    split_k: int  # the best k above 1, or 1 if none was fitted
    candidates: list[int]  # ascending; includes `k` and `split_k`
    runner_up: int | None  # the second most probable k


def select_k(evidence: Evidence, compute_gap: GapFunction) -> Selection:
    """Recommend a k from `evidence`, calling `compute_gap` once with the best k above 1."""
    if not evidence.boundaries:
        return Selection(1, "low", 1, [1], None)
    scores = compute_split_terms(evidence) @ SPLIT_WEIGHTS
    ranked_ks = [int(index) + 2 for index in np.argsort(-scores, kind="stable")]
    split_k = ranked_ks[0]
    terms = compute_structure_terms(evidence.boundaries[split_k - 2], *compute_gap(split_k))
    log_odds = float(terms @ STRUCTURE_WEIGHTS) - STRUCTURE_THRESHOLD
    k = split_k if log_odds > 0 else 1
    structure_probability = (1 + np.tanh(log_odds / 2)) / 2
    if structure_probability < _MEDIUM_PROBABILITY and _has_tentative_bisection(evidence):
        return Selection(2, "low", 2, sorted({2, *ranked_ks[:_CANDIDATE_COUNT]}), 1)

    # Index k - 1 holds the probability of k clusters.
    split_probabilities = np.exp(scores - np.logaddexp.reduce(scores))
    probabilities = np.append(
        1 - structure_probability, structure_probability * split_probabilities
    )
    runner_up = next(int(index) + 1 for index in np.argsort(-probabilities) if index + 1 != k)
    confidence: Confidence = "medium"
    if probabilities[k - 1] < _MEDIUM_PROBABILITY or k == len(evidence.within_ss):
        confidence = "low"
    elif probabilities[k - 1] >= _HIGH_PROBABILITY and evidence.strengths is not None:
        is_touching = k > 1 and evidence.boundaries[k - 2].relative_separation <= 1
        confidence = "medium" if is_touching else "high"
    return Selection(k, confidence, split_k, sorted({k, *ranked_ks[:_CANDIDATE_COUNT]}), runner_up)


def compute_split_terms(evidence: Evidence) -> Floats:
    """Return a row of score terms for each k from 2 that `evidence` has enough rows to judge."""
    k_max = max(2, evidence.row_count // _MIN_MEAN_CLUSTER_ROWS)
    boundaries = evidence.boundaries[: k_max - 1]
    log_ss = np.log(evidence.within_ss[:k_max].clip(np.finfo(float).tiny))
    log_decreases = np.log((-np.diff(log_ss)).clip(_MIN_LOG_DECREASE))
    valleys = [
        np.tanh((item.valleys - _NEUTRAL_VALLEY) / _VALLEY_SCALE).sum() for item in boundaries
    ]
    separations = np.array([_compute_log_separation(item) for item in boundaries])
    strengths = np.zeros(len(boundaries))
    if evidence.strengths is not None:
        strengths = np.nan_to_num(evidence.strengths[1:k_max])
    elbows, separations, strengths = map(
        _subtract_later_max, (log_decreases, separations, strengths)
    )
    return np.column_stack([elbows, valleys, separations, strengths])


def compute_structure_terms(boundaries: Boundaries, gap: Floats, standard_error: Floats) -> Floats:
    """Return the score terms of a split's `boundaries`; `gap` and `standard_error` end at k."""
    gap, error = np.nan_to_num(gap), standard_error[-1] if standard_error[-1] > 0 else np.inf
    return np.array(
        [
            # A uniform distribution has elbows and stable splits, but a gap near 0.
            min(gap[-1], 1.0),
            np.arcsinh((gap[-1] - gap[0]) / error),
            # The gap of a skewed distribution falls, then rises as each tail gets a center.
            np.arcsinh((gap[0] - gap.min()) / error),
            # In many columns a rotated box has a large gap too, but still no tails.
            np.log(np.clip(boundaries.tail_kurtosis, *_KURTOSIS_RANGE)),
            _compute_log_separation(boundaries),
            boundaries.prism_valleys.max(),
        ]
    )


def _has_tentative_bisection(evidence: Evidence) -> bool:
    return bool(
        evidence.row_count < SMALL_TABLE_ROWS
        and evidence.strengths is not None
        and evidence.strengths[1] > _SMALL_TABLE_STRENGTH
        and evidence.boundaries[0].prism_valleys[0] > _SMALL_TABLE_VALLEY
    )


def _compute_log_separation(boundaries: Boundaries) -> float:
    return float(np.log(np.clip(boundaries.separations.min(), *_SEPARATION_RANGE)))


def _subtract_later_max(values: Floats) -> Floats:
    """Return how far each of `values` exceeds all that follow it; 0 for the last."""
    later_max = np.maximum.accumulate(values[::-1])[::-1]
    differences: Floats = values - np.append(later_max[1:], values[-1])
    return differences
