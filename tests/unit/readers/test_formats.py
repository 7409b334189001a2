"""Every format gives the same table and result, and rejects corrupt files."""

import gzip
import json
import random
import uuid
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.files import as_workbook, as_zip, write_to_bytes
from harness.in_process import load_source, run_job
from harness.tables import as_npy
from kmeansd.errors import InputError, LimitExceededError

COLUMNS = {
    "customer_id": ["007", "008", "010", "011", "012", "013"],
    "order_id": [1001, 1002, 1003, None, 1005, 1006],
    "region": ["north", "süd", None, "north", "süd", "north"],
    "member": [True, False, None, True, True, False],
    "joined": [date(2024, 1, day) for day in range(1, 6)] + [None],
    "seen": [datetime(2024, 2, 1, hour, 30) for hour in range(6)],
    "price": [Decimal(text) for text in ("1.10", "2.25", "30.00", "4.05", "55.50", "61.99")],
    "share": [0.5, 0.25, None, 1.75, 8.125, 9.0],
    "visits": [1, None, 3, 40, 50, 60],
    "unused": [None] * 6,
}
TYPES = {"region": pl.Categorical, "share": pl.Float32, "visits": pl.UInt8}
FRAME = pl.DataFrame(COLUMNS, schema_overrides=TYPES)
PANDAS = FRAME.to_pandas().astype({"order_id": "Int64"})
RECORDS = [dict(zip(COLUMNS, row, strict=True)) for row in zip(*COLUMNS.values(), strict=True)]
FILES = {
    "csv": write_to_bytes(FRAME.write_csv),
    "csv by pandas": write_to_bytes(PANDAS.to_csv, index=False),
    "tsv": write_to_bytes(FRAME.write_csv, separator="\t", null_value="NA"),
    "csv gzipped": gzip.compress(write_to_bytes(FRAME.write_csv)),
    "json": json.dumps(RECORDS, default=str).encode(),
    "jsonl": write_to_bytes(FRAME.write_ndjson),
    "jsonl gzipped": gzip.compress(write_to_bytes(FRAME.write_ndjson)),
    "parquet": write_to_bytes(FRAME.write_parquet, row_group_size=2),
    "parquet by pandas": write_to_bytes(PANDAS.to_parquet),
    "arrow": write_to_bytes(FRAME.write_ipc, compression="zstd"),
    "arrow by pandas": write_to_bytes(PANDAS.to_feather, chunksize=2),
    "arrow stream": write_to_bytes(FRAME.write_ipc_stream),
    "xlsx": as_workbook(Data=[list(COLUMNS), *zip(*COLUMNS.values(), strict=True)]),
}


def as_parquet(**columns):
    return write_to_bytes(partial(pq.write_table, pa.table(columns)))


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_table(name):
    table = load_source(FILES[name])

    description = table.description
    assert description.read_as.format == name.split()[0].replace("tsv", "csv")
    assert [(column.name, column.missing) for column in description.columns] == [
        (column_name, values.count(None)) for column_name, values in COLUMNS.items()
    ]
    declared = "text" if description.read_as.format in ("parquet", "arrow") else "number"
    expected_types = f"{declared} number text boolean datetime datetime number number number text"
    assert [column.type for column in description.columns] == expected_types.split()
    assert (description.id_column, description.warnings) == ("customer_id", [])
    assert description.preview[0][:5] == ["007", 1001, "north", "true", "2024-01-01"]
    assert table.read_ids("order_id") == COLUMNS["order_id"]
    features = ["price", "share", "visits"]
    expected = np.array([COLUMNS[feature] for feature in features], float).T
    np.testing.assert_array_equal(table.read_numbers(features), expected)


@pytest.mark.parametrize("options", [{}, {"columns": ["price", "region", "member"]}])
def test_every_format_gives_the_same_result(options):
    first, *others = (run_job(content, k=2, **options) for content in FILES.values())

    assert first["ids"] == COLUMNS["customer_id"]
    assert all(result == first for result in others)


@pytest.mark.parametrize("write", ["write_csv", "write_ndjson", "write_parquet", "write_ipc"])
@pytest.mark.parametrize("first", [10**15, 2**63 - 9])
def test_long_ids_round_trip_exactly(write, first):
    frame = pl.DataFrame({"id": [first, None, first + 1], "x": [1, 2, 3]})

    table = load_source(write_to_bytes(getattr(frame, write)))

    assert table.read_ids("id") == [str(first), None, str(first + 1)]


