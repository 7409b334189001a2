"""A small file that declares or decompresses to a huge table is rejected before allocation.

The files are read in a subprocess with a CPU time limit, whose peak memory is then checked.
"""

import gzip
import io
import json
import struct
import subprocess
import sys
import zipfile
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.files import as_workbook, as_zip, build_workbook, extract_zip, write_to_bytes
from harness.processes import build_environment
from harness.tables import ROOT, as_npy

MIB = 2**20
SIZE_LIMIT, MEMORY_LIMIT, CPU_SECONDS = 64 * MIB, 450 * MIB, 20
SHEET = "xl/worksheets/sheet1.xml"
READER_SCRIPT = f"""
import json, resource, sys
from pathlib import Path
from kmeansd.readers.dispatch import read_table
from kmeansd.errors import InputError
from kmeansd.schemas.datasets import ReadOptions
from kmeansd.settings import Settings

resource.setrlimit(resource.RLIMIT_CPU, ({CPU_SECONDS}, {CPU_SECONDS}))
for path in map(Path, sys.argv[1:]):
    try:
        detail = read_table(path.read_bytes(), ReadOptions(), Settings()).description.type
    except InputError as error:
        detail = error.detail
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    print(json.dumps([path.name, [detail, 1024 * int(peak)]]), flush=True)
"""

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory from /proc")


def build_padded_workbook(understate_size):
    members, file = extract_zip(as_workbook(Data=[[1]])), io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in members.items():
            archive.writestr(name, content + b" " * (65 * MIB * (name == SHEET)))
        if understate_size:
            archive.getinfo(SHEET).file_size = 1000
    return file.getvalue()


def build_sparse_workbook(distant_cell):
    book = build_workbook(Data=[[1]])
    book.active[distant_cell] = 2
    return write_to_bytes(book.save)


def build_long_string_workbook():
    members = extract_zip(as_workbook(Data=[[1]] * 1000))
    sheet = members[SHEET].replace(b't="n"><v>1<', b't="s"><v>0<')
    shared = b"<sst><si><t>%s</t></si></sst>" % (b"x" * MIB)
    return as_zip(members | {SHEET: sheet, "xl/sharedStrings.xml": shared})


def to_parquet(column, **options):
    return write_to_bytes(
        partial(pq.write_table, pa.table({"a": column})), compression="zstd", **options
    )


def to_arrow(column, new_writer=pa.ipc.new_file):
    table, file = pa.table({"a": column}), io.BytesIO()
    with new_writer(
        file, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")
    ) as writer:
        writer.write(table)
    return file.getvalue()


def build_wide_arrow():
    schema = pa.schema((str(index), pa.int8()) for index in range(100_001))
    return schema.serialize().to_pybytes()


def build_zeros():
    """Return 512 MiB of zeros, in chunks that share one buffer."""
    return pa.chunked_array([np.zeros(2**20)] * 64)


def build_long_string_array():
    return pa.DictionaryArray.from_arrays(np.zeros(1000, np.int32), ["x" * MIB])


SIZE_SETTING, COLUMN_SETTING = "KMEANSD_MAX_UNPACKED_BYTES", "KMEANSD_MAX_COLUMNS"
CASES = {
    "gzip": (lambda: gzip.compress(b"1\n" * MIB) * 5000, SIZE_SETTING),
    "xlsx": (lambda: build_padded_workbook(understate_size=False), SIZE_SETTING),
    "xlsx with a false size": (lambda: build_padded_workbook(understate_size=True), SIZE_SETTING),
    "xlsx, sparse": (lambda: build_sparse_workbook("CA1000000"), "A1 to CA1000000"),
    "xlsx, sparser": (lambda: build_sparse_workbook("XFD1048576"), "A1 to XFD1048576"),
    "xlsx, repeated long string": (build_long_string_workbook, SIZE_SETTING),
    "parquet": (lambda: to_parquet(build_zeros()), SIZE_SETTING),
    "parquet, repeated long string": (
        lambda: to_parquet(
            build_long_string_array(), store_schema=False, dictionary_pagesize_limit=2 * MIB
        ),
        SIZE_SETTING,
    ),
    "arrow": (lambda: to_arrow(build_zeros()), SIZE_SETTING),
    "arrow stream": (lambda: to_arrow(build_zeros(), pa.ipc.new_stream), SIZE_SETTING),
    "arrow, repeated long string": (lambda: to_arrow(build_long_string_array()), SIZE_SETTING),
    "arrow, no values": (
        lambda: to_arrow(pa.Array.from_buffers(pa.null(), 2**31 - 1, [None])),
        SIZE_SETTING,
    ),
    "arrow, wide": (build_wide_arrow, COLUMN_SETTING),
    "deep json": (lambda: b"[" * 10**6, "KMEANSD_MAX_JSON_DEPTH"),
    "deep json lines": (lambda: b"[1]\n" + b"[" * 10**6, "KMEANSD_MAX_JSON_DEPTH"),
    "wide csv": (lambda: (b"1," * 10**6 + b"1\n") * 2, COLUMN_SETTING),
    "wide csv, short lines": (lambda: (b"1," * 9999 + b"1\n") * 20 + b"1\n" * 10**5, "ragged"),
    "wide json": (lambda: json.dumps([[1] * 10**6]).encode(), COLUMN_SETTING),
    "wide json vector": (lambda: json.dumps([{"a": [1] * 10**6}]).encode(), COLUMN_SETTING),
    "wide npy": (lambda: as_npy(np.zeros((1, 10**6), bool)), COLUMN_SETTING),
    "npy with a false size": (
        lambda: as_npy(np.eye(2)).replace(b"(2, 2), }" + b" " * 9, b"(2000000000, 2), }"),
        "declares",
    ),
    "npy with an oversized header": (
        lambda: b"\x93NUMPY\x02\0" + struct.pack("<I", 2**32 - 1),
        "corrupt",
    ),
}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    directory = tmp_path_factory.mktemp("limits")
    for name, (build_file, _) in CASES.items():
        (directory / name).write_bytes(build_file())
    process = subprocess.run(
        [sys.executable, "-c", READER_SCRIPT, *(directory / name for name in CASES)],
        env=build_environment(max_unpacked_bytes=SIZE_LIMIT),
        cwd=ROOT,
        capture_output=True,
        text=True,
        check=False,
    )
    assert process.returncode == 0, process.stdout + process.stderr
    return dict(map(json.loads, process.stdout.splitlines()))


@pytest.mark.parametrize("name", CASES)
def test_oversized_input_is_rejected_within_memory_and_cpu_limits(outcomes, name):
    detail, peak = outcomes[name]

    assert CASES[name][1] in detail
    assert peak < MEMORY_LIMIT
