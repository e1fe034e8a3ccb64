"""Proxy variables. Every proxy and server is the test's own, on loopback."""

import os
import socket

import pytest
from support.server import LocalServer
from support.tcp_proxy import Socks5Proxy

from inshuman.schemas.errors import InvalidInputError, UsageError
from inshuman.schemas.settings import IngestSettings
from inshuman.tasks.ingest.fetch import Fetcher


@pytest.fixture(autouse=True)
def clear_proxy_variables(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def origin():
    with LocalServer(lambda request: (200, b"origin")) as server:
        yield server


@pytest.fixture
def closed_port():
    """A port that refuses connections. It stays bound, so that no other process can listen on it."""
    with socket.socket() as reservation:
        reservation.bind(("127.0.0.1", 0))
        yield reservation.getsockname()[1]


def fetch_url(url):
    return Fetcher(IngestSettings(allow_hosts=["127.0.0.1", "localhost"], retries=0)).download_url(url)


@pytest.mark.parametrize(
    ("name", "value"),
    [("ALL_PROXY", "socks5://127.0.0.1:{}"), ("all_proxy", "socks://127.0.0.1:{}"), ("NO_PROXY", "fd00::/8,[::1]")],
)
def test_a_local_dry_run_ignores_proxy_variables(cli, inputs, store, closed_port, monkeypatch, name, value):
    monkeypatch.setenv(name, value.format(closed_port))
    flags = {"people": inputs.people, "scenes": inputs.scenes, "store": store, "preset": "lite"}
    assert cli("build", "--dry-run", generator="cutout", **flags).status == 0


@pytest.mark.parametrize("scheme", ["socks5", "socks5h"])
def test_a_download_goes_through_a_socks_proxy(origin, monkeypatch, scheme):
    with Socks5Proxy(origin.port) as proxy:
        monkeypatch.setenv("ALL_PROXY", f"{scheme}://{proxy.address}")
        assert fetch_url(origin.url) == b"origin"
    assert proxy.connection_count == 1


@pytest.mark.parametrize(
    ("no_proxy", "host", "expected"),
    [
        ("fd00::/8", "127.0.0.1", b"proxy"),
        ("fd00::/8, 127.0.0.0/8", "127.0.0.1", b"origin"),
        ("127.0.0.2/31", "127.0.0.1", b"proxy"),
        ("[::1],127.0.0.1", "127.0.0.1", b"origin"),
        ("127.0.0.1:{}", "127.0.0.1", b"origin"),
        ("127.0.0.1:1", "127.0.0.1", b"proxy"),
        ("LocalHost", "localhost", b"origin"),
        ("host", "localhost", b"proxy"),
        ("http://localhost", "localhost", b"origin"),
        ("https://localhost", "localhost", b"proxy"),
        ("a,*", "localhost", b"origin"),
    ],
)
def test_no_proxy_selects_the_route(origin, monkeypatch, no_proxy, host, expected):
    with LocalServer(lambda request: (200, b"proxy")) as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        monkeypatch.setenv("NO_PROXY", no_proxy.format(origin.port))
        assert fetch_url(f"http://{host}:{origin.port}/") == expected


@pytest.mark.parametrize("value", ["socks4://user:hunter2@127.0.0.1:{}", "http://user:hunter2@127.0.0.1:port"])
def test_an_invalid_proxy_variable_is_named_without_its_password(origin, closed_port, monkeypatch, value):
    monkeypatch.setenv("all_proxy", value.format(closed_port))
    with pytest.raises(UsageError, match="all_proxy must be") as failure:
        fetch_url(origin.url)
    assert "hunter2" not in str(failure.value)


def test_an_unreachable_proxy_is_named(origin, closed_port, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", f"127.0.0.1:{closed_port}")
    with pytest.raises(InvalidInputError, match="proxy in HTTP_PROXY"):
        fetch_url(origin.url)


def test_a_proxy_does_not_bypass_the_private_address_check(origin, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", origin.url)
    with pytest.raises(InvalidInputError, match="private"):
        Fetcher(IngestSettings()).download_url(origin.url)
    assert origin.paths == []


def test_variables_that_a_library_cannot_parse_are_named(monkeypatch):
    from inshuman.schemas.http_client import check_proxy_variables

    monkeypatch.setenv("NO_PROXY", "fd00::/8")
    with pytest.raises(UsageError, match=r"Prefect cannot parse the proxy variables \(NO_PROXY\)"):
        check_proxy_variables("Prefect")
