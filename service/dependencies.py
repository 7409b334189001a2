"""Route dependencies: the shared backend and the query parameter models."""

from typing import Annotated, Any

from celery import Celery
from fastapi import Depends, Header, Request
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, model_validator

from kmeansd.errors import FieldError, quote, suggest_name
from kmeansd.schemas.common import Name
from kmeansd.schemas.datasets import ReadOptions
from kmeansd.schemas.jobs import Kind, Status, View
from kmeansd.schemas.validation import build_invalid_request_error
from kmeansd.settings import Settings
from kmeansd.store.connection import Connection
from kmeansd.store.job_events import JobEventListener
from kmeansd.store.notifier import WorkerNotifier
from service.process_pool import ProcessPool


class Backend:
    """The resources that all requests of one API process share."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.connection = Connection(settings, WorkerNotifier(settings, Celery))
        self.job_events = JobEventListener(settings)
        self.process_pool = ProcessPool(self.connection)

    def build_location(self, collection: str, ref: str) -> str:
        """Return the path at which callers reach the object `ref` of `collection`."""
        return f"{self.settings.root_path}/v1/{collection}/{ref}"


async def _get_backend(request: Request) -> Backend:
    backend: Backend = request.state.backend
    return backend


BackendDependency = Annotated[Backend, Depends(_get_backend)]


class _Query(BaseModel):
    """Query parameters. As in a spec, an unknown name is rejected, not ignored."""

    model_config = ConfigDict(allow_inf_nan=False, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_names(cls, parameters: dict[str, Any]) -> dict[str, Any]:
        if name := next((name for name in parameters if name not in cls.model_fields), None):
            suggestion = suggest_name(name, cls.model_fields)
            detail = f"{quote(name)} is not a query parameter of this route. {suggestion}"
            raise build_invalid_request_error([FieldError(name[:200], detail)])
        return parameters


async def reject_prediction_query(request: Request) -> None:
    """Raise if `request`, a synchronous prediction, has a query parameter."""
    if (name := next(iter(request.query_params), None)) is not None:
        detail = (
            f"{quote(name)} is not a query parameter of this route, which takes none. To set "
            "read options, send a job of the kind 'predict'."
        )
        raise build_invalid_request_error([FieldError(name[:200], detail)])


class UploadQuery(_Query, ReadOptions):
    def to_read_options(self) -> ReadOptions:
        """Return the parameters that control file parsing."""
        return ReadOptions(**self.model_dump(include=set(ReadOptions.model_fields)))


class JobQuery(_Query):
    wait: float | None = Field(None, ge=0)
    """Respond when the job finishes, or after this many seconds. Values are capped at 60."""
    view: View = "full"
    """`summary` omits the result's per-row arrays, and empties those of the spec."""


class SubmitQuery(JobQuery, UploadQuery):
    pass


class PageQuery(_Query):
    limit: int = Field(50, ge=1, le=1000)
    after: str | None = Field(None, pattern=r"^[0-9]{1,15}$")
    """The `next` cursor of the previous page."""


class JobPageQuery(PageQuery):
    status: Status | None = None
    kind: Kind | None = None
    schedule: Name | None = None
    created_after: AwareDatetime | None = None
    """An exclusive bound on `created_at`, in RFC 3339, such as `2027-01-31T08:00:00Z`."""
    created_before: AwareDatetime | None = None
    """An exclusive bound on `created_at`."""


IdempotencyKey = Annotated[
    str | None, Header(description="Reusing a key within 24 hours returns the same object.")
]
