"""Run mixed jobs while the service's processes are killed and suspended in a seeded order."""

import random
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

import httpx
import psutil
import redis

from harness.processes import is_alive, start_service, wait_until
from harness.tables import EXAMPLES, as_npy, generate_mixture
from harness.workers import list_compute_processes, list_roles, read_leases, read_retry_count

LEASE_SECONDS = 2
_JOBS_PER_FAULT = 3
# Below KMEANSD_MAX_ATTEMPTS, at which a job fails.
_MAX_HITS_PER_TASK = 2
_IN_FLIGHT_SECONDS = 0.05


class Fault(Enum):
    """A worker's supervisor renews the leases of its compute processes, which run the tasks."""

    KILL_COMPUTE_PROCESSES = auto()
    KILL_API = auto()
    SUSPEND_COMPUTE_PROCESSES = auto()
    KILL_REDIS = auto()
    KILL_SUPERVISOR = auto()


class FaultRunReport(NamedTuple):
    fault_counts: Counter  # each fault was injected while a task was running
    lost_task_count: int  # tasks whose process a fault killed or suspended
    expected_results: list  # from a run without faults
    jobs: list  # from the run with faults
    stored_job_count: int
    saved_model_count: int
    retry_count: int


def run_with_faults(data_directory, job_count, seed):
    """Run `job_count` jobs on a service in `data_directory`, without faults and then with them."""
    settings = {"lease_seconds": LEASE_SECONDS, "piece_seconds": 0.05, "log_level": "warning"}
    with start_service(data_directory, **settings) as (service, client):
        specs = _build_specs(client, job_count, random.Random(seed))
        with ThreadPoolExecutor(2) as pool:
            expected_results = list(pool.map(lambda spec: client.run_job(**spec), specs))
        jobs_before, models_before = _count_items(client, "jobs"), _count_items(client, "models")

        with (
            redis.Redis(unix_socket_path=str(Path(data_directory) / "redis.sock")) as store,
            ThreadPoolExecutor(6) as threads,
        ):
            retries_before = read_retry_count(store)
            injector = _FaultInjector(service, client, store, specs, threads)
            injector.inject_faults(random.Random(seed))
            jobs = [future.result() for future in injector.job_futures]
            client.wait_until_ready()
            return FaultRunReport(
                injector.fault_counts,
                injector.lost_tasks.total(),
                expected_results,
                jobs,
                stored_job_count=_count_items(client, "jobs") - jobs_before,
                saved_model_count=_count_items(client, "models") - models_before,
                retry_count=read_retry_count(store) - retries_before,
            )


def remove_saved_model(result):
    """Return `result` without `model`, which differs because each run saves a new version."""
    return {key: value for key, value in result.items() if key != "model"}


def _build_specs(client, job_count, rng):
    table = client.upload(as_npy(generate_mixture(6000, 16, 20, 1.0)))
    small_table = client.upload(as_npy(generate_mixture(600, 16, 20, 1.0)))
    image = client.upload((EXAMPLES / "coffee.png").read_bytes())
    client.run_job(dataset=table, k=20, save_as="start")
    templates = [
        {"dataset": table, "k": 80, "restarts": 30, "save_as": "saved"},
        {"kind": "choose_k", "dataset": small_table},
        {"kind": "vq", "dataset": image, "k": 64, "patch": 4, "restarts": 20},
        {"data": generate_mixture(200, 3, 4, 2.0).tolist(), "k": 4},
        {"dataset": table, "k": 20, "stability": {"resamples": 12}},
        {"kind": "palette", "dataset": image, "k": 32},
        {"dataset": table, "k": 20, "continue_from": "start"},
        {"kind": "predict", "dataset": table, "model": "start"},
        {"kind": "mds", "dataset": small_table},
        {"kind": "evaluate", "dataset": small_table, "labels": [0, 1, 2] * 200},
    ]
    return [
        {"kind": "kmeans", **templates[index % len(templates)], "seed": rng.randrange(2**32)}
        for index in range(job_count)
    ]


