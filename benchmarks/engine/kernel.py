"""The assignment kernel against BLAS float32 matrix multiplication, each on one thread."""

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.timing import print_table, time_calls
from harness.tables import generate_mixture
from kmeansd.engine.core.assignment import assign_rows
from kmeansd.engine.core.points import make_points
from kmeansd.engine.runtime.thread_pool import ThreadPool


def _measure_gflops(function, multiply_add_count):
    """Return the GFLOP/s of `function`, counting two operations per multiply-add as sgemm does."""
    return 2 * multiply_add_count / min(time_calls(lambda _: function(), range(7))[0]) / 1e9


def run_benchmark(_client, _seeds, data_seed):
    square, rows = generate_mixture(2000, 2000, 1, 1.0), []
    with threadpool_limits(1):
        sgemm = _measure_gflops(lambda: square @ square, len(square) ** 3)
    for row_count, column_count, k in ((200_000, 12, 8), (200_000, 32, 100), (50_000, 384, 256)):
        table = generate_mixture(row_count, column_count, k, 1.0, data_seed)
        points, centers = make_points(table, tiled=True), table[:k].astype(np.float64)
        gflops = _measure_gflops(
            lambda p=points, c=centers: assign_rows(p, c, ThreadPool()), table.size * k
        )
        rows.append(
            [f"{row_count:,} x {column_count}, k {k}", f"{gflops:.0f}", f"{gflops / sgemm:.0%}"]
        )
    print_table(f"kernel: sgemm runs at {sgemm:.0f} GFLOP/s", ["", "GFLOP/s", "of sgemm"], rows)
