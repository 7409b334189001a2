"""The statistics that a model stores about its training rows."""

import numpy as np

from kmeansd.analyses.monitoring.histograms import build_histograms
from kmeansd.engine.kmeans.refinement import Clusters
from kmeansd.preprocessing.features import Features
from kmeansd.preprocessing.outlier_scores import compute_p99_distances
from kmeansd.schemas.monitoring import TrainingStatistics

_FLOAT = np.finfo(np.float64)


def compute_training_statistics(clusters: Clusters, features: Features) -> TrainingStatistics:
    """Return the statistics of `clusters`, a partition of the `features` of a saved fit."""
    assert features.row_sample is not None
    preprocessor, fit_count = features.preprocessor, len(features.weighted_matrix)
    distances = np.sqrt(clusters.squared_distances[:fit_count])
    p99_distances = compute_p99_distances(
        clusters.labels[:fit_count], distances, features.weights, clusters.centers
    )
    # A model document holds only positive, finite distances, also at extreme magnitudes.
    with np.errstate(over="ignore"):
        p99_distances = (p99_distances * preprocessor.unit).clip(_FLOAT.tiny, _FLOAT.max)
    return TrainingStatistics.model_construct(
        p99_distances=p99_distances.tolist(),
        histograms=build_histograms(features.row_sample, preprocessor.columns),
    )
