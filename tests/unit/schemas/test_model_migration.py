"""The migration of model documents from format 1."""

import copy
import json

import pytest

from harness.in_process import run_job
from harness.tables import ROOT
from kmeansd.errors import InvalidRequestError
from kmeansd.schemas.models import TableModel
from kmeansd.schemas.validation import parse_model

RESPONSES = json.loads((ROOT / "tests/data/released/c7d1d2c/responses.json").read_text())
FORMAT_1_MODEL = {
    "format_version": 1,
    "kind": "kmeans",
    "k": 2,
    "metric": "euclidean",
    "scale": "none",
    "missing": "mean",
    "columns": ["spend", "region"],
    "categories": {"region": ["EU", "NA"]},
    "fill_values": {"spend": 0},
    "features": ["spend", "region=EU", "region=NA"],
    "scaling": [{"offset": 0, "factor": 1}] * 3,
    "centers": [[0, 1, 0], [0, 0, 1]],
    "sizes": [4, 4],
}


@pytest.mark.parametrize("name", ["segments", "codebook", "colors"])
def test_released_model_keeps_every_value_in_format_2(name):
    released = RESPONSES[f"/v1/models/{name}"]
    metadata = {"id", "name", "version", "created_at", "job"}
    expected = {key: released[key] for key in released.keys() - metadata} | {"format_version": 2}

    migrated = parse_model(released)

    assert migrated.model_dump(include=set(expected)) == expected
    assert parse_model(migrated.model_dump()) == migrated


def test_marker_category_is_the_missing_value_only_in_format_1():
    document = copy.deepcopy(FORMAT_1_MODEL)

    from_json = TableModel.model_validate_json(json.dumps(document))

    assert from_json.categories == parse_model(document).categories == {"region": ["EU", None]}
    assert parse_model(document | {"format_version": 2}).categories == {"region": ["EU", "NA"]}
    assert document == FORMAT_1_MODEL


def test_format_1_marker_category_matches_empty_cells():
    rows = "spend,region\n0,EU\n0,\n0,NA\n"

    result = run_job(rows, stored=FORMAT_1_MODEL, kind="predict", model="regions")

    assert (result["labels"], result["distances"]) == ([0, 1, 1], [0, 0, 0])
    assert "unseen_categories" not in result["warnings"]


@pytest.mark.parametrize("categories", [[], {"region": 3}, {"region": [3, "NA"]}])
def test_invalid_format_1_document_is_rejected(categories):
    with pytest.raises(InvalidRequestError, match="'categories"):
        parse_model(FORMAT_1_MODEL | {"categories": categories})
