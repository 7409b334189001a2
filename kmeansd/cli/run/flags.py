"""The flags of `kmeansd run`, generated from the schemas, and their conversion to a spec."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from inspect import Parameter
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

import typer
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from kmeansd.errors import InvalidRequestError
from kmeansd.schemas.datasets import ReadOptions
from kmeansd.schemas.jobs import SPECS

_KeyPath = tuple[str, ...]
# `--kind` and FILE supply these keys.
_EXCLUDED_PATHS = {("kind",), ("data",)}


class Flag(NamedTuple):
    path: _KeyPath  # from the root of the spec
    fields: dict[str, FieldInfo]  # by job kind

    @property
    def parameter(self) -> str:
        return "_".join(self.path)

    @property
    def name(self) -> str:
        return self.parameter.replace("_", "-")

    @property
    def variants(self) -> list[Any]:
        """The scalar types, list types and literal values that the key accepts."""
        unions = (_flatten_union(field.annotation) for field in self.fields.values())
        return [variant for union in unions for variant in union if not _is_model(variant)]

    @property
    def is_boolean(self) -> bool:
        return set(self.variants) - {NoneType} == {bool}


def _flatten_union(annotation: Any) -> list[Any]:
    origin, members = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _flatten_union(members[0])
    if origin in (Union, UnionType):
        return [variant for member in members for variant in _flatten_union(member)]
    return list(members) if origin is Literal else [annotation]


def _is_model(variant: Any) -> bool:
    return isinstance(variant, type) and issubclass(variant, BaseModel)


def _walk_fields(model: type[BaseModel], prefix: _KeyPath) -> Iterator[tuple[_KeyPath, FieldInfo]]:
    for key, field in model.model_fields.items():
        yield (*prefix, key), field
        for nested_model in filter(_is_model, _flatten_union(field.annotation)):
            yield from _walk_fields(nested_model, (*prefix, key))


def _build_flags(models: Mapping[str, type[BaseModel]]) -> list[Flag]:
    flags: dict[_KeyPath, Flag] = {}
    for kind, model in models.items():
        for path, field in _walk_fields(model, ()):
            if path not in _EXCLUDED_PATHS:
                flags.setdefault(path, Flag(path, {})).fields[kind] = field
    # A key that accepts only an object is set through the flags of its nested keys.
    return [flag for flag in flags.values() if set(flag.variants) - {NoneType}]


SPEC_FLAGS, READ_FLAGS = _build_flags(SPECS), _build_flags({"tables": ReadOptions})


def build_parameter(flag: Flag) -> Parameter:
    """Return `flag` as a signature parameter, which is how Typer discovers options."""
    names = [f"--{flag.name}/--no-{flag.name}" if flag.is_boolean else f"--{flag.name}"]
    if len(flag.name) == 1:
        names.append(f"-{flag.name}")
    kinds = "" if flag.fields.keys() == SPECS.keys() else f"[{', '.join(flag.fields)}] "
    help_text, metavar = kinds + format_help(flag), None if flag.is_boolean else _get_metavar(flag)
    option = typer.Option(None, *names, help=help_text, metavar=metavar, show_default=False)
    annotation = bool | None if flag.is_boolean else list[str] | None
    return Parameter(flag.parameter, Parameter.KEYWORD_ONLY, default=option, annotation=annotation)


def format_help(flag: Flag) -> str:
    """Return the choices, description and default of `flag`, per kind where they differ."""
    kinds_by_text: dict[str, list[str]] = {}
    for kind, field in flag.fields.items():
        has_default = not field.is_required() and field.default is not None
        default = f"Default: {json.dumps(field.default)}.".replace('"', "") if has_default else ""
        text = " ".join(f"{field.description or ''} {default}".split())
        kinds_by_text.setdefault(text, []).append(kind)
    choices = [repr(value) for value in dict.fromkeys(flag.variants) if isinstance(value, str)]
    sentences = [f"One of {', '.join(choices)}."] if choices else []
    for text, kinds in kinds_by_text.items():
        if text:
            sentences.append(text if len(kinds_by_text) == 1 else f"{', '.join(kinds)}: {text}")
    return " ".join(sentences)


def _get_metavar(flag: Flag) -> str:
    variant = next(variant for variant in flag.variants if variant is not NoneType)
    return {int: "N", float: "X", list: "A,B"}.get(get_origin(variant) or variant, "TEXT")


def apply_flags(
    flags: list[Flag], flag_values: Mapping[str, Any], fields: dict[str, Any]
) -> dict[str, Any]:
    """Set the key of each of `flags` that has a value in `flag_values`, and return `fields`."""
    for flag in flags:
        if (value := flag_values[flag.parameter]) is None:
            continue
        *parent_keys, key = flag.path
        parent = fields
        for parent_key in parent_keys:
            if flag_values.get(parent_key) is False:
                negation = f"--no-{parent_key.replace('_', '-')}"
                raise InvalidRequestError(f"--{flag.name} contradicts {negation}. Remove one.")
            if not isinstance(parent.get(parent_key), dict):
                parent[parent_key] = {}
            parent = parent[parent_key]
        if not flag.is_boolean:
            parent[key] = _merge_values([_parse_value(text, flag.variants) for text in value])
        # Enabling a key must not discard the options that --spec sets for it.
        elif not (value and isinstance(parent.get(key), dict)):
            parent[key] = value
    return fields


def _merge_values(values: list[Any]) -> Any:
    """Concatenate a repeated flag's `values` if they are lists, and otherwise take the last."""
    are_lists = all(isinstance(value, list) for value in values)
    return [item for value in values for item in value] if are_lists else values[-1]


def _parse_value(text: str, variants: list[Any]) -> Any:
    """Parse `text` as one of `variants`, or return it unchanged for the schema to validate."""
    types = {get_origin(v) or (v if isinstance(v, type) else type(v)) for v in variants}
    with suppress(ValueError, RecursionError):
        if type(value := json.loads(text)) in types - {str}:
            return value
    if types & {int, float}:
        with suppress(ValueError):
            return float(text)
    item_types = [get_args(variant)[0] for variant in variants if get_origin(variant) is list]
    item_variants = [variant for item_type in item_types for variant in _flatten_union(item_type)]
    if item_variants and str not in types:
        return [_parse_value(item.strip(), item_variants) for item in text.split(",")]
    return text
