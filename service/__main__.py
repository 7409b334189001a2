"""The API entry point, `python -m service HOST PORT`, which the `kmeansd` command runs."""

import socket
import sys
from contextlib import suppress

from kmeansd.system import freeze_gc_after

with freeze_gc_after():
    import uvicorn

    from kmeansd.logs import configure_logging
    from kmeansd.settings import load_settings
    from service.app import create_app
    from service.request_logging import RequestLoggingMiddleware

# Above the 60 s idle timeout of common proxies, which must not reuse a connection as it closes.
_KEEP_ALIVE_SECONDS = 75


class Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """End long polls with the current job state, then close `sockets` and shut down."""
        self.lifespan.state["backend"].job_events.close()
        await super().shutdown(sockets)


if __name__ == "__main__":
    settings = load_settings()
    configure_logging(settings)
    config = uvicorn.Config(
        # Outside the application, whose outermost layer sends the 500 for an unhandled exception.
        RequestLoggingMiddleware(create_app(settings)),
        host=sys.argv[1],
        port=int(sys.argv[2]),
        root_path=settings.root_path,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=5,
    )
    # uvicorn re-raises SIGINT after a graceful shutdown.
    with suppress(KeyboardInterrupt):
        Server(config).run()
