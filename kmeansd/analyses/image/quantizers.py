"""Quantizers, which split an image into vectors and rebuild it from their codebook entries."""

import base64
import math
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from kmeansd.analyses.base import AnalysisOutput
from kmeansd.datasets.image import Pixels, get_bit_depth, has_alpha
from kmeansd.engine.core.unique_rows import UniqueRows, find_unique_rows
from kmeansd.engine.quantization.codebook import Encoding
from kmeansd.engine.runtime.thread_pool import ThreadPool
from kmeansd.errors import TooFewRowsError
from kmeansd.images.patches import QuantizedImage, extract_patches, get_grid_shape, split_row_slices
from kmeansd.images.png import encode_indexed_png, to_pillow, to_png
from kmeansd.images.vq_format import write_vq
from kmeansd.schemas.kinds.images import Color, ImageResult, InlineImage, PaletteResult, VqResult
from kmeansd.schemas.models import ModelDocument, PaletteModel, VqModel

_IMAGE_FILES = ("image.png", "comparison.png")


class Quantizer(Protocol):
    """An image as vectors: patches or colors. An `Encoding` has a label for each unique row."""

    unique_rows: UniqueRows

    def build_output(self, encoding: Encoding) -> AnalysisOutput:
        """Rebuild the image with each vector replaced by its entry in `encoding`."""

    def build_model(self, encoding: Encoding) -> ModelDocument:
        """Return the codebook of `encoding` as a model."""


class PatchQuantizer(Quantizer):
    def __init__(self, pixels: Pixels, patch: Sequence[int], thread_pool: ThreadPool) -> None:
        self._pixels, self._patch, self._thread_pool = pixels, list(patch), thread_pool
        self.unique_rows = find_unique_rows(extract_patches(pixels, patch), thread_pool)

    def build_output(self, encoding: Encoding) -> AnalysisOutput:
        pixels, patch, codebook = self._pixels, self._patch, encoding.codebook
        check_canceled = self._thread_pool.check_canceled
        height, width, channels = pixels.shape
        grid_shape = get_grid_shape(height, width, patch)
        codes = encoding.labels.take(self.unique_rows.inverse).reshape(grid_shape)
        image = QuantizedImage(height, width, codebook.reshape(-1, *patch, channels), codes)
        encoded, decoded = write_vq(image, check_canceled), image.to_pixels(check_canceled)

        # The distances in `encoding` include the padding beyond the image's edge.
        def sum_squared_errors(row_slice: slice) -> float:
            errors = np.subtract(pixels[row_slice], decoded[row_slice], dtype=np.int32).ravel()
            return float(np.einsum("i,i", errors, errors, dtype=np.int64))

        within_ss = sum(self._thread_pool.map(sum_squared_errors, split_row_slices(pixels)))
        png = to_png(to_pillow(decoded), check_canceled)
        result = VqResult(
            **dict(_summarize_image(pixels, png, len(codebook), within_ss, pixels.size)),
            patch=patch,
            patches=codes.size,
            codebook=codebook,
            codes=codes,
            raw_bytes=pixels.nbytes,
            encoded_bytes=len(encoded),
            ratio=pixels.nbytes / len(encoded),
        )
        files = [*_IMAGE_FILES, "encoded.vq", "codebook.png"]
        return AnalysisOutput(result, [], files, rendered_files={"encoded.vq": encoded})

    def build_model(self, encoding: Encoding) -> VqModel:
        return VqModel(
            kind="vq",
            channels=self._pixels.shape[2],
            depth=get_bit_depth(self._pixels),
            patch=self._patch,
            codebook=encoding.codebook.tolist(),
        )


