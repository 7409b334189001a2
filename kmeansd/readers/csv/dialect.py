"""Delimiter detection for delimited text."""

import re
from collections import Counter

import clevercsv

from kmeansd.errors import UnreadableDataError
from kmeansd.readers.inference.cells import is_numeric
from kmeansd.readers.inference.numbers import build_number_regex

_DELIMITERS = [",", ";", "\t", "|", " "]
_SAMPLE_LINES, _SAMPLE_BYTES = 40, 20_000
_QUOTED = re.compile(r'(?<![^,;\t| \n])"(?:[^"]|"")*+(?:"|\Z)')
_NUMBER = re.compile(f"{build_number_regex('.')}|{build_number_regex(',')}")


def detect_delimiter(text: bytes, start: int, decimal: str | None) -> str:
    """Return the delimiter of `text` after offset `start`. `decimal` is the requested separator."""
    is_truncated = len(text) - start > _SAMPLE_BYTES
    lines = _split_lines(text[start : start + _SAMPLE_BYTES])
    if is_truncated and len(lines) < 3:
        # Too few lines for the detector, but at this width the most frequent candidate is reliable.
        row_start = text.find(b"\n", start) + 1
        values = "".join(_split_lines(text[row_start : row_start + _SAMPLE_BYTES]))
        return max(
            _DELIMITERS, key=lambda candidate: values.count(candidate) / (1 + (candidate == " "))
        )
    lines = lines[:-1] if is_truncated else lines
    lines = [line for line in lines if not line.startswith("# ")] or lines
    # The later lines are less likely to be titles.
    sample = "\n".join(lines[: 2 * _SAMPLE_LINES][-_SAMPLE_LINES:])
    dialect = clevercsv.Detector().detect(sample, delimiters=_DELIMITERS) if lines else None
    if dialect is None:
        raise UnreadableDataError(
            "The table has no rows. Send at least one row of values, or check 'skip_rows'."
            if not lines
            else "The delimiter could not be detected. Set the 'delimiter' option."
        )
    delimiter = dialect.delimiter
    if delimiter in ("\t", " ", ""):
        delimiter = _select_whitespace(lines)
    if delimiter and not _is_decimal_comma(lines, delimiter, decimal):
        return delimiter
    # For a single column, any delimiter that does not occur in it is valid.
    return next((candidate for candidate in _DELIMITERS[:-1] if candidate not in sample), ",")


def _split_lines(text: bytes) -> list[str]:
    # Delimiters inside quoted values would mislead the detector.
    masked = _QUOTED.sub("\ufffd", text.decode(errors="ignore"))
    return [line for line in masked.splitlines() if line.strip()]


def _select_whitespace(lines: list[str]) -> str:
    """Return tab, " " for runs of spaces and tabs, or "" if `lines` are a single column."""
    rows = [line.split() for line in lines]
    width, count = Counter(map(len, reversed(rows))).most_common(1)[0]
    is_regular = width > 1 and 2 * count >= len(rows)
    tabbed = [
        (line.split("\t"), row) for line, row in zip(lines, rows, strict=True) if "\t" in line
    ]
    if 2 * len(tabbed) >= len(lines):
        if not is_regular or any(len(row) != width for _, row in tabbed[1:]):
            return "\t"
        # Tabs delimit, unless they are only padding or also spaces separate the numbers.
        is_padded = len({len(fields) for fields, _ in tabbed[1:] or tabbed}) > 1
        last_fields = (field.strip() for field in tabbed[-1][0])
        has_number_lists = any(
            " " in field and all(map(is_numeric, field.split())) and not _NUMBER.match(field)
            for field in last_fields
        )
        is_mixed = len(tabbed) < count
        return " " if is_padded or is_mixed or has_number_lists else "\t"
    # Sentences and names also contain spaces, but no column of numbers or quoted values.
    columns = zip(*(row for row in rows if len(row) == width), strict=True)
    has_values = any(
        2 * sum(is_numeric(cell) or cell == "\ufffd" for cell in cells) >= count
        for cells in columns
    )
    has_one_name = len(rows[0]) == 1 and all(len(row) == width for row in rows[1:])
    is_single_column = has_one_name and width == 2 and not all(map(is_numeric, rows[-1]))
    if is_regular and has_values and not is_single_column:
        return " "
    return " " if len(rows[-1]) > 1 and all(map(is_numeric, rows[-1])) else ""


def _is_decimal_comma(lines: list[str], delimiter: str, decimal: str | None) -> bool:
    """Return whether `delimiter` is only a comma inside the numbers of a single column."""
    all_numeric = len(lines) > 1 and all(_NUMBER.match(line.strip()) for line in lines[1:])
    return delimiter == "," and all_numeric and (decimal == "," or "," not in lines[0])
