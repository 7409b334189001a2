"""The read options have the same effect in every table format."""

import numpy as np
import polars as pl
import pytest

from harness.files import as_workbook, write_to_bytes
from harness.in_process import load_source
from harness.tables import as_npy
from kmeansd.errors import InputError

MATRIX = np.array([[1.5, -999], [2, 20], [-999, 30.25]])
FRAME = pl.DataFrame({"gene": ["a", "b", "c"], "x1": MATRIX[:, 0], "x2": MATRIX[:, 1]})
FILES = {
    "csv": write_to_bytes(FRAME.write_csv),
    "json": write_to_bytes(FRAME.write_json),
    "jsonl": write_to_bytes(FRAME.write_ndjson),
    "parquet": write_to_bytes(FRAME.write_parquet),
    "arrow": write_to_bytes(FRAME.write_ipc),
    "xlsx": as_workbook(Data=[FRAME.columns, *FRAME.rows()]),
    "npy": as_npy(MATRIX),
}
every_format = pytest.mark.parametrize("name", FILES)


def read_matrix(table):
    return table.read_numbers([c.name for c in table.description.columns if c.type == "number"])


@every_format
def test_missing_values_match_text_and_numbers(name):
    table = load_source(FILES[name], missing_values="b,-999")

    np.testing.assert_array_equal(read_matrix(table), np.where(MATRIX == -999, np.nan, MATRIX))
    assert {column.missing for column in table.description.columns} == {1}


@every_format
def test_skip_rows_and_skip_footer_drop_rows(name):
    has_header_line = name in ("csv", "xlsx")

    table = load_source(FILES[name], skip_rows=1 + has_header_line, skip_footer=1)

    assert read_matrix(table).tolist() == [[2, 20]]


@every_format
def test_column_types_override_inference(name):
    columns = load_source(FILES[name], column_types="x1:text,x2:id").description.columns[-2:]

    assert [(c.type, c.id_like) for c in columns] == [("text", False), ("number", True)]


@every_format
def test_transpose_swaps_rows_and_columns_with_their_labels(name):
    table = load_source(FILES[name], transpose=True)

    np.testing.assert_array_equal(read_matrix(table), MATRIX.T)
    if name != "npy":
        assert [column.name for column in table.description.columns] == ["gene", "a", "b", "c"]
        assert table.read_ids(table.description.id_column) == ["x1", "x2"]


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("csv", {"column_types": "genes:text"}, "Did you mean 'gene'"),
        ("csv", {"column_types": "gene:boolean"}, "other than true"),
        ("parquet", {"units_row": True}, "for CSV files and sheets"),
        *((name, {key: 9}, "no rows") for name in FILES for key in ("skip_rows", "skip_footer")),
    ],
)
def test_unusable_option_is_rejected(name, options, cause):
    with pytest.raises(InputError, match=cause):
        load_source(FILES[name], **options)
