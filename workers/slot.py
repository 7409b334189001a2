"""Supervision of one compute process: it renews the lease, and kills and replaces the process.

A library call can hold the GIL for minutes, so neither can be left to the process itself.
"""

import logging
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

import redis

from kmeansd.errors import SetupError
from kmeansd.jobs.execution.lease import Lease, RunningTask
from kmeansd.schemas.problems import to_problem
from kmeansd.store.connection import Connection
from kmeansd.store.keys import LARGE_QUEUE, SMALL_QUEUE
from kmeansd.store.tasks import TaskStore
from workers.compute_process import ComputeProcess

# Reports are polled, because a wakeup for each would compete with a small job for the CPU.
_POLL_SECONDS = 0.1
_IDLE_SECONDS = 0.5
# For a process to report that its own commit ended the lease, or to exit at shutdown.
_GRACE_SECONDS = 0.2
# Five times the largest estimate in the small queue. CPU time does not grow with the host's load.
_MAX_SMALL_TASK_CPU_SECONDS = 0.5
_UNCAUGHT_EXCEPTION_EXIT_CODE = 1

log = logging.getLogger("kmeansd.workers")


class _Interruption(NamedTuple):
    """The log message for a killed task, and the store update that follows the kill."""

    message: str
    update_store: Callable[[RunningTask], None] = lambda _: None


class Slot:
    """Keeps one compute process of `queue` running until `stop_event` is set."""

    def __init__(self, connection: Connection, queue: str, stop_event: threading.Event) -> None:
        self.queue, self._stop_event = queue, stop_event
        self._connection, self._settings = connection, connection.settings
        self._tasks = TaskStore(connection)
        self._process = ComputeProcess(self._settings, queue)
        self._lease: Lease | None = None

    @property
    def is_ready(self) -> bool:
        """Whether the current process has loaded the kernels and connected to Redis."""
        return self._process.is_ready

    def supervise_processes(self) -> None:
        """Supervise each process until it must be replaced. Raises `SetupError` if none starts."""
        while True:
            interruption = self._watch_process()
            observed_task = self._process.task
            exit_code = self._process.kill()
            self._track_task(None)
            if task := self._process.task:
                # The process may have claimed another task just before the kill.
                if interruption and not task.has_same_lease(observed_task):
                    interruption = _Interruption("The task was released.", self._release_task)
                self._finish_task(task, interruption, exit_code)
            if self._stop_event.is_set():
                return
            if not self.is_ready and exit_code == _UNCAUGHT_EXCEPTION_EXIT_CODE:
                raise SetupError("A compute process exited during startup.")
            self._process = ComputeProcess(self._settings, self.queue)

    def _watch_process(self) -> _Interruption | None:
        """Return why the process must be killed, or None if it has exited or is frozen."""
        process = self._process
        while not self._stop_event.wait(_POLL_SECONDS):
            if not process.receive_reports():
                return None
            if process.measure_frozen_seconds() > self._settings.lease_seconds:
                return None
            self._track_task(process.task)
            if process.task and (interruption := self._check_task(process.task)):
                return interruption
            # Only an exit erases deleted data from every cache and from freed heap memory.
            age_seconds = time.monotonic() - (process.first_task_time or time.monotonic())
            if age_seconds > self._settings.worker_cache_seconds:
                process.request_stop()
            if process.task is None:
                process.wait_for_report(_IDLE_SECONDS)
        process.request_stop()
        process.wait_for_exit(_GRACE_SECONDS)
        return _Interruption("The task was released.", self._release_task)

    def _track_task(self, task: RunningTask | None) -> None:
        """Renew the lease of `task`, and no other."""
        if self._lease and not self._lease.task.has_same_lease(task):
            self._lease.stop()
            self._lease = None
        if task and not self._lease:
            self._lease = Lease(self._tasks, task, self._process.is_frozen)
            self._lease.start()

    def _check_task(self, task: RunningTask) -> _Interruption | None:
        now, lost_time = time.monotonic(), self._lease and self._lease.lost_time
        if lost_time and now - lost_time > _GRACE_SECONDS:
            return _Interruption("The task was canceled or reassigned.")
        if now > task.deadline + _GRACE_SECONDS:
            return _Interruption("The task exceeded its timeout.", self._fail_task)
        if self.queue == SMALL_QUEUE:
            cpu_seconds = self._process.measure_cpu_seconds() - task.start_cpu_seconds
            if cpu_seconds > _MAX_SMALL_TASK_CPU_SECONDS:
                return _Interruption("The job was moved to the large queue.", self._move_job)
        return None

    def _finish_task(
        self, task: RunningTask, interruption: _Interruption | None, exit_code: int | None
    ) -> None:
        fields = task.log_fields
        if interruption is None:
            # The lease is left to expire, which counts as an attempt.
            log.warning("The task's process died or froze (exit code %s).", exit_code, extra=fields)
            return
        try:
            interruption.update_store(task)
            log.info(interruption.message, extra=fields)
        except redis.RedisError as error:
            message = "Redis is unavailable, so the reaper will requeue the task: %r"
            log.warning(message, error, extra=fields)

    def _release_task(self, task: RunningTask) -> None:
        self._tasks.release_task(task.claim)
        self._connection.notify_workers(self.queue, 1)

    def _fail_task(self, task: RunningTask) -> None:
        self._tasks.commit_failure(task.claim, to_problem(task.build_timeout_error()))

    def _move_job(self, task: RunningTask) -> None:
        self._tasks.move_job(task.claim, LARGE_QUEUE, _MAX_SMALL_TASK_CPU_SECONDS)
