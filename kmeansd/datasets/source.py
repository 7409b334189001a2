"""A job's input: a table or an image."""

from kmeansd.datasets.buffers import PartReader
from kmeansd.datasets.image import ImageSource
from kmeansd.datasets.table import Table
from kmeansd.schemas.datasets import Description

Source = Table | ImageSource


def open_source(dataset_id: str, description: Description, read: PartReader) -> Source:
    """Return the table or image of `description`, whose parts `read` supplies."""
    if description.type == "image":
        return ImageSource(dataset_id, description, read)
    return Table(dataset_id, description, read)
