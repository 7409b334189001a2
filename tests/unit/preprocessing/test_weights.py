"""`weights`: a weight of 3 equals three copies of the row, and a weight of 0 has no effect."""

import io
import json

import numpy as np
import polars as pl
import pytest
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

from harness.in_process import run_job, run_job_with_artifacts
from harness.tables import generate_mixture
from kmeansd.engine.metrics.silhouette import compute_silhouette
from kmeansd.engine.runtime.thread_pool import ThreadPool
from kmeansd.errors import InputError

RNG = np.random.default_rng(0)
TABLE = generate_mixture(90, 3, 3, 6.0, seed=1).astype(float)
WEIGHTS = RNG.integers(1, 6, 90)
STATISTIC_KEYS = ["within_ss", "between_ss", "total_ss", "calinski_harabasz", "davies_bouldin"]
FAST_CHOOSE_K = {"kind": "choose_k", "k_max": 5, "gap": {"references": 8}}
OPTIONS = [
    {},
    {"scale": "standard"},
    {"scale": "minmax"},
    {"scale": "robust"},
    {"metric": "cosine"},
    {"metric": "cosine", "scale": "standard"},
    {"columns": ["a", "b", "c", "plan"]},
]


def build_customer_rows(weights, table=TABLE):
    """Return rows of `table` and `weights`, with missing values and a categorical column."""
    return [
        {"a": a, "b": None if row % 11 == 0 else b, "c": c, "plan": "xyz"[row % 7 % 3], "w": w}
        for row, ((a, b, c), w) in enumerate(zip(table.tolist(), weights.tolist(), strict=True))
    ]


def expand_to_json(rows):
    return json.dumps([row | {"w": None} for row in rows for _ in range(row["w"])])


def run_weighted_job(table, weights, **spec):
    return run_job(np.column_stack([weights, table]), weights="x1", **spec)


def get_sorted_by_center(result, key):
    """Sort by center, because labels are ordered by row count, which repetition changes."""
    values = result["silhouette"][key] if key == "by_cluster" else result[key]
    return np.array(values)[np.argsort([center[0] for center in result["centers"]])]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_weighted_fit_equals_fit_on_repeated_rows(options):
    rows, spec = build_customer_rows(WEIGHTS), {"k": 3, "columns": ["a", "b", "c"], **options}

    result = run_job(json.dumps(rows), weights="w", **spec)
    expected = run_job(expand_to_json(rows), **spec)

    assert result["scaling"] == [pytest.approx(item) for item in expected["scaling"]]
    assert [result[key] for key in STATISTIC_KEYS] == pytest.approx(
        [expected[key] for key in STATISTIC_KEYS]
    )
    for key in ("centers", "cluster_ss", "by_cluster"):
        values = get_sorted_by_center(result, key)
        np.testing.assert_allclose(values, get_sorted_by_center(expected, key), atol=1e-9)
    widths = np.repeat(result["silhouette"]["widths"], WEIGHTS)
    np.testing.assert_allclose(widths, expected["silhouette"]["widths"], atol=1e-9)
    assert result["silhouette"]["average"] == pytest.approx(expected["silhouette"]["average"])
    cluster_weights = get_sorted_by_center(result, "cluster_weights")
    assert cluster_weights.tolist() == get_sorted_by_center(expected, "sizes").tolist()
    assert result["sizes"] == np.bincount(result["labels"]).tolist()
    profiles = [get_sorted_by_center(fit, "profiles") for fit in (result, expected)]
    for profile, expected_profile in zip(*profiles, strict=True):
        assert profile["share"] == pytest.approx(expected_profile["share"])
        assert profile["columns"] == [
            pytest.approx(column) for column in expected_profile["columns"]
        ]


