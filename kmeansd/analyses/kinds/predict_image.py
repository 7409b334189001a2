"""The `predict` kind, for a codebook or a palette."""

import math
from collections.abc import Sequence

import numpy as np

from kmeansd.analyses.base import Analysis, AnalysisOutput, Plan, ResourceEstimate, TaskResult
from kmeansd.analyses.image.base import estimate_encoding_cost, estimate_image_resources
from kmeansd.analyses.image.quantizers import ColorQuantizer, PatchQuantizer, Quantizer
from kmeansd.analyses.kinds.vq import describe_oversized_patch
from kmeansd.analyses.partitioning import partition_work
from kmeansd.datasets.image import ImageSource, Pixels, get_bit_depth
from kmeansd.datasets.source import Source
from kmeansd.engine.quantization.codebook import encode_rows
from kmeansd.errors import FieldError, LimitExceededError, ModelMismatchError
from kmeansd.images.conversion import get_image_shape, read_source_pixels
from kmeansd.images.limits import check_codebook
from kmeansd.schemas.common import JobWarning
from kmeansd.schemas.kinds.predict import PredictSpec
from kmeansd.schemas.models import PaletteModel, VqModel

_CHANNEL_LABELS = {1: "gray", 2: "gray with alpha", 3: "color", 4: "color with alpha"}


class PredictImageAnalysis(Analysis[PredictSpec, Source]):
    dataset_types = ("image", "table")
    model: VqModel | PaletteModel

    def plan(self) -> Plan[PredictSpec]:
        settings, patch, k = self.settings, self._patch, len(self._codebook)
        if isinstance(self.model, PaletteModel) and not isinstance(self.source, ImageSource):
            detail = "The model is a palette, which takes an image, and this is a table."
            raise _build_mismatch_error(detail)
        height, width, channels = get_image_shape(self.source, settings)
        # The bit depth of a table is unknown until its values are read.
        depth = self.source.description.depth if isinstance(self.source, ImageSource) else 8
        self._resolve_channels(channels, depth)
        if k > settings.max_k:
            raise LimitExceededError(
                f"The model's k is {k:,}, and the limit is {settings.format_limit('max_k')}."
            )
        if cause := describe_oversized_patch(patch, height, width):
            raise _build_mismatch_error(f"{cause} Send a larger image.")
        check_codebook(k, patch, settings)
        cost = estimate_encoding_cost(height * width // math.prod(patch), len(self._codebook[0]), k)
        return partition_work(self.spec, [], {}, cost, settings)

    def estimate_resources(self) -> ResourceEstimate:
        height, width, channels = get_image_shape(self.source, self.settings)
        shape = height, width, max(channels, self.model.channels)
        return estimate_image_resources(self.source, shape, math.prod(self._patch), 0)

    def combine(self, task_results: Sequence[TaskResult]) -> AnalysisOutput:
        model, thread_pool = self.model, self.thread_pool
        original, warnings = read_source_pixels(self.source)
        channels = self._resolve_channels(original.shape[2], get_bit_depth(original))
        pixels = _convert_pixels(original, channels, model.depth)
        if pixels is not original:
            detail = f"The image was read as {_format_mode(channels, model.depth)}, like the model."
            warnings.append(JobWarning(code="image_widened", detail=detail))
        thread_pool.check_canceled()
        if isinstance(model, VqModel):
            quantizer: Quantizer = PatchQuantizer(pixels, model.patch, thread_pool)
        else:
            quantizer = ColorQuantizer(pixels, thread_pool)
        codebook = np.array(self._codebook, pixels.dtype)
        encoding = encode_rows(quantizer.unique_rows.rows, codebook, thread_pool)
        return quantizer.build_output(encoding)._replace(warnings=warnings)

    def _resolve_channels(self, channels: int, depth: int) -> int:
        """Return the channel count that the model needs. Raise if the conversion is lossy."""
        model, has_alpha = self.model, channels % 2 == 0
        required = model.channels
        if isinstance(model, PaletteModel) and has_alpha:
            required += 1
        is_lossy = depth > model.depth or required < channels or (has_alpha and required % 2 == 1)
        if is_lossy or (model.depth == 16 and required > 1):
            raise _build_mismatch_error(
                f"The model is for {_format_mode(model.channels, model.depth)}, and the image is "
                f"{_format_mode(channels, depth)}. Convert the image, or fit a new model."
            )
        return required

    @property
    def _patch(self) -> list[int]:
        return self.model.patch if isinstance(self.model, VqModel) else [1, 1]

    @property
    def _codebook(self) -> list[list[int]]:
        return self.model.codebook if isinstance(self.model, VqModel) else self.model.colors


def _convert_pixels(pixels: Pixels, channels: int, depth: int) -> Pixels:
    """Convert `pixels` losslessly to more `channels` or a greater `depth`."""
    height, width, source_channels = pixels.shape
    if depth > get_bit_depth(pixels):
        scaled: Pixels = pixels * np.uint16(257)
        return scaled
    if channels == source_channels:
        return pixels
    converted = np.full((height, width, channels), 255, np.uint8)
    converted[..., : 1 if channels < 3 else 3] = pixels[..., : 1 if source_channels < 3 else 3]
    if source_channels == 2:
        converted[..., -1] = pixels[..., -1]
    return converted


def _format_mode(channels: int, depth: int) -> str:
    return f"{depth}-bit {_CHANNEL_LABELS[channels]}"


def _build_mismatch_error(detail: str) -> ModelMismatchError:
    return ModelMismatchError(detail, [FieldError("/model", detail)])
