"""A web server on loopback."""

import json
import socket
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


SIGN_IN_PAGE = b"<!DOCTYPE html><html><body><form>Sign in to continue</form></body></html>"


def stream_body_slowly(body):
    """Yield `body` after 8 s of whitespace, a byte every 0.05 s, so that no single read times out."""
    for _ in range(160):
        yield b" "
        time.sleep(0.05)
    yield json.dumps(body).encode()


def pad_body(body, megabytes):
    """Yield the JSON object `body` on one line, with `megabytes` of whitespace inside it."""
    yield b"{"
    for _ in range(megabytes):
        yield b" " * 2**20
    yield json.dumps(body).encode()[1:]


class BackgroundServer:
    """Runs the subclass's `_server` in a thread for the duration of a `with` block."""

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class LocalServer(BackgroundServer):
    """`respond(request)` returns a status, a body and optionally headers; or None to drop the connection."""

    def __init__(self, respond=None):
        respond = respond or self.respond
        paths = []
        self.paths = paths

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                length = int(self.headers.get("content-length", 0))
                self.body = self.rfile.read(length)
                while self.headers["transfer-encoding"] == "chunked" and (size := int(self.rfile.readline(), 16)):
                    self.body += self.rfile.read(size + 2)[:-2]
                paths.append(self.path)
                answer = respond(self) if len(self.body) >= length else None
                if answer is None:
                    return
                status, body, headers = (*answer, {})[:3]
                if isinstance(body, dict | list):
                    body = json.dumps(body).encode()
                    headers = {"content-type": "application/json"} | headers
                with suppress(ConnectionError):
                    self.send_response(status)
                    length_header = {"content-length": len(body)} if isinstance(body, bytes) else {}
                    for name, value in (length_header | headers).items():
                        self.send_header(name, str(value))
                    self.end_headers()
                    if self.command != "HEAD":
                        self.wfile.writelines([body] if isinstance(body, bytes) else body)

            do_POST = do_DELETE = do_HEAD = do_GET

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 128

        self._server = Server(("127.0.0.1", 0), Handler)
        self.port = self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}"
