"""Detection of dates and times, and their conversion to days since 1970 in UTC."""

import re
from datetime import date
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from kmeansd.errors import quote
from kmeansd.readers.inference.cells import NUMERIC_MISSING_PATTERN, ParsedColumn, format_numbers
from kmeansd.schemas.datasets import DateOrder

_DAY, _MONTH, _YEAR = "(0?[1-9]|[12][0-9]|3[01])", "(0?[1-9]|1[0-2])", "(1[6-9]|2[0-2])[0-9]{2}"
_ANY_YEAR = f"({_YEAR}|[0-9]{{2}})"
_MONTH_NAME = (
    r"(jan(uary?)?|feb(ruary?)?|mar(ch)?|m(är|r)z|apr(il)?|ma[iy]|jun[ei]?|jul[iy]?|aug(ust)?|"
    r"sep(t(ember)?)?|o[ck]t(ober)?|nov(ember)?|de[cz](ember)?)\.?"
)
_DATES = [
    f"[0-9]{{4}}-{_MONTH}-{_DAY}",
    f"{_YEAR}[/.]{_MONTH}[/.]{_DAY}",
    f"({_DAY}[-/.] ?{_MONTH}|{_MONTH}[-/.]{_DAY})[-/.] ?{_ANY_YEAR}",
    f"{_DAY}(st|nd|rd|th|[.])?[-/ ]?{_MONTH_NAME}(,?[-/ ]?{_ANY_YEAR})?",
    f"{_MONTH_NAME}[-/ ]({_DAY}(st|nd|rd|th)?,?[-/ ])?{_ANY_YEAR}",
    f"{_YEAR}[-/](0[1-9]|1[0-2])|{_MONTH}/{_YEAR}|{_YEAR}[- ]?q[1-4]|q[1-4][- ]{_YEAR}",
    f"{_YEAR}年{_MONTH}月{_DAY}日",
]
_WEEKDAY = "((mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_TIME = (
    r"[0-9]{1,2}:[0-5][0-9](:[0-6][0-9]([.,][0-9]+)?)?(\s?[ap]m)?"
    r"( ?(z|utc|gmt|[a-z]{1,3}[sd]t|cet))?( ?[+-][0-9]{2}(:?[0-9]{2})?)?"
)
DATETIME_PATTERN = f"(?i)^({_WEEKDAY}({'|'.join(_DATES)})((t|,? +){_TIME})?|{_TIME})$"

_DATE_NAME = re.compile(
    r"(?i:(?!.*to[\W_]?date)(.*[\W_])?(date|datetime|datum|fecha|timestamp|dob)([\W_].*)?"
    r"|.*ed[\W_]?(at|on)|birth(day|date)|born|created|joined|modified|updated)|.*[a-z](?<!To)Date",
    re.DOTALL,
)
_SECONDS_PER_DAY = 86_400
_MILLISECONDS_PER_DAY = 1000 * _SECONDS_PER_DAY
# Minimum, maximum, units per day, and the value at 1970: spreadsheet serial days from 1927 to 2064,
# and Unix time from 1973 to 2100 in s, ms, us and ns.
_EPOCH_RANGES = [
    (10_000.0, 60_000.0, 1, 25_569),
    *((1e8 * 1000**n, 4.1e9 * 1000**n, _SECONDS_PER_DAY * 1000**n, 0) for n in range(4)),
]
# Fewer values could match by chance.
_MIN_DATE_COUNT = 5
_EPOCH_ORDINAL = date(1970, 1, 1).toordinal()
# As in POSIX, the two-digit years 69 to 99 are in the twentieth century.
_CENTURY_PIVOT = 69
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH_NUMBERS = {name: number for number, name in enumerate(_MONTHS, 1)}
_MONTH_NUMBERS |= {"mär": 3, "mrz": 3, "mai": 5, "okt": 10, "dez": 12}
_ISO_FORMATS = {
    r"\d{4}-\d\d-\d\d": "%Y-%m-%d",
    r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d+)?": "%Y-%m-%d %H:%M:%S%.f",
    r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?": "%Y-%m-%dT%H:%M:%S%.f",
    r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z": "%Y-%m-%dT%H:%M:%S%.fZ",
}
_TIME_FIELDS = (
    r"(?:^|t|,? +)(?<hour>[0-9]{1,2}):(?<minute>[0-9]{2})(?::(?<second>[0-9]{2}(?:[.,][0-9]+)?))?"
    r"\s?(?<half>[ap]m)?(?: ?[a-z]{1,5})?(?: ?(?<sign>[+-])(?<zone_hour>[0-9]{2}):?"
    r"(?<zone_minute>[0-9]{2})?)?$"
)


