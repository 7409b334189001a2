"""Leases, commits, reaping and expiry, on a real Redis."""

import asyncio
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import redis

from harness.in_process import run_job
from harness.processes import start_redis_server, wait_until
from harness.tables import as_npy, generate_mixture
from kmeansd.errors import NotFoundError, SetupError
from kmeansd.jobs.submission import store_dataset, submit_job
from kmeansd.schemas.datasets import ReadOptions
from kmeansd.settings import Settings
from kmeansd.store.connection import Connection
from kmeansd.store.datasets import DatasetStore
from kmeansd.store.job_events import JobEventListener
from kmeansd.store.jobs import JobStore
from kmeansd.store.keys import JOB_QUEUES
from kmeansd.store.maintenance import Maintenance
from kmeansd.store.models import ModelStore
from kmeansd.store.server.validation import validate_server
from kmeansd.store.statistics import StoreStatistics
from kmeansd.store.tasks import TaskStore
from tests.steps import (
    WORKER_LOST,
    expire_leases,
    get_job,
    list_tenant_keys,
    render_file,
    run_next_task,
    submit_test_job,
    upload_test_table,
)


def test_commit_with_expired_lease_is_rejected_and_task_is_rerun(connect):
    connection = connect()
    job_id, tasks = submit_test_job(connection), TaskStore(connection)
    stale_claim = tasks.claim("small")
    assert tasks.claim("small") is None

    expire_leases(connection)

    assert tasks.renew_lease(stale_claim, 0) is None
    assert not tasks.commit_failure(stale_claim, WORKER_LOST)
    run_next_task(connection)
    assert get_job(connection, job_id)["result"]["within_ss"] == 1


def test_job_fails_after_max_attempts(connect):
    connection = connect(max_attempts=3)
    job_id, statuses = submit_test_job(connection), []
    for _ in range(3):
        assert TaskStore(connection).claim("small")
        expire_leases(connection)
        statuses.append(get_job(connection, job_id)["status"])

    assert statuses == ["running", "running", "failed"]
    assert get_job(connection, job_id)["error"]["code"] == "worker_lost"


def test_outage_and_release_do_not_count_as_attempts(connect):
    connection = connect(max_attempts=1)
    job_id, tasks = submit_test_job(connection), TaskStore(connection)

    tasks.release_task(tasks.claim("small"))
    assert tasks.claim("small")
    expire_leases(connection, after_outage=True)
    run_next_task(connection)

    assert get_job(connection, job_id)["status"] == "succeeded"


def test_task_results_are_counted_once_and_combined_last(connect):
    connection = connect(piece_seconds=1e-12)
    job_id, tasks = submit_test_job(connection, restarts=3), TaskStore(connection)
    claims = [tasks.claim("small") for _ in range(3)]
    assert tasks.claim("small") is None

    ready = [
        tasks.commit_task_result(claim, b"part %d" % claim.task_index)
        for claim in [claims[2], *claims]
    ]

    assert ready == [False, False, True, False]
    assert 0.5 < get_job(connection, job_id)["progress"] < 1
    assert tasks.read_task_results(tasks.claim("small")) == [b"part 0", b"part 1", b"part 2"]


def test_later_job_interleaves_with_long_job(connect):
    connection = connect()
    dataset = upload_test_table(connection, table=generate_mixture(9000, 50, 3, 1)).id
    long_id = submit_test_job(connection, dataset=dataset, k=500, restarts=500)
    later_id = submit_test_job(connection, dataset=dataset, k=500)

    order = [TaskStore(connection).claim("large").job_id for _ in range(3)]

    assert order[0] == long_id
    assert later_id in order


@pytest.mark.parametrize("stop", [JobStore.cancel, JobStore.delete])
def test_cancel_and_delete_remove_tasks(connect, stop):
    connection = connect(piece_seconds=1e-12)
    job_id, tasks = submit_test_job(connection), TaskStore(connection)
    running = tasks.claim("small")

    stop(JobStore(connection, "t"), job_id)

    assert tasks.renew_lease(running, 0) is None
    assert not tasks.commit_task_result(running, b"late")
    assert tasks.claim("small") is None
    assert connection.redis.zcard("kmeansd:leases") == 0


def test_concurrent_idempotent_requests_create_one_job_and_dataset(connect):
    connection = connect()

    with ThreadPoolExecutor(8) as pool:
        (job_id,) = set(pool.map(lambda _: submit_test_job(connection, key="same"), range(16)))

    objects = {key for key in list_tenant_keys(connection) if key.startswith(("job_", "ds_"))}
    assert objects == {job_id, get_job(connection, job_id)["dataset"]}


