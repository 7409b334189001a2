"""Fits on table shapes that the engine was not tuned on, and with each algorithm and effort."""

from functools import partial
from statistics import mean, median

import numpy as np

from benchmarks.baselines import select_baselines
from benchmarks.engine.sentences import load_sentence_embeddings
from benchmarks.timing import format_ms, print_table, time_calls
from harness.tables import as_npy, compute_objective, generate_mixture

# The baselines that fit on all rows.
_FULL_DATA_BASELINES = (
    "scikit-learn",
    "scikit-learn-intelex",
    "faiss, all rows",
    "e-means, 12 epochs, 1 restart",
    "rabitqlib, 1 restart",
)
# A baseline qualifies if its objective is within this fraction of kmeansd's or the best baseline's.
_OBJECTIVE_TOLERANCE = 0.002


def _generate_duplicates(seed):
    indices = np.random.default_rng(seed).zipf(1.3, 300_000) % 500
    return generate_mixture(500, 10, 20, 1.5, seed)[indices]


def _generate_sorted(seed):
    table = generate_mixture(300_000, 16, 30, 1.2, seed)
    return table[np.argsort(table[:, 0])]


def _generate_uniform(seed):
    return np.random.default_rng(seed).random((100_000, 20), np.float32)


_MEDIUM = partial(generate_mixture, 100_000, 20, 25, 1.2)
# The table generator, k, restarts, and additional keys of the kmeansd spec.
SHAPES = {
    "2,000 x 6": (partial(generate_mixture, 2000, 6, 5, 1.5), 5, 10, {}),
    "20,000 x 8": (partial(generate_mixture, 20_000, 8, 12, 1.5), 12, 10, {}),
    "500,000 x 2": (partial(generate_mixture, 500_000, 2, 20, 4.0), 20, 3, {}),
    "10,000 x 1,500": (partial(generate_mixture, 10_000, 1500, 40, 0.3), 40, 3, {}),
    "500,000 x 10": (partial(generate_mixture, 500_000, 10, 2, 1.0), 2, 10, {}),
    "100,000 x 16": (partial(generate_mixture, 100_000, 16, 500, 1.0), 4096, 1, {}),
    "300,000 x 10, 500 distinct": (_generate_duplicates, 30, 3, {}),
    "300,000 x 16, sorted": (_generate_sorted, 30, 3, {}),
    "100,000 x 20, uniform": (_generate_uniform, 50, 3, {}),
    "20,000 sentences x 384": (lambda _: load_sentence_embeddings(), 100, 1, {}),
    "the same, fast": (lambda _: load_sentence_embeddings(), 100, 1, {"effort": "fast"}),
    "100,000 x 20, lloyd": (_MEDIUM, 25, 3, {"algorithm": "lloyd"}),
    "100,000 x 20, hartigan": (_MEDIUM, 25, 3, {"algorithm": "hartigan"}),
    "100,000 x 20, best": (_MEDIUM, 25, 10, {"effort": "best"}),
}


def run_benchmark(client, seeds, data_seed, names=SHAPES):
    rows = [[name, *_measure_shape(client, seeds[:3], data_seed, *SHAPES[name])] for name in names]
    header = ["", "k", "restarts", "kmeansd ms", "fastest baseline of equal quality"]
    header += ["baseline ms", "baseline objective", "x kmeansd"]
    print_table("shapes", header, rows)


def _measure_shape(client, seeds, data_seed, generate, k, restarts, options):
    table = generate(data_seed)
    spec = {"dataset": client.upload(as_npy(table)), "k": k, "restarts": restarts, **options}

    def measure_fit(fit):
        seconds, runs = time_calls(fit, seeds)
        return median(seconds), mean(compute_objective(table, labels) for labels in runs)

    kmeansd_seconds, kmeansd_objective = measure_fit(
        lambda seed: client.run_job(**spec, silhouette=False, seed=seed)["labels"]
    )
    baselines = {
        name: measure_fit(partial(fit, table, k, restarts))
        for name, fit in select_baselines(table, k).items()
        if name in _FULL_DATA_BASELINES
    }
    best_objective = min(objective for _, objective in baselines.values())
    max_objective = max(kmeansd_objective, best_objective) * (1 + _OBJECTIVE_TOLERANCE)
    qualified = [name for name, (_, objective) in baselines.items() if objective <= max_objective]
    name = min(qualified, key=baselines.get)
    seconds, baseline_objective = baselines[name]
    return (
        k,
        restarts,
        format_ms(kmeansd_seconds),
        name,
        format_ms(seconds),
        f"{baseline_objective / kmeansd_objective - 1:+.2%}",
        f"{seconds / kmeansd_seconds:.1f}",
    )
