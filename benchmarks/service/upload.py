"""Upload time until the table is durably stored, against Polars reading the same file."""

import gzip
import tempfile
from pathlib import Path
from statistics import median

import numpy as np
import polars as pl
from python_calamine import CalamineWorkbook

from benchmarks.timing import format_ms, print_table, time_calls
from harness.files import as_workbook, write_to_bytes
from harness.tables import as_npy, generate_mixture

# As CSV, this many rows of 12 columns take 100 MB.
_ROW_COUNT = 760_000


def generate_numeric(row_count, seed):
    return pl.DataFrame(generate_mixture(row_count, 12, 8, 1.2, seed))


def generate_mixed(row_count, seed):
    """Return `row_count` rows of ids, quoted names, categories, dates, counts and nulls."""
    rng = np.random.default_rng(seed)
    numbers = generate_mixture(row_count, 8, 8, 1.2, seed)
    numbers[rng.random(numbers.shape) < 0.02] = np.nan
    row_index = pl.int_range(row_count)
    return pl.DataFrame(numbers, nan_to_null=True).select(
        (row_index + 100_000).alias("customer_id"),
        pl.format("Müller, no. {}", row_index % 5000).alias("name"),
        pl.Series("region", ["north", "south", None, "west"]).gather(rng.integers(0, 4, row_count)),
        pl.Series("joined", rng.integers(18_000, 20_000, row_count)).cast(pl.Date),
        pl.Series("visits", rng.poisson(9, row_count)),
        pl.all(),
    )


def read_workbook(path):
    """Read `path` with calamine. `pl.read_excel` needs another package that wraps calamine."""
    sheet = CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False)
    return pl.DataFrame(sheet.to_python(), orient="row")


# For each format: a function from a seed to the file, and the closest read-only baseline.
FILES = {
    "CSV": (lambda seed: write_to_bytes(generate_numeric(_ROW_COUNT, seed).write_csv), pl.read_csv),
    "mixed-type CSV": (
        lambda seed: write_to_bytes(generate_mixed(_ROW_COUNT, seed).write_csv),
        pl.read_csv,
    ),
    "CSV, decimal commas": (
        lambda seed: write_to_bytes(
            generate_numeric(_ROW_COUNT, seed).write_csv, separator=";", decimal_comma=True
        ),
        lambda path: pl.read_csv(path, separator=";", decimal_comma=True),
    ),
    "CSV, gzipped": (
        lambda seed: gzip.compress(write_to_bytes(generate_numeric(_ROW_COUNT, seed).write_csv), 1),
        pl.read_csv,
    ),
    "Parquet": (
        lambda seed: write_to_bytes(generate_numeric(_ROW_COUNT, seed).write_parquet),
        pl.read_parquet,
    ),
    "Arrow": (
        lambda seed: write_to_bytes(generate_numeric(_ROW_COUNT, seed).write_ipc),
        pl.read_ipc,
    ),
    ".npy": (
        lambda seed: as_npy(generate_numeric(_ROW_COUNT, seed).to_numpy(order="c")),
        lambda path: pl.DataFrame(np.load(path)),
    ),
    "JSON": (
        lambda seed: write_to_bytes(generate_numeric(_ROW_COUNT // 4, seed).write_json),
        pl.read_json,
    ),
    "JSON Lines": (
        lambda seed: write_to_bytes(generate_numeric(_ROW_COUNT // 4, seed).write_ndjson),
        pl.read_ndjson,
    ),
    ".xlsx": (
        lambda seed: as_workbook(Data=generate_numeric(_ROW_COUNT // 40, seed).rows()),
        read_workbook,
    ),
}


def run_benchmark(client, seeds, data_seed):
    rows = [
        measure_upload(client, seeds, name, generate(data_seed), read)
        for name, (generate, read) in FILES.items()
    ]
    header = ["file", "MB", "rows", "kmeansd ms", "Polars ms", "kmeansd takes x"]
    print_table("upload: until durably stored, compared with only reading the file", header, rows)


def upload_file(client, path):
    # Stream from the file, as curl does. With bytes, HTTPX copies the remainder after each send.
    with path.open("rb") as file:
        return client.post("/v1/datasets", content=file).raise_for_status()


def measure_upload(client, seeds, name, content, read):
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / ("table.xlsx" if name == ".xlsx" else "table")
        path.write_bytes(content)
        row_count = len(read(path))
        polars_seconds, _ = time_calls(lambda _: len(read(path)), seeds)
        client.delete(upload_file(client, path).headers["location"])
        kmeansd_seconds, responses = time_calls(lambda _: upload_file(client, path), seeds)
    for response in responses:
        assert response.json()["rows"] == row_count
        client.delete(response.headers["location"])
    ratio = f"{median(kmeansd_seconds) / median(polars_seconds):.1f}"
    return [
        name,
        f"{len(content) / 1e6:.0f}",
        f"{row_count:,}",
        format_ms(median(kmeansd_seconds)),
        format_ms(median(polars_seconds)),
        ratio,
    ]
