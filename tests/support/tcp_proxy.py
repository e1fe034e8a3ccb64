"""TCP proxies on loopback, in front of the tests' own servers."""

import select
import socket
import socketserver
from contextlib import suppress

from .server import BackgroundServer

UNAVAILABLE = b"HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"


class TcpProxy(BackgroundServer):
    """Forwards to `target_port`. `get_fault(request)` returns None, "disconnect", "503" or "drop_response"."""

    def __init__(self, target_port):
        self.target_port, self.connection_count = target_port, 0
        self.get_fault = lambda request: None
        proxy = self

        class Handler(socketserver.BaseRequestHandler):
            def handle(self):
                proxy.connection_count += 1
                with suppress(OSError), socket.create_connection(("127.0.0.1", target_port)) as upstream:
                    proxy.negotiate_connection(self.request)
                    proxy.relay_traffic(self.request, upstream)

        self._server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
        self._server.daemon_threads = True
        self.address = f"127.0.0.1:{self._server.server_address[1]}"

    def negotiate_connection(self, client):
        pass

    def relay_traffic(self, client, upstream):
        fault = None
        while True:
            source = select.select([client, upstream], [], [])[0][0]
            if not (data := source.recv(2**16)):
                return
            if source is upstream:
                if fault == "drop_response" and not data.startswith(b"HTTP/1.1 100"):
                    return
                client.sendall(data)
                continue
            if data.startswith((b"GET ", b"HEAD ", b"PUT ", b"POST ", b"DELETE ")):
                fault = self.get_fault(data)
            if fault == "503":
                client.sendall(UNAVAILABLE)
            if fault in ("503", "disconnect"):
                return
            upstream.sendall(data)


class Socks5Proxy(TcpProxy):
    """Accepts the handshake, and connects to `target_port` whatever address it names."""

    def negotiate_connection(self, client):
        client.recv(256)
        client.sendall(b"\x05\x00")
        client.recv(512)
        client.sendall(b"\x05\x00\x00\x01" + bytes(6))
