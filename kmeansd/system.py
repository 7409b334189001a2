"""Host and process utilities: CPU and memory limits, loopback detection, GC tuning."""

import gc
import math
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ipaddress import ip_address
from pathlib import Path

_PROC_SELF = Path("/proc/self")


def get_cpu_count(proc_directory: Path = _PROC_SELF) -> int:
    """Return the usable CPUs, given the affinity mask and the cgroups in `proc_directory`."""
    counts = [len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1]
    for directory in _list_cgroup_directories(proc_directory, "cpu"):
        match _read_limits(directory, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period]:
                counts.append(math.ceil(quota / period))
    return min(counts)


def get_memory_bytes(proc_directory: Path = _PROC_SELF) -> int:
    """Return the physical memory size, or the lowest limit of the cgroups in `proc_directory`."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for directory in _list_cgroup_directories(proc_directory, "memory"):
        # Above `memory.high`, the kernel throttles the processes instead of killing them.
        limits += _read_limits(directory, "memory.max", "memory.high", "memory.limit_in_bytes")
        # In v1 this includes the limits of ancestors that a container cannot see.
        statistics = _read_text(directory / "memory.stat")
        limits += map(int, re.findall(r"^hierarchical_memory_limit (\d+)", statistics, re.M))
    return min(limits)


def _list_cgroup_directories(proc_directory: Path, controller: str) -> Iterator[Path]:
    """Yield the process's cgroup for `controller` and its visible ancestors, in v1 and v2."""
    paths = {}
    for line in _read_text(proc_directory / "cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            paths["cgroup" if controllers else "cgroup2"] = Path(name)
    for line in _read_text(proc_directory / "mountinfo").splitlines():
        _, _, _, root, mount_point, *_, filesystem, _, options = map(_unescape, line.split(" "))
        if filesystem in paths and (filesystem == "cgroup2" or controller in options.split(",")):
            # A container's mount is rooted at its own cgroup, not at the hierarchy's root.
            for path in (paths[filesystem], *paths[filesystem].parents):
                if path.is_relative_to(root):
                    yield mount_point / path.relative_to(root)


def _read_limits(directory: Path, *file_names: str) -> list[int]:
    """Return the integers in `file_names`, without "max" and -1, which mean no limit."""
    words = (word for name in file_names for word in _read_text(directory / name).split())
    return [int(word) for word in words if word.isdigit()]


def _read_text(path: Path) -> str:
    with suppress(OSError):
        return os.fsdecode(path.read_bytes())
    return ""


def _unescape(mount_field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), mount_field)


def is_loopback(host: str) -> bool:
    """Return whether `host` is loopback. Uses no DNS, as any name can resolve to loopback."""
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


@contextmanager
def freeze_gc_after() -> Iterator[None]:
    """Disable garbage collection in the block, and exclude its objects from later collections.

    Collections took a quarter of the startup time, and later paused requests for 100 ms.
    """
    gc.disable()
    yield
    gc.freeze()
    gc.enable()
