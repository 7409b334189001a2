"""A bounded uniform sample of a table's raw values, for histograms."""

import numpy as np

from kmeansd.preprocessing.column_values import CategoricalColumn, ColumnValues

_MIN_ROWS, _MAX_ROWS, _MAX_CELLS = 2000, 20_000, 2**19


class RowSampler:
    """Samples a table of `row_count` rows and `column_count` columns, block by block."""

    def __init__(self, row_count: int, column_count: int) -> None:
        size = min(row_count, _MAX_ROWS, max(_MIN_ROWS, _MAX_CELLS // column_count))
        # The seed is fixed, so that the sample depends only on the table.
        self._indices = np.sort(np.random.default_rng(0).choice(row_count, size, replace=False))
        self._blocks: list[ColumnValues] = []

    def add_block(self, row_offset: int, values: ColumnValues) -> None:
        """Copy the sampled rows of `values`, whose first row has the index `row_offset`."""
        start, stop = self._indices.searchsorted([row_offset, row_offset + len(values.numbers)])
        self._blocks.append(values.take(self._indices[start:stop] - row_offset))

    def build_sample(self) -> ColumnValues:
        """Concatenate the sampled rows of all blocks, which must share their category codes."""
        blocks = self._blocks
        categorical_columns = {
            name: CategoricalColumn(
                np.concatenate([block.categorical_columns[name].codes for block in blocks]),
                column.categories,
            )
            for name, column in blocks[0].categorical_columns.items()
        }
        numbers = np.concatenate([block.numbers for block in blocks])
        return blocks[0]._replace(numbers=numbers, categorical_columns=categorical_columns)


def sample_rows(values: ColumnValues) -> ColumnValues:
    """Return a copy of the rows of `values` that a `RowSampler` selects."""
    row_count, numeric_count = values.numbers.shape
    sampler = RowSampler(row_count, numeric_count + len(values.categorical_columns))
    sampler.add_block(0, values)
    return sampler.build_sample()
