"""Middleware that assigns a request id, writes the access log and records request latency."""

import logging
import re
import secrets
import time
from http import HTTPMethod

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from structlog.contextvars import bind_contextvars, clear_contextvars

from kmeansd.store.jobs import is_job_id

_PROBE_ROUTES = ("/healthz", "/readyz", "/metrics")

log = logging.getLogger(__name__)


class RequestLoggingMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start_time = time.perf_counter()
        request_id = Headers(scope=scope).get("x-request-id", "")
        if not re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", request_id):
            request_id = secrets.token_hex(8)
        clear_contextvars()
        bind_contextvars(request_id=request_id)
        status = seconds = None

        async def send_with_request_id(message: Message) -> None:
            nonlocal status, seconds
            if message["type"] == "http.response.start":
                status, seconds = message["status"], time.perf_counter() - start_time
                message["headers"] = [*message["headers"], (b"x-request-id", request_id.encode())]
            await send(message)

        try:
            await self._app(scope, receive, send_with_request_id)
        finally:
            _record_request(scope, status or 500, seconds or time.perf_counter() - start_time)


def _record_request(scope: Scope, status: int, seconds: float) -> None:
    # Both labels have bounded cardinality. A raw path or query does not, and may hold a secret.
    method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
    route = getattr(scope.get("route"), "path", "other")
    scope["state"]["metrics"].requests.labels(method, route, status).observe(seconds)
    if route not in _PROBE_ROUTES:
        extra = {"method": method, "route": route, "status": status, "ms": round(seconds * 1000, 1)}
        if is_job_id(job_id := scope.get("path_params", {}).get("job_id", "")):
            extra["job_id"] = job_id
        log.info("Request completed.", extra=extra)
