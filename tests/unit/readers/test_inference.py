"""Inference of a table's extent, header and column types, and tables that must not trigger it."""

import json
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from harness.in_process import load_source
from harness.tables import ROOT
from kmeansd.errors import InputError
from kmeansd.schemas.datasets import ReadOptions

ROWS = "a,1.5,20\nb,2.5,18\nc,3.25,22\nd,9.5,50\ne,8.5,48\n"
TABLE = "shop,spend,visits\n" + ROWS
FEATURES = "spend visits"
SALES = pd.DataFrame(
    {"shop": list("aabbcc"), "year": [2019, 2020] * 3, "spend": np.arange(6) * 1.5, "n": [3, 1] * 3}
)


def read_case(name):
    return (ROOT / "tests" / "data" / "cases" / name).read_bytes()


def with_column(name, values):
    """Return a CSV of the column `name` with `values`, and a column `spend`."""
    return f"{name},spend\n" + "".join(f"{value},{i % 7}.5\n" for i, value in enumerate(values))


def get_features(description):
    columns = description.columns
    return [c.name for c in columns if c.type == "number" and not (c.id_like or c.stray)]


# The content, its row count, its default features, and its warnings.
GUESSES = {
    "key_column": (read_case("key_column.csv"), 40, "credit_limit", "keys_detected"),
    "RowNumber": (with_column("RowNumber", range(1, 7)), 6, "spend", "keys_detected"),
    "No": (with_column("No", range(1, 7)), 6, "spend", "keys_detected"),
    "R's X": (with_column("X", range(1, 7)), 6, "spend", "keys_detected"),
    "CLIENTNUM": (
        with_column("CLIENTNUM", [768805383, 818770008, 713982108]),
        3,
        "spend",
        "keys_detected",
    ),
    "unnamed row numbers": (
        "".join(f"{i},{i % 3}.5\n" for i in range(1, 13)),
        12,
        "x2",
        "no_header keys_detected",
    ),
    "missing_marker": (
        read_case("missing_marker.data"),
        6,
        "x1 x2 x3",
        "no_header markers_as_missing",
    ),
    "two points": (with_column("gdp", [1, "..", 3]), 3, "gdp spend", "markers_as_missing"),
    "colon": (with_column("gdp", [":", 2, "\\N", "n.a."]), 4, "gdp spend", "markers_as_missing"),
    "marker_majority": (read_case("marker_majority.csv"), 8, "age dose", "markers_as_missing"),
    "None majority": (
        with_column("dose", ["None"] * 5 + [2]),
        6,
        "dose spend",
        "markers_as_missing",
    ),
    "rare numbers": (
        with_column("dose", ["-"] * 4999 + [2]),
        5000,
        "dose spend",
        "markers_as_missing",
    ),
    "metadata_preamble": (
        read_case("metadata_preamble.csv"),
        6,
        "2019 2020 2021",
        "titles_skipped numbers_in_header",
    ),
    "padded metadata": ("Author,Bo,\nVersion,2,\n" + TABLE, 5, FEATURES, "titles_skipped"),
    "wide title": ("Sales, by shop, in May, final\n\n" + TABLE, 5, FEATURES, "titles_skipped"),
    "long comment": ("# a note, by us\n" * 120 + TABLE, 5, FEATURES, "titles_skipped"),
    "numeric_header": (read_case("numeric_header.csv"), 8, "0 5 15 30 60", "numbers_in_header"),
    "months": ("shop,202311,202312\n" + ROWS, 5, "202311 202312", "numbers_in_header"),
    "days": ("shop,20231130,20231201\n" + ROWS, 5, "20231130 20231201", "numbers_in_header"),
    "totals_row": (read_case("totals_row.csv"), 6, FEATURES, "totals_skipped"),
    "total and average": (
        TABLE + "Total,25.25,158\nAverage,5.05,32\n",
        5,
        FEATURES,
        "totals_skipped",
    ),
    "subtotal": (TABLE.replace("\nd,", "\nSubtotal,7.25,60\nd,"), 5, FEATURES, "totals_skipped"),
    "note without a gap": (TABLE + "Source: us\n", 5, FEATURES, "notes_skipped"),
    "mixed_codes": (read_case("mixed_codes.csv"), 5, "Quantity UnitPrice", "codes_as_text"),
    "word among codes": (
        with_column("StockCode", [41001, "POST", 41003]),
        3,
        "spend",
        "codes_as_text",
    ),
    "suffixed codes": (with_column("part", [41001, "41002B", 41003]), 3, "spend", "codes_as_text"),
    "mixed_whitespace": (read_case("mixed_whitespace.txt"), 6, "x1 x2 x3", "no_header"),
    "spaces, then a tab": ("1.5 2.5\t1\n3.5 4.5\t2\n5.5 1.5\t2\n", 3, "x1 x2 x3", "no_header"),
    "tabs in some rows": ("a b\n1.5\t2\n 3.5   4\n5.5\t1\n", 3, "a b", ""),
    "multiindex_header": (
        read_case("multiindex_header.csv"),
        6,
        "spend.sum spend.mean",
        "header_rows_joined",
    ),
    "reset index": (
        SALES.groupby("shop").agg({"spend": ["sum", "max"]}).reset_index().to_csv(index=False),
        3,
        "spend.sum spend.max",
        "header_rows_joined",
    ),
    "pivot": (
        SALES.pivot(index="shop", columns="year").to_csv(),
        3,
        "spend.2019 spend.2020 n.2019 n.2020",
        "header_rows_joined",
    ),
    "two aggregates": (
        SALES.groupby("shop").agg({"spend": ["sum"], "n": ["max"]}).to_csv(),
        3,
        "spend.sum n.max",
        "header_rows_joined",
    ),
    "measurement_as_id": (
        read_case("measurement_as_id.csv"),
        4,
        "income age visits",
        "units_removed",
    ),
    "attached unit": (
        with_column("mass", ["70kg", "81.5kg", "60kg"]),
        3,
        "mass spend",
        "units_removed",
    ),
    "currency code first": (
        with_column("pay", ["EUR 10", "EUR 25"]),
        2,
        "pay spend",
        "units_removed",
    ),
    "one_text_column": (read_case("one_text_column.csv"), 4, "", ""),
    "full names": ("name\nAnn Lee\nBo Smith\nCy Young\n", 3, "", ""),
    "text with numbers": (
        "note text\nsent 2 items back\nwhere is it\nmy 3 cards failed to arrive\n",
        3,
        "",
        "",
    ),
    "distance_labels": (read_case("distance_labels.csv"), 4, "WA OR ID MT", ""),
    "numeric labels": (
        "city,17,4,230\n17,0,3,4\n4,3,0,5\n230,4,5,0\n",
        3,
        "17 4 230",
        "numbers_in_header",
    ),
    "lower triangle": (",a,b,ID\na,0\nb,3,0\nID,4,5,0\n", 3, "a b ID", ""),
    "Windows-1252": (TABLE.replace("a,", "é,").encode("cp1252"), 5, FEATURES, "encoding_assumed"),
}
ORDINARY = {
    "x from 1 to 6": (with_column("x", range(1, 7)), 6, "x spend", ""),
    "distinct amounts": (with_column("income", range(31_000, 61_000, 997)), 31, "income spend", ""),
    "counts": (with_column("education_num", [13, 9, 7, 13] * 6), 24, "education_num spend", ""),
    "musical key": (with_column("key", [0, 11, 5, 7]), 4, "key spend", ""),
    "nitric oxide": (with_column("NO", [1.5, 20.25, 3.0]), 3, "NO spend", ""),
    "only row numbers": ("n\n" + "".join(f"{i}\n" for i in range(30)), 30, "n", ""),
    "R's text table": ('"","city"\n"1","Rome"\n"2","Oslo"\n', 2, "", ""),
    "dash among text": (with_column("grade", "A-?B"), 4, "spend", ""),
    "labeled rows without header": (ROWS, 5, "x2 x3", "no_header"),
    "company named Total": (TABLE + "Total,7,30\n", 6, FEATURES, ""),
    "category named average": (with_column("rating", ["good", "average"] * 10), 20, "spend", ""),
    "empty second row": (",a,b\nann,1,2\nbo,,\ncy,3,4\n", 3, "a b", ""),
    "last row of one value": (TABLE + "f,,\n", 6, FEATURES, ""),
    "typo": (with_column("age", [30, "4o", 50]), 3, "spend", "stray_value"),
    "seats": (with_column("seat", ["12A", "14A", "3A"]), 3, "spend", ""),
    "addresses": (with_column("home", ["12 Elm", "3 Oak", "7 Ash"]), 3, "spend", ""),
    "empty cells between tabs": ("a\tb\tc\n1\t\t3\nNew York\t5\t6\nRome\t8\t9\n", 3, "b c", ""),
    "spaces group thousands": ("a\tb\n1 200\t3\n4 500\t6\n", 2, "a b", ""),
}


