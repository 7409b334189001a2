"""Translation of the `algorithm` and `effort` options into search parameters.

A strategy depends only on the options and the matrix shape, so all workers derive the same one.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from kmeansd.engine.core.assignment import estimate_assignment_cost
from kmeansd.engine.kmeans.initialization import get_greedy_trial_count
from kmeansd.engine.kmeans.lloyd_hartigan import ConvergenceCriteria
from kmeansd.engine.kmeans.restarts import RestartConfig
from kmeansd.engine.runtime.array_types import Floats

Algorithm = Literal["auto", "lloyd", "hartigan"]
Effort = Literal["fast", "balanced", "best"]

CHAIN_COUNT = 4


@dataclass(frozen=True)
class KMeansConfig:
    k: int
    restarts: int = 10
    init: Literal["kmeans++", "random"] | Floats = "kmeans++"
    algorithm: Algorithm = "auto"
    effort: Effort = "balanced"
    max_iterations: int = 1000
    tolerance: float = 0.0
    seed: int = 0
    keep_cluster_order: bool = False  # number clusters by initial center instead of by size


class Strategy(NamedTuple):
    restart_count: int
    sample_row_count: int  # approximate row count for the restarts
    restart: RestartConfig
    # Each round runs CHAIN_COUNT searches from the best result so far.
    round_count: int
    chain: RestartConfig
    finish: RestartConfig  # on all rows

    def estimate_final_cost(self, row_count: int, column_count: int) -> float:
        """Return the cost units after the restarts, for `row_count` x `column_count` values."""
        search_cost = self.chain.estimate_cost(self.sample_row_count, column_count)
        chain_cost = self.round_count * CHAIN_COUNT * search_cost
        return chain_cost + self.finish.estimate_cost(row_count, column_count)


class _Budget(NamedTuple):
    tolerance: float  # the default for large tables
    min_sample_rows: int
    sample_rows_per_cluster: int
    search_tolerance: float  # sufficient to rank optima; only the best must converge
    max_failed_rounds: int
    swap_cost: float  # budget in cost units: one swap per assignment step that it covers
    chain_cost: float
    final_max_failed_rounds: int


_BUDGETS: dict[Effort, _Budget] = {
    "fast": _Budget(2e-3, 2048, 32, 2e-3, 1, 0, 0, 0),
    "balanced": _Budget(1e-4, 4096, 64, 2e-4, 2, 1e6, 0, 0),
    "best": _Budget(1e-5, 32768, 256, 1e-4, 8, 1e7, 2e10, 3),
}
# Up to this row count, iterations converge about as soon as a tolerance would stop them.
_MAX_CONVERGED_SEARCH_ROWS = 1000
_MAX_ZERO_TOLERANCE_ROWS = 20_000
_LLOYD_HARTIGAN_TOLERANCE = 1e-5
_MAX_SWAPS_PER_RESTART = 20
_MAX_SWAPS_PER_CLUSTER = 200
_SWAPS_PER_ROUND = 16


def get_default_tolerance(algorithm: Algorithm, effort: Effort, row_count: int) -> float:
    """Return the tolerance for `algorithm`, `effort` and `row_count` if the user sets none."""
    if row_count <= _MAX_ZERO_TOLERANCE_ROWS:
        return 0.0
    return _BUDGETS[effort].tolerance if algorithm == "auto" else _LLOYD_HARTIGAN_TOLERANCE


def choose_strategy(config: KMeansConfig, row_count: int, column_count: int) -> Strategy:
    """Return the strategy for `config` on a `row_count` x `column_count` matrix."""
    k, has_centers = config.k, isinstance(config.init, np.ndarray)
    is_greedy = not has_centers and config.init == "kmeans++"
    hartigan = config.algorithm != "lloyd"
    criteria = ConvergenceCriteria(hartigan, config.max_iterations, float(config.tolerance))
    trial_count = get_greedy_trial_count(k) if is_greedy else 1
    base = RestartConfig(k, trial_count, is_greedy, criteria, 0, 0)
    restart_count = 1 if has_centers else config.restarts
    if config.algorithm != "auto" or (has_centers and config.effort != "best"):
        return Strategy(restart_count, row_count, base, 0, base, base)

    budget = _BUDGETS[config.effort]
    sample_rows = max(budget.min_sample_rows, budget.sample_rows_per_cluster * k)
    if 2 * sample_rows > row_count:
        sample_rows = row_count
    if row_count > _MAX_CONVERGED_SEARCH_ROWS:
        criteria = criteria._replace(tolerance=max(criteria.tolerance, budget.search_tolerance))
    step_cost = estimate_assignment_cost(sample_rows, column_count, k)
    swap_count = min(_MAX_SWAPS_PER_RESTART, int(budget.swap_cost / step_cost))
    chain_swaps = min(_MAX_SWAPS_PER_CLUSTER * k, int(budget.chain_cost / step_cost))
    final_rounds = budget.final_max_failed_rounds if sample_rows < row_count else 0
    chain = base._replace(convergence=criteria, swap_count=_SWAPS_PER_ROUND)
    restart = chain._replace(max_failed_rounds=budget.max_failed_rounds, swap_count=swap_count)
    round_count = chain_swaps // (CHAIN_COUNT * _SWAPS_PER_ROUND)
    finish = base._replace(max_failed_rounds=final_rounds)
    return Strategy(restart_count, sample_rows, restart, round_count, chain, finish)
