"""Text summaries of results and `report.html`. Summaries import no numeric library."""
