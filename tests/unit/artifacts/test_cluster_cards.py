"""The part of the report that describes the clusters, and the comparison with a model."""

import html
import re

import numpy as np
import pytest

from harness.in_process import load_source
from kmeansd.artifacts.registry import REPORT_NAME, render_artifact
from kmeansd.local import run_locally
from kmeansd.schemas.validation import parse_spec
from kmeansd.settings import Settings

CUSTOMERS = """name,spend,age,region,email
Ann,10,20,north,ann@example.com
Bob,20,30,north,bob@example.com
Cy,31,40,north,cy@example.com
Di,55,30,south,di@example.com
Ed,1000,60,south,ed@example.com
Flo,1284,60,south,flo@example.com
"""
SPEC = {"k": 2, "columns": ["spend"], "save_as": "m"}


def run_spec(content, stored_model=None, **spec):
    spec = parse_spec({"kind": "kmeans", **spec})
    return run_locally(spec, load_source(content), stored_model, Settings())


def render_page(job):
    return render_artifact(REPORT_NAME, job, lambda name: b"").decode().partition("<body>")[2]


def extract_text(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def extract_cards(page):
    return [extract_text(card) for card in re.findall("<article.*?</article>", page, re.DOTALL)]


def to_csv(values):
    return "spend\n" + "\n".join(map(str, values))


def test_card_has_the_name_size_means_and_nearest_rows():
    page = render_page(run_spec(CUSTOMERS, **SPEC).completed_job)

    small, large = extract_cards(page)
    assert small == (
        "Low spend 4 rows, 67% · cluster 0 What sets it apart Average All rows "
        "spend 29.0 ▼ 93% 400 Examples Cy Bob Ann spend 31 20 10"
    )
    assert "spend 1,142 ▲ 2.9× 400" in large  # noqa: RUF001
    assert page.rindex("</article>") < page.index("Technical scores") < page.index("Silhouette")


def test_card_describes_profile_columns_and_no_unused_column():
    page = render_page(run_spec(CUSTOMERS, **SPEC, profile_columns=["age", "region"]).completed_job)

    large = extract_cards(page)[1]
    assert "Other columns Average All rows age 60.0 ▲ 50% 40.0" in large
    assert "region=south 100% ▲ more 50%" in large
    assert "region south south" in large
    assert "@example.com" not in page


def test_continued_fit_shows_its_changes_and_drift():
    model = run_spec(to_csv(np.repeat([10, 100], [300, 100])), **SPEC).saved_model
    rows = to_csv(np.repeat([10, 120], [300, 200]))

    page = render_page(run_spec(rows, model, **SPEC, continue_from="m").completed_job)

    text = extract_text(page)
    assert "Last version: 100 rows, 25%. Its center moved most in spend, from 100 to 120." in text
    assert "Low spend 300 300 none High spend 100 200 +100%" in text
    assert "No row changed cluster" in text
    assert re.search("The column spend has drifted.*spend large", text)


def test_prediction_has_cards_for_empty_clusters_too():
    model = run_spec(CUSTOMERS, **SPEC).saved_model

    job = run_spec("spend\n900\n1100\n", model, kind="predict", model="m").completed_job

    assert extract_cards(render_page(job)) == [
        "Low spend 0 rows, 0% · cluster 0 In the model's fit: 4 rows, 67%.",
        "High spend 2 rows, 100% · cluster 1 In the model's fit: 2 rows, 33%. "
        "Examples Row 2 Row 1 spend 1,100 900",
    ]


@pytest.mark.parametrize("kind", ["kmeans", "predict"])
def test_names_that_look_like_markup_stay_text(kind):
    names = ['"><script>alert(1)</script>', "{{ 7 * 7 }} $x^$"]
    job, model, _ = run_spec(CUSTOMERS, **SPEC, init=[[0], [900]], cluster_names=names)
    if kind == "predict":
        job = run_spec(CUSTOMERS, model, kind="predict", model="m").completed_job

    page = render_page(job)

    assert "<script" not in page
    assert all(map(str.startswith, extract_cards(page), names))
    for plot in [name for name in job.files if name.endswith(".svg")]:
        svg = render_artifact(plot, job).decode()
        assert "<script" not in svg
        assert names[1] in svg


def test_result_stored_without_names_has_numbered_cards():
    job = run_spec(CUSTOMERS, **SPEC).completed_job
    result = job.result.model_copy(update={"cluster_names": None})

    cards = extract_cards(render_page(job._replace(result=result)))

    assert [card[:9] for card in cards] == ["Cluster 0", "Cluster 1"]


def test_examples_of_unnamed_rows_have_the_column_names_of_the_model():
    training = "7.5,1.5,10\n7.5,2.5,20\n7.5,8.5,800\n"
    model = run_spec(training, k=2, columns=["x2", "x3"], save_as="m").saved_model

    job = run_spec("1.5,10\n8.5,800\n", model, kind="predict", model="m").completed_job

    assert extract_cards(render_page(job))[0].endswith("Examples Row 1 x2 1.5 x3 10")


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({}, []),
        ({"transform": "log"}, ["averages of spend and age are near geometric means"]),
        ({"transform": {"age": "quantile"}}, ["averages of age are near medians"]),
        (
            {"metric": "cosine", "columns": ["spend", "age"]},
            ["averages of the clustered columns are those of the rows at unit length"],
        ),
    ],
)
def test_report_explains_averages_that_are_not_arithmetic_means(spec, expected):
    job = run_spec(
        CUSTOMERS, **{"k": 2, "columns": ["spend", "age", "region"]} | spec
    ).completed_job

    assert re.findall("averages of [^,.]*", extract_text(render_page(job))) == expected
