"""Per-cluster statistics of `profile_columns`, which are described but not clustered."""

from collections.abc import Iterator

import numpy as np

from kmeansd.datasets.dates import format_days
from kmeansd.datasets.table import Table
from kmeansd.engine.runtime.array_types import Floats, Labels
from kmeansd.preprocessing.column_selection import find_categorical_features
from kmeansd.preprocessing.column_values import CategoricalColumn, read_values
from kmeansd.preprocessing.features import Features
from kmeansd.preprocessing.scaling import choose_unit
from kmeansd.preprocessing.warning_counts import format_category
from kmeansd.preprocessing.weights import count_observations
from kmeansd.schemas.datasets import TableDescription
from kmeansd.schemas.partitions import Profile, ProfileFeature
from kmeansd.schemas.specs import TableSpec

MAX_PROFILE_CATEGORIES = 10

_Entries = Iterator[tuple[int, ProfileFeature]]


def add_profile_columns(
    profiles: list[Profile], labels: Labels, features: Features, table: Table, spec: TableSpec
) -> None:
    """Describe `spec.profile_columns` in `profiles`. `labels` are those of the weighted rows."""
    if not (names := spec.profile_columns):
        return
    values = read_values(table, names, find_categorical_features(spec, table.description, names))
    values = values.take(features.to_matrix_order(np.arange(table.description.rows))[: len(labels)])
    weights = np.ones(len(labels)) if features.weights is None else features.weights
    numeric_columns = iter(values.numbers.T)
    for name in names:
        if name in values.categorical_columns:
            entries = _describe_categories(name, values.categorical_columns[name], labels, weights)
        else:
            entries = _describe_numbers(name, next(numeric_columns), labels, weights)
        for cluster, entry in entries:
            profiles[cluster].profile_columns.append(entry)


def add_profile_dates(profiles: list[Profile], table: TableDescription) -> None:
    """Set the dates of the entries of `profiles` that describe a datetime column of `table`."""
    names = {column.name for column in table.columns if column.type == "datetime"}
    for profile in profiles:
        for entry in (*profile.columns, *profile.profile_columns):
            if entry.column in names and not entry.categorical:
                entry.mean_date = format_days(entry.mean, entry.overall_mean)
                entry.overall_mean_date = format_days(entry.overall_mean, entry.mean)


def _describe_numbers(name: str, values: Floats, labels: Labels, weights: Floats) -> _Entries:
    """Yield (cluster, entry) for each cluster that has a value. Missing values are ignored."""
    if not (present := ~np.isnan(values)).any():
        return
    values, labels, weights = values[present], labels[present], weights[present]
    # Relative to one of the values, a constant column has residuals of exactly 0.
    unit = choose_unit(np.abs(values).max())
    origin = values[0] / unit
    values = values / unit - origin
    overall_mean = np.average(values, weights=weights)
    variance = np.average((values - overall_mean) ** 2, weights=weights)
    deviation = _to_deviation(variance, count_observations(len(weights), weights))
    totals, sums = np.bincount(labels, weights), np.bincount(labels, weights * values)
    for cluster in np.flatnonzero(totals).tolist():
        mean = sums[cluster] / totals[cluster]
        entry = ProfileFeature(
            name=name,
            column=name,
            categorical=False,
            mean=(mean + origin) * unit,
            overall_mean=(overall_mean + origin) * unit,
            z=(mean - overall_mean) / deviation,
        )
        yield cluster, entry


def _describe_categories(
    name: str, column: CategoricalColumn, labels: Labels, weights: Floats
) -> _Entries:
    """Yield (cluster, entry) for the most frequent categories of each cluster."""
    category_count = len(column.categories)
    # Only the pairs that occur are counted, because the number of categories is unlimited.
    pairs, inverse = np.unique(
        labels * np.int64(category_count) + column.codes, return_inverse=True
    )
    clusters, codes = np.divmod(pairs, category_count)
    fractions = np.bincount(inverse, weights) / np.bincount(labels, weights)[clusters]
    totals = np.bincount(column.codes, weights)
    overall = totals / totals.sum()
    order = np.lexsort((-fractions, clusters))
    ranks = np.arange(len(pairs)) - np.searchsorted(clusters, clusters)
    count = count_observations(len(weights), weights)
    for index in order[ranks < MAX_PROFILE_CATEGORIES].tolist():
        overall_fraction = overall[codes[index]]
        deviation = _to_deviation(overall_fraction * (1 - overall_fraction), count)
        entry = ProfileFeature(
            name=f"{name}={format_category(column.categories[codes[index]])}",
            column=name,
            categorical=True,
            mean=fractions[index],
            overall_mean=overall_fraction,
            z=(fractions[index] - overall_fraction) / deviation,
        )
        yield int(clusters[index]), entry


def _to_deviation(variance: float, count: float) -> float:
    """Return the sample deviation for the population `variance` of `count` rows; infinity for 0."""
    return float(np.sqrt(variance * count / (count - 1))) if variance > 0 and count > 1 else np.inf
