"""Formatting of datetime values, which a table stores as days since 1970."""

import numpy as np

_MINUTES_PER_DAY = 1440
# Dates that are closer together are distinguished by their time of day.
_MIN_DISTINCT_DAYS = 2


def format_days(days: float, reference: float) -> str:
    """Format `days` as an ISO date, with the time of day only if it is close to `reference`."""
    date, time = str(np.datetime64(round(days * _MINUTES_PER_DAY), "m")).split("T")
    # A column of times without dates is stored as fractions of day 0.
    if 0 <= days < 1 and 0 <= reference < 1:
        return time
    return f"{date} {time}" if 0 < abs(days - reference) < _MIN_DISTINCT_DAYS else date
