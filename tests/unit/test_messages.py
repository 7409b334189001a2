"""The wording of errors, reports and plots."""

import re

import numpy as np
import pytest

from harness.in_process import load_source, run_job, run_job_with_artifacts
from kmeansd.artifacts.context import ArtifactContext
from kmeansd.artifacts.formatting import format_means
from kmeansd.artifacts.plots.projection import fit_projection
from kmeansd.errors import InputError
from kmeansd.local import run_locally
from kmeansd.schemas.jobs import SPECS
from kmeansd.schemas.partitions import ProfileFeature
from kmeansd.schemas.validation import parse_spec
from kmeansd.settings import Settings

TABLE = "spend,visits\n1.5,2\n2.5,1\n50.5,8\n60.5,9\n"


@pytest.fixture(scope="module")
def model():
    return run_job(TABLE, k=2, save_as="m")["saved"]


def complete_job(content, **spec):
    spec = parse_spec({"kind": "kmeans", **spec})
    return run_locally(spec, load_source(content), None, Settings()).completed_job


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"columns": [0]}, "'columns.0' should be a valid string, but is 0."),
        ({"columns": [None]}, "but is null."),
        ({"k": True}, "but is true."),
        ({"k": [2]}, "but is [2]."),
        ({"k": "2"}, "but is '2'."),
        ({"k": list(range(10**5))}, "15, 16..."),
    ],
)
def test_invalid_value_is_shown_with_its_json_type(spec, expected):
    with pytest.raises(InputError, match=re.escape(expected)):
        parse_spec({"kind": "kmeans", "k": 2} | spec)


@pytest.mark.parametrize("kind", SPECS)
def test_unknown_key_lists_every_valid_key(kind):
    with pytest.raises(InputError) as raised:
        parse_spec({"kind": kind, "qqq": 1})

    detail = next(fault.detail for fault in raised.value.faults if fault.pointer == "/qqq")
    assert re.findall(r"'(\w+)'", detail)[1:] == list(SPECS[kind].model_fields)


@pytest.mark.parametrize(
    ("rows", "remedy"),
    [
        ("spend\n1.5\n", "Add the missing columns."),
        ("spend,age\n1.5,30\n", "Add the missing columns, or rename some of 'age'."),
        ("spend,Visit\n1.5,3\n", "Did you mean 'Visit'? Rename it, or add the column."),
    ],
)
def test_remedy_for_a_column_that_the_model_needs_is_to_supply_it(rows, remedy, model):
    with pytest.raises(InputError) as raised:
        run_job(rows, stored=model, kind="predict", model="m")

    assert raised.value.detail == f"The model needs 'visits', which the rows do not have. {remedy}"


@pytest.mark.parametrize("cell", ["", "NA", "null"])
@pytest.mark.parametrize("columns", [None, ["spend", "visits"]])
def test_continued_fit_reports_an_empty_column_as_missing(cell, columns, model):
    rows = f"spend,visits\n1.5,{cell}\n9.5,{cell}\n"

    with pytest.raises(InputError, match="'visits', but every value there is missing"):
        run_job(rows, stored=model, k=2, continue_from="m", columns=columns)


@pytest.mark.parametrize(
    ("means", "expected"),
    [
        ((1978.7, 1990.2), ("1979", "1990")),
        ((2020.31, 2020.92), ("2020.31", "2020.92")),
        ((1851.0, 1790.4), ("1851", "1790")),
        ((1978.7, 5400.0), ("1,979", "5,400")),
    ],
)
def test_years_have_no_thousands_separator(means, expected):
    mean, overall_mean = means
    feature = ProfileFeature(
        name="year", column="year", categorical=False, mean=mean, overall_mean=overall_mean, z=1
    )

    assert format_means(feature) == expected


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (("latitude", "longitude"), [1, 0]),
        (("pickup_lat", "pickup_lng"), [1, 0]),
        (("startLat", "startLon"), [1, 0]),
        (("Longitude", "Latitude"), [0, 1]),
        (("latency", "flat"), [0, 1]),
    ],
)
def test_latitude_is_on_the_vertical_axis(names, expected):
    rows = np.array([[48.1, 11.5], [48.2, 11.7], [52.5, 13.4]])
    content = "\n".join(",".join(map(str, row)) for row in [names, *rows])

    projection = fit_projection(ArtifactContext.from_job(complete_job(content, k=2)))

    assert projection.axis_labels == [names[index] for index in expected]
    np.testing.assert_array_equal(projection.transform(rows), rows[:, expected])


@pytest.mark.parametrize(
    ("spec", "has_heatmap"),
    [({"k": 1}, False), ({"kind": "evaluate", "labels": [7] * 4}, False), ({"k": 2}, True)],
)
def test_one_cluster_has_no_heatmap(spec, has_heatmap):
    assert ("profiles.svg" in run_job_with_artifacts(TABLE, **spec)[1]) == has_heatmap
