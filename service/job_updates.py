"""Job status updates: long polling (`?wait=`, `Prefer: wait=`) and server-sent events."""

import asyncio
import re
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from fastapi import Depends, Header, Request, Response
from fastapi.sse import KEEPALIVE_COMMENT, format_sse_event
from structlog.contextvars import bind_contextvars

from kmeansd.errors import NotFoundError, StoreUnavailableError
from kmeansd.schemas.jobs import UNFINISHED, Progress
from kmeansd.store.blobs import ByteStream
from kmeansd.store.connection import OUTAGE_ERRORS
from kmeansd.store.job_events import JobEventListener
from kmeansd.store.jobs import JobStore
from service.dependencies import Backend, JobQuery
from service.problems import build_problem_response
from service.responses import build_stream_response

_MAX_WAIT_SECONDS = 60
# Pub/sub loses messages on a half-open connection, so a long poll also rereads the job.
_RECHECK_SECONDS = 5
_PROGRESS_POLL_SECONDS = 0.2
# Proxies close idle connections.
_KEEPALIVE_SECONDS = 15


async def _join_prefer_headers(
    request: Request,
    prefer: Annotated[
        str | None, Header(description="`wait=SECONDS`, equivalent to `?wait=`.")
    ] = None,
) -> str:
    # `prefer` is only the first of several headers, which are equivalent to one list (RFC 7240).
    return ",".join(request.headers.getlist("prefer")) if prefer is not None else ""


Prefer = Annotated[str, Depends(_join_prefer_headers)]


async def respond_with_job(
    backend: Backend, tenant: str, job_id: str, query: JobQuery, prefer: str
) -> Response:
    """Respond to the submission of `tenant`'s `job_id`, waiting as `query` or `prefer` requests."""
    bind_contextvars(job_id=job_id)
    location = backend.build_location("jobs", job_id)
    try:
        status, job = await await_job(backend, tenant, job_id, query, prefer)
    except OUTAGE_ERRORS:
        # Without the job's location, the client would submit a duplicate.
        detail = f"The job was stored, but Redis is now unavailable. Poll {location}."
        response = build_problem_response(StoreUnavailableError(detail))
    else:
        response = build_stream_response(job, 202 if status in UNFINISHED else 200)
    response.headers["Location"] = location
    return response


async def await_job(
    backend: Backend, tenant: str, job_id: str, query: JobQuery, prefer: str
) -> tuple[str, ByteStream]:
    """Return the status and JSON of `tenant`'s `job_id` after the wait in `query` or `prefer`."""
    timeout = query.wait
    if timeout is None:
        match = re.search(r'(?i)(?:^|,)\s*wait\s*=\s*"?([0-9]+(?:\.[0-9]+)?)', prefer)
        timeout = float(match[1]) if match else 0
    deadline = time.monotonic() + min(timeout, _MAX_WAIT_SECONDS)
    jobs = JobStore(backend.connection, tenant)
    with backend.job_events.watch(job_id) as notification:
        while True:
            notification.clear()
            status, job = await asyncio.to_thread(jobs.stream_json, job_id, query.view)
            remaining = deadline - time.monotonic()
            if status not in UNFINISHED or remaining <= 0 or backend.job_events.closing:
                return status, job
            with suppress(TimeoutError):
                async with asyncio.timeout(min(remaining, _RECHECK_SECONDS)):
                    await notification.wait()


async def stream_job_events(
    jobs: JobStore, job_events: JobEventListener, job_id: str, current: Progress
) -> AsyncIterator[bytes]:
    """Yield an event for `current`, then one per change in `jobs` until `job_id` finishes."""
    last_sent, sent_at = None, 0.0
    with job_events.watch(job_id) as notification:
        while not job_events.closing:
            if current != last_sent or time.monotonic() - sent_at > _KEEPALIVE_SECONDS:
                event = format_sse_event(data_str=current.model_dump_json())
                yield KEEPALIVE_COMMENT if current == last_sent else event
                last_sent, sent_at = current, time.monotonic()
            if current.status not in UNFINISHED:
                return
            with suppress(TimeoutError):
                await asyncio.wait_for(notification.wait(), _PROGRESS_POLL_SECONDS)
            notification.clear()
            try:
                current = await asyncio.to_thread(jobs.get_progress, job_id)
            except NotFoundError:
                current = Progress(status="canceled", progress=current.progress)
            except OUTAGE_ERRORS:
                continue
