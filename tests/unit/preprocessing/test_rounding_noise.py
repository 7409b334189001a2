"""Columns that are constant except for floating-point rounding."""

import numpy as np
import pytest

from harness.in_process import run_job

SPEND = [61.5, 56.5, 53.9, 27.0, 19.6, 57.2, 20.6, 19.2]
IS_NOISY = np.array([0, 1, 1, 0, 1, 0, 0, 1], bool)


def get_partition(labels):
    return [label == labels[0] for label in labels]


@pytest.mark.parametrize("scale", ["minmax", "robust", "standard"])
@pytest.mark.parametrize(
    ("value", "noisy_value"),
    [(0.3, 0.1 + 0.2), (-1.0, -0.999999999999999), (3e21, np.nextafter(3e21, np.inf))],
)
def test_rounding_noise_does_not_affect_the_clusters(value, noisy_value, scale):
    table = np.column_stack([SPEND, np.where(IS_NOISY, noisy_value, value)])

    result, expected = run_job(table, k=2, scale=scale), run_job(SPEND, k=2, scale=scale)

    assert result["labels"] == expected["labels"]
    assert result["total_ss"] == pytest.approx(expected["total_ss"])


def test_robust_scale_ignores_an_interquartile_range_of_rounding_noise():
    rates = np.append(np.where(IS_NOISY, 0.1 + 0.2, 0.3), 0.9)

    result = run_job(rates, k=2, scale="robust")

    assert result["scaling"][0]["factor"] == pytest.approx(1 / rates.std(ddof=1))


@pytest.mark.parametrize(("low", "high"), [(1e-30, 2e-30), (1, 1 + 1e-11), (4e14, 4e14 + 1)])
def test_small_but_real_differences_are_scaled(low, high):
    table = np.column_stack([SPEND, np.where(IS_NOISY, high, low)])

    result = run_job(table, k=2, scale="minmax", columns=["x1", "x2"])

    assert get_partition(result["labels"]) == (~IS_NOISY).tolist()
