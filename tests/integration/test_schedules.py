"""Schedule firing, with an injected clock."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from kmeansd.errors import InputError
from kmeansd.jobs.schedules.scheduler import fire_schedule, run_schedule, store_schedule
from kmeansd.schemas.serialization import to_json
from kmeansd.store.datasets import DatasetStore
from kmeansd.store.jobs import JobStore
from kmeansd.store.schedules import ScheduleStore, find_due_schedules
from tests.steps import (
    ROWS,
    get_job,
    list_tenant_keys,
    run_next_task,
    submit_test_job,
    upload_test_table,
)

SPEC = {"kind": "kmeans", "k": 2, "dataset": "rows"}
MINUTE = timedelta(minutes=1)


def parse_utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


@pytest.fixture
def connection(connect):
    connection = connect()
    upload_test_table(connection, "rows")
    return connection


def put_schedule(connection, now="2030-01-01 00:00", **body):
    text = json.dumps({"job": SPEC, **body}).encode()
    return json.loads(store_schedule(connection, "t", "s", text, parse_utc(now))[1])


def run_due_schedules(connection, now):
    """Run one scheduler iteration at `now`, and return the jobs that it created."""
    now = parse_utc(now) if isinstance(now, str) else now
    job_ids = [fire_schedule(connection, *due, now) for due in find_due_schedules(connection, now)]
    return [get_job(connection, job_id) for job_id in job_ids if job_id]


def collect_fire_times(connection, start, hours):
    """Return the UTC fire times during `hours` from `start`, polling every ten minutes."""
    times = []
    for step in range(6 * hours):
        for job in run_due_schedules(connection, parse_utc(start) + 10 * step * MINUTE):
            JobStore(connection, "t").cancel(job["id"])
            times.append(job["scheduled_for"][8:16])
    return times


@pytest.mark.parametrize(
    ("cron", "start", "hours", "expected"),
    [
        # Berlin's clocks skip from 02:00 to 03:00 on 31 March 2030, at 01:00 UTC,
        ("30 2 * * *", "2030-03-30 00:05", 72, ["30T01:30", "31T01:00", "01T00:30"]),
        ("0,30 2 * * *", "2030-03-31 00:05", 6, ["31T01:00"]),
        ("@hourly", "2030-03-30 23:55", 3, ["31T00:00", "31T01:00", "31T02:00"]),
        # and run from 02:00 to 03:00 twice on 27 October, from 00:00 UTC.
        ("30 2 * * *", "2030-10-26 00:05", 72, ["26T00:30", "27T00:30", "28T01:30"]),
        ("30 2 * * *", "2030-10-27 01:05", 25, ["28T01:30"]),
        ("30 * * * *", "2030-10-26 23:55", 3, ["27T00:30", "27T01:30", "27T02:30"]),
    ],
)
def test_dst_transition_neither_skips_nor_duplicates_run(connection, cron, start, hours, expected):
    put_schedule(connection, start, cron=cron, timezone="Europe/Berlin")

    assert collect_fire_times(connection, start, hours) == expected


@pytest.mark.parametrize(
    ("timing", "latest", "next_time"),
    [
        ({"cron": "* * * * *"}, "2033-05-06T07:08:00Z", "2033-05-06T07:09:00Z"),
        ({"cron": "@monthly"}, "2033-05-01T00:00:00Z", "2033-06-01T00:00:00Z"),
        ({"every_seconds": 3600}, "2033-05-06T07:00:00Z", "2033-05-06T08:00:00Z"),
    ],
)
def test_only_latest_missed_fire_time_runs_after_downtime(connection, timing, latest, next_time):
    put_schedule(connection, **timing)

    (job,) = run_due_schedules(connection, "2033-05-06 07:08:09")

    run_next_task(connection)
    assert (job["schedule"], job["scheduled_for"]) == ("s", latest)
    assert run_due_schedules(connection, "2033-05-06 07:08:10") == []
    stored = json.loads(to_json(ScheduleStore(connection, "t").get("s")))
    assert (stored["next_run_at"], stored["last_job"]) == (next_time, job["id"])


def test_fire_time_is_skipped_while_last_job_is_unfinished(connection):
    put_schedule(connection, every_seconds=60)
    assert len(run_due_schedules(connection, "2030-01-01 00:01")) == 1

    assert run_due_schedules(connection, "2030-01-01 00:02") == []
    run_next_task(connection)

    assert run_due_schedules(connection, "2030-01-01 00:02:30") == []
    assert len(run_due_schedules(connection, "2030-01-01 00:03")) == 1


@pytest.mark.parametrize(
    "spec", [SPEC, {"kind": "kmeans", "k": 2, "data": ROWS}, SPEC | {"dataset": "none"}]
)
def test_concurrent_schedulers_create_one_job(connection, spec):
    put_schedule(connection, every_seconds=60, job=spec)

    with ThreadPoolExecutor(8) as pool:
        job_lists = pool.map(run_due_schedules, [connection] * 8, ["2030-01-01 00:01"] * 8)
        jobs = [job for job_list in job_lists for job in job_list]

    assert len(jobs) == len(JobStore(connection, "t").list_page({}, 9, None).items) == 1
    dataset_count = sum(key.startswith("ds_") for key in list_tenant_keys(connection))
    assert dataset_count == (2 if "data" in spec else 1)


def test_each_run_resolves_names_and_records_start_failure(connection):
    put_schedule(connection, every_seconds=60)
    newer = upload_test_table(connection, "rows").id
    (first,) = run_due_schedules(connection, "2030-01-01 00:01")
    run_next_task(connection)
    DatasetStore(connection, "t").delete("rows")

    (second,) = run_due_schedules(connection, "2030-01-01 00:02")

    assert first["dataset"] == newer
    assert (second["status"], second["error"]["code"]) == ("failed", "unknown_dataset")
    assert "'rows'" in second["error"]["detail"]
    listed = (
        JobStore(connection, "t").list_page({"schedule": "s", "status": "failed"}, 9, None).items
    )
    assert [job.id for job in listed] == [second["id"]]


def test_run_over_limit_is_stored_as_failed_job(connection, connect):
    put_schedule(connection, every_seconds=60)
    submit_test_job(connection)

    (waiting,) = run_due_schedules(connect(max_waiting_jobs=1), "2030-01-01 00:01")
    (full,) = run_due_schedules(connect(store_quota_bytes=1), "2030-01-01 00:02")

    assert (waiting["error"]["code"], full["error"]["code"]) == ("too_many_jobs", "store_full")


def test_unchanged_timing_keeps_next_fire_time(connection):
    put_schedule(connection, every_seconds=3600)

    stored = put_schedule(connection, "2030-01-01 00:50", every_seconds=3600, job=SPEC | {"k": 3})

    assert stored["next_run_at"] == "2030-01-01T01:00:00Z"
    assert run_due_schedules(connection, "2030-01-01 01:00")[0]["spec"]["k"] == 3


def test_paused_schedule_runs_only_manually_and_resumes_from_now(connection):
    put_schedule(connection, cron="@hourly")

    assert put_schedule(connection, cron="@hourly", paused=True)["next_run_at"] is None
    assert run_due_schedules(connection, "2030-01-02 00:00") == []
    assert get_job(connection, run_schedule(connection, "t", "s"))["schedule"] == "s"
    assert (
        put_schedule(connection, "2030-01-03 00:10", cron="@hourly")["next_run_at"]
        == "2030-01-03T01:00:00Z"
    )


def test_deleted_schedule_leaves_no_fire_time_or_key(connection):
    before = list_tenant_keys(connection)
    put_schedule(connection, cron="@daily")

    ScheduleStore(connection, "t").delete("s")

    assert find_due_schedules(connection, parse_utc("2040-01-01")) == []
    assert list_tenant_keys(connection) == before


def test_schedule_may_precede_its_dataset(connection):
    stored = put_schedule(connection, cron="@daily", job=SPEC | {"dataset": "later"})

    assert [warning["code"] for warning in stored["warnings"]] == ["unknown_dataset"]
    assert put_schedule(connection, **stored)["job"] == stored["job"]


@pytest.mark.parametrize(
    ("body", "pointer", "phrase"),
    [
        ({}, "/cron", "exactly one"),
        ({"cron": "@daily", "every_seconds": 9}, "/cron", "exactly one"),
        ({"cron": "* * * * * *"}, "/cron", "five fields"),
        ({"cron": "61 * * * *"}, "/cron", "bad minute"),
        ({"cron": "0 0 30 2 *"}, "/cron", "bad day-of-month"),
        ({"cron": "@reboot"}, "/cron", "@daily"),
        ({"cron": "\u00b2 * * * *"}, "/cron", "five fields"),
        ({"cron": "@daily", "timezone": "Europe/Berlim"}, "/timezone", "'Europe/Berlin'?"),
        ({"cron": "@daily", "timezone": "../../etc/passwd"}, "/timezone", "not a time zone"),
        ({"every_seconds": 4}, "/every_seconds", "5"),
        ({"crom": "@daily"}, "/crom", "'cron'?"),
        ({"cron": "@daily", "job": SPEC | {"k": 0}}, "/job/k", "'k'"),
        ({"cron": "@daily", "job": SPEC | {"columns": ["x9"]}}, "/job/columns/0", "'x9'"),
        ({"cron": "@daily", "job": {"kind": "kmeans", "k": 2}}, "/job/dataset", "no table"),
        ({"cron": "@daily", "job": SPEC | {"webhook": {"url": "x"}}}, "/job/webhook/url", "secret"),
    ],
)
def test_invalid_schedule_is_rejected(connection, body, pointer, phrase):
    with pytest.raises(InputError) as raised:
        put_schedule(connection, **body)

    assert raised.value.faults[0].pointer == pointer
    assert phrase in raised.value.detail
    assert ScheduleStore(connection, "t").list_page(9, None).items == []
