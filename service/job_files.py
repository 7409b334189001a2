"""Waiting for a worker to render a job's file."""

import asyncio

from kmeansd.errors import NoWorkerError
from kmeansd.schemas.common import Problem
from kmeansd.store.blobs import ByteStream
from kmeansd.store.connection import Connection
from kmeansd.store.files import request_file
from kmeansd.store.job_events import JobEventListener
from kmeansd.store.keys import RENDER_QUEUE
from kmeansd.store.statistics import StoreStatistics

# Events can be lost, so this must be shorter than a render error's TTL (lua/lib/files.lua).
_RECHECK_SECONDS = 2


async def await_file(
    connection: Connection, job_events: JobEventListener, tenant: str, job_id: str, name: str
) -> ByteStream | Problem:
    """Return the file `name` of `tenant`'s job `job_id`, or the problem that failed its render."""
    statistics = StoreStatistics(connection)
    with job_events.watch(job_id) as notification:
        while True:
            notification.clear()
            outcome = await asyncio.to_thread(request_file, connection, tenant, job_id, name)
            if outcome is not None:
                return outcome
            try:
                await asyncio.wait_for(notification.wait(), _RECHECK_SECONDS)
            except TimeoutError:
                if not await asyncio.to_thread(statistics.list_worker_memory, RENDER_QUEUE):
                    raise NoWorkerError(
                        "No worker is running to render the file. Run `kmeansd worker`, and retry."
                    ) from None
