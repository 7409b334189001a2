"""Quotas, admission, and fairness among tenants."""

from collections import Counter

import numpy as np
import pytest

from harness.processes import wait_until
from kmeansd.errors import StoreFullError, TooCostlyError, TooManyJobsError
from kmeansd.store.datasets import DatasetStore
from kmeansd.store.jobs import JobStore
from kmeansd.store.maintenance import Maintenance
from kmeansd.store.statistics import StoreStatistics
from kmeansd.store.tasks import TaskStore
from tests.steps import (
    WORKER_LOST,
    get_job,
    list_tenant_keys,
    render_file,
    run_next_task,
    submit_test_job,
    upload_test_table,
)

# 800 kB as stored.
TABLE = np.random.default_rng(0).random((10_000, 10))


@pytest.mark.parametrize("setting", ["store_quota_bytes", "tenant_quota_bytes"])
@pytest.mark.parametrize("copies", [1, 2])
def test_request_over_quota_stores_nothing_until_space_is_freed(connect, setting, copies):
    connection, table = connect(**{setting: copies * 1_000_000}), np.tile(TABLE, (copies, 1))
    first = upload_test_table(connection, table=table).id
    before = list_tenant_keys(connection)

    for send_request in (
        lambda: upload_test_table(connection, table=table),
        lambda: submit_test_job(connection, data=table.tolist()),
    ):
        with pytest.raises(StoreFullError, match=setting.upper()):
            send_request()

    assert list_tenant_keys(connection) == before
    DatasetStore(connection, "t").delete(first)
    assert upload_test_table(connection, table=table).rows == len(table)


def test_default_tenant_quota_leaves_space_for_other_tenants(connect):
    connection = connect(store_quota_bytes=2_000_000, api_keys="t:1,other:2")
    upload_test_table(connection, table=TABLE)

    with pytest.raises(StoreFullError, match="TENANT_QUOTA"):
        upload_test_table(connection, table=TABLE)

    assert submit_test_job(connection, tenant="other")


def test_store_quota_is_below_maxmemory_and_defaults_to_quarter_of_memory(connect):
    store = connect().redis
    assert connect().quotas.store == store.info()["total_system_memory"] // 4
    store.config_set("maxmemory", 10**8)
    try:
        assert connect(store_quota_bytes=10**9).quotas.store < 10**8
    finally:
        store.config_set("maxmemory", 0)


def test_queued_jobs_reserve_quota_for_results(connect):
    connection = connect(store_quota_bytes=2_000_000)
    dataset, accepted = upload_test_table(connection, table=TABLE).id, []

    with pytest.raises(StoreFullError):  # noqa: PT012
        while True:
            accepted.append(submit_test_job(connection, dataset=dataset))
    for _ in accepted:
        run_next_task(connection)

    assert {get_job(connection, job_id)["status"] for job_id in accepted} == {"succeeded"}
    assert StoreStatistics(connection).get_used_bytes() <= 2_000_000


def test_usage_tracks_redis_memory_and_expiry_deletes_all_keys(connect):
    connection = connect(retention_seconds=0.001)
    maintenance, dataset = Maintenance(connection), upload_test_table(connection, table=TABLE).id
    finished = submit_test_job(connection, key="a", dataset=dataset)
    canceled = submit_test_job(connection, key="b")
    JobStore(connection, "t").cancel(canceled)
    run_next_task(connection)
    render_file(connection, finished, "rows.csv")

    redis_bytes = sum(
        connection.redis.memory_usage(key, 0) for key in connection.redis.keys("kmeansd:t:*")
    )
    assert 0.7 * redis_bytes < StoreStatistics(connection).get_used_bytes() < 1.1 * redis_bytes
    wait_until(
        lambda: (
            maintenance.reap_expired(WORKER_LOST)
            or StoreStatistics(connection).get_used_bytes() == 0
        )
    )
    assert list_tenant_keys(connection) == {"order"}


def test_queued_jobs_are_limited_per_tenant(connect):
    connection = connect(max_waiting_jobs=2)
    first = submit_test_job(connection, key="kept")
    submit_test_job(connection)

    with pytest.raises(TooManyJobsError, match="MAX_WAITING_JOBS"):
        submit_test_job(connection)

    assert submit_test_job(connection, key="kept") == first
    assert submit_test_job(connection, tenant="other")
    run_next_task(connection)
    assert submit_test_job(connection)


def test_job_must_fit_smallest_live_worker(connect):
    connection = connect()
    spec = {"dataset": upload_test_table(connection, table=np.tile(TABLE, (40, 1))).id, "k": 200}
    assert submit_test_job(connection, **spec)
    Maintenance(connect(worker_memory_bytes=10**10)).send_heartbeat("large", "big", 60)
    Maintenance(connect(worker_memory_bytes=3 * 10**7)).send_heartbeat("large", "small", 60)

    with pytest.raises(TooCostlyError, match=r"about \d+ MB of memory, and a worker has 30 MB"):
        submit_test_job(connection, **spec)


def test_tenant_backlog_does_not_starve_other_tenant(connect):
    connection = connect()
    for tenant in ["busy"] * 20 + ["t"] * 3:
        submit_test_job(connection, tenant=tenant)

    served = [TaskStore(connection).claim("small").tenant for _ in range(7)]

    assert served.count("t") == 3


def test_rejoining_tenant_does_not_starve_other_tenant(connect):
    connection, served = connect(), Counter()
    for _ in range(20):
        submit_test_job(connection, tenant="waiting")

    for _ in range(20):
        if not connection.redis.exists("kmeansd:t:rejoining:ready:small"):
            submit_test_job(connection, tenant="rejoining")
        served[TaskStore(connection).claim("small").tenant] += 1

    assert 8 <= served["waiting"] <= 14
