"""Matching of a table's columns to a model's, using only the table's description."""

from collections.abc import Sequence
from difflib import get_close_matches

from kmeansd.datasets.table import is_missing
from kmeansd.errors import (
    MissingValuesError,
    ModelMismatchError,
    UnknownColumnError,
    UnusableColumnError,
    quote,
    quote_names,
)
from kmeansd.preprocessing.column_selection import check_dates
from kmeansd.readers.inference.cells import is_numeric
from kmeansd.schemas.datasets import TableDescription
from kmeansd.schemas.models import TableModel


def has_column_names(table: TableDescription) -> bool:
    """Return whether the column names of `table` come from its file."""
    return bool(table.read_as.header) or table.read_as.format in ("parquet", "arrow")


def get_default_column_names(column_count: int) -> list[str]:
    """Return the names of `column_count` columns without a header: x1, x2, and so on."""
    return [f"x{number}" for number in range(1, column_count + 1)]


def match_names(model: TableModel, names: Sequence[str], has_header: bool) -> list[str]:
    """Return the entry of `names` for each column of `model`. Without `has_header`, by position."""
    expected, present = model.columns, set(names)
    absent = [name for name in expected if name not in present]
    # Default names are positions, which identify a column only in rows of the fit's length.
    if not absent and (has_header or not model.input or len(names) == model.input.column_count):
        return list(expected)
    if list(names) != get_default_column_names(len(names)):
        others = sorted(present.difference(expected))
        by_lower = {name.lower(): name for name in others}
        remedy = "Add the missing columns."
        if similar := get_close_matches(absent[0][:200].lower(), by_lower, n=1):
            remedy = f"Did you mean {quote(by_lower[similar[0]])}? Rename it, or add the column."
        elif others:
            remedy = f"Add the missing columns, or rename some of {quote_names(others, 20)}."
        raise UnknownColumnError(
            f"The model needs {quote_names(absent)}, which the rows do not have. {remedy}"
        )
    if len(names) != len(expected):
        raise UnknownColumnError(
            f"The rows have {len(names):,} values and no names, but the model takes "
            f"{len(expected):,}: {quote_names(expected, 50)}. Send them in that order, or by name."
        )
    return list(names)


def match_columns(model: TableModel, table: TableDescription) -> list[str]:
    """Return the names in `table` of the columns of `model`, after validating those columns."""
    indices = {column.name: index for index, column in enumerate(table.columns)}
    names = match_names(model, list(indices), has_column_names(table))
    check_read_options(model, table)
    types = model.input.column_types if model.input else {}
    for model_name, name in zip(model.columns, names, strict=True):
        if model_name in model.categories:
            continue
        index = indices[name]
        column, is_datetime = table.columns[index], types.get(model_name, "").startswith("date")
        if column.missing < table.rows:
            if column.type != ("datetime" if is_datetime else "number"):
                preview = [row[index] for row in table.preview if not is_missing(row[index])]
                examples = f", beginning {quote_names(preview)}" if preview else ""
                raise UnusableColumnError(
                    f"The model takes {'dates' if is_datetime else 'numbers'} in "
                    f"{quote(model_name)}, but the column is of type {column.type}{examples}. "
                    "Correct its values, set them to null, or set the read option 'column_types'."
                )
            if column.stray:
                raise UnusableColumnError(
                    f"The model takes numbers in {quote(model_name)}, but the column has "
                    f"{quote(column.stray.value)} in row {column.stray.row}. Correct it, set it "
                    "to null, or add it to the read option 'missing_values'."
                )
            check_dates(column)
        if column.missing and model.missing == "error":
            raise MissingValuesError(
                f"Column {quote(name)} has missing values in {column.missing:,} rows, and the "
                "model was fitted with 'missing' set to 'error'. Fill them in."
            )
    return names


def check_read_options(model: TableModel, table: TableDescription) -> None:
    """Raise if the numbers of `table` may have been parsed unlike those of the input of `model`."""
    _check_decimal(model, table)
    _check_missing_values(model, table)


def _check_decimal(model: TableModel, table: TableDescription) -> None:
    """Raise if `table` was read with a guessed decimal separator that is not that of `model`."""
    decimal, read_as = model.input.decimal if model.input else None, table.read_as
    if decimal and read_as.decimal_is_guess and read_as.decimal != decimal:
        raise ModelMismatchError(
            f"The model's input had the decimal separator '{decimal}', but this table was read "
            f"with '{read_as.decimal}', and its numbers are valid with both. Send it again with "
            "the read option 'decimal'."
        )


def _check_missing_values(model: TableModel, table: TableDescription) -> None:
    """Raise if `table` may hold a missing value marker of `model` as an ordinary value."""
    markers = model.input.missing_values if model.input else []
    # Any other marker is reported as an invalid value or as an unseen category.
    applied = table.read_as.missing_values or []
    if unread := [item for item in markers if is_numeric(item) and item not in applied]:
        raise ModelMismatchError(
            f"The model's input was read with {quote_names(unread)} as missing, but this table was "
            f"not. Send it again with the read option missing_values={','.join(markers)}"
        )
