"""Client and broker configuration, for a Redis URL or a Sentinel-managed primary."""

from typing import Any
from urllib.parse import quote

import redis
import redis.asyncio
from redis.connection import parse_url

from kmeansd.errors import SetupError
from kmeansd.settings import Settings

_CONNECT_TIMEOUT = 2


def open_client(settings: Settings, library: Any = redis, **options: Any) -> Any:
    """Create a client with `options`. `library` is `redis` or `redis.asyncio`."""
    url, address = _parse_url(settings)
    options["socket_connect_timeout"] = _CONNECT_TIMEOUT
    if not settings.redis_sentinels:
        return library.Redis.from_url(url, **options)
    service, tls = address.pop("host"), address.pop("connection_class", None) is not None
    address.pop("port", None)
    sentinels = library.Sentinel(
        settings.redis_sentinels, sentinel_kwargs=_get_sentinel_options(settings)
    )
    return sentinels.master_for(service, **({"ssl": True} if tls else {}), **address, **options)


def get_celery_config(settings: Settings) -> dict[str, Any]:
    """Return the Celery configuration that uses the Redis of `settings` as the broker."""
    url, address = _parse_url(settings)
    broker: dict[str, Any] = {"broker_url": url.replace("unix://", "redis+socket://", 1)}
    transport: dict[str, Any] = {
        "ack_emulation": False,
        "priority_steps": [0],
        "socket_connect_timeout": _CONNECT_TIMEOUT,
        "socket_timeout": 10,
        "socket_keepalive": True,
    }
    if tls := _get_tls_options(settings):
        # By default, Celery does not verify the server's certificate.
        plain_url = url.partition("?")[0].replace("rediss://", "redis://", 1)
        broker = {"broker_url": plain_url, "broker_use_ssl": tls}
    if settings.redis_sentinels:
        login = ":".join(quote(address.get(part, ""), "") for part in ("username", "password"))
        hosts = [f"[{h}]:{p}" if ":" in h else f"{h}:{p}" for h, p in settings.redis_sentinels]
        urls = (f"sentinel://{login}@{host}/{address.get('db', 0)}" for host in hosts)
        broker["broker_url"] = ";".join(urls)
        transport |= {
            "master_name": address["host"],
            "sentinel_kwargs": _get_sentinel_options(settings),
        }
    return {
        **broker,
        "broker_transport_options": transport,
        "broker_channel_error_retry": True,
        "broker_connection_max_retries": None,
        "broker_connection_retry_on_startup": True,
        "accept_content": ["json"],
        "task_ignore_result": True,
        "worker_disable_prefetch": True,
        "worker_enable_remote_control": False,
        "worker_hijack_root_logger": False,
    }


def _get_sentinel_options(settings: Settings) -> dict[str, Any]:
    tls = _get_tls_options(settings)
    return {
        "password": settings.redis_sentinel_password,
        "socket_timeout": _CONNECT_TIMEOUT,
        "socket_connect_timeout": _CONNECT_TIMEOUT,
        # A failure moves on to the next Sentinel.
        "retry": None,
        "ssl": bool(tls),
        **tls,
    }


def _get_tls_options(settings: Settings) -> dict[str, Any]:
    url, address = _parse_url(settings)
    options = {name: value for name, value in address.items() if name.startswith("ssl_")}
    return {"ssl_cert_reqs": "required"} | options if url.startswith("rediss://") else {}


def _parse_url(settings: Settings) -> tuple[str, dict[str, Any]]:
    if settings.redis_url is None:
        raise SetupError(
            "Set KMEANSD_REDIS_URL, or run `kmeansd serve`, which starts its own Redis."
        )
    try:
        return settings.redis_url, dict(parse_url(settings.redis_url))
    except ValueError:
        # The parser's own message could show part of the password.
        raise SetupError(
            "KMEANSD_REDIS_URL must be a redis://, rediss:// or unix:// URL, with any punctuation "
            "in its password percent-encoded."
        ) from None
