"""Reads Excel workbooks."""

import io
import zipfile
import zlib
from xml.etree import ElementTree

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from kmeansd.datasets.table import ParsedTable
from kmeansd.errors import UnreadableDataError, quote, quote_names, suggest_name
from kmeansd.readers.excel.inspection import SheetInfo, WorkbookInspector
from kmeansd.readers.excel.sheet_grid import SheetGrid
from kmeansd.readers.grid import read_grid
from kmeansd.readers.inference.cells import is_numeric
from kmeansd.readers.table_builder import TypeDefaults
from kmeansd.readers.validation import build_corrupt_file_error
from kmeansd.schemas.common import JobWarning
from kmeansd.schemas.datasets import ReadAs, ReadOptions
from kmeansd.settings import Settings

_PARSE_ERRORS = (
    CalamineError,
    zipfile.BadZipFile,
    zlib.error,
    ElementTree.ParseError,
    EOFError,
    LookupError,
    OSError,
    OverflowError,
    RuntimeError,
    ValueError,
)
# A sheet counts as a table only if enough of its first rows contain a number.
_MIN_NUMERIC_ROWS, _SAMPLE_ROWS = 3, 50

_Sheet = tuple[CalamineSheet, SheetInfo]


def read_workbook(
    content: bytes, options: ReadOptions, settings: Settings, default_types: TypeDefaults = None
) -> ParsedTable:
    """Parse one sheet of the workbook `content` with `options`, within the limits in `settings`."""
    warnings: list[JobWarning] = []
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            inspector = WorkbookInspector(archive, settings)
            with CalamineWorkbook.from_filelike(io.BytesIO(content)) as book:
                sheet, info = _select_sheet(book, inspector, options.sheet, warnings)
        grid, name = SheetGrid(sheet, options.decimal), sheet.name
    except _PARSE_ERRORS as error:
        raise build_corrupt_file_error("workbook or zip archive", error) from None
    del sheet
    if info.uncached_formula:
        raise UnreadableDataError(
            f"The formula in cell {info.uncached_formula} of sheet {quote(name)} was saved "
            "without its value. Open the workbook in a spreadsheet, and save it again."
        )
    if info.placeholder_formula:
        raise UnreadableDataError(
            f"The formulas of sheet {quote(name)}, from cell {info.placeholder_formula}, were "
            "saved with 0 or empty text instead of their values, as XlsxWriter does. Open the "
            "workbook in a spreadsheet, recalculate it, and save it again."
        )
    if info.has_hidden_cells:
        detail = f"Sheet {quote(name)} has hidden rows or columns, which were included."
        warnings.append(JobWarning(code="hidden_cells_read", detail=detail))
    options = options.model_copy(update={"decimal": grid.decimal})
    read_as = ReadAs(format="xlsx", sheet=name)
    return read_grid(grid, read_as, warnings, options, settings, default_types)


def _select_sheet(
    book: CalamineWorkbook,
    inspector: WorkbookInspector,
    requested: str | None,
    warnings: list[JobWarning],
) -> _Sheet:
    def load_sheet(name: str) -> _Sheet:
        info = inspector.scan_sheet(name)
        return book.get_sheet_by_name(name, load_merged_cells=True), info

    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    if requested is not None:
        names_by_key = {str(number): name for number, name in enumerate(visible, 1)}
        names_by_key |= {sheet.name.casefold(): sheet.name for sheet in sheets}
        if requested.casefold() not in names_by_key:
            suggestion = suggest_name(requested, (sheet.name for sheet in sheets))
            raise UnreadableDataError(f"The workbook has no sheet {quote(requested)}. {suggestion}")
        return load_sheet(names_by_key[requested.casefold()])

    selected, best_rank = None, (False, 0)
    non_empty, tables = [], []
    # Load lazily, so that at most two sheets are in memory.
    for sheet, info in map(load_sheet, visible):
        rank = (_has_numeric_rows(sheet), sheet.height * sheet.width)
        if info.value_count or sheet.height:
            non_empty.append(sheet.name)
        if rank[0]:
            tables.append(sheet.name)
        if len(tables) > 1:
            raise UnreadableDataError(
                f"The workbook has tables on several sheets. Name one of {quote_names(visible)} in "
                "the 'sheet' option."
            )
        if selected is None or rank > best_rank:
            selected, best_rank = (sheet, info), rank
    if selected is None or not non_empty:
        raise UnreadableDataError(
            "The workbook's visible sheets are empty. To read a hidden one, name it in 'sheet'."
        )
    if others := [name for name in non_empty if name != selected[0].name]:
        detail = f"Sheet {quote(selected[0].name)} was read, and not {quote_names(others)}."
        detail += " Set 'sheet' to select another."
        warnings.append(JobWarning(code="sheets_skipped", detail=detail))
    return selected


def _has_numeric_rows(sheet: CalamineSheet) -> bool:
    rows = sheet.to_python(nrows=_SAMPLE_ROWS)
    return sum(any(is_numeric(str(cell)) for cell in row) for row in rows) >= _MIN_NUMERIC_ROWS
