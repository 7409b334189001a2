"""Deleted and partial data leaves Redis's append-only file, whatever happens to a rewrite."""

import subprocess

import psutil
import pytest

from harness.processes import start_redis_server, wait_until
from kmeansd.readers.dispatch import read_file
from kmeansd.schemas.datasets import ReadOptions
from kmeansd.settings import Settings
from kmeansd.store.connection import Connection
from kmeansd.store.datasets import DatasetStore
from kmeansd.store.maintenance import Maintenance
from tests.steps import WORKER_LOST

_OPTIONS = ["--appendonly", "yes", "--appendfsync", "always", "--rdbcompression", "no"]


@pytest.fixture
def connection(tmp_path):
    with start_redis_server(tmp_path, *_OPTIONS) as url:
        yield Connection(Settings(redis_url=url))


def is_on_disk(directory):
    return subprocess.run(["grep", "-rqs", "Secret", directory], check=False).returncode == 0


def parse_secret_table(connection, row_count):
    return read_file(b"name,x\n" + b"Secret,1\n" * row_count, ReadOptions(), connection.settings)


def store_and_delete_secret(connection):
    datasets = DatasetStore(connection, "t")
    datasets.delete(datasets.add(parse_secret_table(connection, 1), None, None).id)


def run_maintenance(connection):
    """Run one round as if the retry delay, but not the hourly period, had passed."""
    connection.redis.delete("kmeansd:compaction:delay")
    Maintenance(connection).reap_expired(WORKER_LOST)
    wait_until(lambda: not connection.redis.info()["aof_rewrite_in_progress"])


def test_denied_rewrite_is_logged_and_retried(connection, tmp_path, caplog):
    store_and_delete_secret(connection)
    connection.redis.execute_command("ACL SETUSER default -bgrewriteaof")
    run_maintenance(connection)
    assert is_on_disk(tmp_path)
    assert "BGREWRITEAOF failed" in caplog.text

    connection.redis.execute_command("ACL SETUSER default +bgrewriteaof")
    run_maintenance(connection)

    wait_until(lambda: not is_on_disk(tmp_path))


def test_killed_rewrite_is_retried_once(connection, tmp_path):
    store_and_delete_secret(connection)
    connection.redis.config_set("rdb-key-save-delay", 10**6)
    Maintenance(connection).reap_expired(WORKER_LOST)
    (rewriter,) = psutil.Process(connection.redis.info()["process_id"]).children()
    rewriter.kill()
    wait_until(lambda: connection.redis.info()["aof_last_bgrewrite_status"] == "err")
    connection.redis.config_set("rdb-key-save-delay", 0)
    assert is_on_disk(tmp_path)

    for _ in range(3):
        run_maintenance(connection)

    wait_until(lambda: not is_on_disk(tmp_path))
    assert connection.redis.info()["aof_rewrites"] == 2


def test_abandoned_upload_is_erased(connection, tmp_path):
    # Never exited, as when the API is killed.
    staging = DatasetStore(connection, "t").stage("ds_1", parse_secret_table(connection, 600_000))
    staging.__enter__()
    assert is_on_disk(tmp_path)

    connection.redis.zadd("kmeansd:expiries", {"t ds_1": 0}, xx=True)
    run_maintenance(connection)

    wait_until(lambda: not is_on_disk(tmp_path))
