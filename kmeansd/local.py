"""Execution of a whole job in the current process, without Redis."""

import time
from collections.abc import Callable
from typing import NamedTuple

from kmeansd.analyses.executor import execute_plan
from kmeansd.analyses.registry import create_analysis
from kmeansd.artifacts import registry
from kmeansd.artifacts.context import CompletedJob
from kmeansd.datasets.source import Source
from kmeansd.engine.runtime.thread_pool import ThreadPool
from kmeansd.errors import JobTimeoutError
from kmeansd.schemas.jobs import JobSpec
from kmeansd.schemas.models import AnyModel, ModelDocument
from kmeansd.settings import Settings


class LocalJob(NamedTuple):
    completed_job: CompletedJob
    saved_model: ModelDocument | None  # the model that a server would store under `save_as`
    task_count: int


def run_locally(
    spec: JobSpec,
    source: Source,
    model: AnyModel | None,
    settings: Settings,
    on_progress: Callable[[float], None] = lambda _: None,
) -> LocalJob:
    """Run `spec` on `source`. `on_progress` is called from any thread, and may raise to cancel."""
    plan = create_analysis(spec, source, model, settings, ThreadPool()).plan()
    job_start = step_start = time.monotonic()
    completed_count = 0

    def check_canceled() -> None:
        now = time.monotonic()
        if now - job_start > spec.timeout_seconds:
            raise JobTimeoutError(spec.timeout_seconds)
        step_seconds = max(0.0, now - step_start)
        on_progress(plan.duration_estimate.estimate_progress(completed_count, step_seconds))

    def record_progress(task_count: int) -> None:
        nonlocal completed_count, step_start
        completed_count, step_start = task_count, time.monotonic()

    thread_pool = ThreadPool(settings.threads, check_canceled)
    analysis = create_analysis(plan.spec, source, model, settings, thread_pool)
    output = execute_plan(lambda: analysis, plan.tasks, record_progress)
    warnings, files = plan.warnings + output.warnings, [*output.files, registry.REPORT_NAME]
    job = CompletedJob(source, plan.spec, model, output.result, warnings, files)
    return LocalJob(job, output.model, len(plan.tasks))
