"""A short fault injection run. `scripts/benchmark faults` runs the long one."""

from harness.fault_injection import Fault, remove_saved_model, run_with_faults


def test_every_accepted_job_completes_once_with_the_fault_free_result(tmp_path):
    report = run_with_faults(tmp_path, job_count=24, seed=0)

    assert set(report.fault_counts) == set(Fault)
    assert report.retry_count >= report.lost_task_count >= 3
    assert [job["status"] for job in report.jobs] == ["succeeded"] * 24
    for job, expected in zip(report.jobs, report.expected_results, strict=True):
        assert remove_saved_model(job["result"]) == remove_saved_model(expected)
    assert (report.stored_job_count, report.saved_model_count) == (24, 3)
