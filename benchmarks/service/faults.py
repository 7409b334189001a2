"""The long fault injection run: 200 mixed jobs while processes are killed and suspended."""

import tempfile

from benchmarks.timing import print_table
from harness.fault_injection import remove_saved_model, run_with_faults

_JOB_COUNT = 200


def run_benchmark(_client, _seeds, data_seed):
    with tempfile.TemporaryDirectory() as directory:
        report = run_with_faults(directory, _JOB_COUNT, data_seed)
    equal_count = sum(
        remove_saved_model(job["result"] or {}) == remove_saved_model(expected)
        for job, expected in zip(report.jobs, report.expected_results, strict=True)
    )
    save_count = sum(bool(job["spec"].get("save_as")) for job in report.jobs)
    rows = [
        *([fault.name, count] for fault, count in report.fault_counts.items()),
        ["tasks whose process was killed or suspended", report.lost_task_count],
        ["task retries", report.retry_count],
        ["jobs stored", report.stored_job_count],
        ["jobs that succeeded", sum(job["status"] == "succeeded" for job in report.jobs)],
        ["results equal to the fault-free ones", equal_count],
        [f"models saved, of {save_count}", report.saved_model_count],
    ]
    print_table(f"faults: {_JOB_COUNT} mixed jobs", ["", "count"], rows)
