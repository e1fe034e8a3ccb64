"""Outages of MinIO, behind a TCP proxy, and of the fake lakeFS server. Retry delays advance a fake clock."""

import asyncio
import time
from types import SimpleNamespace

import pytest
from support.stores import read_all_rows
from support.synthetic_pairs import publish_pairs
from support.tcp_proxy import TcpProxy

import inshuman
from inshuman.schemas.errors import StoreBusyError, StoreError
from inshuman.storage.store import Store


@pytest.fixture
def clock(monkeypatch):
    """`clock.elapsed` is the sum of all retry delays, which take no real time."""
    clock = SimpleNamespace(elapsed=0.0)
    real_monotonic = time.monotonic
    real_async_sleep = asyncio.sleep

    def advance_clock(seconds):
        clock.elapsed += seconds

    fake_time = SimpleNamespace(sleep=advance_clock, monotonic=lambda: real_monotonic() + clock.elapsed)
    monkeypatch.setattr("tenacity.nap.time", fake_time)
    monkeypatch.setattr(asyncio, "sleep", lambda seconds, *result: real_async_sleep(0, *result))
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    clock.fake_time = fake_time
    return clock


@pytest.fixture
def proxy(s3, s3_server, monkeypatch):
    from s3fs import S3FileSystem

    with TcpProxy(int(s3_server.rpartition(":")[2])) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{proxy.address}")
        monkeypatch.setattr(S3FileSystem, "retries", 1)
        S3FileSystem.clear_instance_cache()  # an instance keeps its endpoint
        yield proxy
        S3FileSystem.clear_instance_cache()


def schedule_outage(proxy, clock, trigger, fault, seconds):
    """Start one outage at the first request that contains each of the byte strings in `trigger`."""
    outage = SimpleNamespace(end=None)

    def get_fault(request):
        if outage.end is None and all(part in request for part in trigger):
            outage.end = clock.elapsed + seconds
        return fault if outage.end is not None and clock.elapsed < outage.end else None

    proxy.get_fault = get_fault
    return outage


@pytest.mark.parametrize(
    ("trigger", "fault"),
    [
        ((b"HEAD ",), "disconnect"),
        ((b"GET ", b"list-type"), "503"),
        ((b"GET ", b"/objects/"), "disconnect"),
        ((b"PUT ", b"/objects/"), "503"),
        ((b"PUT ", b"/versions/v1.json"), "disconnect"),
        ((b"PUT ", b"/versions/v1.json"), "drop_response"),
        ((b"PUT ", b"/leases/"), "drop_response"),
        ((b"PUT ", b"/leases/"), "503"),
    ],
)
def test_a_version_is_published_and_read_across_an_s3_outage_of_a_minute(s3, proxy, clock, trigger, fault):
    outage = schedule_outage(proxy, clock, trigger, fault, 60)
    publish_pairs(s3, [0])
    assert [row["person_id"] for row in read_all_rows(s3)] == ["person0"]
    assert clock.elapsed >= outage.end


def test_a_permanent_s3_outage_fails_after_one_timeout_in_total(s3, proxy, clock, monkeypatch):
    monkeypatch.setattr("inshuman.storage.backends.retries.time", clock.fake_time)
    schedule_outage(proxy, clock, (b"PUT ", b"/versions/v1.json"), "disconnect", 10**6)
    with pytest.raises(StoreError, match=s3):
        publish_pairs(s3, [0])
    assert 100 < clock.elapsed < 130


def test_wrong_s3_credentials_are_not_retried(s3, proxy, clock, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(StoreError):
        inshuman.versions(store=s3)
    assert clock.elapsed == 0


def test_a_lease_taken_over_during_its_delayed_renewal_allows_no_write(s3, monkeypatch, tmp_path):
    from inshuman.storage.backends import lease
    from inshuman.storage.backends.object_store import ObjectStoreBackend

    real_upload = ObjectStoreBackend.upload
    store = Store(s3)

    def upload_after_takeover(backend, file, name, exclusive):
        monkeypatch.setattr(ObjectStoreBackend, "upload", real_upload)
        real_upload(backend, file, "leases/0000000002", True)
        real_upload(backend, file, name, exclusive)

    with store.lock_for_writing():
        after_expiry = time.time() + lease.LEASE_SECONDS + 5
        monkeypatch.setattr(lease, "time", SimpleNamespace(time=lambda: after_expiry))
        monkeypatch.setattr(ObjectStoreBackend, "upload", upload_after_takeover)
        with pytest.raises(StoreBusyError, match="taken over"):
            store.write_bytes("objects/late", b"data")


def test_a_version_is_published_across_a_lakefs_outage_of_a_minute(lakefs, clock):
    lakefs.get_fault = lambda method, path: 503 if method == "POST" and clock.elapsed < 60 else None
    publish_pairs(lakefs.store, [0])
    assert inshuman.verify(store=lakefs.store).versions == ["v1"]
