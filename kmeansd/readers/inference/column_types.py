"""Step 3 of inference: each column's type, missing values and numeric values.

A sample of a column's cells votes on its type. The whole column is then parsed as that type.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from kmeansd.readers.inference.cells import (
    CURRENCY_SYMBOLS,
    MISSING_PATTERN,
    NUMERIC_MISSING_PATTERN,
    ParsedColumn,
    RawColumn,
    concatenate_columns,
    map_batches,
    run_tasks,
    split_columns,
    to_strings,
)
from kmeansd.readers.inference.dates import (
    DATETIME_PATTERN,
    convert_numbers_to_dates,
    has_date_values,
    is_date_like,
    parse_dates,
)
from kmeansd.readers.inference.id_columns import is_code_column, is_id_name
from kmeansd.readers.inference.numbers import (
    detect_decimal,
    parse_number_array,
    parse_number_columns,
)
from kmeansd.schemas.datasets import DateOrder, DeclaredType, ReadOptions

_SAMPLE_ROWS, _SAMPLE_BLOCKS, _MIN_SAMPLE_VALUES = 1000, 10, 20
_DATE_ORDERS: dict[str | None, DateOrder | None] = {
    "datetime": None,
    "date_dmy": "dmy",
    "date_mdy": "mdy",
}
_BOOLEANS = dict.fromkeys(["true", "t", "yes", "y", "1"], "true")
_BOOLEANS |= dict.fromkeys(["false", "f", "no", "n", "0"], "false")
_CURRENCIES = "USD|EUR|GBP|JPY|CNY|CHF|CAD|AUD|INR|BRL|MXN|SEK|NOK|DKK|PLN|CZK|RUB|ZAR|KRW"
_KNOWN_UNITS = (
    rf"{_CURRENCIES}|[kmµ]?g|lbs?|oz|[kcm]?m|ft|mi|mph|km/h|m[2²]|ml|kWh?|°[CF]?|ms|min|[KMGT]B"
)
# An unknown unit must follow a space, because 12A is a code.
_QUANTITY = (
    rf"^(?:({_CURRENCIES}) +[+-]?[0-9][0-9.,]*"
    rf"|[+-]?[0-9][0-9.,]*(?: *({_KNOWN_UNITS})| +([A-Za-z][A-Za-z/]{{0,11}})))$"
)
_MIN_UNKNOWN_UNIT_COUNT = 3
# The first pattern that matches classifies a cell.
_CELL_PATTERNS = {
    "missing": MISSING_PATTERN,
    "marker": rf"{NUMERIC_MISSING_PATTERN}|(?u:^[{CURRENCY_SYMBOLS}] *-$)",
    "boolean": "(?i)^(true|false)$",
    "datetime": DATETIME_PATTERN,
    "number": r"(?i)^([^a-z]*[0-9][^a-z]*(e[+-]?[0-9]+)?|[+-]?inf(inity)?)$",
    "quantity": _QUANTITY,
}
_KINDS = [*_CELL_PATTERNS, "text"]


class TypedColumns(NamedTuple):
    columns: list[ParsedColumn]
    decimal: str | None  # None if no text was parsed as numbers
    decimal_is_guess: bool | None  # None if nothing determined `decimal`


def parse_columns(
    names: Sequence[str],
    columns: Sequence[RawColumn],
    declared: Mapping[int, DeclaredType],
    options: ReadOptions,
    delimiter: str,
) -> TypedColumns:
    """Parse `columns`, named `names`, as their `declared` types or else as inferred ones.

    `options` supply `decimal` and `missing_values`. `delimiter` is evidence for the former.
    """
    markers = options.missing_values or []
    sentinels = (
        pl.Series(markers, dtype=pl.String).cast(pl.Float64, strict=False).drop_nulls().to_list()
    )
    texts = {
        index: to_strings(column)
        for index, column in enumerate(columns)
        if isinstance(column, pl.Series) or declared.get(index) in ("text", "boolean")
    }
    if markers:
        cleared = map_batches(partial(_clear_markers, markers=markers), list(texts.values()))
        texts = dict(zip(texts, cleared, strict=True))
    by_kind, units = _group_by_kind(names, texts, declared)
    numeric = {index: _remove_unit(texts[index], units.get(index)) for index in by_kind["number"]}

    decimal: str | None = options.decimal
    is_guess = False if decimal else None
    if decimal is None and numeric:
        decimal, is_guess = detect_decimal(list(numeric.values()), delimiter)
    parse_numbers = partial(parse_number_columns, decimal=decimal or ".", sentinels=sentinels)
    tasks: list[Callable[[], list[ParsedColumn]]] = [
        partial(map_batches, _parse_text_columns, [texts[index] for index in by_kind["text"]]),
        lambda: [
            parse_dates(names[index], texts[index], _DATE_ORDERS.get(declared.get(index)))
            for index in by_kind["datetime"]
        ],
        partial(map_batches, parse_numbers, list(numeric.values())),
    ]
    parsed_texts, parsed_dates, parsed_numbers = run_tasks(tasks, len(columns[0]))
    parsed = dict(zip(numeric, parsed_numbers, strict=True))
    for index, column in list(parsed.items()):
        may_be_text = column.first_invalid and declared.get(index, "id") == "id"
        has_codes = bool(may_be_text and is_code_column(names[index], column))
        if has_codes or (may_be_text and _is_mostly_invalid(column)):
            parsed[index] = next(_parse_text_columns(texts[index], len(texts[index])))._replace(
                has_codes=has_codes
            )
        elif index in units:
            parsed[index] = column._replace(unit=units[index])
    for index, values in enumerate(columns):
        if index not in texts and not isinstance(values, pl.Series):
            parsed[index] = parse_number_array(values, sentinels)
    parsed = {i: _detect_dates(names[i], column, declared.get(i)) for i, column in parsed.items()}

    parsed.update(zip(by_kind["datetime"], parsed_dates, strict=True))
    parsed.update(zip(by_kind["text"], parsed_texts, strict=True))
    for index in by_kind["boolean"]:
        parsed[index] = _parse_booleans(texts[index], is_declared=index in declared)
    return TypedColumns([parsed[index] for index in range(len(columns))], decimal, is_guess)


def keep_na_as_value(column: ParsedColumn) -> ParsedColumn:
    """Return the text `column` with NA as a value, and null for the other missing value markers."""
    assert column.raw_text is not None
    is_marker = column.raw_text.str.contains(MISSING_PATTERN)
    text = column.raw_text.set(is_marker & (column.raw_text.str.to_lowercase() != "na"), None)
    return ParsedColumn("text", text.null_count(), None, text, markers_are_values=True)


def _clear_markers(cells: pl.Series, row_count: int, markers: list[str]) -> list[pl.Series]:
    return split_columns(cells.set(cells.str.strip_chars().is_in(markers), None), row_count)


def _group_by_kind(
    names: Sequence[str], texts: Mapping[int, pl.Series], declared: Mapping[int, DeclaredType]
) -> tuple[dict[str, list[int]], dict[int, str]]:
    """Return the indices of `texts` by the type to parse them as, and the units of quantities."""
    by_kind, units = defaultdict[str, list[int]](list), {}
    votes = _count_sampled_kinds(list(texts.values()))
    for (index, text), counts in zip(texts.items(), votes, strict=True):
        declared_type = declared.get(index)
        present_count = counts.total() - counts["missing"] - counts["marker"]
        if counts["quantity"] and 2 * counts["quantity"] >= present_count:
            is_measured = declared_type == "number" or not (
                declared_type or is_id_name(names[index])
            )
            if is_measured and (unit := _find_unit(text, is_declared=bool(declared_type))):
                units[index], counts["number"] = unit, present_count
        # An invalid value must not turn a numeric column into text, which is dropped silently.
        is_number = 0 < present_count <= 2 * counts["number"]
        if declared_type in _DATE_ORDERS:
            kind = "number" if is_number and not counts["datetime"] else "datetime"
        elif declared_type and declared_type != "id":
            kind = declared_type
        elif is_number:
            kind = "number"
        elif 0 < present_count == counts["boolean"]:
            kind = "boolean"
        else:
            kind = "datetime" if present_count < 2 * counts["datetime"] else "text"
        by_kind[kind].append(index)
    return by_kind, units


def _count_sampled_kinds(columns: list[pl.Series]) -> list[Counter[str]]:
    if not columns or len(columns[0]) <= _SAMPLE_ROWS:
        return map_batches(_count_kinds, columns)
    block_rows = _SAMPLE_ROWS // _SAMPLE_BLOCKS
    offsets = np.linspace(0, len(columns[0]) - block_rows, _SAMPLE_BLOCKS, dtype=int).tolist()
    samples = [
        concatenate_columns(cells.slice(offset, block_rows) for offset in offsets)
        for cells in columns
    ]
    # The sample of a sparse column has too few values, so all of its cells vote.
    return [
        counts
        if _SAMPLE_ROWS - counts["missing"] - counts["marker"] >= _MIN_SAMPLE_VALUES
        else _count_kinds(cells, len(cells))[0]
        for cells, counts in zip(columns, map_batches(_count_kinds, samples), strict=True)
    ]


def _count_kinds(cells: pl.Series, row_count: int) -> list[Counter[str]]:
    is_plain = np.isfinite(cells.cast(pl.Float64, strict=False).to_numpy())
    codes = np.full(len(cells), _KINDS.index("number"))
    if not is_plain.all():
        cell, code = pl.col("cell"), pl.lit(_KINDS.index("text"))
        for kind, pattern in reversed(_CELL_PATTERNS.items()):
            code = pl.when(cell.str.contains(pattern)).then(_KINDS.index(kind)).otherwise(code)
        others = cells.filter(~is_plain).str.strip_chars().fill_null("")
        codes[~is_plain] = others.to_frame("cell").select(code)[:, 0].to_numpy()
    matrix = codes.reshape(-1, row_count)
    counts = np.stack([(matrix == code).sum(axis=1) for code in range(len(_KINDS))], axis=1)
    return [Counter(dict(zip(_KINDS, row, strict=True))) for row in counts.tolist()]


def _find_unit(cells: pl.Series, is_declared: bool) -> str | None:
    """Return the most frequent known unit in `cells`, or an unknown one that all of them share."""
    matches = (re.match(_QUANTITY, cell.strip()) for cell in cells.drop_nulls()[:_SAMPLE_ROWS])
    units = Counter(match[match.lastindex or 0] for match in matches if match)
    unit, count = units.most_common(1)[0] if units else ("", 0)
    is_shared = len(units) == 1 and count >= _MIN_UNKNOWN_UNIT_COUNT
    return unit if is_declared or is_shared or re.fullmatch(_KNOWN_UNITS, unit) else None


def _remove_unit(cells: pl.Series, unit: str | None) -> pl.Series:
    if unit is None:
        return cells
    return cells.str.replace(rf"^\s*(?:{unit} +)?(.*?[0-9.])(?: *{unit})?\s*$", "$1")


def _is_mostly_invalid(column: ParsedColumn) -> bool:
    """Return whether most of `column` only looked numeric, as phone numbers do."""
    assert column.first_invalid
    assert column.numbers is not None
    valid_count = np.count_nonzero(~np.isnan(column.numbers))
    present_count = len(column.numbers) - column.missing_count
    # Dashes among amounts may be zeros or missing, which only the caller can decide.
    has_dashes = column.first_invalid.value.strip(f"{CURRENCY_SYMBOLS} ") in ("-", "--")
    return bool(2 * valid_count < present_count and not has_dashes)


def _detect_dates(name: str, column: ParsedColumn, declared: DeclaredType | None) -> ParsedColumn:
    if column.first_invalid or column.numbers is None:
        return column
    if declared in _DATE_ORDERS:
        return convert_numbers_to_dates(name, column)
    if declared or is_id_name(name):
        return column
    if has_date_values(name, column.numbers):
        return convert_numbers_to_dates(name, column)._replace(date_like=True)
    return column._replace(date_like=True) if is_date_like(name, column.numbers) else column


def _parse_text_columns(cells: pl.Series, row_count: int) -> Iterator[ParsedColumn]:
    trimmed = cells.str.strip_chars()
    missing = trimmed.str.contains(MISSING_PATTERN).fill_null(True).to_numpy()
    has_na = np.zeros_like(missing)
    if np.count_nonzero(missing) > trimmed.null_count():
        # Text columns keep their markers: as an id, NA is Namibia.
        has_na = trimmed.str.contains("^[Nn][Aa]$").fill_null(False).to_numpy()
        trimmed = trimmed.replace("", None)
    counts = np.count_nonzero(missing.reshape(-1, row_count), axis=1).tolist()
    with_na = np.count_nonzero(has_na.reshape(-1, row_count), axis=1).tolist()
    for text, count, uses_na in zip(
        split_columns(trimmed, row_count), counts, with_na, strict=True
    ):
        yield ParsedColumn("text", count, None, text, markers=("NA",) if uses_na else ())


def _parse_booleans(cells: pl.Series, is_declared: bool) -> ParsedColumn:
    """Return `cells` as a boolean column, or as a text column if a value is not boolean."""
    lowercase = cells.str.strip_chars().str.to_lowercase()
    lowercase = lowercase.set(lowercase.str.contains(MISSING_PATTERN), None)
    lowercase = lowercase.replace(_BOOLEANS) if is_declared else lowercase
    if lowercase.is_in(["true", "false"]).all():
        return ParsedColumn("boolean", lowercase.null_count(), None, lowercase)
    return next(_parse_text_columns(cells, len(cells)))
