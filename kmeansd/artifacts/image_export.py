"""Renderers for the files of an image job. Each has a single format, so ignores the extension."""

import base64
import io

import numpy as np
from PIL.PngImagePlugin import PngImageFile

from kmeansd.artifacts import image_previews
from kmeansd.artifacts.context import CompletedJob
from kmeansd.datasets.image import get_sample_dtype
from kmeansd.images.conversion import read_source_pixels
from kmeansd.images.patches import QuantizedImage
from kmeansd.images.png import to_pillow, to_png
from kmeansd.images.vq_format import read_vq, write_vq
from kmeansd.schemas.kinds.images import ImageResult, PaletteResult, VqResult
from kmeansd.settings import Settings


def render_image(job: CompletedJob, _extension: str) -> bytes:
    """Return the output image of `job` as a PNG."""
    assert isinstance(job.result, ImageResult)
    assert job.result.image
    return base64.b64decode(job.result.image.base64)


def render_comparison(job: CompletedJob, extension: str) -> bytes:
    """Render the input and output images of `job` side by side."""
    result = job.result
    assert isinstance(result, ImageResult)
    original = to_pillow(read_source_pixels(job.source)[0])
    # `Image.open` would apply Pillow's pixel limit, which may be lower than ours.
    quantized = PngImageFile(io.BytesIO(render_image(job, extension)))
    size = f", {result.encoded_bytes:,} bytes" if isinstance(result, VqResult) else ""
    quality = "unchanged" if result.psnr is None else f"PSNR {result.psnr:.1f} dB"
    caption = f"k = {result.k:,}{size}, {quality}"
    return to_png(image_previews.draw_comparison(original, quantized, caption))


def render_encoded(job: CompletedJob, _extension: str) -> bytes:
    """Encode the codebook and codes of `job` in the `.vq` format."""
    return write_vq(_to_quantized_image(job))


def render_codebook(job: CompletedJob, _extension: str) -> bytes:
    """Render the codebook patches of `job` as a grid."""
    return to_png(image_previews.draw_codebook(_to_quantized_image(job)))


def render_swatches(job: CompletedJob, _extension: str) -> bytes:
    """Render the palette of `job` as a grid."""
    assert isinstance(job.result, PaletteResult)
    return to_png(image_previews.draw_swatches(job.result.colors))


def decode_vq(content: bytes, settings: Settings) -> bytes:
    """Convert the `content` of `encoded.vq` to `image.png`, within the limits of `settings`."""
    return to_png(to_pillow(read_vq(content, settings).to_pixels()))


def _to_quantized_image(job: CompletedJob) -> QuantizedImage:
    result = job.result
    assert isinstance(result, VqResult)
    patches = np.array(result.codebook, get_sample_dtype(result.depth))
    codebook = patches.reshape(result.k, *result.patch, result.channels)
    return QuantizedImage(result.height, result.width, codebook, np.array(result.codes, np.int32))
