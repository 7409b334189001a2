"""Conversion of errors to RFC 9457 problems. A failed job stores one, with its HTTP status."""

from http import HTTPStatus

from kmeansd import errors
from kmeansd.schemas.common import Problem, ProblemItem

_MAX_FIELD_ERRORS = 20
_STATUSES: dict[type, int] = {
    errors.MalformedRequestError: 400,
    errors.UnauthorizedError: 401,
    errors.ForeignRequestError: 403,
    errors.NotFoundError: 404,
    errors.NoResultError: 409,
    errors.VersionConflictError: 409,
    errors.TooLargeError: 413,
    errors.InputError: 422,
    errors.TooManyJobsError: 429,
    errors.KmeansdError: 500,
    errors.StoreUnavailableError: 503,
    errors.NoWorkerError: 503,
    errors.JobTimeoutError: 504,
    errors.StoreFullError: 507,
}


def to_problem(error: errors.KmeansdError) -> Problem:
    """Return `error` as a problem, with the status of its nearest listed base class."""
    status = next(_STATUSES[base] for base in type(error).__mro__ if base in _STATUSES)
    return Problem(
        title=HTTPStatus(status).phrase,
        status=status,
        code=error.code,
        detail=error.detail,
        errors=[ProblemItem(**item._asdict()) for item in error.faults[:_MAX_FIELD_ERRORS]],
    )
