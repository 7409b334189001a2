"""Preview images, composited with Pillow instead of plotted so that pixels stay sharp."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from kmeansd.images.patches import QuantizedImage
from kmeansd.images.png import to_pillow
from kmeansd.schemas.kinds.images import Color

_MARGIN, _LINE_HEIGHT, _FONT_SIZE = 12, 20, 14
_TEXT_COLOR = "#222222"
_MIN_PANEL_SIZE, _MAX_PANEL_SIZE = 320, 1600
_CHECKER_SIZE = 8
_CODEBOOK_WIDTH = 640
_SWATCH_SIZE, _MIN_SWATCH_COLUMNS, _MAX_LABELED_SWATCHES = 80, 8, 256


def draw_comparison(original: Image.Image, quantized: Image.Image, caption: str) -> Image.Image:
    """Draw `original` beside `quantized`, with `caption` above the latter."""
    panels = [_add_checkerboard(_resize_panel(image)) for image in (original, quantized)]
    x_step = max(panels[0].width, _MIN_PANEL_SIZE) + _MARGIN
    canvas = _create_canvas(2 * x_step, _LINE_HEIGHT + panels[0].height + _MARGIN)
    for index, (panel, text) in enumerate(zip(panels, ("Original", caption), strict=True)):
        _draw_text(canvas, _MARGIN + index * x_step, _MARGIN, text)
        canvas.paste(panel, (_MARGIN + index * x_step, _MARGIN + _LINE_HEIGHT))
    return canvas


def draw_codebook(quantized_image: QuantizedImage) -> Image.Image:
    """Draw the patches of `quantized_image` in row-major order, starting at code 0."""
    k, patch_height, patch_width, _ = quantized_image.codebook.shape
    column_count = min(k, math.ceil(math.sqrt(2 * k * patch_height / patch_width)))
    zoom = max(1, _CODEBOOK_WIDTH // max(column_count * patch_width, patch_height))
    tile_size, gap = (patch_width * zoom, patch_height * zoom), min(zoom, 4)
    x_step, y_step = tile_size[0] + gap, tile_size[1] + gap
    width, height = column_count * x_step - gap, math.ceil(k / column_count) * y_step - gap
    canvas = _create_canvas(width + _MARGIN, height + _MARGIN, "#c9d7e8")
    for code, patch in enumerate(quantized_image.codebook):
        tile = _to_rgb(to_pillow(patch)).resize(tile_size, Image.Resampling.NEAREST)
        row, column = divmod(code, column_count)
        canvas.paste(_add_checkerboard(tile), (_MARGIN + column * x_step, _MARGIN + row * y_step))
    return canvas


def draw_swatches(colors: Sequence[Color]) -> Image.Image:
    """Draw `colors`, labeled with hex code and pixel share if few enough to be legible."""
    is_labeled = len(colors) <= _MAX_LABELED_SWATCHES
    size, gap = (_SWATCH_SIZE, _MARGIN) if is_labeled else (8, 0)
    column_count = max(1, min(len(colors), max(_MIN_SWATCH_COLUMNS, math.isqrt(len(colors)))))
    x_step, y_step = size + gap, size + gap + (2 * _LINE_HEIGHT if is_labeled else 0)
    canvas = _create_canvas(column_count * x_step, math.ceil(len(colors) / column_count) * y_step)
    draw, outline = ImageDraw.Draw(canvas), "#cccccc" if is_labeled else None
    for index, color in enumerate(colors):
        row, column = divmod(index, column_count)
        left, top = _MARGIN + column * x_step, _MARGIN + row * y_step
        draw.rectangle((left, top, left + size - 1, top + size - 1), color.hex, outline)
        if is_labeled:
            _draw_text(canvas, left, top + size + 2, f"{color.hex}\n{color.share:.1%}")
    return canvas


def _create_canvas(width: int, height: int, color: str = "white") -> Image.Image:
    """Return an image of `width` by `height` plus a left and a top margin."""
    return Image.new("RGB", (_MARGIN + width, _MARGIN + height), color)


def _draw_text(canvas: Image.Image, left: int, top: int, text: str) -> None:
    ImageDraw.Draw(canvas).text((left, top), text, _TEXT_COLOR, ImageFont.load_default(_FONT_SIZE))


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):
        # Pillow's conversion would clip 16-bit samples at 255.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return image.convert("RGBA" if image.has_transparency_data else "RGB")


def _resize_panel(image: Image.Image) -> Image.Image:
    image, zoom = _to_rgb(image), _MIN_PANEL_SIZE // max(image.size)
    if zoom > 1:
        return image.resize((image.width * zoom, image.height * zoom), Image.Resampling.NEAREST)
    image.thumbnail((_MAX_PANEL_SIZE, _MAX_PANEL_SIZE))
    return image


def _add_checkerboard(image: Image.Image) -> Image.Image:
    if image.mode == "RGB":
        return image
    x_parity, y_parity = (np.arange(length) // _CHECKER_SIZE % 2 for length in image.size)
    background = np.where(y_parity[:, None] == x_parity, np.uint8(255), np.uint8(225))
    return Image.alpha_composite(Image.fromarray(background).convert("RGBA"), image)
