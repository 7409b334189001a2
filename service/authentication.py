"""Authentication: tenants by API key or, if no keys are configured, loopback clients only."""

import secrets
from typing import Annotated

from fastapi import Depends
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send
from structlog.contextvars import bind_contextvars

from kmeansd.errors import ForeignRequestError, UnauthorizedError
from kmeansd.settings import DEFAULT_TENANT
from kmeansd.system import is_loopback
from service.dependencies import BackendDependency
from service.problems import build_problem_response

_bearer = HTTPBearer(auto_error=False, description="Required if KMEANSD_API_KEYS is set.")


async def _authenticate_tenant(
    backend: BackendDependency,
    credentials: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)],
) -> str:
    keys = backend.settings.api_keys
    if not keys:
        return DEFAULT_TENANT
    token = credentials.credentials.encode() if credentials else b""
    # Every key is compared in full, in constant time, to prevent timing attacks.
    tenants = [name for key, name in keys.items() if secrets.compare_digest(key.encode(), token)]
    if not tenants:
        raise UnauthorizedError("Send a valid API key, as the header `Authorization: Bearer KEY`.")
    bind_contextvars(tenant=tenants[0])
    return tenants[0]


Tenant = Annotated[str, Depends(_authenticate_tenant)]


class LoopbackOnlyMiddleware:
    """Rejects cross-origin and DNS-rebinding requests, which a local browser sends to loopback."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http" and (header := _find_foreign_header(Headers(scope=scope))):
            detail = (
                f"The request's {header} header does not match this service on localhost. "
                "To serve other hosts, set KMEANSD_API_KEYS."
            )
            app = build_problem_response(ForeignRequestError(detail))
        await app(scope, receive, send)


def _find_foreign_header(headers: Headers) -> str | None:
    host = headers.get("host", "").lower()
    name, _, port = host.rpartition(":")
    if not is_loopback((name if port.isdecimal() else host).strip("[]")):
        return "Host"
    return None if headers.get("origin", f"http://{host}").lower() == f"http://{host}" else "Origin"
