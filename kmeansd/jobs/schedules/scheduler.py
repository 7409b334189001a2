"""Storing schedules, and creating their jobs."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

import orjson
import redis

from kmeansd.datasets.source import open_source
from kmeansd.errors import (
    FieldError,
    InputError,
    InvalidRequestError,
    KmeansdError,
    NotFoundError,
    StoreFullError,
    StoreUnavailableError,
    UnknownDatasetError,
    UnknownModelError,
)
from kmeansd.jobs.planning import open_stored_source, plan_job
from kmeansd.jobs.schedules.cron import get_adjacent_fire_times, get_first_fire_time
from kmeansd.jobs.submission import add_job, read_job_data, read_spec
from kmeansd.jobs.webhooks.ssrf_guard import check_webhook
from kmeansd.readers.json_batches import parse_json
from kmeansd.schemas.common import JobWarning
from kmeansd.schemas.datasets import ReadOptions
from kmeansd.schemas.jobs import JobSpec
from kmeansd.schemas.problems import to_problem
from kmeansd.schemas.schedules import Schedule, ScheduleRequest, Timing
from kmeansd.schemas.serialization import to_json
from kmeansd.schemas.validation import build_invalid_request_error, validate
from kmeansd.store.connection import Connection
from kmeansd.store.failed_runs import log_failed_run
from kmeansd.store.idempotency import IdempotencyKey, find_original_id, hash_request
from kmeansd.store.jobs import JobStore
from kmeansd.store.schedules import ScheduleRun, ScheduleStore

# Ignored in requests, so that a response can be edited and sent back.
_RESPONSE_ONLY_KEYS = Schedule.model_fields.keys() - ScheduleRequest.model_fields.keys()


def store_schedule(
    connection: Connection, tenant: str, name: str, text: bytes, now: datetime | None = None
) -> tuple[bool, bytes]:
    """Store the JSON `text` as the schedule `name`. Return whether it is new, and its JSON."""
    body = parse_json(text, "The schedule", connection.settings)
    if not isinstance(body, dict):
        raise InvalidRequestError(
            'A schedule is a JSON object, such as {"cron": "@daily", "job": SPEC}.'
        )
    ignored_keys = {"job", *_RESPONSE_ONLY_KEYS}
    timing = validate(Timing, {key: body[key] for key in body if key not in ignored_keys})
    fire_time = get_first_fire_time(timing, now or connection.get_time())
    if "job" not in body:
        raise build_invalid_request_error(
            [FieldError("/job", "'job' is required: the spec to run.")]
        )
    with _prefix_error_pointers():
        warnings = _validate_job(connection, tenant, read_spec(body["job"]))
    schedules = ScheduleStore(connection, tenant)
    spec = orjson.dumps(body["job"])
    created = schedules.put(name, timing, spec, warnings, None if timing.paused else fire_time)
    return created, to_json(schedules.get(name))


def run_schedule(
    connection: Connection, tenant: str, name: str, idempotency_key: str | None = None
) -> str:
    """Run the schedule `name` now, once for `idempotency_key`. Return the job's id."""
    idempotency = hash_request(idempotency_key, "schedule ", name)
    if original_id := find_original_id(connection, tenant, idempotency):
        return original_id
    job_id = _start_run(connection, tenant, ScheduleRun(name, connection.get_time()), idempotency)
    assert job_id, "only a timed schedule run can be skipped"
    return job_id


def fire_schedule(connection: Connection, tenant: str, name: str, now: datetime) -> str | None:
    """Start the job for `name`'s latest fire time up to `now`. One concurrent caller succeeds."""
    try:
        timing, revision, due = ScheduleStore(connection, tenant).get_state(name)
        if due is None or due > now:
            return None
        latest, next_time = get_adjacent_fire_times(timing, due, now)
        return _start_run(connection, tenant, ScheduleRun(name, latest, revision, next_time))
    except NotFoundError:
        return None


def _start_run(
    connection: Connection, tenant: str, run: ScheduleRun, idempotency: IdempotencyKey | None = None
) -> str | None:
    spec = read_spec(orjson.loads(ScheduleStore(connection, tenant).read_spec(run.name)))
    try:
        parsed = read_job_data(connection, tenant, spec, None, ReadOptions())
        return add_job(connection, tenant, spec, parsed, idempotency, run)
    except StoreUnavailableError:
        raise
    except (KmeansdError, redis.OutOfMemoryError) as error:
        problem = to_problem(error if isinstance(error, KmeansdError) else StoreFullError())
        if job_id := JobStore(connection, tenant).add_failed(spec, run, problem, idempotency):
            log_failed_run(tenant, job_id, run.name, problem)
        return job_id


def _validate_job(connection: Connection, tenant: str, spec: JobSpec) -> list[JobWarning]:
    """Reject `spec` if a run would, except for a dataset or model that does not exist yet."""
    check_webhook(spec, tenant, connection.settings)
    try:
        if parsed := read_job_data(connection, tenant, spec, None, ReadOptions()):
            source = open_source("", parsed.description, parsed.read)
        else:
            source = open_stored_source(connection, tenant, spec.dataset or "")
        plan_job(connection, tenant, spec, source)
    except (UnknownDatasetError, UnknownModelError) as error:
        detail = f"{error.detail} Runs will fail until it exists."
        return [JobWarning(code=error.code, detail=detail)]
    return []


@contextmanager
def _prefix_error_pointers() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        error.faults = [FieldError(f"/job{pointer}", detail) for pointer, detail in error.faults]
        raise
