"""Routes under /v1/models."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response

from kmeansd.jobs.models import import_model, patch_model, predict_rows
from kmeansd.schemas.common import Page, validate_name
from kmeansd.schemas.kinds.predict import Prediction
from kmeansd.schemas.models import ModelEntry, StoredModel
from kmeansd.store.models import ModelStore
from service.authentication import Tenant
from service.dependencies import (
    BackendDependency,
    IdempotencyKey,
    PageQuery,
    reject_prediction_query,
)
from service.openapi import MODEL_BODY, MODEL_PATCH_BODY, PREDICT_BODY, PROBLEM_RESPONSES
from service.request_body import BodyDependency
from service.responses import build_json_response

router = APIRouter(prefix="/v1/models", tags=["models"], responses=PROBLEM_RESPONSES)


@router.post(
    "/{ref}/predict", operation_id="predict", response_model=Prediction, openapi_extra=PREDICT_BODY
)
async def predict_labels(
    tenant: Tenant,
    ref: str,
    _: Annotated[None, Depends(reject_prediction_query)],
    body: BodyDependency,
    backend: BackendDependency,
) -> Response:
    """Label a small batch of rows with the model `ref`, synchronously and without a job."""
    spec = (await body.read_parts("spec"))["spec"]
    return build_json_response(await backend.process_pool.run(predict_rows, tenant, ref, spec))


@router.get("", response_model=Page[ModelEntry])
def list_models(
    tenant: Tenant, query: Annotated[PageQuery, Query()], backend: BackendDependency
) -> Response:
    """List model versions, newest first, without their content."""
    return build_json_response(
        ModelStore(backend.connection, tenant).list_page(query.limit, query.after)
    )


@router.get("/{ref}", response_model=StoredModel)
def get_model(tenant: Tenant, ref: str, backend: BackendDependency) -> Response:
    """Export a model. `ref` is an id, a name (latest version) or `name@version`."""
    return build_json_response(ModelStore(backend.connection, tenant).export(ref))


@router.put("/{ref}", status_code=201, response_model=ModelEntry, openapi_extra=MODEL_BODY)
async def put_model(
    tenant: Tenant,
    ref: str,
    body: BodyDependency,
    backend: BackendDependency,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Store an exported model as the next version of the name `ref`, to import or roll back."""
    validate_name(ref)
    file = (await body.read_parts("file"))["file"]
    entry = await backend.process_pool.run(import_model, tenant, ref, file, idempotency_key)
    return build_json_response(entry, 201, {"Location": backend.build_location("models", entry.id)})


@router.patch("/{ref}", response_model=ModelEntry, openapi_extra=MODEL_PATCH_BODY)
async def rename_clusters(
    tenant: Tenant, ref: str, body: BodyDependency, backend: BackendDependency
) -> Response:
    """Store the model `ref` with new cluster names as its next version.

    An id or `name@version` that is not the newest version is a 409.
    """
    patch = (await body.read_parts("spec"))["spec"]
    return build_json_response(await backend.process_pool.run(patch_model, tenant, ref, patch))


@router.delete("/{ref}", status_code=204)
def delete_model(tenant: Tenant, ref: str, backend: BackendDependency) -> None:
    """Delete the model `ref` (all versions, for a name)."""
    ModelStore(backend.connection, tenant).delete(ref)
