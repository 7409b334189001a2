"""The `serve`, `api` and `worker` commands, and their startup checks."""

import http.client
import os
import socket
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path

import redis
from platformdirs import user_data_path

from kmeansd.cli.serve.embedded_redis import prepare_embedded_redis
from kmeansd.cli.serve.supervisor import ChildProcess, Supervisor
from kmeansd.errors import SetupError
from kmeansd.logs import configure_logging
from kmeansd.settings import Settings, load_settings
from kmeansd.store.connection import OUTAGE_ERRORS, Connection
from kmeansd.store.server.validation import validate_server
from kmeansd.system import is_loopback

# -P keeps the working directory off `sys.path`, where it could shadow the `service` package.
_PYTHON_MODULE = [sys.executable, "-P", "-m"]
_WORKER_ENVIRONMENT = {
    # Workers have their own thread pools, and fork.
    "OPENBLAS_NUM_THREADS": "1",
    # Celery warns root about pickle, which it is configured to reject.
    "PYTHONWARNINGS": "ignore:You're running the worker with superuser",
}
_REDIS_TIMEOUT_SECONDS = 10


def run_all_processes(host: str, port: int, data_dir: Path | None) -> None:
    """Supervise the API on `host` and `port`, the workers, and if needed Redis in `data_dir`."""
    settings = load_settings()
    configure_logging(settings)
    _check_address(host, port, settings)
    with ExitStack() as cleanup:
        server = None
        if settings.redis_url is None:
            directory = (data_dir or user_data_path("kmeansd")).expanduser().absolute()
            server, os.environ["KMEANSD_REDIS_URL"] = cleanup.enter_context(
                prepare_embedded_redis(directory)
            )
            os.environ["KMEANSD_REDIS_DIR"] = str(directory)
            settings = load_settings()
            print(f"kmeansd stores its data in {directory}", flush=True)
        supervisor = cleanup.enter_context(Supervisor())
        if server:
            supervisor.start(server)
            connection = Connection(settings)
            supervisor.wait_until(lambda: _is_redis_ready(connection))
        _check_redis(settings)
        supervisor.start(ChildProcess("API", _build_api_command(host, port)), _create_worker())
        local_host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        supervisor.wait_until(lambda: _is_api_ready(local_host, port))
        url_host = f"[{local_host}]" if ":" in local_host else local_host
        print(f"kmeansd is ready at http://{url_host}:{port} (Ctrl-C stops it)", flush=True)
        supervisor.supervise_forever()


def run_api(host: str, port: int) -> None:
    """Replace this process with the API, listening on `host` and `port`."""
    settings = load_settings()
    configure_logging(settings)
    _check_address(host, port, settings)
    _check_redis(settings)
    os.execv(sys.executable, _build_api_command(host, port))


def run_worker() -> None:
    """Supervise the workers."""
    settings = load_settings()
    configure_logging(settings)
    _check_redis(settings)
    with Supervisor() as supervisor:
        supervisor.start(_create_worker())
        supervisor.supervise_forever()


def _build_api_command(host: str, port: int) -> list[str]:
    return [*_PYTHON_MODULE, "service", host, str(port)]


def _create_worker() -> ChildProcess:
    return ChildProcess("worker", [*_PYTHON_MODULE, "workers"], _WORKER_ENVIRONMENT)


def _check_address(host: str, port: int, settings: Settings) -> None:
    if not settings.api_keys and not is_loopback(host):
        raise SetupError(
            f"Without keys, the API listens only on a loopback address, which {host!r} is not. "
            "Set KMEANSD_API_KEYS to tenant:key."
        )
    # Otherwise another program on the port could pass the readiness check.
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        message = f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another --port."
        raise SetupError(message) from None


def _check_redis(settings: Settings) -> None:
    connection = Connection(settings)
    deadline = time.monotonic() + _REDIS_TIMEOUT_SECONDS
    while True:
        try:
            return validate_server(connection)
        except redis.RedisError as error:
            is_rejected = isinstance(error, redis.AuthenticationError)
            if is_rejected or not isinstance(error, OUTAGE_ERRORS) or time.monotonic() > deadline:
                raise SetupError(f"Cannot use the Redis at KMEANSD_REDIS_URL: {error}") from None
            time.sleep(0.1)


def _is_redis_ready(connection: Connection) -> bool:
    try:
        return bool(connection.redis.ping())
    except OUTAGE_ERRORS:
        return False


def _is_api_ready(host: str, port: int) -> bool:
    try:
        with closing(http.client.HTTPConnection(host, port, timeout=2)) as client:
            client.request("GET", "/readyz")
            return client.getresponse().status == http.HTTPStatus.OK
    except OSError:
        return False
