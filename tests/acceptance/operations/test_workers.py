"""Workers that die, freeze, idle, or start in unusual conditions."""

import os
from contextlib import ExitStack, contextmanager, suppress

import httpx
import psutil
import pytest
import redis

from harness import deployment
from harness.processes import find_free_port, is_alive, wait_until
from harness.tables import as_npy, generate_mixture
from harness.workers import (
    list_compute_processes,
    list_roles,
    measure_cpu_seconds_until_idle,
    read_leases,
    read_retry_count,
    wait_for_cpu_seconds,
)

SMALL_SPEC = {"k": 2, "data": [0, 1, 10, 11]}
TABLE = as_npy(generate_mixture(40_000, 20, 1, 1.0))
# One task of a few seconds, in the large queue.
LONG_SPEC = {"dataset": "table", "k": 3, "restarts": 1, "silhouette": {"max_rows": None}}
ENDLESS_SPEC = {"dataset": "table", "k": 4000, "restarts": 1, "effort": "best"}
# A `sitecustomize` module that selects the start method of macOS.
USE_SPAWN = """
import multiprocessing
import billiard

billiard.set_start_method("spawn", force=True)
multiprocessing.set_start_method("spawn", force=True)
"""


class Deployment:
    """A Redis and an API. Each test starts its own workers."""

    def __init__(self, directory, stack):
        self._directory, self._stack, self._port = directory, stack, find_free_port()
        self._url = f"redis://127.0.0.1:{self._port}"
        self.store = stack.enter_context(redis.Redis("127.0.0.1", self._port))
        self.start_redis()
        _, self.client = stack.enter_context(self.start_api())

    def start_redis(self):
        lines = [f"port {self._port}", "bind 127.0.0.1", "appendonly yes", "appendfsync always"]
        self.server = deployment.start_redis_process(self._directory, "redis", lines)
        self._stack.enter_context(self.server).wait_for("to accept connections")

    @contextmanager
    def start_api(self):
        with deployment.start_api(self._directory, redis_url=self._url) as (process, client):
            wait_until(lambda: is_listening(client))
            yield process, client

    def start_worker(self, name="worker", **settings):
        settings = {"redis_url": self._url, "threads": 1} | settings
        return deployment.start_worker(self._directory, name, **settings)

    def start_task(self, worker, **spec):
        """Submit `spec`, and return its job id and the process of `worker` that runs it."""
        (process,) = wait_until(lambda: list_compute_processes(worker, "large"), 240)
        job_id = self.client.submit(**spec)["id"]
        wait_until(lambda: read_leases(self.store))
        wait_for_cpu_seconds(process, 0.1)
        return job_id, process


def is_listening(client):
    with suppress(httpx.TransportError):
        return client.get("/healthz").is_success


@pytest.fixture(scope="module")
def shared_deployment(tmp_path_factory):
    with ExitStack() as stack:
        yield Deployment(tmp_path_factory.mktemp("workers"), stack)


@pytest.fixture
def service(shared_deployment):
    store = shared_deployment.store
    for key in set(store.keys()) - {b"kmeansd:format"}:
        store.delete(key)
    shared_deployment.client.put("/v1/datasets/table", content=TABLE).raise_for_status()
    return shared_deployment


def test_task_that_loses_its_process_five_times_fails_its_job(service):
    with service.start_worker(lease_seconds=1) as worker:
        job_id, _ = service.start_task(worker, **ENDLESS_SPEC)
        lost_leases = set()
        for fault in ("kill", "suspend", "kill", "kill", "kill"):
            lost_leases.update(wait_until(lambda: read_leases(service.store) - lost_leases))
            (process,) = list_compute_processes(worker, "large")
            getattr(process, fault)()

        job = service.client.get_job(job_id, wait=60)

        assert (job["status"], job["error"]["code"]) == ("failed", "worker_lost")
        assert read_retry_count(service.store) == 4
        assert service.client.run_job(**SMALL_SPEC)["within_ss"] == 1


def test_late_result_of_a_frozen_worker_is_rejected(service):
    with service.start_worker("frozen", lease_seconds=2) as frozen_worker:
        job_id, process = service.start_task(frozen_worker, save_as="once", **LONG_SPEC)
        process_tree = frozen_worker.list_process_tree()
        for member in process_tree:
            member.suspend()
        with service.start_worker(lease_seconds=2):
            job = service.client.get_job(job_id, wait=60)
        # The supervisor stays frozen, or it would kill the process before its commit.
        process.resume()

        assert measure_cpu_seconds_until_idle(process) > 0.1

    assert (job["status"], read_retry_count(service.store)) == ("succeeded", 1)
    assert service.client.get_job(job_id) == job
    assert service.client.get("/v1/models/once").json()["version"] == 1


