"""The content of a result summary, which the report and the CLI each lay out."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple


class Metric(NamedTuple):
    name: str
    value: str
    description: str


class Column(NamedTuple):
    heading: str
    format_cell: Callable[[int], str]  # takes a row index; the text may contain newlines
    is_number: bool = True
    is_color: bool = False  # cells are hex codes such as #ff8800


class SummaryTable(NamedTuple):
    """A table whose cells are formatted lazily, for the displayed rows only."""

    title: str
    row_count: int
    columns: list[Column]
    note: str = ""
    # The clusters and their changes precede the metrics. The report draws clusters as cards.
    role: Literal["clusters", "changes", "details"] = "details"

    @property
    def initial_row_count(self) -> int:
        """The number of rows that are displayed by default."""
        return self.row_count if self.row_count <= 24 else 10

    def format_rows(self, max_rows: int) -> list[list[str]]:
        """Return the cells of the first `max_rows` rows."""
        row_indices = range(min(self.row_count, max_rows))
        return [[column.format_cell(index) for column in self.columns] for index in row_indices]


@dataclass(frozen=True)
class Summary:
    """All strings are plain text, with no user-supplied control characters."""

    headline: str
    sentences: list[str]  # the most important first
    metrics: list[Metric] = field(default_factory=list)
    tables: list[SummaryTable] = field(default_factory=list)
    metric_notes: list[str] = field(default_factory=list)  # sentences that accompany `metrics`
