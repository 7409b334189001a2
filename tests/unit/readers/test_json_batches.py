"""A JSON table is read in batches: the same table or error for any batch size, in little memory."""

import json
import subprocess
import sys

import numpy as np
import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.in_process import load_source
from harness.tables import ROOT
from kmeansd.errors import InputError, UnreadableDataError
from kmeansd.readers import json_batches
from kmeansd.readers.dispatch import read_file
from kmeansd.schemas.datasets import ReadOptions
from kmeansd.settings import Settings

NUMBERS = st.integers(-9, 9) | st.sampled_from([0.5, 2.0, None])
TEXTS = st.sampled_from(["a", '"],[', "\\", "é},{", "7", "x" * 70 + "é" * 40])
VECTORS = st.lists(NUMBERS | st.just(2**60 + 1), min_size=2, max_size=2)
CELLS = NUMBERS | TEXTS | VECTORS | st.sampled_from([2**60 + 1, True, [], {"b": 1}])
# Mostly of one type, so that a late cell changes the form of a column.
COLUMNS = st.sampled_from([NUMBERS, TEXTS, VECTORS, VECTORS | st.none(), st.none()]).flatmap(
    lambda cells: st.tuples(*[cells] * 5, cells | CELLS, cells)
)
MEMORY_SCRIPT = """
import sys, psutil
from pathlib import Path
from harness.memory import track_memory_growth
from kmeansd.readers.dispatch import read_file
from kmeansd.schemas.datasets import ReadOptions
from kmeansd.settings import Settings

read_file(b"[[1.5, 2]]", ReadOptions(), Settings())
get_growth = track_memory_growth([psutil.Process()])
parsed = read_file(Path(sys.argv[1]).read_bytes(), ReadOptions(), Settings())
print(parsed.description.rows, get_growth())
"""


def read_outcome(text, batch_bytes, **options):
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(json_batches, "_get_batch_bytes", lambda _: batch_bytes)
        try:
            parsed = read_file(text.encode(), ReadOptions(**options), Settings())
        except InputError as error:
            return error.detail
    return parsed.description, {name: bytes(part) for name, part in parsed.parts.items()}


@given(
    columns=st.lists(COLUMNS, min_size=1, max_size=3),
    layout=st.sampled_from(["objects", "arrays", "lines"]),
    batch_bytes=st.integers(4, 90),
    skip_rows=st.sampled_from([None, 3]),
)
def test_table_does_not_depend_on_the_batch_size(columns, layout, batch_bytes, skip_rows):
    rows = list(zip(*columns, strict=True))
    if layout != "arrays":
        rows = [{k: v for k, v in zip("xyz", row, strict=False) if v is not None} for row in rows]
    text = json.dumps(rows, ensure_ascii=False)
    text = "\r\n\r\n".join(map(json.dumps, rows)) if layout == "lines" else text

    expected = read_outcome(text, 10**6, skip_rows=skip_rows)
    assert read_outcome(text, batch_bytes, skip_rows=skip_rows) == expected


@pytest.mark.parametrize("separator", [",", ",\n"])
@pytest.mark.parametrize(
    "row", ["", "[1 2]", "[NaN, 2]", '["a, 2]', "[1, 2]]", "[[1, 2]", "[1]", "7", "[" * 70]
)
def test_error_does_not_depend_on_the_batch_size(row, separator):
    text = "[" + separator.join(['["é", 2]'] * 9 + [row] + ["[3, 4]"] * 9) + "]"

    expected = read_outcome(text, 10**6)

    assert isinstance(expected, str)
    assert {read_outcome(text, batch_bytes) for batch_bytes in range(80, 100)} == {expected}


def test_late_values_of_a_large_file_decide_the_column_type():
    values = np.random.default_rng(0).random(100_000)
    rows = [{"x": value, "code": index} for index, value in enumerate(values.tolist())]
    rows[-1] |= {"code": "last", "late": 1.5}

    table = load_source(json.dumps(rows), column_types="code:text")

    np.testing.assert_array_equal(table.read_numbers(["x"])[:, 0], values)
    np.testing.assert_array_equal(table.read_numbers(["late"])[:, 0], [np.nan] * 99_999 + [1.5])
    assert table.read_cells("code") == [*map(str, range(99_999)), "last"]


def test_large_object_of_columns_is_rejected_with_the_remedy():
    with pytest.raises(UnreadableDataError, match="records"):
        load_source(b'{"x": [' + b"1," * 2**23 + b"1]}")


@pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory from /proc")
@pytest.mark.parametrize("layout", ["arrays", "lines"])
def test_peak_memory_is_under_five_times_the_file(tmp_path, layout):
    rows = np.random.default_rng(0).normal(size=(400_000, 8)).round(3).tolist()
    content = orjson.dumps(rows) if layout == "arrays" else b"\n".join(map(orjson.dumps, rows))
    (tmp_path / "rows").write_bytes(content)

    command = [sys.executable, "-c", MEMORY_SCRIPT, tmp_path / "rows"]
    row_count, growth = map(int, subprocess.check_output(command, cwd=ROOT).split())

    assert row_count == len(rows)
    assert growth < 5 * len(content)
