"""Example bodies for /docs. Each runs unmodified once the first job has saved its model."""

from typing import Any

_ROWS = [
    {"id": name, "visits": visits, "spend": spend}
    for name, visits, spend in zip(
        "abcdefgh", [1, 2, 1, 2, 8, 9, 8, 9], [1, 1, 2, 3, 8, 8, 9, 7], strict=True
    )
]
_KMEANS_SPEC = {"kind": "kmeans", "k": 2, "data": _ROWS}

JOBS: dict[str, Any] = {
    "kmeans": _KMEANS_SPEC | {"save_as": "segments"},
    "choose_k": {"kind": "choose_k", "k_max": 4, "data": _ROWS},
    "evaluate": {"kind": "evaluate", "labels": list("xxxxyyyy"), "data": _ROWS},
    "mds": {"kind": "mds", "input": "distances", "data": [[0, 3, 4], [3, 0, 5], [4, 5, 0]]},
    "vq": {"kind": "vq", "k": 2, "patch": 2, "data": [[0, 9, 250, 255], [9, 0, 255, 250]] * 2},
    "predict": {"kind": "predict", "model": "segments", "data": _ROWS},
}
MODELS: dict[str, Any] = {
    "two segments": {
        "format_version": 2,
        "kind": "kmeans",
        "k": 2,
        "metric": "euclidean",
        "scale": "none",
        "missing": "mean",
        "columns": ["visits"],
        "categories": {},
        "fill_values": {"visits": 5},
        "features": ["visits"],
        "scaling": [{"offset": 0, "factor": 1}],
        "centers": [[1.5], [8.5]],
        "sizes": [4, 4],
    }
}
MODEL_PATCHES: dict[str, Any] = {"two names": {"cluster_names": ["Occasional", "Regular"]}}
PREDICTIONS: dict[str, Any] = {"one row": {"data": [{"visits": 7, "spend": 9}]}}
SCHEDULES: dict[str, Any] = {
    "nightly": {
        "cron": "30 2 * * *",
        "timezone": "Europe/Berlin",
        "job": _KMEANS_SPEC | {"continue_from": "segments", "save_as": "segments"},
    }
}
