"""A prediction's input is read as the fit's input was."""

import gzip
import io
import json
from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

from harness.in_process import load_source, run_job
from harness.tables import ROOT
from kmeansd.analyses.table.predictor import RequestPredictor
from kmeansd.errors import InputError, ModelMismatchError
from kmeansd.local import run_locally
from kmeansd.schemas.models import ModelVersion
from kmeansd.schemas.validation import parse_model, parse_spec
from kmeansd.settings import Settings

CASES = ROOT / "tests" / "data" / "cases"
DECIMAL_TRAINING = (CASES / "predict_decimal.train.tsv").read_text()
DECIMAL_ROWS = (CASES / "predict_decimal.tsv").read_text()
NUMBER_STYLES = {
    "plain": lambda value: f"{value:g}",
    "three decimals": lambda value: f"{value:.3f}",
    "grouped": lambda value: f"{value:,g}",
    "decimal comma": lambda value: f"{value:g}".replace(".", ","),
    "grouped with points": lambda value: f"{value:,g}".translate(str.maketrans(",.", ".,")),
    "currency": lambda value: f"${value:,g}",
}
DATE_STYLES = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y%m%d"]
FORMATS = [",", ";", "\t", "|", "gzip", "json", "jsonl", "parquet"]
ROW_COUNT = 6


def fit_model(content, **spec):
    return run_job(content, k=2, save_as="m", **spec)


def predict_file(fit, content, **spec):
    return run_job(content, stored=fit["saved"], kind="predict", model="m", **spec)


def predict_dataset(fit, content, **options):
    spec, model = parse_spec({"kind": "predict", "model": "m"}), parse_model(fit["saved"])
    job = run_locally(spec, load_source(content, **options), model, Settings()).completed_job
    return list(job.result.labels)


def predict_rows(fit, rows):
    version = ModelVersion(id="mdl_1", name="m", version=1)
    return RequestPredictor(version, parse_model(fit["saved"]), Settings()).predict(rows)


def encode_table(frame, file_format, has_header):
    if file_format == "parquet":
        frame.write_parquet(file := io.BytesIO())
        return file.getvalue()
    if file_format in ("json", "jsonl"):
        return frame.write_json() if file_format == "json" else frame.write_ndjson()
    if file_format == "gzip":
        return gzip.compress(frame.write_csv(include_header=has_header).encode())
    return frame.write_csv(separator=file_format, include_header=has_header)


def generate_table(rng, format_number, date_style):
    """Only the first row determines the separators, the date order and the text types."""
    amounts = [1234.5, *rng.choice([1.125, 97.5, 1500, 12250, 8, 250.375], ROW_COUNT - 1)]
    days = [24, *rng.integers(0, 12, ROW_COUNT - 1).tolist()]
    months = rng.integers(1, 13, ROW_COUNT).tolist()
    optional = {
        "code": ["A7", "B", "C", "D", *rng.choice(["007", "1.10", "true", "2024-01-05"], 2)],
        "region": ["EU", None, *rng.choice(["NA", "EU", "Île"], ROW_COUNT - 2).tolist()],
        "joined": [
            (date(2023, month, 1) + timedelta(day)).strftime(date_style)
            for month, day in zip(months, days, strict=True)
        ],
    }
    columns = {"amount": [format_number(value) for value in amounts]}
    columns |= {name: values for name, values in optional.items() if rng.random() < 0.6}
    return pl.DataFrame({name: list(map(to_text, values)) for name, values in columns.items()})


def to_text(value):
    return None if value is None else str(value)


