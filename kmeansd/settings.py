"""All settings. Each is read from the environment variable `KMEANSD_<NAME>`."""

import re
from ipaddress import ip_network
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import (
    Field,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    ValidationInfo,
    field_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from kmeansd.errors import SetupError
from kmeansd.system import get_cpu_count, get_memory_bytes

_MIB, _GIB = 2**20, 2**30
# Owns all objects stored while no API keys are set. Give it a key to keep access to them.
DEFAULT_TENANT = "default"
_TENANT = r"[A-Za-z0-9_.-]{1,64}"
# The minimum of the Standard Webhooks specification.
_MIN_SECRET_BYTES = 24


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="KMEANSD_", env_ignore_empty=True, frozen=True)

    redis_url: str | None = Field(None, repr=False)
    redis_sentinels: Annotated[list[tuple[str, int]], NoDecode] = []
    redis_sentinel_password: str | None = Field(None, repr=False)
    # Any path on the disk that Redis writes to. Redis does not report its free space.
    redis_dir: str | None = None
    allow_volatile_redis: bool = False
    # Maps each key to its tenant.
    api_keys: Annotated[dict[str, str], NoDecode] = Field({}, repr=False)
    # Maps each tenant to its secret.
    webhook_secret: Annotated[dict[str, str], NoDecode] = Field({}, repr=False)
    webhook_allow: Annotated[list[str], NoDecode] = []
    # The path prefix that a reverse proxy strips.
    root_path: str = ""
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    worker_processes: PositiveInt = Field(default_factory=lambda: max(2, get_cpu_count() // 4))
    threads: PositiveInt = Field(default_factory=lambda: min(get_cpu_count(), 8))
    # A quarter of the memory is reserved for Redis.
    worker_memory_bytes: PositiveInt = Field(
        default_factory=lambda data: get_memory_bytes() * 3 // 4 // data["worker_processes"]
    )
    worker_cache_bytes: PositiveInt = Field(
        default_factory=lambda data: min(_GIB, data["worker_memory_bytes"] // 4)
    )
    worker_cache_seconds: PositiveFloat = 600
    render_processes: PositiveInt = Field(
        default_factory=lambda data: (data["worker_processes"] + 1) // 2
    )
    render_timeout_seconds: PositiveFloat = 3600
    piece_seconds: PositiveFloat = 0.25
    lease_seconds: float = Field(15, ge=1)
    max_attempts: PositiveInt = 5
    retention_seconds: PositiveFloat = 7 * 24 * 3600

    store_quota_bytes: PositiveInt | None = None
    tenant_quota_bytes: PositiveInt | None = None
    max_waiting_jobs: PositiveInt = 10_000
    max_upload_bytes: PositiveInt = _GIB
    max_unpacked_bytes: PositiveInt = 4 * _GIB
    max_pixels: PositiveInt = 100_000_000
    max_prediction_rows: PositiveInt = 10_000
    max_spec_bytes: PositiveInt = 64 * _MIB
    max_json_depth: int = Field(64, ge=4, le=200)
    max_columns: PositiveInt = 100_000
    # The kernels count clusters in float32.
    max_k: int = Field(65_536, ge=1, le=2**24)
    max_k_max: PositiveInt = 200
    max_restarts: PositiveInt = 10_000
    max_references: PositiveInt = 10_000
    max_splits: PositiveInt = 10_000
    max_resamples: PositiveInt = 10_000

    @field_validator("api_keys", mode="before")
    @classmethod
    def _split_keys(cls, text: Any) -> Any:
        if not isinstance(text, str):
            return text
        tenants: dict[str, str] = {}
        for entry in text.split(","):
            match = re.fullmatch(rf"({_TENANT}):([!-~]+)", entry.strip())
            if not match or match[2] in tenants:
                raise ValueError("write tenant:key,tenant:key, with no key twice")
            tenants[match[2]] = match[1]
        return tenants

    @field_validator("webhook_secret", mode="before")
    @classmethod
    def _split_secrets(cls, text: Any, info: ValidationInfo) -> Any:
        if not isinstance(text, str):
            return text
        tenants = set(info.data.get("api_keys", {}).values()) or {DEFAULT_TENANT}
        # With a shared secret, one tenant could forge another's signatures.
        text = f"{tenants.pop()}:{text}" if ":" not in text and len(tenants) == 1 else text
        secrets: dict[str, str] = {}
        for entry in text.split(","):
            match = re.fullmatch(rf"({_TENANT}):(?:whsec_)?([!-~]+)", entry.strip())
            if not match:
                raise ValueError("with several tenants, write tenant:secret,tenant:secret")
            # Standard Webhooks decodes a secret as base64, and ignores other characters.
            digit_count = len(re.findall(r"[A-Za-z0-9+/]", match[2].partition("=")[0]))
            if digit_count % 4 == 1 or digit_count * 6 // 8 < _MIN_SECRET_BYTES:
                raise ValueError(
                    f"a secret is {_MIN_SECRET_BYTES} bytes or more in base64, as "
                    f"`openssl rand -base64 {_MIN_SECRET_BYTES}` writes"
                )
            secrets[match[1]] = match[2]
        return secrets

    @field_validator("root_path")
    @classmethod
    def _normalize_root_path(cls, path: str) -> str:
        if not re.fullmatch(r"(/(?!\.+(/|$))[A-Za-z0-9_.~-]+)*/?", path):
            raise ValueError("write a path such as /kmeansd, of letters, digits and _ . ~ -")
        return path.rstrip("/")

    @field_validator("webhook_allow", mode="before")
    @classmethod
    def _split_hosts(cls, text: Any) -> Any:
        if not isinstance(text, str):
            return text
        entries = [entry.strip().lower() for entry in text.split(",")]
        host = r"(?![\d.]+$)[a-z0-9_.-]+"
        return [e if re.fullmatch(host, e) else str(ip_network(e, strict=False)) for e in entries]

    @field_validator("redis_sentinels", mode="before")
    @classmethod
    def _split_addresses(cls, text: Any) -> Any:
        if not isinstance(text, str):
            return text
        addresses = [urlsplit(f"//{entry.strip()}") for entry in text.split(",")]
        return [(address.hostname, address.port or 26379) for address in addresses]

    @property
    def tenants(self) -> set[str]:
        return set(self.api_keys.values()) or {DEFAULT_TENANT}

    def format_limit(self, name: str) -> str:
        """Return the value and environment variable of the setting `name`, for an error message."""
        return f"{getattr(self, name):,} (KMEANSD_{name.upper()})"


def load_settings() -> Settings:
    """Read the settings from the environment, or raise `SetupError`."""
    try:
        return Settings()
    except ValidationError as error:
        # The message omits the values, because some are secrets.
        causes = (
            f"KMEANSD_{str(e['loc'][0]).upper()}: {e['msg']}."
            for e in error.errors()
            if e["type"] != "default_factory_not_called"
        )
        raise SetupError(" ".join(causes)) from None
