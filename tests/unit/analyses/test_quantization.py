import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from sklearn.datasets import load_sample_image

from harness.images import (
    CAMERA,
    COFFEE,
    as_file,
    compute_mse,
    compute_psnr,
    extract_reference_patches,
    open_image,
    to_array,
)
from harness.in_process import load_source, run_job, run_job_with_artifacts
from harness.tables import EXAMPLES, TEST_DATA
from kmeansd import errors
from kmeansd.analyses.registry import create_analysis
from kmeansd.artifacts.image_export import decode_vq
from kmeansd.engine.core.unique_rows import find_unique_rows
from kmeansd.engine.quantization import image_fit
from kmeansd.engine.quantization.codebook import round_centers
from kmeansd.engine.runtime.thread_pool import ThreadPool
from kmeansd.schemas.validation import parse_spec
from kmeansd.settings import Settings

GRAY = np.asarray(Image.open(CAMERA))
PHOTO = np.asarray(Image.open(COFFEE).resize((101, 67)))
GRAY_16_BIT = (GRAY[:90, 100:220] * 257.0).astype(np.uint16) ^ np.uint16(5)
R_WITHIN_SS = 17_755_267


def as_text(matrix, **options):
    file = io.BytesIO()
    np.savetxt(file, matrix, **{"fmt": "%.10g"} | options)
    return file.getvalue()


def create_logo():
    """Return a red rectangle on a transparent background whose hidden pixels have other colors."""
    pixels = np.dstack([PHOTO, np.zeros(PHOTO.shape[:2], np.uint8)])
    pixels[20:40, 30:70] = 255, 0, 0, 255
    return pixels


def strip_warnings(result):
    return result | {"warnings": None}


@pytest.mark.parametrize("seed", range(3))
def test_camera_text_matrix_fits_as_well_as_r(seed):
    result, files = run_job_with_artifacts(as_text(GRAY), kind="vq", seed=seed)
    reconstructed = to_array(result)
    assert (result["k"], result["patches"], result["patch"]) == (40, 2700, [6, 6])
    assert result["within_ss"] <= R_WITHIN_SS
    assert result["psnr"] == pytest.approx(compute_psnr(GRAY, reconstructed))
    assert result["psnr"] >= 25.5
    assert len(np.unique(extract_reference_patches(reconstructed, 6, 6), axis=0)) == 40
    assert result["encoded_bytes"] == len(files["encoded.vq"]()) < 3500
    assert (result["raw_bytes"], result["ratio"]) == (97_200, 97_200 / result["encoded_bytes"])
    assert result == run_job(CAMERA.read_bytes(), kind="vq", seed=seed)


def test_reference_text_matrix_equals_the_sample_image():
    if not (path := TEST_DATA / "images/camera_360x270.txt").exists():
        pytest.skip(f"{path} is absent")
    assert run_job(path.read_bytes(), kind="vq") == run_job(CAMERA.read_bytes(), kind="vq")


