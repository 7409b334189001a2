"""`continue_from`, `changes` and `publish_if`."""

import json

import numpy as np
import pytest

from harness.in_process import run_job
from harness.tables import generate_mixture
from kmeansd.errors import InputError

WARM_START_SPEC = {"k": 3, "continue_from": "segments", "save_as": "segments"}
CENTERS = np.array([[0.0, 0], [10, 50], [20, 0]])


def generate_clusters(*sizes):
    """Return rows around `CENTERS` in clusters of the given `sizes`, and their labels."""
    true_labels = np.repeat(range(3), sizes)
    noise = np.random.default_rng(0).normal(size=(len(true_labels), 2))
    return CENTERS[true_labels] + noise, true_labels.tolist()


@pytest.fixture(scope="module")
def initial_fit():
    return run_job(generate_clusters(50, 30, 20)[0], scale="standard", **WARM_START_SPEC)


def run_warm_start(initial_fit, table, **spec):
    """Continue from `initial_fit` on a `table` whose drift is intended."""
    publish_if = {"max_psi": None, **spec.pop("publish_if", {})}
    spec = {"scale": "standard", "publish_if": publish_if, **WARM_START_SPEC, **spec}
    return run_job(table, stored=initial_fit["saved"], **spec)


@pytest.mark.parametrize("seed", range(3))
def test_ten_warm_starts_relabel_few_rows_and_keep_within_ss_low(seed):
    population, rng = generate_mixture(30_000, 12, 8, 1.2, seed), np.random.default_rng(seed)
    table, spec = population[:20_000].copy(), {**WARM_START_SPEC, "k": 8, "silhouette": False}
    previous = run_job(table, **spec)

    for new_rows in np.split(population[20_000:], 10):
        replaced = rng.choice(20_000, 1000, replace=False)
        table[replaced] = new_rows
        result = run_job(table, stored=previous["saved"], **spec)

        assert np.delete(np.not_equal(result["labels"], previous["labels"]), replaced).mean() < 0.03
        assert result["within_ss"] < 1.01 * run_job(table, k=8, silhouette=False)["within_ss"]
        previous = result


@pytest.mark.parametrize("spec", [{}, {"effort": "best", "restarts": 50}, {"algorithm": "lloyd"}])
def test_labels_are_stable_when_cluster_sizes_and_scaling_change(initial_fit, spec):
    table, true_labels = generate_clusters(5, 20, 400)

    result = run_warm_start(initial_fit, table, **spec)

    assert initial_fit["changes"] is None
    assert (result["labels"], result["sizes"]) == (true_labels, [5, 20, 400])
    assert (len(result["restart_ss"]), set(result["warnings"])) == (1, {"data_drift"})
    factors = [scaling["factor"] for scaling in result["scaling"]]
    shifts = np.linalg.norm(
        np.subtract(result["centers"], initial_fit["centers"]) * factors, axis=1
    )
    assert result["changes"] == {
        "moved_share": 0,
        "center_shift": pytest.approx(shifts),
        "sizes_before": [50, 30, 20],
    }


@pytest.mark.parametrize(("factor", "shift"), [([100, 1], 0), (0.01, 0), (1, [500, 0])])
def test_labels_are_stable_when_a_column_is_rescaled_or_shifted(initial_fit, factor, shift):
    table, true_labels = generate_clusters(30, 40, 30)
    table = table * factor + shift

    result = run_warm_start(initial_fit, table)

    assert result["labels"] == true_labels
    assert set(result["warnings"]) == {"scaling_shifted", "data_drift"}
    predicted_labels = run_job(
        table, kind="predict", model="segments", stored=initial_fit["saved"]
    )["labels"]
    assert (
        result["changes"]["moved_share"] == np.not_equal(predicted_labels, true_labels).mean() > 0
    )


def test_labels_are_stable_when_categories_and_column_order_change():
    def build_customer_json(sizes, plans):
        table, true_labels = generate_clusters(*sizes)
        rows = [
            {"x": x, "y": y, "plan": plans[label]}
            for (x, y), label in zip(table, true_labels, strict=True)
        ]
        return json.dumps(rows), true_labels

    previous = run_job(
        build_customer_json((50, 30, 20), "bcd")[0], columns=["x", "y", "plan"], **WARM_START_SPEC
    )
    content, true_labels = build_customer_json((10, 20, 70), ["a", "c", None])

    result = run_warm_start(previous, content, columns=["plan", "y", "x"])

    assert result["labels"] == true_labels
    assert result["saved"]["categories"] == {"plan": ["a", "c", None]}


