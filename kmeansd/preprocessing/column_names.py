"""Validation and expansion of the column names in a spec."""

from collections import Counter
from collections.abc import Collection, Mapping
from itertools import count, takewhile
from typing import TypeVar

from kmeansd.errors import (
    FieldError,
    UnknownColumnError,
    UnusableColumnError,
    quote,
    quote_names,
    suggest_name,
)
from kmeansd.schemas.specs import TableSpec

AnyTableSpec = TypeVar("AnyTableSpec", bound=TableSpec)

_MAX_SUGGESTIONS = 5
_LIST_KEYS = ("columns", "exclude_columns", "categorical_columns", "profile_columns")
_EXCLUSIVE_KEYS = [
    ("columns", "exclude_columns"),
    ("columns", "profile_columns"),
    ("categorical_columns", "exclude_columns"),
]


def resolve_column_names(
    spec: AnyTableSpec, names: Collection[str], reserved: Mapping[str, str]
) -> AnyTableSpec:
    """Return `spec` with list columns expanded, after validating its column lists for `names`.

    `reserved` maps other spec keys to the columns that they name, which cannot be features.
    """
    requested: dict[str, list[str]] = {key: getattr(spec, key) or [] for key in _LIST_KEYS}
    by_pointer = {
        f"/{key}/{index}": name
        for key, items in requested.items()
        for index, name in enumerate(items)
        if f"{name}.1" not in names
    }
    by_pointer |= {f"/{key}": name for key, name in reserved.items()}
    if isinstance(spec.id_column, str):
        by_pointer["/id_column"] = spec.id_column
    check_columns_exist(by_pointer, names)

    lists = {
        key: [entry for name in items for entry in _expand_name(name, names)]
        for key, items in requested.items()
    }
    for key, items in lists.items():
        if duplicates := [name for name, times in Counter(items).items() if times > 1]:
            _reject_key(key, f"'{key}' repeats {quote_names(duplicates)}. List each once.")
    for key, other_key in _EXCLUSIVE_KEYS:
        removed = {*requested[other_key], *lists[other_key]}
        if overlap := sorted(removed.intersection(requested[key])):
            detail = f"'{key}' and '{other_key}' both list {quote_names(overlap)}. Keep one."
            _reject_key(other_key, detail)
        # An entry of a listed list column may be excluded.
        lists[key] = [name for name in lists[key] if name not in removed]
    if spec.columns and not lists["columns"]:
        _reject_key("columns", "Every entry of 'columns' is excluded. List another column.")
    _check_roles(lists, reserved)
    return spec.model_copy(update={key: items for key, items in lists.items() if requested[key]})


def check_columns_exist(by_pointer: Mapping[str, str], names: Collection[str]) -> None:
    """Raise unless `names` has each value of `by_pointer`, which is keyed by JSON pointer."""
    unknown = [(pointer, name) for pointer, name in by_pointer.items() if name not in names]
    if errors := [
        FieldError(pointer, f"There is no column {quote(name)}. {suggest_name(name, names)}")
        for pointer, name in unknown[:_MAX_SUGGESTIONS]
    ]:
        raise UnknownColumnError(" ".join(error.detail for error in errors), errors)


def _expand_name(name: str, names: Collection[str]) -> list[str]:
    """Return `name`, or the entries `name.1`, `name.2` and so on of a list column."""
    if name in names:
        return [name]
    return list(takewhile(names.__contains__, (f"{name}.{number}" for number in count(1))))


def _check_roles(lists: Mapping[str, list[str]], reserved: Mapping[str, str]) -> None:
    profiled = set(lists["profile_columns"])
    categorical = [name for name in lists["categorical_columns"] if name not in profiled]
    for key, features in [("columns", lists["columns"]), ("categorical_columns", categorical)]:
        for role, name in reserved.items():
            if name in features:
                detail = f"Column {quote(name)} is used as '{role}', so remove it from '{key}'."
                _reject_key(key, detail)
    if lists["columns"] and (unused := sorted(set(categorical) - set(lists["columns"]))):
        detail = (
            f"'categorical_columns' lists {quote_names(unused)}, but 'columns' does not. Add the "
            "names to 'columns' or 'profile_columns', or remove them."
        )
        _reject_key("categorical_columns", detail)


def _reject_key(key: str, detail: str) -> None:
    raise UnusableColumnError(detail, [FieldError(f"/{key}", detail)])
