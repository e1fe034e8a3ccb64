"""A real Prefect server."""

import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress

import httpx
from tenacity import retry, retry_if_result, stop_after_attempt, wait_fixed

from .processes import wait_until
from .server import find_free_port

PREFECT_COMMAND = [sys.executable, "-m", "prefect"]


class RetryingClient(httpx.Client):
    @retry(retry=retry_if_result(lambda reply: reply.is_server_error), stop=stop_after_attempt(10), wait=wait_fixed(1))
    def request(self, *arguments, **options):
        """Like Prefect's own client: the server answers 503 while its SQLite file is locked."""
        return super().request(*arguments, **options)


@contextmanager
def start_prefect_server():
    """A client for its API."""
    port = find_free_port()
    client = RetryingClient(base_url=f"http://127.0.0.1:{port}/api", timeout=60)

    def is_up():
        with suppress(httpx.TransportError):
            return client.get("health").is_success

    with tempfile.TemporaryDirectory() as home:
        command = [*PREFECT_COMMAND, "server", "start", "--no-ui", "--port", str(port)]
        server = subprocess.Popen(command, env=os.environ | {"PREFECT_HOME": home}, stdout=subprocess.DEVNULL)
        try:
            wait_until(is_up, pause=0.2)
            yield client
        finally:
            server.terminate()
            server.wait()
