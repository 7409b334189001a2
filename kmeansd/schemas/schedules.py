"""Schedule requests and responses."""

from datetime import datetime
from typing import Annotated

from pydantic import Field

from kmeansd.schemas.common import JobWarning, RequestModel, ResponseModel
from kmeansd.schemas.jobs import JobSpec


class Timing(RequestModel):
    cron: str | None = Field(None, max_length=500)
    """Five fields, or `@hourly`, `@daily`, `@weekly`, `@monthly` or `@yearly`."""
    timezone: str = "UTC"
    """For `cron`: a name such as `Europe/Berlin`."""
    every_seconds: Annotated[float, Field(ge=5, le=1e9)] | None = None
    """Instead of `cron`. Counted from when the schedule is stored."""
    paused: bool = False


class ScheduleRequest(Timing):
    job: JobSpec
    """Its dataset and model references are resolved at each run."""


class Schedule(ResponseModel):
    name: str
    job: JobSpec
    """The spec as submitted."""
    cron: str | None
    timezone: str
    every_seconds: float | None
    paused: bool
    created_at: datetime
    next_run_at: datetime | None
    """Null while paused."""
    last_job: str | None
    warnings: list[JobWarning]
    """The warnings from when the schedule was stored."""
