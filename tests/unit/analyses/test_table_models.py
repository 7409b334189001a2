"""Table models: saving, importing and predicting."""

import io
import json
import re
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from harness.in_process import run_job, run_job_with_artifacts
from harness.tables import ROOT, generate_mixture
from kmeansd.analyses.table.predictor import RequestPredictor
from kmeansd.errors import InputError, LimitExceededError, TooFewDistinctRowsError
from kmeansd.schemas.models import ModelVersion, TableModel
from kmeansd.settings import Settings
from tests.oracles import assert_kmeans_invariants, compute_squared_distances

CUSTOMERS = "id,spend,plan,visits\nA,1,free,2\nB,2,free,NA\nC,3,free,4\nD,50,paid,8\nE,60,paid,10\n"
SPEC = {"k": 2, "columns": ["spend", "plan", "visits"], "save_as": "segments"}
DISTANCE_OVERFLOW = r"Row (\d+) is too far"


@pytest.fixture(scope="module")
def model():
    return run_job(CUSTOMERS, missing="mean", **SPEC)["saved"]


def create_predictor(model):
    version = ModelVersion(id="mdl_1", name="segments", version=1)
    return RequestPredictor(version, TableModel.model_validate_json(json.dumps(model)), Settings())


def predict_in_request(model, rows):
    prediction = create_predictor(model).predict(rows).model_dump()
    return prediction | {
        "warnings": {item["code"]: item["detail"] for item in prediction["warnings"]}
    }


def predict_in_job(model, rows, **spec):
    content = json.dumps(rows) if isinstance(rows, list) else rows
    return run_job(content, kind="predict", model="segments", stored=model, **spec)


parametrize_predict = pytest.mark.parametrize("predict", [predict_in_request, predict_in_job])


