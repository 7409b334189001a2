"""Datetime features, NA as a category, and columns whose name or content resembles another type."""

import io
import json

import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from harness.in_process import run_job, run_job_with_artifacts
from harness.tables import ROOT
from kmeansd.errors import InputError

CASES = ROOT / "tests" / "data" / "cases"
JOINED = "joined,spend\n2019-03-01,1.5\n2019-03-05,2.5\n2023-07-01,9.5\n2023-07-03,8.5\n,8\n"
REGIONS = pd.DataFrame(
    {"spend": [10, 11, 12, 50, 51, 52], "region": ["NA", "NA", "NA", "EU", "EU", None]}
)


def read_case(name):
    return (CASES / name).read_bytes()


def to_parquet(frame):
    frame.to_parquet(file := io.BytesIO())
    return file.getvalue()


def test_listed_datetime_is_clustered_as_days_and_shown_as_a_date():
    result, files = run_job_with_artifacts(JOINED, k=2, columns=["joined"])

    early = result["labels"][0]
    (entry,) = result["profiles"][early]["columns"]
    assert result["centers"][early] == [(pd.Timestamp("2019-03-03") - pd.Timestamp(0)).days]
    assert (entry["mean_date"], entry["overall_mean_date"]) == ("2019-03-03", "2021-05-02")
    assert result["labels"][4] is None
    assert b"03-03" in files["profiles.svg"]()
    assert b"2021" in files["clusters.svg"]()


def test_datetime_is_no_default_feature_but_can_be_profiled():
    result = run_job(JOINED, k=2, profile_columns=["joined"])

    dates = [profile["profile_columns"][0]["mean_date"] for profile in result["profiles"]]
    assert (result["features"], dates) == (["spend"], ["2023-07-02", "2019-03-03"])
    assert run_job(JOINED, k=2)["features"] == ["spend"]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["08:00", "09:00", "20:00"], ["08:30", "20:00"]),
        (
            ["2024-05-01 08:00:00", "2024-05-01 09:00:00", "2024-05-02 07:00:00"],
            ["2024-05-01 08:30", "2024-05-02 07:00"],
        ),
    ],
)
def test_close_datetimes_are_shown_with_their_time(cells, expected):
    result = run_job(json.dumps([{"time": cell} for cell in cells]), k=2, columns=["time"])

    assert [profile["columns"][0]["mean_date"] for profile in result["profiles"]] == expected


def test_ambiguous_dates_are_rejected_only_when_used():
    content = "joined,spend\n01/02/2024,1.5\n03/04/2024,2.5\n05/06/2024,9.5\n"

    assert run_job(content, k=2)["features"] == ["spend"]
    for key in ("columns", "profile_columns"):
        with pytest.raises(InputError, match="column_types=joined:date_dmy"):
            run_job(content, k=2, **{key: ["joined"]})


@pytest.mark.parametrize("name", ["balance_on_due_date", "joined", "paid_at", "customer_id"])
def test_column_that_is_listed_or_in_a_model_is_not_retyped_by_name(name):
    content = read_case("date_name.csv").replace(b"balance_on_due_date", name.encode())

    fit = run_job(content, k=2, columns=[name, "visits"], save_as="m")
    predicted = run_job(content, stored=fit["saved"], kind="predict", model="m")
    continued = run_job(content, stored=fit["saved"], k=2, continue_from="m")

    assert sorted(fit["centers"]) == [[15250, 1.5], [42500, 1.5]]
    assert predicted["labels"] == continued["labels"] == fit["labels"]


def test_keys_and_row_numbers_are_features_only_if_listed():
    content = read_case("key_column.csv")

    assert run_job(content, k=2)["features"] == ["credit_limit"]
    assert run_job(content, k=2, columns=["Sl_No"])["features"] == ["Sl_No"]


def test_column_of_mixed_codes_can_be_categorical():
    result = run_job(read_case("mixed_codes.csv"), k=2, categorical_columns=["StockCode"])

    assert result["columns"] == ["StockCode", "Quantity", "UnitPrice"]
    assert result["categories"] == {"StockCode": ["41001", "41002B", "41003", "41004"]}


@pytest.mark.parametrize(
    "content",
    [read_case("na_category.csv"), REGIONS.to_json(orient="records"), to_parquet(REGIONS)],
    ids=["csv", "json", "parquet"],
)
def test_na_is_a_category_and_a_class(content):
    fit = run_job(content, k=2, columns=["spend", "region"])
    evaluation = run_job(content, kind="evaluate", labels="region")

    assert fit["categories"] == {"region": ["EU", "NA", None]}
    assert (evaluation["classes"], evaluation["sizes"]) == (["NA", "EU"], [3, 2])
    assert "1 of 6" in evaluation["warnings"]["rows_dropped"]


@pytest.mark.parametrize(
    "content", ["spend,region\n1,NA\n2,EU\n9,US\n", "spend,region\n1,NA\nNA,EU\n8,\n9,US\n"]
)
def test_na_is_missing_in_a_csv_file_as_r_writes_it(content):
    result = run_job(content, k=2, columns=["spend", "region"])

    assert result["categories"] == {"region": ["EU", "US", None]}


@pytest.mark.parametrize("is_inline", [True, False])
def test_na_in_json_truth_counts_and_missing_classes_are_reported(is_inline):
    labels, truth = [0, 0, 0, 1, 1, 1, 1], ["NA", "EU", "NA", "NA", "AS", "NA", None]
    rows = json.dumps([{"x": index**2 / 2, "region": name} for index, name in enumerate(truth)])

    result = run_job(rows, kind="evaluate", labels=labels, truth=truth if is_inline else "region")

    assert result["adjusted_rand"] == pytest.approx(adjusted_rand_score(truth[:6], labels[:6]))
    assert "1 of 7" in result["warnings"]["truth_missing"]


def test_rounding_noise_case_is_clustered_on_spend():
    content = read_case("rounding_noise.csv")

    result = run_job(content, k=2, scale="minmax")

    assert result["labels"] == run_job(content, k=2, columns=["spend"])["labels"]


def test_distance_labels_case_has_four_points():
    result = run_job(read_case("distance_labels.csv"), kind="mds", input="distances")

    assert (result["ids"], len(result["coordinates"])) == (["WA", "OR", "ID", "MT"], 4)


def test_datetime_with_cosine_requires_scaling():
    content = "day,spend\n2024-01-01,1.5\n2024-01-03,2.5\n2024-06-01,9.5\n2024-06-05,8.5\n"
    spec = {"k": 2, "columns": ["day", "spend"], "metric": "cosine"}

    with pytest.raises(InputError, match=r"'day' has dates.*'scale'"):
        run_job(content, **spec)
    assert (
        adjusted_rand_score(run_job(content, **spec, scale="standard")["labels"], [0, 0, 1, 1]) == 1
    )
