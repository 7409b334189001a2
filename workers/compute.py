"""A compute process: a Celery worker that runs one task at a time, in its main thread.

kmeansd/store/notifier.py describes its messages.
"""

import multiprocessing
import os
import socket
import threading
from multiprocessing.connection import Connection as Pipe

from celery import Celery, signals
from kombu import Queue

from kmeansd.jobs.execution.executor import TaskExecutor
from kmeansd.settings import Settings
from kmeansd.store.connection import Connection
from kmeansd.store.keys import (
    CELERY_TASK_NAME,
    LARGE_QUEUE,
    RENDER_QUEUE,
    SMALL_QUEUE,
    get_celery_queue,
)
from kmeansd.store.server.redis_config import get_celery_config

# The API, Redis and small jobs have priority; then renders, because a request waits for each.
_NICENESS = {SMALL_QUEUE: 0, RENDER_QUEUE: 5, LARGE_QUEUE: 10}
_PARENT_POLL_SECONDS = 0.1


def consume_queue(settings: Settings, queue: str, report_pipe: Pipe, stop_pipe: Pipe) -> None:
    """Run the tasks of `queue` until the other end of `stop_pipe` closes.

    Sends each `RunningTask` to `report_pipe`, and None whenever this process becomes idle.
    """
    os.nice(_NICENESS[queue])
    app = Celery("kmeansd", changes=get_celery_config(settings), fixups=[])
    # A declaration is a write, which Redis rejects at `maxmemory`. A Redis list needs none.
    app.conf.task_queues = [Queue(get_celery_queue(queue), no_declare=True)]
    stop_requested, task_lock = threading.Event(), threading.Lock()
    executor = TaskExecutor(Connection(settings), report_pipe.send, stop_requested.is_set)

    def claim_task() -> None:
        with task_lock:
            executor.run_next_task(queue)
            # Before Celery takes another message, which would be lost.
            if stop_requested.is_set():
                os._exit(0)

    def exit_when_stopped() -> None:
        stop_pipe.poll(None)
        stop_requested.set()
        supervisor = multiprocessing.parent_process()
        # Without the supervisor nothing renews the lease, so the running task is abandoned.
        while supervisor and supervisor.is_alive():
            if task_lock.acquire(timeout=_PARENT_POLL_SECONDS):
                break
        os._exit(0)

    threading.Thread(target=exit_when_stopped, name="stop", daemon=True).start()
    app.task(name=CELERY_TASK_NAME)(claim_task)
    signals.worker_ready.connect(lambda **_: report_pipe.send(None), weak=False)
    # A listener on this signal stops Celery from reconfiguring logging.
    signals.setup_logging.connect(lambda **_: None, weak=False)
    app.Worker(
        hostname=f"{queue}.{os.getpid()}@{socket.gethostname()}",
        pool="solo",
        concurrency=1,
        quiet=True,
        redirect_stdouts=False,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    ).start()
