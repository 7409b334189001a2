"""Conversion of pandas periods, which Arrow stores as ordinals, to their start times."""

from typing import Any

import orjson
import polars as pl
import pyarrow as pa

_EXTENSION_NAME = b"pandas.period"
_MONTHS = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"]
_WEEKDAYS = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"]
# By frequency alias, of pandas 2.2 and of earlier versions.
_MONTH_COUNTS = {"Y": 12, "A": 12, "Q": 3, "M": 1}
_MICROSECONDS = {
    "D": 86_400 * 10**6,
    **dict.fromkeys(("h", "H"), 3600 * 10**6),
    **dict.fromkeys(("min", "T"), 60 * 10**6),
    **dict.fromkeys(("s", "S"), 10**6),
    **dict.fromkeys(("ms", "L"), 1000),
    **dict.fromkeys(("us", "U"), 1),
}


def convert_period(field: Any, column: Any) -> Any:
    """Return `column` as timestamps if `field` declares it a pandas period, and else unchanged."""
    metadata = field.metadata or {}
    # PyArrow resolves the extension type only in a process in which pandas has registered it.
    if getattr(field.type, "extension_name", "").encode() == _EXTENSION_NAME:
        frequency, column = field.type.freq, column.cast(pa.int64())
    elif metadata.get(b"ARROW:extension:name") == _EXTENSION_NAME:
        frequency = orjson.loads(metadata[b"ARROW:extension:metadata"])["freq"]
    else:
        return column
    unit, _, anchor = frequency.lstrip("0123456789").partition("-")
    frame = pl.DataFrame({"ordinal": pl.Series(column)})
    return pa.chunked_array([frame.select(_to_start_time(unit, anchor)).to_series().to_arrow()])


def _to_start_time(unit: str, anchor: str) -> pl.Expr:
    """`anchor` is the month or the weekday on which a year or a week ends."""
    ordinal = pl.col("ordinal")
    if unit in _MONTH_COUNTS:
        months = ordinal * _MONTH_COUNTS[unit] + _MONTHS.index(anchor or "DEC") - 11
        return pl.datetime(1970 + months // 12, 1 + months % 12, 1)
    # Day 0, 1970-01-01, is three days after a Monday.
    if unit == "W":
        ordinal, unit = 7 * (ordinal - 1) - 3 + _WEEKDAYS.index(anchor or "SUN"), "D"
    elif unit == "B":
        ordinal, unit = (ordinal + 3) // 5 * 7 + (ordinal + 3) % 5 - 3, "D"
    microseconds = ordinal // 1000 if unit in ("ns", "N") else ordinal * _MICROSECONDS[unit]
    return microseconds.cast(pl.Datetime("us"))
