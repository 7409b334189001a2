"""Boundary statistics, against their values for known distributions."""

import numpy as np
import pytest

from kmeansd.engine.model_selection.boundaries import dither_columns, measure_boundaries


def measure_halves(table):
    return measure_boundaries(table, (table[:, 0] > 0).astype(np.int32), np.ones(len(table)))


def test_halves_of_a_normal_distribution_have_the_theoretical_separation_and_no_valley():
    boundaries = measure_halves(np.random.default_rng(0).normal(size=(20_000, 2)))

    assert boundaries.separations == pytest.approx([np.sqrt(2 / (np.pi - 2))], rel=0.02)
    assert boundaries.valleys[0] < 1


def test_halves_of_a_uniform_distribution_have_the_theoretical_separation_and_kurtosis():
    boundaries = measure_halves(np.random.default_rng(0).uniform(-1, 1, (20_000, 2)))

    assert boundaries.separations == pytest.approx([np.sqrt(3)], rel=0.02)
    assert boundaries.tail_kurtosis == pytest.approx(1.8, rel=0.05)


def test_empty_interval_has_the_z_score_of_its_counts():
    boundaries = measure_halves(np.repeat([[-1.0], [1.0]], [50, 200], axis=0))

    assert boundaries.valleys == pytest.approx([np.sqrt(2) * (50.375**0.5 - 0.375**0.5)])


def test_voronoi_cells_of_a_uniform_distribution_have_no_valley_in_their_prisms():
    table = np.random.default_rng(0).uniform(-1.5, 1.5, (200_000, 2))
    table = table[np.linalg.norm(table, axis=1) < 1.5]
    angles = np.arange(6) * np.pi / 3
    centers = np.vstack([[0, 0], np.column_stack([np.cos(angles), np.sin(angles)])])
    labels = np.square(table[:, None] - centers).sum(axis=2).argmin(axis=1)

    boundaries = measure_boundaries(table, labels, np.ones(len(table)))

    assert boundaries.prism_valleys.max() < 3.5 < boundaries.valleys.max()


def test_dithering_fills_the_steps_of_a_rating_and_keeps_an_indicator():
    rng = np.random.default_rng(0)
    table = np.column_stack([rng.integers(1, 6, 1000), rng.integers(0, 2, 1000)]).astype(float)

    noise = dither_columns(table, rng) - (table - table.mean(axis=0))

    assert np.abs(noise).max(axis=0) == pytest.approx([0.5, 0], abs=0.01)
