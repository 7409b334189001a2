"""A sheet as a grid of cells, whose numeric columns stay numbers."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import timedelta
from itertools import islice
from typing import Any

import numpy as np
import polars as pl
from python_calamine import CalamineSheet, CellError

from kmeansd.readers.inference.cells import MIN_LONG_INTEGER, RawColumn
from kmeansd.readers.inference.extent import Record, iter_records
from kmeansd.readers.inference.numbers import infer_decimal

_TAIL_ROWS, _SAMPLE_ROWS = 100, 1000


class SheetGrid:
    """The `Grid` of `sheet`. `decimal` is the requested separator of numbers stored as text."""

    def __init__(self, sheet: CalamineSheet, decimal: str | None) -> None:
        self._rows = list(_iter_unmerged_rows(sheet))
        # Numbers among text are formatted, so they must not outvote the text's decimal commas.
        texts = [cell for row in self._rows[:_SAMPLE_ROWS] for cell in row if type(cell) is str]
        has_commas = infer_decimal(pl.Series(texts, dtype=pl.String)) == ","
        self.decimal = decimal or ("," if has_commas else None)

    def iter_head(self, first_line: int) -> Iterator[Record]:
        """Yield the non-empty records from `first_line` on."""
        rows = islice(enumerate(self._rows, 1), first_line - 1, None)
        return iter_records((line, list(map(self._format_cell, row))) for line, row in rows)

    def read_tail(self, first_line: int, min_count: int) -> list[Record]:
        """Return the last records from `first_line` on: all, or more than `min_count`."""
        tail = list(self.iter_head(max(first_line, len(self._rows) - min_count - _TAIL_ROWS)))
        return tail if len(tail) > min_count else list(self.iter_head(first_line))

    def read_columns(
        self, first_line: int, footer_count: int, width: int, text_indices: Collection[int]
    ) -> list[RawColumn]:
        """Return `width` columns from `first_line`, without the last `footer_count` records."""
        end = None
        if footer_count:
            end = self.read_tail(first_line, footer_count)[-footer_count:][0].line - 1
        rows = self._rows[first_line - 1 : end]
        return [self._to_column([row[index] for row in rows]) for index in range(width)]

    def _to_column(self, cells: Sequence[Any]) -> RawColumn:
        types = set(map(type, cells))
        if types & {int, float} and types <= {int, float, str}:
            numbers = [np.nan if cell == "" else cell for cell in cells]
            if str not in map(type, numbers):
                array = np.array(numbers, np.float64)
                if np.nanmax(np.abs(array)) < MIN_LONG_INTEGER:
                    return array
        return pl.Series([self._format_cell(cell) or None for cell in cells], dtype=pl.String)

    def _format_cell(self, cell: Any) -> str:
        if isinstance(cell, float):
            return repr(cell).removesuffix(".0").replace(".", self.decimal or ".")
        if isinstance(cell, timedelta):
            minutes, seconds = divmod(round(cell.total_seconds()), 60)
            return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
        return cell.value if isinstance(cell, CellError) else str(cell)


def _iter_unmerged_rows(sheet: CalamineSheet) -> Iterator[list[Any]]:
    """Yield the rows of `sheet`, repeating a vertically merged cell in each row that it spans."""
    if sheet.start is None:
        return
    merges, spans = defaultdict(list), dict[int, tuple[int, Any]]()
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        if bottom > top and 0 <= left - sheet.start[1] < sheet.width:
            merges[top].append((left - sheet.start[1], bottom))
    rows: Iterator[list[Any]] = sheet.iter_rows(preserve_errors=True)
    # Rows start at the sheet's first row, but columns at the first non-empty column.
    for row_index, row in enumerate(rows):
        if spans or row_index in merges:
            spans = {index: span for index, span in spans.items() if span[0] >= row_index}
            spans |= {index: (bottom, row[index]) for index, bottom in merges.get(row_index, ())}
            for index, (_, value) in spans.items():
                row[index] = value
        yield row
