"""VQ and palettes against each baseline, and scaling of time and memory with image size."""

import tempfile
import threading
from contextlib import contextmanager
from functools import partial
from statistics import mean, median
from typing import NamedTuple

import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_image

from benchmarks.baselines import select_baselines
from benchmarks.timing import format_ms, print_table, time_calls
from harness.images import (
    CAMERA,
    COFFEE,
    as_file,
    compute_psnr,
    extract_reference_patches,
    generate_large_photo,
    to_array,
)
from harness.processes import start_service
from harness.tables import compute_objective


class Workload(NamedTuple):
    mode: str
    patch_size: int  # 1 for a palette
    k: int
    restarts: int


WORKLOADS = {
    "VQ": Workload("L", 6, 40, 10),
    "color VQ": Workload("RGB", 4, 256, 3),
    "palette": Workload("RGB", 1, 64, 1),
}
_OTHER_PHOTOS = ("china.jpg", "flower.jpg")


def run_benchmark(client, seeds, data_seed, names=WORKLOADS):
    """Run the workloads `names`. A nonzero `data_seed` uses scikit-learn's photos, resized."""
    for name in names:
        mode, patch_size, k, restarts = WORKLOADS[name]
        photo = Image.open(CAMERA if mode == "L" else COFFEE)
        if data_seed:
            other = Image.fromarray(load_sample_image(_OTHER_PHOTOS[data_seed % 2]))
            photo = other.convert(mode).resize(photo.size)
        pixels, spec = np.asarray(photo), {"k": k, "restarts": restarts}
        spec |= {"kind": "palette"} if patch_size == 1 else {"kind": "vq", "patch": patch_size}
        dataset = client.upload(as_file(photo))
        seconds, results = time_calls(partial(_run_job, client, dataset, spec), seeds)
        # kmeansd is scored on the returned image, so only its objective includes rounding error.
        errors = (
            ((to_array(result, mode) - pixels.astype(float)) ** 2).sum() for result in results
        )
        measurements = {"kmeansd": (median(seconds), mean(errors))}
        table = extract_reference_patches(pixels, patch_size, patch_size).astype(np.float32)
        for baseline, fit in select_baselines(table, k).items():
            seconds, runs = time_calls(partial(fit, table, k, restarts), seeds)
            objective = mean(compute_objective(table, labels) for labels in runs)
            measurements[baseline] = median(seconds), objective
        kmeansd_seconds, kmeansd_objective = measurements["kmeansd"]
        rows = []
        for library, (seconds, objective) in measurements.items():
            excess, ratio = objective / kmeansd_objective - 1, seconds / kmeansd_seconds
            rows.append(
                [library, format_ms(seconds), f"{objective:,.0f}", f"{excess:+.2%}", f"{ratio:.1f}"]
            )
        print_table(
            f"{name}: {photo.width} x {photo.height}, {spec}",
            ["", "median ms", "objective", "vs kmeansd", "x kmeansd"],
            rows,
        )


def compare_sizes(_client, seeds, data_seed, kinds=("vq", "palette")):
    """Measure each of `kinds` on a new service, so that earlier jobs do not affect its memory."""
    rows = []
    for kind in kinds:
        for megapixels in (2.4, 24):
            pixels = generate_large_photo(megapixels, data_seed)
            with (
                tempfile.TemporaryDirectory() as directory,
                start_service(directory) as (process, client),
            ):
                dataset = client.upload(as_file(pixels, "BMP"))
                with _track_rss_growth(process) as growth:
                    seconds, _ = time_calls(
                        partial(_run_job, client, dataset, {"kind": kind}), seeds
                    )
            memory_ratio = f"{max(growth) / (8 * pixels.size):.2f}"
            rows.append(
                [kind, megapixels, format_ms(median(seconds)), max(growth) // 2**20, memory_ratio]
            )
    header = ["kind", "megapixels", "median ms", "peak above idle, MiB", "x the float64 matrix"]
    print_table("A color photo, with the default options", header, rows)


def compare_codecs(client, _seeds, _data_seed):
    """Compare the PSNR of `encoded.vq` with the best JPEG and WebP of at most the same size."""
    rows = []
    cases = [(CAMERA, 6, 40), (CAMERA, 2, 64), (COFFEE, 6, 40), (COFFEE, 4, 256)]
    for path, patch_size, k in cases:
        photo, spec = Image.open(path), {"kind": "vq", "patch": patch_size, "k": k}
        result = _run_job(client, client.upload(path.read_bytes()), spec, 0)
        rows.append(
            [path.name, patch_size, k, f"{result['encoded_bytes']:,}", f"{result['psnr']:.1f}"]
        )
        for codec in ("JPEG", "WEBP"):
            files = (as_file(photo, codec, quality=level, optimize=True) for level in range(1, 96))
            small_files = [file for file in files if len(file) <= result["encoded_bytes"]]
            scores = [compute_psnr(photo, to_array(file, photo.mode)) for file in small_files]
            rows[-1].append(f"{max(scores):.1f}" if scores else "exceeds the size")
    print_table("PSNR in dB", ["photo", "patch", "k", "bytes", "vq", "JPEG", "WebP"], rows)


def _run_job(client, dataset, spec, seed):
    return client.run_job(dataset=dataset, seed=seed, **spec)


@contextmanager
def _track_rss_growth(process):
    """Yield a list that receives samples of the largest RSS increase of any worker, in bytes."""
    workers = [child for child in process.list_process_tree() if "workers" in child.cmdline()]
    idle_rss = [child.memory_info().rss for child in workers]
    growth, done = [], threading.Event()

    def sample_rss():
        while not done.wait(0.01):
            current_rss = [child.memory_info().rss for child in workers]
            growth.append(np.subtract(current_rss, idle_rss).max())

    sampler = threading.Thread(target=sample_rss)
    sampler.start()
    try:
        yield growth
    finally:
        done.set()
        sampler.join()