def test_labels_are_stable_with_cosine_and_weights():
    table, true_labels = generate_clusters(50, 30, 20)
    spec = {"metric": "cosine", "weights": "x3", "scale": "none"}
    previous = run_job(np.column_stack([table - 10, np.ones(100)]), **spec, **WARM_START_SPEC)
    table, true_labels = generate_clusters(10, 30, 60)

    result = run_warm_start(
        previous, np.column_stack([3 * (table - 10), np.arange(100) % 3]), **spec
    )

    assert (result["labels"], result["changes"]["moved_share"]) == (true_labels, 0)


def test_cluster_without_rows_does_not_change_the_other_labels(initial_fit):
    table, true_labels = generate_clusters(0, 60, 40)

    result = run_warm_start(initial_fit, table)

    assert min(result["sizes"]) > 0
    assert all(
        label in (true_label, 0)
        for label, true_label in zip(result["labels"], true_labels, strict=True)
    )
    assert result["changes"]["moved_share"] == result["sizes"][0] / 100


@pytest.mark.parametrize(
    ("content", "spec", "message"),
    [
        (CENTERS, {"k": 2}, "has k 3, not 2"),
        (CENTERS, {"metric": "cosine"}, "has metric 'euclidean'"),
        (CENTERS, {"columns": ["x1"]}, "differ in the columns 'x2'"),
        (np.eye(3), {}, "differ in the columns 'x3'"),
        (
            "x1,x2\n1,a\n2,b\n3,a\n",
            {"columns": ["x1", "x2"]},
            "takes numbers in 'x2', but this job has categories",
        ),
    ],
)
def test_job_that_does_not_match_the_model_is_rejected(initial_fit, content, spec, message):
    with pytest.raises(InputError, match=message) as raised:
        run_warm_start(initial_fit, content, **spec)

    assert raised.value.code == "model_mismatch"


def test_changed_scale_is_accepted_with_a_warning(initial_fit):
    assert (
        "scale_changed"
        in run_warm_start(initial_fit, generate_clusters(9, 9, 9)[0], scale="minmax")["warnings"]
    )


@pytest.mark.parametrize(
    ("thresholds", "message"),
    [
        ({"min_silhouette": 0.2, "max_moved_share": 0.9}, None),
        ({"min_silhouette": 0.8}, "below 'min_silhouette', 0.8"),
        ({"max_moved_share": 0.01}, "above 'max_moved_share', 0.01"),
    ],
)
def test_a_fit_that_fails_publish_if_is_returned_but_not_saved(initial_fit, thresholds, message):
    noise = np.random.default_rng(0).random((200, 2)) * [20, 50]

    result = run_warm_start(initial_fit, noise, publish_if=thresholds)

    assert len(result["labels"]) == 200
    assert (result["saved"] is None) == ("not_published" in result["warnings"]) == bool(message)
    assert (message or "") in result["warnings"].get("not_published", "")


def test_cold_start_passes_max_moved_share_and_one_cluster_fails_min_silhouette():
    table = np.random.default_rng(0).normal(size=(200, 2))
    choose_k_spec = {
        "kind": "choose_k",
        "k_max": 3,
        "gap": {"references": 5},
        "save_as": "segments",
    }

    assert run_job(table, publish_if={"max_moved_share": 0}, **WARM_START_SPEC)["saved"]
    unsaved = run_job(table, publish_if={"min_silhouette": -1}, **choose_k_spec)
    assert unsaved["saved"] is None
    assert "no silhouette" in unsaved["warnings"]["not_published"]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"publish_if": {"min_silhouette": 0}}, "Add 'save_as'"),
        ({"save_as": "m", "publish_if": {"max_moved_share": 0}}, "'continue_from'"),
        ({"save_as": "m", "publish_if": {"min_silhouette": 0}, "silhouette": False}, "to be on"),
    ],
)
def test_inapplicable_publish_if_is_rejected(spec, message):
    with pytest.raises(InputError, match=message):
        run_job(CENTERS, k=2, **spec)
