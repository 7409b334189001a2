"""The outcomes of 100 nightly refits with slow change and injected faults, at two table sizes."""

from benchmarks.timing import print_table
from harness.nightly_exports import FAULTS, simulate_nights

_ROW_COUNTS, _NIGHT_COUNT, _FAULT_PERIOD = (300, 20_000), 100, 2


def run_benchmark(client, _seeds, data_seed):
    series = [
        simulate_nights(client, row_count, _NIGHT_COUNT, _FAULT_PERIOD, data_seed)
        for row_count in _ROW_COUNTS
    ]
    rows = [
        [label, *(f"{getattr(counts, key)} of {_NIGHT_COUNT}" for counts in series)]
        for label, key in [
            ("clean exports published", "clean_published"),
            ("with the first night's segments", "clean_with_same_segments"),
            ("with `data_drift`", "clean_with_drift_warning"),
        ]
    ]
    for name in FAULTS:
        cells = (f"{item.faults_rejected[name]} of {item.faults_injected[name]}" for item in series)
        rows.append([f"rejected: {name}", *cells])
    print_table("nightly", ["", *(f"{row_count:,} rows" for row_count in _ROW_COUNTS)], rows)
