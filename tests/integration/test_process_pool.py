"""A subprocess failure affects only the request that the subprocess was handling."""

import asyncio
import gzip
import os
import signal
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryFile

import psutil
import pytest

from harness.processes import wait_until
from kmeansd.errors import TooLargeError
from kmeansd.readers.dispatch import read_file
from kmeansd.schemas.datasets import ReadOptions
from service.process_pool import ProcessPool


def wait_for_file(_, started_file, path, *_bodies):
    Path(started_file).touch()
    return wait_until(Path(path).exists)


def kill_own_process(_, started_file):
    wait_until(Path(started_file).exists)
    os.kill(os.getpid(), signal.SIGKILL)


def exhaust_memory(_):
    return bytes(2**60)


def get_process_id(*_):
    return os.getpid()


def parse_table(connection, content):
    table = read_file(content, ReadOptions(), connection.settings)
    return len(table.description.columns), os.getpid()


def test_wide_upload_uses_a_subprocess_and_does_not_wait_for_large_bodies(connect, tmp_path):
    started_file, release_file = str(tmp_path / "started"), tmp_path / "release"

    async def run_requests(pool, body):
        arguments = wait_for_file, started_file, str(release_file), body
        large_requests = asyncio.gather(*(pool.run(*arguments) for _ in range(3)))
        assert await pool.run_upload(parse_table, b"1,2\n3,4\n") == (2, os.getpid())
        column_count, pid = await pool.run_upload(parse_table, (b"1," * 299 + b"1\n") * 2)
        assert column_count == 300
        assert pid != os.getpid()
        release_file.touch()
        assert await large_requests == [True] * 3

    with closing(ProcessPool(connect())) as pool, TemporaryFile() as body:
        asyncio.run(run_requests(pool, body))


def test_pool_recovers_after_an_idle_subprocess_is_killed(connect):
    async def run_requests(pool):
        killed_pid = await pool.run(get_process_id, use_subprocess=True)
        os.kill(killed_pid, signal.SIGKILL)
        wait_until(lambda: not psutil.pid_exists(killed_pid))
        assert await pool.run(get_process_id, use_subprocess=True) not in (killed_pid, os.getpid())

    with closing(ProcessPool(connect())) as pool:
        asyncio.run(run_requests(pool))


def test_crash_fails_one_request_and_compressed_data_uses_a_subprocess(connect, tmp_path):
    started_file, release_file = str(tmp_path / "started"), tmp_path / "release"

    async def run_requests(pool):
        concurrent_task = asyncio.create_task(
            pool.run(wait_for_file, started_file, str(release_file), use_subprocess=True)
        )
        with pytest.raises(TooLargeError, match="died"):
            await pool.run(kill_own_process, started_file, use_subprocess=True)
        with pytest.raises(TooLargeError, match="memory"):
            await pool.run(exhaust_memory, use_subprocess=True)
        release_file.touch()
        assert await concurrent_task
        assert await pool.run(get_process_id, b"1,2\n") == os.getpid()
        assert await pool.run(get_process_id, gzip.compress(b"1,2\n")) != os.getpid()

    with closing(ProcessPool(connect())) as pool:
        asyncio.run(run_requests(pool))
