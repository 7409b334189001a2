"""Job and render completion events, on one pub/sub connection for all waiting requests."""

import asyncio
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import redis.asyncio

from kmeansd.settings import Settings
from kmeansd.store.keys import JOB_EVENTS_CHANNEL
from kmeansd.store.server.redis_config import open_client


class JobEventListener:
    """Dispatches completion events to watchers in one event loop."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._watchers: dict[str, set[asyncio.Event]] = {}
        self.closing = False

    @contextmanager
    def watch(self, job_id: str) -> Iterator[asyncio.Event]:
        """Yield an event that is set when `job_id` may have changed. Read the job afterward."""
        event = asyncio.Event()
        self._watchers.setdefault(job_id, set()).add(event)
        try:
            yield event
        finally:
            self._watchers[job_id].remove(event)
            if not self._watchers[job_id]:
                del self._watchers[job_id]

    def close(self) -> None:
        """Release all watchers."""
        self.closing = True
        self._notify_watchers(self._watchers)

    async def listen(self) -> None:
        """Dispatch events until canceled, reconnecting after errors."""
        while True:
            try:
                await self._dispatch_events()
            except Exception as error:
                logging.getLogger(__name__).warning("The job event subscription failed: %r", error)
                await asyncio.sleep(0.5)

    async def _dispatch_events(self) -> None:
        client = open_client(self._settings, redis.asyncio, socket_timeout=None)
        async with client, client.pubsub() as channel:
            await channel.subscribe(JOB_EVENTS_CHANNEL)
            async for message in channel.listen():
                # Any job may have ended before a subscription or resubscription took effect.
                is_event = message["type"] == "message"
                self._notify_watchers([message["data"].decode()] if is_event else self._watchers)

    def _notify_watchers(self, job_ids: Iterable[str]) -> None:
        for job_id in job_ids:
            for event in self._watchers.get(job_id, ()):
                event.set()
