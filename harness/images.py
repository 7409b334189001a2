"""Sample images and image utilities that are independent of kmeansd."""

import base64
import io

import numpy as np
from PIL import Image

from harness.tables import EXAMPLES

CAMERA, COFFEE = EXAMPLES / "camera.png", EXAMPLES / "coffee.png"


def as_file(image, image_format="PNG", **options):
    """Encode `image`, a Pillow image or an array, in `image_format` with Pillow's `options`."""
    file = io.BytesIO()
    if not isinstance(image, Image.Image):
        image = Image.fromarray(image)
    image.save(file, image_format, **options)
    return file.getvalue()


def open_image(content):
    """Open `content`: an image file's bytes, or a job result with an inline image."""
    if isinstance(content, dict):
        content = base64.b64decode(content["image"]["base64"])
    return Image.open(io.BytesIO(content))


def to_array(content, mode=None):
    """Return the pixels of `open_image(content)`, converted to `mode` if that is set."""
    return np.asarray(open_image(content).convert(mode) if mode else open_image(content))


def extract_reference_patches(pixels, patch_height, patch_width):
    """Return the complete patches of `pixels`, flattened, in row-major order."""
    tops = range(0, len(pixels) - patch_height + 1, patch_height)
    lefts = range(0, pixels.shape[1] - patch_width + 1, patch_width)
    return np.array(
        [pixels[y : y + patch_height, x : x + patch_width].ravel() for y in tops for x in lefts]
    )


def compute_mse(original, reconstructed):
    """Return the mean squared error between `original` and `reconstructed`."""
    return float(np.mean((np.asarray(original, float) - np.asarray(reconstructed, float)) ** 2))


def compute_psnr(original, reconstructed, max_value=255):
    """Return the PSNR in dB of `reconstructed` against `original`, with peak `max_value`."""
    return 10 * np.log10(max_value**2 / compute_mse(original, reconstructed))


def generate_large_photo(megapixels, seed=0):
    """Upscale coffee.png to `megapixels`, and add noise so that almost all patches are unique."""
    height = round((megapixels * 1e6 / 1.5) ** 0.5)
    resized = np.asarray(Image.open(COFFEE).resize((height * 3 // 2, height)))
    noise = np.random.default_rng(seed).integers(-4, 5, resized.shape, np.int16)
    return (resized + noise).clip(0, 255).astype(np.uint8)
