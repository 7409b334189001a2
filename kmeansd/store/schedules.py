"""Stored schedules."""

from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

import orjson

from kmeansd.errors import NotFoundError, quote
from kmeansd.schemas.common import JobWarning, Page, is_valid_name
from kmeansd.schemas.schedules import Schedule, Timing
from kmeansd.schemas.serialization import summarize_spec, to_json
from kmeansd.store.connection import Connection
from kmeansd.store.keys import FIRE_TIMES_KEY, REVISION_FIELD, get_object_key
from kmeansd.store.serialization import Fields, decode_text, decode_time, encode_blob, encode_time

_SPEC_SUMMARY_FIELD = "job:summary"
_FIELDS = ("timing", "warnings", "created_at", "next_run_at", "last_job", _SPEC_SUMMARY_FIELD)
_PREFIX = "schedule:"
_MAX_DUE_COUNT = 100


class ScheduleRun(NamedTuple):
    """One run of a schedule, timed or manual."""

    name: str
    scheduled_for: datetime
    # Only for a timed run: the revision that fences out other processes, and the next fire time.
    revision: int | None = None
    next_fire_time: datetime | None = None

    def to_script_argument(self) -> Fields:
        """Return the run as lua/lib/schedules.lua expects it."""
        next_time = encode_time(self.next_fire_time)
        values = {"name": self.name, "revision": self.revision, "next_fire_time": next_time}
        return {name: value for name, value in values.items() if value is not None}


class ScheduleState(NamedTuple):
    """The fields that determine when a schedule fires."""

    timing: Timing
    revision: int
    next_run_at: datetime | None


def find_due_schedules(connection: Connection, now: datetime) -> list[tuple[str, str]]:
    """Return the tenant and name of schedules that are due at `now`, earliest first."""
    due = connection.redis.zrangebyscore(
        FIRE_TIMES_KEY, "-inf", encode_time(now), 0, _MAX_DUE_COUNT
    )
    return [(tenant, name) for tenant, name in (entry.decode().split() for entry in due)]


class ScheduleStore:
    """One tenant's schedules. They hold unparsed JSON, and are valid only as input to `to_json`."""

    def __init__(self, connection: Connection, tenant: str) -> None:
        self._connection, self._tenant = connection, tenant

    def put(
        self,
        name: str,
        timing: Timing,
        spec: bytes,
        warnings: list[JobWarning],
        first_fire_time: datetime | None,
    ) -> bool:
        """Store the schedule `name` that runs `spec` on `timing`. Return whether it is new."""
        fields = {"timing": to_json(timing), "warnings": to_json(warnings)}
        fields |= {_SPEC_SUMMARY_FIELD: summarize_spec(spec), **encode_blob("job", spec)}
        arguments = {"tenant": self._tenant, "name": name, "quotas": self._connection.quotas}
        arguments["next_fire_time"] = encode_time(first_fire_time)
        return bool(self._connection.run_script("schedules/put", fields, **arguments))

    def get(self, name: str) -> Schedule:
        """Return the schedule `name`."""
        return self._build_schedule(name, self._read_fields(name, _FIELDS), self.read_spec(name))

    def get_state(self, name: str) -> ScheduleState:
        """Return the timing state of the schedule `name`."""
        fields = self._read_fields(name, ("timing", REVISION_FIELD, "next_run_at"))
        timing, revision, next_run_at = fields.values()
        return ScheduleState(
            Timing.model_validate_json(timing), int(revision), decode_time(next_run_at)
        )

    def read_spec(self, name: str) -> bytes:
        """Return the job spec of the schedule `name`, as JSON."""
        self._read_fields(name, ("timing",))
        return b"".join(self._connection.read_blob(self._get_key(name), "job"))

    def list_page(self, limit: int, after: str | None) -> Page[Schedule]:
        """Return up to `limit` schedules from the cursor `after`, newest first, without rows."""
        page, cursor = self._connection.read_page(self._tenant, "schedules", _FIELDS, limit, after)
        items = []
        for object_id, fields in page:
            name = object_id.removeprefix(_PREFIX)
            with suppress(NotFoundError):
                # Release 0.1.0 stored no summary.
                spec = fields[_SPEC_SUMMARY_FIELD] or summarize_spec(self.read_spec(name))
                items.append(self._build_schedule(name, fields, spec))
        return Page[Schedule].model_construct(items=items, next=cursor)

    def delete(self, name: str) -> None:
        """Delete the schedule `name`."""
        if not (
            is_valid_name(name)
            and self._connection.run_script("schedules/delete", tenant=self._tenant, name=name)
        ):
            raise _build_not_found_error(name)

    def _build_schedule(self, name: str, fields: Fields, spec: bytes) -> Schedule:
        values: Fields = {
            "job": orjson.Fragment(spec),
            "warnings": orjson.Fragment(fields["warnings"]),
            "last_job": decode_text(fields["last_job"]),
            **{time: decode_time(fields[time]) for time in ("created_at", "next_run_at")},
        }
        return Schedule.model_construct(name=name, **orjson.loads(fields["timing"]), **values)

    def _read_fields(self, name: str, names: tuple[str, ...]) -> Fields:
        fields = self._connection.read_fields(self._get_key(name), names)
        if fields["timing"] is None:
            raise _build_not_found_error(name)
        return fields

    def _get_key(self, name: str) -> str:
        if not is_valid_name(name):
            raise _build_not_found_error(name)
        return get_object_key(self._tenant, _PREFIX + name)


def _build_not_found_error(name: str) -> NotFoundError:
    return NotFoundError(f"There is no schedule {quote(name)}. GET /v1/schedules lists them.")
