"""Classification of single cells, and batch operations on columns of cells."""

import operator
import re
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import polars as pl
from numpy.typing import NDArray

from kmeansd.datasets.table import MISSING_MARKERS
from kmeansd.schemas.datasets import ColumnType, DateOrder, InvalidValue

T = TypeVar("T")
# A reader's output column: numbers with NaN for missing values, or strings.
RawColumn = NDArray[Any] | pl.Series

CURRENCY_SYMBOLS = "$€£¥₹"
# Integers of this magnitude are also stored as text, because a float may round them.
MIN_LONG_INTEGER = 10**15
# Missing among numbers and dates, but values among text.
NUMERIC_MARKERS = ["?", ".", "..", ":", "-", "--", "\\n", "none", "n.a."]
_ALL_MARKERS = [*MISSING_MARKERS, *NUMERIC_MARKERS]
MISSING_PATTERN = f"(?i-u)^({'|'.join(MISSING_MARKERS)})$"
NUMERIC_MISSING_PATTERN = (
    f"(?i-u)^({'|'.join([*MISSING_MARKERS, *map(re.escape, NUMERIC_MARKERS)])})$"
)

_NUMBER = re.compile(
    rf"(?i)[+\-\u2212({CURRENCY_SYMBOLS} ]{{0,4}}"
    rf"([.,]?\d[\d.,'\u2019 \u00a0\u202f]*(e[+-]?\d+)?|inf(inity)?)[-)%{CURRENCY_SYMBOLS}]{{0,2}}"
)
_BATCH_CELLS, _MAX_BATCH_COLUMNS = 2**18, 1000
_MIN_THREADED_ROWS = 2048


class ParsedColumn(NamedTuple):
    type: ColumnType
    missing_count: int
    numbers: NDArray[Any] | None  # NaN where missing; days since 1970 for dates
    raw_text: pl.Series | None  # null where empty; None if `numbers` reproduce it
    first_invalid: InvalidValue | None = None
    is_whole: bool = False  # every number is an integer
    markers: tuple[str, ...] = ()  # the missing value markers that occur
    markers_are_values: bool = False
    grouped_example: str | None = None  # from its batch: a number such as 1,250
    has_codes: bool = False  # text, although most values are numerals
    unit: str | None = None  # removed from the numbers
    date_like: bool = False
    date_order: DateOrder | None = None
    date_error: str | None = None


def is_numeric(cell: str) -> bool:
    """Return whether `cell` is a number with either decimal separator."""
    return _NUMBER.fullmatch(cell.strip()) is not None


def is_text(cell: str) -> bool:
    """Return whether `cell` is neither numeric nor a missing value marker."""
    return cell.strip().lower() not in _ALL_MARKERS and not is_numeric(cell)


def format_numbers(numbers: NDArray[Any]) -> pl.Series:
    """Return `numbers` as strings, with null for NaN and no ".0" suffix."""
    return pl.Series(numbers, nan_to_null=True).cast(pl.String).str.strip_suffix(".0")


def to_strings(column: RawColumn, decimal: str = ".") -> pl.Series:
    """Return `column` as a string series, with numbers formatted with the separator `decimal`."""
    if isinstance(column, pl.Series):
        return column
    return format_numbers(column).str.replace(".", decimal, literal=True)


def select_text_columns(columns: Iterable[RawColumn]) -> list[pl.Series]:
    """Return the string series in `columns`."""
    return [column for column in columns if isinstance(column, pl.Series)]


def concatenate_columns(columns: Iterable[pl.Series]) -> pl.Series:
    """Return the string `columns` as one series."""
    cells = pl.Series(dtype=pl.String)
    for column in columns:
        cells.append(column)
    return cells


def split_columns(cells: pl.Series, row_count: int) -> list[pl.Series]:
    """Split `cells` into columns of `row_count` values: the inverse of `concatenate_columns`."""
    return [cells.slice(start, row_count) for start in range(0, len(cells), row_count)]


def run_tasks(tasks: Sequence[Callable[[], T]], row_count: int) -> list[T]:
    """Return the results of `tasks` on columns of `row_count` rows, in threads if that pays."""
    if row_count < _MIN_THREADED_ROWS or len(tasks) < 2:
        return [task() for task in tasks]
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        return list(pool.map(operator.call, tasks))


def map_batches(
    function: Callable[[pl.Series, int], Iterable[T]], columns: Sequence[pl.Series]
) -> list[T]:
    """Return the per-column results of `function(cells, row_count)` on batches of `columns`.

    A Polars call has a fixed cost of about 0.2 ms, so short columns are concatenated.
    """
    if not columns:
        return []
    row_count = len(columns[0])
    size = max(1, min(_MAX_BATCH_COLUMNS, _BATCH_CELLS // row_count))

    def process_batch(start: int) -> list[T]:
        cells = concatenate_columns(columns[start : start + size])
        return list(function(cells.rechunk() if size > 1 else cells, row_count))

    if len(columns) <= size:
        return process_batch(0)
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        batches = pool.map(process_batch, range(0, len(columns), size))
        return [result for batch in batches for result in batch]
