"""`outliers`: which rows are excluded, and their effect on every kind."""

import io
import json

import numpy as np
import polars as pl
import pytest

from harness.in_process import run_job, run_job_with_artifacts
from harness.tables import ROOT, TEST_DATA, read_columns
from kmeansd.errors import InputError
from tests.reference import REFERENCE_DATASETS, run_on_reference_table

SCALES = ["none", "standard", "minmax", "robust"]
SPENDING = ["Fresh", "Milk", "Grocery", "Frozen", "Detergents_Paper", "Delicassen"]
NIGHTLY = {"k": 3, "scale": "standard", "save_as": "m", "continue_from": "m"}


def generate_groups(row_count=300, seed=0):
    rng = np.random.default_rng(seed)
    centers = np.array([[10.0, 10, 10], [20, 10, 20], [10, 20, 20]])
    return centers[np.arange(row_count) % 3] + rng.normal(size=(row_count, 3))


def find_outliers(content, **spec):
    return run_job(content, k=1, restarts=1, outliers="exclude", **spec)["outlier_rows"]


@pytest.mark.parametrize("seed", range(5))
def test_choose_k_excludes_one_mistyped_value(seed):
    content = (ROOT / "tests/data/cases/single_outlier.csv").read_bytes()
    result = run_job(content, kind="choose_k", seed=seed)

    assert (result["recommended"]["k"], result["outlier_rows"]) == (4, [0])
    assert "1 of 75 (row 1," in result["warnings"]["outliers_excluded"]
    assert None not in result["fit"]["labels"]


@pytest.mark.parametrize("seed", range(5))
def test_30_rows_far_from_300_000_are_named(seed):
    rng = np.random.default_rng(seed)
    table = rng.normal(size=(300_030, 4))
    rows = np.sort(rng.choice(len(table), 30, replace=False))
    table[rows] += 20

    assert find_outliers(table, seed=seed) == rows.tolist()


@pytest.mark.parametrize("name", REFERENCE_DATASETS)
def test_reference_tables_are_unaffected(name):
    excluded = run_on_reference_table(name, k=3, outliers="exclude")

    assert excluded["outlier_rows"] == []
    assert excluded == run_on_reference_table(name, k=3)


@pytest.mark.parametrize("scale", SCALES)
def test_real_tables_keep_extreme_members_and_small_clusters(scale):
    index = json.loads((TEST_DATA / "known_k/index.json").read_text())
    for entry in index:
        content = (TEST_DATA / "known_k" / entry["file"]).read_bytes()
        assert find_outliers(content, scale=scale) == [], entry["file"]
    spending = read_columns(TEST_DATA / "wholesale.csv", SPENDING)
    for columns in [spending, *spending.T[:, :, None]]:
        assert find_outliers(columns, scale=scale) == []


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_fit_equals_that_of_the_other_rows(scale, metric):
    table, rows = generate_groups(), [5, 100, 250]
    table[rows, [0, 1, 0]] = -1e20, -900, -99_999_999
    spec = {"k": 3, "scale": scale, "metric": metric, "stability": {"resamples": 3}}
    result = run_job(table, outliers="exclude", **spec)
    expected = run_job(np.delete(table, rows, axis=0), **spec)

    assert (result["outlier_rows"], result["cluster_weights"]) == (rows, None)
    assert result["scaling"] == expected["scaling"]
    assert sorted(result["centers"]) == sorted(expected["centers"])
    assert result["silhouette"]["average"] == pytest.approx(expected["silhouette"]["average"])
    assert sum(result["sizes"]) == len(table)


def test_scattered_errors_do_not_mask_one_another():
    table = generate_groups(900)
    table[:6, 0] = 120, 250, 500, 1000, 2000, 4000

    assert find_outliers(table) == list(range(6))


@pytest.mark.parametrize(("size", "is_cluster"), [(3, False), (12, True)])
def test_distant_group_is_a_cluster_unless_it_is_tiny(size, is_cluster):
    table = generate_groups(900)
    table[:size] += 500

    assert find_outliers(table) == ([] if is_cluster else list(range(size)))


@pytest.mark.parametrize("scale", SCALES)
def test_sparse_column_and_rare_category_are_not_outliers(scale):
    rng, table = np.random.default_rng(0), generate_groups(1500)
    amounts = np.where(rng.random(1500) < 0.03, rng.uniform(200, 5000, 1500), 0)
    frame = pl.DataFrame(table).with_columns(amount=amounts, plan=pl.Series(["b"] + ["a"] * 1499))

    assert find_outliers(frame.write_csv(), columns=frame.columns, scale=scale) == []


def test_weights_and_dropped_rows_keep_input_indices():
    table = np.column_stack([generate_groups(), np.full(300, 1000.0)])
    table[0, 1], table[1, [0, 3]] = np.nan, (1e6, 0)
    table[2, [1, 3]], table[3, 2] = (1e4, 50_000), 1e6

    # Row 1 has no weight, and row 2 has that of a cluster.
    assert find_outliers(table, weights="x4", missing="drop") == [3]


