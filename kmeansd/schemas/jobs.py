"""The registry of job kinds, and the job record."""

from datetime import datetime
from functools import reduce
from operator import or_
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

from pydantic import TypeAdapter

from kmeansd.schemas.common import JobWarning, Problem, ResponseModel
from kmeansd.schemas.kinds.choose_k import ChooseKResult, ChooseKSpec
from kmeansd.schemas.kinds.evaluate import EvaluateResult, EvaluateSpec
from kmeansd.schemas.kinds.images import PaletteResult, PaletteSpec, VqResult, VqSpec
from kmeansd.schemas.kinds.kmeans import KmeansResult, KmeansSpec
from kmeansd.schemas.kinds.mds import MdsResult, MdsSpec
from kmeansd.schemas.kinds.predict import PredictResult, PredictSpec
from kmeansd.schemas.specs import Spec
from kmeansd.schemas.webhooks import Delivery


class JobKind(NamedTuple):
    spec_type: type[Spec]
    result_types: tuple[type[ResponseModel], ...]


KINDS = {
    "kmeans": JobKind(KmeansSpec, (KmeansResult,)),
    "choose_k": JobKind(ChooseKSpec, (ChooseKResult,)),
    "evaluate": JobKind(EvaluateSpec, (EvaluateResult,)),
    "mds": JobKind(MdsSpec, (MdsResult,)),
    "vq": JobKind(VqSpec, (VqResult,)),
    "palette": JobKind(PaletteSpec, (PaletteResult,)),
    "predict": JobKind(PredictSpec, (PredictResult, VqResult, PaletteResult)),
}
SPECS = {name: kind.spec_type for name, kind in KINDS.items()}
_RESULT_UNIONS = {name: reduce(or_, kind.result_types) for name, kind in KINDS.items()}

# A type checker cannot evaluate computed unions, so it is given their base types.
if TYPE_CHECKING:
    Kind: TypeAlias = str
    JobSpec: TypeAlias = Spec
    JobResult: TypeAlias = ResponseModel
else:
    Kind = Literal[tuple(KINDS)]
    JobSpec = reduce(or_, SPECS.values())
    JobResult = reduce(or_, _RESULT_UNIONS.values())

# Parse a result with its kind's adapter: `JobResult` could match another kind's type.
RESULT_ADAPTERS: dict[str, TypeAdapter[JobResult]] = {
    name: TypeAdapter(union) for name, union in _RESULT_UNIONS.items()
}

Status = Literal["queued", "running", "succeeded", "failed", "canceled"]
View = Literal["full", "summary"]
UNFINISHED = ("queued", "running")


class Progress(ResponseModel):
    """The data of a server-sent event."""

    status: Status
    progress: float


class Job(ResponseModel):
    id: str
    kind: Kind
    status: Status
    progress: float
    """From 0 to 1."""
    spec: JobSpec
    """With every default filled in."""
    dataset: str | None
    """The id of the dataset that was read. Null for a scheduled run that could not start."""
    model: str | None
    """The id of the model that was read."""
    schedule: str | None
    scheduled_for: datetime | None
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None
    expires_at: datetime | None
    """Null until the job has ended."""
    warnings: list[JobWarning]
    error: Problem | None
    webhook: Delivery | None
    files: dict[str, str]
    """Maps each file name to its URL path."""
    result: JobResult | None
    """Null until the job has succeeded, and in lists."""
