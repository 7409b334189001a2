"""`metric: cosine`, compared with a reference implementation of spherical k-means."""

import itertools

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.metrics import silhouette_samples

from harness.in_process import run_job
from harness.tables import generate_mixture
from kmeansd.engine.core.fit_input import FitInput
from kmeansd.engine.core.partition import build_partition
from kmeansd.engine.kmeans.lloyd_hartigan import ConvergenceCriteria, run_iterations
from kmeansd.engine.model_selection.null_distributions import create_null_sampler
from kmeansd.engine.runtime.thread_pool import ThreadPool
from kmeansd.errors import InputError
from tests.oracles import (
    compute_spherical_objective,
    is_same_partition,
    normalize_rows,
    run_spherical_lloyd,
)

FAST_CHOOSE_K = {"kind": "choose_k", "k_max": 6, "prediction_strength": {"splits": 8}}


def run_cosine_job(table, **spec):
    return run_job(table, metric="cosine", **spec)


def scale_rows_randomly(table):
    return table * np.random.default_rng(0).lognormal(0, 3, (len(table), 1))


def test_rows_cluster_by_direction_and_a_zero_row_gets_a_null_label():
    result = run_cosine_job([[1, 0], [100, 1], [0, 1], [0, 0], [1, 100]], k=2)

    assert result["labels"] == [0, 0, 1, None, 1]
    assert result["warnings"].keys() == {"zero_rows"}


@pytest.mark.parametrize(
    ("shape", "k", "spec"),
    [
        ((300, 2, 4, 1.0), 1, {}),
        ((300, 3, 4, 1.0), 7, {"algorithm": "hartigan"}),
        ((300, 40, 4, 0.3), 5, {"effort": "fast"}),
        ((25_000, 6, 9, 1.0), 9, {"silhouette": False}),
        ((25_000, 6, 9, 1.0), 9, {"silhouette": False, "tolerance": 0}),
    ],
)
@pytest.mark.parametrize("shift", [0, 1e4])
def test_centers_have_unit_length_and_sums_are_between_unit_vectors(shape, k, spec, shift):
    table = generate_mixture(*shape).astype(float) + shift

    result = run_cosine_job(scale_rows_randomly(table), k=k, **spec)

    rows, centers, labels = normalize_rows(table), np.array(result["centers"]), result["labels"]
    squared_distances = ((rows[:, None] - centers) ** 2).sum(axis=2)
    np.testing.assert_allclose(np.linalg.norm(centers, axis=1), 1, rtol=1e-12)
    assert labels == squared_distances.argmin(axis=1).tolist()
    assert result["within_ss"] == pytest.approx(
        squared_distances.min(axis=1).sum(), rel=1e-9, abs=0
    )
    assert result["total_ss"] == pytest.approx(
        ((rows - normalize_rows(rows.sum(0))) ** 2).sum(), rel=1e-9, abs=0
    )
    if result["stopped_by"] == "no_change":
        np.testing.assert_allclose(centers, normalize_rows(np.eye(k)[labels].T @ rows), atol=1e-12)
    if result["silhouette"] and not shift:
        np.testing.assert_allclose(
            result["silhouette"]["widths"], silhouette_samples(rows, labels), atol=1e-7
        )


def test_lloyd_matches_spherical_reference_and_differs_from_euclidean():
    table = generate_mixture(2000, 8, 5, 0.7).astype(float)
    spec = {"k": 6, "algorithm": "lloyd", "silhouette": False}

    result = run_cosine_job(table, init=table[:6].tolist(), **spec)

    assert is_same_partition(result["labels"], run_spherical_lloyd(table, table[:6]))
    euclidean = run_job(normalize_rows(table), init=normalize_rows(table[:6]).tolist(), **spec)
    assert not is_same_partition(result["labels"], euclidean["labels"])


@pytest.mark.parametrize("seed", range(6))
def test_small_table_reaches_the_brute_force_optimum(seed):
    rng = np.random.default_rng(seed)
    table, weights = rng.normal(size=(8, 3)), rng.lognormal(size=8)

    result = run_cosine_job(np.column_stack([weights, table]), k=3, weights="x1")

    labelings = ([0, *labels] for labels in itertools.product(range(3), repeat=7))
    best = min(compute_spherical_objective(table, labels, weights) for labels in labelings)
    assert result["within_ss"] == pytest.approx(best)


