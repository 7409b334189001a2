"""Backward compatibility with the data that release c7d1d2c stored, through HTTP and the CLI."""

import base64
import io
import json
import re
import shutil
import subprocess
from contextlib import contextmanager
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from PIL import Image

from harness.processes import KMEANSD, build_environment, start_service
from harness.tables import ROOT

RELEASE_DIRECTORY = ROOT / "tests" / "data" / "released" / "c7d1d2c"
RESPONSES = json.loads((RELEASE_DIRECTORY / "responses.json").read_text())
UNFINISHED_JOBS = json.loads((RELEASE_DIRECTORY / "unfinished_results.json").read_text())
ENCODED_VQ_PATH = RELEASE_DIRECTORY / "encoded.vq"
DECODED_PNG_PATH = RELEASE_DIRECTORY / "decoded.png"
JOBS_BY_KIND = {job["kind"]: job for path, job in RESPONSES.items() if path.startswith("/v1/jobs/")}
JOB_FILES = [(kind, name) for kind, job in JOBS_BY_KIND.items() for name in job["files"]]
MODEL_NAMES = ["segments", "codebook", "colors"]
# Keys that an import assigns anew.
MODEL_METADATA_KEYS = {"id", "name", "version", "created_at", "job"}
# Keys of a recomputed result whose values have changed since; CHANGELOG.md lists the changes.
UNSTABLE_KEYS = {"detail", "reason", "confidence", "candidates", "separation"}
FLOAT_TOLERANCE = 1e-6


@contextmanager
def serve_snapshot(snapshot_name, data_directory):
    """Restore `snapshot_name` as docs/operations.md describes, and yield a client."""
    version = subprocess.check_output(["redis-server", "--version"], text=True)
    if int(re.search(r"v=(\d+)", version)[1]) < 8:
        pytest.skip(f"{snapshot_name} is in the RDB format of Redis 8")
    (data_directory / "redis").mkdir(mode=0o700)
    shutil.copyfile(RELEASE_DIRECTORY / snapshot_name, data_directory / "redis" / "appendonly.aof")
    with start_service(data_directory) as (process, client):
        yield client
        assert "Traceback" not in process.read_output(), process.read_output()


@pytest.fixture(scope="module")
def restored_client(tmp_path_factory):
    """A service on store.rdb, for tests that create no objects."""
    with serve_snapshot("store.rdb", tmp_path_factory.mktemp("restored")) as client:
        yield client


@pytest.fixture(scope="module")
def writable_client(tmp_path_factory):
    """A second service on store.rdb, for tests that create jobs and models."""
    with serve_snapshot("store.rdb", tmp_path_factory.mktemp("writable")) as client:
        yield client


@pytest.fixture(scope="module")
def resumed_client(tmp_path_factory):
    with serve_snapshot("unfinished.rdb", tmp_path_factory.mktemp("resumed")) as client:
        yield client


def assert_subset(expected, actual, tolerance=0.0, ignored_keys=(), pointer=""):
    """Assert recursively that `actual` has every key and value of `expected`.

    Floats may differ by `tolerance`, relative or absolute. Values under `ignored_keys` are not
    compared. `pointer` is the JSON pointer for failure messages.
    """
    if isinstance(expected, dict):
        assert isinstance(actual, dict), pointer
        for key, value in expected.items():
            assert key in actual, f"{pointer}/{key} is missing"
            if key not in ignored_keys:
                assert_subset(value, actual[key], tolerance, ignored_keys, f"{pointer}/{key}")
    elif isinstance(expected, list):
        assert isinstance(actual, list), pointer
        assert len(actual) == len(expected), pointer
        for index, value in enumerate(expected):
            assert_subset(value, actual[index], tolerance, ignored_keys, f"{pointer}/{index}")
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, rel=tolerance, abs=tolerance), pointer
    else:
        assert actual == expected, pointer


def exclude_keys(mapping, keys):
    return {key: value for key, value in mapping.items() if key not in keys}


def get_json(client, path):
    return client.get(path).raise_for_status().json()


