"""Block-wise encoding of a table as CSV or Parquet."""

import io
from collections.abc import Iterable, Iterator
from itertools import chain

import polars as pl
import pyarrow.parquet as pq

# A spreadsheet evaluates text that matches `_FORMULA`, which is harmless for a signed number.
_FORMULA, _SIGNED_NUMBER = r"^(\s*[=+\-@]|[\t\r])", r"^[+\-]\d+(\.\d+)?$"


def encode_blocks(blocks: Iterable[pl.DataFrame], extension: str) -> Iterator[bytes]:
    """Yield the chunks of a file of type `extension` with `blocks`: at least one, of one schema."""
    iterator = iter(blocks)
    first_block = next(iterator)
    encode = _encode_parquet if extension == "parquet" else _encode_csv
    return encode(first_block.clear(), chain([first_block], iterator))


def _encode_csv(empty_frame: pl.DataFrame, blocks: Iterable[pl.DataFrame]) -> Iterator[bytes]:
    # The header is written as a row, so that its cells are escaped like any other text.
    header = pl.DataFrame([empty_frame.columns], orient="row")
    for block in chain([header], blocks):
        file = io.BytesIO()
        # Selected by type, because Polars reads a name such as `*` or `^a$` as a pattern.
        escaped = block.with_columns(_escape_formulas(pl.col(pl.String)))
        escaped.write_csv(file, include_header=False)
        yield file.getvalue()


def _escape_formulas(texts: pl.Expr) -> pl.Expr:
    is_safe = ~texts.str.contains(_FORMULA) | texts.str.contains(_SIGNED_NUMBER)
    return pl.when(is_safe).then(texts).otherwise("'" + texts).name.keep()


def _encode_parquet(empty_frame: pl.DataFrame, blocks: Iterable[pl.DataFrame]) -> Iterator[bytes]:
    buffer = io.BytesIO()
    # Dictionary encoding of floats is slow, and rarely makes them smaller.
    dictionary_columns = [name for name, dtype in empty_frame.schema.items() if dtype != pl.Float64]
    schema = empty_frame.to_arrow().schema
    with pq.ParquetWriter(buffer, schema, use_dictionary=dictionary_columns) as writer:
        for block in blocks:
            writer.write_table(block.to_arrow())
            yield buffer.getvalue()
            buffer.seek(0)
            buffer.truncate()
    yield buffer.getvalue()
