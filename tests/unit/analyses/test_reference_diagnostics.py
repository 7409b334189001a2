"""Diagnostics against R: to rounding error if deterministic, otherwise to Monte Carlo error."""

import numpy as np
import pytest

from harness.in_process import run_job
from harness.tables import TEST_DATA, read_columns
from kmeansd.engine.model_selection.gap_statistic import select_k_by_rule
from tests.oracles import is_same_partition, needs_test_data
from tests.reference import (
    REFERENCE_DATASETS,
    get_r_results,
    load_reference,
    run_on_reference_table,
)

pytestmark = needs_test_data
LARGER_DATASETS = [name for name in REFERENCE_DATASETS if name != "ten_points"]
RULES = {
    "firstSEmax": "first_se_max",
    "Tibs2001SEmax": "tibshirani",
    "globalSEmax": "global_se_max",
    "firstmax": "first_max",
    "globalmax": "global_max",
}


def compute_gap(name, restarts=25, **options):
    spec = {"restarts": restarts, "gap": options, "prediction_strength": False}
    return run_on_reference_table(name, kind="choose_k", **spec)["gap"]


def test_gap_matches_the_published_table():
    expected = get_r_results("sportsranks")["gap_published"]
    actual = compute_gap("sportsranks", power=1)

    assert actual["log_w"][:2] == pytest.approx([5.429866, 5.229886], abs=5e-7)
    assert actual["log_w"] == pytest.approx(expected["logW"], abs=0.01)
    assert actual["expected_log_w"] == pytest.approx(expected["E_logW"], abs=0.01)
    assert actual["standard_error"] == pytest.approx(expected["SE_sim"], rel=0.35)
    assert actual["k"] == 2


def test_row_permutation_gap_on_ranks_matches_r():
    expected = get_r_results("sportsranks")["gap_row_permutation"]

    actual = compute_gap(
        "sportsranks", 10, reference="row_permutation", rule="tibshirani", references=100
    )

    assert np.array(actual["expected_log_w"]) + np.log(2) == pytest.approx(
        expected["E_logSS"], abs=0.02
    )
    assert actual["k"] == 2


@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize(("kind", "r_name"), [("pca", "scaledPCA"), ("box", "original")])
@pytest.mark.parametrize("name", LARGER_DATASETS)
def test_expected_log_w_matches_r(name, kind, r_name, power):
    expected = get_r_results(name)["gap"][f"d{power}_{r_name}"]

    actual = compute_gap(name, reference=kind, power=power, references=expected["B"])

    tolerance = 0.01 + max(expected["SE_sim"]) / 2
    assert actual["expected_log_w"] == pytest.approx(expected["E_logW"], abs=tolerance)
    assert actual["log_w"][:3] == pytest.approx(expected["logW"][:3], abs=1e-9)


def test_gap_rules_match_r_on_every_case():
    cases = load_reference()["maxSE_cases"]
    for case in cases:
        for key, factor in (("maxSE", 1), ("maxSE_factor_2", 2)):
            actual = select_k_by_rule(np.array(case["f"]), factor * np.array(case["SE_f"]))
            assert actual == {RULES[rule]: k for rule, k in case[key].items()}
    assert len(cases) == 40


@pytest.mark.parametrize("name", LARGER_DATASETS)
def test_prediction_strength_matches_r(name):
    expected = get_r_results(name)["prediction_strength"]["starts_10"]

    result = run_on_reference_table(
        name, kind="choose_k", gap=False, prediction_strength={"splits": expected["M"]}
    )

    assert result["prediction_strength"]["mean"] == pytest.approx(expected["mean_pred"], abs=0.1)


@pytest.mark.parametrize("name", LARGER_DATASETS)
def test_jaccard_matches_r_for_equal_partitions(name):
    comparison_count = 0
    for k, expected in get_r_results(name)["bootstrap_jaccard"].items():
        labels = get_r_results(name)["fits"][k]["labels"]
        actual = run_on_reference_table(
            name, k=int(k), restarts=25, stability={"resamples": expected["B"]}
        )
        if expected["same_partition_as_fit"] and is_same_partition(actual["labels"], labels):
            r_label_by_label = dict(zip(actual["labels"], labels, strict=True))
            jaccard = [expected["mean"][r_label_by_label[label] - 1] for label in range(int(k))]
            assert actual["stability"]["jaccard"] == pytest.approx(jaccard, abs=0.1)
            comparison_count += 1
    assert comparison_count


@pytest.mark.parametrize("name", REFERENCE_DATASETS)
def test_mds_matches_r(name):
    expected, actual = get_r_results(name)["cmdscale"], run_on_reference_table(name, kind="mds")

    points = np.array(expected["points"])
    signs = np.sign((points * actual["coordinates"]).sum(axis=0))
    np.testing.assert_allclose(actual["coordinates"] * signs, points, atol=1e-9)
    assert actual["eigenvalues"] == pytest.approx(expected["eig"], rel=1e-9, abs=1e-9)
    assert actual["goodness_of_fit"] == pytest.approx(expected["GOF"], rel=1e-9)


@pytest.mark.parametrize("name", REFERENCE_DATASETS)
def test_evaluate_matches_r_on_its_labels(name):
    for expected in get_r_results(name)["fits"].values():
        actual = run_on_reference_table(name, kind="evaluate", labels=expected["labels"])

        indices, silhouette = np.array(actual["classes"]) - 1, expected["silhouette"]
        assert actual["cluster_ss"] == pytest.approx(
            np.array(expected["withinss"])[indices], rel=1e-9
        )
        assert actual["calinski_harabasz"] == pytest.approx(expected["calinski_harabasz"], rel=1e-9)
        assert actual["silhouette"]["widths"] == pytest.approx(silhouette["widths"], abs=1e-9)
        assert (indices[actual["silhouette"]["neighbors"]] + 1).tolist() == silhouette["neighbors"]


@pytest.mark.parametrize(
    ("name", "k"),
    [
        ("sportsranks", 2),
        ("faithful", 2),
        ("usarrests", 2),
        ("usarrests_scaled", 2),
        ("ruspini", 4),
    ],
)
def test_recommendation_is_independent_of_the_seed(name, k):
    assert {
        run_on_reference_table(name, kind="choose_k", seed=seed)["recommended"]["k"]
        for seed in range(12)
    } == {k}


def test_recommendation_finds_15_clusters_when_the_gap_rule_underestimates():
    table = read_columns(TEST_DATA / "benchmarks" / "s1.csv", "xy")

    result = run_job(table, kind="choose_k", k_max=20, gap={"references": 20})

    assert result["recommended"]["k"] == 15 > result["gap"]["k"]
    assert "disagree" in result["recommended"]["reason"]
