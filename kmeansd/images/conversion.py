"""Conversion of a dataset to pixels. A numeric table is a grayscale image, top row first."""

import numpy as np
from numpy.typing import NDArray

from kmeansd.datasets.image import ImageSource, Pixels, get_sample_dtype
from kmeansd.datasets.source import Source
from kmeansd.errors import (
    MissingValuesError,
    UnreadableDataError,
    UnusableColumnError,
    quote,
    quote_names,
)
from kmeansd.images.limits import check_pixels
from kmeansd.schemas.common import JobWarning
from kmeansd.schemas.datasets import Column, TableDescription
from kmeansd.settings import Settings

_REMEDY = "Send an image, or a table with a number in every cell."
_WHITE_LEVELS = (1, 255, 65_535)


def get_image_shape(source: Source, settings: Settings) -> tuple[int, int, int]:
    """Return (height, width, channels) of `source`, checking a table's columns and `settings`."""
    description = source.description
    if description.type == "image":
        return description.height, description.width, description.channels
    columns = _select_pixel_columns(description)
    if non_numeric := [column.name for column in columns if column.type != "number"]:
        raise UnusableColumnError(
            f"The table is not an image. Some columns are not numbers: {quote_names(non_numeric)}. "
            + _REMEDY
        )
    for column in columns:
        if column.stray:
            raise UnusableColumnError(
                f"Column {quote(column.name)} has {quote(column.stray.value)} in row "
                f"{column.stray.row}, which is not a finite number. {_REMEDY}"
            )
        if column.missing:
            raise MissingValuesError(
                f"Column {quote(column.name)} is missing in {column.missing:,} rows. {_REMEDY}"
            )
    check_pixels(len(columns), description.rows, settings)
    return description.rows, len(columns), 1


def read_source_pixels(source: Source) -> tuple[Pixels, list[JobWarning]]:
    """Return the pixels of a `source` that `get_image_shape` accepts, and any warnings."""
    if isinstance(source, ImageSource):
        return source.read_pixels(), []
    names = [column.name for column in _select_pixel_columns(source.description)]
    return to_grayscale_pixels(source.read_numbers(names))


def _select_pixel_columns(table: TableDescription) -> list[Column]:
    """Exclude the leading index column that pandas and R write."""
    first, *rest = table.columns
    # Without a header, a first column of 0, 1, 2, ... is a gradient.
    is_index = first.id_like and first.name == table.id_column and table.read_as.header is not False
    return rest if rest and is_index else table.columns


def to_grayscale_pixels(matrix: NDArray[np.float64]) -> tuple[Pixels, list[JobWarning]]:
    """Convert `matrix` to pixels, overwriting it. Warn if any value is rescaled or rounded."""
    min_value, max_value = float(matrix.min()), float(matrix.max())
    if not np.isfinite([min_value, max_value]).all():
        raise UnreadableDataError("The image has values that are not finite. Replace them.")
    ranges = [
        (0.0, float(white)) for white in _WHITE_LEVELS if min_value >= 0 and max_value <= white
    ]
    black, white = ranges[0] if ranges else (min_value, max_value)
    depth = 16 if (black, white) == (0, 65_535) else 8
    max_intensity = 2**depth - 1
    is_unscaled = (black, white) == (0, max_intensity)
    if not is_unscaled:
        # Halve first, because `white - black` could overflow.
        matrix /= 2
        matrix -= black / 2
        matrix /= (white / 2 - black / 2) or 1.0
        matrix *= max_intensity
    pixels = np.rint(matrix).astype(get_sample_dtype(depth))
    detail = (
        f"The values were read as {depth}-bit intensities, from {black:g} (black) to {white:g}."
    )
    is_lossless = is_unscaled and np.array_equal(pixels, matrix)
    return pixels[..., None], [] if is_lossless else [JobWarning(code="tone_range", detail=detail)]