def test_deleted_dataset_is_retained_until_its_last_job_is_deleted(connect):
    connection = connect()
    dataset = upload_test_table(connection).id
    first = submit_test_job(connection, dataset=dataset)
    second = submit_test_job(connection, dataset=dataset)

    DatasetStore(connection, "t").delete(dataset)
    JobStore(connection, "t").delete(first)
    run_next_task(connection)

    assert get_job(connection, second)["status"] == "succeeded"
    with pytest.raises(NotFoundError):
        DatasetStore(connection, "t").get(dataset)
    JobStore(connection, "t").delete(second)
    assert list_tenant_keys(connection) == {"order"}


def test_retention_exempts_latest_version_and_unfinished_jobs(connect):
    connection = connect(retention_seconds=0.001)
    finished = submit_test_job(connection)
    run_next_task(connection)
    queued = submit_test_job(connection)
    replaced, newest = upload_test_table(connection, "n"), upload_test_table(connection, "n")

    def is_fully_reaped():
        Maintenance(connection).reap_expired(WORKER_LOST)
        return not connection.redis.zcard("kmeansd:expiries")

    wait_until(is_fully_reaped)

    assert not {finished, replaced.id} & list_tenant_keys(connection)
    assert [item.id for item in DatasetStore(connection, "t").list_page(9, None).items] == [
        newest.id
    ]
    run_next_task(connection)
    assert get_job(connection, queued)["status"] == "succeeded"


def test_redis_at_maxmemory_rejects_jobs_but_completes_and_expires_existing_ones(connect):
    connection = connect(retention_seconds=0.001)
    job_id, expired = submit_test_job(connection), upload_test_table(connection).id
    connection.redis.config_set("maxmemory", 1)
    try:
        with pytest.raises(redis.OutOfMemoryError):
            submit_test_job(connection)
        run_next_task(connection)
        assert get_job(connection, job_id)["status"] == "succeeded"
        assert render_file(connection, job_id, "rows.csv").startswith(b"id,")
        Maintenance(connection).send_heartbeat("small", "worker", 5)
        Maintenance(connection).reap_expired(WORKER_LOST, after_outage=True)
        assert StoreStatistics(connection).count_ready_tasks("small") == 0
        assert expired not in list_tenant_keys(connection)
    finally:
        connection.redis.config_set("maxmemory", 0)


def test_deleted_data_is_removed_from_disk(connect):
    connection = connect()
    directory = Path(connection.redis.config_get("dir")["dir"])
    dataset = store_dataset(connection, "t", b"name,x\nSecret,1\n", ReadOptions(), None)

    def is_on_disk():
        return subprocess.run(["grep", "-rqs", "Secret", directory], check=False).returncode == 0

    wait_until(is_on_disk)
    DatasetStore(connection, "t").delete(dataset.id)
    wait_until(lambda: not connection.redis.info()["aof_rewrite_in_progress"])
    Maintenance(connection).reap_expired(WORKER_LOST)

    wait_until(lambda: not is_on_disk())


def test_multi_chunk_table_round_trips(connect):
    connection, table = connect(), generate_mixture(300_000, 7, 2, 1.0)

    stored = DatasetStore(connection, "t").open_source(
        upload_test_table(connection, table=table).id
    )

    np.testing.assert_array_equal(stored.read_numbers(["x7", "x2"]), table[:, [6, 1]])


def test_watcher_is_notified_of_job_completion(connect):
    connection = connect()
    job_id, job_events = submit_test_job(connection), JobEventListener(connection.settings)

    async def await_event():
        listener = asyncio.create_task(job_events.listen())
        with job_events.watch(job_id) as event:
            await asyncio.wait_for(event.wait(), 10)  # the subscription is active
            event.clear()
            run_next_task(connection)
            notified = await asyncio.wait_for(event.wait(), 10)
        listener.cancel()
        return notified

    assert asyncio.run(await_event())


def test_later_storage_format_is_rejected(connect):
    connection = connect()
    validate_server(connection)
    connection.redis.incr("kmeansd:format")

    with pytest.raises(SetupError, match="format 2"):
        validate_server(connection)


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ([], "appendonly yes"),
        (["--appendonly", "yes", "--maxmemory-policy", "allkeys-lru"], "noeviction"),
    ],
)
def test_volatile_redis_is_rejected_unless_allowed(tmp_path, options, remedy):
    with start_redis_server(tmp_path, *options) as url:
        with pytest.raises(SetupError, match=remedy):
            validate_server(Connection(Settings(redis_url=url)))
        validate_server(Connection(Settings(redis_url=url, allow_volatile_redis=True)))


def test_each_ready_task_gets_one_message_at_maxmemory(connect):
    connection, queue = connect(), "kmeansd:wake:small"
    Maintenance(connection).notify_for_backlog("small")
    submit_test_job(connection)
    submit_test_job(connection)
    assert connection.redis.llen(queue) == 2
    connection.redis.lpop(queue)

    connection.redis.config_set("maxmemory", 1)
    try:
        Maintenance(connection).notify_for_backlog("small")
        Maintenance(connection).notify_for_backlog("small")
    finally:
        connection.redis.config_set("maxmemory", 0)

    assert connection.redis.llen(queue) == 2


