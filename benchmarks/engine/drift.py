"""The false alarm rate of `data_drift`, by training size, column count and batch size."""

from benchmarks.timing import print_table
from harness.false_alarms import measure_false_alarm_rate

_TRIAL_COUNT, _BATCH_SIZES = 1000, (1, 20, 300, 5000)
# The training row count, and the number of groups of five columns.
_SHAPES = ((30, 1), (300, 1), (300, 10), (20_000, 1))


def run_benchmark(_client, _seeds, data_seed):
    rows = []
    for row_count, group_count in _SHAPES:
        rates = (
            measure_false_alarm_rate(row_count, size, group_count, _TRIAL_COUNT, data_seed)
            for size in _BATCH_SIZES
        )
        rows.append([f"{row_count:,} x {5 * group_count}", *(f"{rate:.1%}" for rate in rates)])
    header = ["training table", *(f"batch of {size:,}" for size in _BATCH_SIZES)]
    print_table("drift: fraction of batches with a false alarm", header, rows)