@st.composite
def jobs(draw):
    """Rows and a spec. On a lattice, many rows are equidistant from two centers."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    row_count = draw(st.sampled_from([6, 12, 40, 300]))
    shape = row_count, 3
    numbers = rng.integers(0, 4, shape) if draw(st.booleans()) else rng.normal(size=shape)
    factor = draw(st.sampled_from([1.0, 0.1, 1e-200, 1e200]))
    numbers = numbers * factor + draw(st.sampled_from([0, 0, 7e5]))
    missing_mask = rng.random(shape) < draw(st.sampled_from([0, 0.1]))
    missing_mask[0] = False
    rows = [
        dict(zip("abc", np.where(row_mask, None, values).tolist(), strict=True))
        | {"plan": ["x", "y", None, "z"][n % 4], "new": n % 3 == 0, "w": [2, 1, 0, 0.5, 1][n % 5]}
        for n, (values, row_mask) in enumerate(zip(numbers, missing_mask, strict=True))
    ]
    columns = draw(st.sampled_from([["a"], ["b", "a", "c"], ["plan", "a", "new"], ["plan", "new"]]))
    optional = {
        "scale": st.sampled_from(["none", "standard", "minmax", "robust"]),
        "missing": st.just("drop"),
        "weights": st.just("w"),
        "algorithm": st.just("lloyd"),
        "max_iterations": st.integers(1, 2),
    } | ({} if "plan" in columns else {"metric": st.just("cosine")})
    fixed = {"columns": st.just(columns), "k": st.integers(1, 5), "restarts": st.just(1)}
    return rows, draw(st.fixed_dictionaries(fixed, optional=optional))


@settings(max_examples=500)
@given(jobs())
def test_prediction_on_training_rows_returns_the_training_labels(job):
    rows, spec = job
    try:
        fit = run_job(json.dumps(rows), save_as="segments", **spec)
    except InputError as error:
        assume(not isinstance(error, TooFewDistinctRowsError))
        assume("has a direction" not in error.detail)
        # A zero-weight row does not affect the scaling, so its distance can overflow.
        if "weights" in spec and (overflow := re.match(DISTANCE_OVERFLOW, error.detail)):
            assume(rows[int(overflow[1]) - 1]["w"] > 0)
        raise

    direct, batch = predict_in_request(fit["saved"], rows), predict_in_job(fit["saved"], rows)

    assert direct["labels"] == batch["labels"] == fit["labels"]
    np.testing.assert_allclose(
        *(np.array(result["distances"], float) for result in (direct, batch))
    )
    assert direct["warnings"] == batch["warnings"]
    assert batch["sizes"] == fit["sizes"] == sorted(fit["sizes"], reverse=True)
    predictor = create_predictor(fit["saved"])
    assert [predictor.predict([row]).labels[0] for row in rows[:12]] == fit["labels"][:12]


def test_zero_weight_row_whose_distance_overflows_is_rejected():
    content = "x,w\n1e200,1\n1e200,2\n3e200,0\n"

    with pytest.raises(InputError, match=DISTANCE_OVERFLOW) as raised:
        run_job(content, k=1, weights="w", scale="standard", save_as="segments")

    assert raised.value.detail.startswith("Row 3")


@pytest.mark.parametrize("scale", ["none", "standard"])
def test_row_equidistant_from_two_centers_keeps_its_label(scale):
    table = [[0.0], [2.0], [3.0], [3.0], [3.0]]
    spec = {"k": 2, "init": [[1], [3]], "algorithm": "lloyd", "scale": scale}

    fit = run_job(table, save_as="segments", **spec)

    assert_kmeans_invariants(table, fit)
    assert (
        predict_in_request(fit["saved"], table)["labels"]
        == predict_in_job(fit["saved"], table)["labels"]
        == fit["labels"]
    )


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_blockwise_prediction_finds_nearest_centers_at_any_thread_count(metric):
    table = generate_mixture(50_000, 12, 8, 1.2).astype(float)
    table[::1000, 3] = table[7] = np.nan
    fit = run_job(table, k=8, metric=metric, save_as="segments", silhouette=False)

    batch = predict_in_job(fit["saved"], table)
    single_threaded = predict_in_job(fit["saved"], table, threads=1)

    assert batch == single_threaded
    assert batch["labels"] == fit["labels"]
    assert batch["warnings"] == fit["warnings"]
    rows = [
        [None if np.isnan(value) else value for value in row] for row in table[:10_000].tolist()
    ]
    assert predict_in_request(fit["saved"], rows)["labels"] == fit["labels"][:10_000]
    rows_subset = table[8:1000] / (
        np.linalg.norm(table[8:1000], axis=1, keepdims=True) if metric == "cosine" else 1
    )
    nearest = np.sqrt(compute_squared_distances(rows_subset, fit["centers"]).min(axis=1))
    np.testing.assert_allclose(batch["distances"][8:1000], nearest)


def test_model_stores_the_fitted_parameters(model):
    assert model["categories"] == {"plan": ["free", "paid"]}
    assert model["fill_values"] == {"spend": pytest.approx(23.2), "visits": 6}
    np.testing.assert_allclose(model["centers"], [[2, 1, 0, 4], [55, 0, 1, 9]])
    assert run_job(CUSTOMERS, k=2)["saved"] is None
    assert run_job("x\n1\n5\n", k=1, save_as="m")["saved"]["fill_values"] == {"x": 3}


def test_choose_k_saves_the_fit_that_it_recommends():
    table = generate_mixture(90, 2, 3, 20.0)

    result = run_job(table, kind="choose_k", save_as="segments", gap={"references": 5})

    assert result["saved"]["k"] == result["recommended"]["k"]
    assert predict_in_job(result["saved"], table)["labels"] == result["fit"]["labels"]


@parametrize_predict
def test_columns_match_by_name_and_an_unseen_category_warns(predict, model):
    rows = [
        {"visits": 9, "extra": [1], "plan": "paid", "spend": 55},
        {"plan": "trial", "spend": 2, "visits": 4},
    ]

    prediction = predict(model, rows)

    assert prediction["labels"] == [1, 0]
    assert prediction["distances"] == pytest.approx([0, model["scaling"][1]["factor"]], abs=1e-12)
    assert "'plan' has 'trial' in 1 of 2 rows" in prediction["warnings"]["unseen_categories"]


@parametrize_predict
@pytest.mark.parametrize(
    "rows",
    [
        [[55, "paid", 6]],
        [["visits", "spend", "plan"], [6, 55, "paid"]],
        [{"spend": "55", "plan": " paid", "visits": "N/A"}],
        [{"spend": "5.5e1", "plan": "paid", "visits": None}],
        [{"spend ": 55.0, "plan": "paid", "visits": 6}],
    ],
)
def test_equivalent_row_formats_give_equal_distances(predict, rows, model):
    expected = predict_in_request(model, [{"spend": 55, "plan": "paid", "visits": 6}])

    assert predict(model, rows)["distances"] == pytest.approx(expected["distances"])


@parametrize_predict
def test_numeric_looking_categories_match_in_an_all_numeric_batch(predict):
    fit = run_job(
        "size\n1\n2\nbig\nhuge\nvast\n", k=5, columns=["size"], id_column=False, save_as="m"
    )

    for values in ([1, 2], ["1", "2"], [1.0, 2.0]):
        prediction = predict(fit["saved"], [{"size": value} for value in values])

        assert (prediction["labels"], prediction["warnings"]) == (fit["labels"][:2], {})


@parametrize_predict
@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"Spend": 1, "plan": "free", "visits": 2}], "needs 'spend'.*Did you mean 'Spend'"),
        ([[1, 2]], "2 values and no names, but the model takes 3"),
        ([{"spend": "lots", "plan": "free", "visits": 2}], "numbers in 'spend'.*'lots'"),
        ([{"spend": True, "plan": "free", "visits": 2}], "numbers in 'spend'"),
        ([[1, "free", 2], ["Inf", "free", 2]], "'Inf' in row 2"),
        ([[1, "free", 2], [1e308, "free", 2]], "Row 2 is too far"),
        ([[1, "free", 2], [1]], "row 2 has 1"),
        ([[1, "free", 2], {"spend": 1}], "another form"),
        ([], "no (rows|columns)"),
    ],
)
def test_rows_incompatible_with_the_model_are_rejected(predict, rows, message, model):
    with pytest.raises(InputError, match=message):
        predict(model, rows)


@parametrize_predict
def test_missing_values_follow_the_policy_of_the_fit(predict, model):
    rows = [{"spend": 55, "plan": "paid"}, {"spend": None, "plan": None, "visits": None}]

    imputed = predict(model, rows)

    assert (imputed["labels"], imputed["distances"][1]) == ([1, None], None)
    assert imputed["warnings"].keys() == {"blanks_filled", "rows_dropped"}
    partial = predict(model | {"missing": "partial"}, rows)
    assert partial["warnings"].keys() == {"partial_rows", "rows_dropped"}
    assert predict(model | {"missing": "drop"}, rows)["labels"] == [None, None]
    with pytest.raises(InputError, match="has missing values in"):
        predict(model | {"missing": "error"}, rows)


@parametrize_predict
@pytest.mark.parametrize(
    ("fitted_category", "request_category"), [("caf\xe9", "cafe\u0301"), ("cafe\u0301", "caf\xe9")]
)
def test_categories_match_across_unicode_normalization_forms(
    predict, fitted_category, request_category, model
):
    renamed = model | {"categories": {"plan": ["free", fitted_category]}}

    assert (
        predict(renamed, [{"spend": 55, "plan": request_category, "visits": 9}])["warnings"] == {}
    )


def test_request_above_the_prediction_row_limit_is_rejected(model):
    with pytest.raises(LimitExceededError, match="KMEANSD_MAX_PREDICTION_ROWS"):
        predict_in_request(model, [[1, "free", 2]] * 10_001)


def test_predict_job_returns_ids_and_row_artifacts(model):
    content = CUSTOMERS.replace("A,", "=1+1,").replace("B,", "007,")

    result, files = run_job_with_artifacts(content, kind="predict", model="segments", stored=model)

    frame = pl.read_parquet(io.BytesIO(files["rows.parquet"]()))
    assert result["ids"] == ["=1+1", "007", "C", "D", "E"]
    assert frame.rows() == list(
        zip(result["ids"], [0, 0, 0, 1, 1], result["distances"], strict=True)
    )
    assert files["rows.csv"]().startswith(b"id,label,distance\n'=1+1,0,")
    minimal = predict_in_job(model, content, distances=False, id_column=False)
    assert (minimal["labels"], minimal["distances"], minimal["ids"]) == (
        result["labels"],
        None,
        None,
    )


@pytest.mark.parametrize(
    ("key", "value", "error_key"),
    [
        ("format_version", 3, "format_version"),
        ("k", 3, "centers"),
        ("columns", ["spend", "plan", "spend"], "columns"),
        ("categories", {"plan": ["free", "free"]}, "categories"),
        ("categories", {"plan": ["free"]}, "features"),
        ("categories", {"country": ["free", "paid"]}, "categories"),
        ("metric", "cosine", "categories"),
        ("fill_values", {"spend": 1}, "fill_values"),
        ("scaling", [{"offset": 0, "factor": 0}] * 4, "scaling"),
        ("scaling", [{"offset": 1, "factor": 1}] * 4, "scaling"),
        ("scaling", [{"offset": 0, "factor": 1}] * 3, "scaling"),
        ("scaling", [{"offset": 0, "factor": 1e308}] * 4, "centers"),
        ("centers", [[1, 0, 0, 1], [1, 0, 0]], "centers"),
        ("centers", [[1, 0, 0, 1], [1, 0, 0, float("nan")]], "centers"),
        ("sizes", [5], "sizes"),
    ],
)
def test_inconsistent_imported_model_is_rejected(key, value, error_key, model):
    with pytest.raises(ValidationError) as raised:
        TableModel.model_validate(model | {key: value})

    assert raised.value.errors()[0]["loc"][0] == error_key


def test_format_version_1_model_loads_and_predicts():
    stored_model = {
        "format_version": 1,
        "kind": "kmeans",
        "k": 2,
        "metric": "euclidean",
        "scale": "standard",
        "missing": "mean",
        "columns": ["new", "spend"],
        "categories": {"new": ["true", None]},
        "fill_values": {"spend": 24},
        "features": ["new=true", "new=(blank)", "spend"],
        "scaling": [{"offset": 0, "factor": 3}] * 2 + [{"offset": 10, "factor": 0.5}],
        "centers": [[1, 0, 0], [0, 1, 20]],
        "sizes": [7, 3],
    }

    prediction = predict_in_request(stored_model, [[True, 8], [False, None]])

    assert (prediction["labels"], prediction["distances"]) == ([0, 1], pytest.approx([4, 13**0.5]))


def test_fast_path_uses_neither_numba_nor_polars(model):
    script = f"""
import polars
from numba.core.dispatcher import Dispatcher
from kmeansd.analyses.table.predictor import RequestPredictor, Settings
from kmeansd.schemas.models import ModelVersion, TableModel

Dispatcher.compile = polars.Series.__init__ = lambda *args, **_: exit("called with {{args}}")
version = ModelVersion(id="mdl_1", name="segments", version=1)
predictor = RequestPredictor(version, TableModel.model_validate({model!r}), Settings())
rows = [[1.5, "free", None], ["55", "new", "NA"]]
assert predictor.predict(rows * 5000).labels == [0, 1] * 5000
assert predictor.predict([dict(spend=1, plan=None, visits=2)]).labels == [0]
"""
    process = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, capture_output=True, check=False
    )

    assert process.returncode == 0, process.stderr.decode()
