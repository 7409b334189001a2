"""A webhook endpoint on loopback."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

SECRET = "whsec_Zm9yIHRoZSB0ZXN0cyBvZiBrbWVhbnNk"
NO_RESPONSE = "no response"


class ReceivedRequest(NamedTuple):
    path: str
    headers: dict
    body: bytes


@contextmanager
def start_webhook_endpoint(*statuses, tls=None):
    """Yield the port and the list of received requests. Respond with `statuses`, then with 200."""
    received, pending_statuses = [], list(statuses)
    closing = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            status = pending_statuses.pop(0) if pending_statuses else 200
            headers = {name.lower(): value for name, value in self.headers.items()}
            received.append(ReceivedRequest(self.path, headers, body))
            if status == NO_RESPONSE:
                closing.wait()
                return
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server.server_port, received
        finally:
            closing.set()
            server.shutdown()
