"""Parallel kernel calls, with cancellation checks between them."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

from numba import types
from numba.extending import overload

from kmeansd.engine.runtime.jit import IN_PLACE

Item = TypeVar("Item")
Result = TypeVar("Result")

# A cost unit is one distance term: one row against one center in one column.
_MIN_PARALLEL_COST = 4e6
_MAX_CALL_COST = 2e9


@cache
def _get_executor(worker_count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(worker_count, thread_name_prefix="kernel")


class ThreadPool:
    """The `thread_count` threads of one computation. No result depends on their number.

    `check_canceled` is called between kernel calls, from any thread, and raises to cancel.
    """

    def __init__(
        self, thread_count: int = 1, check_canceled: Callable[[], None] = lambda: None
    ) -> None:
        self.thread_count = thread_count
        self.check_canceled = check_canceled

    def to_single_threaded(self) -> "ThreadPool":
        """Return a one-thread pool, for work that already runs on a thread of this pool."""
        return ThreadPool(1, self.check_canceled)

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Apply `function` to each of `items`, on the calling thread and the pool's threads."""
        results: list[Any] = [None] * len(items)
        pending_indices = iter(range(len(items)))

        def drain_items() -> None:
            for index in pending_indices:
                self.check_canceled()
                results[index] = function(items[index])

        worker_count = self.thread_count - 1
        future_count = min(worker_count, len(items) - 1)
        futures = [_get_executor(worker_count).submit(drain_items) for _ in range(future_count)]
        try:
            drain_items()
        finally:
            # A future that has not started has no items left to process.
            futures = [future for future in futures if not future.cancel()]
            wait(futures)
        for future in futures:
            future.result()
        return results

    def split_range(self, count: int, cost: float) -> list[tuple[int, int]]:
        """Split `range(count)`, of total `cost`, for parallelism and prompt cancellation."""
        max_parallel_parts = 4 * self.thread_count if self.thread_count > 1 else 1
        parallel_parts = min(int(cost / _MIN_PARALLEL_COST), max_parallel_parts)
        part_count = max(1, min(count, max(parallel_parts, int(cost / _MAX_CALL_COST))))
        return list(pairwise(count * part // part_count for part in range(part_count + 1)))


def threaded(range_kernel: Callable[..., None]) -> Callable[..., None]:
    """Parallelize `range_kernel(start, stop, *arguments)`, whose items are independent.

    Call the result as `(pool, count, cost, *arguments)` to process `range(count)`. Compiled callers
    pass `None` for `pool`, and process the range in one call.
    """

    def run_parallel(pool: ThreadPool, count: int, cost: float, *arguments: Any) -> None:
        pool.map(lambda part: range_kernel(*part, *arguments), pool.split_range(count, cost))

    def run_serial(pool: None, count: int, cost: float, *arguments: Any) -> None:
        range_kernel(types.intp(0), count, *arguments)

    run_serial.__qualname__ = f"{range_kernel.__name__}_serial"
    overload(run_parallel, IN_PLACE, strict=False)(lambda pool, count, cost, *arguments: run_serial)
    return run_parallel
