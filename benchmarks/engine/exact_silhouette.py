"""The exact silhouette. The kmeansd time includes the fit; the baseline time does not."""

from statistics import median

from sklearn.metrics import silhouette_score

from benchmarks.timing import format_ms, print_table, time_calls
from harness.tables import as_npy, generate_mixture


def run_benchmark(client, seeds, data_seed):
    table = generate_mixture(30_000, 12, 8, 1.2, seed=data_seed)
    spec = {"dataset": client.upload(as_npy(table)), "k": 8, "silhouette": {"max_rows": None}}
    kmeansd_seconds, results = time_calls(lambda seed: client.run_job(**spec, seed=seed), seeds)
    baseline_seconds, scores = time_calls(
        lambda seed: silhouette_score(table, results[seed]["labels"]), seeds
    )
    reference = median(kmeansd_seconds)
    print_table(
        "silhouette: exact, 30,000 rows of 12 columns",
        ["", "median ms", "average width", "x kmeansd"],
        [
            [name, format_ms(median(seconds)), f"{score:.6f}", f"{median(seconds) / reference:.1f}"]
            for name, seconds, score in (
                ("kmeansd, with the fit", kmeansd_seconds, results[0]["silhouette"]["average"]),
                ("scikit-learn", baseline_seconds, scores[0]),
            )
        ],
    )
