"""Service overhead on a small job: Old Faithful inline, with its silhouette."""

from statistics import mean, median, quantiles

from sklearn.metrics import silhouette_score

from benchmarks.baselines import fit_scikit_learn
from benchmarks.timing import format_ms, print_table, time_calls
from harness.tables import EXAMPLES, compute_objective, read_columns

_RUN_COUNT = 300


def run_benchmark(client, _seeds, _data_seed):
    table = read_columns(EXAMPLES / "faithful.csv", ["eruptions", "waiting"])
    rows = table.tolist()

    def fit_baseline(seed):
        labels = fit_scikit_learn(table, 2, 10, seed)
        silhouette_score(table, labels)
        return labels

    fits = {
        "kmeansd": lambda seed: client.run_job(data=rows, k=2, seed=seed)["labels"],
        "scikit-learn": fit_baseline,
    }
    measurements = {name: time_calls(fit, range(_RUN_COUNT)) for name, fit in fits.items()}
    kmeansd_seconds = median(measurements["kmeansd"][0])
    print_table(
        "small: faithful inline, k 2, restarts 10, with silhouette",
        ["", "median ms", "p95 ms", "objective", "kmeansd takes x"],
        [
            [
                name,
                format_ms(median(seconds)),
                format_ms(quantiles(seconds, n=20)[-1]),
                f"{mean(compute_objective(table, labels) for labels in runs):,.3f}",
                f"{kmeansd_seconds / median(seconds):.1f}",
            ]
            for name, (seconds, runs) in measurements.items()
        ],
    )
