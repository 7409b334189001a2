"""Fits against R, and against the best known objectives of public benchmark datasets."""

import json

import numpy as np
import pytest

from harness.in_process import run_job
from harness.tables import TEST_DATA, compute_objective, read_columns
from tests.oracles import is_same_partition, needs_test_data
from tests.reference import (
    REFERENCE_DATASETS,
    get_r_results,
    load_reference,
    run_on_reference_table,
)

pytestmark = needs_test_data


def test_every_reference_dataset_is_covered():
    assert set(load_reference()["datasets"]) == set(REFERENCE_DATASETS)


@pytest.mark.parametrize("k", range(2, 6))
@pytest.mark.parametrize("name", REFERENCE_DATASETS)
def test_default_within_ss_is_within_a_thousandth_of_r(name, k):
    objectives = [run_on_reference_table(name, k=k, seed=seed)["within_ss"] for seed in range(10)]

    assert max(objectives) <= 1.001 * get_r_results(name)["tot_withinss"][k - 1]


@pytest.mark.parametrize("k", range(2, 6))
@pytest.mark.parametrize("name", REFERENCE_DATASETS)
def test_best_effort_matches_the_partition_and_statistics_of_r(name, k):
    expected = get_r_results(name)["fits"][str(k)]
    actual = run_on_reference_table(name, k=k, effort="best")

    assert actual["within_ss"] == pytest.approx(expected["tot_withinss"], rel=1e-12)
    assert actual["total_ss"] == pytest.approx(get_r_results(name)["totss"], rel=1e-12)
    assert actual["between_ss"] == pytest.approx(expected["betweenss"], rel=1e-12)
    assert actual["calinski_harabasz"] == pytest.approx(expected["calinski_harabasz"], rel=1e-12)
    assert is_same_partition(actual["labels"], expected["labels"])
    r_label_by_label = dict(zip(actual["labels"], expected["labels"], strict=True))
    cluster_ss = [expected["withinss"][r_label_by_label[label] - 1] for label in range(k)]
    assert actual["cluster_ss"] == pytest.approx(cluster_ss, rel=1e-12)
    assert actual["silhouette"]["widths"] == pytest.approx(
        expected["silhouette"]["widths"], abs=1e-12
    )


@pytest.mark.parametrize(
    ("effort", "mean_limit", "max_limit"), [("balanced", 0.01, 0.03), ("best", 0.001, 0.005)]
)
def test_objectives_are_close_to_the_best_known(effort, mean_limit, max_limit):
    directory, excess = TEST_DATA / "benchmarks", []
    for dataset in json.loads((directory / "best_known.json").read_text()).values():
        table = read_columns(directory / dataset["file"], dataset["columns"])
        for case in dataset["cases"]:
            labels = run_job(table, k=case["k"], effort=effort, silhouette=False)["labels"]
            excess.append(compute_objective(table, labels) / case["objective"] - 1)

    assert np.mean(excess) < mean_limit
    assert max(excess) < max_limit
