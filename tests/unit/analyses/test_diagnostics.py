"""Profiles, stability, `evaluate` and `mds`."""

import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform

from harness.in_process import run_job
from harness.tables import generate_mixture
from kmeansd.errors import InputError
from kmeansd.schemas.kinds.evaluate import EvaluateResult
from kmeansd.schemas.kinds.mds import MdsResult
from tests.oracles import compute_squared_distances


def test_profiles_report_the_shifted_columns_and_the_typical_row():
    table = np.random.default_rng(0).normal(size=(1000, 12))
    table[:600, 2] += 8
    table[900:, 7] -= 9

    result = run_job(table, k=3)

    profiles = result["profiles"]
    assert [profile["share"] for profile in profiles] == [0.6, 0.3, 0.1]
    signs = [
        [(feature["name"], np.sign(feature["z"])) for feature in profile["columns"]]
        for profile in profiles
    ]
    assert signs == [[("x3", 1), ("x8", 1)], [("x3", -1), ("x8", 1)], [("x8", -1), ("x3", -1)]]
    top_feature, column = profiles[2]["columns"][0], table[:, 7]
    assert top_feature["z"] == pytest.approx(
        (column[900:].mean() - column.mean()) / column.std(ddof=1)
    )
    assert (top_feature["mean"], top_feature["overall_mean"]) == pytest.approx(
        (column[900:].mean(), column.mean())
    )
    nearest = compute_squared_distances(table, result["centers"]).argmin(axis=0)
    assert [profile["typical_row"] for profile in profiles] == nearest.tolist()


def test_typical_row_is_an_input_row_index():
    (profile,) = run_job("name,x\na,NA\nb,1\nc,2\nd,3\n", k=1)["profiles"]

    assert (profile["typical_row"], profile["typical_id"], profile["columns"]) == (2, "c", [])


def test_stability_is_high_for_clusters_and_low_for_noise():
    noise = np.random.default_rng(0).normal(size=(200, 8))

    clustered = run_job(noise + np.repeat([[0], [9]], 100, axis=0), k=2, stability=True)[
        "stability"
    ]
    unclustered = run_job(noise, k=5, stability=True)["stability"]

    assert clustered == {"jaccard": [1, 1], "dissolved": [0, 0], "recovered": [100, 100]}
    assert max(unclustered["jaccard"]) < 0.7
    assert min(unclustered["dissolved"]) > 20


def test_cluster_absent_from_a_resample_has_jaccard_zero():
    stability = run_job([0] * 30 + [9], k=2, stability={"resamples": 400})["stability"]

    assert stability["jaccard"][0] == 1
    assert stability["jaccard"][1] == pytest.approx(1 - 1 / np.e, abs=0.07)


def test_stability_is_independent_of_thread_and_task_count():
    table, spec = generate_mixture(500, 3, 4, 1.0), {"k": 5, "stability": {"resamples": 6}}

    multi_task = run_job(table, threads=3, piece_seconds=1e-9, **spec)

    assert multi_task | {"pieces": 1} == run_job(table, threads=1, piece_seconds=1e9, **spec)


def run_evaluate(table, **spec):
    result = run_job(table, kind="evaluate", **spec)
    EvaluateResult.model_validate(result)
    return result


def test_evaluate_matches_closed_form_silhouette_widths():
    result = run_evaluate([0, 1, 10], labels=[0, 0, 1])

    assert result["silhouette"]["widths"] == pytest.approx([0.9, 8 / 9, 0])
    assert (result["within_ss"], result["adjusted_rand"]) == (0.5, None)


def test_evaluate_excludes_label_columns_from_the_features():
    content = "x,group,truth\n0,b,1\n9,a,1\n10,a,2\n11,a,2\n5,NA,2\n1,b,1\n"

    result = run_evaluate(content, labels="group", truth="truth")

    assert (result["columns"], result["classes"], result["sizes"]) == (["x"], ["a", "b"], [3, 2])
    assert (result["labels"], result["centers"]) == ([1, 0, 0, 0, None, 1], [[10], [0.5]])
    assert result["warnings"].keys() == {"rows_dropped"}
    # Of 10 pairs, 4 are together in each partition and 2 in both.
    assert result["adjusted_rand"] == pytest.approx((2 - 1.6) / (4 - 1.6))
    entropy = -(0.6 * np.log(0.6) + 0.4 * np.log(0.4))
    mutual_information = 0.8 * np.log(0.4 / 0.24) + 0.2 * np.log(0.2 / 0.36)
    assert result["normalized_mutual_information"] == pytest.approx(mutual_information / entropy)


