"""Reads Parquet and Arrow IPC files within the size limits, and restores a pandas index."""

import re
import struct
from itertools import accumulate
from typing import Any

import numpy as np
import orjson
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from kmeansd.datasets.table import ParsedTable
from kmeansd.errors import LimitExceededError
from kmeansd.readers.arrow.buffer_sizes import FILE_MAGIC, iter_buffer_sizes
from kmeansd.readers.arrow.columns import convert_columns
from kmeansd.readers.arrow.periods import convert_period
from kmeansd.readers.table_builder import TypeDefaults, build_table
from kmeansd.readers.validation import (
    NUMBER_BYTES,
    build_corrupt_file_error,
    check_decompressed_size,
    check_shape,
)
from kmeansd.schemas.common import JobWarning
from kmeansd.schemas.datasets import ReadAs, ReadOptions
from kmeansd.settings import Settings

_PARSE_ERRORS = (
    pa.ArrowException,
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
    struct.error,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    OverflowError,
    TypeError,
    ValueError,
)
# PyArrow's default limit on the length of a list in a Parquet footer.
_THRIFT_CONTAINER_LIMIT = 1_000_000
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")


def read_columnar(
    content: bytes, options: ReadOptions, settings: Settings, default_types: TypeDefaults = None
) -> ParsedTable:
    """Parse the Parquet or Arrow IPC `content` with `options`, within the limits in `settings`."""
    is_parquet, warnings = content.startswith(b"PAR1"), list[JobWarning]()
    try:
        table = _open_parquet(content, settings) if is_parquet else _open_arrow(content, settings)
        check_shape(table.num_rows, table.num_columns, settings)
        table.validate(full=True)
        index, data_columns = _split_index(table)
        del table
        names, columns, declared_text = convert_columns(index + data_columns, settings, warnings)
    except _PARSE_ERRORS as error:
        file_type = "Parquet file" if is_parquet else "Arrow file"
        raise build_corrupt_file_error(file_type, error) from None
    header = ["" if _UNNAMED_INDEX.fullmatch(name) else name for name in names]
    read_as = ReadAs(format="parquet" if is_parquet else "arrow")
    index_column_count = len({name for name, _ in index}.intersection(names))
    return build_table(
        header,
        columns,
        read_as,
        options,
        settings,
        warnings,
        default_types,
        index_column_count,
        declared_text,
    )


def _open_parquet(content: bytes, settings: Settings) -> Any:
    try:
        metadata = pq.read_metadata(pa.BufferReader(content))
    except OSError:
        # PyArrow raises OSError for a corrupt footer too. A list entry takes at least one byte.
        footer_size = int.from_bytes(content[-8:-4], "little")
        if not (content.endswith(b"PAR1") and _THRIFT_CONTAINER_LIMIT < footer_size < len(content)):
            raise
        raise LimitExceededError(
            f"The Parquet footer ({footer_size:,} bytes) is corrupt or has over a million entries. "
            f"The limit on columns is {settings.format_limit('max_columns')}."
        ) from None
    check_shape(metadata.num_rows, metadata.num_columns, settings)
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = [group.column(index) for group in groups for index in range(group.num_columns)]
    sizes = (max(0, c.total_uncompressed_size, c.num_values * NUMBER_BYTES) for c in chunks)
    check_decompressed_size(sum(sizes), settings)
    # Dictionary encoding lets a long, repeated string be measured before it is copied.
    encoded = {c.path_in_schema for c in chunks if c.has_dictionary_page}
    encoded -= {c.path_in_schema for c in chunks if any("DELTA" in name for name in c.encodings)}
    options = {"read_dictionary": list(encoded), "page_checksum_verification": True}
    return pq.ParquetFile(pa.BufferReader(content), **options).read()


def _open_arrow(content: bytes, settings: Settings) -> Any:
    reader = (pa.ipc.open_file if content.startswith(FILE_MAGIC) else pa.ipc.open_stream)(content)
    check_shape(1, len(reader.schema), settings)
    for size in accumulate(iter_buffer_sizes(content)):
        check_decompressed_size(size, settings)
    return reader.read_all()


def _split_index(table: Any) -> tuple[list[tuple[str, Any]], list[tuple[str, Any]]]:
    """Return the index columns and the data columns of `table`.

    pandas stores its index last, or only as a range in the metadata. In a CSV it comes first.
    """
    metadata = orjson.loads((table.schema.metadata or {}).get(b"pandas", b"{}"))
    levels = metadata.get("index_columns", [])
    columns = [
        (field.name, convert_period(field, column))
        for field, column in zip(table.schema, table.columns, strict=True)
    ]
    index_names = {name for name, _ in columns if name in levels or _UNNAMED_INDEX.fullmatch(name)}
    index = [column for column in columns if column[0] in index_names]
    for level in (level for level in levels[:1] if isinstance(level, dict)):
        index_range, name = range(level["start"], level["stop"], level["step"]), level["name"]
        # The metadata is stale if the table was filtered after it was written.
        if len(index_range) == table.num_rows and (
            name is not None or index_range != range(len(index_range))
        ):
            numbers = pa.chunked_array(
                [np.arange(index_range.start, index_range.stop, index_range.step)]
            )
            index.append(("" if name is None else str(name), numbers))
    return index, [column for column in columns if column[0] not in index_names]
