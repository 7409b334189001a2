"""Prediction: one row against `/healthz`, and a million rows against scikit-learn."""

import json
from functools import partial
from statistics import median, quantiles

import numpy as np
import orjson
from sklearn.cluster import KMeans

from benchmarks.timing import format_ms, print_table, time_calls
from harness.tables import EXAMPLES, as_npy, generate_mixture

_REQUEST_COUNT, _ROUND_COUNT = 200, 5
_PENGUIN = {"Island": "Dream", "Sex": "MALE", "Culmen Length (mm)": 40.2, "Body Mass (g)": None}


def run_benchmark(client, seeds, data_seed):
    table = generate_mixture(1_000_000, 12, 8, 1.2, data_seed)
    fit = client.run_job(dataset=client.upload(as_npy(table[:50_000])), k=8, save_as="mixture")
    _benchmark_single_row(client, dict(zip(fit["columns"], table[0].tolist(), strict=True)))
    _benchmark_batch(client, table, np.array(fit["centers"], np.float32), seeds)


def _benchmark_single_row(client, row):
    penguins = client.upload((EXAMPLES / "penguins_raw.csv").read_bytes())
    client.run_job(dataset=penguins, k=3, columns=list(_PENGUIN), save_as="penguins")

    def build_predict_call(model, row):
        body = json.dumps({"data": [row]})
        return lambda _: client.post(f"/v1/models/{model}/predict", content=body).raise_for_status()

    calls = {
        "/healthz": lambda _: client.get("/healthz").raise_for_status(),
        "12 numbers": build_predict_call("mixture", row),
        "2 categories, a number and a missing value": build_predict_call("penguins", _PENGUIN),
    }
    measurements = {name: [] for name in calls}
    for _ in range(_ROUND_COUNT):
        for name, call in calls.items():
            measurements[name] += time_calls(call, range(_REQUEST_COUNT))[0]
    healthz_seconds = median(measurements["/healthz"])
    print_table(
        "predict: one row",
        ["", "median µs", "p95 µs", "x /healthz"],
        [
            [
                name,
                f"{median(seconds) * 1e6:,.0f}",
                f"{quantiles(seconds, n=20)[-1] * 1e6:,.0f}",
                f"{median(seconds) / healthz_seconds:.1f}",
            ]
            for name, seconds in measurements.items()
        ],
    )


def _benchmark_batch(client, table, centers, seeds):
    dataset, baseline = client.upload(as_npy(table)), KMeans(8, init=centers, n_init=1).fit(centers)

    def predict_kmeansd(distances, _seed):
        spec = {"kind": "predict", "model": "mixture", "dataset": dataset, "distances": distances}
        response = client.post("/v1/jobs?wait=60", json=spec).raise_for_status()
        return orjson.loads(response.content)["result"]["labels"]

    def predict_baseline(distances, serialize, _seed):
        result = {"labels": baseline.predict(table).tolist()}
        if distances:
            result["distances"] = baseline.transform(table).min(axis=1).tolist()
        serialize(result)
        return result["labels"]

    rows = []
    for distances in (False, True):
        calls = {
            "kmeansd, until parsed": partial(predict_kmeansd, distances),
            "scikit-learn, json.dumps": partial(predict_baseline, distances, json.dumps),
            "scikit-learn, orjson.dumps": partial(predict_baseline, distances, orjson.dumps),
        }
        measurements = {name: time_calls(predict, seeds) for name, predict in calls.items()}
        kmeansd_seconds, kmeansd_labels = measurements["kmeansd, until parsed"]
        rows += [
            [
                name,
                "labels and distances" if distances else "labels",
                format_ms(median(seconds)),
                f"{median(seconds) / median(kmeansd_seconds):.1f}",
                np.not_equal(labels[0], kmeansd_labels[0]).sum(),
            ]
            for name, (seconds, labels) in measurements.items()
        ]
    header = ["", "writes", "median ms", "x kmeansd", "differing labels"]
    print_table("predict: mixture(1M, 12, 8, 1.2), k 8", header, rows)