def download_file(client, kind, file_name):
    return client.get(JOBS_BY_KIND[kind]["files"][file_name]).raise_for_status()


def decode_pixels(png_bytes):
    with Image.open(io.BytesIO(png_bytes), formats=["PNG"]) as image:
        return np.asarray(image.convert("RGBA"))


def decode_result_pixels(result):
    return decode_pixels(base64.b64decode(result["image"]["base64"]))


def assert_decoded_image(png_bytes):
    expected = decode_pixels(DECODED_PNG_PATH.read_bytes())
    np.testing.assert_array_equal(decode_pixels(png_bytes), expected)


def assert_model_reproduces_fit(client, model_ref, kind):
    """Assert that a `predict` job with `model_ref` gives the output of the stored `kind` job."""
    job = JOBS_BY_KIND[kind]
    expected = job["result"]
    actual = client.run_job(kind="predict", model=model_ref, dataset=job["dataset"])
    if kind == "kmeans":
        assert actual["labels"] == expected["labels"]
        assert actual["sizes"] == expected["sizes"]
    else:
        np.testing.assert_array_equal(decode_result_pixels(actual), decode_result_pixels(expected))
        assert actual.get("codes") == expected.get("codes")


@pytest.mark.parametrize("path", RESPONSES)
def test_stored_response_is_returned(restored_client, path):
    assert_subset(RESPONSES[path], get_json(restored_client, path))


@pytest.mark.parametrize("collection", ["datasets", "jobs", "models", "schedules"])
def test_list_returns_stored_objects_newest_first(restored_client, collection):
    stored = [body for path, body in RESPONSES.items() if path.startswith(f"/v1/{collection}/")]
    stored.sort(key=lambda body: body["created_at"], reverse=True)
    keys = {"id", "name", "version", "kind", "status", "created_at"}
    expected = [{key: body[key] for key in keys & body.keys()} for body in stored]

    page = get_json(restored_client, f"/v1/{collection}")

    assert_subset({"items": expected, "next": None}, page)


def test_stored_image_dataset_has_a_size(restored_client):
    dataset = get_json(restored_client, "/v1/datasets/image")
    pixel_bytes = dataset["width"] * dataset["height"] * dataset["channels"]

    assert pixel_bytes < dataset["size_bytes"] < pixel_bytes + 2000


@pytest.mark.parametrize("kind", JOBS_BY_KIND)
def test_job_list_filters_by_kind_and_status(restored_client, kind):
    page = get_json(restored_client, f"/v1/jobs?kind={kind}&status=succeeded")

    assert [job["id"] for job in page["items"]] == [JOBS_BY_KIND[kind]["id"]]


@pytest.mark.parametrize(("kind", "file_name"), JOB_FILES)
def test_job_file_has_its_format(restored_client, kind, file_name):
    response = download_file(restored_client, kind, file_name)
    media_type = response.headers["content-type"].partition(";")[0]

    match file_name.rpartition(".")[2]:
        case "png":
            assert media_type == "image/png"
            assert decode_pixels(response.content).size > 0
        case "svg":
            assert media_type == "image/svg+xml"
            assert ElementTree.fromstring(response.content).tag.endswith("}svg")
        case "html":
            assert media_type == "text/html"
            assert response.text.lower().startswith("<!doctype html")
        case "csv":
            assert media_type == "text/csv"
            assert response.text.startswith("id,")
        case "parquet":
            assert response.content.startswith(b"PAR1")
        case "vq":
            assert response.content == ENCODED_VQ_PATH.read_bytes()
        case extension:
            pytest.fail(f"no check for the extension {extension!r}")


@pytest.mark.parametrize("file_name", ["rows.csv", "rows.parquet"])
@pytest.mark.parametrize("kind", ["kmeans", "choose_k", "predict", "mds"])
def test_row_file_matches_stored_result(restored_client, kind, file_name):
    result = JOBS_BY_KIND[kind]["result"]
    read_table = pl.read_csv if file_name == "rows.csv" else pl.read_parquet

    table = read_table(io.BytesIO(download_file(restored_client, kind, file_name).content))

    if kind == "mds":
        expected = [row or [None] * result["dimensions"] for row in result["coordinates"]]
        assert_subset(expected, [list(row) for row in table.drop("id").rows()], FLOAT_TOLERANCE)
    else:
        assert table["label"].to_list() == result.get("fit", result)["labels"]