@pytest.mark.parametrize("style", NUMBER_STYLES)
@pytest.mark.parametrize("file_format", FORMATS)
def test_own_file_and_each_single_row_get_the_labels_of_the_fit(file_format, style):
    rng = np.random.default_rng([FORMATS.index(file_format), list(NUMBER_STYLES).index(style)])
    frame = generate_table(rng, NUMBER_STYLES[style], rng.choice(DATE_STYLES))
    has_header = file_format in ("json", "jsonl", "parquet") or rng.random() < 0.6
    names = frame.columns if has_header else [f"x{i + 1}" for i in range(frame.width)]
    content = encode_table(frame, file_format, has_header)
    read = {} if has_header else {"header": False}
    if frame.width == 1 and not has_header and file_format in ";\t|":
        read["delimiter"] = file_format

    fit = fit_model(content, columns=names, scale="standard", read=read)

    assert fit["features"][0] == names[0]
    own = predict_file(fit, content)
    assert own["labels"] == fit["labels"]
    squared_distances = np.square(own["distances"])
    assert squared_distances.sum() == pytest.approx(fit["within_ss"])
    for row in range(ROW_COUNT):
        single = predict_file(fit, encode_table(frame[row], file_format, has_header))
        immediate = predict_rows(fit, [dict(zip(names, frame.row(row), strict=True))])
        expected = [fit["labels"][row]], pytest.approx([own["distances"][row]])
        assert (single["labels"], single["distances"]) == expected
        assert (immediate.labels, immediate.distances) == expected


@pytest.mark.parametrize(
    "content",
    [
        DECIMAL_ROWS,
        DECIMAL_ROWS.replace("\t", ";"),
        json.dumps([{"income": "97.500", "rate": 7.125}, {"income": 98250.125, "rate": "7"}]),
        "income,rate\n97500.5,7.25\n98250,7\n",
    ],
)
def test_numbers_are_read_with_the_decimal_separator_of_the_model(content):
    fit = fit_model(DECIMAL_TRAINING)

    result = predict_file(fit, content)

    assert result["labels"] == fit["labels"][2:]
    assert max(result["distances"]) < 1500


def test_read_option_overrides_the_decimal_separator_of_the_model():
    fit = fit_model(DECIMAL_TRAINING)

    assert predict_file(fit, DECIMAL_ROWS, read={"decimal": "."})["labels"] == fit["labels"][:2]


def test_model_of_whole_numbers_does_not_determine_the_decimal_separator():
    training, rows = "income;rate\n1;7\n2;7\n1400;7\n1600;8\n", "income;rate\n1,500;7\n"
    fit = fit_model(training)

    with pytest.raises(InputError, match="decimals or thousands"):
        predict_file(fit, rows)
    assert predict_file(fit, rows, read={"decimal": ","})["labels"] == fit["labels"][:1]
    assert predict_file(fit, rows.replace("1,500", "1,5"))["labels"] == fit["labels"][:1]
    explicit_fit = fit_model(training, read={"decimal": "."})
    assert predict_file(explicit_fit, rows)["labels"] == explicit_fit["labels"][-1:]


def test_comma_delimited_file_with_two_readings_is_rejected():
    with pytest.raises(ModelMismatchError, match="decimal="):
        predict_file(fit_model(DECIMAL_TRAINING), DECIMAL_ROWS.replace("\t", ","))


def test_dataset_is_rejected_only_if_its_decimal_separator_was_a_different_guess():
    fit = fit_model(DECIMAL_TRAINING)

    with pytest.raises(ModelMismatchError, match="'decimal'"):
        predict_dataset(fit, DECIMAL_ROWS)
    with pytest.raises(ModelMismatchError, match="'decimal'"):
        run_job(DECIMAL_ROWS, stored=fit["saved"], k=2, continue_from="m")
    assert predict_dataset(fit, DECIMAL_ROWS, decimal=",") == fit["labels"][2:]
    assert predict_dataset(fit, "income,rate\n97500,8\n98250.5,7\n") == fit["labels"][2:]


def test_missing_values_of_the_fit_apply_to_predictions():
    training = "a,b\n1.5,1\n2.5,-999\n9.5,9\n8.5,8\n"
    fit, rows = (
        fit_model(training, missing="drop", read={"missing_values": "-999"}),
        "a,b\n2,-999\n",
    )

    assert predict_file(fit, rows)["labels"] == predict_rows(fit, [[2, -999]]).labels == [None]
    assert predict_dataset(fit, rows + "9,9\n", missing_values="-999") == [None, fit["labels"][2]]
    with pytest.raises(ModelMismatchError, match="missing_values=-999"):
        predict_dataset(fit, rows)


