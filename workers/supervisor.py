"""A worker's main process, which supervises the compute processes of every queue."""

import logging
import signal
import threading
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import suppress

import redis
from celery import Celery

from kmeansd.errors import SetupError
from kmeansd.jobs.execution.reaper import Reaper
from kmeansd.settings import Settings
from kmeansd.store.connection import Connection
from kmeansd.store.keys import JOB_QUEUES, RENDER_QUEUE
from kmeansd.store.maintenance import Maintenance
from kmeansd.store.notifier import WorkerNotifier
from workers.slot import Slot

_REAPER_JOIN_SECONDS = 1

log = logging.getLogger("kmeansd.workers")


def run_worker(settings: Settings) -> int:
    """Run a worker with `settings` until SIGTERM, and return the exit code."""
    connection, stop_event = (
        Connection(settings, WorkerNotifier(settings, Celery)),
        threading.Event(),
    )
    queues = [*JOB_QUEUES] * settings.worker_processes + [RENDER_QUEUE] * settings.render_processes
    with suppress(redis.RedisError):
        Maintenance(connection).reserve_spare_message()
    try:
        # This waits for any compilation, which SIGTERM's default action can still interrupt.
        slots = [Slot(connection, queue, stop_event) for queue in queues]
        _supervise_slots(connection, slots, stop_event)
    except SetupError as error:
        log.error(error.detail)
        return 1
    return 0


def _supervise_slots(
    connection: Connection, slots: list[Slot], stop_event: threading.Event
) -> None:
    """Run `slots` and the reaper until SIGTERM, or until a slot raises."""
    signal.signal(signal.SIGTERM, lambda *_: stop_event.set())
    reaper = Reaper(connection, lambda: {slot.queue for slot in slots if slot.is_ready}, stop_event)
    reaper.start()
    with ThreadPoolExecutor(len(slots), "slot") as threads:
        futures = [threads.submit(slot.supervise_processes) for slot in slots]
        wait(futures, return_when=FIRST_COMPLETED)
        # `Event.set` is not reentrant, so the handler must not interrupt the next call.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        stop_event.set()
    reaper.join(_REAPER_JOIN_SECONDS)
    for future in futures:
        future.result()
