"""Reference results from R, and jobs on the same tables."""

import json
from functools import cache

from harness.in_process import run_job
from harness.tables import TEST_DATA

REFERENCE_DATASETS = [
    "sportsranks",
    "faithful",
    "usarrests",
    "usarrests_scaled",
    "iris",
    "ruspini",
    "ten_points",
]


@cache
def load_reference():
    return json.loads((TEST_DATA / "reference.json").read_text())


def get_r_results(name):
    return load_reference()["datasets"][name]


def run_on_reference_table(name, **spec):
    reference = get_r_results(name)
    content = (TEST_DATA / reference["file"]).read_bytes()
    scale = "standard" if reference["scaled"] else "none"
    return run_job(content, columns=reference["columns"], scale=scale, **spec)
