"""Parsing of formatted numbers, and detection of the decimal separator."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from kmeansd.errors import UnreadableDataError, quote
from kmeansd.readers.inference.cells import (
    CURRENCY_SYMBOLS,
    MIN_LONG_INTEGER,
    NUMERIC_MISSING_PATTERN,
    ParsedColumn,
    RawColumn,
    concatenate_columns,
    split_columns,
)
from kmeansd.schemas.datasets import InvalidValue

Cells = TypeVar("Cells", pl.Series, pl.Expr)

DASHES = ["-", "--"]
_SYMBOLS = f"{CURRENCY_SYMBOLS}%"
DECIMAL_SAMPLE_ROWS, _SAMPLE_COLUMNS = 250, 200
_SPACES = " \u00a0\u202f"
# The valid thousands separators for each decimal separator.
_GROUPING = {".": f",'\u2019{_SPACES}", ",": f".'\u2019{_SPACES}"}


def build_number_regex(decimal: str) -> str:
    """Return a regular expression for formatted numbers with the decimal separator `decimal`."""
    group, spaces = f"[{_GROUPING[decimal]}]", f"[{_SPACES}]*"
    # The Indian numbering system groups by two digits above the first thousand.
    integer = rf"[1-9][0-9]{{0,2}}({group}[0-9]{{3}})+|[1-9][0-9]?(,[0-9][0-9])+,[0-9]{{3}}|[0-9]+"
    digits = rf"(({integer})([{decimal}][0-9]*)?|[{decimal}][0-9]+)"
    prefix, suffix = f"([{CURRENCY_SYMBOLS}]{spaces})?", f"({spaces}[{CURRENCY_SYMBOLS}%])?"
    sign, amount = "[+\\-\u2212]", f"{prefix}{digits}{suffix}"
    signed = rf"{sign}?{digits}[eE][+\-]?[0-9]+|{sign}?{amount}|{prefix}{sign}{digits}"
    return rf"^({signed}|{prefix}\({amount}\)|{digits}-)$"


def parse_number_columns(
    cells: pl.Series, row_count: int, decimal: str, sentinels: Sequence[float]
) -> Iterator[ParsedColumn]:
    """Parse `cells`, columns of `row_count` strings, with `decimal`. `sentinels` are missing."""
    values = cast_plain_numbers(cells, decimal).to_numpy()
    missing = np.isnan(values)
    invalid, markers = np.zeros_like(missing), dict[int, set[str]]()
    grouped = None
    # Most cells are plain numbers or empty. Only the others meet a regular expression.
    if len(values) - np.count_nonzero(np.isfinite(values)) > cells.null_count():
        cells = cells.str.strip_chars()
        values = cast_plain_numbers(cells, decimal).to_numpy().copy()
        missing = _parse_formatted(cells, values, row_count, decimal)
        invalid = ~(np.isfinite(values) | missing)
        markers = _collect_markers(cells, missing, row_count)
        grouped = _find_ambiguous_number(_select_separated_cells(cells, _GROUPING[decimal][0]))
        cells = cells.set(pl.Series(missing), None)
    if sentinels and (is_sentinel := np.isin(values, sentinels)).any():
        values, missing = np.where(is_sentinel, np.nan, values), missing | is_sentinel
        cells = cells.set(pl.Series(is_sentinel), None)

    matrix, missing, invalid = (
        array.reshape(-1, row_count) for array in (values, missing, invalid)
    )
    is_whole = ((matrix == np.floor(matrix)) | np.isnan(matrix)).all(axis=1)
    is_canonical = is_whole.copy()
    if is_whole.any():
        matches = _match_canonical_integers(cells)
        is_canonical &= matches.reshape(-1, row_count).all(axis=1)
    missing_counts = np.count_nonzero(missing, axis=1).tolist()
    has_invalid = np.asarray(invalid.any(axis=1))
    for index, text in enumerate(split_columns(cells, row_count)):
        yield ParsedColumn(
            "number",
            missing_counts[index],
            matrix[index],
            None if is_canonical[index] else text,
            _find_invalid_value(invalid[index], text) if has_invalid[index] else None,
            is_whole=bool(is_whole[index]),
            markers=tuple(sorted(markers.get(index, ()))),
            grouped_example=grouped,
        )


def parse_number_array(values: NDArray[Any], sentinels: Sequence[float]) -> ParsedColumn:
    """Parse `values`, an array of integers or floats of any width. `sentinels` are missing."""
    raw_text = None
    if values.dtype.kind in "iu" and max(int(values.max()), -int(values.min())) >= MIN_LONG_INTEGER:
        raw_text = pl.Series(values).cast(pl.String)
    if sentinels:
        # A float32 must be compared with the sentinel rounded to float32.
        is_sentinel = np.isin(values, np.array(sentinels, np.result_type(values, np.float32)))
        values = np.where(is_sentinel, np.nan, values)
        raw_text = None if raw_text is None else raw_text.set(pl.Series(is_sentinel), None)
    if np.isfinite(values).all():
        return ParsedColumn("number", 0, values, raw_text)
    infinite = np.isinf(values)
    first_invalid = _find_invalid_value(infinite, values) if infinite.any() else None
    return ParsedColumn("number", int(np.isnan(values).sum()), values, raw_text, first_invalid)


def _find_invalid_value(invalid: NDArray[Any], values: RawColumn) -> InvalidValue:
    row = int(invalid.argmax())
    return InvalidValue(row=row + 1, value=str(values[row])[:200])


def cast_canonical_integers(cells: pl.Expr, limit: int = MIN_LONG_INTEGER) -> pl.Expr:
    """Return the `cells` that are integers below `limit` in their shortest form, else null."""
    integers = cells.cast(pl.Int64, strict=False)
    # The cast also accepts +1, 01 and -0. Comparisons exclude them faster than a pattern does.
    has_canonical_start = (
        (cells >= "1") | (cells == "0") | cells.is_between(pl.lit("-1"), pl.lit("."))
    )
    return pl.when(has_canonical_start & integers.is_between(-limit, limit, "none")).then(integers)


def _match_canonical_integers(cells: pl.Series) -> NDArray[np.bool_]:
    cell = pl.col("cell")
    is_match = cell.is_null() | cast_canonical_integers(cell).is_not_null()
    return cells.to_frame("cell").select(is_match)[:, 0].to_numpy()


def cast_plain_numbers(cells: Cells, decimal: str) -> Cells:
    """Return the `cells` that are unformatted numbers with the separator `decimal`, else null."""
    if decimal == ",":
        # With a decimal comma, a point groups thousands, so the cast must fail.
        cells = cells.str.replace(".", "_", literal=True).str.replace(",", ".", literal=True)
    return cells.cast(pl.Float64, strict=False)


def _parse_formatted(
    trimmed: pl.Series, values: NDArray[np.float64], row_count: int, decimal: str
) -> NDArray[np.bool_]:
    """Fill the NaNs in `values` from formatted numbers in `trimmed`. Return the missing mask."""
    indices = np.flatnonzero(np.isnan(values))
    cell = pl.col("cell")
    replacements = dict.fromkeys(f"{_GROUPING[decimal]}{CURRENCY_SYMBOLS})", "")
    replacements |= {decimal: ".", "\u2212": "-", "(": "-", "%": "e-2"}
    formatted = pl.when(cell.str.contains(build_number_regex(decimal))).then(cell)
    normalized = formatted.str.replace_many(replacements).str.replace("^(.*)-$", "-$1")
    symbol_codes = {symbol: code for code, symbol in enumerate(_SYMBOLS, 1)}
    query = (
        trimmed.gather(indices)
        .to_frame("cell")
        .select(
            number=normalized.cast(pl.Float64, strict=False),
            symbol=formatted.str.extract(f"([{_SYMBOLS}])").replace_strict(symbol_codes, default=0),
            is_accounting=formatted.str.contains(f"[({CURRENCY_SYMBOLS}]").fill_null(False),
            is_dash=cell.is_in(DASHES).fill_null(False),
            is_missing=cell.str.contains(NUMERIC_MISSING_PATTERN).fill_null(True),
        )
    )
    values[indices] = query["number"].to_numpy()

    def expand(name: str, dtype: type) -> NDArray[Any]:
        array: NDArray[Any] = np.zeros(len(values), dtype)
        array[indices] = query[name].to_numpy()
        return array.reshape(-1, row_count)

    symbols, matrix = expand("symbol", np.int8), values.reshape(-1, row_count)
    for index in np.flatnonzero(symbols.any(axis=1)):
        codes, numbers = symbols[index], matrix[index]
        main_code = np.bincount(codes)[1:].argmax() + 1
        # A unitless 15 is valid among prices, but ambiguous among percentages (15% or 1500%).
        is_valid_unitless = (numbers == 0) if main_code == symbol_codes["%"] else True
        numbers[(codes != main_code) & ~((codes == 0) & is_valid_unitless)] = np.nan
    # Accounting formats write zero as a dash.
    may_be_zero = expand("is_dash", bool) & expand("is_accounting", bool).any(axis=1, keepdims=True)
    return np.ravel(expand("is_missing", bool) & ~may_be_zero)


def _collect_markers(
    cells: pl.Series, missing: NDArray[Any], row_count: int
) -> dict[int, set[str]]:
    """Return the distinct non-empty `missing` cells of each column, by its index."""
    indices = np.flatnonzero(missing)
    frame = pl.DataFrame({"column": indices // row_count, "marker": cells.gather(indices)})
    markers = defaultdict[int, set[str]](set)
    for index, marker in frame.filter(pl.col("marker") != "").unique().iter_rows():
        markers[index].add(marker)
    return markers


def detect_decimal(columns: Sequence[pl.Series], delimiter: str) -> tuple[str, bool | None]:
    """Return the decimal separator of the numeric `columns`, and whether it is only a guess.

    The latter is `None` if no number depends on it. The file's `delimiter` is evidence. Raise if
    both separators are plausible.
    """
    head = concatenate_columns(cells[:DECIMAL_SAMPLE_ROWS] for cells in columns[:_SAMPLE_COLUMNS])
    cells = concatenate_columns(columns)
    decimal = infer_decimal(head)
    if decimal is None:
        cells = _select_separated_cells(cells, ",.")
        decimal = infer_decimal(cells)
    if decimal is not None:
        return decimal, False
    # The delimiter ";" implies that "." may group thousands.
    suspects = cells if delimiter == ";" else _select_separated_cells(cells, ",")
    if delimiter != "," and (ambiguous := _find_ambiguous_number(suspects)):
        raise UnreadableDataError(
            f"The separator in {quote(ambiguous)} may be for decimals or thousands. Set the option "
            "decimal=, or decimal=. to specify the decimal separator."
        )
    return ".", True if _find_ambiguous_number(cells) else None


def infer_decimal(cells: pl.Series) -> str | None:
    """Return the decimal separator that more `cells` require, or `None` if none do."""
    point_count, comma_count = count_decimal_evidence(cells)
    if comma_count > point_count:
        return ","
    return "." if point_count else None


def count_decimal_evidence(cells: pl.Series) -> tuple[int, int]:
    """Return how many `cells` are numbers only with a decimal point, and only with a comma."""
    cells = _select_separated_cells(cells, ",.")
    if cells.is_empty():
        return 0, 0
    is_point, is_comma = (cells.str.contains(build_number_regex(decimal)) for decimal in ".,")
    return int((is_point & ~is_comma).sum()), int((is_comma & ~is_point).sum())


def _find_ambiguous_number(cells: pl.Series) -> str | None:
    """Return the first of `cells` that is a number with either decimal separator."""
    for decimal in ".,":
        if len(cells):
            cells = cells.filter(cells.str.contains(build_number_regex(decimal)))
    return cells[0] if len(cells) else None


def _select_separated_cells(cells: pl.Series, separators: str) -> pl.Series:
    """Return the `cells` with one of `separators` before a digit."""
    mask = cells.str.contains(f"[{separators}][0-9]")
    return cells.filter(mask).str.strip_chars() if mask.any() else cells.clear()
