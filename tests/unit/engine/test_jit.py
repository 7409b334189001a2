"""The kernel cache: its directory, its key and its isolation from Numba's configuration."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import kmeansd
from kmeansd.engine.runtime.jit import CACHE_DIRECTORY
from kmeansd.engine.warmup import warm_up

SOURCE_DIRECTORY = Path(kmeansd.__file__).parent.parent
CALL_KERNEL = """
from kmeansd.engine.runtime.random_streams import open_stream
open_stream(0, 0)
print(open_stream.stats.cache_path, sum(open_stream.stats.cache_hits.values()), sep="\\n")
"""


def run_script(script, source_directory, cache_directory, **variables):
    env = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    env |= {"KMEANSD_CACHE_DIR": str(cache_directory), "PYTHONPATH": str(source_directory)}
    env |= variables
    command = [sys.executable, "-c", script]
    return subprocess.check_output(command, cwd=source_directory, env=env, text=True).splitlines()


def copy_package(directory):
    shutil.copytree(Path(kmeansd.__file__).parent, directory / "kmeansd")
    return directory


def test_import_changes_neither_environment_nor_numba_config(tmp_path):
    script = """
import os
import numba

def get_settings():
    options = {name: value for name, value in vars(numba.config).items() if name.isupper()}
    return sorted(os.environ.items()), sorted(options.items())

print(get_settings())
import kmeansd.engine.warmup
print(get_settings())
"""
    before, after = run_script(script, copy_package(tmp_path / "source"), tmp_path / "cache")

    assert after == before


def test_installations_share_a_cache_until_a_subpackage_changes(tmp_path):
    first, second = copy_package(tmp_path / "first"), copy_package(tmp_path / "second")
    cache_directory = tmp_path / "cache"

    first_path, first_hits = run_script(CALL_KERNEL, first, cache_directory)
    second_path, second_hits = run_script(CALL_KERNEL, second, cache_directory)
    with (second / "kmeansd/engine/core/distances.py").open("a") as source:
        source.write("# Edited.\n")
    edited_path, edited_hits = run_script(CALL_KERNEL, second, cache_directory)

    assert Path(first_path).parent == cache_directory
    assert first_path == second_path != edited_path
    assert (first_hits, second_hits, edited_hits) == ("0", "1", "0")


def test_import_creates_no_cache_directory(tmp_path):
    run_script("import kmeansd.engine.warmup", SOURCE_DIRECTORY, tmp_path / "cache")

    assert not (tmp_path / "cache").exists()


def test_numba_locator_setting_does_not_move_the_cache(tmp_path):
    variables = {"NUMBA_CACHE_LOCATOR_CLASSES": "InTreeCacheLocator"}

    path, _ = run_script(CALL_KERNEL, copy_package(tmp_path), tmp_path / "cache", **variables)

    assert Path(path).parent == tmp_path / "cache"


@pytest.mark.parametrize(("pattern", "size"), [("*.nbi", 0), ("*.nbi", 40), ("*.nbc", 1000)])
def test_truncated_cache_file_is_recompiled_and_replaced(tmp_path, pattern, size):
    path, _ = run_script(CALL_KERNEL, SOURCE_DIRECTORY, tmp_path)
    for file in Path(path).glob(pattern):
        os.truncate(file, size)

    hit_counts = [run_script(CALL_KERNEL, SOURCE_DIRECTORY, tmp_path)[1] for _ in range(2)]

    assert hit_counts == ["0", "1"]


def test_kernel_runs_with_a_warning_if_the_cache_is_not_writable(tmp_path, capfd):
    # Unlike permission bits, a file in the path also stops root.
    (tmp_path / "file").touch()

    _, hit_count = run_script(CALL_KERNEL, SOURCE_DIRECTORY, tmp_path / "file" / "cache")

    assert hit_count == "0"
    assert "Set KMEANSD_CACHE_DIR" in capfd.readouterr().err


def test_warm_up_loads_a_complete_cache_without_writing():
    script = """
import errno, os, sys

def reject_writes(name, arguments):
    is_write = name == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    if is_write and "kernels-" in str(arguments[0]):
        print("rejected")
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

sys.addaudithook(reject_writes)
from kmeansd.engine.warmup import warm_up
warm_up()
print("loaded")
"""
    warm_up()

    assert run_script(script, SOURCE_DIRECTORY, CACHE_DIRECTORY.parent) == ["rejected", "loaded"]
