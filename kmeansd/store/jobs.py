"""The API's side of stored jobs. `tasks` has the workers' side."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import orjson

from kmeansd.errors import NotFoundError, quote
from kmeansd.progress import DurationEstimate
from kmeansd.schemas.common import JobWarning, Page, Problem
from kmeansd.schemas.jobs import Job, Progress, View
from kmeansd.schemas.serialization import summarize_spec, to_json
from kmeansd.schemas.specs import Spec
from kmeansd.schemas.webhooks import Delivery
from kmeansd.store.blobs import ByteStream, concatenate_streams, open_blob
from kmeansd.store.connection import Connection
from kmeansd.store.idempotency import IdempotencyKey
from kmeansd.store.keys import DURATION_ESTIMATE_FIELD, FULL_SPEC_BLOB, get_object_key
from kmeansd.store.schedules import ScheduleRun
from kmeansd.store.serialization import (
    Fields,
    decode_text,
    decode_time,
    encode_blob,
    encode_time,
    generate_id,
    to_milliseconds,
)
from kmeansd.store.versioned_objects import StagedObject

_JSON_FIELDS = ("warnings", "error")
_TEXT_FIELDS = ("kind", "status", "dataset", "model", "schedule")
_TIME_FIELDS = ("scheduled_for", "created_at", "started_at", "ended_at", "expires_at")
_PROGRESS_FIELDS = ("status", DURATION_ESTIMATE_FIELD, "done", "progress")
_WEBHOOK_FIELDS = tuple(f"webhook_{name}" for name in Delivery.model_fields)
_VALUE_FIELDS = ("files", *_JSON_FIELDS, *_TEXT_FIELDS, *_TIME_FIELDS)
_FIELDS = (*_VALUE_FIELDS, *_PROGRESS_FIELDS, *_WEBHOOK_FIELDS)
_SPEC_SUMMARY_FIELD = "spec:summary"
_FIELDS_BY_VIEW = {"full": (*_FIELDS, "spec"), "summary": (*_FIELDS, _SPEC_SUMMARY_FIELD)}
# Stands in for a streamed value during serialization. JSON text cannot contain this byte.
_PLACEHOLDER = b"\0"
_EPOCH, _MILLISECOND = datetime.fromtimestamp(0, UTC), timedelta(milliseconds=1)


class NewJob(NamedTuple):
    """A planned job that is not yet stored."""

    id: str
    spec: Spec
    warnings: list[JobWarning]
    model: str | None  # the id of the model that the job reads
    tasks: Sequence[Mapping[str, range]]
    duration_estimate: DurationEstimate
    queue: str
    result_bytes: int  # reserved in the quota


class JobStore:
    """One tenant's jobs. They hold unparsed JSON, and are valid only as input to `to_json`."""

    def __init__(self, connection: Connection, tenant: str) -> None:
        self._connection, self._tenant = connection, tenant

    def add(
        self,
        job: NewJob,
        dataset: str | StagedObject,
        idempotency: IdempotencyKey | None,
        run: ScheduleRun | None,
    ) -> str | None:
        """Store `job` on `dataset`, and notify the workers.

        Return its id, that of the job which `idempotency` created, or None if `run` is skipped.
        """
        plan = orjson.dumps(job.tasks, lambda indices: (indices.start, indices.stop))
        fields = {
            "plan": plan,
            DURATION_ESTIMATE_FIELD: to_json(list(job.duration_estimate)),
            "warnings": to_json(job.warnings),
        }
        fields |= self._encode_job(job.spec, run)
        staged = dataset if isinstance(dataset, StagedObject) else None
        reply = self._connection.run_script(
            "jobs/submit",
            fields | staged.last_batch if staged else fields,
            tenant=self._tenant,
            id=job.id,
            job_field_count=len(fields),
            dataset=staged.id if staged else dataset,
            staged_field_count=staged.field_count if staged else None,
            model=job.model,
            queue=job.queue,
            task_count=len(job.tasks),
            task_duration=to_milliseconds(job.duration_estimate.first_step_seconds),
            retention=self._retention,
            result_bytes=job.result_bytes,
            quotas=self._connection.quotas,
            max_waiting_jobs=self._connection.settings.max_waiting_jobs,
            idempotency=idempotency and idempotency._asdict(),
            run=run and run.to_script_argument(),
        )
        job_id, message_count = reply or (None, 0)
        if message_count:
            self._connection.notify_workers(job.queue, message_count)
        return decode_text(job_id)

    def add_failed(
        self, spec: Spec, run: ScheduleRun, problem: Problem, idempotency: IdempotencyKey | None
    ) -> str | None:
        """Store `run` of `spec` as failed with `problem`. Return as `add` does."""
        fields = self._encode_job(spec, run) | {"warnings": b"[]", "error": to_json(problem)}
        reply = self._connection.run_script(
            "schedules/fail_run",
            fields,
            tenant=self._tenant,
            id=generate_id("job_"),
            run=run.to_script_argument(),
            idempotency=idempotency and idempotency._asdict(),
        )
        return decode_text(reply)

    def get(self, job_id: str, view: View | None) -> Job:
        """Return the job `job_id` in `view`. None is the summary view without the result."""
        fields, spec, result = self._open_job(job_id, view)
        return self._decode_job(job_id, fields, spec.read(), result.read())

    def stream_json(self, job_id: str, view: View) -> tuple[str, ByteStream]:
        """Return the status and the JSON of the job `job_id` in `view`, without loading it all."""
        fields, spec, result = self._open_job(job_id, view)
        job = self._decode_job(job_id, fields, _PLACEHOLDER, _PLACEHOLDER)
        head, middle, tail = map(ByteStream.from_bytes, to_json(job).split(_PLACEHOLDER))
        return job.status, concatenate_streams(head, spec, middle, result, tail)

    def get_progress(self, job_id: str) -> Progress:
        """Return the status and progress of the job `job_id`."""
        fields = self._read_fields(job_id, _PROGRESS_FIELDS)
        return Progress(status=fields["status"].decode(), progress=_compute_progress(fields))

    def list_page(
        self,
        filters: Mapping[str, str],
        limit: int,
        after: str | None,
        created_after: datetime | None = None,
        created_before: datetime | None = None,
    ) -> Page[Job]:
        """Return up to `limit` jobs from `after` that match `filters`: schedule, status, kind.

        `created_after` and `created_before` are exclusive bounds.
        """
        min_order, items = 0, list[Job]()
        if created_after:
            if not (order := self._find_order((created_after - _EPOCH) // _MILLISECOND + 1)):
                return Page[Job].model_construct(items=items, next=None)
            min_order = int(order)
        if created_before:
            ceiling = -((_EPOCH - created_before) // _MILLISECOND)
            after = min(filter(None, [after, self._find_order(ceiling)]), key=int, default=None)
        # Scan the index that is likely to be smallest.
        field = next((name for name in ("schedule", "status", "kind") if name in filters), None)
        index = f"jobs:{field}:{filters[field]}" if field else "jobs"
        while len(items) < limit:
            page, after = self._connection.read_page(
                self._tenant,
                index,
                _FIELDS_BY_VIEW["summary"],
                limit - len(items),
                after,
                min_order,
            )
            for job_id, fields in page:
                if all(decode_text(fields[name]) == value for name, value in filters.items()):
                    with suppress(NotFoundError):
                        spec = self._read_spec_summary(job_id, fields)
                        items.append(self._decode_job(job_id, fields, spec, b"null"))
            if after is None:
                break
        return Page[Job].model_construct(items=items, next=after)

    def cancel(self, job_id: str) -> None:
        """Cancel the job `job_id` if it is unfinished."""
        self._connection.run_script("jobs/cancel", tenant=self._tenant, id=_validate_id(job_id))

    def delete(self, job_id: str) -> None:
        """Stop and delete the job `job_id`."""
        if not self._connection.run_script(
            "jobs/delete", tenant=self._tenant, id=_validate_id(job_id)
        ):
            raise _build_not_found_error(job_id)

    @property
    def _retention(self) -> int:
        return to_milliseconds(self._connection.settings.retention_seconds)

    def _encode_job(self, spec: Spec, run: ScheduleRun | None) -> Fields:
        summary = summarize_spec(full := to_json(spec))
        fields = {"kind": spec.kind, _SPEC_SUMMARY_FIELD: summary, "retention": self._retention}
        fields |= {"spec": full} if summary == full else encode_blob(FULL_SPEC_BLOB, full)
        if spec.webhook:
            fields |= {"webhook": spec.webhook.url, "webhook_status": "pending"}
        if run:
            fields |= {"schedule": run.name, "scheduled_for": encode_time(run.scheduled_for)}
        return fields

    def _find_order(self, milliseconds: int) -> str | None:
        """Return the sequence number of the first job created at or after `milliseconds`."""
        arguments = {"tenant": self._tenant, "time": milliseconds}
        return decode_text(self._connection.run_script("jobs/find_order", **arguments))

    def _open_job(self, job_id: str, view: View | None) -> tuple[Fields, ByteStream, ByteStream]:
        """Return the fields of the job `job_id`, and the JSON of its spec and its result."""
        client, key = self._connection.redis, self._get_key(job_id)
        fields = self._read_fields(job_id, _FIELDS_BY_VIEW[view or "summary"])
        if view != "full":
            spec = ByteStream.from_bytes(self._read_spec_summary(job_id, fields))
        elif fields["spec"]:
            spec = ByteStream.from_bytes(fields["spec"])
        else:
            spec = open_blob(client, key, FULL_SPEC_BLOB)
        if view and fields["status"] == b"succeeded":
            return fields, spec, open_blob(client, key, f"result:{view}")
        return fields, spec, ByteStream.from_bytes(b"null")

    def _read_spec_summary(self, job_id: str, fields: Fields) -> bytes:
        # Release 0.1.0 stored no summary.
        summary: bytes | None = fields[_SPEC_SUMMARY_FIELD]
        return summary or summarize_spec(self._read_fields(job_id, ("status", "spec"))["spec"])

    def _decode_job(self, job_id: str, fields: Fields, spec: bytes, result: bytes) -> Job:
        raw_json: Fields = {name: fields[name] for name in _JSON_FIELDS}
        raw_json |= {"spec": spec, "result": result}
        values: Fields = {name: text and orjson.Fragment(text) for name, text in raw_json.items()}
        values |= {name: decode_time(fields[name]) for name in _TIME_FIELDS}
        values |= {name: decode_text(fields[name]) for name in _TEXT_FIELDS}
        path = f"{self._connection.settings.root_path}/v1/jobs/{job_id}/files"
        return Job.model_construct(
            id=job_id,
            progress=_compute_progress(fields),
            webhook=fields["webhook_status"] and _decode_delivery(fields),
            files={name: f"{path}/{name}" for name in orjson.loads(fields["files"] or b"[]")},
            **values,
        )

    def _read_fields(self, job_id: str, names: tuple[str, ...]) -> Fields:
        fields = self._connection.read_fields(self._get_key(job_id), names)
        if fields["status"] is None:
            raise _build_not_found_error(job_id)
        return fields

    def _get_key(self, job_id: str) -> str:
        return get_object_key(self._tenant, _validate_id(job_id))


def _compute_progress(fields: Fields) -> float:
    if fields["status"] == b"succeeded":
        return 1.0
    progress = float(fields["progress"] or 0)
    if stored_estimate := fields[DURATION_ESTIMATE_FIELD]:
        estimate = DurationEstimate(*orjson.loads(stored_estimate))
        return max(progress, estimate.estimate_progress(int(fields["done"])))
    return progress


def _decode_delivery(fields: Fields) -> Delivery:
    return Delivery(
        status=fields["webhook_status"].decode(),
        attempts=int(fields["webhook_attempts"] or 0),
        error=decode_text(fields["webhook_error"]),
        next_attempt_at=decode_time(fields["webhook_next_attempt_at"]),
    )


def is_job_id(text: str) -> bool:
    """Return whether `text` has the form of a job id."""
    return bool(re.fullmatch(r"job_[0-9a-f]{1,64}", text))


def _validate_id(job_id: str) -> str:
    """Return `job_id` if it is safe to use in a key."""
    if not is_job_id(job_id):
        raise _build_not_found_error(job_id)
    return job_id


def _build_not_found_error(job_id: str) -> NotFoundError:
    return NotFoundError(
        f"There is no job {quote(job_id)}. It may have expired; GET /v1/jobs lists the others."
    )
