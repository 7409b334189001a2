"""`columns`, `id_column`, `scale` and `missing`."""

import json

import numpy as np
import pytest

from harness.in_process import run_job
from harness.tables import generate_mixture
from kmeansd.errors import InputError


def build_csv(name, values):
    rows = zip(values, [1, 2, 30, 31], strict=True)
    return f"{name},spend\n" + "".join(f"{value},{spend}\n" for value, spend in rows)


@pytest.mark.parametrize(
    "name", ["id", "customer_id", "CustomerID", "Order Id", "patientid", "", "#", "Unnamed: 0.1"]
)
def test_id_like_column_is_returned_and_not_clustered(name):
    result = run_job(build_csv(name, [1001, 9002, 1003, 9004]), k=2)

    assert (result["columns"], result["labels"]) == (["spend"], [0, 0, 1, 1])
    assert result["ids"] == [1001, 9002, 1003, 9004]


@pytest.mark.parametrize("name", ["acid", "humid", "width", "paid"])
def test_name_that_only_contains_id_is_a_feature(name):
    assert run_job(build_csv(name, [1, 2, 3, 4]), k=2)["columns"] == [name, "spend"]


def test_id_column_with_duplicates_is_neither_feature_nor_id():
    result = run_job(build_csv("store_id", [1, 1, 2, 2]), k=2)

    assert (result["columns"], result["ids"]) == (["spend"], None)
    assert "store_id" in result["warnings"]["columns_left_out"]


@pytest.mark.parametrize("name", ["id", "code"])
@pytest.mark.parametrize(
    "ids",
    [
        ["007", "8", "9", "10"],
        [str(9_007_199_254_740_993_000 + step) for step in range(4)],
        ["1", "2", "3", "A4"],
        ["1.10", "1.1", "2", "3"],
        ["1e3", "1000", "2", "3"],
        ["US", "NA", "DE", "null"],
    ],
)
def test_ids_preserve_their_raw_text(name, ids):
    assert run_job(build_csv(name, ids), k=2, id_column=name)["ids"] == ids


def test_long_json_integers_keep_every_digit():
    rows = [{"id": 9_007_199_254_740_993_000 + step, "x": step} for step in range(3)]

    assert run_job(json.dumps(rows), k=2)["ids"] == [str(row["id"]) for row in rows]


def test_ids_beyond_float_precision_are_rejected():
    with pytest.raises(InputError, match="Send them as text"):
        run_job(json.dumps([{"id": 1e21 * step, "x": step} for step in (1, 2)]), k=2)


@pytest.mark.parametrize("scale", ["standard", "minmax", "robust"])
def test_range_too_wide_to_scale_is_rejected(scale):
    with pytest.raises(InputError, match="too wide a range"):
        run_job([-1.7e308, -1.6e308, 1.6e308, 1.7e308, 1.65e308], k=2, scale=scale)


def test_id_detection_can_be_disabled():
    assert run_job(build_csv("name", "abcd"), k=2)["ids"] == list("abcd")
    assert run_job(build_csv("name", "abcd"), k=2, id_column=False)["ids"] is None


@pytest.mark.parametrize("invalid_value", ["n.a.?", "Inf", "1e999"])
def test_invalid_value_error_names_column_and_row(invalid_value):
    content = build_csv("size", [12.5, 13.1, invalid_value, 14.0])

    with pytest.raises(InputError) as raised:
        run_job(content, k=2)

    assert f"'size' has '{invalid_value}' in row 3" in raised.value.detail
    assert run_job(content, k=2, columns=["spend"])["sizes"] == [2, 2]


@pytest.mark.parametrize(
    ("scale", "offset", "spread"),
    [
        ("standard", lambda x: x.mean(axis=0), lambda x: x.std(axis=0, ddof=1)),
        ("minmax", lambda x: x.min(axis=0), lambda x: np.ptp(x, axis=0)),
        (
            "robust",
            lambda x: np.median(x, 0),
            lambda x: np.subtract(*np.percentile(x, [75, 25], 0)),
        ),
    ],
)
def test_scaling_matches_reference_and_ignores_constant_column(scale, offset, spread):
    table = generate_mixture(300, 3, 4, 2.0) * np.array([1, 100, 1e4])

    result = run_job(np.column_stack([table, np.full(300, 0.1)]), k=4, scale=scale)

    expected = run_job((table - offset(table)) / spread(table), k=4)
    assert result["labels"] == expected["labels"]
    assert result["within_ss"] == pytest.approx(expected["within_ss"])
    assert [center[3] for center in result["centers"]] == [0.1] * 4


def test_robust_scaling_keeps_column_with_zero_interquartile_range():
    assert run_job([0.0] * 20 + [5, 6], k=2, scale="robust")["sizes"] == [20, 2]


def test_dominant_column_warns_unless_scaled():
    table = generate_mixture(100, 2, 2, 1.0) * np.array([1, 100])

    assert "'x2'" in run_job(table, k=2)["warnings"]["column_dominates"]
    assert run_job(table, k=2, scale="standard")["warnings"] == {}


CSV_WITH_MISSING = "name,x,y\na,0,0\nb,1,\nc,,\nd,10,3\ne,11,3\n"


def test_missing_values_are_imputed_and_empty_row_gets_null_label():
    result = run_job(CSV_WITH_MISSING, k=2, missing="mean")

    assert (result["labels"], result["centers"]) == ([0, 0, None, 1, 1], [[0.5, 1], [10.5, 3]])
    assert result["silhouette"]["widths"][2] is None
    assert {"blanks_filled", "rows_dropped"} <= result["warnings"].keys()


def test_rows_with_missing_values_can_be_dropped_or_rejected():
    assert run_job(CSV_WITH_MISSING, k=2, missing="drop")["labels"] == [1, None, None, 0, 0]
    with pytest.raises(InputError, match="'x' has missing values in 1 row"):
        run_job(CSV_WITH_MISSING, k=2, missing="error")
