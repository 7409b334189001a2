"""Supervision of child processes: restart on exit, and ordered shutdown."""

import ctypes
import logging
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from kmeansd.errors import SetupError

_POLL_SECONDS = 0.05
_MIN_RESTART_INTERVAL_SECONDS = 1
_GRACE_SECONDS = 8
_PR_SET_PDEATHSIG = 1

log = logging.getLogger(__name__)


class StopRequestedError(Exception):
    """A shutdown signal was received."""


@dataclass
class ChildProcess:
    name: str
    command: Sequence[str]
    environment: Mapping[str, str] = field(default_factory=dict)
    pass_fds: Sequence[int] = ()

    def start(self) -> None:
        """Start the process."""
        self.start_time = time.monotonic()
        # Its own group shields the child from the terminal's Ctrl-C, so that shutdown is ordered.
        # Not its own session: Linux shares the CPU equally among sessions, whatever their niceness.
        self.process = subprocess.Popen(
            self.command,
            env={**os.environ, **self.environment},
            stdin=subprocess.DEVNULL,
            pass_fds=self.pass_fds,
            process_group=0,
            preexec_fn=_set_parent_death_signal if sys.platform == "linux" else None,  # noqa: PLW1509
        )

    def kill_process_group(self) -> None:
        """Kill the process and its descendants."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


def _set_parent_death_signal() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


class Supervisor:
    """A context manager that exits cleanly on SIGINT, SIGTERM or SIGHUP, and stops all children."""

    def __init__(self) -> None:
        self._tiers: list[Sequence[ChildProcess]] = []
        self._stop_requested = False

    def __enter__(self) -> "Supervisor":
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(signal_number, self._request_stop)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup ignores it
            signal.signal(signal.SIGHUP, self._request_stop)
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> bool:
        for tier in reversed(self._tiers):
            deadline = time.monotonic() + _GRACE_SECONDS
            for child in tier:
                child.process.terminate()
            for child in tier:
                with suppress(subprocess.TimeoutExpired):
                    child.process.wait(deadline - time.monotonic())
                child.kill_process_group()
        return error_type is StopRequestedError

    def start(self, *children: ChildProcess) -> None:
        """Start `children` as a tier. Tiers are stopped in reverse order."""
        started: list[ChildProcess] = []
        self._tiers.append(started)
        for child in children:
            child.start()
            started.append(child)

    def wait_until(self, condition: Callable[[], bool]) -> None:
        """Poll until `condition` holds. During startup, a child's exit is a fatal error."""
        while not condition():
            for child in self._poll_exited_children():
                raise SetupError(f"The {child.name} exited during startup.")

    def supervise_forever(self) -> None:
        """Restart children that exit, until a shutdown signal is received."""
        while True:
            for child in self._poll_exited_children():
                if time.monotonic() - child.start_time > _MIN_RESTART_INTERVAL_SECONDS:
                    exit_code = child.process.returncode
                    log.warning("The %s exited (%d); restarting.", child.name, exit_code)
                    child.kill_process_group()
                    child.start()

    def _poll_exited_children(self) -> list[ChildProcess]:
        time.sleep(_POLL_SECONDS)
        if self._stop_requested:
            raise StopRequestedError
        return [child for tier in self._tiers for child in tier if child.process.poll() is not None]

    def _request_stop(self, *_: object) -> None:
        self._stop_requested = True
