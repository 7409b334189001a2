"""The default checks of `publish_if`, and their messages."""

import json
import re

import numpy as np
import polars as pl
import pytest

from harness.in_process import run_job
from harness.nightly_exports import COLUMNS, FAULTS, generate_export
from kmeansd.errors import InputError

SPEC = {"k": 4, "columns": COLUMNS, "silhouette": False, "continue_from": "m", "save_as": "m"}
EXPORT = generate_export(300, night=1)


@pytest.fixture(scope="module")
def model():
    return run_job(generate_export(300).write_csv(), **SPEC)["saved"]


def run_refit(model, export, **spec):
    return run_job(export.write_csv(), stored=model, **SPEC | spec)


@pytest.mark.parametrize("fault", FAULTS)
def test_rejection_names_its_cause_and_the_keys_that_accept_the_change(model, fault):
    export = FAULTS[fault].inject(EXPORT)

    rejected = run_refit(model, export)

    detail = rejected["warnings"]["not_published"]
    assert rejected["saved"] is None
    assert [text for text in FAULTS[fault].expected_texts if text not in detail] == []
    overrides = json.loads("{" + re.search("once with (.*) in 'publish_if'", detail)[1] + "}")
    accepted = run_refit(model, export, publish_if=overrides)
    assert run_refit(accepted["saved"], export)["saved"] is not None


def test_null_turns_off_only_its_own_check(model):
    export = EXPORT.head(100).with_columns(visits=0)

    for key, other_key in [("max_psi", "min_row_count_ratio"), ("min_row_count_ratio", "max_psi")]:
        detail = run_refit(model, export, publish_if={key: None})["warnings"]["not_published"]

        assert (key in detail, other_key in detail) == (False, True)


def test_fit_saved_under_another_name_has_only_explicit_checks(model):
    export = EXPORT.head(100).with_columns(visits=0)

    unchecked = run_refit(model, export, save_as="other")

    assert unchecked["saved"] is not None
    assert "'visits'" in unchecked["warnings"]["data_drift"]
    assert run_refit(model, export, save_as="other", publish_if={"max_psi": 1})["saved"] is None


def test_significant_drift_below_max_psi_warns_and_publishes():
    model = run_job(generate_export(10_000).write_csv(), **SPEC)["saved"]
    export = generate_export(10_000, night=1).with_columns(pl.col("spend") * 1.15)

    result = run_refit(model, export)

    assert result["saved"] is not None
    assert "'spend'" in result["warnings"]["data_drift"]
    assert run_refit(model, export, publish_if={"max_psi": 0.01})["saved"] is None


def test_dates_that_advance_by_a_day_publish():
    def build_export(night):
        export = generate_export(5000, night)
        recency = np.random.default_rng(night).geometric(0.1, len(export))
        return export.with_columns(last_order=np.datetime64("2026-03-01") + night - recency)

    spec = {"columns": [*COLUMNS, "last_order"]}
    model = run_job(build_export(0).write_csv(), **SPEC | spec)["saved"]

    assert run_refit(model, build_export(1), **spec)["saved"] is not None


def test_large_psi_that_chance_explains_publishes(model):
    result = run_refit(model, EXPORT.head(25), publish_if={"min_row_count_ratio": None})

    assert result["drift"]["max_psi"] > 0.25
    assert result["saved"] is not None


def test_lost_category_fails_although_its_psi_is_small():
    export = generate_export(5000)
    regions = pl.when(pl.int_range(pl.len()) % 50 == 0).then(pl.lit("islands")).otherwise("region")
    model = run_job(export.with_columns(region=regions).write_csv(), **SPEC)["saved"]

    result = run_refit(model, export)

    assert result["drift"]["max_psi"] < 0.25
    assert "'region' has no rows of 'islands'" in result["warnings"]["not_published"]


@pytest.mark.parametrize(("category_size", "is_rejected"), [(20, True), (8, False)])
def test_lost_category_of_a_small_table_fails_unless_chance_explains_it(category_size, is_rejected):
    is_island = pl.int_range(pl.len()) < category_size
    regions = pl.when(is_island).then(pl.lit("islands")).otherwise("region")
    model = run_job(EXPORT.with_columns(region=regions).write_csv(), **SPEC)["saved"]

    assert (run_refit(model, EXPORT)["saved"] is None) == is_rejected


def test_min_cluster_size_names_the_smallest_cluster_on_a_cold_start_too():
    table, spec = [[0], [1], [2], [50], [51]], {"k": 2, "save_as": "m"}

    rejected = run_job(table, publish_if={"min_cluster_size": 3}, **spec)

    assert "cluster 1, 2, is below 'min_cluster_size', 3" in rejected["warnings"]["not_published"]
    assert run_job(table, publish_if={"min_cluster_size": 2}, **spec)["saved"] is not None


@pytest.mark.parametrize("key", ["max_psi", "min_row_count_ratio"])
def test_comparison_without_continue_from_is_rejected(key):
    with pytest.raises(InputError, match=f"'{key}' compares with an earlier model"):
        run_job([[0], [1], [9]], k=2, save_as="m", publish_if={key: 0.5})
