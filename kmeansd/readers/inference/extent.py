"""Step 1 of inference: where the table starts and ends among a file's records.

The table is the run of records that span its width. Narrower records before it are titles, and
those after it are notes.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from kmeansd.errors import UnreadableDataError, quote
from kmeansd.readers.inference.cells import RawColumn, is_numeric, is_text
from kmeansd.readers.inference.header import classify_header, is_group_row, is_label_row
from kmeansd.schemas.common import JobWarning
from kmeansd.schemas.datasets import ReadAs

_NOTE_PREFIX = re.compile(
    r"(?i)\s*((data )?sources?|notes?|quelle|fuente)\s*:|[#*]+ |©|\(\d+ rows?\)"
)


class Record(NamedTuple):
    line: int  # in the file or sheet, from 1
    cells: list[str]
    gap_line: int | None  # the first of the empty rows that precede it

    @property
    def follows_gap(self) -> bool:
        return self.gap_line is not None

    @property
    def text(self) -> str:
        """The start of the record, quoted for a message."""
        return quote(" ".join(self.cells[:60]).strip())


def iter_records(rows: Iterable[tuple[int, list[str]]]) -> Iterator[Record]:
    """Yield the non-empty `rows`, which are pairs of a line number and cells."""
    gap_line = None
    for line, cells in rows:
        if any(map(str.strip, cells)):
            yield Record(line, cells, gap_line)
            gap_line = None
        else:
            gap_line = gap_line or line


def count_titles(head: Sequence[Record], skip_groups: bool) -> int:
    """Return how many of the first records of a file, `head`, precede the table.

    With `skip_groups`, rows that only group the columns are counted too.
    """
    rows = [record.cells for record in head]
    value_counts = Counter[int]()
    for row in reversed(rows):
        value_counts[len(row)] += 0 if row[0].startswith("#") else _count_values(row)
    width = value_counts.most_common(1)[0][0] if value_counts.total() else len(rows[-1])
    if width == 1:
        return _count_single_column_titles(rows)
    spans = [_measure_span(row, width) for row in rows]
    # Spreadsheet exports pad rows with empty columns, so the span can be less than the width.
    min_span = max(2, max(spans) // 2 + 1)
    start = next((index for index, span in enumerate(spans) if span >= min_span), 0)
    start = _find_later_header(head, spans, start, width)
    while len(rows[start]) < width and _is_header_at(rows, start + 1, width):
        start += 1
    while skip_groups and is_group_row(rows[start], rows[start + 1 :]):
        start += 1
    if _is_header_at(rows, start, width):
        return start
    # Above a table without a header, a sparse record may be data.
    is_title = (
        len(row) != width and (row[0].startswith("#") or (is_text(row[0]) and len(row) < width - 1))
        for row in rows[:start]
    )
    return next((index for index, title in enumerate(is_title) if not title), start)


def count_notes(tail: Sequence[Record], width: int) -> int:
    """Return how many of the last records, `tail`, are notes below a table of `width` columns."""
    note_count = 0
    for count, record in enumerate(reversed(tail), 1):
        cells, follows_gap = record.cells, record.follows_gap
        values = [cell for cell in cells if cell.strip()]
        is_narrow = len(cells) != width or len(values) == 1 < width
        has_prefix = _NOTE_PREFIX.match(values[0]) is not None
        is_prose = is_text(values[0]) and 2 * sum(map(is_numeric, values)) < len(values)
        if not (is_prose and (is_narrow or (has_prefix and follows_gap))):
            break
        # Without a gap or a prefix, it may be a row that lost its values.
        if follows_gap or has_prefix:
            note_count = count
    return note_count


def drop_empty_rows(
    columns: list[RawColumn], read_as: ReadAs, warnings: list[JobWarning]
) -> list[RawColumn]:
    """Return `columns` without the rows that have no value. Update `read_as` and `warnings`.

    If `read_as.skip_empty_rows` is false, only those at the end are dropped.
    """
    row_count = len(columns[0])
    empty = np.flatnonzero(_is_empty(columns[0]))
    for column in columns[1:]:
        if not len(empty):
            break
        empty = empty[_is_empty(column[empty])]
    # Empty rows at the end displace no label.
    interior_count = int((empty != np.arange(row_count - len(empty), row_count)).sum())
    if read_as.skip_empty_rows is False:
        empty = empty[interior_count:]
    elif interior_count and read_as.skip_empty_rows is None:
        read_as.skip_empty_rows = True
        detail = (
            f"Rows with no values were skipped, and get no label: {interior_count:,}, from row "
            f"{empty[0] + 1}. To keep them, send skip_empty_rows=false."
        )
        warnings.append(JobWarning(code="empty_rows_skipped", detail=detail))
    return drop_rows(columns, empty.tolist())


def drop_rows(columns: list[RawColumn], indices: list[int]) -> list[RawColumn]:
    """Return `columns` without the rows at `indices`."""
    if not indices:
        return columns
    kept = np.delete(np.arange(len(columns[0])), indices)
    if len(kept) and kept[-1] - kept[0] + 1 == len(kept):
        return [column[int(kept[0]) : int(kept[-1]) + 1] for column in columns]
    return [column[kept] for column in columns]


def is_empty_column(column: RawColumn) -> bool:
    """Return whether `column` has no value."""
    return bool(_is_empty(column).all())


def _is_empty(column: RawColumn) -> np.typing.NDArray[np.bool_]:
    if isinstance(column, pl.Series):
        # Comparing is much faster than stripping, and rules out nearly every value.
        is_empty = (column < "!").fill_null(True).to_numpy().copy()
        if np.count_nonzero(is_empty) > column.null_count():
            is_empty &= (column.str.strip_chars() == "").fill_null(True).to_numpy()
        return is_empty
    return np.asarray(np.isnan(column))


def _count_values(row: Sequence[str]) -> int:
    return sum(map(bool, map(str.strip, row)))


def _measure_span(row: Sequence[str], width: int) -> int:
    """Return how many of the `width` columns `row` fills, or 0 if it cannot be in the table."""
    if len(row) < width - 1 or (row[0].startswith("#") and len(row) != width):
        return 0
    # The header of the row labels is often empty or absent.
    has_corner = len(row) < width or not row[0].strip()
    return min(width, _count_values(row) + has_corner)


def _is_header_at(rows: Sequence[Sequence[str]], index: int, width: int) -> bool:
    if index + 1 >= len(rows) or len(rows[index]) < width - 1:
        return False
    first = rows[index]
    below = [
        row[len(row) - len(first) :] if len(row) == width else row for row in rows[index + 1 :]
    ]
    is_full = 2 * _count_values(first) > len(first) or sum(map(is_text, first)) > 1
    has_numbers = any(any(map(is_numeric, row)) for row in below[:4])
    if not has_numbers:
        # In a table of text, only a gap in the width separates the header from a title.
        return len(first) == width and all(len(row) < width - 1 for row in rows[:index]) and is_full
    return classify_header(first, below) is not False


def _find_later_header(head: Sequence[Record], spans: list[int], start: int, width: int) -> int:
    """Return the index of a header that follows metadata at `start`, or else `start`."""
    rows = [record.cells for record in head]
    is_double_spaced = 2 * sum(record.follows_gap for record in head) > len(head)
    widest = spans[start]
    for index in range(start + 1, len(head) - 1):
        row, is_wider = rows[index], spans[index] > widest or len(rows[index - 1]) > width
        widest = max(widest, spans[index] if len(row) <= width else 0)
        has_gap = head[index].follows_gap and not is_double_spaced
        if not (has_gap or is_wider) or len(row) != width or spans[index] < max(spans):
            continue
        names = [cell.strip() for cell in row if cell.strip()]
        below = rows[index + 1 :]
        has_unique_names = len(set(names)) == len(names) and any(map(is_numeric, below[0]))
        if not has_unique_names or is_group_row(rows[index - 1], rows[index:]):
            continue
        if not (is_label_row(row, below) or (has_gap and classify_header(row, below))):
            continue
        above = [other for other in rows[start:index] if len(other) == width]
        if has_gap and sum(any(map(is_numeric, other)) for other in above) > 1:
            raise UnreadableDataError(
                f"A second table seems to start in line {head[index].line}, at {head[index].text}. "
                f"Set skip_rows={head[index].line - 1} to read it, or set skip_rows="
                f"{head[start].line - 1} and 'skip_footer' to read the first."
            )
        is_metadata = index > start + 1 or len(rows[start]) > width
        if has_gap or is_metadata or not _is_header_at(rows, start, width):
            return index
    return start


def _count_single_column_titles(rows: Sequence[Sequence[str]]) -> int:
    """Count the comments, or the text lines above the header of a single numeric column."""
    label_count = next((index for index, row in enumerate(rows) if not is_text(row[0])), 0)
    if label_count and all(row[0].startswith("# ") for row in rows[:label_count]):
        return label_count - (label_count == 1)
    is_numeric_column = (
        2 * sum(is_numeric(row[0]) for row in rows[label_count:]) > len(rows) - label_count
    )
    return max(0, label_count - 1) if is_numeric_column else 0
