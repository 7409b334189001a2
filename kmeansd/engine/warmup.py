"""Compile or load every kernel before the first job needs it."""

import fcntl
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, partial

import numpy as np
from numba.core import event

from kmeansd.engine.core.elkan import assign_rows_elkan
from kmeansd.engine.core.fit_input import FitInput
from kmeansd.engine.core.points import make_points
from kmeansd.engine.core.unique_rows import find_unique_rows
from kmeansd.engine.kmeans.coreset import build_coreset
from kmeansd.engine.kmeans.fit import Fitter
from kmeansd.engine.kmeans.lloyd_hartigan import run_iterations
from kmeansd.engine.kmeans.refinement import find_typical_rows
from kmeansd.engine.kmeans.restarts import RestartBatch, run_batch
from kmeansd.engine.kmeans.strategy import KMeansConfig
from kmeansd.engine.metrics.internal_scores import compute_davies_bouldin
from kmeansd.engine.metrics.silhouette import compute_silhouette
from kmeansd.engine.model_selection.gap_statistic import (
    compute_observed_log_w,
    compute_reference_log_w,
)
from kmeansd.engine.model_selection.k_path import fit_stepwise
from kmeansd.engine.model_selection.prediction_strength import compute_prediction_strengths
from kmeansd.engine.model_selection.selection_sample import SelectionSample
from kmeansd.engine.runtime.jit import CACHE_DIRECTORY, format_cache_error
from kmeansd.engine.runtime.random_streams import open_stream
from kmeansd.engine.runtime.thread_pool import ThreadPool
from kmeansd.errors import SetupError


class _FirstCompileListener(event.Listener):  # type: ignore[misc]
    def __init__(self, callback: Callable[[], None]) -> None:
        self._callback = cache(callback)

    def on_start(self, _: object) -> None:
        self._callback()

    def on_end(self, _: object) -> None:
        pass


def warm_up(on_compile: Callable[[], None] = lambda: None) -> None:
    """Load all kernels; call `on_compile` once if any must be compiled. Safe before a fork.

    Raises `SetupError` if a kernel must be compiled and the cache is not writable.
    """
    with ExitStack() as stack:
        try:
            CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
            lock = stack.enter_context((CACHE_DIRECTORY / "lock").open("w"))
            # When workers start together, one compiles and the others load from the cache.
            fcntl.flock(lock, fcntl.LOCK_EX)
        except OSError as error:
            on_compile = partial(_raise_cache_error, error)
        with event.install_listener("numba:compile", _FirstCompileListener(on_compile)):
            _call_every_kernel()


def _raise_cache_error(error: OSError) -> None:
    raise SetupError(format_cache_error(error))


def _call_every_kernel() -> None:
    rows = np.random.default_rng(0).random((64, 2))
    pool, empty = ThreadPool(), np.empty((0, 2))
    # The second input needs float64 precision.
    for fit_input in (FitInput(rows), FitInput(rows + 1e9 * (rows[:, :1] > 0.5))):
        fitter = Fitter(fit_input, KMeansConfig(k=4, restarts=1), pool)
        clusters = fitter.fit().clusters
        selection = SelectionSample(fit_input, 4, 1, 0, pool)
        compute_prediction_strengths(selection, range(1), pool)
        # A large fit calls individually the kernels that a small fit runs in one compiled loop.
        sample = build_coreset(fit_input, fitter.config, 32, pool).sample
        config = fitter.strategy.restart._replace(max_failed_rounds=1, swap_count=1)
        batch = RestartBatch(sample, make_points(empty, tiled=False), config, empty, 0)
        run_batch(batch, 0, 1, pool)
        # Equal initial centers leave a cluster empty.
        run_iterations(sample, np.zeros((2, 2)), config.convergence, pool)
        fit_stepwise(sample, 2, 1, config.convergence, open_stream(0, 0), pool)
    assign_rows_elkan(FitInput(rows).float32_points, rows[:2], pool)
    compute_observed_log_w(selection, 1, pool)
    compute_reference_log_w(selection, "box", 1, range(1), pool)
    compute_silhouette(fit_input.matrix, clusters.labels, 4, 64, 0, pool)
    compute_davies_bouldin(clusters.labels, clusters.squared_distances, clusters.centers, pool)
    find_typical_rows(clusters.labels, clusters.squared_distances, 4)
    find_unique_rows(np.zeros((2, 3), np.uint8), pool)
