"""Builds a table from a reader's raw columns: applies the read options, and infers the rest."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import polars as pl

from kmeansd.datasets.table import ParsedTable
from kmeansd.errors import UnknownColumnError, UnreadableDataError, quote, quote_names, suggest_name
from kmeansd.readers.inference.cells import (
    MISSING_PATTERN,
    ParsedColumn,
    RawColumn,
    concatenate_columns,
    split_columns,
    to_strings,
)
from kmeansd.readers.inference.column_types import keep_na_as_value, parse_columns
from kmeansd.readers.inference.extent import drop_rows
from kmeansd.readers.inference.id_columns import (
    is_id_name,
    is_index_name,
    is_key_column,
    is_labeled_matrix,
)
from kmeansd.readers.inference.reporting import report_column_inference
from kmeansd.readers.inference.totals import find_summary_rows
from kmeansd.readers.table_parts import assemble_table, describe_column
from kmeansd.readers.validation import check_shape
from kmeansd.schemas.common import JobWarning
from kmeansd.schemas.datasets import DeclaredType, ReadAs, ReadOptions
from kmeansd.settings import Settings

# Column types that apply if the file has those columns, and `column_types` does not name them.
TypeDefaults = Mapping[str, DeclaredType] | None

_GRID_FORMATS = ("csv", "xlsx")


def build_table(
    header: Sequence[str] | None,
    columns: list[RawColumn],
    read_as: ReadAs,
    options: ReadOptions,
    settings: Settings,
    warnings: Sequence[JobWarning] = (),
    default_types: TypeDefaults = None,
    index_column_count: int = 0,
    declared_text: Collection[int] = (),
) -> ParsedTable:
    """Build a table from the `columns` of any format, named by `header`, with `options`.

    The description gets `warnings`, and `read_as` completed with what was inferred. The file
    declares the first `index_column_count` columns as its index, and those at the indices
    `declared_text` as strings. Rows are skipped here unless `read_as` shows that the reader did.
    """
    read_as, warnings = read_as.model_copy(), list(warnings)
    if read_as.format not in _GRID_FORMATS:
        columns = _skip_rows(columns, read_as, options, settings)
    if options.transpose:
        header, columns = _transpose(header, columns, index_column_count > 0, options, settings)
        read_as.transpose, index_column_count, declared_text = True, 0, ()
    names = _deduplicate_names(header or [""] * len(columns), warnings)
    declared = _index_declared_types(names, default_types or {}, options.column_types or {})
    # Plain numerals, such as postal codes, are strings on purpose. Prices or columns with invalid
    # values are strings only because the writer could not parse them.
    declared |= {i: "text" for i in declared_text if i not in declared and _is_numerals(columns[i])}

    typed = parse_columns(names, columns, declared, options, read_as.delimiter or ",")
    read_as.skip_totals = options.skip_totals
    is_grid = read_as.format in _GRID_FORMATS
    may_have_totals = is_grid if options.skip_totals is None else options.skip_totals
    if may_have_totals and (rows := find_summary_rows(typed.columns, bool(options.skip_totals))):
        columns, read_as.skip_totals = drop_rows(columns, rows), True
        check_shape(len(columns[0]), len(columns), settings)
        typed = parse_columns(names, columns, declared, options, read_as.delimiter or ",")
        detail = (
            f"Rows of totals or averages were skipped: {len(rows):,}, from row {rows[0] + 1}. To "
            "keep them, send skip_totals=false."
        )
        warnings.append(JobWarning(code="totals_skipped", detail=detail))
    read_as.decimal = typed.decimal or ("." if is_grid else None)
    read_as.decimal_is_guess = typed.decimal_is_guess
    parsed = _resolve_na(typed.columns, options.na_is_value, is_grid)
    for name, column in zip(names, parsed, strict=True):
        if (options.column_types or {}).get(name) == "boolean" != column.type:
            raise UnreadableDataError(
                f"Column {quote(name)} has values other than true, false, yes, no, 1 and 0. Make "
                "it text in 'column_types'."
            )

    ids, indices, keys = _find_id_columns(header, names, parsed, declared, index_column_count)
    # In a matrix, such as the distances of points on a line, 0, 1, 2, ... are values.
    is_square = not header and len(columns[0]) == len(columns)
    keys = [] if read_as.format == "npy" or is_square else keys
    id_like = {*ids, *indices, *keys}
    described = [describe_column(name, parsed[i], i in id_like) for i, name in enumerate(names)]
    report_column_inference(described, parsed, keys, options, read_as, warnings)
    texts = [index for index, column in enumerate(parsed) if column.type == "text"]
    return assemble_table(described, parsed, ids + texts + keys[::-1] + indices, read_as, warnings)


def select_rows(row_count: int, read_as: ReadAs, options: ReadOptions) -> slice:
    """Return which of `row_count` rows of a typed format `options` keep, and update `read_as`."""
    if options.header_rows or options.units_row:
        raise UnreadableDataError(
            f"'header_rows' and 'units_row' are for CSV files and sheets, but the format is "
            f"{read_as.format}. Remove them, or use 'skip_rows'."
        )
    start = 0 if read_as.skip_rows else options.skip_rows or 0
    read_as.skip_rows, read_as.skip_footer = options.skip_rows, options.skip_footer
    return slice(start, max(start, row_count - (options.skip_footer or 0)))


def _skip_rows(
    columns: list[RawColumn], read_as: ReadAs, options: ReadOptions, settings: Settings
) -> list[RawColumn]:
    rows = select_rows(len(columns[0]), read_as, options)
    check_shape(rows.stop - rows.start, len(columns), settings)
    return columns if rows == slice(0, len(columns[0])) else [column[rows] for column in columns]


def _transpose(
    header: Sequence[str] | None,
    columns: list[RawColumn],
    has_index: bool,
    options: ReadOptions,
    settings: Settings,
) -> tuple[list[str] | None, list[RawColumn]]:
    """Swap rows and columns. A first column of labels becomes the header, and the reverse."""
    first_name = header[0].strip() if header else "x1"
    first_type = parse_columns([""], columns[:1], {}, options, ",").columns[0].type
    has_labels = (
        has_index or first_type != "number" or is_index_name(first_name) or is_id_name(first_name)
    )
    values, row_count = columns[has_labels:], len(columns[0])
    check_shape(len(values), row_count, settings)
    transposed: list[RawColumn]
    if any(isinstance(column, pl.Series) for column in values):
        cells = concatenate_columns(to_strings(column, options.decimal or ".") for column in values)
        order = np.arange(len(cells)).reshape(-1, row_count).T.ravel()
        transposed = [*split_columns(cells.gather(order), len(values))]
    else:
        transposed = list(np.column_stack(values))
    names = to_strings(columns[0]).fill_null("").to_list() if has_labels else [""] * row_count
    if header is None:
        return names if has_labels else None, transposed
    labels = pl.Series(list(header[has_labels:]), dtype=pl.String)
    return [header[0] if has_labels else "", *names], [labels, *transposed]


def _index_declared_types(
    names: list[str], defaults: Mapping[str, DeclaredType], requested: Mapping[str, DeclaredType]
) -> dict[int, DeclaredType]:
    indices = {name: index for index, name in enumerate(names)}
    if unknown := [name for name in requested if name not in indices]:
        suggestion = suggest_name(unknown[0], names)
        raise UnknownColumnError(
            f"'column_types' names {quote(unknown[0])}, which is not a column. {suggestion}"
        )
    return {
        indices[name]: type_ for name, type_ in {**defaults, **requested}.items() if name in indices
    }


def _is_numerals(column: RawColumn) -> bool:
    cells = to_strings(column)
    number_count = cells.cast(pl.Float64, strict=False).count()
    return (
        number_count > 0
        and number_count == cells.count() - cells.str.contains(MISSING_PATTERN).sum()
    )


def _resolve_na(
    columns: list[ParsedColumn], requested: bool | None, is_grid: bool
) -> list[ParsedColumn]:
    """Return `columns` with NA as a value in those text columns where it does not mean missing."""
    # R writes every missing value as NA, so a file with NA among numbers means missing by it.
    is_r_style = any("NA" in column.markers for column in columns if column.type == "number")

    def is_value(column: ParsedColumn) -> bool:
        if column.type != "text" or column.raw_text is None or "NA" not in column.markers:
            return False
        if requested is not None or not is_grid:
            return requested is not False
        has_values = column.missing_count < len(column.raw_text)
        return has_values and column.raw_text.has_nulls() and not is_r_style

    return [keep_na_as_value(column) if is_value(column) else column for column in columns]


def _find_id_columns(
    header: Sequence[str] | None,
    names: list[str],
    columns: list[ParsedColumn],
    declared: Mapping[int, DeclaredType],
    index_column_count: int,
) -> tuple[list[int], list[int], list[int]]:
    """Return the indices of ids by name, of unnamed indexes, and of keys by content."""
    ids = [index for index, declared_type in declared.items() if declared_type == "id"]
    if header and is_labeled_matrix(names, columns[0]):
        # The other names are labels, such as ID for Idaho.
        return [*ids, 0], [], []
    leading = header[: max(1, index_column_count)] if header and len(columns) > 1 else []
    candidates = [
        index for index in range(len(names)) if declared.get(index) not in ("id", "number")
    ]
    indices = [
        i for i in candidates[: len(leading)] if i < len(leading) and is_index_name(leading[i])
    ]
    ids += [
        i
        for i in candidates
        if i not in indices and (i < index_column_count or is_id_name(names[i]))
    ]
    excluded = {*ids, *indices}
    numeric = [
        i for i, column in enumerate(columns) if column.type == "number" and i not in excluded
    ]
    keys = [
        index
        for index in numeric
        if index not in declared
        and is_key_column(names[index] if header else None, index, columns[index])
    ]
    # The only numbers of a table are what it is clustered on, unless it has text instead.
    has_other_columns = len(keys) + len(excluded) < len(columns)
    return ids, indices, keys if has_other_columns else []


def _deduplicate_names(header: Sequence[str], warnings: list[JobWarning]) -> list[str]:
    base_names = [name.strip() or f"x{index}" for index, name in enumerate(header, 1)]
    used_names, counts = set(base_names), dict[str, int]()
    names, renamed = [], []
    for name in base_names:
        unique = name
        while name in counts and unique in used_names:
            counts[name] += 1
            unique = f"{name}_{counts[name]}"
        counts.setdefault(name, 1)
        used_names.add(unique)
        names.append(unique)
        if unique != name:
            renamed.append(unique)
    if renamed:
        detail = f"Duplicate column names were given a numeric suffix: {quote_names(renamed)}."
        warnings.append(JobWarning(code="columns_renamed", detail=detail))
    return names
