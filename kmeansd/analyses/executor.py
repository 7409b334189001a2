"""Execution of a plan's steps: one for each task, then one that combines the task results."""

from collections.abc import Callable, Sequence
from typing import Any

from kmeansd.analyses.base import Analysis, AnalysisOutput, Task, TaskResult

# Called before every `run` and `combine`. It may return the same instance or a new one.
AnalysisFactory = Callable[[], Analysis[Any, Any]]


def execute_step(
    get_analysis: AnalysisFactory,
    tasks: Sequence[Task],
    step_index: int,
    load_task_results: Callable[[], Sequence[TaskResult]],
) -> TaskResult | AnalysisOutput:
    """Run `tasks[step_index]`, or combine `load_task_results()` if `step_index` is `len(tasks)`.

    A single task is combined in the same step, so that its result is never stored.
    """
    if step_index == len(tasks):
        return get_analysis().combine(load_task_results())
    task_result = get_analysis().run(tasks[step_index])
    return get_analysis().combine([task_result]) if len(tasks) == 1 else task_result


def execute_plan(
    get_analysis: AnalysisFactory,
    tasks: Sequence[Task],
    on_task_done: Callable[[int], None] = lambda _: None,
) -> AnalysisOutput:
    """Execute every step of `tasks` in order. `on_task_done` receives the completed task count."""
    task_results: list[TaskResult] = []
    while True:
        output = execute_step(get_analysis, tasks, len(task_results), lambda: task_results)
        if isinstance(output, AnalysisOutput):
            return output
        task_results.append(output)
        on_task_done(len(task_results))
