"""Base models, field types and name validation shared by all schemas."""

import re
from typing import TYPE_CHECKING, Annotated, Any, Generic, TypeAlias, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, SkipValidation
from pydantic_core import PydanticCustomError

from kmeansd.errors import InvalidRequestError, quote

Item = TypeVar("Item")

# A JSON array in a result: a NumPy array or a list from an analysis, and a list once parsed.
# It is neither copied nor validated. NumPy is imported only for typing, as the client lacks it.
if TYPE_CHECKING:
    from numpy.typing import NDArray

    Array: TypeAlias = list[Item] | NDArray[Any]
else:
    Array = Annotated[list[Item], SkipValidation]

# Marks a result field that has one entry per row. The summary view omits it.
PER_ROW = object()


def _drop_zero_fraction(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


# JSON does not distinguish 2 from 2.0, and some clients serialize every number as a float.
_COERCE_INTEGER = BeforeValidator(_drop_zero_fraction)
Count = Annotated[int, Field(ge=1, lt=2**31), _COERCE_INTEGER]
Seed = Annotated[int, Field(ge=0, lt=2**63), _COERCE_INTEGER]


class RequestModel(BaseModel):
    """A request document. Types are not coerced, and unknown keys are rejected."""

    model_config = ConfigDict(
        extra="forbid", strict=True, allow_inf_nan=False, use_attribute_docstrings=True
    )


class ResponseModel(BaseModel):
    """A response document."""

    model_config = ConfigDict(use_attribute_docstrings=True)


class JobWarning(ResponseModel):
    """A warning about the input, or about a default that was applied to it."""

    code: str
    detail: str


# The code of the warning that a fit was not saved under `save_as`.
NOT_PUBLISHED = "not_published"


class ProblemItem(ResponseModel):
    pointer: str
    """A JSON pointer into the spec, or the name of a query option."""
    detail: str


class Problem(ResponseModel):
    """An error, as in RFC 9457."""

    type: str = "about:blank"
    title: str
    status: int
    code: str
    """A stable, machine-readable identifier."""
    detail: str
    """The cause and the remedy, in human-readable form."""
    errors: list[ProblemItem] = []


class Page(ResponseModel, Generic[Item]):
    items: list[Item]
    """Newest first."""
    next: str | None
    """Pass it as `after` for the next page; null on the last."""


ID_PREFIXES = ("ds_", "job_", "mdl_")
NAME_RULE = f"up to 64 letters, digits, '_', '.' or '-', not starting with {', '.join(ID_PREFIXES)}"
_NAME_PATTERN = r"^[A-Za-z0-9_.-]{1,64}$"


def require_value(condition: bool, expected: str) -> None:
    """Fail a field validator unless `condition` holds. `expected` describes the valid values."""
    if not condition:
        raise PydanticCustomError(
            "unexpected_value", "Input should be {expected}", {"expected": expected}
        )


def is_valid_name(text: str) -> bool:
    """Return whether `text` can be the name of a dataset, model or schedule."""
    # URL normalization removes the path segments "." and "..".
    is_reserved = text in (".", "..") or text.startswith(ID_PREFIXES)
    return bool(re.fullmatch(_NAME_PATTERN, text)) and not is_reserved


def validate_name(text: str) -> None:
    """Raise `InvalidRequestError` unless `text` is a valid name."""
    if not is_valid_name(text):
        raise InvalidRequestError(f"{quote(text)} cannot be a name. Use {NAME_RULE}.")


def _validate_name_field(text: str) -> str:
    require_value(is_valid_name(text), f"a name of {NAME_RULE}")
    return text


Name = Annotated[
    str, Field(json_schema_extra={"pattern": _NAME_PATTERN}), AfterValidator(_validate_name_field)
]
