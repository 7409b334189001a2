"""`labeled.csv` and `labeled.parquet`: the input's columns, and each row's cluster."""

from collections.abc import Collection, Iterator
from itertools import chain, count

import polars as pl

from kmeansd.artifacts.assignments import load_assignments
from kmeansd.artifacts.context import CompletedJob
from kmeansd.artifacts.input_columns import iter_input_blocks
from kmeansd.artifacts.table_writer import encode_blocks
from kmeansd.datasets.table import Table


def render_labeled_rows(job: CompletedJob, extension: str) -> Iterator[bytes]:
    """Render the input rows of `job` with their clusters, in the format `extension`."""
    return encode_blocks(_iter_labeled_blocks(job, parse_dates=extension == "parquet"), extension)


def _iter_labeled_blocks(job: CompletedJob, parse_dates: bool) -> Iterator[pl.DataFrame]:
    assert isinstance(job.source, Table)
    assignments, columns = load_assignments(job), job.source.description.columns
    names = _rename_collisions([column.name for column in columns], assignments.columns)
    for start, series in iter_input_blocks(job.source, columns, parse_dates):
        added_columns = assignments.slice(start, len(series[0])).get_columns()
        yield pl.DataFrame([*map(pl.Series.alias, series, names), *added_columns])


def _rename_collisions(input_names: list[str], added_names: Collection[str]) -> list[str]:
    """Return `input_names`, with a suffix on those in `added_names`, which programs rely on."""

    def find_unused_name(name: str) -> str:
        candidates = chain([f"{name}_input"], (f"{name}_input_{index}" for index in count(2)))
        return next(candidate for candidate in candidates if candidate not in input_names)

    return [find_unused_name(name) if name in added_names else name for name in input_names]
