"""A per-process cache of preprocessed tables, keyed by dataset and preprocessing options."""

from functools import cache
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache

from kmeansd.analyses.table.outlier_selection import select_outlier_rows
from kmeansd.datasets.table import Table
from kmeansd.engine.core.fit_input import FitInput
from kmeansd.engine.runtime.thread_pool import ThreadPool
from kmeansd.errors import quote
from kmeansd.preprocessing.features import Features, build_features, is_saved
from kmeansd.schemas.common import JobWarning
from kmeansd.schemas.models import TableModel
from kmeansd.schemas.specs import Spec, TableSpec
from kmeansd.settings import Settings

_PREPROCESSING_KEYS = TableSpec.model_fields.keys() - {
    *Spec.model_fields,
    "id_column",
    "profile_columns",
}
_DOMINANT_VARIANCE_FRACTION = 0.9
# Added to the size of each entry, so that the number of small entries is bounded.
_ENTRY_OVERHEAD_BYTES = 2**22


class PreparedTable(NamedTuple):
    features: Features
    fit_input: FitInput
    warnings: list[JobWarning]


def prepare_table(
    table: Table,
    spec: TableSpec,
    model: TableModel | None,
    settings: Settings,
    thread_pool: ThreadPool,
) -> PreparedTable:
    """Return the features and fit input of `table` under `spec`, from the cache if present.

    `model` is the one that the fit continues, which affects the outliers.
    """
    # Datasets are immutable, so the id identifies the content.
    options = spec.model_dump_json(include=_PREPROCESSING_KEYS), is_saved(spec)
    key = (table.id, *options, model and hash(model.model_dump_json()))
    table_cache = _get_cache(settings.worker_cache_bytes)
    if (prepared := table_cache.get(key)) is None:
        outlier_rows = select_outlier_rows(table, spec, model, thread_pool)
        features = build_features(table, spec, settings, outlier_rows)
        fit_input = build_fit_input(features)
        warnings = list(features.warnings)
        if spec.scale == "none" and not fit_input.spherical:
            warnings += _check_column_dominance(features, fit_input)
        prepared = PreparedTable(features, fit_input, warnings)
        if _estimate_bytes(prepared) <= table_cache.maxsize:
            table_cache[key] = prepared
    return prepared


def build_fit_input(features: Features) -> FitInput:
    """Return the rows of `features` that have a positive weight, as input to the engine."""
    spherical = features.preprocessor.metric == "cosine"
    return FitInput(features.weighted_matrix, features.fit_weights, spherical=spherical)


@cache
def _get_cache(max_bytes: int) -> LRUCache[tuple[object, ...], PreparedTable]:
    return LRUCache(max_bytes, getsizeof=_estimate_bytes)


def _estimate_bytes(prepared: PreparedTable) -> int:
    # `FitInput` adds a float32 copy and weights in both precisions; `Features` adds its weights
    # and row indices, and a mask of missing values.
    matrix = prepared.features.matrix
    return matrix.nbytes * 13 // 8 + 28 * len(matrix) + _ENTRY_OVERHEAD_BYTES


def _check_column_dominance(features: Features, fit_input: FitInput) -> list[JobWarning]:
    variances = fit_input.column_ss
    if (
        np.count_nonzero(variances) < 2
        or variances.max() < _DOMINANT_VARIANCE_FRACTION * variances.sum()
    ):
        return []
    detail = (
        f"Column {quote(features.preprocessor.feature_names[variances.argmax()])} holds "
        f"{variances.max() / variances.sum():.1%} of the variance, so it decides the clusters. "
        "If the columns have different units, set 'scale' to 'standard'."
    )
    return [JobWarning(code="column_dominates", detail=detail)]
