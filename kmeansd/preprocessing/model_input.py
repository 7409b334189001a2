"""Reading of a prediction's input in the format of the fit's input.

A few rows are often ambiguous by themselves, so each plausible layout is tried until the model's
columns are found. The caller's read options always take precedence.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Literal, cast

from kmeansd.datasets.buffers import ParsedDataset
from kmeansd.datasets.table import ParsedTable, Table
from kmeansd.errors import InputError, ModelMismatchError, UnknownColumnError, UnreadableDataError
from kmeansd.preprocessing.column_matching import (
    get_default_column_names,
    has_column_names,
    match_names,
)
from kmeansd.preprocessing.preprocessor import Preprocessor
from kmeansd.readers.dispatch import read_file, read_table
from kmeansd.readers.image.reader import is_image
from kmeansd.readers.json_reader import read_rows
from kmeansd.schemas.datasets import (
    Column,
    DeclaredType,
    Description,
    ReadOptions,
    TableDescription,
)
from kmeansd.schemas.models import AnyModel, InputFormat, TableModel
from kmeansd.schemas.specs import Spec
from kmeansd.settings import Settings

_Reader = Callable[[dict[str, Any]], ParsedTable]
_OTHER_DECIMAL = {".": ",", ",": "."}


def describe_input(table: TableDescription, preprocessor: Preprocessor) -> InputFormat:
    """Return the format in which `table` holds the columns of `preprocessor`."""
    read_as, by_name = table.read_as, {column.name: column for column in table.columns}
    categories = {item for items in preprocessor.categories.values() for item in items}
    # Whole numbers do not determine the separator, so they must not bind later input to one.
    is_default_decimal = read_as.decimal == "." and read_as.decimal_is_guess is None
    return InputFormat(
        column_types={
            name: _get_declared_type(by_name[name], name in preprocessor.categories)
            for name in preprocessor.columns
        },
        column_count=len(table.columns),
        header=has_column_names(table),
        delimiter=read_as.delimiter,
        decimal=None if is_default_decimal else cast(Literal[".", ","] | None, read_as.decimal),
        encoding=read_as.encoding,
        sheet=read_as.sheet,
        skip_rows=read_as.skip_rows,
        header_rows=read_as.header_rows,
        transpose=bool(read_as.transpose),
        missing_values=[item for item in read_as.missing_values or () if item not in categories],
    )


def read_input(
    data: bytes | list[Any],
    options: ReadOptions,
    settings: Settings,
    spec: Spec,
    model: AnyModel | None,
) -> ParsedDataset[Description]:
    """Parse the file or JSON rows `data` with `options`, for `spec` and the `model` it names."""
    is_table = not (isinstance(data, bytes) and is_image(data))
    if spec.kind == "predict" and isinstance(model, TableModel) and is_table:
        return read_for_model(data, options, settings, model)
    if isinstance(data, bytes):
        return read_file(data, options, settings)
    return read_rows(data, options, settings)


def read_for_model(
    data: bytes | list[Any], options: ReadOptions, settings: Settings, model: TableModel
) -> ParsedTable:
    """Parse the table `data` with `options`, and otherwise as the input of `model` was parsed."""
    read: Callable[..., ParsedTable] = read_table if isinstance(data, bytes) else read_rows
    if (fitted := model.input) is None:
        return read(data, options, settings)
    requested = options.model_dump(exclude_none=True)
    requested["missing_values"] = [*fitted.missing_values, *(options.missing_values or ())] or None

    def read_with(types: dict[str, DeclaredType], overrides: dict[str, Any]) -> ParsedTable:
        merged = options.model_copy(update={"decimal": fitted.decimal} | overrides | requested)
        return read(data, merged, settings, default_types=types)

    errors: list[InputError] = []
    attempted, invalid_tables = [], []
    for layout, types in _iter_layouts(model, fitted):
        if (attempt := (layout | requested, types)) in attempted:
            continue
        attempted.append(attempt)
        try:
            parsed = _read_layout(partial(read_with, types), layout, model, fitted, requested)
            # Unnamed rows in the model's order have other names than they had in the fit.
            matched = _map_types(_match_table(model, parsed.description), model, fitted)
            if not matched.items() <= types.items():
                parsed = _read_layout(partial(read_with, matched), layout, model, fitted, requested)
        except (UnreadableDataError, UnknownColumnError) as error:
            errors.append(error)
            continue
        if _is_plausible(parsed.description, model):
            return parsed
        invalid_tables.append(parsed)
    if invalid_tables:
        return invalid_tables[0]  # Matching its columns reports the invalid value.
    # The last layout is fully inferred, so its error is the one that an upload would get.
    raise errors[-1]


def _get_declared_type(column: Column, is_categorical: bool) -> DeclaredType:
    if column.type == "number":
        return "number"
    if is_categorical:
        return "text"
    if column.date_order is None:
        return "datetime"
    return "date_dmy" if column.date_order == "dmy" else "date_mdy"


def _map_types(
    names: Sequence[str], model: TableModel, fitted: InputFormat
) -> dict[str, DeclaredType]:
    """Return the types in `fitted`, keyed by the `names` that the columns of `model` have."""
    pairs, types = zip(names, model.columns, strict=True), fitted.column_types
    return {name: types[column] for name, column in pairs if column in types}


def _iter_layouts(
    model: TableModel, fitted: InputFormat
) -> Iterator[tuple[dict[str, Any], dict[str, DeclaredType]]]:
    """Yield the read options to try, each with the column types for the names that it gives."""
    by_name = fitted.column_types
    by_position = _map_types(get_default_column_names(len(model.columns)), model, fitted)
    if fitted.transpose:
        yield {"transpose": True}, by_name
    if fitted.header:
        yield {"header": True}, by_name
        yield {"header": True, "delimiter": fitted.delimiter}, by_name
    else:
        # A type for the last column keeps empty columns, so that the rows have the fit's length.
        types: dict[str, DeclaredType] = {f"x{fitted.column_count}": "text", **by_name}
        yield {"header": False, "delimiter": fitted.delimiter}, types
        yield {"header": False}, types
    # Tried late, because skipping rows of a file that has no preamble would lose data.
    location = fitted.model_dump(include={"sheet", "skip_rows", "header_rows"}, exclude_none=True)
    if location and fitted.header:
        yield location | ({"transpose": True} if fitted.transpose else {"header": True}), by_name
    yield {}, by_position | by_name


def _read_layout(
    read: _Reader,
    layout: dict[str, Any],
    model: TableModel,
    fitted: InputFormat,
    requested: dict[str, Any],
) -> ParsedTable:
    """Read with `layout`, and raise unless that gives the columns of `model`."""
    parsed = read(layout)
    encodings = (parsed.description.read_as.encoding, fitted.encoding)
    # One single-byte encoding cannot be distinguished from another.
    if len(set(encodings)) == 2 and all(name and "utf" not in name.lower() for name in encodings):
        layout = layout | {"encoding": fitted.encoding}
        parsed = read(layout)
    table = parsed.description
    names = _match_table(model, table)
    if fitted.decimal is None or "decimal" in requested:
        return parsed
    is_invalid = _has_invalid_value(table, model)
    # A file that is delimited by commas rarely has decimal commas, whatever the fit's file had.
    is_doubtful = table.read_as.delimiter == fitted.decimal != fitted.delimiter
    if not is_invalid and not (is_doubtful and len(table.columns) > 1):
        return parsed
    other = read(layout | {"decimal": _OTHER_DECIMAL[fitted.decimal]})
    if _has_invalid_value(other.description, model):
        return parsed
    if not is_invalid and _read_numbers(parsed, names) != _read_numbers(other, names):
        raise ModelMismatchError(
            "The model's input had decimal commas, but this file is delimited by commas, and has "
            "numbers that are valid with both separators. Set the option decimal=. or decimal=,"
        )
    return other


def _match_table(model: TableModel, table: TableDescription) -> list[str]:
    names = [column.name for column in table.columns]
    return match_names(model, names, has_column_names(table))


def _is_plausible(table: TableDescription, model: TableModel) -> bool:
    """Names confirm a layout. Without them, only values can reveal a wrong header or delimiter."""
    if has_column_names(table):
        return True
    starts_with_names = all(name in table.preview[0] for name in model.columns)
    return not starts_with_names and not _has_invalid_value(table, model)


def _has_invalid_value(table: TableDescription, model: TableModel) -> bool:
    pairs = zip(_match_table(model, table), model.columns, strict=True)
    names = {name for name, model_name in pairs if model_name not in model.categories}
    return any(column.stray for column in table.columns if column.name in names)


def _read_numbers(parsed: ParsedTable, names: Sequence[str]) -> bytes:
    table = Table("", parsed.description, parsed.read)
    blocks = table.iter_number_blocks(names, table.description.rows)
    return b"".join(block.tobytes() for _, block in blocks)
