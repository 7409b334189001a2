"""How compute processes are started."""

import multiprocessing
from functools import cache
from multiprocessing import forkserver
from multiprocessing.context import ForkServerContext, SpawnContext


@cache
def get_process_context() -> ForkServerContext | SpawnContext:
    """Return the context that starts compute processes, and start its fork server, if any."""
    # The default on macOS, whose system libraries are unsafe after a fork.
    if multiprocessing.get_start_method() == "spawn":
        return multiprocessing.get_context("spawn")
    # The supervisor has threads, so it must not fork. The server has none, and holds the kernels.
    forkserver.set_forkserver_preload(["workers.preload"])
    forkserver.ensure_running()
    return multiprocessing.get_context("forkserver")
