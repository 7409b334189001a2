"""`exclude_columns`, `categorical_columns`, `profile_columns` and list columns."""

import json

import numpy as np
import pandas as pd
import pytest

from harness.in_process import load_source, run_job
from kmeansd.errors import InputError, ModelMismatchError
from kmeansd.local import run_locally
from kmeansd.schemas.validation import parse_spec
from kmeansd.settings import Settings

CUSTOMERS = (
    "name,spend,visits,zone,plan,age\n"
    "A,1.5,2,1,free,20\nB,2.5,1,1,free,\nC,3.5,4,2,paid,31\n"
    "D,50.5,8,3,paid,64\nE,60.5,10,3,,58\n"
)
VECTORS = json.dumps([{"size": 0.5 + i, "vector": [i * 2.5, -i, i % 2]} for i in range(6)])


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        (CUSTOMERS, {"exclude_columns": ["zone", "age"]}, ["spend", "visits"]),
        (CUSTOMERS, {"exclude_columns": []}, ["spend", "visits", "zone", "age"]),
        (CUSTOMERS, {"profile_columns": ["age", "plan"]}, ["spend", "visits", "zone"]),
        (
            CUSTOMERS,
            {"categorical_columns": ["plan", "zone"], "exclude_columns": ["age", "visits"]},
            ["spend", "zone=1", "zone=2", "zone=3", "plan=free", "plan=paid", "plan=(blank)"],
        ),
        (
            CUSTOMERS,
            {"categorical_columns": ["zone"], "profile_columns": ["zone"]},
            ["spend", "visits", "age"],
        ),
        (VECTORS, {"columns": ["vector"]}, ["vector.1", "vector.2", "vector.3"]),
        (VECTORS, {"exclude_columns": ["vector"]}, ["size"]),
        (VECTORS, {"profile_columns": ["vector"]}, ["size"]),
        (
            VECTORS,
            {"columns": ["vector"], "exclude_columns": ["vector.2"]},
            ["vector.1", "vector.3"],
        ),
        ("v,v.1\n1.5,2\n2,1\n9,9\n", {"columns": ["v"]}, ["v"]),
    ],
)
def test_options_select_features_and_the_resolved_spec_is_resubmittable(content, options, expected):
    source = load_source(content)

    def run_spec(body):
        return run_locally(parse_spec(body), source, None, Settings()).completed_job

    first = run_spec({"kind": "kmeans", "k": 2, **options})
    second = run_spec(first.spec.model_dump(mode="json"))

    assert first.result.features == second.result.features == expected
    assert second.spec == first.spec
    assert list(second.result.labels) == list(first.result.labels)


@pytest.mark.parametrize(
    ("options", "pointer", "message"),
    [
        ({"exclude_columns": ["spent"]}, "/exclude_columns/0", "Did you mean 'spend'"),
        ({"profile_columns": ["age", "age"]}, "/profile_columns", "repeats 'age'"),
        ({"columns": ["age"], "exclude_columns": ["age"]}, "/exclude_columns", "both list 'age'"),
        ({"columns": ["age"], "profile_columns": ["age"]}, "/profile_columns", "both list 'age'"),
        ({"columns": ["age"], "categorical_columns": ["zone"]}, "/categorical_columns", "Add"),
        ({"weights": "zone", "categorical_columns": ["zone"]}, "/categorical_columns", "weights"),
        ({"kind": "mds", "profile_columns": ["age"]}, "/profile_columns", "'mds' has none"),
    ],
)
def test_contradictory_options_are_rejected(options, pointer, message):
    with pytest.raises(InputError, match=message) as raised:
        run_job(CUSTOMERS, **({} if "kind" in options else {"k": 2}), **options)

    assert raised.value.faults[0].pointer == pointer


def test_excluding_every_feature_names_the_option():
    with pytest.raises(InputError, match="'exclude_columns'"):
        run_job(CUSTOMERS, k=2, exclude_columns=["spend", "visits", "zone", "age"])


def test_excluded_and_profiled_columns_are_not_reported_as_left_out():
    assert "columns_left_out" not in run_job(CUSTOMERS, k=2, exclude_columns=["plan"])["warnings"]
    assert "columns_left_out" not in run_job(CUSTOMERS, k=2, profile_columns=["plan"])["warnings"]
    assert "'plan'" in run_job(CUSTOMERS, k=2)["warnings"]["columns_left_out"]


