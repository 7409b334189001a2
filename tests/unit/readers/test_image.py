import json
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageCms

from harness.images import COFFEE, as_file, compute_mse, to_array
from harness.in_process import load_source
from harness.tables import TEST_DATA
from kmeansd.errors import LimitExceededError, UnreadableDataError
from kmeansd.readers.image.reader import read_image
from kmeansd.settings import Settings

SUITES = TEST_DATA / "formats"
needs_suites = pytest.mark.skipif(not SUITES.exists(), reason=f"{SUITES} is absent")
PHOTO = np.asarray(Image.open(COFFEE).resize((60, 40)))
INTENSITIES = np.arange(0, 65_536, 32, dtype=np.uint16).reshape(32, 64)
FORMATS = ["PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF"]


def read_pixels(content):
    image = load_source(content)
    return image.read_pixels(), [warning.code for warning in image.description.warnings]


def build_png(*chunks):
    framed = (
        struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))
        for name, body in (*chunks, (b"IEND", b""))
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def build_png_with_size(width, height):
    header = struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
    return build_png((b"IHDR", header), (b"IDAT", zlib.compress(bytes(width + 1))))


@needs_suites
def test_pngsuite_images_match_expected_values():
    expected = json.loads((SUITES / "pngsuite/expected_rgba.json").read_text())
    assert len(expected) == 36
    for name, values in expected.items():
        pixels, warnings = read_pixels((SUITES / "pngsuite" / name).read_bytes())
        channels, is_16_bit = pixels.shape[2], name.endswith("16.png")
        assert (channels < 3) == (name[4] in "04") or name[4] == "3", name
        assert (pixels.dtype == np.uint16) == (
            name[3:] in ("n0g16.png", "i0g16.png") and name[0] == "b"
        )
        reduced = is_16_bit and pixels.dtype == np.uint8
        assert warnings == (["depth_reduced"] if reduced else []), name
        rgba = np.full((32, 32, 4), np.iinfo(pixels.dtype).max)
        rgba[..., :3] = pixels[..., : 3 if channels > 2 else 1]
        if channels in (2, 4):
            rgba[..., 3] = pixels[..., -1]
        np.testing.assert_array_equal(rgba.ravel(), np.array(values) >> (8 if reduced else 0), name)


@needs_suites
@pytest.mark.parametrize("orientation", range(2, 9))
def test_exif_orientation_is_applied(orientation):
    first, other = (
        read_pixels((SUITES / f"exif/Landscape_{n}.jpg").read_bytes())[0] for n in (1, orientation)
    )
    assert other.shape == (300, 450, 3)
    assert compute_mse(first, other) < compute_mse(first, first[:, ::-1]) / 20


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_exif_rotation_is_applied_exactly_once(image_format):
    exif = Image.Exif()
    exif[0x0112] = 6
    pixels, _ = read_pixels(
        as_file(np.rot90(PHOTO), image_format, exif=exif, quality=100)
        if image_format != "TIFF"
        else as_file(np.rot90(PHOTO), image_format, exif=exif)
    )
    assert pixels.shape == PHOTO.shape
    assert compute_mse(pixels, PHOTO) < 40


@pytest.mark.parametrize("image_format", FORMATS)
def test_format_is_detected_from_content(image_format):
    content = as_file(PHOTO, image_format)
    image = load_source(content)
    description = image.description
    assert (description.format, description.width, description.height) == (
        image_format.lower(),
        60,
        40,
    )
    assert (description.channels, description.depth, description.warnings) == (3, 8, [])
    np.testing.assert_array_equal(image.read_pixels(), to_array(content, "RGB"))


@pytest.mark.parametrize("name", ["BMI", "BM", "GIF89a", "RIFF", "II*", "MM"])
def test_csv_starting_with_image_magic_is_a_table(name):
    assert load_source(f"{name},height of person\n1,2\n3,4\n").description.type == "table"


@pytest.mark.parametrize("image_format", ["PNG", "TIFF", "BMP"])
def test_one_bit_is_black_and_white(image_format):
    bits = PHOTO[..., 0] > 128
    np.testing.assert_array_equal(read_pixels(as_file(bits, image_format))[0][..., 0], bits * 255)


@pytest.mark.parametrize("image_format", ["JPEG", "TIFF"])
def test_cmyk_is_converted_to_rgb(image_format):
    for cmyk, color in {(0, 255, 255, 0): (255, 0, 0), (0, 0, 0, 255): (0, 0, 0)}.items():
        pixels, _ = read_pixels(as_file(Image.new("CMYK", (8, 8), cmyk), image_format))
        np.testing.assert_allclose(pixels, np.broadcast_to(color, (8, 8, 3)), atol=2)


def test_gray_palette_gives_grayscale_with_transparency():
    image = Image.fromarray(np.uint8([[0, 1, 2]]))
    image.putpalette([200] * 3 + [90] * 3 + [10] * 3)
    assert read_pixels(as_file(image))[0].tolist() == [[[200], [90], [10]]]
    assert read_pixels(as_file(image, transparency=1))[0].tolist() == [
        [[200, 255], [90, 0], [10, 255]]
    ]


