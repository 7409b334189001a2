"""The interface of every job kind: plan, run, combine."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from kmeansd.datasets.source import Source
from kmeansd.engine.runtime.thread_pool import ThreadPool
from kmeansd.progress import DurationEstimate
from kmeansd.schemas.common import JobWarning
from kmeansd.schemas.jobs import JobResult
from kmeansd.schemas.models import AnyModel, ModelDocument
from kmeansd.schemas.specs import Spec
from kmeansd.settings import Settings

AnySpec = TypeVar("AnySpec", bound=Spec)
AnySource = TypeVar("AnySource", bound=Source)
# The index range to run for each type of repetition, such as restarts or references.
Task = Mapping[str, range]
# Holds only arrays and numbers, so that it can be stored without pickle.
TaskResult = Mapping[str, Any]


@dataclass(frozen=True)
class Plan(Generic[AnySpec]):
    spec: AnySpec  # with every default filled in
    warnings: list[JobWarning]
    tasks: list[Task]
    duration_estimate: DurationEstimate
    estimated_seconds: float  # for the whole job on one core


class ResourceEstimate(NamedTuple):
    """Conservative estimates for one job."""

    memory_bytes: int  # peak memory above that of an idle worker
    result_bytes: int

    def add(self, *others: "ResourceEstimate") -> "ResourceEstimate":
        """Return the field-wise sum of this estimate and `others`."""
        return ResourceEstimate(*map(sum, zip(self, *others, strict=True)))


class AnalysisOutput(NamedTuple):
    result: JobResult
    warnings: list[JobWarning]
    files: list[str]  # the names of the artifacts that can be rendered from the result
    model: ModelDocument | None = None  # to be stored under the spec's `save_as`
    rendered_files: Mapping[str, bytes] = MappingProxyType({})  # artifacts already rendered


class Analysis(ABC, Generic[AnySpec, AnySource]):
    """One job in one process. `run` may cache state, but `combine` must work without it.

    `model` is the model that `spec.model_ref` references, or None.
    """

    dataset_types: ClassVar[tuple[str, ...]]  # the accepted dataset types

    def __init__(
        self,
        spec: AnySpec,
        source: AnySource,
        model: AnyModel | None,
        settings: Settings,
        thread_pool: ThreadPool,
    ) -> None:
        self.spec, self.source, self.model = spec, source, model
        self.settings, self.thread_pool = settings, thread_pool

    @abstractmethod
    def plan(self) -> Plan[AnySpec]:
        """Validate the spec against the source's description, and create the tasks. Reads no data.

        The other methods are called on new instances that have the plan's spec.
        """

    @abstractmethod
    def estimate_resources(self) -> ResourceEstimate:
        """Estimate the memory and result size for the plan's spec. Reads no data."""

    def run(self, task: Task) -> TaskResult:
        """Run `task`. The result must not depend on the partitioning or on retries.

        A kind without repetitions does all its work in `combine`.
        """
        return {}

    @abstractmethod
    def combine(self, task_results: Sequence[TaskResult]) -> AnalysisOutput:
        """Build the job's output from `task_results`, which are in task order."""
