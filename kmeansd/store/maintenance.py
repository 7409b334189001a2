"""The periodic writes of the reaper."""

from kmeansd.schemas.common import Problem
from kmeansd.schemas.serialization import to_json
from kmeansd.store.connection import Connection
from kmeansd.store.failed_runs import log_failed_run
from kmeansd.store.keys import JOB_QUEUES, get_celery_queue
from kmeansd.store.serialization import to_milliseconds
from kmeansd.store.server.compaction import compact_log
from kmeansd.store.statistics import StoreStatistics

_MAX_RESENT_MESSAGES = 1000
_SPARE_QUEUE = "spare"


class Maintenance:
    """Operations on the whole store."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._redis = connection, connection.redis

    def reap_expired(self, problem: Problem, after_outage: bool = False) -> None:
        """Reap expired leases and objects. A task that is out of attempts fails with `problem`.

        With `after_outage`, leases that were last renewed before now do not count as attempts.
        """
        settings = self._connection.settings
        remaining_count = 1
        while remaining_count:
            remaining_count, failed_runs = self._connection.run_script(
                "maintenance/reap_expired",
                lease=to_milliseconds(settings.lease_seconds),
                after_outage=after_outage,
                max_attempts=settings.max_attempts,
                problem=to_json(problem).decode(),
            )
            for tenant, job_id, schedule in failed_runs:
                log_failed_run(tenant.decode(), job_id.decode(), schedule.decode(), problem)
        compact_log(self._connection)

    def notify_for_backlog(self, queue: str) -> None:
        """Send a message for each ready task of `queue` that has none."""
        connection = self._connection
        message_count = self._redis.llen(get_celery_queue(queue))
        count = StoreStatistics(connection).count_ready_tasks(queue) - message_count
        count = min(count, _MAX_RESENT_MESSAGES)
        self.reserve_spare_message()
        if count > 0 and not connection.notify_workers(queue, count):
            self._copy_message(_SPARE_QUEUE, queue, count)

    def reserve_spare_message(self) -> None:
        """Keep one message in a queue without consumers, for a script to copy.

        A copy needs no write of its own, and Redis accepts it at `maxmemory`, unlike Celery's.
        """
        spare = get_celery_queue(_SPARE_QUEUE)
        if not self._redis.exists(spare) and not self._connection.notify_workers(_SPARE_QUEUE, 1):
            # Redis filled before any worker ran, so the accepted jobs' messages are unconsumed.
            for queue in JOB_QUEUES:
                self._copy_message(queue, _SPARE_QUEUE, 1)

    def _copy_message(self, source: str, destination: str, count: int) -> None:
        self._connection.run_script(
            "maintenance/copy_message", source=source, destination=destination, count=count
        )

    def send_heartbeat(self, queue: str, worker_id: str, ttl_seconds: float) -> None:
        """Mark the worker `worker_id` of `queue` as alive for `ttl_seconds`."""
        entry = f"{worker_id} {self._connection.settings.worker_memory_bytes}"
        self._connection.run_script(
            "maintenance/heartbeat", queue=queue, worker=entry, ttl=to_milliseconds(ttl_seconds)
        )
