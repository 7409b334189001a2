"""Categorical columns, on synthetic tables and the raw Palmer penguins export."""

import json
import tracemalloc

import numpy as np
import polars as pl
import pytest
from sklearn.cluster import KMeans

from harness.in_process import run_job, run_job_with_artifacts
from harness.tables import EXAMPLES, compute_objective
from kmeansd.errors import InputError, LimitExceededError

PENGUINS = (EXAMPLES / "penguins_raw.csv").read_bytes()
BODY_COLUMNS = ["Culmen Length (mm)", "Culmen Depth (mm)", "Flipper Length (mm)", "Body Mass (g)"]
FRAME = pl.read_csv(PENGUINS, null_values="NA", infer_schema_length=None)


def compute_z_scores(table):
    return (table - table.mean(axis=0)) / table.std(axis=0, ddof=1)


def test_raw_penguins_warn_about_each_default():
    warnings = run_job(PENGUINS, k=3)["warnings"]

    assert all(name in warnings["columns_left_out"] for name in ("Island", "Sex", "Date Egg"))
    assert all(name in warnings["partial_rows"] for name in (*BODY_COLUMNS, "Delta 15 N (o/oo)"))
    assert "'Body Mass (g)'" in warnings["column_dominates"]


def test_penguin_measurements_fit_as_well_as_scikit_learn():
    result = run_job(PENGUINS, k=3, columns=BODY_COLUMNS, scale="standard")

    table = compute_z_scores(FRAME[BODY_COLUMNS].drop_nulls().to_numpy())
    labels = [label for label in result["labels"] if label is not None]
    assert [row for row, label in enumerate(result["labels"]) if label is None] == [3, 271]
    assert result["within_ss"] == pytest.approx(compute_objective(table, labels))
    assert result["within_ss"] <= KMeans(3, n_init=10, random_state=0).fit(table).inertia_ + 1e-9


def test_categorical_fit_labels_all_rows_and_profiles_name_categories():
    result, files = run_job_with_artifacts(PENGUINS, k=3, columns=[*BODY_COLUMNS, "Island", "Sex"])

    assert None not in result["labels"]
    assert result["categories"] == {
        "Island": ["Biscoe", "Dream", "Torgersen"],
        "Sex": ["FEMALE", "MALE", None],
    }
    feature_names = {
        feature["name"] for profile in result["profiles"] for feature in profile["columns"]
    }
    assert {"Island=Biscoe", "Island=Dream"} <= feature_names
    assert b"Island=Biscoe" in files["profiles.svg"]()


def test_categorical_column_is_one_hot_encoded_with_unit_variance():
    result = run_job(PENGUINS, k=4, columns=["Sex", BODY_COLUMNS[3], "Island"], missing="mean")

    def encode_one_hot(name):
        return FRAME[name].fill_null("~").to_dummies().to_numpy().astype(float)

    mass = FRAME[BODY_COLUMNS[3]].cast(float).fill_null(strategy="mean").to_numpy()[:, None]
    blocks, labels = (
        [encode_one_hot("Sex"), mass, encode_one_hot("Island")],
        np.array(result["labels"]),
    )
    table = np.hstack([block / np.sqrt(block.var(axis=0, ddof=1).sum()) for block in blocks])
    assert result["features"][1:5] == ["Sex=MALE", "Sex=(blank)", BODY_COLUMNS[3], "Island=Biscoe"]
    assert result["total_ss"] == pytest.approx(3 * 343)
    assert result["within_ss"] == pytest.approx(compute_objective(table, labels))
    expected_centers = [np.hstack(blocks)[labels == cluster].mean(axis=0) for cluster in range(4)]
    np.testing.assert_allclose(result["centers"], expected_centers, atol=1e-12)


def test_categories_are_normalized_and_missing_is_a_category():
    content = "x,plan,new\n1,gold,TRUE\n2, gold ,true\n3,NA,False\n4,,false\n5,Gold,\n"

    for missing in ("mean", "drop", "error"):
        result = run_job(content, k=2, columns=["x", "plan", "new"], missing=missing)

        assert result["categories"] == {
            "plan": ["Gold", "NA", "gold", None],
            "new": ["false", "true", None],
        }
        assert None not in result["labels"]


def test_categorical_only_table_is_clustered_and_constant_column_has_no_effect():
    content = "plan,country\n" + "a,UK\n" * 3 + "b,UK\n" * 2 + "NA,NA\n"

    result = run_job(content, k=2, columns=["plan", "country"])

    assert result["labels"] == [0, 0, 0, 1, 1, None]
    assert (result["centers"], result["total_ss"]) == ([[1, 0, 1], [0, 1, 1]], pytest.approx(4))


def test_initial_centers_have_one_entry_per_category():
    spec = {"k": 2, "columns": ["x", "plan"]}
    content = "x,plan\n1,a\n2,a\n1,b\n2,b\n"

    assert run_job(content, init=[[1.5, 1, 0], [1.5, 0, 1]], **spec)["labels"] == [0, 0, 1, 1]
    with pytest.raises(InputError, match="'x', 'plan=a', 'plan=b'"):
        run_job(content, init=[[1, 0], [2, 1]], **spec)


def test_gap_reference_permutes_categories_so_independent_ones_give_no_gap():
    rng = np.random.default_rng(0)
    rows = [{"x": rng.random(), "y": rng.random(), "c": "abc"[n % 3]} for n in range(600)]
    spec = {"kind": "choose_k", "columns": ["x", "c", "y"], "prediction_strength": False}

    for reference in ("box", "column_permutation"):
        result = run_job(json.dumps(rows), gap={"references": 5, "reference": reference}, **spec)

        assert np.abs(result["gap"]["gap"]).max() < 0.08
    with pytest.raises(InputError, match="would mix categories with numbers"):
        run_job(json.dumps(rows), gap={"reference": "row_permutation"}, **spec)


@pytest.mark.parametrize(
    ("row_count", "category_count", "message"),
    [(20_000, 20_000, "20,000 distinct values"), (40_000, 1000, "KMEANSD_WORKER_MEMORY_BYTES")],
)
def test_category_limits_apply_before_allocation(row_count, category_count, message, monkeypatch):
    monkeypatch.setenv("KMEANSD_WORKER_MEMORY_BYTES", str(10**9))
    content = "x,street\n" + "".join(f"{row},s{row % category_count}\n" for row in range(row_count))

    tracemalloc.start()
    with pytest.raises(LimitExceededError, match=message):
        run_job(content, k=2, columns=["x", "street"])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert peak < 100e6


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"k": 2, "columns": ["Date Egg"], "weights": "Sex"}, "Weights must be numeric"),
        ({"kind": "mds", "input": "distances", "columns": ["Sex"]}, "Distances are numbers"),
    ],
)
def test_unsupported_column_type_is_rejected(spec, message):
    with pytest.raises(InputError, match=message):
        run_job(PENGUINS, **spec)
