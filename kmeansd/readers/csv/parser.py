"""Splits delimited text into columns, in one pass of Polars' parser on all cores.

Polars does not support runs of whitespace or loose quoting, and does not name a malformed line.
The csv module parses those files, into the same columns.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain, islice, pairwise

import numpy as np
import polars as pl

from kmeansd.errors import UnreadableDataError, quote
from kmeansd.readers.csv.number_columns import collect_columns, plan_conversions
from kmeansd.readers.csv.records import find_line_offset, iter_rows
from kmeansd.readers.inference.cells import (
    RawColumn,
    concatenate_columns,
    run_tasks,
    select_text_columns,
    split_columns,
)
from kmeansd.readers.inference.extent import Record, iter_records
from kmeansd.readers.validation import check_shape
from kmeansd.settings import Settings

_TAIL_BYTES, _CHUNK_BYTES, _BATCH_CELLS = 2**13, 2**18, 2**20
_MIN_TRIANGLE_ROWS = 3


@dataclass(frozen=True)
class CsvGrid:
    """The `Grid` of the UTF-8 `text`, split at `delimiter`, within the limits in `settings`.

    `decimal` is the requested decimal separator.
    """

    text: bytes
    delimiter: str
    decimal: str | None
    settings: Settings

    def iter_head(self, first_line: int) -> Iterator[Record]:
        """Yield the non-empty records from `first_line` on."""
        return iter_records(iter_rows(self.text, self.delimiter, first_line))

    def read_tail(self, first_line: int, min_count: int) -> list[Record]:
        """Return the last records from `first_line` on: all, or more than `min_count`."""
        return self._locate_tail(find_line_offset(self.text, first_line), min_count)[1]

    def read_columns(
        self, first_line: int, footer_count: int, width: int, text_indices: Collection[int]
    ) -> list[RawColumn]:
        """Return `width` columns from `first_line`, without the last `footer_count` records."""
        start, text = find_line_offset(self.text, first_line), self.text
        if footer_count:
            offset, tail = self._locate_tail(start, footer_count)
            check_shape(max(0, len(tail) - footer_count), width, self.settings)
            text = text[: offset + find_line_offset(text[offset:], tail[-footer_count].line)]
        # Polars reads empty lines as rows, and ignores an empty extra field at the very end.
        if not text.endswith(b"\n") or text[-3:].count(b"\n") > 1:
            text = text.rstrip(b"\r\n") + b"\n"
        columns = self._parse_strict(text, start, first_line, width, text_indices)
        return list(columns or self._parse_lenient(text, first_line, width))

    def _locate_tail(self, start: int, min_count: int) -> tuple[int, list[Record]]:
        """Return the offset of a record near the end, and the records from there on."""
        size = _TAIL_BYTES
        while True:
            offset = max(start, self.text.rfind(b"\n", 0, max(0, len(self.text) - size)) + 1)
            # Before an odd number of quotes, the line starts inside a quoted value.
            while offset > start and self.text.count(b'"', offset) % 2:
                offset = self.text.find(b"\n", offset) + 1 or len(self.text)
            try:
                tail = list(iter_records(iter_rows(self.text[offset:], self.delimiter)))
            except UnreadableDataError:
                if not min_count:
                    return offset, []  # `read_columns` reports the error with its line number.
                tail = list(iter_records(self._iter_lines(offset)))
            if len(tail) > min_count or offset == start:
                return offset, tail
            size *= 8

    def _iter_lines(self, offset: int) -> Iterator[tuple[int, list[str]]]:
        lines = self.text[offset:].decode().split("\n")
        return enumerate((line.split(self.delimiter) for line in lines), 1)

    def _parse_strict(
        self, text: bytes, start: int, first_line: int, width: int, text_indices: Collection[int]
    ) -> list[RawColumn]:
        """Return the columns of `text`, or none unless it is RFC 4180 CSV of `width` fields."""
        has_quotes, delimiter = text.find(b'"', start) >= 0, self.delimiter
        if delimiter == " " and (b"\t" in text or b"  " in text):
            return []
        names = list(map(str, range(width)))

        def build_scan(float_names: Collection[str]) -> pl.LazyFrame:
            return pl.scan_csv(
                text,
                has_header=False,
                separator=delimiter,
                skip_lines=first_line - 1,
                schema={name: pl.Float64 if name in float_names else pl.String for name in names},
                decimal_comma=bool(float_names),
            )

        scan, has_points = build_scan(()), text.find(b".", start) >= 0
        try:
            row_count = scan.select(pl.len()).collect().item()
            # Polars would pad many short lines to a table far larger than the file.
            if row_count * width > len(text):
                return []
            conversions = plan_conversions(scan, row_count, text_indices, delimiter, self.decimal)
            columns = collect_columns(build_scan, row_count, conversions, has_points)
        except pl.exceptions.PolarsError:
            return []
        if delimiter == " ":
            return [] if any(map(_has_nulls, columns)) else columns
        cells = concatenate_columns(select_text_columns(columns) if has_quotes else [])
        # Polars treats a quote after a space as part of the value.
        if cells.str.starts_with(" ").any() and _has_padded_quote(text, start, delimiter):
            return []
        if not _has_nulls(columns[-1]):
            return columns
        # Polars pads a short row with nulls, so only the number of delimiters reveals it.
        total_count, quoted_count = run_tasks(
            [
                lambda: _count_bytes(text, start, delimiter),
                lambda: int(cells.str.count_matches(delimiter, literal=True).sum()),
            ],
            row_count,
        )
        return columns if total_count - quoted_count == len(columns[0]) * (width - 1) else []

    def _parse_lenient(self, text: bytes, first_line: int, width: int) -> list[pl.Series]:
        rows = self._iter_padded_rows(text, first_line, width)
        cells, batch_rows = pl.Series(dtype=pl.String), _BATCH_CELLS // width + 1
        while batch := list(chain.from_iterable(islice(rows, batch_rows))):
            cells.append(pl.Series(batch, dtype=pl.String).replace("", None))
            check_shape(len(cells) // width, width, self.settings)
        order = np.arange(len(cells), dtype=np.uint32).reshape(-1, width).T.ravel()
        return split_columns(cells.gather(order), len(cells) // width)

    def _iter_padded_rows(self, text: bytes, first_line: int, width: int) -> Iterator[list[str]]:
        is_triangle = self._is_triangle(first_line, width)
        for line, fields in iter_rows(text, self.delimiter, first_line):
            # In a table of several columns, an empty line is not a row.
            if len(fields) < 2 <= width and not any(map(str.strip, fields)):
                continue
            is_short = len(fields) < width and not is_triangle and any(map(str.strip, fields))
            if is_short or any(map(str.strip, fields[width:])):
                raise UnreadableDataError(
                    f"The rows are ragged: line {line} has {len(fields)} values where {width} are "
                    f"expected, separated by {quote(self.delimiter)}: "
                    f"{quote(self.delimiter.join(fields))}. Correct or remove it, or set "
                    "'delimiter', 'skip_rows' or 'skip_footer'."
                )
            yield fields if len(fields) == width else [*fields, *[""] * width][:width]

    def _is_triangle(self, first_line: int, width: int) -> bool:
        """Detect the lower triangle of a matrix, whose rows each have one more field."""
        lengths = [len(record.cells) for record in islice(self.iter_head(first_line), width + 1)]
        is_growing = all(current == previous + 1 for previous, current in pairwise(lengths))
        return len(lengths) >= _MIN_TRIANGLE_ROWS and is_growing and lengths[-1] >= width - 1


def _has_nulls(column: RawColumn) -> bool:
    return column.has_nulls() if isinstance(column, pl.Series) else bool(np.isnan(column).any())


def _has_padded_quote(text: bytes, start: int, delimiter: str) -> bool:
    pattern = re.compile(rb'(?<![^\n%s]) +"' % re.escape(delimiter.encode()))
    return _count_bytes(text, start, ' "') > 0 and pattern.search(text, start) is not None


def _count_bytes(text: bytes, start: int, characters: str) -> int:
    """Count one or two `characters` in `text` from `start`, much faster than `bytes.count`."""
    data, count = np.frombuffer(text, np.uint8), 0
    for offset in range(start, len(data), _CHUNK_BYTES):
        chunk = data[offset : offset + _CHUNK_BYTES + len(characters) - 1]
        matches = chunk == ord(characters[0])
        if characters[1:]:
            matches = matches[:-1] & (chunk[1:] == ord(characters[1]))
        count += int(np.count_nonzero(matches))
    return count
