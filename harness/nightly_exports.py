"""A simulated series of nightly customer exports, with slow change and injected faults."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

COLUMNS = ["spend", "visits", "tenure", "age", "refunds", "region"]
REGION_FRACTIONS = {"north": 0.35, "south": 0.3, "east": 0.2, "west": 0.15}
# For each segment: the median spend, and the means of visits, tenure and age.
_SEGMENT_PARAMETERS = np.array(
    [[40, 3, 12, 27], [90, 25, 20, 35], [300, 8, 60, 48], [60, 4, 90, 66]]
)


class ExportFault(NamedTuple):
    inject: Callable[[pl.DataFrame], pl.DataFrame]
    expected_texts: list[str]  # in the detail of the rejection


FAULTS = {
    "unit change": ExportFault(
        lambda export: export.with_columns(pl.col("spend") * 100), ["'max_psi'", "'spend'"]
    ),
    "zeroed column": ExportFault(
        lambda export: export.with_columns(visits=0), ["'max_psi'", "'visits'"]
    ),
    "swapped columns": ExportFault(
        lambda export: export.rename({"tenure": "age", "age": "tenure"}),
        ["'max_psi'", "'tenure'", "'age'"],
    ),
    "truncated file": ExportFault(
        lambda export: export.head(len(export) // 10), ["'min_row_count_ratio'"]
    ),
    "lost category": ExportFault(
        lambda export: export.filter(pl.col("region").ne_missing("west")),
        ["'max_psi'", "'region'", "'west'"],
    ),
}


def generate_export(row_count, night=0, seed=0):
    """Return about `row_count` independent customers of `night`, with their true `segment`.

    Over 100 nights spend rises by 22%, and the first segment shrinks from 40% to 25% of the rows.
    """
    rng = np.random.default_rng([seed, night])
    row_count = rng.poisson(row_count)
    shift = 0.0015 * night
    segments = rng.choice(4, row_count, p=[0.4 - shift, 0.25, 0.2, 0.15 + shift])
    spend, visits, tenure, age = _SEGMENT_PARAMETERS[segments].T
    regions = rng.choice(list(REGION_FRACTIONS), row_count, p=list(REGION_FRACTIONS.values()))
    export = pl.DataFrame(
        {
            "spend": (spend * 1.002**night * rng.lognormal(0, 0.25, row_count)).round(2),
            "visits": rng.poisson(visits),
            "tenure": np.abs(rng.normal(tenure, 7)).round(1),
            "age": rng.normal(age, 4).round(),
            "refunds": (rng.random(row_count) < 0.6) * rng.uniform(1, 20, row_count).round(2),
            "region": regions,
            "segment": segments,
        }
    )
    return export.with_columns(
        pl.when(pl.Series(rng.random(row_count) > 0.03)).then(name).alias(name)
        for name in ("age", "region")
    )


def build_nightly_spec(name):
    """Return the spec that refits the model `name` every night."""
    return {
        "k": 4,
        "columns": COLUMNS,
        "silhouette": False,
        "continue_from": name,
        "save_as": name,
        "publish_if": {"max_moved_share": 0.05},
    }


def refit_export(client, export, spec):
    """Run `spec` on `export`, and return the succeeded job."""
    job = client.submit(wait=60, dataset=client.upload(export.write_csv()), **spec)
    assert job["status"] == "succeeded", job
    return job


def get_warnings(response):
    """Return the details of the warnings in `response`, by code."""
    return {warning["code"]: warning["detail"] for warning in response["warnings"]}


def get_segment_labels(export, labels):
    """Return the most frequent of `labels` in each true segment of `export`."""
    labels, segments = np.array(labels), export["segment"].to_numpy()
    return [int(np.bincount(labels[segments == segment]).argmax()) for segment in range(4)]


@dataclass
class SimulationCounts:
    clean_published: int = 0
    clean_with_same_segments: int = 0
    clean_with_drift_warning: int = 0
    faults_injected: Counter = field(default_factory=Counter)
    faults_rejected: Counter = field(default_factory=Counter)  # with the expected cause


def simulate_nights(client, row_count, night_count, fault_period, seed):
    """Refit `night_count` clean exports of `row_count` rows after a first fit, and count outcomes.

    Every `fault_period` nights, an export with the next of `FAULTS` precedes the clean one.
    """
    spec, counts = build_nightly_spec(f"nightly-{row_count}-{seed}"), SimulationCounts()
    export = generate_export(row_count, 0, seed)
    labels = get_segment_labels(export, refit_export(client, export, spec)["result"]["labels"])
    assert sorted(labels) == [0, 1, 2, 3], labels
    for night in range(1, night_count + 1):
        export = generate_export(row_count, night, seed)
        if night % fault_period == 0:
            name = list(FAULTS)[night // fault_period % len(FAULTS)]
            job = refit_export(client, FAULTS[name].inject(export), spec)
            detail = get_warnings(job).get("not_published", "")
            names_cause = all(text in detail for text in FAULTS[name].expected_texts)
            counts.faults_injected[name] += 1
            counts.faults_rejected[name] += names_cause and job["result"]["model"] is None
        job = refit_export(client, export, spec)
        result = job["result"]
        counts.clean_published += result["model"] is not None
        counts.clean_with_same_segments += get_segment_labels(export, result["labels"]) == labels
        counts.clean_with_drift_warning += "data_drift" in get_warnings(job)
    return counts
