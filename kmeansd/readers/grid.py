"""Builds a table from a grid of cells, such as a CSV file or a sheet, that declares no layout."""

from collections.abc import Collection, Iterable, Iterator
from typing import Protocol

from kmeansd.datasets.table import ParsedTable
from kmeansd.errors import UnreadableDataError
from kmeansd.readers.inference.cells import RawColumn
from kmeansd.readers.inference.extent import (
    Record,
    count_notes,
    count_titles,
    drop_empty_rows,
    is_empty_column,
)
from kmeansd.readers.inference.header import (
    classify_header,
    count_header_rows,
    is_role_row,
    is_type_row,
    is_units_row,
    join_names,
    resolve_header,
)
from kmeansd.readers.inference.id_columns import may_be_id_name
from kmeansd.readers.table_builder import TypeDefaults, build_table
from kmeansd.readers.validation import check_shape
from kmeansd.schemas.common import JobWarning
from kmeansd.schemas.datasets import ReadAs, ReadOptions
from kmeansd.settings import Settings

HEAD_RECORDS = 300
_HEAD_CELLS, _MIN_HEAD_RECORDS = 100_000, 12


class Grid(Protocol):
    """Cells in numbered lines. Only `read_columns` takes time in proportion to their number."""

    def iter_head(self, first_line: int) -> Iterator[Record]:
        """Yield the non-empty records from `first_line` on."""

    def read_tail(self, first_line: int, min_count: int) -> list[Record]:
        """Return the last records from `first_line` on: all, or more than `min_count`."""

    def read_columns(
        self, first_line: int, footer_count: int, width: int, text_indices: Collection[int]
    ) -> list[RawColumn]:
        """Return `width` columns from `first_line`, without the last `footer_count` records.

        The columns at `text_indices` must preserve the spelling of cells that are stored as text.
        """


def read_grid(
    grid: Grid,
    read_as: ReadAs,
    warnings: list[JobWarning],
    options: ReadOptions,
    settings: Settings,
    default_types: TypeDefaults,
) -> ParsedTable:
    """Find the table in `grid`, and build it with `options` and the limits in `settings`.

    The description gets `warnings`, and `read_as` completed with what was inferred.
    """
    head = _read_head(grid.iter_head((options.skip_rows or 0) + 1), settings)
    read_as = read_as.model_copy(
        update=options.model_dump(include={"skip_rows", "skip_empty_rows"})
    )
    if options.skip_rows is None and (title_count := count_titles(head, not options.header_rows)):
        read_as.skip_rows = head[title_count].line - 1
        detail = (
            f"Lines above the table were skipped: {title_count}, starting with {head[0].text}. "
            "Set 'skip_rows' to change that."
        )
        warnings.append(JobWarning(code="titles_skipped", detail=detail))
        head = head[title_count:]

    header, body = _split_header(head, options, read_as, warnings)
    width = len(header or head[0].cells)
    check_shape(len(body), width, settings)

    footer_count, read_as.skip_footer = options.skip_footer or 0, options.skip_footer
    if options.skip_footer is None:
        tail = grid.read_tail(body[0].line, 0)[1:]
        if footer_count := count_notes(tail, width):
            read_as.skip_footer = footer_count
            detail = (
                f"Lines below the table were skipped: {footer_count}, from "
                f"{tail[-footer_count].text}. Set 'skip_footer' to change that."
            )
            warnings.append(JobWarning(code="notes_skipped", detail=detail))

    text_indices = _find_text_indices(header or [""] * width, options, default_types)
    first_line = (options.skip_empty_rows is False and body[0].gap_line) or body[0].line
    columns = grid.read_columns(first_line, footer_count, width, text_indices)
    columns = drop_empty_rows(columns, read_as, warnings)
    check_shape(len(columns[0]), width, settings)
    # Spreadsheet exports pad rows with empty columns.
    first_row = body[0].cells + [""] * width
    used_indices = [
        index
        for index, name in enumerate(header or [""] * width)
        if name.strip() or first_row[index].strip() or not is_empty_column(columns[index])
    ]
    if header is None and default_types:
        # In the few rows of a prediction, a column that the model needs may be empty.
        numbers = (number for number in range(width, 0, -1) if f"x{number}" in default_types)
        if (required_count := next(numbers, 0)) > len(used_indices):
            used_indices = sorted({*used_indices, *range(required_count)})
    header = header and [header[index] for index in used_indices]
    columns = [columns[index] for index in used_indices]
    return build_table(header, columns, read_as, options, settings, warnings, default_types)


