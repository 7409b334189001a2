"""Display formatting of numbers and user-supplied text."""

import math
from collections.abc import Sequence

from kmeansd.schemas.partitions import ProfileFeature

UNDEFINED = "n/a"
_MIN_DIGITS, _MAX_DIGITS = 3, 15
_MIN_YEAR, _MAX_YEAR = 1500, 2200


def to_finite(value: float | None) -> float | None:
    """Return `value` as JSON represents it: None if it is NaN or infinite."""
    return float(value) if value is not None and math.isfinite(value) else None


def to_printable(value: object, max_length: int | None = None) -> str:
    """Truncate `value` to `max_length`, and replace control and bidi characters with spaces."""
    text = str(value)
    if max_length is not None and len(text) > max_length:
        text = text[: max_length - 1] + "…"
    return "".join(character if character.isprintable() else " " for character in text)


def format_name(name: object) -> str:
    """Format the user-supplied `name` of a column, row or class."""
    return to_printable(str(name).lower() if isinstance(name, bool) else name, 60)


def format_count(count: int, noun: str) -> str:
    """Format `count` followed by the singular or plural of `noun`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_list(items: Sequence[object], max_items: int = 8) -> str:
    """Format `items` as `a, b and c`, or beyond `max_items` as `a, b and 7 more`."""
    names = [format_name(item) for item in items[:max_items]]
    if len(items) > max_items:
        names.append(f"{len(items) - max_items:,} more")
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else names[0]


def format_number(value: float | None, reference: float | None = None) -> str:
    """Format `value` with three significant digits, or enough to differ from `reference`."""
    if (value := to_finite(value)) is None:
        return UNDEFINED
    if value == 0:
        return "0"
    magnitude, digits = math.floor(math.log10(abs(value))), _MIN_DIGITS
    if reference is not None and 0 < (difference := abs(value - float(reference))) < math.inf:
        digits = min(max(digits, magnitude - math.floor(math.log10(difference)) + 2), _MAX_DIGITS)
    if -5 < magnitude < _MAX_DIGITS:
        return f"{value:,.{max(0, digits - 1 - magnitude)}f}"
    return f"{value:.{digits}g}"


def is_year(value: float) -> bool:
    """Return whether `value` may be a year, which is written without a thousands separator."""
    return _MIN_YEAR <= value < _MAX_YEAR


def format_means(feature: ProfileFeature) -> tuple[str, str]:
    """Format the cluster mean and the overall mean of `feature`."""
    mean, overall_mean = feature.mean, feature.overall_mean
    if feature.categorical:
        return format_percent(mean), format_percent(overall_mean)
    if feature.mean_date and feature.overall_mean_date:
        return feature.mean_date, feature.overall_mean_date
    texts = format_number(mean, overall_mean), format_number(overall_mean, mean)
    if not (is_year(mean) and is_year(overall_mean)):
        return texts
    if abs(mean - overall_mean) >= 2:
        return f"{mean:.0f}", f"{overall_mean:.0f}"
    return texts[0].replace(",", ""), texts[1].replace(",", "")


def format_score(score: float | None) -> str:
    """Format a `score` of magnitude about 1 with two decimals."""
    return UNDEFINED if to_finite(score) is None else f"{score:z.2f}"


def format_percent(fraction: float) -> str:
    """Format `fraction` as a percentage that is never rounded to 0% or 100%."""
    if 0 < fraction < 0.001:
        return "<0.1%"
    if 0.999 < fraction < 1:
        return ">99.9%"
    return f"{fraction:z.1%}" if 0 < fraction < 0.1 or 0.99 < fraction < 1 else f"{fraction:z.0%}"
