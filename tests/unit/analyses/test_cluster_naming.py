"""Cluster names: generated, given in a spec, inherited, and returned by predictions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter

from harness.in_process import run_job
from harness.tables import EXAMPLES
from kmeansd.analyses.table.cluster_naming import generate_cluster_names
from kmeansd.errors import InvalidRequestError
from kmeansd.schemas.cluster_names import ClusterNames
from kmeansd.schemas.partitions import Profile, ProfileFeature

IRIS = (EXAMPLES / "iris.csv").read_bytes()
# Three rows near 10, and two near 0.
ROWS = "spend\n0\n1\n10\n11\n12\n"


def build_profile(*features):
    """Return a profile of `features`, each a (column, z) pair with a mean of 100 z."""
    columns = [
        ProfileFeature(name=name, column=name, categorical=False, mean=100 * z, overall_mean=0, z=z)
        for name, z in features
    ]
    return Profile(share=0.5, columns=columns, typical_row=0, typical_id=None)


@pytest.mark.parametrize(
    ("clusters", "expected"),
    [
        ([[("a", 1)]], ["All rows"]),
        ([[("a", 1), ("b", 0.9)], [("a", -1), ("b", 0.9)]], ["High a and b", "Low a, high b"]),
        ([[("a", 3), ("b", 0.4)], []], ["Very high a", "Near average"]),
        ([[("a", 1), ("b", 0.3)], [("a", 1), ("b", -0.3)]], ["High a and b", "High a, low b"]),
        (
            [[("a", 1), ("b", 0.8), ("c", 0.5)], [("b", 1), ("a", 0.8), ("c", -0.5)]],
            ["High a and b and c", "High b and a, low c"],
        ),
        ([[("a", 1)], [("a", 1.5)], [("a", -1)]], ["a near 100", "a near 150", "Low a"]),
        ([[], [], [("a", 1)]], ["Near average #0", "Near average #1", "High a"]),
    ],
)
def test_names_have_only_the_detail_that_distinguishes_them(clusters, expected):
    assert generate_cluster_names([build_profile(*features) for features in clusters]) == expected


FEATURES = st.tuples(st.text(max_size=120) | st.just("a #0"), st.sampled_from([-3, -1, 1, 1e300]))


@given(st.lists(st.lists(FEATURES, max_size=4), min_size=1, max_size=6))
def test_generated_names_are_valid_in_a_model(clusters):
    names = generate_cluster_names([build_profile(*features) for features in clusters])

    assert len(TypeAdapter(ClusterNames).validate_python(names)) == len(clusters)


def test_categorical_clusters_are_named_by_their_category():
    result = run_job(IRIS, k=3, columns=["Species"])

    assert result["cluster_names"][result["labels"][0]] == "Species: setosa"


def test_dates_are_early_or_late():
    table = "joined\n2020-01-01\n2020-01-05\n2020-01-09\n2024-06-01\n2024-06-03\n"

    assert run_job(table, k=2, columns=["joined"])["cluster_names"] == [
        "Early joined",
        "Late joined",
    ]


@pytest.mark.parametrize("effort", ["balanced", "best"])
def test_names_follow_the_given_centers(effort):
    spec = {"k": 2, "init": [[0], [10]], "effort": effort, "save_as": "m"}

    result = run_job(ROWS, **spec, cluster_names=["Small", "Big"])

    assert (result["labels"], result["cluster_names"]) == ([0, 0, 1, 1, 1], ["Small", "Big"])
    assert result["saved"]["cluster_names"] == ["Small", "Big"]


def test_refit_and_prediction_keep_the_names_of_the_model():
    model = run_job(ROWS, k=2, save_as="m")["saved"] | {"cluster_names": ["=Big", "<b>Small"]}
    spec = {"k": 2, "continue_from": "m", "stored": model}

    refit = run_job(ROWS + "0\n1\n2\n", **spec, save_as="m")
    prediction = run_job("spend\n0\n", kind="predict", model="m", stored=refit["saved"])

    assert refit["cluster_names"] == prediction["cluster_names"] == ["=Big", "<b>Small"]
    assert prediction["labels"] == [1]
    assert run_job(ROWS, **spec, cluster_names=["A", "B"])["cluster_names"] == ["A", "B"]


def test_model_without_names_predicts_numbered_names_and_a_refit_generates_them():
    model = run_job(ROWS, k=2, save_as="m")["saved"]
    del model["cluster_names"]

    prediction = run_job(ROWS, kind="predict", model="m", stored=model)
    refit = run_job(ROWS, k=2, continue_from="m", stored=model)

    assert prediction["cluster_names"] == ["Cluster 0", "Cluster 1"]
    assert refit["cluster_names"] == ["High spend", "Low spend"]


def test_choose_k_names_and_saves_the_clusters_of_its_fit():
    rows = np.random.default_rng(0).normal(size=(40, 1)) + np.repeat([[0], [30]], [25, 15], axis=0)

    result = run_job(rows, kind="choose_k", k_max=3, gap={"references": 5}, save_as="m")

    assert result["fit"]["cluster_names"] == ["Low x1", "High x1"]
    assert result["saved"]["cluster_names"] == ["Low x1", "High x1"]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"init": "random"}, "needs 'continue_from' or centers"),
        ({"init": "random", "continue_from": "m", "save_as": "m"}, "does not exist yet"),
        ({"cluster_names": ["A"]}, "1 names, and k is 2"),
        ({"cluster_names": []}, "0 names, and k is 2"),
        ({"cluster_names": ["A", "A"]}, "distinct"),
        ({"cluster_names": ["A", " "]}, "non-blank"),
        ({"cluster_names": ["A", "B\n"]}, "control characters"),
        ({"cluster_names": ["A", "B" * 101]}, "up to 100"),
    ],
)
def test_invalid_names_are_rejected(spec, message):
    with pytest.raises(InvalidRequestError, match=message):
        run_job(ROWS, **{"k": 2, "init": [[0], [10]], "cluster_names": ["A", "B"]} | spec)
