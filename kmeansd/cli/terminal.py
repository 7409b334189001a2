"""Terminal output of a job's progress and summary."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from kmeansd.artifacts.formatting import to_printable
from kmeansd.artifacts.report.summary import Column, Summary, SummaryTable

# Takes the current step's description, and the completed fraction if it is known.
ProgressCallback = Callable[[str, float | None], None]

_MAX_WIDTH, _MAX_NAME_WIDTH = 110, 26


def _create_console(stderr: bool = False) -> Console:
    # User-supplied text must not be interpreted as markup.
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


@contextmanager
def open_progress_bar(description: str) -> Iterator[ProgressCallback]:
    """Display a bar with `description` if stderr is a terminal, and yield its update function."""
    if not sys.stderr.isatty():
        yield lambda description, fraction: None
        return
    from rich import progress

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=_create_console(stderr=True),
        transient=True,
    )
    task = bar.add_task(description, total=None)

    def update_bar(description: str, fraction: float | None) -> None:
        total = None if fraction is None else 1
        bar.update(task, description=to_printable(description), total=total, completed=fraction)

    with bar:
        yield update_bar


def print_summary(summary: Summary) -> None:
    """Print `summary` to stdout."""
    console = _create_console()
    # A pipe has no width, and very long lines are hard to read.
    console.width = min(console.width, _MAX_WIDTH) if sys.stdout.isatty() else _MAX_WIDTH
    metrics = Table("", "", "", box=None, show_header=False, padding=(0, 1))
    metrics.columns[1].justify, metrics.columns[2].style = "right", "dim"
    for metric in summary.metrics:
        metrics.add_row(*metric)
    with console.capture() as captured:
        console.print(summary.headline, style="bold")
        console.print("\n" + " ".join(summary.sentences))
        _print_tables(console, [table for table in summary.tables if table.role != "details"])
        if summary.metric_notes:
            console.print("\n" + " ".join(summary.metric_notes))
        if summary.metrics:
            console.print("", metrics)
        _print_tables(console, [table for table in summary.tables if table.role == "details"])
    text = "\n".join(line.rstrip() for line in captured.get().splitlines())
    print(text.encode(console.encoding, "replace").decode(console.encoding))


def _print_tables(console: Console, tables: list[SummaryTable]) -> None:
    for table in tables:
        console.print("", _to_rich_table(table))
        if (hidden_count := table.row_count - table.initial_row_count) > 0:
            console.print(f" … and {hidden_count:,} more. --json prints them all.")


def _to_rich_table(table: SummaryTable) -> Table:
    rich_table = Table(box=box.SIMPLE_HEAD, show_edge=False, collapse_padding=True)
    for column in table.columns:
        justify = "right" if column.is_number else "left"
        rich_table.add_column(column.heading, justify=justify, overflow="fold")  # type: ignore[arg-type]
    if table.role == "clusters":
        # A name wraps, so that the features beside it need not.
        rich_table.columns[1].max_width = _MAX_NAME_WIDTH
    for row in table.format_rows(table.initial_row_count):
        rich_table.add_row(*map(_to_rich_text, row, table.columns))
    return rich_table


def _to_rich_text(cell: str, column: Column) -> Text:
    if column.is_color and sys.stdout.isatty():
        return Text.assemble(("    ", f"on {cell}"), " ", cell)
    return Text.assemble(cell)