def _find_text_indices(
    names: list[str], options: ReadOptions, default_types: TypeDefaults
) -> Collection[int]:
    """Return the indices of the columns `names` in which the spelling of a number may matter."""
    declared_types = {*(default_types or {}).values(), *(options.column_types or {}).values()}
    if options.transpose or options.missing_values or declared_types - {"number"}:
        return range(len(names))
    return {index for index, name in enumerate(names) if may_be_id_name(name.strip())}


def _read_head(records: Iterable[Record], settings: Settings) -> list[Record]:
    head, cell_count = list[Record](), 0
    for record in records:
        check_shape(1, len(record.cells), settings)
        head.append(record)
        cell_count += len(record.cells)
        if len(head) >= (HEAD_RECORDS if cell_count < _HEAD_CELLS else _MIN_HEAD_RECORDS):
            break
    check_shape(len(head), 1, settings)
    return head


def _split_header(
    head: list[Record], options: ReadOptions, read_as: ReadAs, warnings: list[JobWarning]
) -> tuple[list[str] | None, list[Record]]:
    """Return the column names in `head` and its data records. Update `read_as` and `warnings`."""
    rows, requested = [record.cells for record in head], options.header
    if options.header_rows or options.units_row:
        if requested is False:
            raise UnreadableDataError("'header_rows' and 'units_row' contradict header=false.")
        requested = True
    if _has_row_names(rows):
        rows[0], requested = ["", *rows[0]], requested is not False
        head[0] = head[0]._replace(cells=rows[0])
        if requested:
            detail = (
                "The header has one name fewer than the rows have values, so the first column was "
                "read as row names. If another column lacks its name, add that to the header."
            )
            warnings.append(JobWarning(code="row_names_assumed", detail=detail))
    may_have_types = read_as.delimiter == "\t" and False not in (requested, options.units_row)
    if may_have_types and not options.header_rows and (type_row_count := _count_type_rows(head)):
        read_as.header = read_as.units_row = True
        if options.units_row is None:
            detail = (
                f"The rows of column types and roles below the header were skipped: "
                f"{head[1].text}. If they are data, send units_row=false."
            )
            warnings.append(JobWarning(code="units_skipped", detail=detail))
        return rows[0], head[1 + type_row_count :]
    row_count = options.header_rows or (1 if requested is False else count_header_rows(rows))
    read_as.header, header_warnings = resolve_header(rows[0], rows[1:], row_count > 1 or requested)
    warnings += header_warnings
    if not read_as.header:
        return None, head

    width = max(map(len, rows[:row_count]))
    names = join_names([row + [""] * (width - len(row)) for row in rows[:row_count]])
    read_as.header_rows, read_as.units_row = options.header_rows, options.units_row
    if row_count > 1 and not options.header_rows:
        read_as.header_rows = row_count
        detail = (
            f"{row_count} rows were joined to name the columns. Set 'header_rows' to change that."
        )
        warnings.append(JobWarning(code="header_rows_joined", detail=detail))
    body = head[row_count:]
    may_have_units = options.units_row is None and body and not options.transpose
    if may_have_units and is_units_row(body[0].cells, rows[row_count + 1 :]):
        read_as.units_row = True
        detail = (
            f"The row of units below the header was skipped: {body[0].text}. If it is data, send "
            "units_row=false."
        )
        warnings.append(JobWarning(code="units_skipped", detail=detail))
    return names, body[1:] if read_as.units_row else body


def _count_type_rows(head: list[Record]) -> int:
    """Count the records of types and roles below the header, as in Orange's .tab format."""
    if len(head) < 3 or not is_type_row(head[1].cells):
        return 0
    # If no column has a role, that row is empty, and is not a record.
    if head[2].follows_gap:
        return int(not head[1].follows_gap)
    return 2 if is_role_row(head[2].cells) else 0


def _has_row_names(rows: list[list[str]]) -> bool:
    """Detect the output of R's write.table, whose row name column has no header cell."""
    first, *body = rows
    return (
        len(body) > 1
        and all(len(row) == len(first) + 1 for row in body)
        and len({row[0] for row in body}) == len(body)
        and any(row[-1].strip() for row in body)
        and classify_header(first, [row[1:] for row in body]) is not False
    )