def _submit_until_complete(client, job_index, spec):
    """Resend `spec` with one idempotency key until its job completes, and return the job."""

    def submit_job():
        with suppress(httpx.TransportError):
            headers = {"Idempotency-Key": str(job_index)}
            response = client.post("/v1/jobs?wait=5", json=spec, headers=headers)
            assert response.status_code in (200, 202, 503), response.text
            return response.status_code == 200 and response.json()

    return wait_until(submit_job, 300)


class _FaultInjector:
    """Submits `specs` on `threads`, a few for each fault, so that every fault has a task to hit."""

    def __init__(self, service, client, store, specs, threads):
        self._service, self._client, self._store = service, client, store
        self._specs, self._threads = specs, threads
        self.job_futures, self.fault_counts, self.lost_tasks = [], Counter(), Counter()

    def inject_faults(self, rng):
        """Inject every fault in turn, in orders drawn from `rng`, until all jobs are complete."""
        while True:
            for fault in rng.sample(list(Fault), len(Fault)):
                self._client.wait_until_ready()
                self._submit_jobs(_JOBS_PER_FAULT)
                time.sleep(rng.uniform(0, 0.1))
                if not (suspended := self._suspend_running_tasks()):
                    return
                self._inject_fault(fault, *suspended)
                self.fault_counts[fault] += 1

    def _submit_jobs(self, count):
        for index in range(len(self.job_futures), len(self._specs))[:count]:
            arguments = (self._client, index, self._specs[index])
            self.job_futures.append(self._threads.submit(_submit_until_complete, *arguments))

    def _suspend_running_tasks(self):
        """Return the suspended compute processes and their leases, or None after the last job."""
        while True:
            if all(future.done() for future in self.job_futures):
                if len(self.job_futures) == len(self._specs):
                    return None
                self._submit_jobs(1)
            if self._can_hit(read_leases(self._store)):
                # A suspended process cannot commit its task between the check and the fault.
                processes = list_compute_processes(self._service)
                _signal_processes(processes, signal.SIGSTOP)
                # Redis may still execute a commit that was already sent.
                time.sleep(_IN_FLIGHT_SECONDS)
                leases = read_leases(self._store)
                if self._can_hit(leases) and processes == list_compute_processes(self._service):
                    return processes, leases
                _signal_processes(processes, signal.SIGCONT)
            time.sleep(0.002)

    def _can_hit(self, leases):
        return leases and all(self.lost_tasks[task] < _MAX_HITS_PER_TASK for task, _ in leases)

    def _inject_fault(self, fault, processes, leases):
        if fault in (Fault.KILL_API, Fault.KILL_REDIS):
            command = "-m service" if fault is Fault.KILL_API else "redis-server"
            (target,) = list_roles(self._service, command)
            target.kill()
            wait_until(lambda: not is_alive(target))
            _signal_processes(processes, signal.SIGCONT)
            return
        retry_count = read_retry_count(self._store)
        if fault is Fault.KILL_COMPUTE_PROCESSES:
            _signal_processes(processes, signal.SIGKILL)
        elif fault is Fault.KILL_SUPERVISOR:
            (supervisor,) = list_roles(self._service, "-m workers")
            supervisor.kill()
        # The service must end the suspended processes, and expire the leases that they held.
        wait_until(lambda: not any(map(is_alive, processes)))
        wait_until(lambda: not leases & read_leases(self._store), 120)
        assert read_retry_count(self._store) > retry_count, f"{fault.name} hit no running task"
        self.lost_tasks.update(task for task, _ in leases)


def _signal_processes(processes, signal_number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(signal_number)


def _count_items(client, resource):
    count, query = 0, {"limit": 1000}
    while True:
        page = client.get(f"/v1/{resource}", params=query).raise_for_status().json()
        count += len(page["items"])
        if page["next"] is None:
            return count
        query["after"] = page["next"]