@pytest.mark.parametrize("has_spare", [False, True])
def test_submission_sends_one_message_for_each_task(connect, has_spare):
    connection = connect(piece_seconds=1e-12)
    if has_spare:
        Maintenance(connection).reserve_spare_message()
        # Without a notifier, only the submission's own script can send messages.
        connection = Connection(connection.settings)

    submit_test_job(connection, restarts=3)

    assert connection.redis.llen("kmeansd:wake:small") == 3


def test_moved_job_takes_its_ready_tasks_to_the_large_queue(connect):
    connection = connect(piece_seconds=1e-12, max_attempts=1)
    job_id, tasks = submit_test_job(connection, restarts=3), TaskStore(connection)
    claims, statistics = [tasks.claim("small") for _ in range(2)], StoreStatistics(connection)

    for claim in (*claims, claims[0]):
        tasks.move_job(claim, "large", 0.5)

    assert [statistics.count_ready_tasks(queue) for queue in JOB_QUEUES] == [0, 3]
    assert connection.redis.llen("kmeansd:wake:large") == 3
    for _ in range(3):
        run_next_task(connection, queue="large")
    assert get_job(connection, job_id)["result"]["within_ss"] == 1


def test_tenant_of_a_moved_job_waits_for_other_tenants(connect):
    connection = connect()
    tasks = TaskStore(connection)
    for tenant in ("t", "t", "other", "other", "other"):
        submit_test_job(connection, tenant=tenant)

    tasks.move_job(tasks.claim("small"), "large", 0.5)

    assert [tasks.claim("small").tenant for _ in range(4)] == ["other", "other", "other", "t"]


def test_reaper_resends_lost_message(connect):
    connection = connect()
    submit_test_job(Connection(connection.settings))
    assert connection.redis.llen("kmeansd:wake:small") == 0

    Maintenance(connection).notify_for_backlog("small")

    assert connection.redis.llen("kmeansd:wake:small") == 1


def test_result_names_its_own_model_version_after_version_conflict(connect, monkeypatch):
    connection, get_next_version = connect(), ModelStore.get_next_version
    job_ids = [submit_test_job(connection, save_as="m", k=k) for k in (2, 3)]

    def run_other_job_after_read(models, name):
        version = get_next_version(models, name)
        run_next_task(connection)
        return version

    monkeypatch.setattr(ModelStore, "get_next_version", run_other_job_after_read)
    run_next_task(connection)

    results = [get_job(connection, job_id)["result"] for job_id in job_ids]
    assert sorted(result["model"]["version"] for result in results) == [1, 2]
    for result in results:
        version, model = ModelStore(connection, "t").load(result["model"]["id"])
        assert (version.model_dump(), model.k) == (result["model"], result["k"])


@pytest.mark.parametrize("rows", [10, 131_000, 300_000])
def test_table_round_trips_in_one_or_several_batches(connect, rows):
    connection, table = connect(), np.random.default_rng(0).normal(size=(rows, 2))
    spec = b'{"kind": "kmeans", "k": 2}'
    job = get_job(connection, submit_job(connection, "t", spec, as_npy(table), ReadOptions(), None))

    for dataset in (upload_test_table(connection, table=table).id, job["dataset"]):
        stored = DatasetStore(connection, "t").open_source(dataset)
        assert np.array_equal(stored.read_numbers(["x1", "x2"]), table)


@pytest.mark.parametrize("fault", ["cancel", "lost worker"])
def test_large_result_is_committed_atomically(connect, monkeypatch, fault):
    connection, table = connect(), generate_mixture(150_000, 2, 3, 2.0)
    request = b'{"kind": "mds"}', as_npy(table), ReadOptions(), None
    job_id, run, snapshots = submit_job(connection, "t", *request), connection.run_script, []

    def run_script_with_fault(script, *fields, **arguments):
        response = run(script, *fields, **arguments)
        if script == "tasks/write_chunks" and not snapshots:
            snapshots.append(get_job(connection, job_id))
            if fault == "cancel":
                JobStore(connection, "t").cancel(job_id)
            else:
                expire_leases(connection)
        return response

    monkeypatch.setattr(connection, "run_script", run_script_with_fault)
    for queue in JOB_QUEUES * 2:
        run_next_task(connection, queue=queue)

    assert [(item["status"], item["result"], item["files"]) for item in snapshots] == [
        ("running", None, {})
    ]
    if fault == "cancel":
        assert get_job(connection, job_id)["status"] == "canceled"
        assert connection.redis.memory_usage(f"kmeansd:t:t:{job_id}", 0) < 10_000
    else:
        expected = run_job(table, kind="mds")["coordinates"]
        assert get_job(connection, job_id)["result"]["coordinates"] == expected
