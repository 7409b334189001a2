import pytest
from celery import Celery

from harness.processes import start_redis_server
from kmeansd.settings import Settings
from kmeansd.store.connection import Connection
from kmeansd.store.notifier import WorkerNotifier


@pytest.fixture(scope="session")
def redis_url(tmp_path_factory):
    with start_redis_server(tmp_path_factory.mktemp("redis"), "--appendonly", "yes") as url:
        yield url


@pytest.fixture
def connect(redis_url):
    """A factory of connections, with any settings, to an initially empty store."""

    def create_connection(**overrides):
        settings = Settings(redis_url=redis_url, **overrides)
        return Connection(settings, WorkerNotifier(settings, Celery))

    create_connection().redis.flushall()
    return create_connection
