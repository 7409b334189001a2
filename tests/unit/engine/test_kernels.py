"""Engine components, each compared with its definition."""

import subprocess
import sys

import numpy as np
import pytest
from sklearn.cluster import KMeans

from harness.tables import ROOT, compute_objective, generate_mixture
from kmeansd.engine.core.assignment import assign_rows
from kmeansd.engine.core.elkan import should_use_elkan
from kmeansd.engine.core.fit_input import FitInput
from kmeansd.engine.core.partition import build_partition
from kmeansd.engine.core.points import make_points
from kmeansd.engine.core.unique_rows import count_unique_rows
from kmeansd.engine.kmeans.bisection import find_splits
from kmeansd.engine.kmeans.fit import Fitter
from kmeansd.engine.kmeans.initialization import choose_initial_centers
from kmeansd.engine.kmeans.lloyd_hartigan import NO_CHANGE, ConvergenceCriteria, run_iterations
from kmeansd.engine.kmeans.restarts import RestartBatch, RestartConfig, run_batch, run_restarts
from kmeansd.engine.kmeans.strategy import KMeansConfig
from kmeansd.engine.runtime.random_streams import open_stream
from kmeansd.engine.runtime.thread_pool import ThreadPool
from tests.oracles import compute_best_transfer_gain, compute_squared_distances, is_same_partition


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("tiled", [True, False])
@pytest.mark.parametrize(
    ("row_count", "column_count", "k"),
    [(1, 1, 1), (31, 2, 3), (64, 5, 4), (1001, 3, 9), (700, 400, 70)],
)
def test_assign_rows_matches_reference_including_ties(dtype, tiled, row_count, column_count, k):
    rng = np.random.default_rng(0)
    table, centers = (
        rng.integers(0, 4, (row_count, column_count)),
        rng.integers(0, 4, (k, column_count)),
    )

    state = assign_rows(
        make_points(table.astype(dtype), tiled=tiled), centers.astype(float), ThreadPool(2)
    )

    np.testing.assert_array_equal(
        state.targets, compute_squared_distances(table, centers).argmin(axis=1)
    )


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("column_count", "k"), [(2, 30), (40, 7)])
def test_lloyd_with_hamerly_bounds_matches_scikit_learn(seed, column_count, k):
    table = generate_mixture(3000, column_count, 5, 1.0, seed).astype(float)
    expected = KMeans(k, init=table[:k], n_init=1, tol=0, max_iter=1000).fit(table)

    optimum = run_iterations(
        make_points(table, tiled=False),
        table[:k],
        ConvergenceCriteria(False, 1000, 0.0),
        ThreadPool(2),
    )

    np.testing.assert_array_equal(optimum.partition.labels, expected.labels_)
    assert (optimum.iterations, optimum.stopped_by) == (expected.n_iter_, NO_CHANGE)
    assert optimum.within_ss == pytest.approx(expected.inertia_, rel=1e-12)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(
    ("row_count", "column_count", "k"), [(40, 3, 15), (600, 30, 20), (2000, 2, 50)]
)
def test_no_single_move_improves_a_hartigan_optimum(seed, row_count, column_count, k):
    table = generate_mixture(row_count, column_count, 4, 1.0, seed).astype(float)

    optimum = run_iterations(
        make_points(table, tiled=True),
        table[:k],
        ConvergenceCriteria(True, 1000, 0.0),
        ThreadPool(),
    )

    assert compute_best_transfer_gain(table, optimum.partition.labels) < 1e-9


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("hartigan", [False, True])
@pytest.mark.parametrize(("row_count", "column_count", "k"), [(1001, 64, 12), (700, 150, 90)])
def test_elkan_and_hamerly_return_equal_labels(seed, hartigan, row_count, column_count, k):
    table = generate_mixture(row_count, column_count, 20, 0.7, seed)
    criteria = ConvergenceCriteria(hartigan, 1000, 0.0)
    weights = np.random.default_rng(seed).integers(1, 4, row_count)
    # Two equal initial centers leave a cluster empty, and refilling it causes a large drift.
    initial_centers = table[[0, *range(k - 1)]].astype(float)
    elkan_points = make_points(table, weights, tiled=seed % 2)
    hamerly_points = make_points(table.astype(float), weights, tiled=True)

    optimum, expected = (
        run_iterations(points, initial_centers, criteria, ThreadPool(2))
        for points in (elkan_points, hamerly_points)
    )

    assert (should_use_elkan(elkan_points, k), should_use_elkan(hamerly_points, k)) == (True, False)
    np.testing.assert_array_equal(optimum.partition.labels, expected.partition.labels)
    assert optimum.iterations == expected.iterations > 3


def test_kmeans_plus_plus_draws_by_weight_and_squared_distance():
    points = make_points(np.array([[0.0], [1.0], [3.0]]), np.array([1e9, 3.0, 1.0]), tiled=True)

    second_centers = [
        choose_initial_centers(points, 2, 1, True, open_stream(0, i), ThreadPool())[1, 0]
        for i in range(2000)
    ]

    assert second_centers.count(3.0) / 2000 == pytest.approx(9 / (3 + 9), abs=0.03)


