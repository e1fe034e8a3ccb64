"""A remote store packs the photos of new pairs. `test_kills.py` covers `gc` and `forget` with packs."""

import itertools
import os
import shutil
from unittest.mock import patch

import pytest
from support.backends import make_sibling_location
from support.crash_injection import run_with_kill
from support.stores import FORMAT_2, pack_all_photos, read_store_files, read_versions
from support.synthetic_photos import PHOTOS, publish_photo_pairs, write_photos

import inshuman
from inshuman.schemas.errors import IncompleteRecordsError, PartialResultError
from inshuman.storage.photo_files import PhotoFiles
from inshuman.storage.store import Store


def test_a_row_group_takes_two_requests_and_each_photo_is_stored_once(s3):
    write_photos(s3)
    earlier_reader = PhotoFiles(Store(s3))
    assert earlier_reader.list_names() == PHOTOS.keys()
    publish_photo_pairs(s3)
    with patch.object(Store, "read_range", autospec=True, side_effect=Store.read_range) as read_range:
        assert {row["source"]["bytes"] for row in read_versions(s3)["v1"]} == set(PHOTOS.values())
    assert read_range.call_count == 2
    content = b"".join(read_store_files(s3).values())
    assert [content.count(png) for png in PHOTOS.values()] == [1] * len(PHOTOS)
    assert {name: earlier_reader.read_photo(name) for name in PHOTOS} == PHOTOS


@pytest.mark.parametrize("location", ["s3", "lakefs"], indirect=True)
def test_a_kill_while_packing_loses_no_photo_and_leaves_no_untraceable_copy(location):
    steps = itertools.count() if os.environ.get("INSHUMAN_TEST_ALL_KILLS") else [7]
    name, png = min(PHOTOS.items())
    for step in steps:
        sibling = make_sibling_location(location, f"step{step}")
        write_photos(sibling)
        was_killed = run_with_kill(step, publish_photo_pairs, sibling)
        publish_photo_pairs(sibling)
        assert inshuman.verify(store=sibling).problems == []
        store = Store(sibling)
        with store.lock_for_writing():
            PhotoFiles(store).delete_photos({name})
        assert not any(png in data for data in read_store_files(sibling).values())
        remaining = {other: PhotoFiles(store).read_photo(other) for other in PhotoFiles(store).list_names()}
        assert remaining.items() == PHOTOS.items() - {(name, png)}
        if not was_killed:
            break


@pytest.fixture
def packed_store(tmp_path):
    return pack_all_photos(shutil.copytree(FORMAT_2, tmp_path / "store"))


def test_verify_names_the_photo_that_is_damaged_in_a_pack(packed_store):
    assert read_versions(packed_store) == read_versions(FORMAT_2)
    (pack,) = packed_store.glob("records/photo_packs/*")
    pack.write_bytes(pack.read_bytes()[:-50])
    with pytest.raises(PartialResultError) as failure:
        inshuman.verify(store=packed_store)
    last_name = max(FORMAT_2.glob("records/images/*")).name
    assert [problem.file for problem in failure.value.result.problems] == [f"records/images/{last_name}"]


def test_a_pack_without_its_record_blocks_writers_until_the_loss_is_accepted(packed_store):
    shutil.rmtree(packed_store / "records/packs")
    (packed_store / "heads/packs.json").unlink()
    with pytest.raises(IncompleteRecordsError, match="records/packs"):
        inshuman.forget("person0", confirm=True, store=packed_store)
    assert len(inshuman.accept_loss(store=packed_store, forgotten=[], confirm=True).deleted_files) == 1
    assert not list(packed_store.glob("records/photo_packs/*"))
