"""Translation of the error replies with which a running Redis declines commands."""

import re
from typing import Any

import redis

_REASONS = {
    "BUSY": "it is running a long script",
    "MASTERDOWN": "it is a replica without a primary",
    "MISCONF": "it cannot write to its disk",
    "NOPERM": "its ACL denies a command, key or channel that kmeansd needs",
    "NOREPLICAS": "it has too few replicas to accept writes",
    "READONLY": "it is a read-only replica",
}
# Redis 6.2 reports a script's failed command as ERR, with the real code inside the message.
_NESTED_CODE = re.compile(r"@user_script: \d+: -([A-Z]+) ")


class CommandDeclinedError(redis.ConnectionError, redis.ResponseError):
    """An outage in which Redis still replies.

    As a `ConnectionError` it makes redis-py reconnect and retry. As a `ResponseError` it is
    ignored where a command is optional, as in redis-py's handshake.
    """


def install_error_translation(pool: Any) -> None:
    """Make the connections of `pool` raise `CommandDeclinedError` and `OutOfMemoryError`."""

    class TranslatingConnection(pool.connection_class):  # type: ignore[misc]
        def read_response(self, *arguments: Any, **options: Any) -> Any:
            try:
                return super().read_response(*arguments, **options)
            except redis.ResponseError as error:
                nested = _NESTED_CODE.search(str(error))
                code = nested[1] if nested else error.status_code
                if code == "OOM":
                    raise redis.OutOfMemoryError(str(error)) from None
                if code not in _REASONS:
                    raise
                if code in ("READONLY", "MASTERDOWN"):
                    # After a DNS failover, every open connection leads to the former primary.
                    pool.disconnect(inuse_connections=False)
                    pool.update_active_connections_for_reconnect()
                raise CommandDeclinedError(f"{_REASONS[code]} ({code})", status_code=code) from None

    pool.connection_class = TranslatingConnection
