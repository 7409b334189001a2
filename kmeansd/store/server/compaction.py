"""Rewrites of Redis's append-only file, which erase deleted data and free its disk space."""

import logging

import redis

from kmeansd.store.connection import Connection
from kmeansd.store.quotas import DISK_RESERVE_BYTES, get_free_disk_bytes

_PERIOD_SECONDS = 3600
# After a failure, or while the disk is short.
_RETRY_SECONDS = 10

log = logging.getLogger(__name__)


def compact_log(connection: Connection) -> None:
    """Start a rewrite on `connection` if one is due, or confirm that the last one succeeded."""
    info = connection.redis.info()
    if not info.get("aof_enabled"):
        return
    if info.get("aof_rewrite_in_progress") or info.get("aof_rewrite_scheduled"):
        # That rewrite may have begun before the latest deletion.
        return
    free_bytes, log_bytes = (
        get_free_disk_bytes(connection.settings),
        info.get("aof_current_size", 0),
    )
    is_disk_short = free_bytes is not None and free_bytes < DISK_RESERVE_BYTES + 2 * log_bytes
    reason = connection.run_script(
        "maintenance/claim_compaction",
        period=_PERIOD_SECONDS,
        retry_period=_RETRY_SECONDS,
        run_id=str(info.get("run_id")),
        last_failed=info.get("aof_last_bgrewrite_status") == "err",
        log_bytes=log_bytes if is_disk_short else None,
        min_garbage_bytes=DISK_RESERVE_BYTES // 8,
    )
    if reason is None:
        return
    if reason == b"retry":
        log.warning("Redis's last log rewrite did not finish; retrying to erase deleted data.")
    elif reason == b"disk":
        directory = connection.settings.redis_dir
        log.warning(
            "The disk of %s has %d bytes free; rewriting Redis's log.", directory, free_bytes
        )
    try:
        connection.redis.bgrewriteaof()
    except redis.ResponseError as error:
        log.warning("Deleted data stays in Redis's log, because BGREWRITEAOF failed: %s", error)
        connection.run_script("maintenance/fail_compaction")
