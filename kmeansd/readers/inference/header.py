"""Step 2 of inference: which leading rows name the columns, and which hold units."""

import re
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from kmeansd.datasets.table import is_missing
from kmeansd.errors import UnreadableDataError, quote
from kmeansd.readers.inference.cells import CURRENCY_SYMBOLS, is_numeric, is_text
from kmeansd.schemas.common import JobWarning

Row = Sequence[str]

_SAMPLE_ROWS, _SAMPLE_COLUMNS = 50, 200
_UNIT = re.compile(r"\(.{1,20}\)|\[.{1,20}\]|-+|=+")
_BARE_UNIT = re.compile(rf"[\w/%°^{CURRENCY_SYMBOLS}]{{1,8}}")
_TYPE_KEYWORD = re.compile("[cdst]|continuous|discrete|string|text|time")
_ROLE = re.compile(r"class|meta|weight|ignore|\w+=.*")
# A year, optionally with a month and a day: 2023, 202311 or 20231130.
_PERIOD = re.compile(r"(19|20)\d\d(\.0|(0[1-9]|1[0-2])([0-3]\d)?)?")
SUMMARY_LABEL = (
    r"(?i)^\W*((\w+ ){0,2}(sub-?)?totals?( \w+){0,2}|sum|summe|gesamt|insgesamt|totale|totaal|"
    r"all|overall|average|avg|mean|median|mittelwert|durchschnitt|moyenne|promedio)\W*$"
)
_MAX_HEADER_ROWS = 4
# With fewer rows, a data row differs from the others by chance too often.
_MIN_EVIDENCE_ROWS = 4
# A random row of this many numbers is sorted with a probability below 0.001.
_MIN_SORTED_NAMES = 7
_MIN_OUTLIER_RANGES = 5


class _Column(NamedTuple):
    name: str
    cells: list[str]


def resolve_header(
    first: Row, rows: Sequence[Row], requested: bool | None
) -> tuple[bool, list[JobWarning]]:
    """Return whether `first` is the header of `rows`, and any warning. `requested` overrides."""
    if requested is not None:
        return requested, []
    verdict = classify_header(first, rows)
    if verdict is None:
        raise UnreadableDataError(
            f"The first row, {quote(', '.join(first))}, may be column names or data. Set the "
            "option header=true or header=false."
        )
    if not verdict:
        detail = "The first row was read as data. If it names the columns, send header=true."
        return False, [JobWarning(code="no_header", detail=detail)]
    if not any(map(is_numeric, first)):
        return True, []
    detail = "The first row has numbers, but was read as names. If it is data, send header=false."
    return True, [JobWarning(code="numbers_in_header", detail=detail)]


def classify_header(first: Row, rows: Sequence[Row]) -> bool | None:
    """Return whether `first` names the columns of `rows`, or `None` if both are plausible."""
    columns = _sample_columns(first, rows)
    numeric_columns = list(filter(_has_numbers, columns))
    # A table of text may still have row numbers, in an unnamed first column.
    if not numeric_columns or (numeric_columns == columns[:1] and not columns[0].name):
        return not any(is_numeric(column.name) for column in columns)
    text_count = sum(is_text(column.name) for column in numeric_columns)
    numbered = [column for column in numeric_columns if is_numeric(column.name)]
    # A data row with one invalid value is not a header.
    if text_count >= max(1, len(numbered)):
        return True
    # The row labels of a square matrix repeat its column names.
    labels = list(zip((column.name for column in columns[1:]), columns[0].cells, strict=False))
    if len(labels) > 1 and not is_numeric(first[0]) and all(a == b for a, b in labels):
        return True
    return _classify_numeric_names(columns, numbered)


def is_label_row(row: Row, rows: Sequence[Row]) -> bool:
    """Return whether `row` has text and no number above the numeric columns of `rows`."""
    names = [column.name for column in _sample_columns(row, rows) if _has_numbers(column)]
    return not any(map(is_numeric, names)) and 2 * sum(map(is_text, names)) > len(names)