class ColorQuantizer(Quantizer):
    """Quantizes the pixels that are not fully transparent. Each pixel keeps its alpha."""

    def __init__(self, pixels: Pixels, thread_pool: ThreadPool) -> None:
        self._pixels, self._thread_pool = pixels, thread_pool
        self._flat = colors = pixels.reshape(-1, pixels.shape[2])
        if has_alpha(pixels):
            self._is_visible = self._flat[:, -1] > 0
            blocks = [pixels[row_slice] for row_slice in split_row_slices(pixels)]
            colors = np.concatenate(thread_pool.map(_select_visible_colors, blocks))
        self.unique_rows = find_unique_rows(colors, thread_pool)

    def build_output(self, encoding: Encoding) -> AnalysisOutput:
        palette, labels, squared_distances = encoding
        counts, pixel_count = self.unique_rows.counts, len(self.unique_rows.inverse)
        weights = np.bincount(labels, counts, len(palette))
        fractions, order = weights / max(pixel_count, 1), np.argsort(-weights, kind="stable")
        within_ss = float((squared_distances * counts).sum())
        png, sample_count = self._encode_png(encoding), pixel_count * palette.shape[1]
        summary = _summarize_image(self._pixels, png, len(palette), within_ss, sample_count)
        colors = [_build_color(palette[index], fractions[index]) for index in order]
        result = PaletteResult(**dict(summary), colors=colors)
        return AnalysisOutput(result, [], [*_IMAGE_FILES, "swatches.png"])

    def build_model(self, encoding: Encoding) -> PaletteModel:
        if len(encoding.codebook) == 0:
            raise TooFewRowsError(
                "Every pixel is transparent, so there is no palette to save. Send another image."
            )
        return PaletteModel(
            kind="palette",
            channels=encoding.codebook.shape[1],
            depth=get_bit_depth(self._pixels),
            colors=encoding.codebook.tolist(),
        )

    def _encode_png(self, encoding: Encoding) -> bytes:
        colors, check_canceled = encoding.codebook, self._thread_pool.check_canceled
        indices = encoding.labels.astype(np.min_scalar_type(len(colors)))[self.unique_rows.inverse]
        if has_alpha(self._pixels):
            # Each (color, alpha) pair needs a palette entry. Transparent pixels all use one entry.
            pairs = np.full((len(self._flat), 2), len(colors), indices.dtype)
            pairs[:, 0][self._is_visible], pairs[:, 1] = indices, self._flat[:, -1]
            pairs, _, indices = find_unique_rows(pairs, self._thread_pool)
            extended = np.vstack([colors, self._flat[self._is_visible.argmin(), :-1]])
            colors = np.column_stack([extended[pairs[:, 0]], pairs[:, 1].astype(np.uint8)])
        return encode_indexed_png(indices.reshape(self._pixels.shape[:2]), colors, check_canceled)


def _summarize_image(
    pixels: Pixels, png: bytes, k: int, within_ss: float, sample_count: int
) -> ImageResult:
    """`within_ss` is a sum over `sample_count` channel values."""
    height, width, channels = pixels.shape
    mse = within_ss / max(sample_count, 1)
    return ImageResult(
        k=k,
        width=width,
        height=height,
        channels=channels,
        depth=get_bit_depth(pixels),
        within_ss=within_ss,
        mse=mse,
        psnr=10 * math.log10(np.iinfo(pixels.dtype).max ** 2 / mse) if mse else None,
        image=InlineImage(base64=base64.b64encode(png).decode()),
    )


def _select_visible_colors(pixels: Pixels) -> NDArray[Any]:
    flat = pixels.reshape(-1, pixels.shape[2])
    return flat[:, :-1].compress(flat[:, -1] > 0, axis=0)


def _build_color(samples: NDArray[Any], fraction: float) -> Color:
    rgb, gray = samples.tolist(), None
    if len(samples) == 1:
        gray, divisor = rgb[0], 257 if get_bit_depth(samples) == 16 else 1
        rgb = [round(gray / divisor)] * 3
    return Color(hex=f"#{bytes(rgb).hex()}", rgb=rgb, share=fraction, grey=gray)
