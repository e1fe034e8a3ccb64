"""SIGKILL before a write of a migration, `gc` or `forget`. With INSHUMAN_TEST_ALL_KILLS=1, before every write."""

import itertools
import os
from functools import partial

import pytest
from support.backends import make_sibling_location
from support.crash_injection import run_with_kill
from support.stores import FORMAT_1, FORMAT_2, pack_all_photos, read_store_files, read_versions, upload_store

import inshuman
from inshuman.schemas.errors import InshumanError
from inshuman.storage.records import Records
from inshuman.storage.store import Store


def iterate_killed_stores(location, fixture, operation):
    """Yield copies of `fixture` in which `operation(store=...)` was killed at later and later writes."""
    stride = 1 if os.environ.get("INSHUMAN_TEST_ALL_KILLS") else 23 if "://" in location else 6
    for step in itertools.count(stride // 2, stride):
        store = upload_store(fixture, make_sibling_location(location, f"step{step}"))
        if fixture == FORMAT_2 and "://" in location:
            pack_all_photos(store)
        if not run_with_kill(step, partial(operation, store=store)):
            assert step >= 8
            return
        yield store


def test_a_killed_migration_leaves_every_version_readable_and_is_resumed(location):
    expected = read_versions(FORMAT_1)
    shard_names = {f"objects/{path.name}" for path in FORMAT_1.glob("objects/*") if b"\x89PNG" in path.read_bytes()}
    for store in iterate_killed_stores(location, FORMAT_1, partial(inshuman.gc, confirm=True)):
        assert read_versions(store) == expected
        inshuman.publish(store=store)
        assert read_versions(store) == expected
        assert inshuman.verify(store=store).problems == []
        assert shard_names.isdisjoint(Store(store).list_files("objects"))


def test_a_killed_gc_leaves_the_listed_versions_readable_and_is_resumed(location):
    expected = read_versions(FORMAT_2)
    expire = partial(inshuman.gc, keep=1, confirm=True)
    for store in iterate_killed_stores(location, FORMAT_2, expire):
        assert read_versions(store).items() <= expected.items()
        assert inshuman.verify(store=store).problems == []
        expire(store=store)
        assert read_versions(store) == {"v4": expected["v4"]}
        assert inshuman.gc(store=store).freed_bytes == 0


def test_a_killed_forget_is_resumed_and_leaves_no_image(location):
    versions = read_versions(FORMAT_2)
    expected = {name: [row for row in rows if row["person_id"] != "person0"] for name, rows in versions.items()}
    (removed_row,) = (row for row in versions["v2"] if row["person_id"] == "person0")
    for store in iterate_killed_stores(location, FORMAT_2, partial(inshuman.forget, "person0", confirm=True)):
        if len(Records(Store(store)).removals.list_all()) > 1:
            try:
                assert read_versions(store) == expected
            except InshumanError as error:
                assert "removal has not finished" in str(error)
        inshuman.forget("person0", confirm=True, store=store)
        assert read_versions(store) == expected
        assert inshuman.verify(store=store).problems == []
        for name, data in read_store_files(store).items():
            assert not any(removed_row[column]["bytes"] in data for column in ("source", "target", "mask")), name


@pytest.fixture(autouse=True)
def skip_fsync(monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)
