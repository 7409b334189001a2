"""The `vq` kind: each patch of an image is replaced by its nearest codebook entry."""

import math
from collections.abc import Sequence

from kmeansd.analyses.base import Plan, ResourceEstimate
from kmeansd.analyses.image.base import QuantizationAnalysis, estimate_image_resources
from kmeansd.analyses.image.quantizers import PatchQuantizer
from kmeansd.analyses.validation import build_validation_error
from kmeansd.datasets.image import Pixels
from kmeansd.errors import FieldError, LimitExceededError
from kmeansd.images.conversion import get_image_shape
from kmeansd.images.limits import check_codebook
from kmeansd.images.patches import get_grid_shape
from kmeansd.schemas.kinds.images import VqSpec


class VqAnalysis(QuantizationAnalysis[VqSpec]):
    dataset_types = ("image", "table")
    vector_noun = "patches"

    def plan(self) -> Plan[VqSpec]:
        settings, patch = self.settings, self._patch
        height, width, channels = get_image_shape(self.source, settings)
        if cause := describe_oversized_patch(patch, height, width):
            raise build_validation_error("/patch", f"{cause} Choose a smaller patch.")
        if (column_count := math.prod(patch) * channels) > settings.max_columns:
            detail = (
                f"A patch has {column_count:,} values, and the limit is "
                f"{settings.format_limit('max_columns')}. Choose a smaller patch."
            )
            raise LimitExceededError(detail, [FieldError("/patch", detail)])
        patch_count = math.prod(get_grid_shape(height, width, patch))
        check_codebook(min(self.spec.k, patch_count), patch, settings)
        return self.plan_fit(patch_count, column_count)

    def estimate_resources(self) -> ResourceEstimate:
        shape = get_image_shape(self.source, self.settings)
        return estimate_image_resources(self.source, shape, math.prod(self._patch), self.spec.k)

    def create_quantizer(self, pixels: Pixels) -> PatchQuantizer:
        return PatchQuantizer(pixels, self._patch, self.thread_pool)

    @property
    def _patch(self) -> list[int]:
        patch = self.spec.patch
        return [patch, patch] if isinstance(patch, int) else patch


def describe_oversized_patch(patch: Sequence[int], height: int, width: int) -> str | None:
    """Return an error message if `patch` exceeds an image of `height` by `width`, else None."""
    if patch[0] <= height and patch[1] <= width:
        return None
    return (
        f"The patch, {patch[0]:,} high and {patch[1]:,} wide, is larger than the image, which is "
        f"{height:,} high and {width:,} wide."
    )
