"""The service under load: concurrent clients, a large job, a large upload, and a mixed load."""

import http.client
import json
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import redis

from benchmarks.service.mixed_load import measure_mixed_load
from benchmarks.timing import format_ms, print_table
from harness.processes import start_service, wait_until
from harness.tables import EXAMPLES, as_npy, generate_mixture, read_columns

_CLIENT_COUNT = 64
_LOAD_SECONDS = 60
_MIN_JOB_COUNT = 10_000
_RETENTION_SECONDS = 10
_ROWS = read_columns(EXAMPLES / "faithful.csv", ["eruptions", "waiting"]).tolist()
_SMALL_JOB = ("POST", "/v1/jobs?wait=60", json.dumps({"kind": "kmeans", "k": 2, "data": _ROWS}))


def run_benchmark(_client, _seeds, data_seed):
    with (
        tempfile.TemporaryDirectory() as directory,
        start_service(directory, retention_seconds=_RETENTION_SECONDS) as (process, client),
        redis.Redis(unix_socket_path=f"{directory}/redis.sock") as store,
    ):
        rows = list(_measure_concurrent_clients(process, client, store))
        rows += _measure_during_large_job(client, data_seed)
        rows += _measure_during_upload(client, Path(directory), data_seed)
    print_table("load", ["", ""], [*rows, *run_mixed_load(data_seed)])


def run_mixed_load(data_seed):
    """Return the rows of the mixed load, from a service whose jobs outlast the measurement."""
    with tempfile.TemporaryDirectory() as directory, start_service(directory) as (process, client):
        return list(
            measure_mixed_load(process, client, partial(_time_small_jobs, client), data_seed)
        )


def _time_small_jobs(client, seconds):
    deadline = time.monotonic() + seconds
    return _time_requests(client, _SMALL_JOB, lambda: time.monotonic() < deadline)


def _measure_concurrent_clients(process, client, store):
    def generate_load(seconds):
        deadline = time.monotonic() + seconds
        with ThreadPoolExecutor(_CLIENT_COUNT) as pool:
            futures = [
                pool.submit(_time_requests, client, _SMALL_JOB, lambda: time.monotonic() < deadline)
                for _ in range(_CLIENT_COUNT)
            ]
        return np.concatenate([future.result() for future in futures])

    def measure_idle_memory():
        wait_until(lambda: not store.exists("kmeansd:expiries"), 10 * _RETENTION_SECONDS)
        return sum(child.memory_full_info().pss for child in process.list_process_tree()) / 1e6

    generate_load(15)
    before = measure_idle_memory()
    latencies = generate_load(_LOAD_SECONDS)
    job_count = len(latencies)
    while job_count < _MIN_JOB_COUNT:
        job_count += len(generate_load(10))
    after = measure_idle_memory()
    p50, p99 = np.nanpercentile(latencies, [50, 99])
    yield (
        f"{_CLIENT_COUNT} clients for {_LOAD_SECONDS} s: jobs per second",
        f"{len(latencies) / _LOAD_SECONDS:.0f}",
    )
    yield "errors", np.isnan(latencies).sum()
    yield "p50 and p99, ms", f"{format_ms(p50)}, {format_ms(p99)}"
    yield (
        f"all processes' memory before and after {job_count:,} jobs, MB",
        f"{before:.0f}, {after:.0f}",
    )
    yield "job and dataset keys after expiry", len(store.keys("*job*") + store.keys("*ds_*"))


def _measure_during_large_job(client, data_seed):
    idle_p95 = np.percentile(_time_small_jobs(client, 3), 95)
    dataset = client.upload(as_npy(generate_mixture(200_000, 32, 100, 1.0, data_seed)))
    large_job_id = client.submit(dataset=dataset, k=500, restarts=10_000)["id"]
    wait_until(lambda: client.get_job(large_job_id)["progress"] > 0)
    loaded_p95 = np.percentile(_time_small_jobs(client, 3), 95)
    assert client.post(f"/v1/jobs/{large_job_id}/cancel").json()["status"] == "canceled"
    yield (
        "small job's p95 when idle and during a large job, ms",
        f"{format_ms(idle_p95)}, {format_ms(loaded_p95)} ({loaded_p95 / idle_p95:.1f}x)",
    )


def _measure_during_upload(client, directory, data_seed):
    path = directory / "large.csv"
    frame = pl.DataFrame(generate_mixture(4_300_000, 12, 8, 1.2, data_seed))
    frame.write_csv(path, float_precision=7)
    del frame
    with ThreadPoolExecutor(1) as pool, path.open("rb") as content:
        upload = pool.submit(client.upload, content)
        latencies = _time_requests(
            client, ("GET", "/healthz"), lambda: wait([upload], 0.01).not_done
        )
        upload.result()
    yield (
        f"slowest /healthz during a {path.stat().st_size / 1e6:.0f} MB upload, ms",
        format_ms(np.max(latencies)),
    )


def _time_requests(client, request, should_continue):
    """Return the latency of each `request`, or NaN on error. `http.client` minimizes CPU use."""
    latencies = []
    with closing(http.client.HTTPConnection("127.0.0.1", client.base_url.port)) as connection:
        while should_continue():
            start_time = time.perf_counter()
            connection.request(*request)
            response = connection.getresponse()
            body = response.read()
            succeeded = response.status == 200 and b'"status":"failed"' not in body
            latencies.append(time.perf_counter() - start_time if succeeded else np.nan)
    return latencies
