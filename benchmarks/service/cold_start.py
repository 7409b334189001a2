"""Cold start: the time from a command to its first result."""

import subprocess
import tempfile
import time
from statistics import median

from benchmarks.timing import print_table, time_calls
from harness.processes import KMEANSD, start_service
from harness.tables import EXAMPLES, ROOT

_TABLE_PATH = EXAMPLES / "faithful.csv"


def _time_first_job(**settings):
    start_time = time.perf_counter()
    with (
        tempfile.TemporaryDirectory() as directory,
        start_service(directory, [ROOT / "scripts" / "serve"], **settings) as (_, client),
    ):
        client.run_job(dataset=client.upload(_TABLE_PATH.read_bytes()), k=2)
        return time.perf_counter() - start_time


def run_benchmark(client, seeds, _data_seed):
    def time_command(*arguments):
        argv = [KMEANSD, *arguments]
        seconds, _ = time_calls(
            lambda _: subprocess.run(argv, check=True, capture_output=True), seeds
        )
        return median(seconds)

    with tempfile.TemporaryDirectory() as empty_cache:
        rows = {
            "`scripts/serve` and a job, compiling the kernels": _time_first_job(
                cache_dir=empty_cache
            )
        }
    rows["`scripts/serve` and a job, with compiled kernels"] = median(
        _time_first_job() for _ in seeds[:3]
    )
    rows["`kmeansd --help`"] = time_command("--help")
    rows["`kmeansd run` on faithful.csv"] = time_command("run", _TABLE_PATH, "--k", "2")
    rows["the same with `--url`"] = time_command(
        "run", _TABLE_PATH, "--k", "2", "--url", str(client.base_url)
    )
    print_table(
        "cold", ["", "seconds"], [[name, f"{seconds:.2f}"] for name, seconds in rows.items()]
    )
