"""Job planning: tasks, queue selection and memory admission."""

from kmeansd.analyses.registry import create_analysis
from kmeansd.datasets.source import Source
from kmeansd.engine.runtime.thread_pool import ThreadPool
from kmeansd.errors import (
    FieldError,
    NotFoundError,
    TooCostlyError,
    UnknownDatasetError,
    UnknownModelError,
)
from kmeansd.schemas.jobs import JobSpec
from kmeansd.store.connection import Connection
from kmeansd.store.datasets import DatasetStore
from kmeansd.store.jobs import NewJob
from kmeansd.store.keys import LARGE_QUEUE, SMALL_QUEUE
from kmeansd.store.models import LoadedModel, ModelStore
from kmeansd.store.serialization import generate_id
from kmeansd.store.statistics import StoreStatistics

_MAX_SMALL_JOB_SECONDS = 0.1
# Every worker has this much memory, so admitting a small job needs no Redis call.
_MIN_WORKER_MEMORY_BYTES = 2**24


def select_queue(estimated_seconds: float) -> str:
    """Return the queue for `estimated_seconds`. A small job never waits behind a large one."""
    return SMALL_QUEUE if estimated_seconds <= _MAX_SMALL_JOB_SECONDS else LARGE_QUEUE


def open_stored_source(connection: Connection, tenant: str, ref: str) -> Source:
    """Open `tenant`'s dataset `ref`, or raise `UnknownDatasetError`."""
    datasets = DatasetStore(connection, tenant)
    try:
        return datasets.open_source(datasets.resolve(ref))
    except NotFoundError as error:
        raise UnknownDatasetError(error.detail, [FieldError("/dataset", error.detail)]) from None


def plan_job(connection: Connection, tenant: str, spec: JobSpec, source: Source) -> NewJob:
    """Plan `spec` on `source`, whose warnings precede the plan's."""
    loaded, settings = load_model(spec, ModelStore(connection, tenant)), connection.settings
    model = loaded and loaded.model
    plan = create_analysis(spec, source, model, settings, ThreadPool()).plan()
    analysis = create_analysis(plan.spec, source, model, settings, ThreadPool())
    resources = analysis.estimate_resources()
    queue = select_queue(plan.estimated_seconds)
    _check_memory(connection, queue, resources.memory_bytes)
    return NewJob(
        id=generate_id("job_"),
        spec=plan.spec,
        warnings=source.description.warnings + plan.warnings,
        model=loaded and loaded.version.id,
        tasks=plan.tasks,
        duration_estimate=plan.duration_estimate,
        queue=queue,
        result_bytes=resources.result_bytes,
    )


def load_model(spec: JobSpec, models: ModelStore) -> LoadedModel | None:
    """Load the model that `spec` references from `models`. A cold start has none."""
    if (ref := spec.model_ref) is None:
        return None
    try:
        return models.load(models.resolve(ref))
    except NotFoundError as error:
        # The first fit of a series has no previous version to continue from.
        if ref == getattr(spec, "save_as", None):
            return None
        pointer = "/model" if spec.kind == "predict" else "/continue_from"
        raise UnknownModelError(error.detail, [FieldError(pointer, error.detail)]) from None


def _check_memory(connection: Connection, queue: str, required_bytes: int) -> None:
    if required_bytes <= _MIN_WORKER_MEMORY_BYTES:
        return
    # Any worker of the queue may claim a task, so the minimum applies.
    worker_memory = StoreStatistics(connection).list_worker_memory(queue)
    available = min(worker_memory, default=connection.settings.worker_memory_bytes)
    if required_bytes > available:
        raise TooCostlyError(
            f"The job would take about {required_bytes / 1e6:,.0f} MB of memory, and a worker has "
            f"{available / 1e6:,.0f} MB (KMEANSD_WORKER_MEMORY_BYTES). Use fewer rows, columns or "
            "clusters."
        )
