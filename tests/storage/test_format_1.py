"""`format-1` is a store of noise images in the original format. Every release must read it; never rewrite it."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from support.stores import read_all_rows
from support.synthetic_pairs import make_noise_images, publish_pairs

import inshuman
from inshuman.schemas.pairs import IMAGE_COLUMNS
from inshuman.schemas.settings import Settings
from inshuman.storage.records import Records
from inshuman.storage.store import Store
from inshuman.tasks.calls.ledger import Ledger
from inshuman.tasks.forget.removals import RemovalIndex
from inshuman.vision.operations import compute_content_id


@pytest.fixture
def legacy_store(tmp_path):
    return shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "old")


def test_all_versions_verify_read_and_export(legacy_store, tmp_path):
    assert inshuman.verify(store=legacy_store).versions == ["v1", "v2"]
    assert len(inshuman.diff(1, 2, store=legacy_store).added) == 1
    rows = sorted(read_all_rows(legacy_store), key=lambda row: row["person_id"])
    assert [(row["side"], row["person_licence"]) for row in rows] == [
        ("train", "CC0"),
        ("test", "CC0"),
        ("train", "CC0"),
    ]
    for number, row in enumerate(rows):
        *images, mask = make_noise_images(number)
        assert all(map(np.array_equal, map(row.get, IMAGE_COLUMNS), [*images, 255 * mask], strict=True))
    assert inshuman.export(tmp_path / "out", store=legacy_store, version="v1", format="musubi").pairs == 1


def test_calls_removals_and_matches_are_readable(legacy_store):
    records = Records(Store(legacy_store))
    assert Ledger(records.calls, Settings()).spent_usd == 0.375
    assert RemovalIndex(records.removals.list_all()).has_person("gone")
    assert {call.job.get_pair_id("forward") for call in records.calls.list_all()} == {
        row["pair_id"] for row in read_all_rows(legacy_store)
    }
    assert {match.person for match in records.matches.list_all()} == {
        compute_content_id(make_noise_images(number)[0]) for number in range(3)
    }


def test_publish_and_forget_succeed(legacy_store):
    assert publish_pairs(legacy_store, [7]).version == "v3"
    assert inshuman.forget("person0", confirm=True, store=legacy_store).versions == ["v1", "v2", "v3"]
    assert [len(read_all_rows(legacy_store, version)) for version in (1, 2, 3)] == [1, 2, 3]
    assert inshuman.verify(store=legacy_store).problems == []