@pytest.mark.parametrize("hartigan", [False, True])
def test_incremental_updates_match_recomputed_centers_and_decrease_the_objective(hartigan):
    rng = np.random.default_rng(0)
    rows, weights = normalize_rows(rng.normal(size=(60, 4))), rng.lognormal(0, 2, 60)
    fit_input, objectives = FitInput(rows, weights, spherical=True), []
    points, initial_centers = fit_input.to_float64_points(), fit_input.to_search_units(rows[:9])

    for iterations in range(1, 8):
        criteria = ConvergenceCriteria(hartigan, iterations, 0.0)
        partition = run_iterations(points, initial_centers, criteria, ThreadPool()).partition
        rebuilt = build_partition(points, partition.labels, initial_centers)
        np.testing.assert_allclose(partition.means, rebuilt.means, atol=1e-9)
        np.testing.assert_allclose(partition.totals, rebuilt.totals)
        objectives.append(compute_spherical_objective(rows, partition.labels, weights))

    assert objectives == sorted(objectives, reverse=True)
    assert objectives[-1] < objectives[0]


def test_search_beats_restarted_spherical_lloyd_in_high_dimensions():
    table = generate_mixture(3000, 64, 40, 0.6).astype(float)
    initial_rows = np.random.default_rng(0).choice(3000, (5, 30), replace=False)

    result = run_cosine_job(table, k=30, restarts=1, silhouette=False)

    baselines = [
        compute_spherical_objective(table, run_spherical_lloyd(table, table[indices]))
        for indices in initial_rows
    ]
    assert result["within_ss"] < min(baselines)


def test_scalar_multiples_are_duplicate_rows_at_any_magnitude():
    table = [[1, 2], [3, 6], [7e300, 14e300], [1e-300, 2e-300], [-1, -2]]

    assert run_cosine_job(table, k=2)["within_ss"] == 0
    with pytest.raises(InputError, match="distinct rows is 2"):
        run_cosine_job(table, k=3)


def test_rows_that_sum_to_zero_get_a_unit_center():
    result = run_cosine_job([[1, 0], [-1, 0], [0, 1], [0, -1]], k=1)

    assert (np.linalg.norm(result["centers"]), result["within_ss"]) == (1, 8)


def test_evaluate_and_mds_use_normalized_rows():
    table, labels = generate_mixture(80, 4, 3, 2.0).astype(float), [row % 3 for row in range(80)]

    evaluation = run_cosine_job(scale_rows_randomly(table), kind="evaluate", labels=labels)
    mds = run_cosine_job(scale_rows_randomly(table), kind="mds")

    assert evaluation["within_ss"] == pytest.approx(compute_spherical_objective(table, labels))
    expected = PCA(2).fit_transform(normalize_rows(table))
    np.testing.assert_allclose(np.abs(mds["coordinates"]), np.abs(expected), atol=1e-9)


@pytest.mark.parametrize("reference", ["pca", "box", "column_permutation"])
def test_choose_k_ignores_row_norms(reference):
    spec = {**FAST_CHOOSE_K, "gap": {"references": 10, "reference": reference}}
    noise = np.random.default_rng(0).normal(size=(300, 5))

    clustered = run_cosine_job(
        scale_rows_randomly(noise + 12 * np.eye(5)[np.arange(300) % 3]), **spec
    )

    assert clustered["recommended"]["k"] == clustered["gap"]["k_by_rule"]["global_se_max"] == 3
    for table in (noise, noise + 5):
        unclustered = run_cosine_job(scale_rows_randomly(table), **spec)
        assert unclustered["recommended"]["k"] == 1


@pytest.mark.parametrize("kind", ["pca", "box", "row_permutation", "column_permutation"])
def test_null_samples_have_unit_length_and_the_data_mean(kind):
    rows = normalize_rows(np.random.default_rng(0).normal(10, 1, (500, 3)))

    sample = create_null_sampler(FitInput(rows, spherical=True), kind, [])(np.random.default_rng(0))

    np.testing.assert_allclose(np.linalg.norm(sample, axis=1), 1)
    np.testing.assert_allclose(sample.mean(axis=0), rows.mean(axis=0), atol=0.05)


@pytest.mark.parametrize(
    ("content", "spec", "message"),
    [
        ("x,c\n1,a\n2,b\n", {"k": 1, "columns": ["x", "c"]}, "'c' is categorical"),
        ("x,y\n0,0\n0,0\n", {"k": 1}, "none has a direction"),
        ("a,b\n0,1\n1,0\n", {"kind": "mds", "input": "distances"}, "is for points"),
    ],
)
def test_input_unsupported_by_cosine_is_rejected(content, spec, message):
    with pytest.raises(InputError, match=message):
        run_cosine_job(content, **spec)
