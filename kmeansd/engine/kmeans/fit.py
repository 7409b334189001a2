"""A complete k-means fit, in two steps that can run in different processes."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from kmeansd.engine.core.fit_input import FitInput
from kmeansd.engine.core.unique_rows import count_unique_rows
from kmeansd.engine.kmeans.coreset import Coreset, build_coreset
from kmeansd.engine.kmeans.refinement import Clusters, refine_float64
from kmeansd.engine.kmeans.restarts import BestRestart, run_restarts
from kmeansd.engine.kmeans.strategy import CHAIN_COUNT, KMeansConfig, choose_strategy
from kmeansd.engine.runtime.array_types import Floats
from kmeansd.engine.runtime.thread_pool import ThreadPool
from kmeansd.errors import TooFewDistinctRowsError


class Fit(NamedTuple):
    clusters: Clusters
    iterations: int
    stopped_by: int
    restart_ss: Floats  # estimates for all rows if the search used a sample
    search_rows: int


class Fitter:
    """Fits `config` to `fit_input`. Raises if there are fewer than k unique rows."""

    def __init__(self, fit_input: FitInput, config: KMeansConfig, pool: ThreadPool) -> None:
        unique_count = count_unique_rows(fit_input.matrix, config.k + 1)
        if unique_count < config.k:
            raise TooFewDistinctRowsError(config.k, unique_count)
        self.fit_input, self.config, self.thread_pool = fit_input, config, pool
        self.strategy = choose_strategy(config, *fit_input.matrix.shape)
        if unique_count == config.k:
            # Each unique row is a cluster, which is already optimal.
            base = self.strategy.restart._replace(max_failed_rounds=0, swap_count=0)
            self.strategy = self.strategy._replace(restart=base, round_count=0)

    def fit(self) -> Fit:
        """Run all restarts and the final step."""
        return self.finish(self.run_restarts(range(self.strategy.restart_count)))

    def run_restarts(self, indices: range) -> BestRestart:
        """Run the restarts `indices`. `merge_restart_batches` combines results for `finish`."""
        init = self.config.init
        start = self.fit_input.to_search_units(init) if isinstance(init, np.ndarray) else None
        _, sample, exact = self._coreset
        config, seed = self.strategy.restart, self.config.seed
        return run_restarts(sample, config, seed, indices, self.thread_pool, start, exact)

    def finish(self, best: BestRestart) -> Fit:
        """Improve the `best` restart by local search, extend it to all rows, and refine it."""
        strategy, coreset = self.strategy, self._coreset
        seed, pool = self.config.seed, self.thread_pool
        restart_ss, index = best.restart_ss, strategy.restart_count
        for _ in range(strategy.round_count):
            chains = range(index, index + CHAIN_COUNT)
            best = run_restarts(coreset.sample, strategy.chain, seed, chains, pool, best.centers)
            index += CHAIN_COUNT
        is_sampled = len(coreset.sample.rows) < len(coreset.all_points.rows)
        if is_sampled or strategy.finish.convergence != strategy.restart.convergence:
            points = coreset.all_points if is_sampled else coreset.sample
            last = range(index, index + 1)
            best = run_restarts(points, strategy.finish, seed, last, pool, best.centers)
        criteria, keep_order = strategy.finish.convergence, self.config.keep_cluster_order
        refined = refine_float64(self.fit_input, best, criteria, pool, keep_order)
        return Fit(*refined, restart_ss, len(coreset.sample.rows))

    @cached_property
    def _coreset(self) -> Coreset:
        row_count = self.strategy.sample_row_count
        return build_coreset(self.fit_input, self.config, row_count, self.thread_pool)
