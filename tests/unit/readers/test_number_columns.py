"""Converting numbers while a large CSV file is parsed gives the same table as reading strings."""

import json
import random

import numpy as np
import pytest

from harness.in_process import load_source
from kmeansd.readers.csv import number_columns, parser
from kmeansd.schemas.datasets import ReadOptions
from tests.reading import read_or_get_error

SAMPLE_ROWS, ROW_COUNT = 20, 40
COLUMNS = [
    ["1.5", "-2.25", "0.123456789012"],
    ["1.10", "7.25", "7.5", "7.75", "", "3"],
    ["1.125", "2.375"],
    ["1", "-20", "0", "300"],
    ["1", "2", "3", "4", ""],
    ["20240131", "20231201"],
    ["16777217", "999999999999999"],
    ["1.0", "2.0"],
    ["a", '"b, c; d"', ""],
]
EDGE_CASES = [
    *("", " ", '""', "NA", "nan", "inf", "1e999", "x", "007", "+1", "-0", "-01", "1.0", "1e3"),
    *(
        '"1,5"',
        '"1,250"',
        "1.250",
        "$3",
        "12345678901234567",
        "16777217",
        ' "4"',
        " 4",
        "4 ",
        '"4"',
    ),
]
NAMES = ["a", "b", "c", "d", "e", "f", "id", "index", "date", "code", "n"]
OPTIONS = [
    *[{}] * 6,
    {"decimal": "."},
    {"decimal": ","},
    {"missing_values": ["1.5"]},
    {"column_types": {"a": "text"}},
    {"skip_empty_rows": False},
]


def generate_file(rng):
    delimiter = rng.choice(",,;\t")
    columns = rng.choices(COLUMNS, k=rng.randint(3, 7))
    rows = [[rng.choice(column) for column in columns] for _ in range(ROW_COUNT)]
    if delimiter == ";" and rng.random() < 0.7:
        rows = [[cell.replace(".", ",") for cell in row] for row in rows]
    for row in rng.sample(rows[SAMPLE_ROWS:], rng.randint(0, 3)):
        row[rng.randrange(len(row))] = rng.choice(EDGE_CASES)
    if rng.random() < 0.2:
        row = rng.choice(rows[SAMPLE_ROWS:])
        row[:] = rng.choice([[], [""] * len(row), row[:-1], [*row, "1"]])
    names = rng.sample(NAMES, len(columns))
    text = "\n".join(map(delimiter.join, [names, *rows])) + "\n"
    return text.encode(), ReadOptions(delimiter=delimiter, **rng.choice(OPTIONS))


def convert_small_files(monkeypatch):
    monkeypatch.setattr(number_columns, "_SAMPLE_ROWS", SAMPLE_ROWS)
    monkeypatch.setattr(number_columns, "_MIN_ROWS", 0)
    monkeypatch.setattr(number_columns, "_MIN_CELLS", 0)


@pytest.mark.parametrize("seed", range(3))
def test_conversions_do_not_change_the_table(seed, monkeypatch):
    rng, plans = random.Random(seed), []
    convert_small_files(monkeypatch)

    def plan_and_record(*arguments):
        plans.append(number_columns.plan_conversions(*arguments))
        return plans[-1]

    for _ in range(50):
        file = generate_file(rng)
        monkeypatch.setattr(parser, "plan_conversions", lambda *_: {})
        expected = read_or_get_error(*file)
        monkeypatch.setattr(parser, "plan_conversions", plan_and_record)
        assert read_or_get_error(*file) == expected, file
    assert sum(map(bool, plans)) > 25


@pytest.mark.parametrize("last_cell", [*EDGE_CASES, "1,5x", "1,2,3", "1,5 ", ",5", "1,5e2"])
def test_decimal_commas_do_not_depend_on_conversions(last_cell, monkeypatch):
    content = ("a;b;c\n" + "1,5;2,25;3\n" * ROW_COUNT + f"1,5;{last_cell};3\n").encode()
    expected = read_or_get_error(content, ReadOptions())
    convert_small_files(monkeypatch)

    assert read_or_get_error(content, ReadOptions()) == expected


@pytest.mark.parametrize("last_name", [None, "é", 'say "no"', "a\\b", "two\nlines"])
def test_large_file_keeps_every_value(last_name):
    rng, row_count = np.random.default_rng(0), 70_000
    numbers = np.column_stack([rng.normal(size=(row_count, 2)), rng.integers(9, size=row_count)])
    numbers[-1, 1:] = np.nan, 2**24 + 1
    names = [f"name {index}" for index in range(row_count - 1)] + [last_name]
    quoted = ['"' + name.replace('"', '""') + '"' if name else "" for name in names]
    lines = (f"{name},{a},{b},{c:.0f}\n" for name, (a, b, c) in zip(quoted, numbers, strict=True))

    table = load_source("name,a,b,c\n" + "".join(lines).replace("nan", ""))

    np.testing.assert_array_equal(table.read_numbers(["a", "b", "c"]), numbers)
    assert json.loads(table.read_text_part("name")) == names
