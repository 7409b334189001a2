"""Start a dedicated service, and print a result table for each requested benchmark."""

import argparse
import tempfile
from functools import partial

from benchmarks.engine import (
    diagnostics,
    drift,
    exact_silhouette,
    fits,
    images,
    kernel,
    kinds,
    options,
    quality,
    recommendation,
    scaling,
    shapes,
)
from benchmarks.service import client as python_client
from benchmarks.service import (
    cold_start,
    faults,
    load,
    nightly,
    predict,
    small_job,
    two_workers,
    upload,
)
from harness.processes import start_service

# Each function takes a client, the seeds of its runs, and the seed of its generated data.
BENCHMARKS = {
    **{name: partial(fits.run_benchmark, name) for name in fits.WORKLOADS},
    "small": small_job.run_benchmark,
    "r": diagnostics.compare_with_r,
    "silhouette": exact_silhouette.run_benchmark,
    "choose-k": diagnostics.benchmark_large_choose_k,
    "images": images.run_benchmark,
    "upload": upload.run_benchmark,
    "predict": predict.run_benchmark,
    "quality": quality.run_benchmark,
    "shapes": shapes.run_benchmark,
    "options": options.run_benchmark,
    "kinds": kinds.run_benchmark,
    "client": python_client.run_benchmark,
    "kernel": kernel.run_benchmark,
    "growth": scaling.run_benchmark,
    "large-images": images.compare_sizes,
    "codecs": images.compare_codecs,
    "cold": cold_start.run_benchmark,
    "recommendation": recommendation.run_benchmark,
    "drift": drift.run_benchmark,
    "nightly": nightly.run_benchmark,
    "load": load.run_benchmark,
    "two-workers": two_workers.run_benchmark,
    "faults": faults.run_benchmark,
}

parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
parser.add_argument("names", nargs="*", help=f"any of {', '.join(BENCHMARKS)} (default: all)")
parser.add_argument("--seeds", type=int, default=5, help="number of runs per measurement")
parser.add_argument("--data-seed", type=int, default=0, help="seed of the generated tables")
arguments = parser.parse_args()
if unknown_names := set(arguments.names) - set(BENCHMARKS):
    parser.error(f"no such benchmark: {', '.join(unknown_names)}")

with tempfile.TemporaryDirectory() as directory, start_service(directory) as (_, client):
    for name in arguments.names or BENCHMARKS:
        BENCHMARKS[name](client, range(arguments.seeds), arguments.data_seed)
        # Leftover objects would count against the store quota in the next benchmark.
        client.delete_all_objects()
