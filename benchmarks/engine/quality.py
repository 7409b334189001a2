"""Each effort's excess over the best known objective, on public benchmark datasets."""

import json
from functools import partial
from statistics import mean, median

import numpy as np

from benchmarks.baselines import fit_scikit_learn
from benchmarks.timing import format_ms, print_table, time_calls
from harness.tables import TEST_DATA, as_npy, compute_objective, read_columns

_EFFORTS = ("fast", "balanced", "best")


def run_benchmark(client, seeds, _data_seed):
    directory = TEST_DATA / "benchmarks"
    if not directory.is_dir():
        print("\nquality: skipped; KMEANSD_TEST_DATA does not contain the benchmark datasets")
        return

    def fit_kmeansd(dataset, k, effort, seed):
        spec = {"k": k, "effort": effort, "seed": seed, "silhouette": False}
        return client.run_job(dataset=dataset, **spec)["labels"]

    rows, excesses = [], []
    for name, reference in json.loads((directory / "best_known.json").read_text()).items():
        table = read_columns(directory / reference["file"], reference["columns"])
        dataset = client.upload(as_npy(table))
        for case in reference["cases"]:
            fits = [partial(fit_kmeansd, dataset, case["k"], effort) for effort in _EFFORTS]
            runs = [
                time_calls(fit, seeds)
                for fit in (*fits, partial(fit_scikit_learn, table, case["k"], 10))
            ]
            excess = [
                [compute_objective(table, labels) / case["objective"] - 1 for labels in run[1]]
                for run in runs
            ]
            cells = (
                f"{mean(values):+.2%} in {format_ms(median(seconds))}"
                for values, (seconds, _) in zip(excess, runs, strict=True)
            )
            rows.append([f"{name}, k {case['k']}", *cells])
            excesses.append(excess)
    for label, aggregate in (("mean", np.mean), ("worst run", np.max)):
        rows.append([label, *(f"{value:+.2%}" for value in aggregate(excesses, axis=(0, 2)))])
    title = "quality: objective above the best known, and median ms, with 10 restarts"
    print_table(title, ["", *_EFFORTS, "scikit-learn"], rows)
