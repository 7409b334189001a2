"""Baseline k-means libraries. Each function takes (table, k, restarts, seed) and returns labels."""

from functools import partial
from importlib.util import find_spec

import numpy as np
from sklearn.cluster import KMeans


def fit_scikit_learn(table, k, restarts, seed):
    return KMeans(k, n_init=restarts, random_state=seed).fit(table).labels_


def fit_intelex(table, k, restarts, seed):
    from sklearnex.cluster import KMeans

    return KMeans(k, n_init=restarts, random_state=seed).fit(table).labels_


def fit_faiss_sampled(table, k, restarts, seed, **options):
    import faiss

    model = faiss.Kmeans(table.shape[1], k, nredo=restarts, seed=seed, **options)
    model.train(table)
    return model.assign(table)[1]


def fit_faiss_all_rows(table, k, restarts, seed):
    return fit_faiss_sampled(table, k, restarts, seed, max_points_per_centroid=len(table))


def fit_superkmeans(table, k, _restarts, seed):
    from superkmeans import SuperKMeans

    model = SuperKMeans(k, table.shape[1], seed=seed)
    return np.asarray(model.assign(table, model.train(table)))


def fit_e_means(table, k, _restarts, seed, epoch_count):
    from faiss.contrib.e_means import NumpyEmeans

    model = NumpyEmeans(table.shape[1], k, epoch_count, seed=seed)
    return model.train(table)[1]


def fit_rabitqlib(table, k, _restarts, seed):
    from rabitqlib import QGEMeans

    model = QGEMeans(table.shape[1], k, seed=seed)
    model.train(table)
    return np.asarray(model.assignments)


_CANDIDATES = {
    "scikit-learn": ("sklearn", fit_scikit_learn),
    "scikit-learn-intelex": ("sklearnex", fit_intelex),
    "faiss, all rows": ("faiss", fit_faiss_all_rows),
    "faiss, default sample": ("faiss", fit_faiss_sampled),
    "superkmeans, 1 restart": ("superkmeans", fit_superkmeans),
    "e-means, 2 epochs, 1 restart": ("faiss", partial(fit_e_means, epoch_count=2)),
    "e-means, 12 epochs, 1 restart": ("faiss", partial(fit_e_means, epoch_count=12)),
    "rabitqlib, 1 restart": ("rabitqlib", fit_rabitqlib),
}


def select_baselines(table, k):
    """Return, by name, the installed baselines that accept `table` and `k`."""
    is_graph_supported = table.shape[1] >= 64 and k > 32
    # Not every baseline has a build for every platform.
    return {
        name: fit
        for name, (module, fit) in _CANDIDATES.items()
        if find_spec(module) and (is_graph_supported or module != "rabitqlib")
    }
