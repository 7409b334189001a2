"""The overhead of each table option on a large fit."""

import io
from statistics import median

import numpy as np
import polars as pl

from benchmarks.timing import format_ms, print_table, time_calls
from harness.tables import generate_mixture

# The arguments of `generate_mixture`, k and restarts.
WORKLOADS = {
    "customers": ((200_000, 12, 8, 1.2), 8, 10),
    "embeddings": ((10_000, 256, 100, 0.5), 64, 1),
}


def build_cases(table, seed):
    """Return the frame and the job options of each case, derived from `table` and `seed`."""
    rng, plain = np.random.default_rng(seed), pl.DataFrame(table)
    weights = rng.lognormal(0, 1, len(table)).astype(np.float32)
    with_missing = np.where(rng.random(table.shape) < 0.24 / table.shape[1], np.nan, table)
    category_counts = {"plan": 4, "region": 16}
    categories = {
        name: np.array([f"kind {n}" for n in range(count)])
        for name, count in category_counts.items()
    }
    mixed = plain.with_columns(
        **{name: rng.choice(categories[name], len(table)) for name in categories}
    )
    return {
        "plain": (plain, {}),
        "save_as": (plain, {"save_as": "options"}),
        "standard scale": (plain, {"scale": "standard"}),
        "cosine": (plain, {"metric": "cosine"}),
        "weights": (plain.with_columns(w=weights), {"weights": "w"}),
        "weights, a tenth 0": (plain.with_columns(w=weights * (weights > 0.28)), {"weights": "w"}),
        "missing values in a fifth of the rows": (pl.DataFrame(with_missing), {}),
        "those rows dropped": (pl.DataFrame(with_missing), {"missing": "drop"}),
        "2 columns of 4 and 16 categories": (mixed, {"columns": mixed.columns}),
    }


def run_benchmark(client, seeds, data_seed):
    for name, (shape, k, restarts) in WORKLOADS.items():
        measurements = {}
        cases = build_cases(generate_mixture(*shape, seed=data_seed), data_seed)
        # The first case runs twice, because a worker's first large jobs also incur page faults.
        for case, (frame, options) in [("plain", cases["plain"]), *cases.items()]:
            spec = {"k": k, "restarts": restarts, "silhouette": False, **options}
            # Workers cache preprocessed tables, so each timed job needs its own upload.
            frame.write_ipc(file := io.BytesIO())
            datasets = {seed: client.upload(file.getvalue()) for seed in seeds}

            def fit(seed, datasets=datasets, spec=spec):
                client.run_job(dataset=datasets[seed], seed=seed, **spec)

            measurements[case] = median(time_calls(fit, seeds)[0])
            for dataset in datasets.values():
                client.delete(f"/v1/datasets/{dataset}")
        print_table(
            f"options, {name}: mixture{shape}, k {k}, restarts {restarts}, first job on an upload",
            ["", "median ms", "x plain"],
            [
                [case, format_ms(seconds), f"{seconds / measurements['plain']:.1f}"]
                for case, seconds in measurements.items()
            ],
        )
