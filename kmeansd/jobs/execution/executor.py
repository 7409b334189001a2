"""A worker's handling of one message: claim a task, run it, and commit the outcome."""

import io
import logging
import time
from collections.abc import Callable
from typing import TypeVar

import numpy as np
import redis
from structlog.contextvars import bound_contextvars

from kmeansd.analyses.base import AnalysisOutput, TaskResult
from kmeansd.analyses.executor import execute_step
from kmeansd.analyses.monitoring.publishing import build_conflict_warning
from kmeansd.analyses.registry import create_analysis
from kmeansd.artifacts.registry import REPORT_NAME
from kmeansd.engine.runtime.thread_pool import ThreadPool
from kmeansd.errors import KmeansdError
from kmeansd.jobs.artifacts import render_job_file
from kmeansd.jobs.execution.lease import RunningTask
from kmeansd.schemas.jobs import SPECS
from kmeansd.schemas.kinds.predict import PredictSpec
from kmeansd.schemas.models import SavableResult, SaveOptions
from kmeansd.schemas.problems import to_problem
from kmeansd.store.connection import OUTAGE_ERRORS, Connection
from kmeansd.store.datasets import DatasetStore
from kmeansd.store.models import ModelStore
from kmeansd.store.tasks import JobSuccess, TaskClaim, TaskStore

T = TypeVar("T")

_RETRY_SECONDS = 0.2

log = logging.getLogger(__name__)


class TaskExecutor:
    """Runs compute and render tasks until `is_stopping` returns True.

    `report_task` receives each task, and None at its end. The receiver renews the lease, and
    interrupts a task by killing this process.
    """

    def __init__(
        self,
        connection: Connection,
        report_task: Callable[[RunningTask | None], None],
        is_stopping: Callable[[], bool],
    ) -> None:
        self._connection, self._tasks = connection, TaskStore(connection)
        self._report_task, self._is_stopping = report_task, is_stopping

    def run_next_task(self, queue: str) -> None:
        """Run a task of `queue`. No message announces a combine task, so claim again for one."""
        try:
            while not self._is_stopping() and (claim := self._tasks.claim(queue)):
                summary = claim._replace(spec=b"", plan=[], warnings=[])
                task = RunningTask(summary, time.monotonic(), time.process_time())
                self._report_task(task)
                try:
                    with bound_contextvars(**task.log_fields):
                        if not self._run_task(claim, task):
                            return
                finally:
                    self._report_task(None)
        except redis.RedisError as error:
            log.warning("Redis is unavailable, so the reaper will requeue the task: %r", error)

    def _set_timeout(self, task: RunningTask, timeout_seconds: float) -> RunningTask:
        self._report_task(task := task._replace(timeout_seconds=timeout_seconds))
        return task

    def _run_task(self, claim: TaskClaim, task: RunningTask) -> bool:
        """Return whether the job's combine task became ready."""
        try:
            if not claim.file_name:
                return self._run_compute_task(claim, task)
            self._set_timeout(task, self._connection.settings.render_timeout_seconds)
            content = render_job_file(self._connection, claim.tenant, claim.job_id, claim.file_name)
            if self._retry_commit(self._tasks.commit_file, claim, content):
                log.info("The file was rendered.")
        except OUTAGE_ERRORS:
            self._retry_commit(self._tasks.release_task, claim)
            log.info("The task was released.")
        except Exception as error:
            problem = to_problem(_convert_error(error))
            if self._retry_commit(self._tasks.commit_failure, claim, problem):
                message = "The render failed." if claim.file_name else "The job failed."
                log.info(message, extra={"code": problem.code})
        return False

    def _run_compute_task(self, claim: TaskClaim, task: RunningTask) -> bool:
        settings = self._connection.settings
        spec = SPECS[claim.kind].model_validate_json(claim.spec)
        task = self._set_timeout(task, spec.timeout_seconds)
        # A timeout that is raised between kernel calls spares this process and its cache.
        thread_pool = ThreadPool(settings.threads, task.check_deadline)
        source = DatasetStore(self._connection, claim.tenant).open_source(claim.dataset)
        models = ModelStore(self._connection, claim.tenant)
        loaded = models.load(claim.model) if claim.model else None
        analysis = create_analysis(spec, source, loaded and loaded.model, settings, thread_pool)

        def load_task_results() -> list[TaskResult]:
            return [_deserialize_arrays(stored) for stored in self._tasks.read_task_results(claim)]

        output = execute_step(lambda: analysis, claim.plan, claim.task_index, load_task_results)
        if not isinstance(output, AnalysisOutput):
            was_last = self._retry_commit(
                self._tasks.commit_task_result, claim, _serialize_arrays(output)
            )
            log.debug("The task is done.")
            return was_last
        result, warnings, files, model, rendered_files = output
        if loaded and isinstance(result, SavableResult) and isinstance(spec, PredictSpec):
            result.model = loaded.version
        name = spec.save_as if isinstance(spec, SaveOptions) else None
        saved_model = (name, model) if name and model else None
        warnings, files = claim.warnings + warnings, [*files, REPORT_NAME]
        conflict_warning = build_conflict_warning(spec, result)
        success = JobSuccess(result, warnings, files, rendered_files, saved_model, conflict_warning)
        if self._retry_commit(self._tasks.commit_success, claim, success):
            log.info("The job succeeded.")
        return False

    def _retry_commit(self, commit: Callable[..., T], *arguments: object) -> T:
        """Retry the idempotent `commit` through an outage, so that finished work is not lost."""
        while True:
            try:
                return commit(*arguments)
            except OUTAGE_ERRORS:
                time.sleep(_RETRY_SECONDS)


def _convert_error(error: Exception) -> KmeansdError:
    if isinstance(error, KmeansdError):
        return error
    if isinstance(error, MemoryError):
        return KmeansdError("The worker ran out of memory. Use fewer rows or columns.")
    log.error("Task failed with an unhandled exception.", exc_info=error)
    return KmeansdError("The task failed with an internal error. The worker's log has details.")


def _serialize_arrays(task_result: TaskResult) -> bytes:
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **task_result)
    return file.getvalue()


def _deserialize_arrays(stored: bytes) -> TaskResult:
    return dict(np.load(io.BytesIO(stored), allow_pickle=False))