def test_length_is_irrelevant_to_unscaled_cosine():
    table = generate_groups()
    table[0] *= 1e6

    assert find_outliers(table, metric="cosine") == []


def test_log_transform_precedes_detection():
    table = np.exp(np.random.default_rng(0).normal(8, 1, size=(200, 2)))
    table[7, 0] = 1e6

    assert (find_outliers(table), find_outliers(table, transform="log")) == ([7], [])


def test_evaluate_and_mds_fit_the_other_rows():
    table, labels = generate_groups(), [0, 1, 2] * 100
    table[0, 0] = 1e6
    scores = run_job(table, kind="evaluate", labels=labels, outliers="exclude")
    embedding = run_job(table, kind="mds", outliers="exclude")

    groups = [table[start::3] for start in (3, 1, 2)]
    assert scores["within_ss"] == pytest.approx(sum(len(g) * g.var(axis=0).sum() for g in groups))
    singular_values = np.linalg.svd(table[1:] - table[1:].mean(axis=0), compute_uv=False)
    assert embedding["eigenvalues"] == pytest.approx(singular_values**2)
    assert scores["outlier_rows"] == embedding["outlier_rows"] == [0]
    assert None not in (scores["labels"][0], embedding["coordinates"][0])


@pytest.mark.parametrize("option", [{"outliers": "exclude"}, {"transform": "log"}])
def test_distance_matrix_rejects_row_options(option):
    with pytest.raises(InputError, match="is for points"):
        run_job([[0, 1.5], [1.5, 0]], kind="mds", input="distances", **option)


@pytest.mark.parametrize("kind", [{"k": 3}, {"kind": "mds"}])
def test_files_use_the_scaling_of_the_fit(kind):
    table = generate_groups()
    table[0, 0] = 1e6
    result, files = run_job_with_artifacts(table, scale="standard", outliers="exclude", **kind)

    assert b"1 outlier not drawn" in files["clusters.svg" if "k" in kind else "mds.svg"]()
    if "k" in kind:
        residuals = table - np.array(result["centers"])[result["labels"]]
        expected = np.linalg.norm(residuals / table[1:].std(axis=0, ddof=1), axis=1)
        rows = pl.read_csv(io.BytesIO(files["rows.csv"]()))
        np.testing.assert_allclose(rows["distance"], expected)


def test_nightly_refits_survive_one_corrupt_cell():
    model = run_job(generate_groups(), **NIGHTLY)["saved"]
    first_centers = model["centers"]
    for night in (1, 2, 3):
        table = generate_groups(seed=night)
        if night == 1:
            table[17, 1] = 99_999_999
        result = run_job(table, stored=model, publish_if={"max_moved_share": 0.05}, **NIGHTLY)
        model = result["saved"]

        assert result["outlier_rows"] == ([17] if night == 1 else [])
        np.testing.assert_allclose(model["centers"], first_centers, atol=0.6)
        assert max(model["radii"]) < 2


@pytest.mark.parametrize("has_radii", [True, False])
def test_rows_of_a_small_model_cluster_are_not_outliers(has_radii):
    table, spec = generate_groups(), NIGHTLY | {"k": 4, "scale": "none"}
    table[:2] += 300
    fit = run_job(table, k=4, save_as="m")
    distances = np.linalg.norm(table - np.array(fit["centers"])[fit["labels"]], axis=1)
    radii = [distances[np.array(fit["labels"]) == cluster].max() for cluster in range(4)]
    assert fit["saved"]["radii"] == pytest.approx(radii)

    table[2, 0] = -5000
    result = run_job(table, stored=fit["saved"] | ({} if has_radii else {"radii": None}), **spec)

    assert (find_outliers(table), result["outlier_rows"]) == ([0, 1, 2], [2])
    assert result["sizes"][3] == 2


@pytest.mark.parametrize("scale", ["none", "standard"])
@pytest.mark.parametrize("sentinel", [-999, 99_999_999])
def test_repeated_sentinel_takes_no_cluster_from_a_continued_model(sentinel, scale):
    spec, rows = NIGHTLY | {"scale": scale}, generate_groups()
    first = run_job(rows, **spec)
    rows[:9, 1] = sentinel

    result = run_job(rows, stored=first["saved"], **spec)

    assert result["outlier_rows"] == list(range(9))
    assert result["labels"][9:] == first["labels"][9:]


@pytest.mark.parametrize(("shift", "factor"), [(0, 1), (60, 1), (0, 1000)])
def test_distant_cluster_of_a_continued_model_stays_if_it_moves_or_units_change(shift, factor):
    spec, rows = NIGHTLY | {"k": 4, "scale": "none"}, generate_groups()
    rows[:9] += 500
    first = run_job(rows, **spec)
    rows[:9] += shift

    result = run_job(rows * factor, stored=first["saved"], **spec)

    assert (first["sizes"][3], result["outlier_rows"]) == (9, [])
