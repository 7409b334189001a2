"""Runs functions that parse request data outside the event loop.

Parsers hold the GIL and can crash, so all but small inputs are handled in subprocesses. Each
subprocess serves one request at a time, so a crash fails only that request.
"""

import asyncio
import copy
import importlib
import multiprocessing
import os
import signal
import socket
import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import ExitStack, suppress
from io import IOBase
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from celery import Celery

from kmeansd.errors import LimitExceededError, TooLargeError
from kmeansd.readers.dispatch import is_compressed
from kmeansd.readers.image.reader import is_image
from kmeansd.settings import Settings
from kmeansd.store.connection import Connection
from kmeansd.store.notifier import WorkerNotifier
from kmeansd.system import freeze_gc_after

T = TypeVar("T")

_PROCESS_COUNT = 3
_MAX_THREAD_BYTES, _MAX_THREAD_COLUMNS = 2**16, 256
# As for renders: a lower priority than small requests, and a higher one than large jobs.
_NICENESS = 5
_WARM_UP_DELAY_SECONDS = 3
# Parsing makes large, short-lived allocations; huge pages avoid most of their page faults.
_HUGE_PAGE_ENVIRONMENT = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1", "POLARS_THP": "1"}


class _Subprocess:
    """One executor per process, because an executor fails all its futures when a process dies."""

    def __init__(self, settings: Settings) -> None:
        # Spooled bodies have no path, so their descriptors are passed over a Unix socket.
        self._sender, self._receiver = socket.socketpair()
        # A forked child hangs if its parent has used Polars.
        context, arguments = multiprocessing.get_context("spawn"), (settings, self._receiver)
        self.executor = ProcessPoolExecutor(1, context, _initialize_subprocess, arguments)

    def submit(self, function: Callable[..., T], arguments: tuple[Any, ...]) -> asyncio.Future[T]:
        """Start `function` on `arguments`, among which a file is replaced by its content."""
        files = {index: value for index, value in enumerate(arguments) if isinstance(value, IOBase)}
        values = [None if index in files else value for index, value in enumerate(arguments)]
        for file in files.values():
            socket.send_fds(self._sender, [b"\0"], [file.fileno()])
        return asyncio.wrap_future(self.executor.submit(_call_function, function, values, [*files]))

    def close(self) -> None:
        """Shut down the executor, and release any descriptor that its process did not receive."""
        self.executor.shutdown()
        self._sender.close()
        self._receiver.close()


