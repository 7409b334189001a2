"""Validation of parsed JSON bodies, with errors that name the field and the expected value."""

import json
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from kmeansd.errors import FieldError, InvalidRequestError, ModelMismatchError, quote, suggest_name
from kmeansd.schemas.cluster_names import ModelPatch
from kmeansd.schemas.jobs import SPECS, JobSpec
from kmeansd.schemas.model_migration import READABLE_VERSIONS
from kmeansd.schemas.models import MODELS, AnyModel, ModelMetadata, TableModel

ModelT = TypeVar("ModelT", bound=BaseModel)

# Pydantic reports every unknown key, and suggesting a name for each is slow.
_MAX_ERRORS = 40
_MAX_VALUE_LENGTH = 60
# The expected value for each Pydantic error type, as a template over the error's `ctx`.
_EXPECTED_VALUES = {
    **dict.fromkeys(("int_type", "int_parsing", "int_from_float"), "a valid integer"),
    **dict.fromkeys(("float_type", "float_parsing"), "a valid number"),
    **dict.fromkeys(("bool_type", "bool_parsing"), "a valid boolean"),
    **dict.fromkeys(("model_type", "dict_type"), "an object"),
    **dict.fromkeys(("literal_error", "unexpected_value"), "{expected}"),
    "string_type": "a valid string",
    "list_type": "a valid list",
    "finite_number": "a finite number",
    "greater_than": "greater than {gt:.19g}",
    "greater_than_equal": "greater than or equal to {ge:.19g}",
    "less_than": "less than {lt:.19g}",
    "less_than_equal": "less than or equal to {le:.19g}",
}
_Path = tuple[str | int, ...]


def parse_spec(body: Any) -> JobSpec:
    """Return `body` as the spec of its `kind`."""
    if not isinstance(body, dict):
        raise InvalidRequestError(
            'A spec is a JSON object, such as {"kind": "kmeans", "k": 2, "data": [[1], [2], [9]]}.'
        )
    return validate(_select_type(body, SPECS, "job"), body)


def parse_model(body: Any) -> AnyModel:
    """Return `body` as the model document of its `kind`, ignoring store metadata."""
    if not isinstance(body, dict):
        raise InvalidRequestError("A model is a JSON object, as GET /v1/models/{ref} returns it.")
    if (version := body.get("format_version")) not in READABLE_VERSIONS:
        cause = f"The model has format {_format_value(version)}"
        if version is None:
            cause = "'format_version' is required"
        detail = f"{cause}, and this release reads {' and '.join(map(str, READABLE_VERSIONS))}."
        raise build_invalid_request_error([FieldError("/format_version", detail)])
    return validate(_select_type(body, MODELS, "model"), remove_model_metadata(body))


def remove_model_metadata(body: dict[str, Any]) -> dict[str, Any]:
    """Return the exported model `body` without the keys that the store adds."""
    return {key: value for key, value in body.items() if key not in ModelMetadata.model_fields}


def apply_model_patch(model: AnyModel, body: Any) -> TableModel:
    """Validate `body` as a `ModelPatch` of `model`, and return the patched copy."""
    names = validate(ModelPatch, body).cluster_names
    if not isinstance(model, TableModel):
        raise ModelMismatchError(
            f"A '{model.kind}' model has no cluster names. Name a model of the kind 'kmeans'."
        )
    if len(names) != model.k:
        detail = (
            f"'cluster_names' has {len(names):,} names, and the model's k is {model.k:,}. "
            "Supply one per cluster."
        )
        raise build_invalid_request_error([FieldError("/cluster_names", detail)])
    return model.model_copy(update={"cluster_names": names})


def validate(model: type[ModelT], body: Any) -> ModelT:
    """Return `body` as an instance of `model`, or raise `InvalidRequestError`."""
    try:
        return model.model_validate(body)
    except ValidationError as error:
        field_errors = _to_field_errors(error.errors(include_url=False), body, model)
        raise build_invalid_request_error(field_errors) from None


