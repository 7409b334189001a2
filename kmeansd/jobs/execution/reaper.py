"""Each worker's periodic maintenance: lease expiry, heartbeats and lost messages."""

import logging
import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress

import redis

from kmeansd.errors import WorkerLostError
from kmeansd.schemas.problems import to_problem
from kmeansd.store.connection import OUTAGE_ERRORS, Connection
from kmeansd.store.keys import QUEUES
from kmeansd.store.maintenance import Maintenance
from kmeansd.store.serialization import generate_id

_PERIOD_SECONDS = 1
_STARTUP_POLL_SECONDS = 0.02
_HEARTBEAT_TTL_SECONDS = 5

log = logging.getLogger(__name__)


class Reaper(threading.Thread):
    """A worker's maintenance thread. `list_ready_queues` returns the queues that it can serve."""

    def __init__(
        self,
        connection: Connection,
        list_ready_queues: Callable[[], Collection[str]],
        stop_event: threading.Event,
    ) -> None:
        super().__init__(name="reaper", daemon=True)
        self._maintenance, self._list_ready_queues = Maintenance(connection), list_ready_queues
        self._worker_id, self._stop_event = generate_id("worker_"), stop_event
        self._problem = to_problem(
            WorkerLostError(
                f"A task lost its worker {connection.settings.max_attempts} times, most "
                "likely for lack of memory. Use fewer rows or columns, or larger workers."
            )
        )

    def run(self) -> None:
        """Run maintenance once per period until `stop_event` is set, then remove the heartbeats."""
        while len(self._list_ready_queues()) < len(QUEUES) and not self._stop_event.is_set():
            time.sleep(_STARTUP_POLL_SECONDS)
        after_outage = False
        while not self._stop_event.is_set():
            try:
                self._maintenance.reap_expired(self._problem, after_outage)
                after_outage = False
                for queue in self._list_ready_queues():
                    self._maintenance.send_heartbeat(queue, self._worker_id, _HEARTBEAT_TTL_SECONDS)
                    self._maintenance.notify_for_backlog(queue)
            except redis.RedisError as error:
                after_outage = after_outage or isinstance(error, OUTAGE_ERRORS)
                log.warning("Could not reap expired leases: %s", error)
            self._stop_event.wait(_PERIOD_SECONDS)
        with suppress(redis.RedisError):
            for queue in QUEUES:
                self._maintenance.send_heartbeat(queue, self._worker_id, 0)
