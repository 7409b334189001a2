"""Polars and the csv module give the same table."""

import random

import pytest

from kmeansd.readers.csv.parser import CsvGrid
from kmeansd.schemas.datasets import ReadOptions
from tests.reading import read_or_get_error

COLUMNS = [
    ["1.5", "-2.25", "3", "0.123456789012"],
    ["1.125", "2.375", "17"],
    ["1", "-20", "0", "300"],
    ["1", "2", "", "NA"],
    ["0.5", "7.25", "", "null"],
    ["1.0", "2.0"],
    [" 1.5", " 2", " -3.25"],
    ["a", '"b, c; d"', '"two\nlines"', "", '"say ""no"""'],
    ["2024-01-31", "2024-02-01"],
]
EDGE_CASES = [
    *("", " ", '""', "NA", "nan", "-nan", "inf", "1e999", "x", "007", "+1", "1.0", "1.10", "1e3"),
    *('"1,5"', '"1,250"', "1.250", "2.5", "$3", "12345678901234567", ' "q"', 'a"b', " 4", "4 "),
]


def generate_file(rng):
    delimiter, end = rng.choice(",,;;\t| "), rng.choice(["\n", "\r\n"])
    columns = rng.choices(COLUMNS, k=rng.randint(1, 4))
    rows = [[rng.choice(column) for column in columns] for _ in range(16)]
    if delimiter == ";" and rng.random() < 0.5:
        rows = [[cell.replace(".", ",") for cell in row] for row in rows]
    for row in rng.sample(rows, rng.randint(0, 2)):
        row[rng.randrange(len(row))] = rng.choice(EDGE_CASES)
    for row in rng.sample(rows[-4:], rng.choice([0, 0, 0, 1, 2])):
        row[:] = rng.choice([[], [""] * len(row), [" "], row[:-1], [*row, ""], [*row, "1"]])
    names = rng.sample(["a", "b", "c", "id", "index", "date"], len(columns))
    text = end.join(map(delimiter.join, [names, *rows])) + end * rng.choice([0, 1, 1, 3])
    return text.encode(), ReadOptions(delimiter=delimiter)


@pytest.mark.parametrize("seed", range(4))
def test_both_parsers_give_the_same_table(seed, monkeypatch):
    rng, parse_strict, strict_results = random.Random(seed), CsvGrid._parse_strict, []

    def parse_and_record(*arguments):
        strict_results.append(parse_strict(*arguments))
        return strict_results[-1]

    for _ in range(60):
        file = generate_file(rng)
        monkeypatch.setattr(CsvGrid, "_parse_strict", parse_and_record)
        expected = read_or_get_error(*file)
        monkeypatch.setattr(CsvGrid, "_parse_strict", lambda *_: [])
        assert read_or_get_error(*file) == expected, file
    assert sum(map(bool, strict_results)) > 10
