"""Invalid requests get a 4xx problem that names the cause, and store nothing."""

import json

import pytest

from kmeansd.schemas.common import Problem

ROWS = [{"width": 1, "color": "red"}, {"width": 2, "color": "red"}]


def build_job(**overrides):
    """Return a job request whose spec has `overrides`. A value of None removes the key."""
    spec = {"kind": "kmeans", "k": 2, "data": ROWS} | overrides
    content = json.dumps({key: value for key, value in spec.items() if value is not None})
    return "POST", "/v1/jobs", {"content": content}


def build_form(**parts):
    """Return a multipart job request with `parts`."""
    return "POST", "/v1/jobs", {"files": parts}


SPEC = b'{"kind": "kmeans", "k": 2}'
MALFORMED_FORM = {"content": b"x", "headers": {"Content-Type": "multipart/form-data; boundary=b"}}
CASES = {
    "empty spec": (("POST", "/v1/jobs", {}), 400, "empty"),
    "empty upload": (("POST", "/v1/datasets", {}), 422, "empty"),
    "binary spec": (("POST", "/v1/jobs", {"content": b"\xff\xfe\x00"}), 400, "not valid JSON"),
    "spec that is a list": (("POST", "/v1/jobs", {"content": "[1]"}), 422, "JSON object"),
    "NaN": (build_job(data=[[1], [float("nan")]]), 400, "NaN"),
    "float64 overflow": (("POST", "/v1/jobs", {"content": '{"k": 1e999}'}), 400, "infinity"),
    "ragged inline rows": (build_job(data=[[1, 2], [3]]), 422, "row 2 has 1 values"),
    "ragged file": (build_form(file=b"a,b\n1,2\n3\n4,5\n", spec=SPEC), 422, "line 3"),
    "large ragged file": (
        build_form(file=b"a,b\n" + b"1,2\n" * 99_999 + b"3\n", spec=SPEC),
        422,
        "line 100001",
    ),
    "corrupt gzip": (build_form(file=b"\x1f\x8b\x08", spec=SPEC), 422, "gzip file is corrupt"),
    "corrupt Parquet": (
        build_form(file=b"PAR1\x15\x00", spec=SPEC),
        422,
        "Parquet file is corrupt",
    ),
    "corrupt Arrow": (build_form(file=b"ARROW1\0\0\xff", spec=SPEC), 422, "Arrow file is corrupt"),
    "corrupt workbook": (build_form(file=b"PK\x03\x04", spec=SPEC), 422, "archive is corrupt"),
    "PDF": (build_form(file=b"%PDF-1.7", spec=SPEC), 422, "a PDF"),
    "no rows": (build_job(data=[]), 422, "no rows"),
    "no numbers": (build_job(data=[{"a": "x"}, {"a": "x"}]), 422, "no column of numbers"),
    "unknown key": (build_job(restart=3), 422, "Did you mean 'restarts'?"),
    "unknown inner key": (build_job(silhouette={"maxrows": 3}), 422, "Did you mean 'max_rows'?"),
    "unknown kind": (build_job(kind="k-means"), 422, "Did you mean 'kmeans'?"),
    "unknown column": (build_job(columns=["Widht"]), 422, "Did you mean 'width'?"),
    "unknown id column": (build_job(id_column="zzz"), 422, "no column 'zzz'"),
    "repeated column": (build_job(columns=["width", "width"]), 422, "repeats 'width'"),
    "unknown dataset": (build_job(data=None, dataset="ds_00"), 422, "no dataset 'ds_00'"),
    "no table": (build_job(data=None), 422, "no table"),
    "two tables": (build_job(dataset="sales"), 422, "more than one table"),
    "k of 0": (build_job(k=0), 422, "'k' should be greater than or equal to 1"),
    "k above the rows": (build_job(k=3), 422, "k is 3, but the number of rows is 2"),
    "k of true": (build_job(k=True), 422, "'k' should be a valid integer"),
    "k with a fraction": (build_job(k=1.5), 422, "'k' should be a valid integer"),
    "k above its limit": (build_job(k=70_000), 422, "KMEANSD_MAX_K"),
    "restarts above their limit": (build_job(restarts=10_001), 422, "KMEANSD_MAX_RESTARTS"),
    "too few rows to choose k": (build_job(kind="choose_k", k=None), 422, "3 rows or more"),
    "k for another kind": (build_job(kind="mds"), 422, "'k' is not a known key"),
    "negative seed": (build_job(seed=-1), 422, "'seed'"),
    "misspelled choice": (
        build_job(init="kmeans+"),
        422,
        "'kmeans++' or 'random', or a valid list",
    ),
    "centers with the wrong shape": (build_job(init=[[1], [2, 3]]), 422, "2 centers"),
    "non-numeric center": (build_job(init=[[1], ["a"]]), 422, "'init.1.0'"),
    "form without a spec": (build_form(file=b"1\n2\n"), 400, "'spec'"),
    "form with another part": (build_form(files=b"1\n2\n", spec=SPEC), 400, "Did you mean 'file'?"),
    "broken form": (("POST", "/v1/jobs", MALFORMED_FORM), 400, "form"),
    "bad wait": (("GET", "/v1/jobs/job_00?wait=soon", {}), 422, "'wait'"),
    "unknown query option": (("GET", "/v1/jobs?statu=failed", {}), 422, "Did you mean 'status'?"),
    "bad cursor": (("GET", "/v1/datasets?after=x", {}), 422, "'after'"),
    "bad encoding": (("POST", "/v1/datasets?encoding=hex", {"content": "1\n"}), 422, "encoding"),
    "bad name": (("PUT", "/v1/datasets/ds_mine", {"content": "[1]"}), 422, "cannot be a name"),
    "unknown job": (("GET", "/v1/jobs/datasets", {}), 404, "no job"),
    "unknown route": (("GET", "/v2/jobs", {}), 404, "/docs"),
    "wrong method": (("PATCH", "/v1/jobs", {}), 405, "PATCH"),
}


@pytest.mark.parametrize(("http_request", "status", "cause"), CASES.values(), ids=CASES)
def test_invalid_request_is_rejected(client, store, http_request, status, cause):
    method, url, options = http_request
    keys_before = set(store.keys("kmeansd:t:*_*"))

    response = client.request(method, url, **options)

    problem = Problem.model_validate(response.json())
    assert (response.status_code, problem.status) == (status, status)
    assert response.headers["content-type"] == "application/problem+json"
    assert cause in problem.detail
    assert set(store.keys("kmeansd:t:*_*")) == keys_before


def test_field_errors_are_listed_up_to_a_limit(client):
    few_errors = client.post("/v1/jobs", json={"kind": "kmeans", "scale": "z", "a/b": 1}).json()
    many_errors = client.post(
        "/v1/jobs", json={"kind": "kmeans"} | {f"k{i}": 1 for i in range(9999)}
    ).json()

    assert {error["pointer"] for error in few_errors["errors"]} == {"/k", "/scale", "/a~1b"}
    assert len(many_errors["errors"]) == 20
