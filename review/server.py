"""The socket, token and Uvicorn server of `inshuman review`."""

import os
import secrets
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import uvicorn

from ..schemas.errors import InshumanError, UsageError
from ..storage.store import MARKER_FILE, Store
from .access_control import AccessControlMiddleware, is_loopback
from .app import make_app
from .service import ReviewService

TOKEN_VARIABLE = "INSHUMAN_REVIEW_TOKEN"
MIN_TOKEN_LENGTH = 16


def run_server(
    store: str | Path, host: str, port: int, allow_hosts: Sequence[str], ready: Callable[[str], None]
) -> None:
    """Serve the review page until interrupted. `ready` is called with its URL; `port` 0 selects a free port."""
    server, listener, url = prepare_server(store, host, port, allow_hosts)
    with listener, suppress(KeyboardInterrupt):
        ready(url)
        server.run([listener])


def prepare_server(
    store: str | Path, host: str, port: int, allow_hosts: Sequence[str] = ()
) -> tuple[uvicorn.Server, socket.socket, str]:
    """Return a server that has not started, its listening socket, and the page's URL."""
    # `allow_hosts` implies a proxy, through which other users can reach a loopback address.
    token = _get_token(is_required=not is_loopback(host) or bool(allow_hosts))
    service = _open_service(Store(store))
    listener = _open_listener(host, port)
    hostname = socket.gethostname() if host in ("0.0.0.0", "::", "") else host
    allowed_hostnames = {name.lower() for name in (hostname, *allow_hosts)} if token else set()
    app = make_app(service, AccessControlMiddleware(token, allowed_hostnames))
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=60))
    url_host = f"[{hostname}]" if ":" in hostname else hostname
    url = f"http://{url_host}:{listener.getsockname()[1]}/"
    return server, listener, f"{url}?token={token}" if token else url


def _get_token(is_required: bool) -> str | None:
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if not token:
        return secrets.token_urlsafe(24) if is_required else None
    if len(token) < MIN_TOKEN_LENGTH or not token.replace("-", "").replace("_", "").isalnum():
        raise UsageError(f"{TOKEN_VARIABLE} must be {MIN_TOKEN_LENGTH} or more letters, digits, - or _.")
    return token


def _open_service(store: Store) -> ReviewService:
    if not store.exists(MARKER_FILE):
        raise UsageError(f"{store} is not a store. Set --store, or create a store with `inshuman build`.")
    service = ReviewService(store)
    if service.list_versions():
        with service.open_index(None):  # an unreadable version raises here, before the URL is printed
            pass
    return service


def _open_listener(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        message = f"Cannot listen on {host}, port {port} ({error}). Choose another --port or --host."
        raise InshumanError(message) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
