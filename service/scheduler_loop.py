"""The scheduler loop. Every API process runs one; only one submits the job for a fire time."""

import asyncio
import logging

import redis

from kmeansd.jobs.schedules.scheduler import fire_schedule
from kmeansd.store.connection import OUTAGE_ERRORS
from kmeansd.store.schedules import find_due_schedules
from service.dependencies import Backend

_POLL_SECONDS = 0.25

log = logging.getLogger(__name__)


async def run_scheduler(backend: Backend) -> None:
    """Fire the due schedules of `backend` until canceled. Redis outages do not stop the loop."""
    while True:
        try:
            now = await asyncio.to_thread(backend.connection.get_time)
            due_schedules = await asyncio.to_thread(find_due_schedules, backend.connection, now)
        except redis.RedisError:
            due_schedules = []
        for tenant, name in due_schedules:
            log_fields = {"tenant": tenant, "schedule": name}
            try:
                if job_id := await backend.process_pool.run(fire_schedule, tenant, name, now):
                    log.info("Schedule submitted a job.", extra=log_fields | {"job_id": job_id})
            except OUTAGE_ERRORS:
                break
            except Exception:
                log.exception("Schedule failed with an unhandled exception.", extra=log_fields)
        await asyncio.sleep(_POLL_SECONDS)
