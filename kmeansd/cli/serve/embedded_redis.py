"""The embedded Redis of `kmeansd serve`: durable, and accessible only to its owner."""

import fcntl
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from kmeansd.cli.serve.supervisor import ChildProcess
from kmeansd.errors import SetupError

_DURABILITY = ["--appendonly", "yes", "--appendfsync", "always", "--maxmemory-policy", "noeviction"]
# Within every platform's socket path limit, and with no character that needs URL escaping.
_SOCKET_PATH = re.compile(r"[A-Za-z0-9_./-]{1,100}")


@contextmanager
def prepare_embedded_redis(directory: Path) -> Iterator[tuple[ChildProcess, str]]:
    """Lock `directory`, and yield the unstarted server process and its URL."""
    server = shutil.which("redis-server")
    if server is None:
        raise SetupError(
            "redis-server is not on the PATH. Install it with `apt-get install redis-server`, "
            "`brew install redis` or `conda install -c conda-forge redis-server`, or set "
            "KMEANSD_REDIS_URL."
        )
    with ExitStack() as cleanup:
        lock = _lock_directory(directory)
        cleanup.callback(os.close, lock)
        socket = directory / "redis.sock"
        if not _SOCKET_PATH.fullmatch(str(socket)):
            temporary = cleanup.enter_context(TemporaryDirectory(prefix="kmeansd-", dir="/tmp"))
            socket = Path(temporary) / socket.name
        command = [server, "--port", "0", "--unixsocket", str(socket), "--unixsocketperm", "600"]
        log_path = directory / "redis.log"
        command += ["--dir", str(directory / "redis"), *_DURABILITY, "--save", ""]
        command += ["--loglevel", "warning", "--logfile", str(log_path)]
        command += ["--repl-diskless-sync-delay", "0"]
        # With the default of 64 MB, every large upload would trigger an AOF rewrite.
        command += ["--auto-aof-rewrite-min-size", "1gb"]
        # Redis inherits the lock, so that a second server cannot start while it is writing.
        yield ChildProcess(f"Redis (see {log_path})", command, pass_fds=[lock]), f"unix://{socket}"


def _lock_directory(directory: Path) -> int:
    try:
        directory.mkdir(0o700, parents=True, exist_ok=True)
        # `directory` may already exist with wider permissions.
        (directory / "redis").mkdir(0o700, exist_ok=True)
        lock = os.open(directory / "lock", os.O_CREAT | os.O_RDWR, 0o600)
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise SetupError(
            f"Another kmeansd is using {directory}. Stop it, or choose another --data-dir."
        ) from None
    except OSError as error:
        raise SetupError(f"Cannot use {directory} for data: {error.strerror}.") from None
    return lock
