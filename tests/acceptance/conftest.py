import pytest
import redis

from harness.processes import start_service
from harness.tables import as_npy, generate_mixture


@pytest.fixture(scope="session")
def data_dir(tmp_path_factory):
    return tmp_path_factory.mktemp("data")


@pytest.fixture(scope="session")
def client(data_dir):
    """A client of a shared service with default settings, for tests that do not disrupt it."""
    with start_service(data_dir) as (process, client):
        yield client
        assert "Traceback" not in process.read_output(), process.read_output()


@pytest.fixture
def store(client, data_dir):
    with redis.Redis(unix_socket_path=str(data_dir / "redis.sock")) as connection:
        yield connection


@pytest.fixture
def long_running_spec(client):
    """A job spec that would occupy the workers for many minutes."""
    dataset = client.upload(as_npy(generate_mixture(20_000, 30, 1, 1.0)))
    return {"dataset": dataset, "k": 300, "restarts": 5000}