@settings(max_examples=60)
@given(st.data(), st.sampled_from([(1, 8), (2, 8), (3, 8), (4, 8), (1, 16)]), st.integers(1, 300))
def test_vq_result_is_consistent_for_any_image_and_patch(data, layout, k):
    channels, depth = layout
    side_lengths = st.integers(1, 40)
    height, width = data.draw(side_lengths), data.draw(side_lengths)
    patch_height = data.draw(st.integers(1, min(height, 5)))
    patch_width = data.draw(st.integers(1, min(width, 5)))
    level_count = data.draw(st.sampled_from([3, 2**depth - 1]))
    pixels = np.random.default_rng(k).integers(level_count, size=(height, width, channels))
    pixels = pixels.astype(f"u{depth // 8}")
    content = as_file(pixels[..., 0] if channels == 1 else pixels)

    result, files = run_job_with_artifacts(
        content, kind="vq", k=k, patch=[patch_height, patch_width], restarts=1
    )

    reconstructed, codes = np.atleast_3d(to_array(result)), np.array(result["codes"])
    codebook = np.reshape(result["codebook"], (result["k"], patch_height, patch_width, channels))
    tiled = np.vstack([np.hstack(codebook[row]) for row in codes])
    np.testing.assert_array_equal(reconstructed, tiled[:height, :width])
    assert result["mse"] == pytest.approx(compute_mse(pixels, reconstructed))
    assert result["within_ss"] == pytest.approx(result["mse"] * pixels.size)
    assert set(codes.ravel()) == set(range(result["k"]))
    assert (result["k"] < k) == ("k_reduced" in result["warnings"])
    assert result["k"] == k or result["mse"] == 0
    full_patches = extract_reference_patches(pixels, patch_height, patch_width).astype(int)
    squared_distances = ((full_patches[:, None] - np.array(result["codebook"])) ** 2).sum(axis=2)
    full_patch_codes = codes[: height // patch_height, : width // patch_width]
    assert full_patch_codes.ravel().tolist() == squared_distances.argmin(1).tolist()
    assert decode_vq(files["encoded.vq"](), Settings()) == files["image.png"]()


def test_partial_patches_preserve_image_size_and_border():
    bright = PHOTO // 4 + 190
    reconstructed = to_array(run_job(as_file(bright), kind="vq"))
    assert reconstructed.shape == (67, 101, 3)
    assert reconstructed.min() >= 190


@pytest.mark.parametrize("kind", ["vq", "palette"])
def test_16_bit_grayscale_keeps_its_depth(kind):
    result = run_job(as_file(GRAY_16_BIT), kind=kind)
    reconstructed = to_array(result)
    assert (result["depth"], reconstructed.dtype) == (16, np.uint16)
    assert result["psnr"] == pytest.approx(compute_psnr(GRAY_16_BIT, reconstructed, 65_535))
    assert result["psnr"] > 23
    assert (reconstructed % 257).any()
    if kind == "palette":
        assert {color["grey"] for color in result["colors"]} == set(reconstructed.ravel())
        assert all(color["rgb"] == [round(color["grey"] / 257)] * 3 for color in result["colors"])


@pytest.mark.parametrize("kind", ["vq", "palette"])
def test_white_image_is_reconstructed_exactly(kind):
    result = run_job(as_file(Image.new("RGB", (20, 20), "white")), kind=kind)
    assert (result["k"], result["mse"], result["psnr"]) == (1, 0, None)
    assert list(result["warnings"]) == ["k_reduced"]
    assert (to_array(result, "RGB") == 255).all()


@pytest.mark.parametrize("kind", ["vq", "palette"])
def test_result_is_independent_of_thread_and_task_count(kind):
    spec = {"kind": kind, "k": 60, "restarts": 16, "seed": 3}
    content = as_file(Image.open(COFFEE).reduce(3))
    single_task = run_job(content, threads=1, piece_seconds=100, **spec)
    multi_task = run_job(content, threads=2, piece_seconds=1e-6, **spec)
    assert single_task.pop("pieces") == 1 < multi_task.pop("pieces")
    assert single_task == multi_task


@pytest.mark.parametrize(
    ("matrix", "intensities", "warns"),
    [
        ([[0.2, 0.4], [1, 0.6]], [[51, 102], [255, 153]], True),
        ([[7, 2], [1, 100]], [[7, 2], [1, 100]], False),
        ([[7.25, 2], [1, 100]], [[7, 2], [1, 100]], True),
        ([[7, 256], [1, 65_535]], [[7, 256], [1, 65_535]], False),
        ([[-1, -0.6], [0.2, 1]], [[0, 51], [153, 255]], True),
        ([[1e6, 2e6], [6e6, 3e6]], [[0, 51], [255, 102]], True),
        ([[-1e308, 1e308], [6e307, 1e308]], [[0, 255], [204, 255]], True),
        ([[-4, -4], [-4, -4]], [[0, 0], [0, 0]], True),
    ],
)
def test_table_uses_the_smallest_intensity_range_that_contains_it(matrix, intensities, warns):
    result = run_job(as_text(matrix), kind="vq", patch=1)
    assert to_array(result).tolist() == intensities
    assert ("tone_range" in result["warnings"]) == warns


@pytest.mark.parametrize(
    "content",
    [
        as_text(GRAY[:30, :30] / 255),
        as_text(GRAY[:30, :30], delimiter=","),
        GRAY[:30, :30],
        as_text(
            np.column_stack([range(30), GRAY[:30, :30]]),
            delimiter=",",
            header="".join(f",{column}" for column in range(30)),
            comments="",
        ),
    ],
    ids=["from 0 to 1", "commas", "npy", "pandas"],
)
def test_matrix_gives_the_same_result_in_every_file_format(content):
    expected = run_job(as_file(GRAY[:30, :30]), kind="vq", k=4)
    assert strip_warnings(run_job(content, kind="vq", k=4)) == strip_warnings(expected)


@pytest.mark.parametrize(
    ("content", "spec", "error", "message"),
    [
        ("a,b\nred,cat\nblue,dog\n", {}, errors.UnusableColumnError, "not numbers: 'a', 'b'"),
        ((EXAMPLES / "usarrests.csv").read_bytes(), {}, errors.UnusableColumnError, "not numbers"),
        ("1,2\n3,\n5,6\n", {}, errors.MissingValuesError, "'x2' is missing"),
        ("1,2\n3,inf\n5,6\n", {}, errors.UnusableColumnError, "'inf' in row 2"),
        (as_file(PHOTO), {"patch": [68, 2]}, errors.InvalidRequestError, "68 high.*67 high"),
        (as_file(PHOTO), {"patch": [2, 102]}, errors.InvalidRequestError, "102 wide.*101 wide"),
        (as_file(PHOTO), {"patch": [2, 2, 2]}, errors.InvalidRequestError, "height, width"),
        (as_file(PHOTO), {"patch": 0}, errors.InvalidRequestError, "'patch'"),
        (as_file(PHOTO), {"k": 70_000}, errors.LimitExceededError, "MAX_K"),
        (as_file(PHOTO), {"restarts": 70_000}, errors.LimitExceededError, "MAX_RESTARTS"),
        (COFFEE.read_bytes(), {"patch": 300}, errors.LimitExceededError, "MAX_COLUMNS"),
        ("1,2\n3,4\n", {"kind": "palette"}, errors.InvalidRequestError, "takes an image"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_invalid_input_is_rejected_at_submission(content, spec, error, message):
    with pytest.raises(error, match=message):
        create_analysis(
            parse_spec({"kind": "vq"} | spec), load_source(content), None, Settings(), ThreadPool()
        ).plan()


def test_pixel_limit_applies_to_a_table():
    spec, limits = parse_spec({"kind": "vq"}), Settings(max_pixels=99)
    with pytest.raises(errors.LimitExceededError, match="10 x 10 pixels"):
        create_analysis(spec, load_source(np.ones((10, 10))), None, limits, ThreadPool()).plan()


@pytest.mark.parametrize("k", [16, 64, 256])
@pytest.mark.parametrize("name", ["coffee", "camera", "china", "flower"])
def test_palette_has_lower_mse_than_median_cut(name, k):
    path = EXAMPLES / f"{name}.png"
    photo = Image.open(path) if path.exists() else Image.fromarray(load_sample_image(f"{name}.jpg"))
    result = run_job(as_file(photo, "BMP"), kind="palette", k=k)
    median_cut = photo.quantize(k, Image.Quantize.MEDIANCUT, dither=Image.Dither.NONE)
    mse = compute_mse(photo, to_array(result, photo.mode))
    assert result["mse"] == pytest.approx(mse)
    baseline_mse = compute_mse(photo, median_cut.convert(photo.mode))
    # With k = 256, both methods are lossless on the 8-bit grayscale photo.
    assert mse < baseline_mse or (name, k, mse) == ("camera", 256, 0)


@pytest.mark.parametrize(("k", "mode"), [(1, "P"), (16, "P"), (256, "P"), (257, "RGB")])
def test_palette_lists_the_colors_of_the_output_image(k, mode):
    result = run_job(as_file(PHOTO), kind="palette", k=k, restarts=2)
    reconstructed, colors = to_array(result, "RGB"), result["colors"]
    assert (open_image(result).mode, result["k"], len(colors)) == (mode, k, k)
    fractions = {
        rgb: count / (101 * 67) for count, rgb in Image.fromarray(reconstructed).getcolors(k)
    }
    assert {tuple(color["rgb"]): color["share"] for color in colors} == pytest.approx(fractions)
    assert colors == sorted(colors, key=lambda color: -color["share"])
    assert all(color["hex"] == "#{:02x}{:02x}{:02x}".format(*color["rgb"]) for color in colors)
    assert result["psnr"] == pytest.approx(compute_psnr(PHOTO, reconstructed))
    squared_distances = ((PHOTO[:, :, None] - np.array(list(fractions))) ** 2).sum(axis=3)
    assert result["within_ss"] == squared_distances.min(axis=2).sum()


def test_colors_are_weighted_by_pixel_count():
    pixels = np.uint8([[0] * 99 + [100, 255]])
    colors = run_job(as_file(pixels), kind="palette", k=2)["colors"]
    assert [color["grey"] for color in colors] == [1, 255]


def test_transparent_pixels_are_excluded_from_the_palette():
    result = run_job(as_file(create_logo()), kind="palette")
    assert [(color["hex"], color["share"]) for color in result["colors"]] == [("#ff0000", 1)]
    assert (open_image(result).mode, result["mse"], result["channels"]) == ("P", 0, 4)
    np.testing.assert_array_equal(to_array(result, "RGBA")[..., 3], create_logo()[..., 3])


@pytest.mark.parametrize("mode", ["LA", "RGBA"])
@pytest.mark.parametrize("alpha_count", [3, 256])
def test_each_pixel_keeps_its_alpha(mode, alpha_count):
    alpha = (
        np.random.default_rng(0)
        .choice(np.linspace(0, 255, alpha_count), (67, 101))
        .astype(np.uint8)
    )
    pixels = np.asarray(Image.fromarray(np.dstack([PHOTO, alpha])).convert(mode))
    result = run_job(as_file(pixels), kind="palette", k=8)
    reconstructed, is_visible = to_array(result, mode), alpha > 0
    assert open_image(result).mode == ("P" if alpha_count == 3 else mode)
    np.testing.assert_array_equal(reconstructed[..., -1], alpha)
    assert result["mse"] == pytest.approx(
        compute_mse(pixels[is_visible, :-1], reconstructed[is_visible, :-1])
    )


def test_fully_transparent_image_has_an_empty_palette():
    content = as_file(Image.new("RGBA", (9, 9)))
    result, files = run_job_with_artifacts(content, kind="palette")
    assert (result["k"], result["colors"], result["psnr"]) == (0, [], None)
    assert not to_array(result, "RGBA").any()
    assert open_image(files["swatches.png"]()).format == "PNG"
    with pytest.raises(errors.TooFewRowsError, match="transparent"):
        run_job(content, kind="palette", save_as="nothing")


@pytest.mark.parametrize(
    "pixels", [PHOTO, GRAY_16_BIT, create_logo(), create_logo()[..., 2:], PHOTO[:6]], ids=np.shape
)
@pytest.mark.parametrize(
    ("kind", "artifact"), [("vq", "codebook.png"), ("palette", "swatches.png")]
)
def test_previews_contain_the_colors_of_the_result(pixels, kind, artifact):
    result, files = run_job_with_artifacts(as_file(np.ascontiguousarray(pixels)), kind=kind, k=5)

    def get_color_set(content):
        is_16_bit = open_image(content).mode == "I;16"
        rgba = to_array(as_file(np.uint8(to_array(content) >> 8)) if is_16_bit else content, "RGBA")
        if rgba.size < 10**5:
            return {tuple(pixel[:3]) for pixel in rgba[rgba[..., 3] == 255].tolist()}
        return {color[:3] for _, color in Image.fromarray(rgba).getcolors(rgba.size)}

    comparison_colors = get_color_set(files["comparison.png"]())
    assert get_color_set(files["image.png"]()) <= comparison_colors
    assert get_color_set(as_file(np.ascontiguousarray(pixels))) <= comparison_colors
    palette = {tuple(color["rgb"]) for color in result.get("colors", ())}
    assert (palette or get_color_set(files["image.png"]())) <= get_color_set(files[artifact]())


@pytest.mark.parametrize(
    ("row_count", "column_count", "dtype"), [(2**20 + 9, 2, "u1"), (5000, 3, "u1"), (5000, 5, "u2")]
)
def test_find_unique_rows_returns_rows_counts_and_inverse(row_count, column_count, dtype):
    rows = (np.random.default_rng(0).integers(6, size=(row_count, column_count)) * 51).astype(dtype)
    distinct, counts, inverse = find_unique_rows(rows, ThreadPool())
    np.testing.assert_array_equal(distinct[inverse], rows)
    np.testing.assert_array_equal(np.bincount(inverse), counts)
    assert len(np.unique(distinct, axis=0)) == len(distinct)


def test_centers_that_round_to_one_value_leave_no_unused_code():
    encoding = round_centers(np.uint8([[0], [1], [9]]), np.array([[0.6], [1.4]]), ThreadPool())
    assert (encoding.codebook.tolist(), encoding.labels.tolist()) == ([[1], [9]], [0, 0, 1])


def test_sampled_fit_keeps_a_rare_color_and_has_similar_mse(monkeypatch):
    pixels = np.array(Image.open(COFFEE)) // 16
    pixels[0, 0], pixels[200:] = (255, 0, 255), 3
    spec = {"kind": "vq", "patch": [1, 2], "k": 8}
    unsampled = run_job(as_file(pixels), **spec)
    monkeypatch.setattr(image_fit, "get_max_fit_rows", lambda k, column_count: 600)
    assert len(np.unique(pixels.reshape(-1, 6), axis=0)) > 3000
    for seed in range(3):
        sampled = run_job(as_file(pixels), seed=seed, **spec)
        assert to_array(sampled)[0, 0].tolist() == [255, 0, 255]
        assert sampled["mse"] < 1.05 * unsampled["mse"]
