"""Observation of a running worker: its processes, and its leases in Redis."""

import time
from contextlib import suppress

import psutil

from harness.processes import is_alive, wait_until

_NICENESS = {"small": 0, "render": 5, "large": 10}
_IDLE_SECONDS = 0.5
_MAX_CPU_SECONDS = 20


def list_roles(service, command):
    """Return the children of `service`, a harness process, whose command contains `command`."""
    return _filter_by_command(psutil.Process(service.popen.pid).children(), command)


def list_compute_processes(service, queue=None):
    """Return the live compute processes of `service`, of all queues or of `queue`."""
    processes = []
    for supervisor in list_roles(service, "-m workers"):
        with suppress(psutil.NoSuchProcess):
            children = supervisor.children()
            processes += _filter_by_command(children, "multiprocessing.spawn")
            for server in _filter_by_command(children, "multiprocessing.forkserver"):
                processes += server.children()
    matches = []
    for process in sorted(filter(is_alive, processes), key=lambda process: process.pid):
        with suppress(psutil.NoSuchProcess):
            if queue is None or process.nice() == psutil.Process().nice() + _NICENESS[queue]:
                matches.append(process)
    return matches


def wait_for_cpu_seconds(process, cpu_seconds):
    """Wait until `process` has used `cpu_seconds` more."""
    target_seconds = _read_cpu_seconds(process) + cpu_seconds
    wait_until(lambda: _read_cpu_seconds(process) > target_seconds, 120)


def measure_cpu_seconds_until_idle(process):
    """Return the CPU time, which load does not inflate, until single-threaded `process` idles."""
    samples, busy_time = [], time.monotonic()
    with suppress(psutil.NoSuchProcess):
        while is_alive(process) and time.monotonic() - busy_time < _IDLE_SECONDS:
            samples.append(_read_cpu_seconds(process))
            assert samples[-1] - samples[0] < _MAX_CPU_SECONDS, "The process is still computing"
            # A runnable process gets no CPU time while others have priority.
            if process.status() == psutil.STATUS_RUNNING:
                busy_time = time.monotonic()
            time.sleep(0.02)
    return samples[-1] - samples[0] if samples else 0


def read_leases(store):
    """Return the task and the token of each lease in the Redis `store`."""
    leases = set()
    for task in store.zrange("kmeansd:leases", 0, -1):
        tenant, job_id, task_id = task.decode().split()
        if token := store.hget(f"kmeansd:t:{tenant}:{job_id}", f"token:{task_id}"):
            leases.add((task, token))
    return leases


def read_retry_count(store):
    """Return the number of expired leases that the Redis `store` has requeued."""
    return int(store.hget("kmeansd:counts", "retries") or 0)


def _read_cpu_seconds(process):
    return sum(process.cpu_times()[:2])


def _filter_by_command(processes, command):
    matches = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if command in " ".join(process.cmdline()):
                matches.append(process)
    return matches
