"""Undirected local search: random swap (Fränti, 2018).

A trial moves one center to a random row and iterates. It corrects an obvious misplacement more
slowly than split-merge, but with enough trials it reaches optima that heuristics miss.
"""

from kmeansd.engine.core.points import Points
from kmeansd.engine.kmeans.lloyd_hartigan import ConvergenceCriteria, LocalOptimum, run_iterations
from kmeansd.engine.runtime.array_types import Floats
from kmeansd.engine.runtime.jit import jitable, kernel
from kmeansd.engine.runtime.random_streams import RandomStream, draw_uniform
from kmeansd.engine.runtime.thread_pool import ThreadPool


@jitable
def run_random_swaps(
    points: Points,
    best: LocalOptimum,
    criteria: ConvergenceCriteria,
    swap_count: int,
    stream: RandomStream,
    pool: ThreadPool | None,
) -> LocalOptimum:
    """Return the best of `best` and `swap_count` trials on `points`, drawn from `stream`."""
    for _ in range(swap_count):
        centers = _swap_center(points, best.partition.means, stream)
        trial = run_iterations(points, centers, criteria, pool)
        if trial.within_ss < best.within_ss:
            best = trial
    return best


@kernel
def _swap_center(points: Points, means: Floats, stream: RandomStream) -> Floats:
    centers = means.copy()
    center = int(draw_uniform(stream) * len(means))
    row = int(draw_uniform(stream) * len(points.rows))
    for column in range(means.shape[1]):
        centers[center, column] = points.rows[row, column]
    return centers
