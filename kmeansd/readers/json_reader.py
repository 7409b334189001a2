"""Reads a table from JSON or JSON Lines, whose rows are arrays, objects or plain values."""

import re
from typing import Any

from kmeansd.datasets.table import ParsedTable
from kmeansd.errors import MalformedRequestError, UnreadableDataError
from kmeansd.readers.json_batches import RowBatch, parse_json, split_array, split_lines
from kmeansd.readers.json_columns import read_columns
from kmeansd.readers.json_integers import quote_long_integers
from kmeansd.readers.table_builder import TypeDefaults, build_table
from kmeansd.schemas.common import JobWarning
from kmeansd.schemas.datasets import ReadAs, ReadOptions
from kmeansd.settings import Settings

__all__ = ["parse_json", "read_json", "read_rows"]

_NOT_ROWS = (
    'A JSON table is an array of rows, such as [[1, 2], [3, 4]] or [{"x": 1, "y": 2}]. '
    'With pandas, save it with orient="records".'
)
# A complete value on the first line, followed by another value.
_LINES_START = re.compile(rb"\s*+[^\r\n]*+(?:(?<=[\]}])|(?<=[\]}][ \t]))[\r\n]\s*+[\[{]")
_ARRAY_START = re.compile(rb"\s*+\[")
# An object cannot be parsed in batches, and a larger one is a table in another orientation.
_MAX_SINGLE_ROW_BYTES = 2**24


def read_json(
    text: bytes,
    encoding: str,
    options: ReadOptions,
    settings: Settings,
    default_types: TypeDefaults = None,
) -> ParsedTable:
    """Parse JSON or JSON Lines `text`, decoded from `encoding`, with `options` and `settings`."""
    read_as, text = ReadAs(format="jsonl", encoding=encoding), quote_long_integers(text)
    try:
        if _LINES_START.match(text):
            batches = list(split_lines(text, settings))
        elif _ARRAY_START.match(text):
            batches = list(split_array(text, settings))
            read_as = ReadAs(format="json", encoding=encoding)
        else:
            batches = [RowBatch.from_rows([_parse_single_row(text, settings)])]
        return _read_batches(batches, options, settings, read_as, default_types)
    except MalformedRequestError as error:
        raise UnreadableDataError(error.detail) from None


def read_rows(
    rows: Any, options: ReadOptions, settings: Settings, default_types: TypeDefaults = None
) -> ParsedTable:
    """Build a table from parsed JSON `rows`, with `options` and the limits in `settings`."""
    if not isinstance(rows, list):
        raise UnreadableDataError(_NOT_ROWS)
    batches = [RowBatch.from_rows(rows)]
    return _read_batches(batches, options, settings, ReadAs(format="json"), default_types)


def _parse_single_row(text: bytes, settings: Settings) -> dict[str, Any]:
    row = parse_json(text, "The file", settings) if len(text) <= _MAX_SINGLE_ROW_BYTES else None
    if not isinstance(row, dict) or not {dict, list}.isdisjoint(map(type, row.values())):
        raise UnreadableDataError(_NOT_ROWS)
    return row


def _read_batches(
    batches: list[RowBatch],
    options: ReadOptions,
    settings: Settings,
    read_as: ReadAs,
    default_types: TypeDefaults,
) -> ParsedTable:
    warnings: list[JobWarning] = []
    header, columns = read_columns(batches, options, settings, warnings)
    read_as.header, read_as.skip_rows = header is not None, options.skip_rows
    return build_table(header, columns, read_as, options, settings, warnings, default_types)
