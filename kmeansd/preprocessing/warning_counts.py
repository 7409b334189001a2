"""Preprocessing counters, accumulated over blocks of rows and converted to job warnings."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from kmeansd.errors import quote, quote_names
from kmeansd.preprocessing.column_values import Category
from kmeansd.schemas.common import JobWarning
from kmeansd.schemas.specs import Missing

_MAX_NAMES = 5


@dataclass
class WarningCounts:
    dropped_rows: int = 0
    zero_rows: int = 0
    missing_values: Counter[str] = field(default_factory=Counter)  # by column
    unseen_categories: dict[str, Counter[Category]] = field(default_factory=dict)  # by column
    outlier_rows: Sequence[int] = ()  # only in a fit

    def add(self, other: "WarningCounts") -> None:
        """Add the counts of `other` in place."""
        self.dropped_rows += other.dropped_rows
        self.zero_rows += other.zero_rows
        self.missing_values.update(other.missing_values)
        for column, counts in other.unseen_categories.items():
            self.unseen_categories.setdefault(column, Counter()).update(counts)

    def to_warnings(self, row_count: int, missing: Missing) -> list[JobWarning]:
        """Return a warning per nonzero counter, for `row_count` rows and the `missing` policy."""
        details = {}
        if self.dropped_rows:
            cause = "a missing value" if missing == "drop" else "only missing values"
            details["rows_dropped"] = (
                f"Rows with {cause} get the label null: {self.dropped_rows:,} of {row_count:,}."
            )
        if self.missing_values:
            counts = f"{self.missing_values.total():,} in {quote_names(self.missing_values, 50)}"
            if missing == "partial":
                details["partial_rows"] = (
                    f"Rows were compared on the columns that they have. Missing values: {counts}."
                )
            else:
                details["blanks_filled"] = (
                    f"Missing values were replaced with the column mean: {counts}."
                )
        if self.outlier_rows:
            numbers = ", ".join(str(row + 1) for row in self.outlier_rows[:_MAX_NAMES])
            count = len(self.outlier_rows)
            details["outliers_excluded"] = (
                f"Rows that are far from all others were excluded from the fit: {count:,} of "
                f"{row_count:,} ({'row' if count == 1 else 'rows'} {numbers}"
                f"{', ...' if count > _MAX_NAMES else ''}, counting from 1). Check them for "
                "errors, or set 'outliers' to 'keep'."
            )
        if self.zero_rows:
            details["zero_rows"] = (
                "Rows of zeros have no direction, and get the label null: "
                f"{self.zero_rows:,} of {row_count:,}."
            )
        if self.unseen_categories:
            summary = "; ".join(
                f"{quote(column)} has {quote_names(map(format_category, unseen), _MAX_NAMES)} in "
                f"{unseen.total():,} of {row_count:,} rows"
                for column, unseen in list(self.unseen_categories.items())[:_MAX_NAMES]
            )
            details["unseen_categories"] = f"Unseen categories match no fitted category: {summary}."
        return [JobWarning(code=code, detail=detail) for code, detail in details.items()]


def format_category(category: Category) -> str:
    """Return `category` as it appears in feature names and messages."""
    return "(blank)" if category is None else category