def is_group_row(row: Row, rows: Sequence[Row]) -> bool:
    """Return whether `row` only groups the columns, which `rows[0]` names without its help."""
    if len(rows) < 2 or any(map(is_numeric, row)) or _has_bracketed_units(rows[0]):
        return False
    names, next_names = ({cell.strip() for cell in cells} - {""} for cells in (row, rows[0]))
    # Above numbers, an empty first cell is the unnamed column of row labels, not a gap in a group.
    has_corner = not row[0].strip() and any(map(is_numeric, rows[0]))
    return (
        len(names) + has_corner < len(next_names)
        and count_header_rows([row, *rows]) == 1
        and classify_header(rows[0], rows[1:]) is True
        and any(map(is_numeric, rows[1]))
    )


def count_header_rows(rows: Sequence[Row]) -> int:
    """Return how many leading `rows` are needed to name the columns, as for a pandas MultiIndex."""
    first = [cell.strip() for cell in rows[0]]
    for count in range(2, min(_MAX_HEADER_ROWS, len(rows) - 1) + 1):
        row, below = rows[count - 1], rows[count:]
        if len(row) != len(first) or _has_bracketed_units(row):
            break
        # pandas writes the names of the index in a row of their own.
        index_width = sum(bool(cell.strip()) for cell in row)
        is_index_row = index_width < len(row) and all(map(is_text, row[:index_width]))
        if count > 2 and not first[0] and is_index_row:
            return count
        if not classify_header(row, below) or not any(map(is_numeric, rows[-1])):
            break
        if count == 2 and len(set(first)) < len(first) and is_label_row(row, below):
            names, lower = join_names(rows[:2]), [cell.strip() for cell in row]
            needs_both = len(set(lower)) < len(lower) or (all(first) and not all(lower))
            has_index_row = not first[0] and not any(map(is_numeric, below[0]))
            is_unique = len(set(names)) == len(names) and len(set(lower) - {""}) > 1
            if needs_both and is_unique and not has_index_row:
                return count
    return 1


def join_names(rows: Sequence[Row]) -> list[str]:
    """Join the cells of `rows` with ".". A name in the first row spans the empty cells after it."""
    if len(rows) == 1:
        return list(rows[0])
    levels = [[cell.strip() for cell in row] for row in rows]
    spanned: Iterable[str] = accumulate(levels[0], lambda previous, cell: cell or previous)
    names = []
    for group, (top, *lower) in zip(spanned, zip(*levels, strict=True), strict=True):
        parts = [group if any(lower) else top, *lower]
        # Above the name of a pandas index are the names of the column levels.
        is_index = len(lower) > 1 and lower[-1] and not levels[-1][-1]
        names.append(lower[-1] if is_index else ".".join(dict.fromkeys(filter(None, parts))))
    return names


def is_units_row(row: Row, rows: Sequence[Row]) -> bool:
    """Return whether `row` contains only units, above the numeric columns of `rows`."""
    present = (column for column in _sample_columns(row, rows) if not is_missing(column.name))
    candidates = [(name, any(map(is_numeric, cells))) for name, cells in present]
    if not any(numeric for _, numeric in candidates) or any(map(is_numeric, row)):
        return False
    if _has_bracketed_units(row):
        return True
    # A single distinct string may be a placeholder in a data row, such as "unknown".
    bare_units = {(name, numeric) for name, numeric in candidates if not _UNIT.fullmatch(name)}
    all_units = all(numeric and _BARE_UNIT.fullmatch(name) for name, numeric in bare_units)
    return all_units and len(bare_units) > 1


def is_type_row(row: Row) -> bool:
    """Return whether `row` declares the column types as in Orange's .tab format."""
    return any(map(_TYPE_KEYWORD.fullmatch, row)) and all(
        _TYPE_KEYWORD.fullmatch(cell) or not cell or " " in cell for cell in row
    )


def is_role_row(row: Row) -> bool:
    """Return whether `row` declares the column roles as in Orange's .tab format."""
    return all(map(_ROLE.fullmatch, " ".join(row).replace("\\ ", "_").split()))


def _has_bracketed_units(row: Row) -> bool:
    return all(is_missing(cell) or _UNIT.fullmatch(cell.strip()) for cell in row)


