"""Storage quotas."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from kmeansd.errors import SetupError
from kmeansd.settings import Settings

# The remainder is for staged uploads, task results, temporary files and Redis's overhead.
_MAXMEMORY_FRACTION = 0.6
# For the writes of accepted jobs, leases and deletions.
DISK_RESERVE_BYTES = 64 * 2**20


@dataclass(frozen=True)
class Quotas:
    """The limits in bytes, for the whole store and for each tenant."""

    store: int
    tenant: int
    disk: int = 2**53  # the free bytes above the reserve; unlimited if the disk is not visible


def compute_quotas(memory: Mapping[str, Any], settings: Settings) -> Quotas:
    """Derive the quotas from `settings` and `memory`, that section of Redis's INFO."""
    limits = [
        settings.store_quota_bytes or memory.get("total_system_memory", 0) // 4,
        int(_MAXMEMORY_FRACTION * memory.get("maxmemory", 0)),
    ]
    if not (store := min(filter(None, limits), default=0)):
        raise SetupError(
            "This Redis reports neither its host's memory nor `maxmemory`. Set "
            "KMEANSD_STORE_QUOTA_BYTES to at most half of the memory that it may use."
        )
    # By default, a single tenant cannot fill a shared store.
    return Quotas(store, settings.tenant_quota_bytes or store // min(2, len(settings.tenants)))


def get_free_disk_bytes(settings: Settings) -> int | None:
    """Return the free bytes on the disk of `settings.redis_dir`, or None without that setting."""
    if settings.redis_dir is None:
        return None
    try:
        return shutil.disk_usage(settings.redis_dir).free
    except OSError as error:
        raise SetupError(f"Cannot inspect KMEANSD_REDIS_DIR: {error.strerror}.") from None
