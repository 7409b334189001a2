"""Errors reported to callers. Each has a stable code, and names the cause and the remedy."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import NamedTuple

# More than any spec has keys, so only the columns of a wide table are abbreviated.
_MAX_CHOICES = 100


class FieldError(NamedTuple):
    pointer: str  # a JSON pointer into the spec
    detail: str


class KmeansdError(Exception):
    code = "internal_error"

    def __init__(self, detail: str, faults: Iterable[FieldError] = ()) -> None:
        super().__init__(detail)
        self.detail, self.faults = detail, list(faults)

    def __reduce__(self) -> tuple[object, ...]:
        # Errors are pickled between processes, and subclasses have different constructors.
        return Exception.__new__, (type(self), self.detail), self.__dict__


class MalformedRequestError(KmeansdError):
    code = "malformed_request"


class UnauthorizedError(KmeansdError):
    code = "unauthorized"


class ForeignRequestError(KmeansdError):
    code = "foreign_request"


class NotFoundError(KmeansdError):
    code = "not_found"


class NoResultError(KmeansdError):
    code = "no_result"


class VersionConflictError(KmeansdError):
    code = "version_conflict"


class TooLargeError(KmeansdError):
    code = "too_large"


class TooManyJobsError(KmeansdError):
    code = "too_many_jobs"


class StoreFullError(KmeansdError):
    code = "store_full"

    def __init__(self, cause: str = "Redis is full.") -> None:
        super().__init__(f"{cause} Delete jobs, datasets or models.")


class StoreUnavailableError(KmeansdError):
    code = "store_unavailable"


class NoWorkerError(KmeansdError):
    code = "no_worker"


class JobTimeoutError(KmeansdError):
    code = "timeout"

    def __init__(self, seconds: float) -> None:
        super().__init__(
            f"The job exceeded its timeout of {seconds:g} seconds. Raise 'timeout_seconds', or "
            "reduce the work."
        )


class WorkerLostError(KmeansdError):
    code = "worker_lost"


class SetupError(KmeansdError):
    """The service cannot start with its configuration."""

    code = "bad_setup"


class InputError(KmeansdError):
    """A well-formed request whose content cannot be used."""


class InvalidRequestError(InputError):
    code = "invalid_request"


class LimitExceededError(InputError):
    code = "limit_exceeded"


class TooCostlyError(InputError):
    code = "too_costly"


class WebhookRejectedError(InputError):
    code = "webhook_refused"


class UnreadableDataError(InputError):
    code = "unreadable_data"


class UnknownDatasetError(InputError):
    code = "unknown_dataset"


class UnknownModelError(InputError):
    code = "unknown_model"


class ModelMismatchError(InputError):
    code = "model_mismatch"


class UnknownColumnError(InputError):
    code = "unknown_column"


class UnusableColumnError(InputError):
    code = "unusable_column"


class MissingValuesError(InputError):
    code = "missing_values"


class NotDistancesError(InputError):
    code = "not_distances"


class IdempotencyConflictError(InputError):
    code = "idempotency_conflict"


class TooFewRowsError(InputError):
    code = "too_few_rows"


class TooFewDistinctRowsError(InputError):
    code = "too_few_distinct_rows"

    def __init__(self, k: int, distinct_row_count: int) -> None:
        super().__init__(
            f"k is {k}, but the number of distinct rows is {distinct_row_count}. "
            "Choose a smaller k or supply more distinct rows."
        )


def quote(text: object) -> str:
    """Quote `text` for a message, truncated to 60 characters."""
    text = str(text)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def quote_names(names: Iterable[object], max_count: int = 10) -> str:
    """Quote the first `max_count` of `names`, and count the others."""
    names = list(names)
    suffix = f" and {len(names) - max_count} more" if len(names) > max_count else ""
    return ", ".join(quote(name) for name in names[:max_count]) + suffix


def suggest_name(unknown: str, known: Iterable[str]) -> str:
    """Return a sentence that suggests the `known` name closest to `unknown`, or lists them."""
    by_lower = {name.lower(): name for name in known}
    if matches := get_close_matches(unknown[:200].lower(), by_lower, n=1):
        return f"Did you mean {quote(by_lower[matches[0]])}?"
    return f"Choose from {quote_names(by_lower.values(), _MAX_CHOICES)}."
