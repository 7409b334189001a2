"""The supervisor's handle on one compute process."""

import threading
import time
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection as Pipe

import psutil

from kmeansd.errors import SetupError
from kmeansd.jobs.execution.lease import RunningTask
from kmeansd.settings import Settings
from workers.process_context import get_process_context

_JOIN_TIMEOUT_SECONDS = 1
# `Process.start` polls all other children, and only one reader gets a child's exit code.
_children_lock = threading.Lock()


class ComputeProcess:
    """Starts a process for `queue` with `settings`, and tracks the state that it reports."""

    def __init__(self, settings: Settings, queue: str) -> None:
        self.is_ready = False
        self.task: RunningTask | None = None
        self.first_task_time: float | None = None
        self._frozen_time: float | None = None
        context = get_process_context()
        self._report_pipe, report_writer = context.Pipe(duplex=False)
        stop_reader, self._stop_pipe = context.Pipe(duplex=False)
        arguments = (settings, queue, report_writer, stop_reader)
        self._process = context.Process(target=_run_process, args=arguments, daemon=True)
        try:
            with report_writer, stop_reader, _children_lock:
                self._process.start()
        except (OSError, EOFError) as error:
            raise SetupError(f"Cannot start a compute process: {error!r}.") from None
        self._system_process: psutil.Process | None = None
        with suppress(psutil.NoSuchProcess):
            self._system_process = psutil.Process(self._process.pid)

    def receive_reports(self) -> bool:
        """Update `task` from the pending reports, and return whether the process is alive."""
        try:
            while self._report_pipe.poll():
                self.task, self.is_ready = self._report_pipe.recv(), True
                if self.task and self.first_task_time is None:
                    self.first_task_time = self.task.start_time
        except (OSError, EOFError):
            return False
        return True

    def is_frozen(self) -> bool:
        """Return whether a signal has stopped the process. Holding the GIL does not count."""
        with suppress(psutil.NoSuchProcess):
            if self._system_process:
                return bool(self._system_process.status() == psutil.STATUS_STOPPED)
        return False

    def measure_frozen_seconds(self) -> float:
        """Return for how long every call of this method has found the process frozen."""
        now = time.monotonic()
        self._frozen_time = (self._frozen_time or now) if self.is_frozen() else None
        return now - (self._frozen_time or now)

    def measure_cpu_seconds(self) -> float:
        """Return the CPU time of all threads of the process, or 0 if it has exited."""
        with suppress(psutil.NoSuchProcess):
            if self._system_process:
                return float(sum(self._system_process.cpu_times()[:2]))
        return 0.0

    def request_stop(self) -> None:
        """Make the process exit as soon as it has no task."""
        self._stop_pipe.close()

    def wait_for_report(self, timeout_seconds: float) -> None:
        """Block until the process reports or exits, for at most `timeout_seconds`."""
        self._report_pipe.poll(timeout_seconds)

    def wait_for_exit(self, timeout_seconds: float) -> None:
        """Receive reports until the process exits, for at most `timeout_seconds`."""
        deadline = time.monotonic() + timeout_seconds
        while self.receive_reports() and (remaining_seconds := deadline - time.monotonic()) > 0:
            self.wait_for_report(remaining_seconds)

    def kill(self) -> int | None:
        """Kill the process, leave its last report in `task`, and return its exit code."""
        # `Process.kill` does nothing once the fork server has died.
        with suppress(psutil.NoSuchProcess):
            if self._system_process:
                self._system_process.kill()
        with _children_lock:
            self._process.join(_JOIN_TIMEOUT_SECONDS)
            exit_code = self._process.exitcode
        self.receive_reports()
        self._report_pipe.close()
        self._stop_pipe.close()
        return exit_code


def _run_process(settings: Settings, queue: str, report_pipe: Pipe, stop_pipe: Pipe) -> None:
    # Imported here, so that the supervisor loads neither Numba nor the analyses.
    import_module("workers.preload")
    from workers.compute import consume_queue

    consume_queue(settings, queue, report_pipe, stop_pipe)