def parse_dates(name: str, cells: pl.Series, order: DateOrder | None) -> ParsedColumn:
    """Parse the `cells` of column `name`. `order` is that of day and month, if it is known."""
    days = _parse_iso_dates(cells)
    if days is not None:
        return ParsedColumn("datetime", cells.null_count(), days, cells)
    trimmed = cells.str.strip_chars()
    missing = trimmed.str.contains(NUMERIC_MISSING_PATTERN).fill_null(True)
    text = trimmed.set(missing, None)
    lowercase = text.str.to_lowercase().set(~text.str.contains(DATETIME_PATTERN), None)
    dates = lowercase.str.replace(_TIME_FIELDS, "")
    distinct = dates.drop_nulls().unique(maintain_order=True).to_list()
    by_order = {key: [_parse_date(value, key) for value in distinct] for key in ("dmy", "mdy")}
    error = None
    if order is None and by_order["dmy"] != by_order["mdy"]:
        dmy_failures, mdy_failures = (values.count(None) for values in by_order.values())
        order = "dmy" if dmy_failures <= mdy_failures else "mdy"
        example = next(
            v for v, dmy, mdy in zip(distinct, *by_order.values(), strict=True) if dmy != mdy
        )
        # No common convention writes the month first with points.
        if dmy_failures == mdy_failures == 0 and "." not in example:
            order = None
            error = (
                f"In column {quote(name)}, {quote(example)} may start with the day or the month. "
                f"Set the read option column_types={name[:60]}:date_dmy or {name[:60]}:date_mdy."
            )
    whole_days = dates.replace_strict(
        distinct, by_order[order or "dmy"], default=None, return_dtype=pl.Float64
    )
    days = whole_days.to_numpy() + _parse_day_fractions(lowercase)
    if (invalid := np.isnan(days) & ~missing.to_numpy()).any():
        row = int(invalid.argmax())
        error = (
            f"Column {quote(name)} has {quote(text[row])} in row {row + 1}, which is not a "
            "complete date like the others. Correct it, or set the read option 'missing_values' "
            "or 'column_types'."
        )
    return ParsedColumn(
        "datetime", int(missing.sum()), days, text, date_order=order, date_error=error
    )


def has_date_values(name: str, numbers: NDArray[Any]) -> bool:
    """Return whether the `numbers` in column `name` are all YYYYMMDD, or midnights in Unix ms."""
    if abs(numbers[0]) < 1900_00_00:
        return False
    values = numbers[np.isfinite(numbers)].astype(np.float64)
    if len(values) < (1 if _has_date_name(name) else _MIN_DATE_COUNT):
        return False
    return _is_midnights(values) or _is_compact_dates(values)


def is_date_like(name: str, numbers: NDArray[Any]) -> bool:
    """Return whether column `name` is named like a date, and `numbers` are plausible as dates."""
    return _has_date_name(name) and _find_epoch(numbers[np.isfinite(numbers)]) is not None


def convert_numbers_to_dates(name: str, column: ParsedColumn) -> ParsedColumn:
    """Retype the numeric `column` named `name`: YYYYMMDD, spreadsheet days or Unix time."""
    assert column.numbers is not None
    numbers = column.numbers.astype(np.float64)
    text, values = format_numbers(numbers), numbers[np.isfinite(numbers)]
    if not len(values) or _is_compact_dates(values):
        iso_dates = text.str.replace(r"^(\d{4})(\d\d)", "$1-$2-")
        return parse_dates(name, iso_dates, None)._replace(raw_text=text)
    days, error = numbers, None
    if _is_midnights(values):
        days = numbers / _MILLISECONDS_PER_DAY
    elif epoch := _find_epoch(values):
        days = numbers / epoch[0] - epoch[1]
    else:
        error = (
            f"The numbers in column {quote(name)} are not YYYYMMDD, spreadsheet days or Unix time. "
            "Write them as dates, or make it a number in the read option 'column_types'."
        )
    return ParsedColumn("datetime", column.missing_count, days, text, date_error=error)


