import numpy as np
import pytest
from PIL import Image
from pydantic import ValidationError

from harness.images import COFFEE, as_file, compute_mse, extract_reference_patches, to_array
from harness.in_process import run_job, run_job_with_artifacts
from kmeansd.artifacts.image_export import decode_vq
from kmeansd.errors import ModelMismatchError
from kmeansd.schemas.models import MODELS
from kmeansd.settings import Settings

RGB = Image.open(COFFEE).resize((90, 60))
RGBA = Image.merge(
    "RGBA", [*RGB.split(), RGB.getchannel("B").point(lambda blue: 255 * (blue < 200))]
)
IMAGES = {mode: as_file(RGB.convert(mode)) for mode in ("L", "RGB")}
IMAGES |= {mode: as_file(RGBA.convert(mode)) for mode in ("LA", "RGBA")}
IMAGES["16-bit"] = as_file(to_array(IMAGES["L"]) * np.uint16(257))
VQ = {"kind": "vq", "channels": 1, "depth": 8, "patch": [1, 2], "codebook": [[0, 0], [9, 255]]}
PALETTE = {"kind": "palette", "channels": 3, "depth": 8, "colors": [[0, 0, 0], [255, 0, 0]]}


def fit_model(kind, layout):
    return run_job(IMAGES[layout], kind=kind, k=7, save_as="m")["saved"]


def predict(content, model):
    return run_job_with_artifacts(content, kind="predict", model="m", stored=model)


@pytest.mark.parametrize("kind", ["vq", "palette"])
@pytest.mark.parametrize("layout", IMAGES)
def test_prediction_on_the_training_image_reproduces_result_and_artifacts(kind, layout):
    fitted, fitted_files = run_job_with_artifacts(IMAGES[layout], kind=kind, k=7, save_as="m")
    predicted, files = predict(IMAGES[layout], fitted["saved"])
    assert predicted == fitted | {"saved": None}
    assert {name: render() for name, render in files.items()} == {
        name: render() for name, render in fitted_files.items()
    }


def test_no_model_is_saved_without_save_as():
    assert run_job(IMAGES["L"], kind="vq")["saved"] is None


def test_codebook_encodes_an_image_with_fewer_than_k_patches():
    model, pixels = fit_model("vq", "RGB"), np.asarray(RGB.rotate(30))[20:32, 40:58]
    result, files = predict(as_file(pixels), model)
    patches = extract_reference_patches(pixels, 6, 6)
    squared_distances = ((patches[:, None] - np.array(model["codebook"])) ** 2).sum(axis=2)
    assert (result["codebook"], result["k"]) == (model["codebook"], 7)
    assert result["codes"] == squared_distances.argmin(axis=1).reshape(2, 3).tolist()
    assert result["mse"] == pytest.approx(compute_mse(pixels, to_array(result)))
    assert decode_vq(files["encoded.vq"](), Settings()) == files["image.png"]()


def test_imported_palette_lists_unused_colors():
    result, _ = predict(as_file(Image.new("RGB", (3, 3), (200, 10, 10))), PALETTE)
    fractions = [(color["hex"], color["share"]) for color in result["colors"]]
    assert fractions == [("#ff0000", 1), ("#000000", 0)]
    assert result["mse"] == (55**2 + 200) / 3


def test_codebook_accepts_a_table():
    assert predict([[1, 2, 20, 200]], VQ)[0]["codes"] == [[0, 1]]


@pytest.mark.parametrize(
    ("kind", "model_layout", "image_layout", "mode"),
    [
        ("vq", "RGB", "L", "RGB"),
        ("vq", "LA", "L", "LA"),
        ("vq", "RGBA", "LA", "RGBA"),
        ("vq", "RGBA", "RGB", "RGBA"),
        ("vq", "16-bit", "L", None),
        ("palette", "RGB", "LA", "RGBA"),
        ("palette", "16-bit", "L", None),
    ],
)
def test_image_is_losslessly_converted_to_the_model_layout(kind, model_layout, image_layout, mode):
    model = fit_model(kind, model_layout)
    result, _ = predict(IMAGES[image_layout], model)
    converted = as_file(to_array(IMAGES[image_layout], mode)) if mode else IMAGES["16-bit"]
    assert list(result["warnings"]) == ["image_widened"]
    assert result["image"] == predict(converted, model)[0]["image"]
    assert result["mse"] < 0.05 * 4 ** result["depth"]


@pytest.mark.parametrize(
    ("model", "content", "message"),
    [
        (VQ, IMAGES["RGB"], "for 8-bit gray, and the image is 8-bit color"),
        (VQ, IMAGES["16-bit"], "is 16-bit gray"),
        (VQ, [[1, 300]], "is 16-bit gray"),
        (VQ | {"channels": 3, "codebook": [[0] * 6]}, IMAGES["LA"], "is 8-bit gray with alpha"),
        (VQ, [[1], [2]], "larger than the image"),
        (PALETTE, [[1, 2]], "this is a table"),
        (PALETTE, IMAGES["16-bit"], "is 16-bit gray"),
        (PALETTE | {"channels": 1, "colors": [[0]]}, IMAGES["RGB"], "is 8-bit color"),
        (PALETTE | {"channels": 1, "depth": 16, "colors": [[0]]}, IMAGES["LA"], "with alpha"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_incompatible_image_is_rejected(model, content, message):
    with pytest.raises(ModelMismatchError, match=message):
        predict(content, model)


@pytest.mark.parametrize(
    ("model", "overrides"),
    [
        *((VQ, {"codebook": invalid}) for invalid in ([], [[]], [[0]], [[0, 0], [0, 0, 0]])),
        *((VQ, {"codebook": [[0, invalid]]}) for invalid in (256, -1, 0.5, None, "1", True)),
        *((VQ, {"patch": invalid}) for invalid in ([2], [0, 2], 2)),
        *((VQ, {"channels": invalid}) for invalid in (0, 5, True)),
        (VQ, {"depth": 12}),
        (VQ, {"format_version": 3}),
        (PALETTE, {"depth": 16}),
        *((PALETTE, {"channels": invalid}) for invalid in (2, 4, True, 3.0)),
        *((PALETTE, {"colors": invalid}) for invalid in ([], [[0, 0]], [[0, 0, 256]], ["#ff0000"])),
    ],
)
def test_invalid_model_error_names_the_invalid_key(model, overrides):
    with pytest.raises(ValidationError) as raised:
        MODELS[model["kind"]].model_validate(model | overrides)
    assert {error["loc"][0] for error in raised.value.errors()} == set(overrides)