def test_greedy_trials_lower_the_initial_cost():
    table = generate_mixture(2000, 4, 30, 4.0)
    points = make_points(table, tiled=True)

    def compute_mean_cost(trial_count):
        initializations = (
            choose_initial_centers(points, 30, trial_count, True, open_stream(0, i), ThreadPool())
            for i in range(20)
        )
        return np.mean(
            [
                compute_squared_distances(table, centers).min(axis=1).sum()
                for centers in initializations
            ]
        )

    assert compute_mean_cost(8) < 0.85 * compute_mean_cost(1)


def test_random_initial_centers_are_distinct_despite_duplicate_rows():
    points = make_points(np.array([0.0] * 500 + [1.0, 2.0, 1000.0])[:, None], tiled=True)

    initializations = [
        choose_initial_centers(points, 3, 1, False, open_stream(0, i), ThreadPool())[:, 0]
        for i in range(300)
    ]

    assert all(len(set(centers)) == 3 for centers in initializations)
    assert np.mean([1000 in centers for centers in initializations]) == pytest.approx(
        2 / 3, abs=0.08
    )


def test_split_isolates_a_small_distant_group_and_reports_its_gain():
    table = np.random.default_rng(0).normal(size=(5030, 6))
    table[-30:] += 50
    points = make_points(table, tiled=False)

    splits = find_splits(
        points, build_partition(points, np.zeros(5030, np.int32), table[:1]), ThreadPool()
    )

    split_ss = compute_objective(table, np.arange(5030) < 5000)
    assert splits.gains[0] == pytest.approx(compute_objective(table, np.zeros(5030)) - split_ss)


def test_compiled_and_interpreted_restarts_are_equal():
    points, empty = make_points(generate_mixture(1500, 5, 9, 1.5), tiled=True), np.empty((0, 5))
    config = RestartConfig(
        9, 4, True, ConvergenceCriteria(True, 100, 1e-4), max_failed_rounds=3, swap_count=5
    )

    compiled = run_restarts(points, config, 7, range(4), ThreadPool(2))
    batch = RestartBatch(points, make_points(empty, tiled=False), config, empty, 7)
    interpreted = run_batch(batch, 0, 4, ThreadPool(2))

    np.testing.assert_array_equal(compiled.restart_ss, interpreted.restart_ss)
    np.testing.assert_array_equal(compiled.centers, interpreted.centers)


def test_integer_weights_equal_repeated_rows():
    table = generate_mixture(400, 3, 4, 4.0).astype(float)
    weights = np.random.default_rng(0).integers(1, 6, 400)

    def fit_clusters(fit_input):
        return Fitter(fit_input, KMeansConfig(4), ThreadPool()).fit().clusters

    weighted = fit_clusters(FitInput(table, weights.astype(float)))
    repeated = fit_clusters(FitInput(np.repeat(table, weights, axis=0)))

    assert is_same_partition(np.repeat(weighted.labels, weights), repeated.labels)
    assert weighted.cluster_ss.sum() == pytest.approx(repeated.cluster_ss.sum())


@pytest.mark.parametrize("limit", [1, 20, 27, 28, 500])
def test_count_unique_rows_stops_at_the_limit(limit):
    table = np.random.default_rng(0).choice([-1.0, -0.0, 0.0, 1.0], (2000, 3))

    assert count_unique_rows(table, limit) == min(limit, 27)


def test_check_canceled_stops_a_fit_from_any_thread():
    calls = iter(range(20))

    with pytest.raises(StopIteration):
        Fitter(
            FitInput(generate_mixture(50_000, 20, 9, 1).astype(float)),
            KMeansConfig(60),
            ThreadPool(2, calls.__next__),
        ).fit()


def test_no_job_compiles_after_warm_up():
    script = """
from numba.core.dispatcher import Dispatcher
from harness.in_process import run_job
from harness.tables import generate_mixture
from kmeansd.engine.warmup import warm_up

warm_up()
Dispatcher.compile = lambda self, signature: exit(f"compiled {self} for {signature}")
for parameters in ((50, 1, 3, 2), (30_000, 20, 9, 2), (9_000, 2, 3, 1e5)):
    table = generate_mixture(*parameters)
    for spec in ({}, {"algorithm": "lloyd", "init": "random"}, {"init": table[:40].tolist()}):
        run_job(table, k=40, restarts=2, piece_seconds=1e-9, **spec)
    run_job(table, kind="choose_k", k_max=20, restarts=1, prediction_strength={"splits": 1},
            gap={"references": 2, "power": 1})
    run_job(table, kind="evaluate", labels=[row % 3 for row in range(len(table))])
run_job(generate_mixture(3000, 200, 9, 1), k=20, restarts=1)
table = generate_mixture(200, 3, 3, 2)
run_job(table, k=5, effort="best", scale="robust", stability={"resamples": 2})
for options in ({"metric": "cosine"}, {"weights": "x1"}):
    table = generate_mixture(9_000, 4, 3, 2).clip(0)
    options = {"save_as": "m", "k": 5, **options}
    model = run_job(table, **options)["saved"]
    run_job(table, continue_from="m", stored=model, stability={"resamples": 1}, **options)
    run_job(table, kind="predict", model="m", stored=model)
    del options["k"]
    run_job(table, kind="choose_k", k_max=3, prediction_strength={"splits": 1}, **options,
            gap={"references": 2, "power": 1})
"""
    process = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, capture_output=True, check=False
    )

    assert process.returncode == 0, process.stderr.decode()