def test_weighted_evaluate_and_mds_equal_those_on_repeated_rows():
    rows = [row | {"assigned": row["a"] > 0} for row in build_customer_rows(WEIGHTS)]
    spec = {"kind": "evaluate", "labels": "assigned", "truth": "plan", "columns": ["a", "b", "c"]}
    label_pair = [
        [row[key] for row in json.loads(expand_to_json(rows))] for key in ("assigned", "plan")
    ]

    result = run_job(json.dumps(rows), weights="w", **spec)
    expected = run_job(expand_to_json(rows), **spec)
    mds = run_job(json.dumps(rows), kind="mds", weights="w")

    assert [result[key] for key in STATISTIC_KEYS] == pytest.approx(
        [expected[key] for key in STATISTIC_KEYS]
    )
    assert result["adjusted_rand"] == pytest.approx(adjusted_rand_score(*label_pair))
    mutual_information = normalized_mutual_info_score(*label_pair)
    assert result["normalized_mutual_information"] == pytest.approx(mutual_information)
    expected_mds = run_job(expand_to_json(rows), kind="mds")
    np.testing.assert_allclose(mds["eigenvalues"], expected_mds["eigenvalues"])
    np.testing.assert_allclose(
        np.repeat(mds["coordinates"], WEIGHTS, 0), expected_mds["coordinates"]
    )


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_zero_weight_row_is_labeled_and_does_not_affect_the_fit(options):
    rows = build_customer_rows(WEIGHTS)
    outliers = [{"a": 900.0 * n, "b": None, "c": -50.0, "plan": "odd", "w": 0} for n in (1, -1)]
    spec = {"k": 3, "weights": "w", "stability": {"resamples": 3}, **options}

    result, files = run_job_with_artifacts(json.dumps([outliers[0], *rows, outliers[1]]), **spec)

    expected = run_job(json.dumps(rows), **spec)
    for key in [*STATISTIC_KEYS, "scaling", "features"]:
        assert result[key] == expected[key]
    for key in ("centers", "by_cluster", "cluster_weights"):
        np.testing.assert_allclose(
            get_sorted_by_center(result, key), get_sorted_by_center(expected, key)
        )
    assert sorted(result["stability"]["jaccard"]) == sorted(expected["stability"]["jaccard"])
    assert result["sizes"] == np.bincount(result["labels"]).tolist()
    assert result["sizes"] == sorted(result["sizes"], reverse=True)
    assert all(0 < profile["typical_row"] <= 90 for profile in result["profiles"])
    distances = pl.read_parquet(io.BytesIO(files["rows.parquet"]()))["distance"].to_numpy()
    assert distances[1:-1] ** 2 @ WEIGHTS == pytest.approx(result["within_ss"])


def test_zero_weight_rows_count_toward_neither_k_nor_classes():
    with pytest.raises(InputError, match="distinct rows is 2"):
        run_weighted_job([1, 2, 3], [1, 1, 0], k=3)

    result = run_weighted_job(
        [1, 2, 3, 9], [1, 1, 0, 0], kind="evaluate", labels=["a", "b", "b", "c"]
    )

    assert (result["classes"], result["labels"]) == (["b", "a"], [1, 0, 0, None])
    assert result["centers"] == [[2], [1]]


@pytest.mark.parametrize("weight", [1, 1 / 90, 1e-30])
def test_equal_weights_up_to_one_only_scale_the_sums_of_squares(weight):
    result = run_weighted_job(TABLE, [weight] * 90, k=4, scale="robust")
    expected = run_job(TABLE, k=4, scale="robust")

    assert result["labels"] == expected["labels"]
    assert result["within_ss"] == pytest.approx(weight * expected["within_ss"], rel=1e-9, abs=0)
    assert result["calinski_harabasz"] == pytest.approx(expected["calinski_harabasz"])
    assert result["silhouette"]["widths"] == pytest.approx(expected["silhouette"]["widths"])


def test_sampled_weighted_fit_is_as_good_as_scikit_learn():
    table = generate_mixture(30_000, 5, 12, 2.0).astype(float)
    weights = RNG.lognormal(60, 2, 30_000)

    result = run_weighted_job(table, weights, k=12, silhouette=False)

    baseline = KMeans(12, n_init=3, random_state=0).fit(table, sample_weight=weights)
    objective = weights @ cdist(table, result["centers"], "sqeuclidean").min(axis=1)
    assert result["search_rows"] < 30_000
    assert result["within_ss"] == pytest.approx(objective)
    assert objective < 1.002 * baseline.inertia_


