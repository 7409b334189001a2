"""The summary of an `mds` result."""

from kmeansd.artifacts.formatting import (
    UNDEFINED,
    format_count,
    format_number,
    format_percent,
    to_finite,
)
from kmeansd.artifacts.report.summary import Column, Summary, SummaryTable
from kmeansd.schemas.kinds.mds import MdsResult


def summarize_mds(result: MdsResult) -> Summary:
    """Summarize the goodness of fit and the axes of `result`."""
    axis_count, explained = result.dimensions, to_finite(result.goodness_of_fit[0])
    if not axis_count or explained is None:
        return Summary("No map can be drawn", ["The rows do not differ, so they have no axis."])
    if explained >= 0.8:
        accuracy = "are close to the true ones"
    elif explained >= 0.5:
        accuracy = "are approximate: rows that look close may not be"
    else:
        accuracy = "are unreliable: most of the variation is on other axes"
    percent = format_percent(explained)
    sentence = f"The map keeps {percent} of the variation. Distances on it {accuracy}."
    eigenvalues = [to_finite(value) for value in result.eigenvalues[:axis_count]]
    total = 0 if None in eigenvalues else sum(filter(None, eigenvalues))

    def format_share(axis: int) -> str:
        return format_percent(explained * (eigenvalues[axis] or 0) / total) if total else UNDEFINED

    columns = [
        Column("Axis", lambda i: str(i + 1), is_number=False),
        Column("Eigenvalue", lambda i: format_number(eigenvalues[i])),
        Column("Share of the variation", format_share),
    ]
    headline = f"A map of the rows in {format_count(axis_count, 'dimension')}"
    return Summary(headline, [sentence], tables=[SummaryTable("Axes", axis_count, columns)])
