"""Real kmeansd processes on loopback, and a client for them."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import orjson
import psutil

KMEANSD = str(Path(sys.executable).with_name("kmeansd"))
# The first start compiles the kernels.
STARTUP_TIMEOUT_SECONDS = 240


def find_free_port():
    """Return an unused TCP port on loopback."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, timeout_seconds=30):
    """Poll `condition` for up to `timeout_seconds`, and return its first truthy value."""
    deadline = time.monotonic() + timeout_seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"The condition is still false after {timeout_seconds} s")
        time.sleep(0.02)
    return value


def build_environment(**settings):
    """Return `os.environ` with its KMEANSD_* variables replaced by `settings`."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("KMEANSD_") or name == "KMEANSD_CACHE_DIR"
    }
    return inherited | {f"KMEANSD_{name.upper()}": str(value) for name, value in settings.items()}


class Process:
    """A subprocess in its own session, with stdout and stderr written to `log_path`."""

    def __init__(self, command, log_path, env=None, cwd=None):
        self._log_path = log_path
        with log_path.open("w") as output:
            self.popen = subprocess.Popen(
                command, env=env, cwd=cwd, stdout=output, stderr=output, start_new_session=True
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        """Kill the process tree, which is seconds faster than `interrupt`."""
        process_tree = self.list_process_tree()
        for process in process_tree:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.popen.wait()
        wait_until(lambda: not any(map(is_alive, process_tree)))

    def read_output(self):
        return self._log_path.read_text()

    def wait_for(self, text):
        """Wait until the output contains `text`. Fail if the process exits first."""
        wait_until(
            lambda: text in self.read_output() or self.popen.poll() is not None,
            STARTUP_TIMEOUT_SECONDS,
        )
        assert text in self.read_output(), self.read_output()

    def list_process_tree(self):
        if self.popen.poll() is not None:
            return []
        parent = psutil.Process(self.popen.pid)
        return [parent, *parent.children(recursive=True)]

    def interrupt(self):
        """Send SIGINT to the process group, as Ctrl-C does; return the surviving processes."""
        process_tree = self.list_process_tree()
        if process_tree:
            os.killpg(self.popen.pid, signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                self.popen.wait(30)
        return [process for process in process_tree if is_alive(process)]


def is_alive(process):
    """Return whether `process` exists and is not a zombie."""
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Client(httpx.Client):
    """An HTTP client for the service on `port`, authenticated with the API key `key`."""

    def __init__(self, port, key=None):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        url = f"http://127.0.0.1:{port}"
        super().__init__(base_url=url, headers=headers, timeout=90, trust_env=False)

    def wait_until_ready(self, path="/readyz"):
        def is_ready():
            with suppress(httpx.TransportError):
                return self.get(path).is_success

        wait_until(is_ready, STARTUP_TIMEOUT_SECONDS)

    def upload(self, content):
        """Upload `content` as a dataset, and return its id."""
        return self.post("/v1/datasets", content=content).raise_for_status().json()["id"]

    def submit(self, wait=0, **spec):
        """Submit `spec` (default kind: kmeans), and return the job within `wait` seconds."""
        response = self.post("/v1/jobs", params={"wait": wait}, json={"kind": "kmeans", **spec})
        assert response.is_success, response.text
        return orjson.loads(response.content)

    def get_job(self, job_id, wait=0):
        """Return job `job_id`, waiting up to `wait` seconds for it to complete."""
        return self.get(f"/v1/jobs/{job_id}", params={"wait": wait}).raise_for_status().json()

    def delete_all_objects(self):
        for resource in ("schedules", "jobs", "datasets", "models"):
            while items := self.get(f"/v1/{resource}?limit=1000").json()["items"]:
                for item in items:
                    self.delete(f"/v1/{resource}/{item.get('id') or item['name']}")

    def run_job(self, **spec):
        """Run `spec`, assert that the job succeeds, and return its result."""
        job = self.submit(wait=60, **spec)
        assert job["status"] == "succeeded", job
        return job["result"]


@contextmanager
def start_service(data_dir, command=(KMEANSD, "serve"), cwd=None, **settings):
    """Run `command` on `data_dir` with `settings`; yield its process and a client once ready."""
    port = find_free_port()
    arguments = [*command, "--port", str(port), "--data-dir", str(data_dir)]
    with (
        tempfile.TemporaryDirectory() as log_directory,
        Process(
            arguments, Path(log_directory) / "log", build_environment(**settings), cwd
        ) as process,
        Client(port) as client,
    ):
        process.wait_for("is ready")
        yield process, client


@contextmanager
def start_redis_server(directory, *options):
    """Start Redis in `directory` with `options`, and yield its Unix socket URL once ready."""
    # A socket path under `directory` could exceed the length limit of Unix sockets.
    with tempfile.TemporaryDirectory() as socket_directory:
        path = Path(socket_directory) / "redis.sock"
        command = ["redis-server", "--port", "0", "--unixsocket", str(path), *options]
        with Process(command, directory / "redis.log", cwd=directory) as process:
            process.wait_for("to accept connections")
            yield f"unix://{path}"
