"""Routes under /v1/datasets."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from kmeansd.jobs.submission import store_dataset
from kmeansd.schemas.common import Page, validate_name
from kmeansd.schemas.datasets import Dataset, ReadOptions
from kmeansd.schemas.serialization import to_json
from kmeansd.store.connection import Connection
from kmeansd.store.datasets import DatasetStore
from service.authentication import Tenant
from service.dependencies import Backend, BackendDependency, IdempotencyKey, PageQuery, UploadQuery
from service.openapi import PROBLEM_RESPONSES, UPLOAD_BODY
from service.request_body import BodyDependency, RequestBody
from service.responses import build_json_response

router = APIRouter(prefix="/v1/datasets", tags=["datasets"], responses=PROBLEM_RESPONSES)


@router.post("", status_code=201, response_model=Dataset, openapi_extra=UPLOAD_BODY)
async def upload_dataset(
    tenant: Tenant,
    query: Annotated[UploadQuery, Query()],
    body: BodyDependency,
    backend: BackendDependency,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Store a table or an image. The format is detected from the content."""
    return await _store_upload(tenant, None, query, body, backend, idempotency_key)


@router.put("/{ref}", status_code=201, response_model=Dataset, openapi_extra=UPLOAD_BODY)
async def upload_version(
    tenant: Tenant,
    ref: str,
    query: Annotated[UploadQuery, Query()],
    body: BodyDependency,
    backend: BackendDependency,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Store a table or an image as the next version of the name `ref`."""
    validate_name(ref)
    return await _store_upload(tenant, ref, query, body, backend, idempotency_key)


@router.get("", response_model=Page[Dataset])
def list_datasets(
    tenant: Tenant, query: Annotated[PageQuery, Query()], backend: BackendDependency
) -> Response:
    """List dataset versions, newest first."""
    datasets = DatasetStore(backend.connection, tenant)
    return build_json_response(datasets.list_page(query.limit, query.after))


@router.get("/{ref}", response_model=Dataset)
def get_dataset(tenant: Tenant, ref: str, backend: BackendDependency) -> Response:
    """Return a dataset's metadata. `ref` is an id, a name (latest version) or `name@version`."""
    return build_json_response(DatasetStore(backend.connection, tenant).get(ref))


@router.delete("/{ref}", status_code=204)
def delete_dataset(tenant: Tenant, ref: str, backend: BackendDependency) -> None:
    """Delete `ref` (all versions, for a name). Data is freed once no job references it."""
    DatasetStore(backend.connection, tenant).delete(ref)


async def _store_upload(
    tenant: str,
    name: str | None,
    query: UploadQuery,
    body: RequestBody,
    backend: Backend,
    idempotency_key: str | None,
) -> Response:
    file = (await body.read_parts("file"))["file"]
    options = query.to_read_options()
    dataset_id, dataset = await backend.process_pool.run_upload(
        _store_file, tenant, file, options, name, idempotency_key
    )
    return build_json_response(
        dataset, 201, {"Location": backend.build_location("datasets", dataset_id)}
    )


def _store_file(
    connection: Connection,
    tenant: str,
    file: bytes,
    options: ReadOptions,
    name: str | None,
    idempotency_key: str | None,
) -> tuple[str, bytes]:
    # Serialized here, so that the API process does not unpickle an object for each column.
    dataset = store_dataset(connection, tenant, file, options, name, idempotency_key)
    return dataset.id, to_json(dataset)
