"""A webhook on loopback, whose answer a test can change."""

import json
import queue
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, HTTPServer


@dataclass
class Webhook:
    origin: str = ""
    status: int = 200
    answer: bytes = b"ok"
    accepted: queue.Queue = field(default_factory=queue.Queue)
    """The messages that were answered with HTTP 200."""
    refused: queue.Queue = field(default_factory=queue.Queue)

    @property
    def url(self):
        return f"{self.origin}/secret-path"

    def take(self):
        return [self.accepted.get() for _ in range(self.accepted.qsize())]

    def subjects(self):
        return [message["subject"] for message in self.take()]


@contextmanager
def listening():
    hook = Webhook()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            status = hook.status
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            (hook.accepted if status == 200 else hook.refused).put(message)
            self.send_response(status)
            self.send_header("Location", "/login")
            self.end_headers()
            self.wfile.write(hook.answer)

        def do_GET(self):
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        hook.origin = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield hook
        finally:
            server.shutdown()