@pytest.mark.parametrize("kind", ["vq", "palette"])
def test_image_file_matches_stored_result(restored_client, kind):
    actual = decode_pixels(download_file(restored_client, kind, "image.png").content)

    np.testing.assert_array_equal(actual, decode_result_pixels(JOBS_BY_KIND[kind]["result"]))


def test_vq_image_file_matches_released_image(restored_client):
    assert_decoded_image(download_file(restored_client, "vq", "image.png").content)


def test_vq_file_decodes_over_http(restored_client):
    response = restored_client.post("/v1/decode", content=ENCODED_VQ_PATH.read_bytes())

    assert_decoded_image(response.raise_for_status().content)


def test_vq_file_decodes_with_cli(tmp_path):
    output_path = tmp_path / "decoded.png"

    subprocess.run(
        [KMEANSD, "decode", ENCODED_VQ_PATH, "--out", output_path],
        env=build_environment(),
        check=True,
    )

    assert_decoded_image(output_path.read_bytes())


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_stored_model_reproduces_fit(writable_client, name):
    assert_model_reproduces_fit(
        writable_client, f"{name}@1", RESPONSES[f"/v1/models/{name}"]["kind"]
    )


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_exported_model_imports_and_reproduces_fit(writable_client, name):
    exported = RESPONSES[f"/v1/models/{name}"]

    writable_client.put(f"/v1/models/{name}-copy", json=exported).raise_for_status()

    imported = get_json(writable_client, f"/v1/models/{name}-copy")
    assert_subset(exclude_keys(exported, MODEL_METADATA_KEYS), imported)
    assert_model_reproduces_fit(writable_client, f"{name}-copy", exported["kind"])


def test_stored_model_predicts_synchronously(writable_client):
    model = RESPONSES["/v1/models/segments"]
    table = pl.read_csv(ROOT / "examples" / "penguins_raw.csv", null_values="NA")

    response = writable_client.post(
        "/v1/models/segments@1/predict", json={"data": table.select(model["columns"]).to_dicts()}
    )

    expected = JOBS_BY_KIND["predict"]["result"]
    actual = response.raise_for_status().json()
    assert actual["labels"] == expected["labels"]
    assert_subset(expected["distances"], actual["distances"], FLOAT_TOLERANCE)


def test_fit_continues_from_stored_model(writable_client):
    job = JOBS_BY_KIND["kmeans"]

    result = writable_client.run_job(
        dataset="table",
        k=3,
        columns=job["spec"]["columns"],
        missing="mean",
        continue_from="segments@1",
    )

    assert result["labels"] == job["result"]["labels"]
    assert result["changes"]["moved_share"] == 0
    assert result["changes"]["sizes_before"] == job["result"]["sizes"]


def test_stored_schedule_runs(writable_client):
    job = writable_client.post("/v1/schedules/nightly/run?wait=60").raise_for_status().json()

    assert (job["status"], job["schedule"]) == ("succeeded", "nightly")
    # Its spec has no `missing`, whose default is `partial`. Rows 3 and 271 have no numbers.
    label_pairs = zip(
        job["result"]["labels"], JOBS_BY_KIND["kmeans"]["result"]["labels"], strict=True
    )
    assert {row for row, (label, stored) in enumerate(label_pairs) if label != stored} <= {3, 271}
    assert_subset({"name": "segments", "version": 2}, job["result"]["model"])


@pytest.mark.parametrize("name", UNFINISHED_JOBS)
def test_unfinished_job_completes_with_uninterrupted_result(resumed_client, name):
    expected = UNFINISHED_JOBS[name]

    job = resumed_client.get_job(expected["id"], wait=60)

    assert job["status"] == "succeeded", job
    # A saved model's id is random, so only its name and version are compared.
    assert_subset(expected["result"], job["result"], FLOAT_TOLERANCE, UNSTABLE_KEYS | {"id"})
