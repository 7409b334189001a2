"""Id columns: detection by name and content, and the raw text that must be stored for them."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from kmeansd.readers.inference.cells import ParsedColumn, to_strings
from kmeansd.schemas.datasets import Column

_ENTITY = (
    "(account|client|customer|device|employee|invoice|item|member|order|patient|person|product|"
    "row|sample|session|store|student|subject|transaction|user)"
)
_ID_NAME = re.compile(
    rf"(?i:(.*[\W_])?(id|uuid|guid)|id[\W_].*|unnamed: [\d.]+|{_ENTITY}id)"
    r"|.*[a-z](Id|ID)",
    re.DOTALL,
)
# These names also fit measurements (passenger_number), so the values must agree.
_KEY_NAME = re.compile(
    rf"(?i:(.*[\W_]|{_ENTITY}|s|sl|sr|zip|post|postal)?(no|nr|num|number|key|code|zip|pk|serial|#)\.?)"
    r"|.*[a-z](No|Nr|Num|Number|Key|Code)",
    re.DOTALL,
)
# A key of another table, which repeats in this one.
_FOREIGN_KEY_NAME = re.compile(rf"(?is){_ENTITY}.*|.*(key|code|zip|no\.?)")
_ROW_NUMBER_NAME = re.compile(r"X(\.1)?|(?i:n|i|idx|index|obs|row|line|case|record|seq)\.?")
# Shorter runs of consecutive integers occur as ordinary values.
_MIN_NAMED_RUN, _MIN_UNNAMED_RUN, _MIN_RUN = 3, 10, 20
_MIN_KEY_VALUE, _MIN_DISTINCT_FRACTION = 1000, 0.9
_MIN_DISTINCT_CODES = 5
# Names that pandas and R give to a leading column of row numbers.
_INDEX_NAMES = {"", "#", "index", "unnamed: 0", "rownames", "row.names", "...1"}
# A decimal whose text does not survive a float round trip: 01.5, +1.5, 1.10 or 1e-3.
_NONCANONICAL_DECIMAL = r"^(\+|-?0\d)|[.,]\d*0$|[eE]"
_MAX_CODE_LENGTH = 12
# Duplicates usually occur early, so checking a prefix first saves a full pass.
_PREFIX_ROWS = 1000


def is_id_name(name: str) -> bool:
    """Return whether the column name `name` denotes an identifier."""
    return _ID_NAME.fullmatch(name) is not None


def may_be_id_name(name: str) -> bool:
    """Return whether a column named `name` may be an identifier, by its name or by its values."""
    return is_id_name(name) or _has_key_name(name)


def is_index_name(name: str) -> bool:
    """Return whether `name` is a conventional name of a row number column."""
    return name.strip().lower() in _INDEX_NAMES


def is_key_column(name: str | None, index: int, column: ParsedColumn) -> bool:
    """Return whether the numeric `column` at `index` holds row numbers or keys.

    `name` is `None` if the table has no header.
    """
    numbers, has_key_name = column.numbers, _has_key_name(name or "")
    is_named = has_key_name or _ROW_NUMBER_NAME.fullmatch(name or "") is not None
    if numbers is None or column.first_invalid or not (is_named or index == 0):
        return False
    min_run = _MIN_NAMED_RUN if is_named else _MIN_RUN if name else _MIN_UNNAMED_RUN
    is_run = len(numbers) >= min_run and float(numbers[-1]) - float(numbers[0]) == len(numbers) - 1
    if is_run and (has_key_name or numbers[0] in (0, 1)) and (np.diff(numbers) == 1).all():
        return True
    values = numbers[~np.isnan(numbers)].astype(np.float64) if is_named else numbers[:0]
    if len(values) < _MIN_NAMED_RUN or (values % 1).any() or values.min() < 0:
        return False
    distinct_count = pl.Series(values).n_unique()
    # Row numbers that were filtered or shuffled.
    is_dense = np.ptp(values) < 2 * len(values) and values.min() < len(values)
    if distinct_count == len(values) >= _MIN_RUN and is_dense:
        return True
    if not has_key_name or values.min() < _MIN_KEY_VALUE:
        return False
    has_fixed_width = len(f"{values.min():.0f}") == len(f"{values.max():.0f}")
    is_distinct = distinct_count >= _MIN_DISTINCT_FRACTION * len(values)
    return bool(_FOREIGN_KEY_NAME.fullmatch(name or "") or (has_fixed_width and is_distinct))


def is_code_column(name: str, column: ParsedColumn) -> bool:
    """Return whether the numeric `column` named `name` mixes digits with codes, such as C7002."""
    if not (column.first_invalid and column.is_whole) or column.raw_text is None:
        return False
    cells = column.raw_text.drop_nulls()
    is_digits = cells.str.contains("^[0-9]+$")
    others, widths = (
        cells.filter(~is_digits).unique(),
        cells.filter(is_digits).str.len_bytes().unique(),
    )
    if not others.str.contains("[A-Za-z]").all():
        return False
    has_fixed_width = len(widths) == 1 and widths[0] >= len(str(_MIN_KEY_VALUE))
    if _has_key_name(name):
        return bool(has_fixed_width or others.str.contains("[0-9]").any())
    if has_fixed_width and others.str.contains(f"^[A-Z]*-?[0-9]{{{widths[0]}}}[A-Z]?$").all():
        return True
    return int(others.str.contains("^[A-Z].*[0-9]").sum()) >= _MIN_DISTINCT_CODES


def is_labeled_matrix(names: Sequence[str], first_column: ParsedColumn) -> bool:
    """Return whether `first_column` repeats the other column `names`, as in a distance matrix."""
    labels = first_column.numbers if first_column.raw_text is None else first_column.raw_text
    if labels is None or len(labels) != len(names) - 1 or len(labels) < 2:
        return False
    return to_strings(labels).to_list() == list(names[1:])


def get_raw_text(index: int, column: Column, parsed: ParsedColumn) -> pl.Series | None:
    """Return the raw text to store for `column` at `index`, given its `parsed` values, if any.

    Storing the text of all numbers would triple the size, so only potential ids keep it.
    """
    raw_text = parsed.raw_text
    if raw_text is None or column.type != "number" or column.stray:
        return raw_text
    if column.id_like or parsed.is_whole:
        return raw_text
    # In the first column, decimals may be codes, such as 1.1 and 1.10.
    is_code = index == 0 and (raw_text.str.len_bytes() <= _MAX_CODE_LENGTH).all()
    return raw_text if is_code and raw_text.str.contains(_NONCANONICAL_DECIMAL).any() else None


def detect_id(
    columns: list[Column], parsed_columns: list[ParsedColumn], candidates: list[int]
) -> str | None:
    """Return the name of the first of `columns` at the indices `candidates` that is unique."""
    for index in candidates:
        column, parsed = columns[index], parsed_columns[index]
        values = parsed.raw_text
        if values is None:
            values = pl.Series(parsed.numbers, nan_to_null=True)
        present = values.drop_nulls()
        is_populated = len(present) * 2 > len(values) if column.id_like else not values.has_nulls()
        distinct = map(_is_unique, (present[:_PREFIX_ROWS], present))
        if is_populated and all(distinct):
            return column.name
    return None


def _is_unique(values: pl.Series) -> bool:
    if (values[1:] > values[:-1]).all():
        return True
    # Sorting hashes is several times faster than building a set of strings.
    hashes = np.sort(values.hash().to_numpy())
    return bool((hashes[1:] != hashes[:-1]).all()) or values.n_unique() == len(values)


def _has_key_name(name: str) -> bool:
    return _KEY_NAME.fullmatch(name[:100]) is not None
