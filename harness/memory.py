"""The peak memory of running processes, from Linux's high-water mark."""

import re
from pathlib import Path


def list_api_processes(service):
    """Return the API process in the process tree of `service`, followed by its subprocesses."""
    api = next(process for process in service.list_process_tree() if "service" in process.cmdline())
    return [api, *api.children()]


def read_status_bytes(pid, field):
    """Return the size `field`, such as VmRSS, of the process `pid`."""
    return (
        int(re.search(rf"{field}:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())[1]) * 1024
    )


def track_memory_growth(processes):
    """Return a function that sums how far each of `processes` has peaked above its present size."""
    for process in processes:
        Path(f"/proc/{process.pid}/clear_refs").write_text("5")
    baselines = {process.pid: read_status_bytes(process.pid, "VmRSS") for process in processes}
    return lambda: sum(read_status_bytes(pid, "VmHWM") - size for pid, size in baselines.items())
