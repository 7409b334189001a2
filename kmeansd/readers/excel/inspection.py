"""Inspects a workbook's XML before calamine reads it.

Calamine allocates a sheet's whole range and a copy of a shared string per reference, and reports
neither hidden rows nor formulas without a cached value. Sheets are scanned with regular
expressions: expat is slower, and rejects control characters in cells that calamine accepts.
"""

import posixpath
import re
import sys
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from xml.etree import ElementTree

from kmeansd.errors import LimitExceededError, UnreadableDataError, quote, quote_names
from kmeansd.readers.validation import check_decompressed_size, is_too_sparse
from kmeansd.settings import Settings

_WORKBOOK = "xl/workbook.xml"
_CHUNK_BYTES = 2**20
_CALAMINE_CELL_BYTES = 32
# A cell with only a style is a self-closing element, and does not match.
_CELL = re.compile(
    rb"""[<:]c(?=[\s>])(?:[^<>]*?\sr=["']([A-Z]{1,7})([0-9]{1,10})["'])?[^<>]*+(?<!/)>(?=\s*+<[^/])"""
)
_ROW_OR_CELL = re.compile(
    rb"""<(?:\w+:)?(row|c)(?=[\s>/])(?:[^<>]*?\sr=["']([A-Z]{0,7})([0-9]{1,10})["'])?[^<>]*+"""
    rb"((?<!/)>(?=\s*+<[^/]))?"
)
_SHARED_STRING_REFERENCE = re.compile(rb"""t=["']s["'][^<>]*+>\s*+<[\w:]*+>([0-9]{1,10})<""")
_SHARED_STRING_END = re.compile(rb"</(?:\w+:)?si>")
_HIDDEN = re.compile(rb'hidden="(?:1|true)"')
# The attributes of a cell with a formula, its `v` element if any, and that element's text.
_FORMULA = re.compile(
    rb"<(?:\w+:)?c(?=[\s>])([^<>]*+)>\s*+<(?:\w+:)?f(?=[\s>/])[^<>]*+>(?:[^<]*+</(?:\w+:)?f>)?\s*+"
    rb"(<(?:\w+:)?(?:v|is)(?=[\s>/])[^<>]*+>([^<]*+))?"
)
_FORMULA_START = re.compile(rb"[<:]f[\s>]")
_ADDRESS = re.compile(rb"""\sr=["'](\w+)""")
_STRING_TYPE = re.compile(rb"""\st=["'](str|inlineStr)["']""")
# Libraries that do not evaluate formulas ask the spreadsheet to do so.
_RECALCULATE = re.compile(rb"""fullCalcOnLoad=["'](1|true)""")


@dataclass
class SheetInfo:
    value_count: int = 0
    has_hidden_cells: bool = False
    uncached_formula: str | None = None  # address of the first formula without a value
    placeholder_formula: str | None = None  # the first one, if no formula was evaluated


