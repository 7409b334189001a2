"""Converts parsed columns to a table's description and the parts to store."""

import io
import math
from functools import partial
from typing import Any

import numpy as np
import orjson
import polars as pl
from numpy.typing import NDArray

from kmeansd.datasets.buffers import Part, interleave
from kmeansd.datasets.table import ParsedTable, get_numbers_part_name
from kmeansd.readers.inference.cells import ParsedColumn, run_tasks
from kmeansd.readers.inference.id_columns import detect_id, get_raw_text
from kmeansd.schemas.common import JobWarning
from kmeansd.schemas.datasets import Column, ReadAs, TableDescription

_PREVIEW_ROWS = 5
_MAX_ORJSON_ROWS, _JSON_BATCH_ROWS = 2048, 2**16


def describe_column(name: str, parsed: ParsedColumn, id_like: bool = False) -> Column:
    """Return the description of the column `name`, whose values are `parsed`."""
    return Column(
        name=name,
        type=parsed.type,
        missing=parsed.missing_count,
        id_like=id_like,
        stray=parsed.first_invalid,
        date_like=parsed.date_like and parsed.type == "number",
        has_numbers=parsed.type == "datetime",
        date_order=parsed.date_order,
        date_error=parsed.date_error,
        markers_are_values=parsed.markers_are_values,
    )


def assemble_table(
    columns: list[Column],
    parsed_columns: list[ParsedColumn],
    id_candidates: list[int],
    read_as: ReadAs,
    warnings: list[JobWarning],
    matrix: NDArray[Any] | None = None,
) -> ParsedTable:
    """Return the table of `columns`, whose values are `parsed_columns`.

    Its ids are the first unique column at the indices `id_candidates`. `matrix` holds the numeric
    columns if the reader already has them in one array.
    """
    parts: dict[str, Part] = {}
    numbers = [parsed.numbers for parsed in parsed_columns if parsed.numbers is not None]
    if matrix is not None:
        matrix = np.ascontiguousarray(matrix, "<f4" if matrix.dtype == np.float32 else "<f8")
        parts[get_numbers_part_name(matrix.dtype)] = matrix.reshape(-1).view(np.uint8).data
    elif numbers:
        rows = interleave(numbers)
        parts[get_numbers_part_name(rows.dtype)] = rows
    texts = list(map(get_raw_text, range(len(parsed_columns)), columns, parsed_columns))
    stored_texts = {f"text:{index}": text for index, text in enumerate(texts) if text is not None}
    row_count = len(numbers[0] if numbers else next(iter(stored_texts.values())))
    arrays = run_tasks([partial(_to_json, text) for text in stored_texts.values()], row_count)
    parts.update(zip(stored_texts, arrays, strict=True))

    previews = map(_build_preview, columns, parsed_columns, texts)
    description = TableDescription(
        read_as=read_as,
        rows=row_count,
        columns=columns,
        id_column=detect_id(columns, parsed_columns, id_candidates),
        preview=[list(row) for row in zip(*previews, strict=True)],
        warnings=warnings,
    )
    return ParsedTable(description, parts)


def _to_json(text: pl.Series) -> bytes | memoryview:
    if len(text) <= _MAX_ORJSON_ROWS:
        return orjson.dumps(text.to_list())
    # Polars avoids a Python object per value, but has a higher fixed overhead.
    array = io.BytesIO()
    for start in range(0, len(text), _JSON_BATCH_ROWS):
        array.write(b"," if start else b"[")
        array.write(_to_json_elements(text.slice(start, _JSON_BATCH_ROWS)))
    array.write(b"]")
    return array.getbuffer()


def _to_json_elements(text: pl.Series) -> bytes:
    """Return the values of `text` as JSON, separated by commas."""
    # Unless a value needs an escape, joining is several times faster than serializing.
    if text.has_nulls():
        joined = _join_values(('"' + text + '"').fill_null("null"), ",")
    else:
        joined = b'"%s"' % _join_values(text, '","')
    codes = np.frombuffer(joined, np.uint8)
    has_no_quotes = np.count_nonzero(codes == ord('"')) == 2 * text.count()
    if has_no_quotes and codes.min() >= ord(" ") and b"\\" not in joined:
        return joined
    line = io.BytesIO()
    text.implode().to_frame("").write_ndjson(line)
    return line.getvalue()[len('{"":[') : -len("]}\n")]


def _join_values(text: pl.Series, separator: str) -> bytes:
    joined: bytes = text.str.join(separator).cast(pl.Binary).item()
    return joined


def _build_preview(column: Column, parsed: ParsedColumn, text: pl.Series | None) -> list[Any]:
    if text is not None and (column.type != "number" or column.id_like):
        return [value and value[:200] for value in text[:_PREVIEW_ROWS]]
    assert parsed.numbers is not None
    leading = parsed.numbers[:_PREVIEW_ROWS].astype(float).tolist()
    return [value if math.isfinite(value) else None for value in leading]
