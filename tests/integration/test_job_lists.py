"""The job list's time filters and the summaries of specs, on a real Redis."""

import itertools
import json
from datetime import UTC, datetime, timedelta

from kmeansd.jobs.submission import submit_job
from kmeansd.schemas.datasets import ReadOptions
from kmeansd.schemas.serialization import to_json
from kmeansd.store.jobs import JobStore
from tests.steps import ROWS, get_job, run_next_task, submit_test_job

START, MILLISECOND = datetime(2027, 1, 1, tzinfo=UTC), timedelta(milliseconds=1)
EVALUATE_SPEC = {"kind": "evaluate", "data": ROWS, "labels": ["a", "a", "b", "b"]}


def submit_jobs_at(connection, offsets):
    """Submit a job at each of `offsets`, in milliseconds from `START`. Return their times by id."""
    times = {submit_test_job(connection): START + offset * MILLISECOND for offset in offsets}
    for job_id, time in times.items():
        connection.redis.hset(f"kmeansd:t:t:{job_id}", "created_at", round(time.timestamp() * 1000))
    return times


def submit_evaluation(connection):
    return submit_job(connection, "t", to_json(EVALUATE_SPEC), None, ReadOptions(), None)


def list_all_ids(jobs, filters, *bounds):
    job_ids, cursor = [], None
    while True:
        page = jobs.list_page(filters, 2, cursor, *bounds)
        job_ids += [job.id for job in page.items]
        if (cursor := page.next) is None:
            return job_ids


def test_time_filters_are_exclusive_and_combine_with_status_and_pages(connect):
    connection = connect()
    times, jobs = submit_jobs_at(connection, [0, 1, 1, 1, 2, 5, 5, 9]), JobStore(connection, "t")
    canceled = list(times)[::2]
    for job_id in canceled:
        jobs.cancel(job_id)
    bounds = [None, *(START + offset * MILLISECOND for offset in (-1, 0, 0.5, 1, 1.5, 5, 9, 10))]

    for after, before in itertools.product(bounds, bounds):
        expected = [
            job_id
            for job_id, time in reversed(times.items())
            if (after is None or time > after) and (before is None or time < before)
        ]
        assert list_all_ids(jobs, {}, after, before) == expected
        expected = [job_id for job_id in expected if job_id in canceled]
        assert list_all_ids(jobs, {"status": "canceled"}, after, before) == expected


def test_time_filters_do_not_scan_the_jobs(connect):
    connection = connect()
    job_ids = list(submit_jobs_at(connection, range(256)))
    connection.redis.config_resetstat()

    page = JobStore(connection, "t").list_page(
        {}, 50, None, START + 99 * MILLISECOND, START + 101 * MILLISECOND
    )

    assert [job.id for job in page.items] == [job_ids[100]]
    assert sum(entry["calls"] for entry in connection.redis.info("commandstats").values()) < 64


def test_canceled_job_keeps_its_full_spec(connect):
    connection = connect()
    job_id = submit_evaluation(connection)

    JobStore(connection, "t").cancel(job_id)

    assert get_job(connection, job_id)["spec"]["labels"] == EVALUATE_SPEC["labels"]


def test_spec_in_the_released_layout_runs_and_is_summarized(connect):
    connection = connect()
    job_id = submit_evaluation(connection)
    key, spec = f"kmeansd:t:t:{job_id}", get_job(connection, job_id)["spec"]
    assert connection.redis.hdel(key, "spec:summary", "spec:full", "spec:full#1") == 3
    connection.redis.hset(key, "spec", json.dumps(spec))

    run_next_task(connection)

    (listed,) = json.loads(to_json(JobStore(connection, "t").list_page({}, 9, None)))["items"]
    assert (listed["status"], listed["spec"]) == ("succeeded", spec | {"labels": []})
    assert get_job(connection, job_id)["spec"] == spec
