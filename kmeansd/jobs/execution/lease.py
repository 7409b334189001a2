"""A running task as its compute process reports it, and the renewal of its lease."""

import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import redis

from kmeansd.errors import JobTimeoutError, KmeansdError, TooCostlyError
from kmeansd.store.tasks import TaskClaim, TaskStore

# Much shorter than the lease, because a rejected renewal also signals cancellation.
_RENEW_SECONDS = 0.3


class RunningTask(NamedTuple):
    """A claimed task. `claim` has no spec, plan or warnings, which can be large."""

    claim: TaskClaim
    start_time: float  # on the monotonic clock, which all processes of a host share
    start_cpu_seconds: float  # of the compute process
    timeout_seconds: float = math.inf  # until the spec has been parsed

    @property
    def deadline(self) -> float:
        """The time of the timeout, which counts from the start of the job, or of a render."""
        elapsed_seconds = 0 if self.claim.file_name else self.claim.elapsed_seconds
        return self.start_time - elapsed_seconds + self.timeout_seconds

    @property
    def log_fields(self) -> dict[str, object]:
        """The documented log keys that identify the task."""
        claim = self.claim
        task_name = claim.file_name or claim.task_index
        return {"tenant": claim.tenant, "job_id": claim.job_id, "piece": task_name}

    def has_same_lease(self, other: "RunningTask | None") -> bool:
        """Return whether `other` is a report of the same claim."""
        return other is not None and other.claim.token == self.claim.token

    def check_deadline(self) -> None:
        """Raise if `deadline` has passed."""
        if time.monotonic() > self.deadline:
            raise self.build_timeout_error()

    def build_timeout_error(self) -> KmeansdError:
        """Return the error of a task that passed its `deadline`."""
        if not self.claim.file_name:
            return JobTimeoutError(self.timeout_seconds)
        return TooCostlyError(
            f"Rendering the file exceeded {self.timeout_seconds:g} seconds. Raise "
            "KMEANSD_RENDER_TIMEOUT_SECONDS, or use fewer rows."
        )


class Lease(threading.Thread):
    """Renews the lease of `task`, except while `is_frozen` returns True for its process."""

    def __init__(self, tasks: TaskStore, task: RunningTask, is_frozen: Callable[[], bool]) -> None:
        super().__init__(name="lease", daemon=True)
        self._tasks, self.task, self._is_frozen = tasks, task, is_frozen
        self._stop_event = threading.Event()
        # When a renewal was rejected: the task has ended, or was canceled or reassigned.
        self.lost_time: float | None = None

    def run(self) -> None:
        """Renew the lease and record progress, until the lease is lost or `stop` is called."""
        claim = self.task.claim
        completed_count = claim.completed_count
        while not self._stop_event.wait(_RENEW_SECONDS):
            if self._is_frozen():
                continue
            running_seconds = time.monotonic() - self.task.start_time
            progress = claim.duration_estimate.estimate_progress(completed_count, running_seconds)
            # Redis may recover before the lease is reaped, so the task keeps running.
            with suppress(redis.RedisError):
                if (renewed := self._tasks.renew_lease(claim, progress)) is None:
                    self.lost_time = time.monotonic()
                    return
                completed_count = renewed

    def stop(self) -> None:
        """End the thread, without releasing the task."""
        self._stop_event.set()