def _has_date_name(name: str) -> bool:
    return _DATE_NAME.fullmatch(name[:100]) is not None


def _is_midnights(values: NDArray[Any]) -> bool:
    """Detect the epoch milliseconds that pandas writes to JSON for dates."""
    return bool(1e11 < values.max() < 4.1e12 and not (values % _MILLISECONDS_PER_DAY).any())


def _is_compact_dates(values: NDArray[Any]) -> bool:
    if not (values.min() > 1900_00_00 and values.max() < 2100_00_00):
        return False
    month, day = values // 100 % 100, values % 100
    return bool(np.isin(month, range(1, 13)).all() and np.isin(day, range(1, 32)).all())


def _find_epoch(values: NDArray[Any]) -> tuple[int, int] | None:
    """Return the units per day and the value at 1970 of the time scale that contains `values`."""
    for minimum, maximum, units_per_day, origin in _EPOCH_RANGES:
        if len(values) and minimum <= values.min() and values.max() <= maximum:
            return units_per_day, origin
    return None


def _parse_iso_dates(cells: pl.Series) -> NDArray[np.float64] | None:
    """Return the days of `cells` if all have one ISO format, which Polars parses fastest."""
    first = cells[cells.is_not_null().arg_max() or 0] or ""
    for pattern, date_format in _ISO_FORMATS.items():
        if re.fullmatch(pattern, first):
            times = cells.str.to_datetime(date_format, time_unit="us", strict=False, cache=False)
            if times.null_count() == cells.null_count():
                return np.asarray(times.cast(pl.Int64).to_numpy() / (_SECONDS_PER_DAY * 1e6))
    return None


def _parse_date(text: str, order: str) -> int | None:
    """Return the days since 1970 of the lowercase date `text`: 0 if empty, `None` if incomplete."""
    if not text:
        return 0
    fields = re.findall("[0-9]+", text)
    month_name = re.search(_MONTH_NAME, text)
    if month_name:
        # A lone number is a day before the month (31 Jan), and a year after it (Jan-24).
        if len(fields) == 1 and text.index(fields[0]) < month_name.start():
            return None
        year, month, day = (
            fields[-1],
            _MONTH_NUMBERS[month_name[0][:3]],
            int(fields[0]) if fields[1:] else 1,
        )
    elif len(fields) == 2:
        period, year = sorted(fields, key=len)
        month, day = 3 * int(period) - 2 if "q" in text else int(period), 1
    elif len(fields[0]) == 4:
        year, month, day = fields[0], int(fields[1]), int(fields[2])
    else:
        day, month = map(int, fields[:2] if order == "dmy" else fields[1::-1])
        year = fields[2]
    century = 0 if len(year) > 2 else 1900 if int(year) >= _CENTURY_PIVOT else 2000
    try:
        return date(century + int(year), month, day).toordinal() - _EPOCH_ORDINAL
    except ValueError:
        return None


def _parse_day_fractions(lowercase: pl.Series) -> NDArray[np.float64]:
    """Return the time of day in each of `lowercase`, in days, less its offset from UTC."""

    def get_field(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".", literal=True).cast(pl.Float64).fill_null(0)

    hour, half = get_field("hour"), pl.col("half")
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    offset = 60 * get_field("zone_hour") + get_field("zone_minute")
    minutes = 60 * hour + get_field("minute") - pl.when(sign="-").then(-offset).otherwise(offset)
    fields = lowercase.str.extract_groups(_TIME_FIELDS).struct.unnest()
    return fields.select((60 * minutes + get_field("second")) / _SECONDS_PER_DAY)[:, 0].to_numpy()
