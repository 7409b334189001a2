"""The rate of `data_drift` on batches that are drawn from the training distribution."""

import numpy as np

from kmeansd.analyses.monitoring.drift import build_drift_warnings, compare_columns
from kmeansd.analyses.monitoring.histograms import build_histograms
from kmeansd.preprocessing.column_values import CategoricalColumn, ColumnValues
from kmeansd.schemas.models import TableModel
from kmeansd.schemas.monitoring import TrainingStatistics


def draw_values(rng, row_count, group_count):
    """Return `group_count` groups of five columns with ties, rare values and missing values."""
    shape = row_count, group_count
    numbers = np.hstack(
        [
            rng.standard_cauchy(shape),
            np.where(rng.random(shape) < 0.1, np.nan, rng.poisson(3, shape)),
            (rng.random(shape) < 0.02) * rng.lognormal(size=shape),
        ]
    )
    categories = [None, *map(str, range(500))]
    codes = np.hstack([rng.zipf(1.5, shape) % 501, rng.integers(0, 40, shape)]).astype(np.int32)
    columns = {f"c{i}": CategoricalColumn(column, categories) for i, column in enumerate(codes.T)}
    return ColumnValues(numbers, columns, True)


def measure_false_alarm_rate(training_count, batch_count, group_count, trial_count, seed=0):
    """Return the fraction of `trial_count` new pairs of model and batch with `data_drift`."""
    rng, alarm_count = np.random.default_rng(seed), 0
    for _ in range(trial_count):
        training = draw_values(rng, training_count, group_count)
        columns = [*map(str, range(3 * group_count)), *training.categorical_columns]
        histograms = build_histograms(training, columns)
        statistics = TrainingStatistics(p99_distances=[1.0], histograms=histograms)
        model = TableModel.model_construct(columns=columns, statistics=statistics)
        comparisons = compare_columns(model, draw_values(rng, batch_count, group_count))
        alarm_count += len(build_drift_warnings(comparisons))
    return alarm_count / trial_count
