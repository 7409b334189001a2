"""Reads CSV and other delimited text, including spreadsheet exports."""

import re

from kmeansd.datasets.table import ParsedTable
from kmeansd.errors import UnreadableDataError
from kmeansd.readers.csv.dialect import detect_delimiter
from kmeansd.readers.csv.parser import CsvGrid
from kmeansd.readers.csv.records import find_line_offset
from kmeansd.readers.grid import read_grid
from kmeansd.readers.table_builder import TypeDefaults
from kmeansd.schemas.datasets import ReadAs, ReadOptions
from kmeansd.settings import Settings


def read_delimited(
    text: bytes,
    encoding: str,
    options: ReadOptions,
    settings: Settings,
    default_types: TypeDefaults = None,
) -> ParsedTable:
    """Parse UTF-8 `text`, decoded from `encoding`, with `options` and the limits in `settings`."""
    if b"\r" in text:
        text = re.sub(rb"\r(?!\n)", b"\n", text)
    if b"\n" not in text:
        raise UnreadableDataError(
            "The file has no line terminator. curl's -d strips line terminators: send it with "
            "--data-binary @file instead."
        )
    # Excel's convention: a first line such as "sep=;" declares the delimiter.
    hint = re.match(rb'"?sep=([\t,;|])"?\r?\n', text)
    text = text[hint.end() - 1 :] if hint else text
    start = find_line_offset(text, (options.skip_rows or 0) + 1)
    delimiter = options.delimiter or (
        hint[1].decode() if hint else detect_delimiter(text, start, options.decimal)
    )
    read_as = ReadAs(format="csv", delimiter=delimiter, encoding=encoding)
    grid = CsvGrid(text, delimiter, options.decimal, settings)
    return read_grid(grid, read_as, [], options, settings, default_types)
