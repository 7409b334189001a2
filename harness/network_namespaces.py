"""Run Redis, an API and workers in separate network namespaces, connected by veth pairs."""

import json
import os
import secrets
import shutil
import subprocess
from contextlib import ExitStack, contextmanager

from harness import deployment
from harness.processes import (
    KMEANSD,
    STARTUP_TIMEOUT_SECONDS,
    Process,
    build_environment,
    wait_until,
)


def can_make_hosts():
    """Return whether this process can create network namespaces and veth pairs."""
    probe = ["unshare", "--net", "ip", "link", "add", "probe", "type", "veth"]
    has_tools = os.geteuid() == 0 and all(map(shutil.which, ("ip", "unshare", "curl")))
    return has_tools and subprocess.run(probe, capture_output=True, check=False).returncode == 0


class Hosts:
    """Each host has one veth pair to the Redis host, and no route to the machine's network."""

    def __init__(self, directory, stack):
        self._directory, self._stack = directory, stack
        self._link_count = 0
        self._prefix = f"kmeansd-{secrets.token_hex(4)}"
        configuration = ["appendonly yes", "appendfsync always", "requirepass secret"]
        self._create_namespace("redis")
        prefix = self._build_exec_prefix("redis")
        server = deployment.start_redis_process(directory, "redis", configuration, prefix=prefix)
        stack.enter_context(server)
        env = build_environment(redis_url=self._add_host("api"), threads=1)
        command = [*self._build_exec_prefix("api"), KMEANSD, "api"]
        stack.enter_context(Process(command, directory / "api.log", env))

    def add_worker(self, name, core, **settings):
        """Start a worker on a new host `name`, pinned to CPU `core`, and wait until it is ready."""
        url = self._add_host(name)
        prefix = [*self._build_exec_prefix(name), "taskset", "-c", str(core)]
        worker = self._stack.enter_context(
            deployment.start_worker(self._directory, name, prefix, redis_url=url, **settings)
        )
        metric_lines = [
            f'kmeansd_workers{{lane="{queue}"}} {self._link_count - 1}.0'
            for queue in ("small", "large")
        ]
        wait_until(
            lambda: all(line in self.request_text("/metrics") for line in metric_lines),
            STARTUP_TIMEOUT_SECONDS,
        )
        return worker

    def set_link_state(self, name, state):
        """Set the link of host `name` to `state`: "up" or "down"."""
        self._run_ip("redis", "link", "set", "dev", name, state)

    def request_text(self, path, body=None):
        """Request `path` from the API, as a POST if `body` is set, and return the response."""
        url = f"127.0.0.1:8000{path}"
        command = [*self._build_exec_prefix("api"), "curl", "-s", "--noproxy", "*", url]
        if body is not None:
            command += ["--data-binary", "@-"]
        return subprocess.run(command, input=body, capture_output=True, check=False).stdout.decode()

    def request_json(self, path, body=None):
        """Call `request_text` with `path` and `body` (bytes or a dict), and parse the JSON."""
        if isinstance(body, dict):
            body = json.dumps(body).encode()
        return json.loads(self.request_text(path, body))

    def _add_host(self, name):
        """Create host `name`, link it to the Redis host, and return its Redis URL."""
        self._create_namespace(name)
        self._link_count += 1
        peer_arguments = ["peer", "name", "veth0", "netns", f"{self._prefix}-{name}"]
        self._run_ip("redis", "link", "add", "name", name, "type", "veth", *peer_arguments)
        for host, device, octet in (("redis", name, 1), (name, "veth0", 2)):
            self._run_ip(
                host, "address", "add", f"10.0.{self._link_count}.{octet}/24", "dev", device
            )
            self._run_ip(host, "link", "set", "dev", device, "up")
        return f"redis://:secret@10.0.{self._link_count}.1"

    def _create_namespace(self, name):
        subprocess.run(["ip", "netns", "add", f"{self._prefix}-{name}"], check=True)
        self._stack.callback(subprocess.run, ["ip", "netns", "delete", f"{self._prefix}-{name}"])
        self._run_ip(name, "link", "set", "lo", "up")

    def _build_exec_prefix(self, name):
        return ["ip", "netns", "exec", f"{self._prefix}-{name}"]

    def _run_ip(self, name, *arguments):
        subprocess.run(["ip", "-n", f"{self._prefix}-{name}", *arguments], check=True)


@contextmanager
def create_hosts(directory):
    """Yield `Hosts` that write their data and logs to `directory`."""
    with ExitStack() as stack:
        yield Hosts(directory, stack)
