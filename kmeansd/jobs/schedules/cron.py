"""Fire times of cron and interval schedules."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import count, takewhile
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from kmeansd.errors import FieldError, quote, suggest_name
from kmeansd.schemas.schedules import Timing
from kmeansd.schemas.validation import build_invalid_request_error

_MACROS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


def get_first_fire_time(timing: Timing, now: datetime) -> datetime:
    """Validate `timing`, and return its first fire time after `now`."""
    if (timing.cron is None) == (timing.every_seconds is None):
        raise build_invalid_request_error(
            [FieldError("/cron", "Give exactly one of 'cron' and 'every_seconds'.")]
        )
    if timing.timezone != "UTC" and timing.timezone not in (timezones := available_timezones()):
        remedy = suggest_name(timing.timezone, sorted(timezones))
        raise build_invalid_request_error(
            [FieldError("/timezone", f"{quote(timing.timezone)} is not a time zone. {remedy}")]
        )
    if timing.every_seconds:
        return now + timedelta(seconds=timing.every_seconds)
    try:
        return next(_iterate_cron_times(timing, now))
    except (CronSimError, ValueError, StopIteration) as error:
        detail = (
            f"'cron' cannot be {quote(timing.cron)}: {str(error).lower() or 'it matches no date'}. "
            f"Write five fields, as in '30 2 * * MON-FRI', or one of {', '.join(_MACROS)}."
        )
        raise build_invalid_request_error([FieldError("/cron", detail)]) from None


def get_adjacent_fire_times(
    timing: Timing, due: datetime, now: datetime
) -> tuple[datetime, datetime | None]:
    """Return the latest fire time up to `now`, and the next. `due` is one at or before `now`."""
    if timing.every_seconds:
        period = timedelta(seconds=timing.every_seconds)
        latest = due + (now - due) // period * period
        return latest, latest + period
    # An exponentially growing window avoids listing every fire time of a long downtime.
    for hours in (8**power for power in count()):
        since = max(due, now - timedelta(hours=hours))
        missed = list(takewhile(lambda time: time <= now, _iterate_cron_times(timing, since)))
        if missed or since == due:
            break
    return max(missed, default=due), next(_iterate_cron_times(timing, now), None)


def _iterate_cron_times(timing: Timing, after: datetime) -> Iterator[datetime]:
    expression = _MACROS.get((timing.cron or "").strip().lower(), timing.cron or "")
    if len(expression.split()) != 5:
        raise CronSimError("Wrong number of fields")
    zone = UTC if timing.timezone == "UTC" else ZoneInfo(timing.timezone)
    times = (time.astimezone(UTC) for time in CronSim(expression, after.astimezone(zone)))
    # During a repeated DST hour, cronsim yields the times of its first occurrence again.
    return (time for time in times if time > after)