def _sample_columns(first: Row, rows: Sequence[Row]) -> list[_Column]:
    sample = [row[:_SAMPLE_COLUMNS] for row in rows[:_SAMPLE_ROWS] if len(row) == len(first)]
    columns = zip(first[:_SAMPLE_COLUMNS], *sample, strict=True)
    return [_Column(name.strip(), [cell.strip() for cell in cells]) for name, *cells in columns]


def _has_numbers(column: _Column) -> bool:
    others = [cell for cell in column.cells if not is_numeric(cell)]
    number_count, text_count = len(column.cells) - len(others), sum(map(is_text, others))
    # In a short table, further header rows can be as many as the data rows.
    return number_count > text_count or (
        number_count == text_count > 1 and is_numeric(column.cells[-1])
    )


def _classify_numeric_names(columns: list[_Column], numbered: list[_Column]) -> bool | None:
    """Classify a first row whose cells above the numeric columns `numbered` are numbers."""
    names = _parse_floats(column.name for column in numbered)
    if not names:
        return False
    cells = [cell for column in numbered for cell in column.cells if is_numeric(cell)]
    has_label = len(numbered) < len(columns)
    steps = _compute_steps(names)
    # pandas and R number the columns of an unnamed matrix.
    if steps <= {1} and names[0] in (0, 1) and not columns[0].name:
        return True
    if steps == {1} and names[0] == 0 and not all(map(float.is_integer, _parse_floats(cells))):
        return True
    is_sorted = _is_sorted(names)
    if all(_PERIOD.fullmatch(column.name) for column in numbered) and (steps or has_label):
        is_repeated = len(set(names)) * 2 <= len(names)
        if (is_sorted or is_repeated) and 2 * sum(map(bool, map(_PERIOD.fullmatch, cells))) < len(
            cells
        ):
            return True
    if len(names) < 2 or not is_sorted or re.match(SUMMARY_LABEL, columns[0].name):
        return False
    # An arithmetic series, such as times or wavelengths, after the header of the row labels.
    next_row = _parse_floats(column.cells[0] for column in numbered)
    if has_label and len(names) > 2 and len(steps) == 1 and len(_compute_steps(next_row)) > 1:
        return True
    if len(columns[0].cells) < _MIN_EVIDENCE_ROWS or not (has_label or len(names) > 3):
        return False
    return {0: False, 1: None}.get(_count_differences(columns, numbered, names), True)


def _count_differences(columns: list[_Column], numbered: list[_Column], names: list[float]) -> int:
    """Count the independent ways in which the sorted `names` differ from the rows below them."""
    values = [_parse_floats(filter(is_numeric, column.cells)) for column in numbered]
    label = columns[0]
    differences = [
        # Integers above decimals.
        all(column.name.isdigit() for column in numbered)
        and not any(cell.lstrip("-").isdigit() for column in numbered for cell in column.cells),
        # A word above numbered labels.
        is_text(label.name)
        and not re.search(r"\d", label.name)
        and all(is_text(cell) and re.search(r"\d", cell) for cell in label.cells),
        # Far outside the range of every column.
        all(map(_is_outlier, names, values)),
        # Sorted, unlike the other rows.
        len(names) >= _MIN_SORTED_NAMES
        and not any(_is_sorted(row, strict=False) for row in zip(*values, strict=False)),
    ]
    return sum(map(bool, differences))


def _is_outlier(value: float, others: list[float]) -> bool:
    minimum, maximum = min(others, default=0), max(others, default=0)
    margin = _MIN_OUTLIER_RANGES * max(maximum - minimum, abs(maximum), abs(minimum))
    return margin > 0 and not minimum - margin <= value <= maximum + margin


def _is_sorted(values: Sequence[float], strict: bool = True) -> bool:
    steps = [step for step in _compute_steps(values) if strict or step]
    return all(step > 0 for step in steps) or all(step < 0 for step in steps)


def _parse_floats(cells: Iterable[str]) -> list[float]:
    """Return `cells` as floats, or an empty list if any fails to parse."""
    try:
        return [float(cell.replace(",", ".")) for cell in cells]
    except ValueError:
        return []


def _compute_steps(values: Sequence[float]) -> set[float]:
    return {round(current - previous, 6) for previous, current in pairwise(values)}