def test_opaque_alpha_channel_is_dropped():
    np.testing.assert_array_equal(
        read_pixels(as_file(Image.fromarray(PHOTO).convert("RGBA")))[0], PHOTO
    )


@pytest.mark.parametrize("dtype", ["<u2", ">u2", "<i4", "<f4"])
def test_high_bit_depth_tiff_preserves_intensities(dtype):
    pixels, warnings = read_pixels(as_file(INTENSITIES.astype(dtype), "TIFF"))
    np.testing.assert_array_equal(pixels[..., 0], INTENSITIES)
    assert warnings == []


def test_white_is_zero_16_bit_tiff_is_inverted():
    black_is_zero = struct.pack("<HHIH", 262, 3, 1, 1)
    content = as_file(INTENSITIES, "TIFF").replace(black_is_zero, black_is_zero[:-2] + b"\0\0")
    np.testing.assert_array_equal(read_pixels(content)[0][..., 0], 65_535 - INTENSITIES)


def test_float_tiff_with_nan_is_rejected():
    with pytest.raises(UnreadableDataError, match="not finite"):
        read_pixels(as_file(np.float32([[0, np.nan]]), "TIFF"))


@pytest.mark.parametrize("image_format", ["GIF", "PNG", "WEBP", "TIFF"])
def test_only_first_frame_is_read(image_format):
    first, second = (Image.new("RGB", (4, 4), color) for color in ("red", "blue"))
    pixels, warnings = read_pixels(
        as_file(first, image_format, save_all=True, append_images=[second], lossless=True)
    )
    assert (pixels[0, 0].tolist(), warnings) == ([255, 0, 0], ["first_frame"])


@pytest.mark.parametrize("channels", [3, 4])
def test_color_profile_is_applied_unless_srgb(channels):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")
    photo = np.dstack([PHOTO, PHOTO[..., 0]])[..., :channels]
    for profile, expected, expected_warnings in (
        (srgb, photo, []),
        (swapped, photo[..., [2, 1, 0, 3][:channels]], ["color_profile"]),
        (b"not a profile", photo, ["color_profile"]),
    ):
        pixels, warnings = read_pixels(as_file(photo, icc_profile=profile))
        np.testing.assert_allclose(pixels, expected, atol=1)
        assert warnings == expected_warnings


@pytest.mark.parametrize("image_format", FORMATS)
@pytest.mark.parametrize("fraction", [0.02, 0.5, 0.9])
def test_truncated_image_is_rejected(image_format, fraction):
    content = as_file(PHOTO, image_format)
    with pytest.raises(UnreadableDataError, match=f"{image_format} image is truncated"):
        read_pixels(content[: max(20, int(fraction * len(content)))])


@pytest.mark.parametrize("image_format", FORMATS)
@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
def test_corrupt_image_is_read_or_rejected(image_format):
    content, rng, rejected_count = as_file(PHOTO, image_format), np.random.default_rng(0), 0
    for _ in range(150):
        corrupt = bytearray(content)
        corrupt[rng.integers(20, rng.choice([200, len(content)]))] ^= rng.integers(1, 256)
        try:
            parsed = read_image(bytes(corrupt), Settings.model_construct(max_pixels=10**6))
        except (UnreadableDataError, LimitExceededError):
            rejected_count += 1
        else:
            description = parsed.description
            assert (
                len(parsed.parts["pixels"]) * 8
                == description.width * description.height * description.channels * description.depth
            )
    assert rejected_count > 0


def test_png_with_missing_scanlines_is_rejected():
    with pytest.raises(UnreadableDataError, match="truncated"):
        read_pixels(build_png_with_size(50, 50))


@pytest.mark.parametrize(
    "content",
    [
        build_png_with_size(10_001, 10_000),
        build_png_with_size(100_000, 2**30),
        b"GIF89a\1\0\1\0\0\0\0!\xf9\4\x08\0\0\0\0,\0\0\0\0\xff\xff\xff\xff\0\2\0;",
    ],
    ids=["just over", "far over", "a GIF's frame"],
)
@pytest.mark.filterwarnings("error::PIL.Image.DecompressionBombWarning")
def test_declared_size_above_pixel_limit_is_rejected(content):
    with pytest.raises(LimitExceededError, match=r"100,000,000 \(KMEANSD_MAX_PIXELS\)"):
        read_pixels(content)


@pytest.mark.filterwarnings("error::PIL.Image.DecompressionBombWarning")
def test_max_pixels_overrides_pillow_limit_only_during_the_read(monkeypatch):
    content = as_file(PHOTO)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)

    np.testing.assert_array_equal(read_pixels(content)[0], PHOTO)
    assert Image.MAX_IMAGE_PIXELS == 100


def test_unsupported_format_error_names_the_format():
    with pytest.raises(UnreadableDataError, match="HEIC"):
        read_pixels(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic")
