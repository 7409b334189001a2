"""Exception handlers that convert every error to an RFC 9457 problem response."""

from http import HTTPStatus

import redis
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from kmeansd import errors
from kmeansd.schemas.common import Problem
from kmeansd.schemas.problems import to_problem
from kmeansd.schemas.serialization import to_json
from kmeansd.schemas.validation import build_invalid_request_error
from kmeansd.store.connection import OUTAGE_ERRORS
from kmeansd.store.server.error_translation import CommandDeclinedError

MEDIA_TYPE = "application/problem+json"
_HEADERS_BY_STATUS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "5"},
    503: {"Retry-After": "1"},
}


def build_problem_response(error: errors.KmeansdError) -> Response:
    """Return the problem response for `error`, with the headers that its status requires."""
    problem = to_problem(error)
    headers = _HEADERS_BY_STATUS.get(problem.status)
    return Response(to_json(problem), problem.status, headers, MEDIA_TYPE)


def install_problem_handlers(app: FastAPI) -> None:
    """Register the exception handlers on `app`."""
    request_errors = (errors.KmeansdError, RequestValidationError, ClientDisconnect)
    # Only errors that fall through to the handler for Exception are logged, with a traceback.
    for error_type in (*request_errors, redis.OutOfMemoryError, *OUTAGE_ERRORS, Exception):
        app.add_exception_handler(error_type, _handle_error)
    app.add_exception_handler(HTTPException, _handle_routing_error)


async def _handle_error(_: Request, error: Exception) -> Response:
    return build_problem_response(_convert_error(error))


def _convert_error(error: Exception) -> errors.KmeansdError:
    if isinstance(error, errors.KmeansdError):
        return error
    if isinstance(error, RequestValidationError):
        field_errors = []
        for entry in error.errors():
            name, value = str(entry["loc"][-1]), errors.quote(entry["input"])
            detail = f"{errors.quote(name)} cannot be {value}: {entry['msg']}."
            field_errors.append(errors.FieldError(name, detail))
        return build_invalid_request_error(field_errors)
    if isinstance(error, ClientDisconnect):
        return errors.MalformedRequestError("The request body is truncated. Resend the request.")
    if isinstance(error, redis.OutOfMemoryError):
        return errors.StoreFullError()
    if isinstance(error, CommandDeclinedError):
        return errors.StoreUnavailableError(f"Redis declined the request: {error}. Retry shortly.")
    if isinstance(error, OUTAGE_ERRORS):
        return errors.StoreUnavailableError("Redis is unavailable. Retry shortly.")
    return errors.KmeansdError("The request failed with an internal error. See the service log.")


async def _handle_routing_error(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    status, route = HTTPStatus(error.status_code), f"{request.method} {request.scope['path']}"
    docs_path = f"{request.state.backend.settings.root_path}/docs"
    detail = (
        f"The API has no route {errors.quote(route)}. See {docs_path} for the available routes."
    )
    problem = Problem(title=status.phrase, status=status, code=status.name.lower(), detail=detail)
    return Response(to_json(problem), status, error.headers, MEDIA_TYPE)
