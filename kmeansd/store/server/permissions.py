"""The Redis commands that kmeansd needs, and the checks that its ACL user may run them."""

from typing import Any

import redis

from kmeansd.store.keys import JOB_EVENTS_CHANNEL

# One well-formed call of each command, for Redis to authorize. None is ever executed.
_KEY = "kmeansd:probe"
SCRIPT_CALLS = [
    "TIME",
    *(
        f"{name} {_KEY}"
        for name in ["DEL", "EXISTS", "GET", "HKEYS", "HLEN", "INCR", "PERSIST", "UNLINK", "ZCARD"]
    ),
    *(
        f"{name} {_KEY} 1"
        for name in ["EXPIRE", "HDEL", "HEXISTS", "HGET", "HMGET", "HSTRLEN", "LINDEX"]
    ),
    *(f"{name} {_KEY} 1" for name in ["LPUSH", "SET", "ZREM", "ZSCORE"]),
    *(
        f"{name} {_KEY} 1 1"
        for name in ["HINCRBY", "HSET", "HSETNX", "ZADD", "ZCOUNT", "ZINCRBY", "ZRANGE"]
    ),
    f"ZREMRANGEBYSCORE {_KEY} 1 1",
]
# Those of the store's Python code and of Celery's transport.
CLIENT_CALLS = [
    *("EVALSHA 0 0", "INFO", "PING", "SCRIPT LOAD 0"),
    *(f"BRPOP {_KEY} 1", f"HGETALL {_KEY}", f"LLEN {_KEY}"),
    *(f"ZRANGEBYSCORE {_KEY} 1 1", f"ZREVRANGEBYSCORE {_KEY} 1 1"),
    *(f"PUBLISH {JOB_EVENTS_CHANNEL} 0", f"SUBSCRIBE {JOB_EVENTS_CHANNEL}"),
]


def build_script_guard() -> str:
    """Return Lua that ends a script before its first write if the ACL could stop it halfway.

    Redis 6.2 has no such check, and relies on `find_denied_commands` at startup.
    """
    checks = " and ".join(f"is_allowed{tuple(call.split())}" for call in SCRIPT_CALLS)
    return (
        "local is_allowed = rawget(redis, 'acl_check_cmd')\n"
        f"if is_allowed and not ({checks.replace(',)', ')')}) then\n"
        "  return redis.error_reply('NOPERM the ACL denies a command of this script')\n"
        "end\n"
    )


def find_denied_commands(client: Any, calls: list[str]) -> list[str]:
    """Return the names of those of `calls` that the user of `client` may not run."""
    connection = client.connection_pool.get_connection()

    def is_denied(call: str) -> bool:
        connection.send_command(*call.split())
        try:
            connection.read_response()
        except redis.ResponseError as error:
            return bool(error.status_code == "NOPERM")
        return False

    try:
        # Redis authorizes a command when it queues it, and a disconnect discards the queue.
        connection.send_command("MULTI")
        connection.read_response()
        return [call.split()[0] for call in calls if is_denied(call)]
    finally:
        connection.disconnect()
        client.connection_pool.release(connection)