class ProcessPool:
    def __init__(self, connection: Connection) -> None:
        self._connection, settings = connection, connection.settings
        self._narrow_connection = copy.copy(connection)
        column_limit = {"max_columns": min(settings.max_columns, _MAX_THREAD_COLUMNS)}
        self._narrow_connection.settings = settings.model_copy(update=column_limit)
        os.environ.update({**_HUGE_PAGE_ENVIRONMENT, **os.environ})
        # Large bodies cannot occupy the last process, so a small one never waits for them.
        self._large_body_slots = asyncio.Semaphore(_PROCESS_COUNT - 1)
        # A process starts on first use. LIFO order reuses the one whose memory is already mapped.
        self._idle_processes = asyncio.LifoQueue[_Subprocess]()
        for _ in range(_PROCESS_COUNT):
            self._idle_processes.put_nowait(_Subprocess(settings))

    async def warm_up(self) -> None:
        """Start one subprocess before the first large upload, without delaying API startup."""
        await asyncio.sleep(_WARM_UP_DELAY_SECONDS)
        if self._idle_processes.qsize() == _PROCESS_COUNT:
            self._idle_processes.put_nowait(process := self._idle_processes.get_nowait())
            with suppress(BrokenExecutor):
                process.executor.submit(int)

    async def run(
        self, function: Callable[..., T], *arguments: Any, use_subprocess: bool = False
    ) -> T:
        """Return `function(connection, *arguments)`. A file argument is passed as its bytes.

        The call runs in a thread, unless `use_subprocess` is set or an argument requires one.
        """
        if any(isinstance(argument, IOBase) for argument in arguments):
            async with self._large_body_slots:
                return await self._run_in_subprocess(function, arguments)
        if use_subprocess or any(map(_can_expand, arguments)):
            return await self._run_in_subprocess(function, arguments)
        return await asyncio.to_thread(function, self._connection, *arguments)

    async def run_upload(self, function: Callable[..., T], *arguments: Any) -> T:
        """`run` a `function` that parses a table in `arguments`; in a thread only if it is narrow.

        `function` must store nothing if it raises `LimitExceededError`, as it may be called twice.
        """
        if all(map(_is_cheap_to_parse, arguments)):
            # Only the parser can count the columns, and each costs as much as a thousand cells.
            with suppress(LimitExceededError):
                return await asyncio.to_thread(function, self._narrow_connection, *arguments)
        return await self.run(function, *arguments, use_subprocess=True)

    def close(self) -> None:
        """Kill the subprocesses and shut down their executors."""
        for child in multiprocessing.active_children():
            child.kill()
        while not self._idle_processes.empty():
            self._idle_processes.get_nowait().close()

    async def _run_in_subprocess(self, function: Callable[..., T], arguments: tuple[Any, ...]) -> T:
        process = await self._idle_processes.get()
        try:
            future = process.submit(function, arguments)
        except BrokenExecutor:
            process = self._replace_process(process)
            future = process.submit(function, arguments)

        def release_process(_: object) -> None:
            has_died = isinstance(future.exception(), BrokenExecutor)
            self._idle_processes.put_nowait(self._replace_process(process) if has_died else process)

        # The process stays busy until the call returns, even if the request is canceled.
        future.add_done_callback(release_process)
        try:
            return await asyncio.shield(future)
        except (BrokenExecutor, MemoryError):
            raise TooLargeError(
                "The process that handled this request died or ran out of memory. Send less data, "
                "or check that the file is not corrupt."
            ) from None

    def _replace_process(self, process: _Subprocess) -> _Subprocess:
        process.close()
        return _Subprocess(self._connection.settings)


def _can_expand(argument: Any) -> bool:
    """Return whether `argument` is a body that can decompress to any size."""
    return isinstance(argument, bytes) and (is_compressed(argument) or is_image(argument))


def _is_cheap_to_parse(argument: Any) -> bool:
    if isinstance(argument, bytes):
        return len(argument) <= _MAX_THREAD_BYTES and not _can_expand(argument)
    return not isinstance(argument, IOBase)


_connection: Connection
_file_receiver: socket.socket


def _initialize_subprocess(settings: Settings, file_receiver: socket.socket) -> None:
    global _connection, _file_receiver  # noqa: PLW0603
    os.nice(_NICENESS)
    _file_receiver = file_receiver
    _connection = Connection(settings, WorkerNotifier(settings, Celery))
    with freeze_gc_after():
        importlib.import_module("kmeansd.jobs.submission")
    # The Linux OOM killer should select this process before Redis, a worker or the API.
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    # The parent handles SIGINT. After SIGKILL it cannot stop its children, so they monitor it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_terminate_with_parent, daemon=True).start()


def _terminate_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _call_function(function: Callable[..., T], arguments: list[Any], file_indices: list[int]) -> T:
    with ExitStack() as cleanup:
        # All are received before any is read, so that an error leaves none for the next call.
        files = [cleanup.enter_context(_receive_file()) for _ in file_indices]
        contents = {index: file.read() for index, file in zip(file_indices, files, strict=True)}
    return function(_connection, *(contents.get(*entry) for entry in enumerate(arguments)))


def _receive_file() -> BinaryIO:
    _, (descriptor,), _, _ = socket.recv_fds(_file_receiver, 1, 1)
    os.lseek(descriptor, 0, os.SEEK_SET)
    return os.fdopen(descriptor, "rb")
