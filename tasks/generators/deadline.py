"""A total deadline for an HTTP exchange. httpx's own timeouts apply to each read and write separately."""

import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import httpx


@contextmanager
def enforce_deadline(request: httpx.Request, timeout_seconds: float) -> Iterator[None]:
    """Shut down the connection that `request` opens after `timeout_seconds`, and raise httpx.ReadTimeout."""
    expired = threading.Event()
    connections: list[socket.socket] = []

    def abort_connections() -> None:
        expired.set()
        for connection in connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def record_connection(event: str, details: dict[str, Any]) -> None:
        if event.endswith(".connect_tcp.complete"):
            connection = details["return_value"].get_extra_info("socket").dup()  # TLS detaches the original
            connections.append(cleanup.enter_context(connection))
            if expired.is_set():
                abort_connections()

    request.extensions["trace"] = record_connection
    timer = threading.Timer(min(timeout_seconds, threading.TIMEOUT_MAX), abort_connections)
    timer.daemon = True
    with ExitStack() as cleanup:
        timer.start()
        cleanup.callback(timer.cancel)
        try:
            yield
        except httpx.NetworkError, httpx.ProtocolError:
            if not expired.is_set() or not connections:
                raise
        # A body without Content-Length ends without an error when its connection is shut down.
        if expired.is_set():
            raise httpx.ReadTimeout(f"no complete reply within {timeout_seconds:g} s", request=request)
