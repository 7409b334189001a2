"""A loopback TCP proxy, to simulate DNS failover and a managed Redis's replies."""

import socket
import threading
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer


def _forward_bytes(source, destination, transform):
    with suppress(OSError):
        while chunk := source.recv(2**18):
            destination.sendall(transform(chunk))
    with suppress(OSError):
        destination.shutdown(socket.SHUT_RDWR)


@contextmanager
def start_tcp_proxy(target_port, transform_reply=bytes):
    """Yield a server that forwards to its `target_port`; a change affects only new connections."""

    class Handler(BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", server.target_port)) as target:
                arguments = target, self.request, transform_reply
                threading.Thread(target=_forward_bytes, args=arguments, daemon=True).start()
                _forward_bytes(self.request, target, bytes)

    with ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads, server.target_port = True, target_port
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
