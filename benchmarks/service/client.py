"""The Python client's overhead over plain HTTP, on the customers workload."""

import json
from functools import partial
from operator import truediv
from statistics import median

from benchmarks.engine.fits import WORKLOADS
from benchmarks.timing import format_ms, print_table, time_calls
from harness.tables import as_npy, generate_mixture
from kmeansd.client import Client

_ROUND_COUNT = 6


def run_benchmark(client, seeds, data_seed):
    shape, k, restarts = WORKLOADS["customers"]
    table = generate_mixture(*shape, seed=data_seed)
    spec = {"kind": "kmeans", "k": k, "restarts": restarts, "silhouette": False}
    dataset = client.upload(as_npy(table))

    def post_with_upload(seed):
        parts = {"file": as_npy(table), "spec": (None, json.dumps(spec | {"seed": seed}))}
        return client.post("/v1/jobs?wait=60", files=parts).json()["result"]["labels"]

    with Client(str(client.base_url)) as python_client:
        cases = {
            "a stored dataset": (
                lambda seed: client.run_job(dataset=dataset, seed=seed, **spec)["labels"],
                lambda seed: python_client.run(dataset=dataset, seed=seed, **spec).result.labels,
            ),
            "an array, sent with the job": (
                post_with_upload,
                lambda seed: python_client.run(table, seed=seed, **spec).result.labels,
            ),
        }
        rows = [[name, *_time_interleaved(*calls, seeds)] for name, calls in cases.items()]
    print_table(
        "client: customers, until the labels are parsed",
        ["data", "plain HTTP ms", "client ms", "client overhead"],
        rows,
    )


def _time_interleaved(http_call, client_call, seeds):
    """Alternate the two calls, so that drift in machine speed affects both equally."""
    calls = [
        partial(call, seed)
        for seed in list(seeds) * _ROUND_COUNT
        for call in (http_call, client_call)
    ]
    seconds, labels = time_calls(lambda call: call(), calls)
    assert labels[::2] == labels[1::2]
    http_seconds, client_seconds = seconds[::2], seconds[1::2]
    overhead = median(map(truediv, client_seconds, http_seconds)) - 1
    return format_ms(median(http_seconds)), format_ms(median(client_seconds)), f"{overhead:+.1%}"