def test_tasks_finish_or_time_out_during_an_outage_and_commit_after_it(service):
    with service.start_worker(lease_seconds=3600) as worker:
        job_id, process = service.start_task(worker, **LONG_SPEC)
        service.server.popen.kill()
        assert measure_cpu_seconds_until_idle(process) > 0.1
        service.start_redis()

        assert measure_cpu_seconds_until_idle(process) < 0.1
        assert service.client.get_job(job_id, wait=60)["status"] == "succeeded"

        job_id, process = service.start_task(worker, timeout_seconds=3, **ENDLESS_SPEC)
        service.server.popen.kill()
        assert measure_cpu_seconds_until_idle(process) < 3 + 1
        service.start_redis()


def test_cache_is_reused_across_jobs_and_erased_in_an_idle_worker(service):
    def count_sent_bytes(k):
        sent_bytes = service.store.info("stats")["total_net_output_bytes"]
        spec = {"dataset": "table", "k": k, "restarts": 1, "effort": "fast", "silhouette": False}
        response = service.client.post(
            "/v1/jobs?wait=60&view=summary", json={"kind": "kmeans"} | spec
        )
        assert response.json()["status"] == "succeeded"
        return service.store.info("stats")["total_net_output_bytes"] - sent_bytes

    with service.start_worker(worker_cache_seconds=6) as worker:
        service.client.wait_until_ready()
        processes = list_compute_processes(worker)
        (used_process,) = list_compute_processes(worker, "small")

        assert count_sent_bytes(k=2) > len(TABLE) > 10 * count_sent_bytes(k=3)

        wait_until(lambda: not is_alive(used_process))
        assert sum(map(is_alive, processes)) == len(processes) - 1
        assert count_sent_bytes(k=2) > len(TABLE)


def test_worker_that_starts_at_maxmemory_finishes_accepted_jobs_and_renders(service):
    job_id = service.client.submit(**SMALL_SPEC)["id"]
    service.store.config_set("maxmemory", 1)
    try:
        with service.start_worker() as worker:
            service.client.wait_until_ready()
            job = service.client.get_job(job_id, wait=60)

            assert job["result"]["within_ss"] == 1
            assert service.client.get(job["files"]["rows.csv"]).text.startswith("id,")
            assert "Traceback" not in worker.read_output()
    finally:
        service.store.config_set("maxmemory", 0)


def test_jobs_run_and_stop_with_the_spawn_start_method(service, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(USE_SPAWN)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with service.start_worker() as worker:
        service.client.wait_until_ready()
        job_id, process = service.start_task(worker, **ENDLESS_SPEC)
        assert "--multiprocessing-fork" in process.cmdline()

        service.client.post(f"/v1/jobs/{job_id}/cancel")

        assert measure_cpu_seconds_until_idle(process) < 1
        assert service.client.run_job(**SMALL_SPEC)["within_ss"] == 1


def test_render_times_out_and_its_process_is_replaced_without_the_fork_server(service):
    with service.start_worker(render_timeout_seconds=0.01) as worker:
        service.client.wait_until_ready()
        job = service.client.submit(wait=60, dataset="table", k=3)
        (process,) = list_compute_processes(worker, "render")
        process.parent().kill()

        problem = service.client.get(job["files"]["report.html"]).json()

        assert problem["code"] == "too_costly"
        assert "KMEANSD_RENDER_TIMEOUT_SECONDS" in problem["detail"]
        wait_until(lambda: not is_alive(process) and list_compute_processes(worker, "render"), 120)


def test_compute_processes_exit_with_their_supervisor(service):
    with service.start_worker() as worker:
        service.start_task(worker, **ENDLESS_SPEC)
        (supervisor,) = list_roles(worker, "-m workers")
        descendants = supervisor.children(recursive=True)
        # Otherwise `kmeansd worker` would kill them.
        psutil.Process(worker.popen.pid).suspend()

        supervisor.kill()

        wait_until(lambda: not any(map(is_alive, descendants)))


def test_readiness_requires_a_worker_for_every_queue(service):
    for queue, status in (("small", 503), ("large", 503), ("render", 200)):
        service.store.zadd(f"kmeansd:workers:{queue}", {"worker 1": float("inf")})

        assert service.client.get("/readyz").status_code == status
        assert f'kmeansd_workers{{lane="{queue}"}} 1.0' in service.client.get("/metrics").text


def test_unwritable_kernel_cache_is_named_in_the_log(service, tmp_path):
    # Unlike permission bits, a file in the path also stops root.
    (tmp_path / "file").touch()
    with service.start_worker(cache_dir=tmp_path / "file") as worker:
        worker.wait_for("Set KMEANSD_CACHE_DIR to a writable directory")
        worker.wait_for("The worker exited (1)")

        assert "Traceback" not in worker.read_output()
