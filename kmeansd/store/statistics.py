"""Read-only statistics of the whole store, for metrics, readiness and admission."""

from kmeansd.store.connection import Connection
from kmeansd.store.keys import COUNTERS_KEY, LEASES_KEY, USAGE_KEY


class StoreStatistics:
    """Queue depths, live workers, usage and counters, across all tenants."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._redis = connection, connection.redis

    def count_ready_tasks(self, queue: str) -> int:
        """Return the number of unclaimed tasks in `queue`."""
        return int(self._connection.run_script("maintenance/count_ready_tasks", queue=queue))

    def count_running_tasks(self) -> int:
        """Return the number of leased tasks."""
        return int(self._redis.zcard(LEASES_KEY))

    def list_worker_memory(self, queue: str) -> list[int]:
        """Return the bytes of memory per task of each live worker of `queue`."""
        workers = self._connection.run_script("maintenance/heartbeat", queue=queue)
        return [int(entry.split()[1]) for entry in workers]

    def get_used_bytes(self) -> int:
        """Return the bytes that count against the store's quota."""
        return int(self._redis.hget(USAGE_KEY, "*") or 0)

    def get_counters(self) -> dict[tuple[str, ...], int]:
        """Return the event counts, `jobs KIND STATUS BUCKET` and `time KIND STATUS` (in ms)."""
        counters = self._redis.hgetall(COUNTERS_KEY)
        return {tuple(name.decode().split()): int(count) for name, count in counters.items()}
