"""Routes under /v1/jobs."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.sse import EventSourceResponse

from kmeansd.artifacts.registry import MEDIA_TYPES, get_media_type
from kmeansd.jobs import submission
from kmeansd.schemas.common import Page, Problem
from kmeansd.schemas.jobs import Job
from kmeansd.schemas.serialization import to_json
from kmeansd.store.jobs import JobStore
from service.authentication import Tenant
from service.dependencies import (
    BackendDependency,
    IdempotencyKey,
    JobPageQuery,
    JobQuery,
    SubmitQuery,
)
from service.job_files import await_file
from service.job_updates import Prefer, await_job, respond_with_job, stream_job_events
from service.openapi import EVENT_RESPONSES, JOB_BODY, JOB_SUBMISSION_RESPONSES, PROBLEM_RESPONSES
from service.problems import MEDIA_TYPE
from service.request_body import BodyDependency
from service.responses import build_json_response, build_stream_response

router = APIRouter(prefix="/v1/jobs", tags=["jobs"], responses=PROBLEM_RESPONSES)

# Reports and plots contain user-supplied text, so browsers must not run scripts or fetch URLs.
_SECURITY_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": "default-src 'none'; img-src data:; style-src 'unsafe-inline'",
}


@router.post("", openapi_extra=JOB_BODY, **JOB_SUBMISSION_RESPONSES)
async def submit_job(
    tenant: Tenant,
    query: Annotated[SubmitQuery, Query()],
    body: BodyDependency,
    backend: BackendDependency,
    prefer: Prefer,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Submit a job from a JSON spec or from a form with `file` and `spec`."""
    parts = await body.read_parts("spec", "file")
    arguments = (tenant, parts["spec"], parts.get("file"), query.to_read_options(), idempotency_key)
    job_id = await backend.process_pool.run_upload(submission.submit_job, *arguments)
    return await respond_with_job(backend, tenant, job_id, query, prefer)


@router.get("", response_model=Page[Job])
def list_jobs(
    tenant: Tenant, query: Annotated[JobPageQuery, Query()], backend: BackendDependency
) -> Response:
    """List jobs, newest first, without their results or per-row arrays."""
    jobs = JobStore(backend.connection, tenant)
    filters = query.model_dump(include={"status", "kind", "schedule"}, exclude_none=True)
    page = jobs.list_page(
        filters, query.limit, query.after, query.created_after, query.created_before
    )
    return build_json_response(page)


@router.get("/{job_id}", response_model=Job)
async def get_job(
    tenant: Tenant,
    job_id: str,
    query: Annotated[JobQuery, Query()],
    backend: BackendDependency,
    prefer: Prefer,
) -> Response:
    """Return the job `job_id`, optionally waiting for it to finish."""
    _, job = await await_job(backend, tenant, job_id, query, prefer)
    return build_stream_response(job)


@router.get("/{job_id}/events", response_class=Response, responses=EVENT_RESPONSES)
async def get_events(tenant: Tenant, job_id: str, backend: BackendDependency) -> Response:
    """Stream the status and progress of `job_id` as server-sent events until it finishes."""
    jobs = JobStore(backend.connection, tenant)
    progress = await asyncio.to_thread(jobs.get_progress, job_id)
    headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
    events = stream_job_events(jobs, backend.job_events, job_id, progress)
    return EventSourceResponse(events, headers=headers)


@router.post("/{job_id}/cancel", response_model=Job)
def cancel_job(tenant: Tenant, job_id: str, backend: BackendDependency) -> Response:
    """Cancel the job `job_id`. A finished job is left unchanged."""
    jobs = JobStore(backend.connection, tenant)
    jobs.cancel(job_id)
    _, job = jobs.stream_json(job_id, "full")
    return build_stream_response(job)


@router.delete("/{job_id}", status_code=204)
def delete_job(tenant: Tenant, job_id: str, backend: BackendDependency) -> None:
    """Cancel and delete the job `job_id`."""
    JobStore(backend.connection, tenant).delete(job_id)


@router.get(
    "/{job_id}/files/{name}",
    response_class=Response,
    responses={200: {"content": {media_type: {} for media_type in MEDIA_TYPES.values()}}},
)
async def get_file(tenant: Tenant, job_id: str, name: str, backend: BackendDependency) -> Response:
    """Return the file `name`, one of the `files` of the job `job_id`."""
    outcome = await await_file(backend.connection, backend.job_events, tenant, job_id, name)
    if isinstance(outcome, Problem):
        return Response(to_json(outcome), outcome.status, media_type=MEDIA_TYPE)
    return build_stream_response(outcome, 200, _SECURITY_HEADERS, get_media_type(name))
