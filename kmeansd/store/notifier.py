"""Worker notification through Celery.

Our own keys hold the tasks. A message only means "claim one task": a duplicate is harmless, and
the reaper resends a lost one, so neither acknowledgements nor results are used.
"""

import logging
import threading
from collections.abc import Callable
from typing import Any

from kmeansd.settings import Settings
from kmeansd.store.keys import CELERY_TASK_NAME, get_celery_queue
from kmeansd.store.server.redis_config import get_celery_config

log = logging.getLogger(__name__)


class WorkerNotifier:
    """Publishes through one producer. `create_app` is `celery.Celery`, injected."""

    def __init__(self, settings: Settings, create_app: Callable[..., Any]) -> None:
        config = get_celery_config(settings)
        # Kombu would retry a connection indefinitely, and block the caller.
        config["broker_transport_options"]["max_retries"] = 0
        self._app = create_app("kmeansd", changes=config, fixups=[], set_as_current=False)
        self._lock = threading.Lock()
        self._producer: Any = None

    def send_messages(self, queue: str, count: int) -> bool:
        """Send `count` messages to the workers of `queue`, and return whether that succeeded."""
        # A Redis list needs no declaration, which would cost a write.
        options = {"queue": get_celery_queue(queue), "declare": [], "retry": False}
        with self._lock:
            producer = self._producer or self._app.amqp.Producer(
                self._app.connection_for_write(), auto_declare=False
            )
            try:
                with producer.batch():
                    for _ in range(count):
                        self._app.send_task(
                            CELERY_TASK_NAME, producer=producer, ignore_result=True, **options
                        )
            except Exception as error:
                # The tasks are already committed, so no publishing error may fail their request.
                log.warning("Could not notify the workers of queue %r: %r", queue, error)
                # After a failover, the connection may still lead to the former primary.
                producer.connection.collect()
                self._producer = None
                return False
            self._producer = producer
        return True
