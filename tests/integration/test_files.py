"""Render tasks, on a real Redis."""

import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest

from kmeansd.artifacts import registry
from kmeansd.errors import NotFoundError, NoWorkerError
from kmeansd.store.files import request_file
from kmeansd.store.job_events import JobEventListener
from kmeansd.store.jobs import JobStore
from kmeansd.store.maintenance import Maintenance
from kmeansd.store.statistics import StoreStatistics
from kmeansd.store.tasks import TaskStore
from service.job_files import await_file
from tests.steps import (
    expire_leases,
    get_job,
    list_tenant_keys,
    render_file,
    run_next_task,
    submit_test_job,
)

API_SCRIPT = """
import asyncio, sys
from kmeansd.settings import Settings
from kmeansd.store.connection import Connection
from kmeansd.store.job_events import JobEventListener
from service.job_files import await_file

settings = Settings(redis_url=sys.argv[1])
arguments = Connection(settings), JobEventListener(settings), "t", sys.argv[2], "clusters.png"
assert asyncio.run(await_file(*arguments)).read().startswith(b"\\x89PNG")
assert not {"numba", "matplotlib"} & sys.modules.keys()
"""


def run_test_job(connection):
    job_id = submit_test_job(connection)
    run_next_task(connection)
    return job_id


def test_concurrent_requests_share_one_render(connect):
    connection = connect()
    arguments = connection, "t", run_test_job(connection), "rows.csv"

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: request_file(*arguments), range(12))) == {None}
    assert connection.redis.llen("kmeansd:wake:render") == 1
    claim = TaskStore(connection).claim("render")
    assert request_file(*arguments) is None
    assert TaskStore(connection).commit_file(claim, b"content")

    assert request_file(*arguments).read() == b"content"
    assert TaskStore(connection).claim("render") is None
    assert StoreStatistics(connection).count_running_tasks() == 0


def test_api_receives_file_without_importing_numba_or_matplotlib(connect, redis_url):
    connection = connect()
    job_id = run_test_job(connection)
    Maintenance(connection).send_heartbeat("render", "worker", 600)

    with subprocess.Popen([sys.executable, "-c", API_SCRIPT, redis_url, job_id]) as api:
        while api.poll() is None:
            connection.redis.blpop("kmeansd:wake:render", 0.1)
            run_next_task(connection, queue="render")

    assert api.returncode == 0


def test_request_without_render_worker_raises_no_worker(connect):
    connection = connect()
    job_id, job_events = run_test_job(connection), JobEventListener(connection.settings)

    with pytest.raises(NoWorkerError, match="kmeansd worker"):
        asyncio.run(await_file(connection, job_events, "t", job_id, "rows.csv"))


@pytest.mark.parametrize("quota_bytes", [1, 10**8])
def test_large_file_is_served_and_retained_only_within_quota(connect, quota_bytes):
    job_id, connection = run_test_job(connect()), connect(tenant_quota_bytes=quota_bytes)
    statistics, tasks = StoreStatistics(connection), TaskStore(connection)
    used_bytes, content = statistics.get_used_bytes(), np.random.default_rng(0).bytes(5_000_000)

    request_file(connection, "t", job_id, "rows.csv")
    tasks.commit_file(tasks.claim("render"), content)

    assert request_file(connection, "t", job_id, "rows.csv").read() == content
    if quota_bytes == 1:
        assert statistics.get_used_bytes() == used_bytes
        assert connection.redis.ttl(f"kmeansd:t:t:{job_id}:file:rows.csv") > 0
    else:
        assert statistics.get_used_bytes() >= used_bytes + len(content)
    JobStore(connection, "t").delete(job_id)
    assert not any(key.startswith("job_") for key in list_tenant_keys(connection))


def test_download_renews_the_ttl_of_a_file_over_the_quota(connect):
    job_id, connection = run_test_job(connect()), connect(tenant_quota_bytes=1)
    tasks, key = TaskStore(connection), f"kmeansd:t:t:{job_id}:file:rows.csv"
    request_file(connection, "t", job_id, "rows.csv")
    tasks.commit_file(tasks.claim("render"), bytes(3_000_000))
    stream = request_file(connection, "t", job_id, "rows.csv")
    connection.redis.expire(key, 10)

    assert len(stream.read()) == stream.size == 3_000_000
    assert connection.redis.ttl(key) > 10


def test_render_with_expired_lease_is_rerun_and_stale_commit_is_rejected(connect):
    connection = connect()
    job_id, tasks = run_test_job(connection), TaskStore(connection)
    request_file(connection, "t", job_id, "rows.csv")
    stale_claim = tasks.claim("render")

    expire_leases(connection)

    assert StoreStatistics(connection).count_ready_tasks("render") == 1
    assert not tasks.commit_file(stale_claim, b"stale")
    labels = pl.read_csv(render_file(connection, job_id, "rows.csv"))["label"].to_list()
    assert labels == get_job(connection, job_id)["result"]["labels"]


@pytest.mark.parametrize("code", ["worker_lost", "internal_error"])
def test_failed_render_returns_problem_and_leaves_job_unchanged(connect, monkeypatch, code):
    connection = connect(max_attempts=1)
    job_id = run_test_job(connection)
    expected_job = get_job(connection, job_id)
    request_file(connection, "t", job_id, "rows.csv")

    if code == "worker_lost":
        TaskStore(connection).claim("render")
        expire_leases(connection)
    else:
        monkeypatch.setattr(registry, "render_chunks", lambda *_: 1 / 0)
        run_next_task(connection, queue="render")

    assert request_file(connection, "t", job_id, "rows.csv").code == code
    assert get_job(connection, job_id) == expected_job
    assert connection.redis.ttl(f"kmeansd:t:t:{job_id}:file:rows.csv") > 0


def test_deleting_job_removes_its_ready_and_running_renders(connect):
    connection = connect()
    job_id, tasks = run_test_job(connection), TaskStore(connection)
    for name in ("rows.csv", "report.html"):
        request_file(connection, "t", job_id, name)
    claim = tasks.claim("render")

    JobStore(connection, "t").delete(job_id)

    assert not tasks.commit_file(claim, b"stale")
    assert tasks.claim("render") is None
    assert StoreStatistics(connection).count_running_tasks() == 0
    with pytest.raises(NotFoundError):
        request_file(connection, "t", job_id, "rows.csv")