def test_continued_fit_requires_the_numeric_missing_values_of_the_model():
    training, read = "a,b\n1.5,1\n2.5,-999\n9.5,9\n8.5,8\n", {"missing_values": "-999"}
    fit = fit_model(training, read=read)
    update = {"stored": fit["saved"], "continue_from": "m"}

    with pytest.raises(ModelMismatchError, match="missing_values=-999"):
        fit_model(training, **update)
    assert fit_model(training, read=read, **update)["labels"] == fit["labels"]


@pytest.mark.parametrize(
    ("content", "read"),
    [
        ("site,run\n7,3\na,b\n1.5,1\n2.5,2\n9.5,9\n", {"skip_rows": 2}),
        (
            "site,run\n7,3\nname,r1,r2,r3\na,1.5,2.5,9.5\nb,1,2,9\n",
            {"skip_rows": 2, "transpose": True},
        ),
    ],
)
def test_fit_with_skipped_rows_predicts_its_own_file_and_a_plain_one(content, read):
    fit = fit_model(content, read=read)

    assert predict_file(fit, content)["labels"] == fit["labels"] == [0, 0, 1]
    assert predict_file(fit, "a,b\n1.5,1\n2.5,2\n9.5,9\n")["labels"] == fit["labels"]


def test_fit_on_one_of_several_sheets_predicts_its_own_workbook():
    file = io.BytesIO()
    with pd.ExcelWriter(file) as writer:
        pd.DataFrame({"c": [1.5, 2, 3, 4], "d": [5.5, 7, 6, 9]}).to_excel(
            writer, sheet_name="first", index=False
        )
        pd.DataFrame({"a": [1.5, 2, 1, 9], "b": [1.5, 1, 2, 9]}).to_excel(
            writer, sheet_name="second", index=False
        )

    fit = fit_model(file.getvalue(), read={"sheet": "second"})

    assert predict_file(fit, file.getvalue())["labels"] == fit["labels"] == [0, 0, 0, 1]


def test_encoding_of_the_fit_applies_unless_the_file_is_unicode():
    training, row = "x,city\n1.5,Łódź\n2.5,Łódź\n9.5,Brno\n", "x,city\n1.5,Łódź\n"
    fit = fit_model(training.encode("cp1250"), columns=["city"], read={"encoding": "cp1250"})

    for encoding in ("cp1250", "utf-8"):
        assert predict_file(fit, row.encode(encoding))["distances"] == [0]


def test_transposed_fit_predicts_its_own_file():
    content = "gene,c1,c2,c3\ng1,1.5,2,9\ng2,1,3,8.5\n"

    fit = fit_model(content, read={"transpose": True})

    assert predict_file(fit, content)["labels"] == fit["labels"]


@pytest.mark.parametrize(
    ("training", "rows"),
    [
        (
            (CASES / "predict_extra_column.train.csv").read_text(),
            (CASES / "predict_extra_column.csv").read_text(),
        ),
        (np.array([[1.0, 2], [2, 1], [9, 9]]), np.array([[101.0, 1, 1]])),
        ("x1,x2\n1,2\n2,1\n9,9\n", "[[101, 1, 1], [102, 9, 9]]"),
    ],
)
def test_unnamed_rows_with_an_extra_column_are_rejected(training, rows):
    fit, message = fit_model(training), "3 values and no names, but the model takes 2"

    with pytest.raises(InputError, match=message):
        predict_file(fit, rows)
    with pytest.raises(InputError, match=message):
        predict_dataset(fit, rows)
    with pytest.raises(InputError, match=message):
        predict_rows(fit, [[101, 1, 1]])


@pytest.mark.parametrize("rows", ["0,9,8\n", "9,8\n", "x0,x3,x2,x1\n0,8,9,0\n"])
def test_rows_match_the_layout_of_the_fit_or_of_the_model_or_by_name(rows):
    fit = fit_model("5,1,2\n3,2,1\n7,9,8\n", columns=["x2", "x3"])

    result = predict_file(fit, rows)

    assert (result["labels"], result["distances"]) == ([fit["labels"][2]], [0])
