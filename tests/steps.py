"""Job pipeline steps that tests run individually on a real Redis."""

import json

import numpy as np

from harness.tables import as_npy
from kmeansd.errors import WorkerLostError
from kmeansd.jobs.execution.executor import TaskExecutor
from kmeansd.jobs.submission import store_dataset, submit_job
from kmeansd.schemas.datasets import ReadOptions
from kmeansd.schemas.problems import to_problem
from kmeansd.schemas.serialization import to_json
from kmeansd.store.files import request_file
from kmeansd.store.jobs import JobStore
from kmeansd.store.maintenance import Maintenance

ROWS = [[0], [1], [10], [11]]
WORKER_LOST = to_problem(WorkerLostError("lost"))


def submit_test_job(connection, key=None, tenant="t", **spec):
    spec = {"kind": "kmeans", "k": 2} | (spec if "dataset" in spec else {"data": ROWS, **spec})
    return submit_job(connection, tenant, json.dumps(spec).encode(), None, ReadOptions(), key)


def upload_test_table(connection, name=None, table=ROWS):
    return store_dataset(connection, "t", as_npy(np.array(table)), ReadOptions(), name)


def get_job(connection, job_id):
    return json.loads(to_json(JobStore(connection, "t").get(job_id, "full")))


def run_next_task(connection, queue="small"):
    TaskExecutor(connection, lambda _: None, lambda: False).run_next_task(queue)


def render_file(connection, job_id, name):
    assert request_file(connection, "t", job_id, name) is None
    run_next_task(connection, queue="render")
    return request_file(connection, "t", job_id, name).read()


def expire_leases(connection, after_outage=False):
    """Move each lease's expiry back by the lease duration, and run the reaper."""
    leases, maintenance = "kmeansd:leases", Maintenance(connection)
    for name in connection.redis.zrange(leases, 0, -1):
        connection.redis.zincrby(leases, -connection.settings.lease_seconds * 1000, name)
    maintenance.reap_expired(WORKER_LOST, after_outage)


def list_tenant_keys(connection):
    return {
        key.decode().removeprefix("kmeansd:t:t:") for key in connection.redis.keys("kmeansd:t:*")
    }