def test_feature_cache_distinguishes_categorical_columns():
    source = load_source(CUSTOMERS)
    body = {"kind": "kmeans", "k": 2, "columns": ["zone"], "scale": "standard"}

    features = [
        run_locally(
            parse_spec(body | extra), source, None, Settings()
        ).completed_job.result.features
        for extra in ({}, {"categorical_columns": ["zone"]})
    ]

    assert features == [["zone"], ["zone=1", "zone=2", "zone=3"]]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["0", "1", "2", "3+", "1", "3+"], ["0", "1", "2", "3+"]),
        (["1", "1.0", "2.50", "2.5", "", "-0"], ["0", "1", "2.5", None]),
        (["41001", "41002B", "41003", "41001", "41003", "41001"], ["41001", "41002B", "41003"]),
        ([str(2**60 + i % 2) for i in range(6)], [str(2**60), str(2**60 + 1)]),
    ],
)
def test_numeric_codes_are_categories_in_fit_and_prediction(cells, expected):
    lines = [f"{index * 1.5},{cell}\n" for index, cell in enumerate(cells)]

    fit = run_job("spend,code\n" + "".join(lines), k=2, categorical_columns=["code"], save_as="m")

    assert fit["categories"] == {"code": expected}
    for line, label in zip(lines, fit["labels"], strict=True):
        result = run_job("spend,code\n" + line, stored=fit["saved"], kind="predict", model="m")
        assert (result["labels"], result["warnings"]) == ([label], {})


def test_continued_fit_names_categorical_columns_as_the_remedy():
    model = run_job(CUSTOMERS, k=2, categorical_columns=["zone"], save_as="m")["saved"]
    spec = {"stored": model, "k": 2, "continue_from": "m"}

    with pytest.raises(ModelMismatchError, match=r"'zone'.*'categorical_columns'"):
        run_job(CUSTOMERS, **spec)
    assert run_job(CUSTOMERS, categorical_columns=["zone"], **spec)["changes"]["moved_share"] == 0


@pytest.mark.parametrize("kind", ["kmeans", "choose_k", "evaluate"])
def test_profile_columns_match_pandas_on_repeated_rows(kind):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "spend": np.repeat([0, 50, 100], 30) + rng.normal(size=90),
            "age": rng.normal(40, 9, 90).round(1),
            "plan": rng.choice(["free", "paid", "trial"], 90),
            "count": rng.integers(0, 4, 90),
        }
    )
    frame.loc[::7, "age"], frame.loc[5, "spend"] = np.nan, np.nan
    options = {
        "kmeans": {"k": 3},
        "choose_k": {"k_max": 4, "gap": False, "prediction_strength": False},
        "evaluate": {"labels": [row // 30 for row in range(90)]},
    }[kind]

    result = run_job(
        frame.to_csv(index=False),
        kind=kind,
        weights="count",
        profile_columns=["age", "plan"],
        **options,
    )

    fit = result.get("fit", result)
    assert fit["features"] == ["spend"]
    rows = frame.assign(label=fit["labels"]).loc[frame.index.repeat(frame["count"])]
    rows = rows.dropna(subset="label")
    values = pd.get_dummies(rows[["age", "plan"]], prefix_sep="=", dtype=float)
    for label, profile in enumerate(fit["profiles"]):
        means = values[(rows["label"] == label).to_numpy()].mean()
        entries = {entry["name"]: entry for entry in profile["profile_columns"]}
        assert entries.keys() == set(means.index[means > 0])
        for name, entry in entries.items():
            overall = values[name].mean()
            expected = [means[name], overall, (means[name] - overall) / values[name].std()]
            assert [entry["mean"], entry["overall_mean"], entry["z"]] == pytest.approx(expected)


def test_profile_lists_the_ten_most_frequent_categories_and_omits_empty_columns():
    cities = [f"city {letter}" for letter in "abcdefghijkl"] + ["city l"] * 3
    rows = [{"x": 0.5, "city": city, "age": None} for city in cities]
    rows.append({"x": 9.5, "city": "city a", "age": 30})

    large, small = run_job(json.dumps(rows), k=2, profile_columns=["age", "city"])["profiles"]

    assert len(large["profile_columns"]) == 10
    assert large["profile_columns"][0]["name"] == "city=city l"
    assert [entry["name"] for entry in small["profile_columns"]] == ["age", "city=city a"]
