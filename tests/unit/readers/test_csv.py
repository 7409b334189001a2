"""Each real-world variant of a file gives the clean file's table, or an error naming the cause."""

import bz2
import csv
import gzip
import json
import pickle
from datetime import datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.in_process import load_source
from harness.tables import TEST_DATA, as_npy
from kmeansd.errors import InputError
from tests.oracles import needs_test_data

CLEAN = "name,höhe,weight\nAnn,1.5,1200\nBo,-2.25,70\nCy,3,81.5\n"
NUMBERS = [[1.5, 1200], [-2.25, 70], [3, 81.5]]
RECORDS = [
    {"name": n, "höhe": h, "weight": w}
    for n, (h, w) in zip(["Ann", "Bo", "Cy"], NUMBERS, strict=True)
]
EQUIVALENT_FILES = {
    "clean": CLEAN,
    "no last line end": CLEAN.strip(),
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "cp1252": CLEAN.encode("cp1252"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "grouped decimal commas": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "grouped thousands": CLEAN.replace("1200", '"1,200"'),
    "spaces after commas": CLEAN.replace(",", ", "),
    "aligned with spaces": CLEAN.replace(",", "    "),
    "pipes": CLEAN.replace(",", "|"),
    "excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": "Survey of 2024\n\n" + CLEAN,
    "title with a comma": "Survey, final\n" + CLEAN,
    "padded title": "Survey,,\n,,\n" + CLEAN,
    "comments": "# exported today\n# by hand\n" + CLEAN,
    "empty rows": CLEAN.replace("Bo", "\n,,\n  \nBo") + "\n\n",
    "row of totals": CLEAN + "Total,2.25,1351.5\n",
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "write.csv": '"","name","höhe","weight"\n'
    '"1","Ann",1.5,1200\n"2","Bo",-2.25,70\n"3","Cy",3,81.5\n',
    "write.table": '"name" "höhe" "weight"\n'
    '"1" "Ann" 1.5 1200\n"2" "Bo" -2.25 70\n"3" "Cy" 3 81.5\n',
    "notes below": CLEAN + "\nSource: our survey\n",
    "padded notes below the totals": CLEAN + "Total,2.25,1351.5\n,,\nSource: our survey,,\n",
    "units": CLEAN.replace("Ann", ",m,kg\nAnn"),
    "units in brackets": CLEAN.replace("Ann", "(text),[m],(kg)\nAnn"),
    "groups above the header": "Who,Body,Body\n" + CLEAN,
    "padded values": CLEAN.replace("Bo,-2.25", " Bo , -2.25 "),
    "quotes after spaces": CLEAN.replace("Bo", ' "Bo"'),
    "currency": CLEAN.replace("1200", '"$1,200.00"')
    .replace("70", "$70")
    .replace("-2.25", "(2.25)"),
    "percentages": CLEAN.replace("1.5,", "150%,").replace("-2.25", "-225 %").replace("3,", "300%,"),
    "other minus signs": CLEAN.replace("-2.25", "\u22122.25"),
    "minus sign last": CLEAN.replace("-2.25", "2.25-"),
    "gzipped": gzip.compress(CLEAN.encode("utf-16")),
    "gzipped in two members": gzip.compress(CLEAN[:30].encode())
    + gzip.compress(CLEAN[30:].encode()),
    "json lines": "\r\n\r\n".join(map(json.dumps, RECORDS)),
    "json lines of arrays": "\n".join(
        map(json.dumps, [[*RECORDS[0]], *([*row.values()] for row in RECORDS)])
    ),
    "json of decimal commas": json.dumps(
        [{key: str(v).replace(".", ",") for key, v in row.items()} for row in RECORDS]
    ),
    "json objects": json.dumps(RECORDS),
    "json arrays": json.dumps([list(RECORDS[0]), *(list(row.values()) for row in RECORDS)]),
    "json of strings": json.dumps([{key: str(v) for key, v in row.items()} for row in RECORDS]),
    "json in utf-16": json.dumps(RECORDS, indent=2).encode("utf-16"),
}


def get_names(table):
    return [column.name for column in table.description.columns]


@pytest.mark.parametrize("content", EQUIVALENT_FILES.values(), ids=EQUIVALENT_FILES)
def test_equivalent_files_give_the_same_table(content):
    table = load_source(content)

    features = [c.name for c in table.description.columns if c.type == "number" and not c.id_like]
    assert features == ["höhe", "weight"]
    assert table.read_numbers(features).tolist() == NUMBERS
    assert table.read_ids(table.description.id_column) == ["Ann", "Bo", "Cy"]


@pytest.mark.parametrize(
    ("content", "expected", "row_count"),
    [
        ("1,2\n3,4\n", ["x1", "x2"], 2),
        ("0,1\n3,4\n", ["x1", "x2"], 2),
        ("1.5\n2.5\n", ["x1"], 2),
        ("body mass\n1.5\n2.5\n", ["body mass"], 2),
        ("NA,2\n3,4\n", ["x1", "x2"], 2),
        ("ann,1,2\nbo,3,4\n", ["x1", "x2", "x3"], 2),
        ("0,1\n0.5,1.5\n2.5,3.5\n", ["0", "1"], 2),
        ("country,2019,2020\nFR,1,2\nDE,3,4\n", ["country", "2019", "2020"], 2),
        ("a,a,a_2\n1,2,3\n", ["a", "a_3", "a_2"], 1),
        ("[1, 2, 3]", ["x1"], 3),
        ("63,1,?,145\n67,1,4,160\n37,1,3,130\n", ["x1", "x2", "x3", "x4"], 3),
        ("country,2022,2021\nFR,1,2\nDE,3,4\n", ["country", "2022", "2021"], 2),
        ("gene,0,10,20\na,1,5,2\nb,3,4,9\n", ["gene", "0", "10", "20"], 2),
        (",0\n0,15\n1,16\n", ["x1", "0"], 2),
        ('"","1","2"\n"1",0,3\n"2",3,0\n', ["x1", "1", "2"], 2),
        ('[["country", 2019, 2020], ["a", 1, 2]]', ["country", "2019", "2020"], 1),
        ("a,b\n" + ('1,"' + "some; words\n" * 9 + 'end"\n') * 9, ["a", "b"], 9),
        ('{"a": 1, "b": 2}\n', ["a", "b"], 1),
        ("name,a,b\nann,unknown,unknown\nbo,1,2\ncy,3,4\n", ["name", "a", "b"], 3),
        ("a,b\nnone,none\n1,2\n3,4\n", ["a", "b"], 3),
        ('a,b\n1,x\n2,"one\n\ntwo"\n', ["a", "b"], 2),
        ("price,share\n$5,10%\n$6,20%\n", ["price", "share"], 2),
        ("a,b\n1,1\n-1,-1\n" + "2,-2\n-2,2\n" * 4 + "0,0\n", ["a", "b"], 11),
    ],
)
def test_header_detection(content, expected, row_count):
    table = load_source(content)

    assert (get_names(table), table.description.rows) == (expected, row_count)


@pytest.mark.parametrize(
    ("last_row", "row_count"), [(",45,90", 9), ("x,45,91", 10), ("Total,3,4", 10), ("Sum,,90", 9)]
)
def test_last_row_is_dropped_only_if_it_equals_the_column_sums(last_row, row_count):
    content = "name,a,b\n" + "".join(f"r{i},{i},{2 * i}\n" for i in range(1, 10)) + last_row

    assert load_source(content).description.rows == row_count


def test_single_column_with_decimal_commas_is_not_split():
    table = load_source("weight\n1,5\n2,25\n10,5\n")

    assert table.read_numbers(["weight"]).ravel().tolist() == [1.5, 2.25, 10.5]


def test_delimiter_of_wide_table_with_commas_in_header():
    content = "\t".join(f"q{i}, part a" for i in range(4000)) + "\n" + ("1.5\t" * 3999 + "2\n") * 2

    assert len(get_names(load_source(content))) == 4000


@pytest.mark.parametrize(
    ("content", "code"),
    [
        ("1,2\n3,4\n", "no_header"),
        ("country,2019,2020\nFR,1,2\n", "numbers_in_header"),
        ("a,b\n1,2\n,\n3,4\n", "empty_rows_skipped"),
        ("a;b\n52.520;1,50\n", "thousands_grouped"),
        ("Survey\n\n" + CLEAN, "titles_skipped"),
    ],
)
def test_heuristic_decision_emits_warning(content, code):
    assert [warning.code for warning in load_source(content).description.warnings] == [code]


def test_options_override_detection():
    assert get_names(load_source("7,8\n1,2\n", header=True)) == ["7", "8"]
    assert load_source("a;b\n1,250;2\n", decimal=",").read_numbers(["a"]).item() == 1.25
    assert load_source("a;b\n1,250;2\n", decimal=".").read_numbers(["a"]).item() == 1250
    assert get_names(load_source("a:b\n1:2\n", delimiter=":")) == ["a", "b"]
    assert get_names(load_source("č,b\n1,2\n".encode("cp1250"), encoding="cp1250")) == ["č", "b"]


def test_column_types_and_missing_counts():
    content = "n,b,d,t\n1,true,2024-01-02,x\nNA,FALSE,,y\n"
    content += "null,,2024-01-03 10:00,N/A\nNaN,true,2024-01-04,x\n"

    columns = load_source(content).description.columns

    expected = [("number", 3), ("boolean", 1), ("datetime", 1), ("text", 1)]
    assert [(column.type, column.missing) for column in columns] == expected


@pytest.mark.parametrize(
    "date_format",
    [
        *("%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y/%m/%d", "%d-%m-%Y", "%Y%m%d", "%Y-%m", "%b-%y"),
        *("%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%A, %d %B %Y", "%m/%d/%Y %I:%M %p", "%H:%M:%S"),
        *("%Y-%m-%dT%H:%M:%S.%f+01:00", "%d.%m.%Y %H:%M"),
    ],
)
def test_dates_are_neither_features_nor_ids(date_format):
    dates = [datetime(2023, month, 2 * month, month, 5) for month in range(1, 13)]

    description = load_source(
        "when,a\n" + "".join(f'"{date:{date_format}}",1\n' for date in dates)
    ).description

    assert (description.columns[0].type, description.id_column) == ("datetime", None)


@pytest.mark.parametrize(
    ("name", "first", "step", "expected_type"),
    [
        ("order_date", 45_000, 7, "date_like"),
        ("createdAt", 1_700_000_000, 999, "date_like"),
        ("when", 1_704_067_200_000, 86_400_000, "datetime"),
        ("salary", 45_000, 7, "number"),
        ("sales_to_date", 45_000, 7, "number"),
        ("days_since_date", 30, 7, "number"),
        ("population", 20_240_101, 17, "number"),
        ("order_id", 20_240_101, 1, "number"),
    ],
)
def test_numeric_date_detection_uses_name_and_range(name, first, step, expected_type):
    description = load_source(
        json.dumps([{name: first + step * row} for row in range(6)])
    ).description

    column = description.columns[0]
    assert ("date_like" if column.date_like else column.type) == expected_type
    expected_warnings = [] if expected_type == "number" else ["numbers_as_dates"]
    assert [warning.code for warning in description.warnings] == expected_warnings


@pytest.mark.parametrize(
    ("cells", "expected"),
    [("$1 $2 €3", "€3"), ("1% 0 2% 15", "15"), ("$1 2 $3", None), ("1 2 #DIV/0!", "#DIV/0!")],
)
def test_number_in_another_unit_is_invalid(cells, expected):
    content = "a,b\n" + "".join(f"{cell},1\n" for cell in cells.split())

    invalid = load_source(content).description.columns[0].stray

    assert (invalid and invalid.value) == expected


def test_valid_utf8_is_always_decoded_as_utf8():
    ids = ["\u22121", "Ç±¬", "§¤¦"]
    content = "name\ta\n" + "".join(f"{name}\t1\n" for name in ids)

    assert load_source(content).read_ids("name") == ids


def test_large_table_preserves_ids_exactly():
    ids, counts = [f'é"\\{row}' for row in range(3000)], [*range(2999), 2**24 + 1]

    table = load_source(json.dumps([{"id": i, "n": n} for i, n in zip(ids, counts, strict=True)]))

    assert (table.read_ids("id"), table.read_ids("n")) == (ids, counts)


def test_long_field_is_read_without_changing_the_csv_module_limit():
    value = "x" * 200_000
    # The empty row makes the csv module parse the whole file.
    table = load_source(f"name,a\n{value},1\n,\ny,2\n", delimiter=",")

    assert table.read_ids("name") == [value, "y"]
    assert csv.field_size_limit() < len(value)


def test_gzip_with_high_compression_ratio_is_read_completely():
    description = load_source(gzip.compress(b"a,b\n" + b"1,2\n" * 500_000)).description

    assert (description.rows, description.read_as.compression) == (500_000, "gzip")


@pytest.mark.parametrize("dtype", ["<f4", ">f8", "<f2", "<i8", ">u2", "?"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_npy_of_any_real_type_and_order(dtype, order):
    array = np.asarray(np.arange(12).reshape(4, 3), dtype, order=order)

    np.testing.assert_array_equal(load_source(array).read_numbers(["x3", "x1"]), array[:, [2, 0]])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (" \n\n", "empty"),
        ("a,b\n", "no rows"),
        ("[]", "no rows"),
        ("[[], []]", "no columns"),
        ("a,b\n1,2\n3\n5,6\n", "ragged: line 3 has 1 values"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "ragged: line 3 has 3 values"),
        ("a,b\n1,2\n3\n4,5,", "ragged: line 3"),
        ("1,2\n3,4,5\n6,7,8\n", "ragged"),
        ("a,b,c\n1,2\n3,4\n", "ragged: line 2"),
        ("a,b\n" + "1,2\n" * 9000 + "3\n", "ragged: line 9002"),
        ('a,b\n1,2\n"3,4\n5,6\n', "quotes in line 3"),
        ("[[1, 2], [3]]", "ragged: row 2"),
        ('[[1], {"a": 1}]', "Row 2 has another form"),
        ("[[1, NaN]]", "NaN"),
        ("[[1, -Infinity]]", "Infinity"),
        ('{"a": 1}\n\n{"a": 2,}\n', "not valid JSON: .* line 3"),
        ("// rows\n[[1, 2]]", "not valid JSON"),
        ('{"a": [1, 2]}', "array of rows"),
        ("[" * 100_000, "KMEANSD_MAX_JSON_DEPTH"),
        (json.dumps([{f"key{i}": 1} for i in range(5000)]), "share few"),
        (CLEAN.replace("\n", ""), "--data-binary"),
        ("a;b\n1,250;2\n", "decimals or thousands"),
        ("town;people\nA;12.500\nB;980\n", "decimals or thousands"),
        ("income\n12,500\n31,250\n8,900\n", "decimals or thousands"),
        ("1," * 100_001 + "1\n", "KMEANSD_MAX_COLUMNS"),
        (gzip.compress(gzip.compress(CLEAN.encode())), "gzipped twice"),
        (b"%PDF-1.7\n", "a PDF"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", r"\.xls"),
        (bz2.compress(CLEAN.encode()), "not with gzip"),
        (pickle.dumps(NUMBERS), "pickle"),
        ("<!DOCTYPE html>\n<p>Not found</p>\n", "HTML"),
        (bytes(range(256)), "not text"),
        (as_npy(np.zeros((2, 2, 2))), "shape"),
        (as_npy(np.array([{}])), "object"),
        (as_npy(np.zeros((9, 2)))[:-1], "declares"),
        (
            as_npy(np.zeros((9, 2))).replace(b"(9, 2), }" + b" " * 11, b"(999999999999, 2), }"),
            "declares",
        ),
        (b"\x93NUMPY\x01\x00\x04\x00{{{{", "header is corrupt"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_unreadable_input_error_names_the_cause(content, cause):
    with pytest.raises(InputError, match=cause):
        load_source(content)


@needs_test_data
def test_csv_spectrum_matches_expected_json():
    files = sorted((TEST_DATA / "formats" / "csv-spectrum").glob("*.csv"))
    for file in files:
        table = load_source(file.read_bytes())
        expected = json.loads(file.with_suffix(".json").read_text())
        for name in expected[0]:
            values = ["" if value is None else str(value) for value in table.read_ids(name)]
            assert values == [row[name] for row in expected], file.name
    assert files


TOKENS = [
    *',;\t "\n\n\n\r#.-[]{}:',
    "1",
    "23",
    "4.5",
    "a",
    "id",
    "NA",
    "é",
    "1e999",
    "null",
    "sep=",
]


@settings(max_examples=1500)
@given(st.lists(st.sampled_from(TOKENS), max_size=30).map("".join))
def test_arbitrary_text_gives_consistent_table_or_input_error(content):
    try:
        table = load_source(content)
        lengths = {len(table.read_ids(name)) for name in get_names(table)}
    except InputError:
        return
    assert table.description.rows > 0
    assert lengths == {table.description.rows}
