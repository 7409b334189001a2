"""CPU and memory limits, from simulated cgroup files."""

import os

import pytest

from kmeansd import settings
from kmeansd.system import get_cpu_count, get_memory_bytes

GIB = 2**30
HOST_CPU_COUNT, HOST_MEMORY_BYTES = 64, 512 * GIB
V1_UNLIMITED = "9223372036854771712"
V2_MOUNT = [("/", "", "cgroup2", "rw,nsdelegate")]


def list_v1_mounts(root):
    return [(root, name, "cgroup", f"rw,{name}") for name in ("cpuset", "cpu,cpuacct", "memory")]


def build_v1_files(path, quota, memory):
    return {
        f"cpu,cpuacct{path}/cpu.cfs_quota_us": quota,
        f"cpu,cpuacct{path}/cpu.cfs_period_us": 100_000,
        f"memory{path}/memory.limit_in_bytes": memory,
    }


# The lines of /proc/self/cgroup, the mounts, and the files. Each gives 2 CPUs and 4 GiB.
LIMITED_CASES = {
    "v2 in a cgroup namespace": (
        ["0::/"],
        V2_MOUNT,
        {"cpu.max": "200000 100000", "memory.max": 4 * GIB, "memory.high": "max"},
    ),
    "v2 with the limits on ancestors": (
        ["0::/pods/pod:1/container"],
        V2_MOUNT,
        {
            "pods/cpu.max": "75000 50000",
            "pods/memory.max": 8 * GIB,
            "pods/pod:1/memory.max": 4 * GIB,
            "pods/pod:1/container/cpu.max": "max 100000",
            "pods/pod:1/container/memory.max": "max",
            "pods/other/memory.max": GIB,
        },
    ),
    "v2 in a systemd unit with MemoryHigh": (
        ["0::/unit"],
        V2_MOUNT,
        {"unit/cpu.max": "200000 100000", "unit/memory.high": 4 * GIB},
    ),
    "v1 mounted at the container's cgroup": (
        ["3:cpuset:/other", "2:cpu,cpuacct:/docker/1", "1:memory:/docker/1", "0::/"],
        list_v1_mounts("/docker/1"),
        build_v1_files("", 200_000, 4 * GIB),
    ),
    "v1 with the limits on an ancestor, beside an empty v2": (
        ["2:cpu,cpuacct:/a/b", "1:memory:/a/b", "0::/a/b"],
        [*list_v1_mounts("/"), ("/", "unified", "cgroup2", "rw")],
        build_v1_files("/a", 200_000, 4 * GIB) | build_v1_files("/a/b", -1, V1_UNLIMITED),
    ),
    "v1 with the memory limit on a hidden ancestor": (
        ["2:cpu,cpuacct:/pod/1", "1:memory:/pod/1"],
        list_v1_mounts("/pod/1"),
        build_v1_files("", 200_000, V1_UNLIMITED)
        | {"memory/memory.stat": f"cache 1\nhierarchical_memory_limit {4 * GIB}"},
    ),
}
UNLIMITED_CASES = {
    "no cgroups": ([], [], {}),
    "v2": (["0::/"], V2_MOUNT, {"cpu.max": "max 100000", "memory.max": "max"}),
    "v1": (
        ["2:cpu,cpuacct:/", "1:memory:/"],
        list_v1_mounts("/"),
        build_v1_files("", -1, V1_UNLIMITED),
    ),
}


@pytest.fixture(autouse=True)
def _simulate_large_host(monkeypatch):
    values = {"SC_PAGE_SIZE": 4096, "SC_PHYS_PAGES": HOST_MEMORY_BYTES // 4096}
    monkeypatch.setattr(os, "sysconf", values.get)
    monkeypatch.setattr(os, "cpu_count", lambda: HOST_CPU_COUNT)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(HOST_CPU_COUNT), raising=False)


def read_limits(directory, cgroups, mounts, files):
    """Write the simulated files in `directory`, and return the CPU count and memory size."""
    base = directory / "mount point"
    escaped_base = str(base).replace(" ", r"\040")
    lines = ["20 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw"] + [
        f"30 20 0:26 {root} {escaped_base}/{name} ro - {filesystem} cgroup {options}"
        for root, name, filesystem, options in mounts
    ]
    (directory / "mountinfo").write_text("\n".join(lines))
    (directory / "cgroup").write_text("\n".join(cgroups))
    for name, content in files.items():
        (base / name).parent.mkdir(parents=True, exist_ok=True)
        (base / name).write_text(f"{content}\n")
    return get_cpu_count(directory), get_memory_bytes(directory)


@pytest.mark.parametrize("name", LIMITED_CASES)
def test_lowest_cgroup_limits_apply(tmp_path, name):
    assert read_limits(tmp_path, *LIMITED_CASES[name]) == (2, 4 * GIB)


@pytest.mark.parametrize("name", UNLIMITED_CASES)
def test_host_resources_apply_without_limits(tmp_path, name):
    assert read_limits(tmp_path, *UNLIMITED_CASES[name]) == (HOST_CPU_COUNT, HOST_MEMORY_BYTES)


def test_defaults_of_a_small_container(monkeypatch):
    monkeypatch.setattr(settings, "get_cpu_count", lambda: 2)
    monkeypatch.setattr(settings, "get_memory_bytes", lambda: 4 * GIB)

    defaults = settings.Settings()

    assert (defaults.worker_processes, defaults.render_processes, defaults.threads) == (2, 1, 2)
    assert (defaults.worker_memory_bytes, defaults.worker_cache_bytes) == (1.5 * GIB, 384 * 2**20)
