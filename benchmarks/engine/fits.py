"""Time and objective of large fits, against each baseline."""

from functools import partial
from statistics import mean, median
from typing import NamedTuple

from benchmarks.baselines import select_baselines
from benchmarks.engine.sentences import load_sentence_embeddings
from benchmarks.timing import format_ms, print_table, time_calls
from harness.tables import as_npy, compute_objective, generate_mixture


class Workload(NamedTuple):
    mixture: tuple | None  # None for the sentence embeddings
    k: int
    restarts: int


WORKLOADS = {
    "customers": Workload((200_000, 12, 8, 1.2), 8, 10),
    "many-clusters": Workload((200_000, 32, 100, 1.0), 100, 1),
    "embeddings": Workload((50_000, 384, 300, 0.5), 256, 1),
    "sentences": Workload(None, 256, 1),
}


def run_benchmark(name, client, seeds, data_seed):
    shape, k, restarts = WORKLOADS[name]
    table = generate_mixture(*shape, seed=data_seed) if shape else load_sentence_embeddings()

    def fit_kmeansd(dataset, effort, seed):
        spec = {"k": k, "restarts": restarts, "effort": effort, "silhouette": False}
        return client.run_job(dataset=dataset, seed=seed, **spec)["labels"]

    # Each effort has its own upload, so that its first run misses the workers' cache.
    fits = {
        f"kmeansd, {effort}": partial(fit_kmeansd, client.upload(as_npy(table)), effort)
        for effort in ("balanced", "fast")
    } | {
        baseline: partial(fit, table, k, restarts)
        for baseline, fit in select_baselines(table, k).items()
    }
    measurements = {}
    for label, fit in fits.items():
        seconds, runs = time_calls(fit, seeds)
        objective = mean(compute_objective(table, labels) for labels in runs)
        measurements[label] = median(seconds), seconds[0], objective

    balanced_seconds, _, balanced_objective = measurements["kmeansd, balanced"]
    fast_seconds, _, _ = measurements["kmeansd, fast"]
    print_table(
        f"{name}: {len(table):,} x {table.shape[1]}, k {k}, restarts {restarts}",
        ["", "median ms", "first ms", "objective", "vs balanced", "x balanced", "x fast"],
        [
            [
                label,
                format_ms(seconds),
                format_ms(first_seconds),
                f"{objective:,.0f}",
                f"{objective / balanced_objective - 1:+.2%}",
                f"{seconds / balanced_seconds:.1f}",
                f"{seconds / fast_seconds:.1f}",
            ]
            for label, (seconds, first_seconds, objective) in measurements.items()
        ],
    )