class WorkbookInspector:
    """Checks the workbook in `archive` against the limits in `settings`."""

    def __init__(self, archive: zipfile.ZipFile, settings: Settings) -> None:
        self._archive, self._settings = archive, settings
        if _WORKBOOK not in archive.namelist():
            raise UnreadableDataError(
                f"The file is a zip archive of {quote_names(archive.namelist(), 3)}, not an .xlsx "
                "workbook. Send the table itself, plain or gzipped, or save it as .xlsx."
            )
        self._check_size()
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        paths = {link.get("Id"): posixpath.join("/xl", link.get("Target", "")) for link in links}
        self._paths = {
            sheet.get("name"): paths[link].lstrip("/")
            for sheet in ElementTree.fromstring(archive.read(_WORKBOOK)).iterfind(".//{*}sheet")
            for key, link in sheet.items()
            if key.endswith("}id") and link in paths
        }
        self._needs_recalculation = _RECALCULATE.search(archive.read(_WORKBOOK)) is not None
        shared = (name for name in archive.namelist() if name.lower() == "xl/sharedstrings.xml")
        texts = (text for name in shared for text in _SHARED_STRING_END.split(archive.read(name)))
        self._string_sizes = list(map(len, texts))

    def scan_sheet(self, name: str) -> SheetInfo:
        """Scan the sheet `name`. Raise `LimitExceededError` if it needs too much memory."""
        info, text_bytes, has_results = SheetInfo(), 0, not self._needs_recalculation
        letters, rows = set[bytes](), set[bytes]()
        for xml in self._iter_row_chunks(self._paths[name]):
            cells = _CELL.findall(xml)
            info.value_count += len(cells)
            letters.update(column for column, _ in cells)
            rows.update(row for _, row in cells)
            references = map(int, _SHARED_STRING_REFERENCE.findall(xml))
            text_bytes += sum(map(self._string_sizes.__getitem__, references))
            info.has_hidden_cells |= _HIDDEN.search(xml) is not None
            if _FORMULA_START.search(xml):
                has_results |= _scan_formulas(xml, info)
        info.placeholder_formula = None if has_results else info.placeholder_formula
        if info.value_count:
            if b"" in letters:
                column_numbers, row_numbers = self._locate_cells(self._paths[name])
            else:
                column_numbers, row_numbers = set(map(_parse_column, letters)), set(map(int, rows))
            left, right = min(column_numbers), max(column_numbers)
            top, bottom = min(row_numbers), max(row_numbers)
            area = (right - left + 1) * (bottom - top + 1)
            if is_too_sparse(area, info.value_count):
                raise LimitExceededError(
                    f"Sheet {quote(name)} has only {info.value_count:,} values in the range "
                    f"{_format_column(left)}{top} to {_format_column(right)}{bottom}. Clear the "
                    "cells outside the table."
                )
            check_decompressed_size(area * _CALAMINE_CELL_BYTES + text_bytes, self._settings)
        return info

    def _locate_cells(self, path: str) -> tuple[set[int], set[int]]:
        """Return the columns and rows with values. A cell without `r` follows the previous one."""
        columns, rows, column, row = set[int](), set[int](), 0, 0
        for xml in self._iter_row_chunks(path):
            for tag, letters, digits, has_value in _ROW_OR_CELL.findall(xml):
                if tag == b"row":
                    column, row = 0, int(digits) if digits else row + 1
                    continue
                column = _parse_column(letters) if letters else column + 1
                if has_value:
                    columns.add(column)
                    rows.add(int(digits) if digits else row)
        return columns, rows

    def _check_size(self) -> None:
        members = self._archive.infolist()
        check_decompressed_size(sum(member.file_size for member in members), self._settings)
        size = 0
        for member in members:
            # zipfile stops at the declared size, but calamine reads to the end of the stream.
            member.file_size = sys.maxsize
            with self._archive.open(member) as file:
                while chunk := file.read(_CHUNK_BYTES):
                    size += len(chunk)
                    check_decompressed_size(size, self._settings)

    def _iter_row_chunks(self, path: str) -> Iterator[bytes]:
        remainder = b""
        with self._archive.open(path) as file:
            while chunk := file.read(_CHUNK_BYTES):
                xml = remainder + chunk
                end = xml.rfind(b"row>") + 1 or len(xml)
                remainder = xml[end:]
                yield xml[:end]
        yield remainder


def _scan_formulas(xml: bytes, info: SheetInfo) -> bool:
    """Record the first formulas of `xml` in `info`. Return whether one has a computed result."""
    has_results = False
    for attributes, element, value in _FORMULA.findall(xml):
        if value.strip() not in (b"", b"0") or b"is" in element:
            has_results = True
            continue
        address = match[1].decode() if (match := _ADDRESS.search(attributes)) else "?"
        # Only a formula that returns text can have an empty value.
        if value.strip() or (element and _STRING_TYPE.search(attributes)):
            info.placeholder_formula = info.placeholder_formula or address
        else:
            info.uncached_formula = info.uncached_formula or address
    return has_results


def _format_column(number: int) -> str:
    prefix, letter = divmod(number - 1, 26)
    return (_format_column(prefix) if prefix else "") + chr(ord("A") + letter)


def _parse_column(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**index for index, letter in enumerate(letters[::-1]))
