"""A gap statistic on one worker and on two, each with its own host and CPU core."""

import os
import tempfile
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from benchmarks.timing import format_ms, print_table, time_calls
from harness.network_namespaces import can_make_hosts, create_hosts
from harness.tables import as_npy, generate_mixture


def run_benchmark(_client, seeds, data_seed):
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2 or not can_make_hosts():
        print("\ntwo-workers: skipped; it needs two cores, root, ip and curl")
        return
    table = as_npy(generate_mixture(3000, 10, 5, 2.0, data_seed))
    with ExitStack() as stack:
        jobs = [_start_deployment(stack, cores[:count], table) for count in (1, 2)]
        # Interleaved, because a shared machine's speed drifts by more than the measured effect.
        rounds = [[time_calls(job, [seed])[0][0] for job in jobs] for seed in seeds]
    speedup = median(one / two for one, two in rounds)
    print_table(
        "two-workers: gap statistic of 3,000 x 10, 200 references, a core for each worker",
        ["one worker, ms", "two workers, ms", "speed-up"],
        [
            [
                *(format_ms(median(seconds)) for seconds in zip(*rounds, strict=True)),
                f"{speedup:.2f}",
            ]
        ],
    )


def _start_deployment(stack, cores, table):
    """Start a worker on each of `cores`, and return a function that runs the job on `table`."""
    directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    hosts = stack.enter_context(create_hosts(directory))
    for core in cores:
        hosts.add_worker(f"worker{core}", core)
    spec = {"kind": "choose_k", "gap": {"references": 200}, "prediction_strength": False}
    spec["dataset"] = hosts.request_json("/v1/datasets", table)["id"]

    def run_job(seed):
        job = hosts.request_json("/v1/jobs?wait=60", spec | {"seed": seed})
        assert job["status"] == "succeeded"

    return run_job