@pytest.mark.parametrize("name", GUESSES | ORDINARY)
def test_inference_finds_rows_and_features_and_reports_guesses(name):
    content, row_count, features, warnings = (GUESSES | ORDINARY)[name]

    description = load_source(content).description

    assert (description.rows, get_features(description)) == (row_count, features.split())
    assert [warning.code for warning in description.warnings] == warnings.split()


@pytest.mark.parametrize("name", GUESSES)
def test_read_as_reproduces_the_table_without_guesses(name):
    content = GUESSES[name][0]
    guessed = load_source(content).description

    options = guessed.read_as.model_dump(include=set(ReadOptions.model_fields))
    explicit = load_source(content, **options).description

    assert (explicit.rows, explicit.columns) == (guessed.rows, guessed.columns)
    assert {warning.code for warning in explicit.warnings} <= {"totals_skipped"}


@pytest.mark.parametrize(
    ("content", "options", "row_count", "features"),
    [
        (read_case("totals_row.csv"), {"skip_totals": False}, 7, FEATURES),
        (TABLE + "Total,99,999\n", {"skip_totals": True}, 5, FEATURES),
        (TABLE + ",,\nSource: us,,\n", {"skip_footer": 0}, 6, FEATURES),
        (TABLE + 'see "a\n1,2,3,4\n', {"skip_footer": 2}, 5, FEATURES),
        (TABLE.replace("a,", ",usd,n\na,"), {"units_row": False}, 6, ""),
        (TABLE.replace("a,", "-,1,2\na,"), {"units_row": True}, 5, FEATURES),
        ('"open\n1,2,3\n' + TABLE, {"skip_rows": 2}, 5, FEATURES),
        ("s,May,May\n" + TABLE, {"header_rows": 2}, 5, "May.spend May.visits"),
        (with_column("No", range(1, 7)), {"column_types": "No:number"}, 6, "No spend"),
        (with_column("pets", [0, 1, 2, "3+"]), {"column_types": "pets:text"}, 4, "spend"),
        (with_column("fee", ["$1", "-", "$3"]), {"missing_values": "-"}, 3, "fee spend"),
        ("@relation r\n@data\n1,2\n3,4\n", {"skip_rows": 2}, 2, "x1 x2"),
    ],
)
def test_option_overrides_inference(content, options, row_count, features):
    description = load_source(content, **options).description

    assert (description.rows, get_features(description)) == (row_count, features.split())


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("shop,400,950\n" + ROWS, "header=true or header=false"),
        (TABLE + "Total,99,999\n", "skip_totals=true"),
        (TABLE + "\n" + TABLE, "skip_rows=7"),
        ("% Iris\n@RELATION iris\n@DATA\n1,2\n", "ARFF"),
        (b"\x89HDF\r\n\x1a\n" + bytes(99), "HDF5"),
        (b"PK\x03\x04" + bytes(26) + b"mimetypeapplication/vnd.oasis", r"\.ods"),
    ],
)
def test_ambiguous_or_unsupported_file_is_rejected_with_the_remedy(content, cause):
    with pytest.raises(InputError, match=cause):
        load_source(content)


