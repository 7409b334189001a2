"""Time and peak worker memory at a base row count and at ten times that, up to 10M x 10."""

import re
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.timing import format_ms, print_table
from harness.processes import is_alive, start_service
from harness.tables import as_npy, generate_mixture
from harness.workers import list_compute_processes

_COLUMN_COUNT = 10
# The base row count and the spec.
_KINDS = {
    "kmeans": (1_000_000, {"k": 8, "save_as": "grown"}),
    "predict": (200_000, {"kind": "predict", "model": "grown"}),
    "choose_k": (200_000, {"kind": "choose_k"}),
    "evaluate": (200_000, {"kind": "evaluate", "labels": "x11"}),
    "mds": (200_000, {"kind": "mds"}),
    "stability": (100_000, {"k": 8, "stability": {"resamples": 20}}),
}


def run_benchmark(_client, _seeds, data_seed, names=_KINDS):
    rows = []
    # Without a cache, each job loads from the store and retains no memory for the next.
    with (
        tempfile.TemporaryDirectory() as directory,
        start_service(directory, worker_cache_bytes=1) as (process, client),
    ):
        for name in names:
            row_count, spec = _KINDS[name]
            base_seconds, _ = _measure_job(client, process, row_count, spec, data_seed)
            scaled_seconds, peak_bytes = _measure_job(
                client, process, 10 * row_count, spec, data_seed
            )
            matrix_bytes = 10 * row_count * _COLUMN_COUNT * 8
            rows.append(
                [
                    name,
                    f"{row_count:,}",
                    format_ms(base_seconds),
                    format_ms(scaled_seconds),
                    f"{scaled_seconds / base_seconds:.1f}",
                    f"{peak_bytes / 1e6:,.0f}",
                    f"{peak_bytes / matrix_bytes:.1f}",
                ]
            )
    header = ["", "rows", "ms", "ms at 10x", "ratio", "peak MB at 10x", "x the float64 matrix"]
    print_table(
        f"growth: {_COLUMN_COUNT} columns; the best of three runs, to the summary view",
        header,
        rows,
    )


def _measure_job(client, service, row_count, spec, data_seed):
    table = generate_mixture(row_count, _COLUMN_COUNT, 8, 1.2, data_seed)
    if "labels" in spec:
        table = np.column_stack([table, np.sign(table[:, 0])])
    spec, seconds = {"kind": "kmeans", "dataset": client.upload(as_npy(table)), **spec}, []
    workers = list_compute_processes(service)
    for worker in workers:
        Path(f"/proc/{worker.pid}/clear_refs").write_text("5")
    idle_rss = [_read_peak_rss(worker) for worker in workers]
    for _ in range(3):
        start_time = time.perf_counter()
        job = client.post("/v1/jobs?wait=60&view=summary", json=spec).json()
        seconds.append(time.perf_counter() - start_time)
        assert job["status"] == "succeeded", job
        client.delete(f"/v1/jobs/{job['id']}")
    client.delete(f"/v1/datasets/{spec['dataset']}")
    growth = [
        _read_peak_rss(worker) - before
        for worker, before in zip(workers, idle_rss, strict=True)
        if is_alive(worker)
    ]
    return min(seconds), max(growth)


def _read_peak_rss(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1])
