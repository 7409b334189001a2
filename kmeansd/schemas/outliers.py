"""The result field of every kind that takes `outliers`."""

from kmeansd.schemas.common import ResponseModel


class OutlierResult(ResponseModel):
    outlier_rows: list[int] = []
    """The zero-based indices of the input rows that `outliers` excluded from the fit."""
