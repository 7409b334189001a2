"""The other job kinds and the artifacts, on small and large tables, against library baselines."""

import io
from functools import partial
from statistics import median

import numpy as np
import orjson
import pandas as pd
from matplotlib.figure import Figure
from scipy.spatial.distance import pdist, squareform
from sklearn import metrics
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.manifold import ClassicalMDS

from benchmarks.timing import format_ms, print_table, time_calls
from harness.tables import as_npy, generate_mixture

_K, _RESAMPLE_COUNT = 6, 20


def _compute_scores(table, labels, seed):
    metrics.silhouette_score(table, labels, sample_size=min(len(table), 10_000), random_state=seed)
    metrics.calinski_harabasz_score(table, labels)
    metrics.davies_bouldin_score(table, labels)


def _fit_resamples(table, _labels, seed):
    """Run only the fits of a stability analysis, without the Jaccard scores."""
    rng = np.random.default_rng(seed)
    for _ in range(_RESAMPLE_COUNT + 1):
        resample = table[np.unique(rng.integers(len(table), size=len(table)))]
        KMeans(_K, n_init=10, random_state=seed).fit(resample)


def _compute_mds(table, _labels, _seed):
    coordinates = np.ascontiguousarray(PCA(2).fit_transform(table))
    orjson.loads(orjson.dumps(coordinates, option=orjson.OPT_SERIALIZE_NUMPY))


def _plot_scatter(extension, table, labels, _seed):
    figure = Figure((9, 6.5), layout="constrained")
    figure.add_subplot().scatter(*PCA(2).fit_transform(table).T, c=labels, s=4)
    figure.savefig(io.BytesIO(), format=extension, dpi=130)


def _export_rows(_extension, table, labels, _seed):
    centers = pd.DataFrame(table).groupby(labels).mean().to_numpy()
    distances = np.linalg.norm(table - centers[labels], axis=1)
    pd.DataFrame({"label": labels, "distance": distances}).to_csv()


def run_benchmark(client, seeds, data_seed):
    seeds, rows = seeds[:3], []

    def add_row(name, kmeansd_call, baseline_name, baseline):
        kmeansd_seconds = median(time_calls(kmeansd_call, seeds)[0])
        baseline_cells = ["", "", ""]
        if baseline:
            baseline_seconds = median(time_calls(baseline, seeds)[0])
            baseline_cells = [
                baseline_name,
                format_ms(baseline_seconds),
                f"{baseline_seconds / kmeansd_seconds:.1f}",
            ]
        rows.append([name, format_ms(kmeansd_seconds), *baseline_cells])

    def build_job_call(**spec):
        return lambda seed: client.run_job(**spec, seed=seed)

    for row_count in (1500, 300_000):
        table = generate_mixture(row_count, 9, _K, 1.5, data_seed)
        dataset, size = client.upload(as_npy(table)), f"{row_count:,} x 9"
        fits = [client.submit(wait=60, dataset=dataset, k=_K, seed=seed) for seed in seeds]
        labels = np.array(fits[0]["result"]["labels"])
        labeled_dataset = client.upload(as_npy(np.column_stack([table, labels.astype(np.float32)])))
        jobs = {
            "evaluate": (
                build_job_call(kind="evaluate", dataset=labeled_dataset, labels="x10"),
                _compute_scores,
            ),
            "mds": (build_job_call(kind="mds", dataset=dataset), _compute_mds),
            f"stability, {_RESAMPLE_COUNT} resamples": (
                build_job_call(
                    dataset=dataset,
                    k=_K,
                    silhouette=False,
                    stability={"resamples": _RESAMPLE_COUNT},
                ),
                _fit_resamples,
            ),
        }
        for name, (kmeansd_call, baseline) in jobs.items():
            add_row(
                f"{name}, {size}", kmeansd_call, "scikit-learn", partial(baseline, table, labels)
            )
        baselines = {
            "rows.csv": ("pandas", _export_rows),
            "clusters.png": ("Matplotlib", _plot_scatter),
            "clusters.svg": ("Matplotlib", _plot_scatter),
        }
        for file in fits[0]["files"]:
            baseline_name, baseline = baselines.get(file, ("", None))
            add_row(
                f"{file}, {size}",
                lambda seed, file=file, fits=fits: client.get(
                    fits[seed]["files"][file]
                ).raise_for_status(),
                baseline_name,
                baseline and partial(baseline, file[-3:], table, labels),
            )
    distances = squareform(pdist(generate_mixture(1500, 9, _K, 1.5, data_seed), "cityblock"))
    add_row(
        "mds, 1,500 x 1,500 distances",
        build_job_call(kind="mds", input="distances", dataset=client.upload(as_npy(distances))),
        "scikit-learn",
        lambda _: ClassicalMDS(metric="precomputed").fit(distances),
    )
    print_table(
        "kinds: artifacts are timed on their first request",
        ["", "kmeansd ms", "baseline", "baseline ms", "x kmeansd"],
        rows,
    )
