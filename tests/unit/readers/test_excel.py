"""Workbook layouts, sheet selection and errors."""

import re

import pytest

from harness.files import as_workbook, as_zip, build_workbook, extract_zip, write_to_bytes
from harness.in_process import load_source
from kmeansd.errors import InputError

HEADER = ["name", "height", "weight"]
ROWS = [["Ann", 1.5, 1200], ["Bo", -2.25, 0.1 + 0.7], ["Cy", 3, 81.5]]
TABLE, OTHER = [HEADER, *ROWS], [["a"], [1], [2], [3]]
NOTES = [["About this file"], ["Version", 2]]


def build_edited_workbook(rows, edit):
    book = build_workbook(Data=rows, Other=[])
    edit(book["Data"], book["Other"])
    return write_to_bytes(book.save)


def set_row_hidden(sheet, _):
    sheet.row_dimensions[3].hidden = True


def add_hidden_table(_, other):
    other.sheet_state = "hidden"
    for row in OTHER:
        other.append(row)


def format_distant_cell(sheet, _):
    sheet["XFD1048576"].number_format = "0.00"


def merge(*ranges):
    return lambda sheet, _: [sheet.merge_cells(cells) for cells in ranges]


def with_formula(value):
    members = extract_zip(as_workbook(Data=[*TABLE[:3], ["Cy", "=1+2", 81.5]]))
    sheet = members["xl/worksheets/sheet1.xml"].replace(b"<v />", b"<v></v>")
    return as_zip(
        members | {"xl/worksheets/sheet1.xml": sheet.replace(b"<v></v>", b"<v>%s</v>" % value)}
    )


EQUIVALENT_FILES = {
    "plain": (as_workbook(Data=TABLE), []),
    "offset from A1": (as_workbook(Data=[[], [], *([None, *row] for row in TABLE)]), []),
    "merged title": (
        build_edited_workbook([["Survey"], [], *TABLE], merge("A1:C1")),
        ["titles_skipped"],
    ),
    "merged header": (
        build_edited_workbook(
            [["name", "Body"], [None, *HEADER[1:]], *ROWS], merge("A1:A2", "B1:C1")
        ),
        ["titles_skipped"],
    ),
    "empty row": (as_workbook(Data=[*TABLE[:2], [], *TABLE[2:]]), ["empty_rows_skipped"]),
    "totals and notes": (
        as_workbook(Data=[*TABLE, ["Total", 2.25, 1282.3], [], ["Source: us"]]),
        ["notes_skipped", "totals_skipped"],
    ),
    "numbers as text": (as_workbook(Data=[list(map(str, row)) for row in TABLE]), []),
    "formula": (with_formula(b"3"), []),
    "notes first": (as_workbook(Notes=NOTES, Data=TABLE), ["sheets_skipped"]),
    "empty sheet first": (as_workbook(Sheet1=[], Data=TABLE), []),
    "hidden sheet": (build_edited_workbook(TABLE, add_hidden_table), []),
    "hidden row": (build_edited_workbook(TABLE, set_row_hidden), ["hidden_cells_read"]),
    "styled distant cell": (build_edited_workbook(TABLE, format_distant_cell), []),
}


@pytest.mark.parametrize(("content", "warnings"), EQUIVALENT_FILES.values(), ids=EQUIVALENT_FILES)
def test_equivalent_workbooks_give_the_same_table(content, warnings):
    table = load_source(content)

    description = table.description
    assert ([column.name for column in description.columns], description.preview) == (HEADER, ROWS)
    assert (description.read_as.sheet, [warning.code for warning in description.warnings]) == (
        "Data",
        warnings,
    )


def test_vertically_merged_cell_is_repeated_in_each_row():
    rows = [[], *([None, *row] for row in [["team", "a"], ["red", 1], [None, 2], [None, 3]])]

    description = load_source(build_edited_workbook(rows, merge("B3:B4"))).description

    assert description.preview == [["red", 1], ["red", 2], [None, 3]]


def test_error_cell_is_invalid_and_not_missing():
    rows = [["a", "b"], [1, 1], ["#N/A", 2], ["#DIV/0!", 3], [4, 4]]

    column = load_source(as_workbook(Data=rows)).description.columns[0]

    assert (column.missing, column.stray.row, column.stray.value) == (1, 3, "#DIV/0!")


@pytest.mark.parametrize("options", [{}, {"decimal": ","}])
def test_numeric_cells_are_independent_of_decimal_option(options):
    content = as_workbook(Data=[["a"], [1.125], [2.375]])

    assert load_source(content, **options).description.preview == [[1.125], [2.375]]


@pytest.mark.parametrize("sheet", ["Second", "second", "2"])
def test_sheet_is_selected_by_name_or_number(sheet):
    content = as_workbook(First=OTHER, Second=TABLE)

    assert load_source(content, sheet=sheet).description.preview == ROWS


@pytest.mark.parametrize(
    ("content", "sheet", "cause"),
    [
        (as_workbook(May=TABLE, June=OTHER), None, "'May', 'June' in the 'sheet' option"),
        (as_workbook(Sales=TABLE), "Sails", "Did you mean 'Sales'"),
        (as_workbook(Data=[]), None, "empty"),
        (as_workbook(Data=TABLE, Empty=[]), "Empty", "no rows"),
        (with_formula(b""), None, "formula in cell B4"),
    ],
    ids=["two tables", "unknown sheet", "empty", "empty sheet", "formula without a value"],
)
def test_unreadable_workbook_error_names_the_cause(content, sheet, cause):
    with pytest.raises(InputError, match=cause):
        load_source(content, sheet=sheet)


def edit_sheet(content, edit):
    members, path = extract_zip(content), "xl/worksheets/sheet1.xml"
    return as_zip(members | {path: edit(members[path])})


def add_namespace_prefix(xml):
    return re.sub(rb"<(/?)(?=\w)", rb"<\1x:", xml).replace(b"xmlns=", b"xmlns:x=")


@pytest.mark.parametrize(
    "content",
    [
        with_formula(b"0"),
        edit_sheet(with_formula(b""), lambda xml: xml.replace(b'r="B4"', b'r="B4" t="str"')),
        edit_sheet(with_formula(b""), add_namespace_prefix),
    ],
    ids=["all zeros", "string type", "namespace prefix"],
)
def test_formulas_that_were_not_evaluated_are_rejected(content):
    with pytest.raises(InputError, match=r"formula.*cell B4"):
        load_source(content)


def test_formula_may_evaluate_to_zero_beside_other_results():
    content = edit_sheet(
        with_formula(b"0"), lambda xml: xml.replace(b"<v>1.5</v>", b"<f>3/2</f><v>1.5</v>")
    )

    assert load_source(content).read_numbers(["height"]).ravel().tolist() == [1.5, -2.25, 0]


def test_cells_without_an_address_count_toward_the_size_limit():
    value = b"<c><v>1</v></c>"
    rows = b'<row>%s</row><row r="2000">%s</row>' % (b"<c/>" * 9999 + value, value)
    sparse = edit_sheet(
        as_workbook(Data=TABLE), lambda xml: re.sub(rb"<row.*</row>", rows, xml, flags=re.DOTALL)
    )
    dense = edit_sheet(as_workbook(Data=TABLE), lambda xml: re.sub(rb' r="\w+"', b"", xml))

    assert load_source(dense).description.preview == ROWS
    with pytest.raises(InputError, match="A1 to NTP2000"):
        load_source(sparse)