def test_sampled_silhouette_error_matches_its_standard_error():
    table = generate_mixture(8000, 4, 5, 1.5).astype(float)
    weights = np.exp(table[:, 0] + RNG.normal(size=8000))
    labels = np.int32(run_weighted_job(table, weights, k=5, silhouette=False)["labels"])
    exact = compute_silhouette(table, labels, 5, 8000, 0, ThreadPool(2), weights).average

    estimates = [
        compute_silhouette(table, labels, 5, 600, seed, ThreadPool(), weights) for seed in range(40)
    ]

    errors = np.array([(item.average - exact) / item.standard_error for item in estimates])
    assert abs(errors.mean()) < 0.75
    assert 0.5 < errors.std() < 1.5


@pytest.mark.parametrize("power", [1, 2])
def test_observed_log_w_equals_that_on_repeated_rows(power):
    spec = {**FAST_CHOOSE_K, "k_max": 3, "gap": {"references": 2, "power": power}}

    result = run_weighted_job(TABLE, WEIGHTS, **spec)
    expected = run_job(TABLE.repeat(WEIGHTS, 0), **spec)

    assert result["gap"]["log_w"] == pytest.approx(expected["gap"]["log_w"])
    assert result["within_ss"] == pytest.approx(expected["within_ss"])
    assert result["silhouette"]["average"] == pytest.approx(expected["silhouette"]["average"])


@pytest.mark.parametrize("reference", ["pca", "box", "row_permutation", "column_permutation"])
def test_equal_weights_change_neither_the_gap_nor_prediction_strength(reference):
    spec = {**FAST_CHOOSE_K, "gap": {"references": 4, "reference": reference}}

    result, expected = run_weighted_job(TABLE, [64] * 90, **spec), run_job(TABLE, **spec)

    assert result["gap"]["gap"] == pytest.approx(expected["gap"]["gap"])
    assert result["prediction_strength"]["mean"] == pytest.approx(
        expected["prediction_strength"]["mean"]
    )


@pytest.mark.parametrize("row_count", [600, 12_000])
def test_choose_k_finds_clusters_defined_only_by_weights(row_count):
    table = np.random.default_rng(0).random((row_count, 2))
    is_in_cluster = cdist(table, [[0.15, 0.15], [0.85, 0.2], [0.5, 0.85]]).min(axis=1) < 0.12
    spec = {**FAST_CHOOSE_K, "prediction_strength": {"splits": 4}, "silhouette": {"max_rows": 1000}}

    result = run_weighted_job(table, np.where(is_in_cluster, 1, 1e-4), **spec)

    assert result["recommended"]["k"] == result["silhouette"]["k"] == 3
    assert result["prediction_strength"]["mean"][2] > 0.999


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ("1 -2 1", "-2 in row 2 of 'w' is negative"),
        ("0 0 0", "No weight in 'w' is above 0"),
        ("1 NA 1", "missing in 1 rows"),
        ("1 lots 1", "'lots' in row 2"),
        ("a b a", "of type text"),
        ("1 1e-20 1", "too small"),
        ("1e300 1e300 0", "out of range"),
    ],
)
def test_invalid_weights_are_rejected(weights, message):
    content = "x,w\n" + "".join(f"{x},{w}\n" for x, w in enumerate(weights.split()))

    with pytest.raises(InputError, match=message):
        run_job(content, k=1, weights="w")


def test_missing_weight_drops_its_row_and_weights_are_not_a_feature():
    content = "x,w\n1,1\n2,NA\n4,2\n"

    result = run_job(content, k=1, weights="w", missing="drop")

    assert (result["columns"], result["labels"], result["centers"]) == (["x"], [0, None, 0], [[3]])
    with pytest.raises(InputError, match="remove it from 'columns'"):
        run_job(content, k=1, weights="w", columns=["x", "w"])
