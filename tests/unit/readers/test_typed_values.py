"""Values that Parquet, Arrow, JSON or a data frame has typed keep their type."""

import io
import json
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.in_process import load_source
from harness.tables import ROOT
from kmeansd.client.dataframes import to_arrow_ipc, to_json_values
from kmeansd.errors import UnreadableDataError
from kmeansd.readers.json_reader import parse_json
from kmeansd.settings import Settings

DECIMALS = pa.array([Decimal("1.250"), Decimal("-12.500"), None], pa.decimal128(9, 3))
CODES = pa.array(["01234", "98765", "10001"])


def to_parquet(columns, **options):
    pq.write_table(pa.table(columns), file := io.BytesIO(), **options)
    return file.getvalue()


def get_types(table):
    return {column.name: column.type for column in table.description.columns}


def test_decimal_column_case():
    content = (ROOT / "tests/data/cases/decimal_column.parquet").read_bytes()
    source, table = pq.read_table(io.BytesIO(content)), load_source(content)

    assert set(get_types(table).values()) == {"number", "text"}
    for name, values in source.to_pydict().items():
        if isinstance(values[0], Decimal):
            assert table.read_numbers([name])[:, 0].tolist() == list(map(float, values))
        else:
            assert table.read_cells(name) == values


@pytest.mark.parametrize("decimal", [None, ","])
@pytest.mark.parametrize(
    ("columns", "price", "code"),
    [
        ({"price": DECIMALS, "zip": CODES}, "price", "zip"),
        (
            {"s": pa.StructArray.from_arrays([DECIMALS, CODES], ["price", "zip"])},
            "s.price",
            "s.zip",
        ),
        ({"v": pa.ListArray.from_arrays([0, 1, 2, 3], DECIMALS), "zip": CODES}, "v.1", "zip"),
    ],
)
def test_decimals_are_numbers_and_strings_are_text(columns, price, code, decimal):
    table = load_source(to_parquet(columns | {"note": ["1,5", "2,25", "3"]}), decimal=decimal)

    np.testing.assert_array_equal(table.read_numbers([price])[:, 0], [1.25, -12.5, np.nan])
    assert (get_types(table)[code], table.read_cells(code)) == ("text", CODES.to_pylist())


def test_file_of_only_strings_is_inferred_except_for_codes():
    table = load_source(to_parquet({"zip": CODES, "spend": ["1.5", "20", "0"]}))

    assert get_types(table) == {"zip": "text", "spend": "number"}


def test_long_decimal_ids_keep_their_digits():
    ids = [10**20 + 1, 10**20 + 2]

    table = load_source(to_parquet({"id": pa.array(ids, pa.decimal128(38, 0)), "x": [1.5, 2]}))

    assert table.read_ids("id") == list(map(str, ids))


@pytest.mark.parametrize("decimal", [None, ","])
def test_json_number_among_strings_with_decimal_commas_keeps_its_value(decimal):
    rows = [{"x": value} for value in (1.125, "2,5", -0.125, "1.000,25")]

    table = load_source(json.dumps(rows), decimal=decimal)

    assert table.read_numbers(["x"])[:, 0].tolist() == [1.125, 2.5, -0.125, 1000.25]


@pytest.mark.parametrize(
    "frequency", ["Y", "Y-JUN", "Q", "Q-MAR", "M", "W", "W-WED", "D", "2D", "h", "min", "s"]
)
def test_period_is_the_datetime_of_its_start(frequency):
    periods = pd.PeriodIndex(["1961-02-11 07:30", None, "2024-11-20 17:45"], freq=frequency)
    frame = pd.DataFrame({"period": periods, "x": [1.5, 2, 3]})
    frame.to_parquet(file := io.BytesIO())
    expected = (periods.start_time - pd.Timestamp(0)) / pd.Timedelta(days=1)

    for content in (file.getvalue(), to_arrow_ipc(frame)):
        table = load_source(content)
        assert get_types(table)["period"] == "datetime"
        np.testing.assert_allclose(table.read_numbers(["period"])[:, 0], expected, rtol=1e-12)


def test_period_is_recognized_without_pandas():
    pd.DataFrame({"month": pd.PeriodIndex(["2024-11"], freq="M")}).to_parquet(file := io.BytesIO())
    script = (
        "import sys; sys.modules['pandas'] = None\n"
        "from kmeansd.readers.dispatch import ReadOptions, Settings, read_file\n"
        "print(read_file(sys.stdin.buffer.read(), ReadOptions(), Settings()).description.preview)"
    )

    output = subprocess.check_output([sys.executable, "-c", script], input=file.getvalue())

    assert output.strip() == b"[['2024-11-01']]"


@pytest.mark.parametrize("options", [{}, {"use_dictionary": False}, {"data_page_version": "2.0"}])
def test_page_with_a_wrong_checksum_is_rejected(options):
    content = to_parquet({"x": [1.5, 2.5]}, write_page_checksum=True, compression="none", **options)
    corrupt = content.replace(np.float64(2.5).tobytes(), np.float64(7.5).tobytes())

    assert load_source(content).read_numbers(["x"]).tolist() == [[1.5], [2.5]]
    with pytest.raises(UnreadableDataError, match="Parquet"):
        load_source(corrupt)


@pytest.mark.parametrize("first_id", [2**64, -(2**63) - 5, 10**40])
def test_json_ids_beyond_64_bits_are_returned_as_written(first_id):
    rows = [{"id": first_id + index, "x": index / 2} for index in range(3)]
    frame = pd.DataFrame(rows)

    for content in (json.dumps(rows), "\n".join(map(json.dumps, rows)), to_arrow_ipc(frame)):
        assert load_source(content).read_ids("id") == [str(row["id"]) for row in rows]


def test_long_integers_become_strings_only_in_the_rows_of_a_body():
    row = [2**64, f'a ", {2**64}', 2.0**70, 0.00012345678901234567]
    body = json.dumps({"init": [[10**20]], "data": [row]}).encode()

    parsed = parse_json(body, "The spec", Settings())

    assert parsed == {"init": [[1e20]], "data": [[str(2**64), *row[1:]]]}


def test_duration_is_seconds_in_a_file_and_in_prediction_rows():
    frame = pd.DataFrame({"wait": pd.to_timedelta([1.5, 90], unit="s")})

    assert load_source(to_arrow_ipc(frame)).read_numbers(["wait"]).tolist() == [[1.5], [90]]
    assert to_json_values(frame) == [{"wait": 1.5}, {"wait": 90}]