@pytest.mark.parametrize("cells", ["$1 - $3", "(1) - 3", "- - - 1€"])
def test_dash_among_amounts_is_invalid(cells):
    description = load_source(with_column("fee", cells.split())).description

    assert description.columns[0].stray.value == "-"
    assert "'missing_values'" in description.warnings[0].detail


@pytest.mark.parametrize(
    ("content", "options", "missing_count"),
    [
        (read_case("na_category.csv"), {}, 1),
        (read_case("na_category.csv"), {"na_is_value": False}, 4),
        (read_case("na_category.csv").replace(b"10,", b"NA,"), {}, 4),
        ("spend,region\n1,NA\n2,EU\n", {}, 1),
        ("spend,region\n1,NA\n2,EU\n", {"na_is_value": True}, 0),
        (json.dumps([{"a": 1, "region": "NA"}, {"a": 2, "region": "EU"}]), {}, 0),
    ],
)
def test_na_is_a_value_only_with_evidence(content, options, missing_count):
    assert load_source(content, **options).description.columns[1].missing == missing_count


@pytest.mark.parametrize(
    "date_format",
    [
        *("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y%m%d", "%Y-%m", "%b-%y", "%d-%b-%y"),
        *("%A, %d %B %Y", "%B %d, %Y", "%m/%d/%Y %I:%M %p", "%Y-%m-%d %H:%M:%S.%f"),
        *("%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%dT%H:%M:%S-05:30"),
    ],
)
def test_dates_are_stored_as_days_since_1970(date_format):
    cells = [
        f"{datetime(1990 + 3 * m, m, 2 * m, 2 * m - 2, 5):{date_format}}" for m in range(1, 13)
    ]
    parsed = [datetime.strptime(cell, date_format.replace("-05:30", "%z")) for cell in cells]
    expected = [time.replace(tzinfo=time.tzinfo or UTC).timestamp() / 86_400 for time in parsed]

    table = load_source(with_column("when", [*(f'"{cell}"' for cell in cells), ""]))

    assert table.description.columns[0].date_error is None
    np.testing.assert_allclose(table.read_numbers(["when"]).ravel(), [*expected, np.nan], atol=1e-6)