def test_evaluate_preserves_label_types():
    result = run_evaluate(np.arange(6), labels=[True, 1, "1", -1, 2.5, 1])

    assert [repr(label) for label in result["classes"]] == ["1", "True", "'1'", "-1", "2.5"]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"labels": [0, 1]}, "2 entries for 3 rows"),
        ({"labels": "x1", "truth": "x9"}, "no column 'x9'"),
        ({"labels": "x1", "columns": ["x1"]}, "is used as 'labels'"),
        ({"labels": [None] * 3}, "No row has both"),
    ],
)
def test_evaluate_rejects_invalid_labels(spec, message):
    with pytest.raises(InputError, match=message):
        run_evaluate(np.eye(3), **spec)


def run_mds(table, **spec):
    result = run_job(table, kind="mds", **spec)
    MdsResult.model_validate(result)
    return result


@pytest.mark.parametrize("shape", [(40, 3), (4, 9)])
def test_mds_of_points_and_of_distances_agree_and_preserve_distances(shape):
    table = generate_mixture(*shape, 2, 1.0).astype(float)

    points = run_mds(table, dimensions=5)
    distances = run_mds(squareform(pdist(table)), input="distances", dimensions=5)

    for result in (points, distances):
        assert (result["dimensions"], result["goodness_of_fit"]) == (3, pytest.approx([1, 1]))
        assert result["warnings"].keys() == {"fewer_dimensions"}
        np.testing.assert_allclose(pdist(result["coordinates"]), pdist(table))
    assert points["eigenvalues"][:3] == pytest.approx(distances["eigenvalues"][:3])


def test_mds_with_repeated_eigenvalues_preserves_distances():
    cube = np.indices((4, 4, 4)).reshape(3, -1).T

    result = run_job(squareform(pdist(cube)), kind="mds", input="distances", dimensions=5)

    assert result["eigenvalues"] == pytest.approx([80] * 3 + [0] * 61)
    assert pdist(result["coordinates"]) == pytest.approx(pdist(cube))


@pytest.mark.parametrize(
    ("matrix", "eigenvalues"),
    [([[0]], [0]), ([[0, 0], [0, 0]], [0, 0]), ([[0, 2], [2, 0]], [2, 0])],
)
def test_mds_accepts_one_and_two_row_distance_matrices(matrix, eigenvalues):
    result = run_job(matrix, kind="mds", input="distances")

    assert result["eigenvalues"] == pytest.approx(eigenvalues)
    assert result["dimensions"] == np.count_nonzero(eigenvalues)


def test_non_euclidean_distances_give_one_axis_and_a_warning():
    result = run_mds(",a,b,c\na,0,1,3\nb,1,0,1\nc,3,1,0\n", input="distances")

    assert np.abs(result["coordinates"]).ravel() == pytest.approx([1.5, 0, 1.5], abs=1e-9)
    assert result["eigenvalues"] == pytest.approx([4.5, 0, -5 / 6])
    assert result["goodness_of_fit"] == pytest.approx([4.5 / (4.5 + 5 / 6), 1])
    assert result["ids"] == ["a", "b", "c"]
    assert "negative_eigenvalues" in result["warnings"]


@pytest.mark.parametrize(
    ("matrix", "spec", "message"),
    [
        ([[0, 1, 2], [1, 0, 3]], {}, "square"),
        ([[0, 1], [2, 0]], {}, "mirror"),
        ([[1, 2], [2, 1]], {}, "itself"),
        ([[0, -1], [-1, 0]], {}, "negative"),
        ([[0, np.nan, 1], [1, 0, 1], [1, 1, 0]], {}, "missing values"),
        ([[0, 1], [1, 0]], {"scale": "standard"}, "'scale'"),
    ],
)
def test_invalid_distance_matrix_is_rejected(matrix, spec, message):
    with pytest.raises(InputError, match=message):
        run_mds(matrix, input="distances", **spec)


def test_mds_of_points_uses_memory_linear_in_the_row_count():
    table = generate_mixture(50_000, 3, 2, 1.0)

    tracemalloc.start()
    result = run_job(table, kind="mds")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert len(result["coordinates"]) == 50_000
    assert peak < 1000 * 50_000
