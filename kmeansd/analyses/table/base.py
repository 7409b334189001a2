"""The base class of the analyses that compute features from a table."""

from functools import cached_property

from kmeansd.analyses.base import Analysis, ResourceEstimate
from kmeansd.analyses.table.cluster_summary import get_silhouette_row_count
from kmeansd.analyses.table.feature_cache import PreparedTable, prepare_table
from kmeansd.analyses.table.profile_columns import MAX_PROFILE_CATEGORIES
from kmeansd.datasets.table import Table
from kmeansd.preprocessing.column_selection import (
    AnyTableSpec,
    estimate_feature_count,
    find_categorical_features,
)
from kmeansd.schemas.models import TableModel
from kmeansd.schemas.partitions import SilhouetteOptions


class TableAnalysis(Analysis[AnyTableSpec, Table]):
    dataset_types = ("table",)

    def estimate_resources(self) -> ResourceEstimate:
        """Estimate for the features and labels. A text column takes about 100 bytes per row."""
        categorical = find_categorical_features(self.spec, self.source.description)
        row_bytes, label_bytes = 24 * self.feature_count + 100 + 100 * len(categorical), 6
        row_bytes += 100 * len(self.spec.profile_columns or ())
        if self.spec.missing == "partial" and self._has_missing_values:
            row_bytes += 24 * self.feature_count
        if self.spec.id_column:
            row_bytes += 100
            label_bytes += 24
        return ResourceEstimate(self.row_count * row_bytes, self.row_count * label_bytes)

    def estimate_partition_resources(
        self, k: int, silhouette: bool | SilhouetteOptions
    ) -> ResourceEstimate:
        """Estimate for `k` centers and profiles in both views, and for an exact `silhouette`."""
        result_bytes = 2 * k * (20 * self.feature_count + 600)
        result_bytes += 2 * k * 200 * MAX_PROFILE_CATEGORIES * len(self.spec.profile_columns or ())
        if get_silhouette_row_count(silhouette, self.row_count) == self.row_count:
            result_bytes += 24 * self.row_count
        return ResourceEstimate(2 * result_bytes + 64 * k * self.feature_count, result_bytes)

    @property
    def row_count(self) -> int:
        return self.source.description.rows

    @property
    def feature_count(self) -> int:
        return estimate_feature_count(self.spec, self.source.description)

    @property
    def _has_missing_values(self) -> bool:
        incomplete = {column.name for column in self.source.description.columns if column.missing}
        return not incomplete.isdisjoint(self.spec.columns or ())

    @cached_property
    def prepared(self) -> PreparedTable:
        model = self.model if isinstance(self.model, TableModel) else None
        return prepare_table(self.source, self.spec, model, self.settings, self.thread_pool)
