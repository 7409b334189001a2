"""The computation of a render task: from a stored job to one of its files."""

import mmap
from tempfile import TemporaryFile

import orjson

from kmeansd.artifacts import registry
from kmeansd.artifacts.context import CompletedJob
from kmeansd.schemas.common import JobWarning
from kmeansd.schemas.jobs import RESULT_ADAPTERS, SPECS
from kmeansd.schemas.serialization import to_json
from kmeansd.store.connection import Connection
from kmeansd.store.datasets import DatasetStore
from kmeansd.store.jobs import JobStore
from kmeansd.store.models import ModelStore


def render_job_file(connection: Connection, tenant: str, job_id: str, name: str) -> memoryview:
    """Render the file `name` of `tenant`'s succeeded job `job_id`.

    The content is a mapping of an unnamed temporary file, so it takes only reclaimable page cache.
    The store needs its size before the first write, to check the quota.
    """
    job = JobStore(connection, tenant).get(job_id, "full")
    completed_job = CompletedJob(
        DatasetStore(connection, tenant).open_source(job.dataset or ""),
        SPECS[job.kind].model_validate_json(to_json(job.spec)),
        ModelStore(connection, tenant).load(job.model).model if job.model else None,
        RESULT_ADAPTERS[job.kind].validate_json(to_json(job.result)),
        [JobWarning(**warning) for warning in orjson.loads(to_json(job.warnings))],
        list(job.files),
    )
    with TemporaryFile() as file:
        file.writelines(registry.render_chunks(name, completed_job))
        file.flush()
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
