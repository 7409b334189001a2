"""The `palette` kind: each color of an image is replaced by its nearest palette entry."""

from kmeansd.analyses.base import Plan, ResourceEstimate
from kmeansd.analyses.image.base import QuantizationAnalysis, estimate_image_resources
from kmeansd.analyses.image.quantizers import ColorQuantizer
from kmeansd.datasets.image import Pixels
from kmeansd.images.conversion import get_image_shape
from kmeansd.schemas.kinds.images import PaletteSpec


class PaletteAnalysis(QuantizationAnalysis[PaletteSpec]):
    dataset_types = ("image",)
    vector_noun = "colors"

    def plan(self) -> Plan[PaletteSpec]:
        height, width, channels = get_image_shape(self.source, self.settings)
        return self.plan_fit(height * width, channels)

    def estimate_resources(self) -> ResourceEstimate:
        shape = get_image_shape(self.source, self.settings)
        return estimate_image_resources(self.source, shape, 1, self.spec.k)

    def create_quantizer(self, pixels: Pixels) -> ColorQuantizer:
        return ColorQuantizer(pixels, self.thread_pool)
