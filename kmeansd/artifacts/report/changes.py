"""What differs from a model: the clusters of a continued fit, and the drift of the rows."""

from kmeansd.artifacts.formatting import format_list, format_name, format_percent, format_score
from kmeansd.artifacts.report.clusters import build_name_column
from kmeansd.artifacts.report.summary import Column, SummaryTable
from kmeansd.schemas.kinds.kmeans import Changes, KmeansResult
from kmeansd.schemas.monitoring import ColumnDrift, Drift

# The conventional thresholds of the population stability index.
_MODERATE_PSI, _LARGE_PSI = 0.1, 0.25


def describe_changes(changes: Changes) -> str:
    """Return a sentence on how many rows `changes` moved."""
    if changes.moved_share == 0:
        return "No row changed cluster since the last version."
    moved = format_percent(changes.moved_share)
    return f"Since the last version, {moved} of the rows changed cluster."


def build_changes_table(fit: KmeansResult, changes: Changes) -> SummaryTable:
    """Return the size of each cluster of `fit`, beside its earlier size in `changes`."""
    before, after = changes.sizes_before, fit.sizes
    columns = [
        build_name_column(fit),
        Column("Rows before", lambda i: f"{before[i]:,}"),
        Column("Rows now", lambda i: f"{after[i]:,}"),
        Column("Change", lambda i: _format_growth(before[i], after[i])),
    ]
    note = f"The last version had {sum(before):,} rows, and this one has {sum(after):,}."
    return SummaryTable("Since the last version", fit.k, columns, note, role="changes")


def describe_drift(drift: Drift) -> str:
    """Return a sentence that names the drifted columns in `drift`, largest first."""
    names = [column.name for column in _rank_columns(drift) if column.significant]
    if not names:
        return "No column differs from the model's training rows by more than chance."
    noun, verb = ("column", "has") if len(names) == 1 else ("columns", "have")
    return f"The {noun} {format_list(names, 5)} {verb} drifted from the model's training rows."


def build_drift_table(drift: Drift) -> SummaryTable:
    """Return a table of the columns in `drift`, the most drifted first."""
    ranked = _rank_columns(drift)
    columns = [
        Column("Column", lambda i: format_name(ranked[i].name), is_number=False),
        Column("Drift", lambda i: _classify_drift(ranked[i]), is_number=False),
        Column("PSI", lambda i: format_score(ranked[i].psi)),
    ]
    note = (
        "Each column's distribution, against the rows that the model was fitted on. A population "
        f"stability index (PSI) above {_LARGE_PSI} is large, unless there are few rows."
    )
    return SummaryTable("Drift", len(ranked), columns, note, role="changes")


def _rank_columns(drift: Drift) -> list[ColumnDrift]:
    return sorted(drift.columns, key=lambda column: (column.significant, column.psi), reverse=True)


def _classify_drift(column: ColumnDrift) -> str:
    if not column.significant:
        return "within chance"
    if column.psi > _LARGE_PSI:
        return "large"
    return "moderate" if column.psi > _MODERATE_PSI else "slight"


def _format_growth(before: int, after: int) -> str:
    if before == after:
        return "none"
    return ("+" if after > before else "-") + format_percent(abs(after / before - 1))
