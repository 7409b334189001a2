import json

import numpy as np
import pytest
from PIL import Image

from harness.images import CAMERA, COFFEE, as_file, compute_psnr, open_image, to_array


def submit_image_job(client, content, view="full", **spec):
    form = {"files": {"file": content}, "data": {"spec": json.dumps(spec)}}
    return client.post("/v1/jobs", params={"wait": 60, "view": view}, **form)


def download_files(client, job):
    return {name: client.get(url).raise_for_status() for name, url in job["files"].items()}


def test_an_image_is_described(client):
    dataset = client.post("/v1/datasets", content=COFFEE.read_bytes()).json()
    expected = {"type": "image", "width": 600, "height": 400, "channels": 3, "warnings": []}
    assert dataset == dataset | expected == client.get(f"/v1/datasets/{dataset['id']}").json()


def test_encoded_image_decodes_to_the_identical_png(client):
    job = submit_image_job(client, CAMERA.read_bytes(), kind="vq").json()
    files, result = download_files(client, job), job["result"]
    image, encoded = files["image.png"].content, files["encoded.vq"].content
    assert set(files) == {
        "image.png",
        "comparison.png",
        "codebook.png",
        "encoded.vq",
        "report.html",
    }
    assert result["psnr"] == pytest.approx(compute_psnr(Image.open(CAMERA), open_image(image)))
    assert result["encoded_bytes"] == len(encoded)
    np.testing.assert_array_equal(to_array(result), to_array(image))
    for body in ({"content": encoded}, {"files": {"file": encoded}}):
        decoded = client.post("/v1/decode", **body)
        assert (decoded.headers["content-type"], decoded.content) == ("image/png", image)

    rejection = client.post("/v1/decode", content=encoded[:-100])
    assert (rejection.status_code, rejection.json()["code"]) == (422, "unreadable_data")
    summary = client.get(f"/v1/jobs/{job['id']}", params={"view": "summary"}).json()["result"]
    assert set(result) - set(summary) == {"codes", "image"}


def test_palette_job_serves_its_files(client):
    job = submit_image_job(client, COFFEE.read_bytes(), view="summary", kind="palette").json()
    files = download_files(client, job)
    assert set(files) == {"image.png", "comparison.png", "swatches.png", "report.html"}
    assert (
        len(open_image(files["image.png"].content).getcolors())
        == len(job["result"]["colors"])
        == 16
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CAMERA.read_bytes()[:20_000], "truncated"),
        (b"red,cat\nblue,dog\n", "not numbers"),
        (as_file(Image.new("L", (5, 50))), "larger than the image"),
        (b"GIF89a\xff\xff\xff\xff\0\0\0,\0\0\0\0\1\0\1\0\0\2\0;", "KMEANSD_MAX_PIXELS"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_image_is_rejected_with_the_cause(client, content, cause):
    rejection = submit_image_job(client, content, kind="vq")
    assert rejection.status_code == 422
    assert cause in rejection.json()["detail"]


@pytest.mark.parametrize("kind", ["vq", "palette"])
def test_an_exported_model_can_be_imported_and_applied(client, kind):
    fitted = submit_image_job(
        client, COFFEE.read_bytes(), kind=kind, save_as=f"coffee-{kind}"
    ).json()["result"]
    exported = client.get(f"/v1/models/{fitted['model']['id']}").content
    imported = client.put(f"/v1/models/copy-of-{kind}", content=exported).raise_for_status().json()
    applied = submit_image_job(
        client, COFFEE.read_bytes(), kind="predict", model=imported["id"]
    ).json()
    assert applied["result"]["model"]["name"] == f"copy-of-{kind}"
    assert applied["result"] | {"model": None} == fitted | {"model": None}
