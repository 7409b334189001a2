"""Partitioning of repeated work into tasks, and merging of the task results."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kmeansd.analyses.base import AnySpec, Plan, TaskResult
from kmeansd.engine.kmeans.restarts import BestRestart, merge_restart_batches
from kmeansd.progress import DurationEstimate
from kmeansd.schemas.common import JobWarning
from kmeansd.settings import Settings

# The approximate throughput of one core, in the cost units of `ThreadPool`.
_COST_PER_SECOND = 1e11
_MAX_TASK_COUNT = 256


class Repetitions(NamedTuple):
    times: int
    unit_cost: float


def partition_work(
    spec: AnySpec,
    warnings: list[JobWarning],
    repetitions: Mapping[str, Repetitions],
    combine_cost: float,
    settings: Settings,
) -> Plan[AnySpec]:
    """Return a plan that splits `repetitions` into tasks of about `settings.piece_seconds`."""
    total_cost = sum(times * cost for times, cost in repetitions.values())
    target_cost = settings.piece_seconds * settings.threads * _COST_PER_SECOND
    task_cost, assigned_cost = max(target_cost, total_cost / _MAX_TASK_COUNT), 0.0
    tasks: dict[int, dict[str, range]] = {}
    for name, (times, cost) in repetitions.items():
        # Use multiples of the thread count, or some threads would idle at the end of each task.
        step = settings.threads if times >= 4 * settings.threads else 1
        for start in range(0, times, step):
            task = tasks.setdefault(int(assigned_cost / task_cost), {})
            stop = min(times, start + step)
            task[name] = range(task[name].start if name in task else start, stop)
            assigned_cost += (stop - start) * cost
    task_count, throughput = max(1, len(tasks)), settings.threads * _COST_PER_SECOND
    task_seconds = float(total_cost / task_count / throughput)
    duration = DurationEstimate(task_count, task_seconds, float(combine_cost / throughput))
    seconds = (total_cost + combine_cost) / _COST_PER_SECOND
    return Plan(spec, warnings, list(tasks.values()) or [{}], duration, seconds)


def concatenate_task_results(task_results: Sequence[TaskResult], name: str) -> NDArray[Any]:
    """Concatenate the arrays that `task_results` hold under `name`."""
    return np.concatenate([result[name] for result in task_results if name in result])


def select_best_restart(task_results: Sequence[TaskResult]) -> BestRestart:
    """Merge those `task_results` that hold the fields of a `BestRestart`."""
    batches = [
        BestRestart(r["restart_ss"], r["centers"], int(r["iterations"]), int(r["stopped_by"]))
        for r in task_results
        if "restart_ss" in r
    ]
    return merge_restart_batches(batches)
