"""Agreement between two partitions. scikit-learn's implementations accept no weights."""

import numpy as np

from kmeansd.engine.runtime.array_types import Floats, Indices, Labels


def compute_contingency(
    labels_a: Labels, labels_b: Labels, weights: Floats | None
) -> tuple[Indices, Indices, Floats]:
    """Return each pair of `labels_a` and `labels_b` that occurs, and its total of `weights`."""
    label_count = int(labels_b.max()) + 1
    pairs = labels_a.astype(np.int64) * label_count + labels_b
    if weights is None:
        unique_pairs, counts = np.unique(pairs, return_counts=True)
        return *np.divmod(unique_pairs, label_count), counts.astype(np.float64)
    unique_pairs, inverse = np.unique(pairs, return_inverse=True)
    return *np.divmod(unique_pairs, label_count), np.bincount(inverse, weights).astype(np.float64)


def compute_external_scores(
    labels_a: Labels, labels_b: Labels, weights: Floats | None
) -> tuple[float, float]:
    """Return the adjusted Rand index and NMI (arithmetic mean) of `labels_a` and `labels_b`."""
    pair_a, pair_b, joint_weights = compute_contingency(labels_a, labels_b, weights)
    totals_a, totals_b = (np.bincount(labels, joint_weights) for labels in (pair_a, pair_b))
    groupings = joint_weights, totals_a[totals_a > 0], totals_b[totals_b > 0]
    if len({len(groups) for groups in groupings}) == 1:
        return 1.0, 1.0  # Identical partitions, for which both formulas can be 0 / 0.
    total_weight = joint_weights.sum()

    self_pairs = len(labels_a) if weights is None else weights @ np.minimum(weights, 1)
    joint_pairs, pairs_a, pairs_b = (groups @ groups - self_pairs for groups in groupings)
    expected = pairs_a * pairs_b / (total_weight**2 - self_pairs)
    adjusted_rand = (joint_pairs - expected) / ((pairs_a + pairs_b) / 2 - expected)

    distributions = [groups / total_weight for groups in groupings]
    joint, *marginals = (-fractions @ np.log(fractions) for fractions in distributions)
    return float(adjusted_rand), float(max(0, 2 - 2 * joint / sum(marginals)))
