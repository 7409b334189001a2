"""Routes under /v1/schedules."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from kmeansd.jobs.schedules import scheduler
from kmeansd.schemas.common import Page, validate_name
from kmeansd.schemas.schedules import Schedule
from kmeansd.store.schedules import ScheduleStore
from service.authentication import Tenant
from service.dependencies import BackendDependency, IdempotencyKey, JobQuery, PageQuery
from service.job_updates import Prefer, respond_with_job
from service.openapi import JOB_SUBMISSION_RESPONSES, PROBLEM_RESPONSES, SCHEDULE_BODY
from service.request_body import BodyDependency
from service.responses import build_json_response

router = APIRouter(prefix="/v1/schedules", tags=["schedules"], responses=PROBLEM_RESPONSES)


@router.put(
    "/{name}",
    response_model=Schedule,
    response_description="The schedule was replaced.",
    responses={201: {"model": Schedule, "description": "The schedule was created."}},
    openapi_extra=SCHEDULE_BODY,
)
async def put_schedule(
    tenant: Tenant, name: str, body: BodyDependency, backend: BackendDependency
) -> Response:
    """Create or replace the schedule `name`, which submits a job periodically."""
    validate_name(name)
    spec = (await body.read_parts("spec"))["spec"]
    created, schedule = await backend.process_pool.run_upload(
        scheduler.store_schedule, tenant, name, spec
    )
    return build_json_response(
        schedule, 201 if created else 200, {"Location": backend.build_location("schedules", name)}
    )


@router.get("", response_model=Page[Schedule])
def list_schedules(
    tenant: Tenant, query: Annotated[PageQuery, Query()], backend: BackendDependency
) -> Response:
    """List the tenant's schedules, without the per-row arrays of their specs."""
    schedules = ScheduleStore(backend.connection, tenant)
    return build_json_response(schedules.list_page(query.limit, query.after))


@router.get("/{name}", response_model=Schedule)
def get_schedule(tenant: Tenant, name: str, backend: BackendDependency) -> Response:
    """Return the schedule `name`."""
    return build_json_response(ScheduleStore(backend.connection, tenant).get(name))


@router.delete("/{name}", status_code=204)
def delete_schedule(tenant: Tenant, name: str, backend: BackendDependency) -> None:
    """Delete the schedule `name`. The jobs that it submitted are kept."""
    ScheduleStore(backend.connection, tenant).delete(name)


@router.post("/{name}/run", **JOB_SUBMISSION_RESPONSES)
async def run_schedule(
    tenant: Tenant,
    name: str,
    query: Annotated[JobQuery, Query()],
    backend: BackendDependency,
    prefer: Prefer,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Submit the job of schedule `name` now, even if it is paused. Fire times are unchanged."""
    job_id = await backend.process_pool.run(scheduler.run_schedule, tenant, name, idempotency_key)
    return await respond_with_job(backend, tenant, job_id, query, prefer)
