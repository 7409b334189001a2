"""The report's content, and the reproducibility of the result from its embedded spec."""

import html
import json
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.images import as_file
from harness.in_process import load_source
from harness.tables import EXAMPLES, generate_mixture
from kmeansd.artifacts.formatting import format_number, format_percent
from kmeansd.artifacts.registry import REPORT_NAME, render_artifact
from kmeansd.local import run_locally
from kmeansd.schemas.jobs import RESULT_ADAPTERS
from kmeansd.schemas.serialization import to_json
from kmeansd.schemas.validation import parse_spec
from kmeansd.settings import Settings

IRIS, RUSPINI = ((EXAMPLES / name).read_bytes() for name in ("iris.csv", "ruspini.csv"))
NOISE = np.random.default_rng(0).random((300, 2))
GRAY_PIXELS = np.random.default_rng(0).integers(0, 256, (24, 24))
FAST_CHOOSE_K = {
    "kind": "choose_k",
    "gap": {"references": 10},
    "prediction_strength": {"splits": 5},
}
# The data, the spec, and a pattern that the report's text must match.
JOBS = {
    "distinct": (RUSPINI, {"k": 4, "stability": True}, "well separated.*is recovered"),
    "one cluster split in four": (
        generate_mixture(300, 20, 1, 1.0),
        {"k": 4, "stability": True},
        "poorly separated.*not reliably",
    ),
    "one row": (np.ones((1, 4)), {"k": 1}, "1 cluster in 1 row.*nothing to compare"),
    "singletons": (np.eye(3), {"k": 3}, "Each holds 33%.*100% of the variation"),
    "huge values": (np.array([-1e300, 0, 1e300, 9e299]), {"k": 2}, "2 clusters in 4 rows"),
    "close values": (
        1e6 + np.array([0, 1, 2, 10, 11, 12]),
        {"k": 2},
        "1,000,011.0 ▲ higher 1,000,006.0",
    ),
    "categories": (IRIS, {"k": 3, "columns": ["Species"]}, "Species=setosa 100% ▲ more 33%"),
    "weights": ("x,w\n0,1\n1,1\n9,8\n", {"k": 2, "weights": "w"}, "80% of the weight"),
    "choose_k": (
        RUSPINI,
        FAST_CHOOSE_K,
        r"4 clusters suit these 75 rows.*high confidence.*4 \(best\)",
    ),
    "no structure": (NOISE, FAST_CHOOSE_K, "No clusters in these 300 rows"),
    "equal rows": (np.ones((9, 3)), FAST_CHOOSE_K, "No clusters"),
    "evaluate": (
        IRIS,
        {"kind": "evaluate", "labels": "Species", "truth": "Species"},
        "exactly.*setosa",
    ),
    "chance": (
        IRIS,
        {"kind": "evaluate", "labels": "Species", "truth": [0, 1] * 75},
        "than chance",
    ),
    "mds": (IRIS, {"kind": "mds"}, "keeps 98%.*Left out.*630 92%"),
    "no axis": (np.ones((3, 2)), {"kind": "mds"}, "No map can be drawn"),
    "vq": (
        GRAY_PIXELS,
        {"kind": "vq", "k": 2, "patch": 2},
        "Compressed to .*144 in all.*clearly visible",
    ),
    "vq, lossless": (GRAY_PIXELS, {"kind": "vq", "k": 16}, "No space is saved.*Nothing is lost"),
}


def run_spec(content, spec):
    spec = parse_spec({"kind": "kmeans", **spec})
    return run_locally(spec, load_source(content), None, Settings()).completed_job


def render_page(job):
    """Render the report of `job` without its plots, which are slow to draw."""
    return render_artifact(REPORT_NAME, job, lambda name: b"").decode()


def extract_text(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page.partition("<body>")[2])).split())


def extract_spec(page):
    return json.loads(html.unescape(re.search("<pre>(.*)</pre>", page, re.DOTALL)[1]))


@pytest.mark.parametrize(("content", "spec", "pattern"), JOBS.values(), ids=JOBS)
def test_report_describes_the_result_and_its_spec_reproduces_it(content, spec, pattern):
    job = run_spec(content, spec)
    page = render_page(job)

    assert re.search(pattern, extract_text(page))
    assert all(warning.detail in extract_text(page) for warning in job.warnings)
    assert not re.search(r"\b(None|nan|inf)\b", extract_text(page))
    assert to_json(run_spec(content, extract_spec(page)).result) == to_json(job.result)


@pytest.mark.parametrize("name", ["huge values", "weights", "equal rows", "evaluate", "mds", "vq"])
def test_computed_and_deserialized_results_render_equal_files(name):
    job = run_spec(*JOBS[name][:2])
    stored = job._replace(result=RESULT_ADAPTERS[job.spec.kind].validate_json(to_json(job.result)))

    assert render_page(stored) == render_page(job)
    for file in {"rows.csv", "encoded.vq", "elbow.svg", "mds.svg"} & set(job.files):
        assert render_artifact(file, stored) == render_artifact(file, job)


def test_report_embeds_each_plot_of_its_job():
    job, requested = run_spec(RUSPINI, FAST_CHOOSE_K), []

    page = render_artifact(
        REPORT_NAME, job, lambda name: requested.append(name) or b"plot"
    ).decode()

    assert sorted(requested) == sorted(name for name in job.files if name.endswith(".svg"))
    assert page.count('src="data:image/svg+xml;base64,cGxvdA=="') == len(requested)


def test_long_table_shows_10_rows_and_expands_to_1000():
    page = render_page(
        run_spec(generate_mixture(3000, 2, 5, 3.0), {"k": 1200, "restarts": 1, "effort": "fast"})
    )

    visible, _, collapsed = page.partition("<details>")
    assert page.count("<article") == 10
    assert [part.count('data-heading="Cluster"') for part in (visible, collapsed)] == [10, 990]
    assert "Show 990 more, of 1,200 in all" in collapsed


def test_report_of_a_fully_transparent_image_renders():
    job = run_spec(as_file(np.zeros((4, 4, 4), np.uint8)), {"kind": "palette", "k": 2})

    page = render_artifact(REPORT_NAME, job).decode()

    assert "Every pixel is fully transparent" in extract_text(page)


def test_embedded_spec_omits_secrets_and_long_values():
    spec = {"kind": "evaluate", "labels": [0, 1] * 5000, "webhook": {"url": "https://h/s3cret"}}

    page = render_page(run_spec(np.arange(10_000), spec | {"silhouette": False}))

    assert "s3cret" not in page
    assert "too long to show here: labels" in page
    assert len(page) < 20_000


@given(
    st.floats(allow_nan=False, allow_infinity=False),
    st.floats(allow_nan=False, allow_infinity=False),
)
def test_format_number_keeps_at_least_three_significant_digits(value, other):
    text = format_number(value, other)

    assert float(text.replace(",", "")) == pytest.approx(value, rel=0.006) or abs(value) > 1.79e308
    assert len(text) < 25


@given(st.floats(0, 1, exclude_min=True, exclude_max=True))
def test_format_percent_never_rounds_to_0_or_100(fraction):
    assert format_percent(fraction) not in ("0%", "0.0%", "100%", "100.0%")
