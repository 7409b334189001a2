"""The Redis connection, its scripts, and the reads that all stored objects share."""

import math
import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from importlib.resources import files
from itertools import chain
from typing import Any

import orjson
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from kmeansd import errors
from kmeansd.settings import Settings
from kmeansd.store.blobs import open_blob
from kmeansd.store.keys import get_object_key
from kmeansd.store.notifier import WorkerNotifier
from kmeansd.store.quotas import DISK_RESERVE_BYTES, Quotas, compute_quotas, get_free_disk_bytes
from kmeansd.store.serialization import Fields
from kmeansd.store.server.error_translation import install_error_translation
from kmeansd.store.server.permissions import build_script_guard
from kmeansd.store.server.redis_config import open_client

# Raised by redis-py while Redis is unreachable, starting, failing over, or declining commands.
OUTAGE_ERRORS = (redis.ConnectionError, redis.TimeoutError)
_CHUNKS_PER_READ = 4
# Quotas depend on `maxmemory`, which an operator can change at any time.
_QUOTA_CACHE_SECONDS = 2
# In dependency order.
_LUA_LIBRARY = "keys prelude idempotency usage objects tasks files jobs schedules"


class Connection:
    """A thread-safe Redis client. Without `notifier`, new tasks wait for the reaper's messages."""

    def __init__(self, settings: Settings, notifier: WorkerNotifier | None = None) -> None:
        self.settings, self._notifier, self._quotas_expiry = settings, notifier, -math.inf
        # One retry replaces a stale connection; all are stale after Redis restarts.
        self.redis: Any = open_client(
            settings,
            socket_timeout=30,
            socket_read_size=2**18,
            max_connections=1000,
            retry=Retry(NoBackoff(), 1, (redis.ConnectionError,)),
        )
        install_error_translation(self.redis.connection_pool)
        sources = {
            f"{directory.name}/{file.name.removesuffix('.lua')}": file.read_text("utf-8")
            for directory in (files("kmeansd.store") / "lua").iterdir()
            for file in directory.iterdir()
        }
        library = build_script_guard()
        library += "".join(sources.pop(f"lib/{name}") for name in _LUA_LIBRARY.split())
        self._scripts = {
            name: self.redis.register_script(library + source) for name, source in sources.items()
        }

    def run_script(self, script: str, fields: Fields | None = None, /, **arguments: Any) -> Any:
        """Run lua/`script`.lua with the raw `fields` and JSON `arguments`. None becomes nil."""
        arguments = {name: value for name, value in arguments.items() if value is not None}
        raw_fields = chain.from_iterable((fields or {}).items())
        try:
            return self._scripts[script](args=[orjson.dumps(arguments), *raw_fields])
        except redis.ResponseError as error:
            if not str(error).startswith("REJECTED "):
                raise
            raise self._build_rejection_error(str(error).split()[1]) from None

    def notify_workers(self, queue: str, task_count: int) -> bool:
        """Announce `task_count` committed tasks in `queue`, and return whether that succeeded."""
        return self._notifier is not None and self._notifier.send_messages(queue, task_count)

    @property
    def quotas(self) -> Quotas:
        """The current quotas."""
        if time.monotonic() > self._quotas_expiry:
            self._quotas = compute_quotas(self.redis.info("memory"), self.settings)
            self._quotas_expiry = time.monotonic() + _QUOTA_CACHE_SECONDS
        if (free_bytes := get_free_disk_bytes(self.settings)) is None:
            return self._quotas
        return replace(self._quotas, disk=free_bytes - DISK_RESERVE_BYTES)

    def check_quota(self, tenant: str, size: int) -> None:
        """Raise `StoreFullError` if `size` more bytes of `tenant` would exceed a quota."""
        self.run_script("objects/check_quota", tenant=tenant, size=size, quotas=self.quotas)

    def get_time(self) -> datetime:
        """Return the time on the Redis clock, the only clock that all hosts share."""
        seconds, microseconds = self.redis.time()
        return datetime.fromtimestamp(seconds + microseconds // 1000 / 1000, UTC)

    def read_fields(self, key: str, names: tuple[str, ...]) -> Fields:
        """Return the fields `names` of the hash `key`, with None for those that are absent."""
        return dict(zip(names, self.redis.hmget(key, names), strict=True))

    def read_blob(self, key: str, name: str) -> Iterator[bytes]:
        """Yield the chunks of the blob `name` in the hash `key`; none if the blob is absent."""
        yield from open_blob(self.redis, key, name, _CHUNKS_PER_READ).chunks

    def read_page(
        self,
        tenant: str,
        index: str,
        fields: tuple[str, ...],
        limit: int,
        after: str | None,
        min_order: int = 0,
    ) -> tuple[list[tuple[str, Fields]], str | None]:
        """Return ids and `fields` of `limit` objects of `index` from `after`, and a new cursor.

        A cursor is a creation sequence number. The pages end at the number `min_order`.
        """
        max_score = "+inf" if after is None else f"({after}"
        entries = self.redis.zrevrangebyscore(
            get_object_key(tenant, index), max_score, min_order, 0, limit + 1, withscores=True
        )
        ids = [member.decode() for member, _ in entries[:limit]]
        pipeline = self.redis.pipeline(transaction=False)
        for object_id in ids:
            pipeline.hmget(get_object_key(tenant, object_id), fields)
        objects = [
            (object_id, dict(zip(fields, values, strict=True)))
            for object_id, values in zip(ids, pipeline.execute(), strict=True)
            if any(values)
        ]
        return objects, f"{entries[limit - 1][1]:.0f}" if len(entries) > limit else None

    def _build_rejection_error(self, reason: str) -> errors.KmeansdError:
        job_limit = self.settings.format_limit("max_waiting_jobs")
        return {
            "store_quota": errors.StoreFullError(
                f"The request would exceed the store's quota of {self.quotas.store:,} bytes "
                "(KMEANSD_STORE_QUOTA_BYTES)."
            ),
            "tenant_quota": errors.StoreFullError(
                f"The request would exceed your quota of {self.quotas.tenant:,} bytes "
                "(KMEANSD_TENANT_QUOTA_BYTES)."
            ),
            "disk_space": errors.StoreFullError(
                "The disk that Redis writes to (KMEANSD_REDIS_DIR) has too little free space."
            ),
            "idempotency_conflict": errors.IdempotencyConflictError(
                "This Idempotency-Key was used with another request. Use a new key for a new one."
            ),
            "too_many_jobs": errors.TooManyJobsError(
                f"Your queued jobs are at the limit, {job_limit}. Retry later, or cancel some."
            ),
            "incomplete_upload": errors.StoreUnavailableError(
                "Redis lost part of the upload. Send it again."
            ),
            "dataset_deleted": errors.UnknownDatasetError("The dataset has just been deleted."),
            "model_deleted": errors.UnknownModelError("The model has just been deleted."),
        }[reason]
