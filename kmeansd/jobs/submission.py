"""Submission of datasets and jobs. A rejected request leaves nothing in the store."""

from typing import Any

from kmeansd.datasets.buffers import ParsedDataset
from kmeansd.datasets.source import open_source
from kmeansd.errors import FieldError, MalformedRequestError
from kmeansd.jobs.planning import load_model, open_stored_source, plan_job
from kmeansd.jobs.webhooks.ssrf_guard import check_webhook
from kmeansd.preprocessing.model_input import read_input
from kmeansd.readers.dispatch import read_file
from kmeansd.readers.json_batches import parse_json
from kmeansd.schemas.datasets import Dataset, Description, ReadOptions
from kmeansd.schemas.jobs import JobSpec
from kmeansd.schemas.validation import build_invalid_request_error, parse_spec
from kmeansd.store.connection import Connection
from kmeansd.store.datasets import DatasetStore
from kmeansd.store.idempotency import IdempotencyKey, find_original_id, hash_request
from kmeansd.store.jobs import JobStore
from kmeansd.store.models import ModelStore
from kmeansd.store.schedules import ScheduleRun
from kmeansd.store.serialization import generate_id


def store_dataset(
    connection: Connection,
    tenant: str,
    content: bytes,
    options: ReadOptions,
    name: str | None,
    idempotency_key: str | None = None,
) -> Dataset:
    """Parse `content` with `options`, and store it under the optional `name`."""
    datasets = DatasetStore(connection, tenant)
    idempotency = hash_request(idempotency_key, "dataset ", [name, options.model_dump()], content)
    if original_id := find_original_id(connection, tenant, idempotency):
        return datasets.get(original_id)
    return datasets.add(read_file(content, options, connection.settings), name, idempotency)


def submit_job(
    connection: Connection,
    tenant: str,
    spec_text: bytes,
    file: bytes | None,
    options: ReadOptions,
    idempotency_key: str | None,
) -> str:
    """Submit the JSON `spec_text`, with an optional `file` read with `options`. Return the id."""
    settings = connection.settings
    if not spec_text.strip():
        raise MalformedRequestError(
            "The spec is empty. Send a JSON body, or a multipart form with 'file' and 'spec'."
        )
    spec = read_spec(parse_json(spec_text, "The spec", settings), file is not None)
    request = [spec.model_dump(), options.model_dump(), spec.data] if idempotency_key else None
    idempotency = hash_request(idempotency_key, "", request, file)
    # Checked first, because a retry must succeed even if its dataset has been deleted.
    if original_id := find_original_id(connection, tenant, idempotency):
        return original_id
    check_webhook(spec, tenant, settings)
    parsed = read_job_data(connection, tenant, spec, file, options)
    job_id = add_job(connection, tenant, spec, parsed, idempotency, None)
    assert job_id, "only a timed schedule run can be skipped"
    return job_id


def read_job_data(
    connection: Connection, tenant: str, spec: JobSpec, file: bytes | None, options: ReadOptions
) -> ParsedDataset[Description] | None:
    """Parse `file` or the rows in `spec` with `options`. Return None if it names a dataset."""
    if (data := spec.data if file is None else file) is None:
        return None
    loaded = load_model(spec, ModelStore(connection, tenant)) if spec.kind == "predict" else None
    return read_input(data, options, connection.settings, spec, loaded and loaded.model)


def read_spec(body: Any, has_file: bool = False) -> JobSpec:
    """Validate `body` as a spec with exactly one data source; `has_file` counts as one."""
    spec = parse_spec(body)
    source_count = sum([has_file, spec.dataset is not None, spec.data is not None])
    if source_count != 1:
        detail = (
            f"The job has {'more than one table' if source_count else 'no table'}. Give exactly "
            "one of 'dataset', 'data', or a multipart 'file'."
        )
        raise build_invalid_request_error([FieldError("/dataset", detail)])
    return spec


def add_job(
    connection: Connection,
    tenant: str,
    spec: JobSpec,
    parsed: ParsedDataset[Description] | None,
    idempotency: IdempotencyKey | None,
    run: ScheduleRun | None,
) -> str | None:
    """Store `spec` with its data `parsed`, if any. Return the id, or None if `run` is skipped."""
    datasets, jobs = DatasetStore(connection, tenant), JobStore(connection, tenant)
    if parsed is None:
        source = open_stored_source(connection, tenant, spec.dataset or "")
        job = plan_job(connection, tenant, spec, source)
        job_id = jobs.add(job, source.id, idempotency, run)
    else:
        source = open_source(generate_id(DatasetStore.prefix), parsed.description, parsed.read)
        spec = spec.model_copy(update={"dataset": source.id})
        job = plan_job(connection, tenant, spec, source)
        with datasets.stage(source.id, parsed) as staged:
            job_id = jobs.add(job, staged, idempotency, run)
            if job_id != job.id:
                datasets.discard_staged(staged.id)
    return job_id