@pytest.mark.parametrize(("declared_type", "days"), [("date_dmy", 31), ("date_mdy", 1)])
def test_ambiguous_dates_need_a_declared_order(declared_type, days):
    content = with_column("when", ["01/02/1970", "03/04/1970"])

    declared = load_source(content, column_types={"when": declared_type})

    assert f"when:{declared_type}" in load_source(content).description.columns[0].date_error
    assert declared.read_numbers(["when"])[0, 0] == days


def test_column_named_like_a_date_keeps_its_numbers_unless_declared():
    content, name = read_case("date_name.csv"), "balance_on_due_date"

    declared = load_source(content, column_types={name: "datetime"})

    assert load_source(content).read_numbers([name])[0, 0] == 15_000
    assert (
        declared.read_numbers([name])[0, 0] == (datetime(1941, 1, 24) - datetime(1970, 1, 1)).days
    )


@pytest.mark.parametrize(
    "declarations",
    ["d\tdiscrete\n\tclass\n", "string\tyes no\nmeta\tclass\n", "d\td\n\t\n", "d\td\nunit=cm\t\n"],
)
def test_rows_of_orange_types_and_roles_are_skipped(declarations):
    content = f"status\tsurvived\n{declarations}first\tyes\ncrew\tno\n"

    description = load_source(content).description

    assert description.preview == [["first", "yes"], ["crew", "no"]]
    assert [warning.code for warning in description.warnings] == ["units_skipped"]
    assert load_source(content, units_row=True).description.preview == description.preview
    assert load_source(content, units_row=False).description.rows > 2


def test_letters_that_are_also_type_keywords_are_data():
    assert load_source("q1\tq2\nd\tc\nc\tc\na\tb\n").description.rows == 3


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a,b\n,\n1,2\n,\n3,4\n,\n", [[None, None], [1, 2], [None, None], [3, 4]]),
        ("a\n5\n\n7\n\n", [[5], [None], [7]]),
    ],
)
def test_skip_empty_rows_false_keeps_all_but_trailing_empty_rows(content, expected):
    description = load_source(content, skip_empty_rows=False).description

    assert (description.preview, description.warnings) == (expected, [])
    assert load_source(content).description.read_as.skip_empty_rows is True


def test_row_names_without_a_header_cell_are_reported():
    description = load_source("spend,visits\n" + ROWS).description

    assert [column.name for column in description.columns] == ["x1", "spend", "visits"]
    assert [warning.code for warning in description.warnings] == ["row_names_assumed"]