@pytest.mark.parametrize("write", ["to_parquet", "to_feather"])
@pytest.mark.parametrize(
    ("index", "name", "ids"),
    [
        (pd.RangeIndex(3), None, None),
        (pd.RangeIndex(5, 8), "x1", [5, 6, 7]),
        (pd.RangeIndex(5, 8, name="customer"), "customer", [5, 6, 7]),
        (pd.Index([9, 2, 4]), "x1", [9, 2, 4]),
        (pd.Index(["a", "b", "c"], name="name"), "name", ["a", "b", "c"]),
        (pd.MultiIndex.from_tuples([(1, 7), (1, 3), (2, 4)]), "x2", [7, 3, 4]),
    ],
)
def test_pandas_index_gives_ids_and_is_not_a_feature(write, index, name, ids):
    frame = pd.DataFrame({"height": [1.5, 2, 9]}, index=index)

    result = run_job(write_to_bytes(getattr(frame, write)), k=2)

    assert (result["columns"], result["id_column"], result["ids"]) == (["height"], name, ids)


@pytest.mark.parametrize("write", ["write_parquet", "write_ipc", "write_ndjson"])
def test_vectors_and_structs_are_flattened_to_columns(write):
    frame = pl.DataFrame(
        {"v": [[1.0, 2.0], None, [5.0, None]], "at": [{"x": 7}, {"x": 8}, {"x": 9}]}
    )

    numbers = load_source(write_to_bytes(getattr(frame, write))).read_numbers(
        ["v.1", "v.2", "at.x"]
    )

    np.testing.assert_array_equal(numbers, [[1, 2, 7], [np.nan, np.nan, 8], [5, np.nan, 9]])


def test_uncommon_arrow_types_are_converted():
    key = uuid.UUID(int=2**100 + 5)
    content = as_parquet(
        key=pa.array([key.bytes], pa.uuid()),
        text=[b"caf\xc3\xa9"],
        blob=[b"\xff\x00"],
        half=np.array([1.5], np.float16),
        wait=[timedelta(minutes=1.5)],
        at=[time(10, 30)],
        zoned=pa.array([1800], pa.timestamp("s", "Asia/Tokyo")),
        tags=[["a", "b"]],
    )

    description = load_source(content).description

    assert description.preview == [
        [str(key), "café", "ff00", 1.5, 90, "10:30:00", "1970-01-01 00:30:00"]
    ]
    assert [(warning.code, "'tags'" in warning.detail) for warning in description.warnings] == [
        ("columns_skipped", True)
    ]


def test_infinity_in_typed_file_is_invalid():
    invalid = load_source(as_parquet(a=[1.0, np.inf])).description.columns[0].stray

    assert (invalid.row, invalid.value) == (2, "inf")


BINARY = ["csv gzipped", "parquet", "parquet by pandas", "arrow", "arrow stream", "xlsx"]


@pytest.mark.parametrize("name", BINARY)
def test_truncated_file_is_rejected(name):
    for fraction in (0.1, 0.5, 0.9):
        with pytest.raises(InputError, match=r"corrupt or truncated|no rows"):
            load_source(FILES[name][: int(fraction * len(FILES[name]))])


@pytest.mark.parametrize(
    "content", [*map(FILES.get, BINARY), as_npy(np.eye(3))], ids=[*BINARY, "npy"]
)
def test_corrupt_file_gives_table_or_input_error(content):
    rng, rejected_count = random.Random(0), 0
    for _ in range(60):
        corrupt = bytearray(content)
        for index in rng.sample(range(8, len(content)), 2):
            corrupt[index] = rng.randrange(256)
        try:
            load_source(bytes(corrupt))
        except InputError:
            rejected_count += 1
    assert rejected_count


def test_parquet_footer_with_too_many_entries_exceeds_the_limit():
    # Thrift compact protocol: version 1, then a schema that is a list of 2**21 empty structs.
    footer = b"\x15\x02\x19\xfc\x80\x80\x80\x01" + bytes(2**21 + 1)

    with pytest.raises(LimitExceededError, match="KMEANSD_MAX_COLUMNS"):
        load_source(b"PAR1\x15" + footer + len(footer).to_bytes(4, "little") + b"PAR1")


def test_empty_table_and_plain_zip_archive_are_rejected():
    with pytest.raises(InputError, match="no rows"):
        load_source(write_to_bytes(FRAME.clear().write_parquet))
    with pytest.raises(InputError, match=r"zip archive of 'sales\.csv'"):
        load_source(as_zip({"sales.csv": "a\n1\n"}))


@pytest.mark.parametrize("write", [pd.DataFrame.to_parquet, pd.DataFrame.to_feather])
def test_numeric_strings_declared_as_text_are_not_features(write):
    frame = pd.DataFrame({"zip": ["10115", "01067", "10115"], "spend": [1.5, 2.5, 9]})
    frame = frame.assign(
        shop=pd.Categorical(["1", "2", None]), price=["$1", "$2", "$3"], age=["30", "4o", "50"]
    )

    def get_types(frame):
        return [
            column.type
            for column in load_source(write_to_bytes(partial(write, frame))).description.columns
        ]

    assert get_types(frame) == ["text", "number", "text", "number", "number"]
    assert get_types(frame[["zip", "spend"]].astype(str)) == ["text", "number"]
