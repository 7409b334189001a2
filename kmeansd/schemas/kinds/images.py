"""The image quantization kinds: `vq` and `palette`."""

from typing import Annotated, Literal

from kmeansd.schemas.common import PER_ROW, Array, Count, ResponseModel
from kmeansd.schemas.datasets import Depth
from kmeansd.schemas.models import PatchShape, SavableResult, SaveOptions
from kmeansd.schemas.specs import Spec


class QuantizationSpec(SaveOptions, Spec):
    k: Count
    restarts: Count = 10
    effort: Literal["fast", "balanced", "best"] = "balanced"
    """The amount of search for the global optimum."""


class VqSpec(QuantizationSpec):
    kind: Literal["vq"]
    k: Count = 40
    """The number of patches in the codebook."""
    patch: Count | PatchShape = 6
    """The side of a square, or `[height, width]`, in pixels."""


class PaletteSpec(QuantizationSpec):
    kind: Literal["palette"]
    k: Count = 16
    """The number of colors in the palette."""


class InlineImage(ResponseModel):
    media_type: Literal["image/png"] = "image/png"
    base64: str


class ImageResult(SavableResult):
    k: int
    """Less than requested if the image has fewer distinct patches or colors."""
    width: int
    height: int
    channels: int
    depth: Depth
    within_ss: float
    """The sum of squared errors between the output and the input in its EXIF orientation."""
    mse: float
    """The mean squared error. For a palette, it excludes alpha and fully transparent pixels."""
    psnr: float | None
    """In decibels; null if the images are equal."""
    image: Annotated[InlineImage | None, PER_ROW] = None
    """The file `image.png`."""


class VqResult(ImageResult):
    patch: list[int]
    """Height and width."""
    patches: int
    codebook: Array[list[int]]
    """k flattened patches, in row-major order with channels last."""
    codes: Annotated[Array[list[int]] | None, PER_ROW] = None
    """The codebook index of each patch, by grid row from the top."""
    raw_bytes: int
    """The uncompressed size of the pixels."""
    encoded_bytes: int
    """The length of `encoded.vq`, codebook included."""
    ratio: float
    """`raw_bytes` divided by `encoded_bytes`."""


class Color(ResponseModel):
    hex: str
    """Such as `#ff8800`."""
    rgb: list[int]
    """Each from 0 to 255."""
    share: float
    """The color's fraction of the pixels that are not fully transparent."""
    grey: int | None
    """In a gray image, the intensity at the image's bit depth."""


class PaletteResult(ImageResult):
    colors: list[Color]
    """In descending order of `share`."""