def build_invalid_request_error(field_errors: list[FieldError]) -> InvalidRequestError:
    """Return an error that holds `field_errors`, with the first three as its detail."""
    detail = " ".join(error.detail for error in field_errors[:3])
    if len(field_errors) > 3:
        detail += f" There are {len(field_errors) - 3} more errors; see 'errors'."
    return InvalidRequestError(detail, field_errors)


def _select_type(
    body: dict[str, Any], kinds: Mapping[str, type[ModelT]], noun: str
) -> type[ModelT]:
    kind = body.get("kind")
    if not isinstance(kind, str) or kind not in kinds:
        cause = "'kind' is required." if kind is None else f"{quote(kind)} is not a kind of {noun}."
        detail = f"{cause} {suggest_name(str(kind), kinds)}"
        raise build_invalid_request_error([FieldError("/kind", detail)])
    return kinds[kind]


def _to_field_errors(
    errors: list[ErrorDetails], body: Any, model: type[BaseModel]
) -> list[FieldError]:
    # A union reports one error for each member, so group the errors by path.
    by_path: dict[_Path, list[ErrorDetails]] = {}
    for error in errors[:_MAX_ERRORS]:
        by_path.setdefault(_get_path(body, error), []).append(error)
    # An error inside a value identifies the intended member, so drop the other members' errors.
    parents = {path[:length] for path in by_path for length in range(len(path))}
    return [
        FieldError(_format_pointer(path), _format_detail(path, path_errors, model))
        for path, path_errors in by_path.items()
        if path not in parents
    ]


def _get_path(value: Any, error: ErrorDetails) -> _Path:
    """Return the location of `error` in `value`, without the union member names of Pydantic."""
    path = []
    for key in error["loc"]:
        if isinstance(key, int) or (isinstance(value, dict) and key in value):
            value = value[key]
            path.append(key)
    return (*path, error["loc"][-1]) if error["type"] == "missing" else tuple(path)


def _format_pointer(path: _Path) -> str:
    return "".join("/" + str(key)[:200].replace("~", "~0").replace("/", "~1") for key in path)


def _format_detail(path: _Path, errors: list[ErrorDetails], model: type[BaseModel]) -> str:
    name, first = quote(".".join(map(str, path))) if path else "The body", errors[0]
    if first["type"] == "value_error":
        return f"{name} is not valid: {str(first['ctx']['error']).removesuffix('.')}."
    if first["type"] == "missing":
        return f"{name} is required."
    if first["type"] == "extra_forbidden":
        suggestion = suggest_name(str(path[-1]), _list_keys(model, path[:-1]))
        return f"{name} is not a known key. {suggestion}"
    if first["type"] not in _EXPECTED_VALUES:
        return f"{name} cannot be {_format_value(first['input'])}: {first['msg']}."
    expected = (
        _EXPECTED_VALUES[error["type"]].format_map(error.get("ctx", {}))
        for error in errors
        if error["type"] in _EXPECTED_VALUES
    )
    return f"{name} should be {', or '.join(expected)}, but is {_format_value(first['input'])}."


def _format_value(value: Any) -> str:
    """Format `value` as JSON, so that the number 0 differs from the string '0'."""
    if isinstance(value, str):
        return quote(value)
    text = "".join(islice(json.JSONEncoder(default=str).iterencode(value), _MAX_VALUE_LENGTH))
    return text if len(text) <= _MAX_VALUE_LENGTH else text[: _MAX_VALUE_LENGTH - 3] + "..."


def _list_keys(model: Any, path: _Path) -> list[str]:
    for key in path:
        if isinstance(key, str):
            model = next(_iter_models(model.model_fields[key].annotation))
    return list(model.model_fields)


def _iter_models(annotation: Any) -> Iterator[Any]:
    if hasattr(annotation, "model_fields"):
        yield annotation
    for member in get_args(annotation):
        yield from _iter_models(member)
