"""Startup validation of the Redis server."""

import logging
from contextlib import suppress
from typing import Any

import redis

from kmeansd.errors import SetupError
from kmeansd.store.connection import Connection
from kmeansd.store.keys import FORMAT_KEY
from kmeansd.store.quotas import compute_quotas, get_free_disk_bytes
from kmeansd.store.server.permissions import CLIENT_CALLS, SCRIPT_CALLS, find_denied_commands

FORMAT_VERSION = 1
# The scripts use ZRANGE with BYSCORE.
_MIN_REDIS_VERSION = (6, 2)

log = logging.getLogger(__name__)


def validate_server(connection: Connection) -> None:
    """Raise `SetupError` if the Redis of `connection` cannot run kmeansd, or could lose jobs."""
    client, settings = connection.redis, connection.settings
    # Without a rewrite, deleted data would stay in the append-only file.
    rewrite_calls = [] if settings.allow_volatile_redis else ["BGREWRITEAOF"]
    if denied := find_denied_commands(client, SCRIPT_CALLS + CLIENT_CALLS + rewrite_calls):
        raise SetupError(
            f"The Redis user may not run {', '.join(denied)} on kmeansd's keys and channels. Grant "
            "it: resetchannels ~kmeansd:* &kmeansd:* +@all -@dangerous +info +bgrewriteaof"
        )
    info = client.info()
    version = str(info["redis_version"])
    if tuple(map(int, version.split(".")[:2])) < _MIN_REDIS_VERSION:
        raise SetupError(f"This is Redis {version}, and kmeansd needs 6.2 or later. Upgrade Redis.")
    if info.get("cluster_enabled"):
        raise SetupError("This Redis is in cluster mode. Use one primary, with any replicas.")
    if not settings.allow_volatile_redis:
        _check_durability(client, info)
    # Each raises `SetupError` if the settings leave its value undefined.
    compute_quotas(info, settings)
    get_free_disk_bytes(settings)
    _check_format(client)


def _check_durability(client: Any, info: dict[str, Any]) -> None:
    changes = []
    if info.get("maxmemory_policy") != "noeviction":
        changes.append("maxmemory-policy noeviction")
    if not info.get("aof_enabled"):
        changes.append("appendonly yes")
    if changes:
        raise SetupError(
            "This Redis may evict keys or does not persist them, so it can lose jobs. "
            f"Configure it with: {', '.join(changes)}, appendfsync always. If losing data is "
            "intended, set KMEANSD_ALLOW_VOLATILE_REDIS=true."
        )
    # Managed services often forbid CONFIG.
    with suppress(redis.ResponseError):
        if client.config_get("appendfsync").get("appendfsync") != "always":
            log.warning("Without `appendfsync always`, a crash of Redis loses its last writes.")


def _check_format(client: Any) -> None:
    stored = client.get(FORMAT_KEY)
    if stored is None:
        client.set(FORMAT_KEY, FORMAT_VERSION, nx=True)
    elif int(stored) > FORMAT_VERSION:
        raise SetupError(
            f"The store has format {int(stored)}, and this release reads {FORMAT_VERSION}. "
            "Upgrade kmeansd."
        )
