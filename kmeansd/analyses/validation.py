"""Spec validation and defaults that several kinds use when planning."""

from typing import TypeVar

from kmeansd.errors import FieldError, InvalidRequestError, LimitExceededError
from kmeansd.schemas.common import RequestModel
from kmeansd.settings import Settings

AnyOptions = TypeVar("AnyOptions", bound=RequestModel)


def check_limit(pointer: str, value: int, setting: str, settings: Settings) -> None:
    """Raise if `value`, at `pointer` in the spec, exceeds the setting named `setting`."""
    if value > getattr(settings, setting):
        key = pointer.rpartition("/")[2]
        detail = f"'{key}' is {value:,}, and the limit is {settings.format_limit(setting)}."
        raise LimitExceededError(detail, [FieldError(pointer, detail)])


def build_validation_error(pointer: str, detail: str) -> InvalidRequestError:
    """Return an error with `detail` for the spec field at `pointer`."""
    return InvalidRequestError(detail, [FieldError(pointer, detail)])


def resolve_options(value: bool | AnyOptions, options_type: type[AnyOptions]) -> AnyOptions | None:
    """Return `value` as an `options_type`: the defaults for true, and None for false."""
    if isinstance(value, bool):
        return options_type() if value else None
    return value
