"""`format-2` is `format-1` after a migration, two more versions, a `gc` of v1 and a killed build. Never rewrite it."""

import random
import shutil

import numpy as np
import pytest
from support.stores import FORMAT_1, FORMAT_2, read_all_rows, read_store_files, read_tree, read_versions
from support.synthetic_pairs import make_noise_images, make_synthetic_pair, publish_pairs

import inshuman
from inshuman.schemas.errors import InshumanError, PartialResultError, UsageError
from inshuman.storage.catalog import ImageCatalog
from inshuman.storage.manifests import read_manifest
from inshuman.storage.pair_table import PairTable
from inshuman.storage.store import Store
from inshuman.storage.unpublished import UnpublishedPairs
from inshuman.storage.versions import read_version
from inshuman.vision.operations import compute_content_id


@pytest.fixture(autouse=True)
def skip_fsync(monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)


@pytest.fixture
def store(tmp_path):
    return shutil.copytree(FORMAT_2, tmp_path / "store")


def list_derived_files(store):
    directories = "objects", "parts", "versions", "replicas", "state.json"
    return [name for name in sorted(read_tree(store)) if name.startswith(directories)]


def test_the_fixture_verifies_reads_and_exports(store, tmp_path):
    assert inshuman.verify(store=store).versions == ["v2", "v3", "v4"]
    assert read_versions(store)["v2"] == read_versions(FORMAT_1)["v2"]
    assert len(UnpublishedPairs(Store(store)).pairs) == 1
    rows = {row["person_id"]: row for row in read_all_rows(store)}
    assert len(rows) == 8
    assert np.array_equal(rows["person4"]["target"], make_noise_images(4)[2])
    assert np.array_equal(rows["person3"]["target"], make_noise_images(30)[2])
    assert inshuman.export(tmp_path / "out", store=store).pairs == 8
    with pytest.raises(InshumanError, match=r"v1 of .* was expired"):
        inshuman.open_dataset(store, "v1")


def test_a_migration_changes_no_record_or_manifest_and_keeps_each_image_once(tmp_path):
    store = shutil.copytree(FORMAT_1, tmp_path / "store")
    inshuman.publish(store=store)
    before, after = read_tree(FORMAT_1), read_tree(store)
    assert all(after[name] == data for name, data in before.items() if name.startswith(("records", "versions")))
    assert read_versions(store) == read_versions(FORMAT_1)
    content = b"".join(data for name, data in after.items() if not name.startswith("records/composites"))
    for row in read_versions(store)["v2"]:
        assert [content.count(row[column]["bytes"]) for column in ("source", "background", "target", "mask")] == [1] * 4


def test_a_format_1_store_with_a_lost_index_and_a_truncated_footer_is_repaired(tmp_path):
    store = shutil.copytree(FORMAT_1, tmp_path / "store")
    (store / read_manifest(Store(store), "v1").index.name).unlink()
    first, second = (read_manifest(Store(store), name).list_shards() for name in ("v1", "v2"))
    shard = store / second[min(second.keys() - first.keys())].name
    shard.write_bytes(shard.read_bytes()[:-100])
    assert len(inshuman.repair(store=store).repaired) == 2
    assert read_versions(store) == read_versions(FORMAT_1)


@pytest.mark.parametrize("damage", ["delete", "alter"])
def test_every_index_and_manifest_is_restored_exactly(store, damage):
    original = read_tree(store)
    expected = read_versions(store)
    names = [name for name in list_derived_files(store) if b"\x89PNG" not in original[name]]
    for name in (name for name in names if damage == "alter" or not name.startswith(("replicas", "state"))):
        data = original[name]
        has_checksum = not name.endswith("v2.json")  # a manifest in format 1
        altered = data[:-9] if not has_checksum else data[:-9] + bytes([data[-9] ^ 1]) + data[-8:]
        (store / name).unlink() if damage == "delete" else (store / name).write_bytes(altered)
        assert [problem.file for problem in inshuman.repair(store=store).repaired] == [name]
        assert (store / name).read_bytes() == data
    assert read_versions(store) == expected


def test_a_lost_catalog_is_rebuilt_and_gc_deletes_none_of_its_images(store):
    expected = read_versions(store)
    for name in list_derived_files(store):
        if "state.json" in name or "parts/" in name:
            (store / name).unlink()
    with pytest.raises(PartialResultError) as failure:
        inshuman.verify(store=store)
    assert failure.value.result.problems[-1].problem == "32 images missing"
    inshuman.gc("v1", confirm=True, store=store)
    assert read_versions(store) == expected


def test_gc_frees_what_it_lists_and_only_after_confirmation(store, cli):
    original = read_tree(store)
    expected = read_versions(store)
    refused = cli("gc", "--json", keep=1, store=store)
    assert (refused.status, refused.json["expired"], read_tree(store)) == (1, ["v2", "v3"], original)
    assert "Expired: v2, v3" in cli("gc", "2", "V3", "--yes", store=store).out
    assert read_versions(store) == {"v4": expected["v4"]}
    remaining = read_tree(store)
    assert all(remaining[name] == data for name, data in original.items() if name.startswith("records"))
    freed_bytes = sum(map(len, original.values())) - sum(map(len, remaining.values()))
    assert freed_bytes == pytest.approx(refused.json["freed_bytes"], rel=0.2)
    (replaced_row,) = (row for row in expected["v3"] if row["person_id"] == "person3")
    assert not any(replaced_row["target"]["bytes"] in data for data in remaining.values())
    assert inshuman.verify(store=store).versions == ["v4"]
    (unpublished,) = UnpublishedPairs(Store(store)).pairs
    assert len(ImageCatalog(Store(store)).read_images(unpublished.image_sha256)) == 4
    assert publish_pairs(store, [9]).version == "v5"


@pytest.mark.parametrize(("versions", "keep"), [(["v4"], None), (["latest"], None), (["v9"], None), ([], 0)])
def test_gc_refuses_the_latest_and_unknown_versions(store, versions, keep):
    with pytest.raises(UsageError):
        inshuman.gc(*versions, keep=keep, confirm=True, store=store)
    assert list(read_versions(store)) == ["v2", "v3", "v4"]


def test_an_open_dataset_follows_images_that_gc_moves(store):
    dataset = inshuman.open_dataset(store, arrays=True)
    read_group = dataset._groups.open_reader(Store(store))
    rows = read_group(0)
    inshuman.gc(keep=1, confirm=True, store=store)
    assert read_group(0) == rows


def test_forget_keeps_the_images_that_a_remaining_pair_shares_and_passes_a_damaged_shard(store):
    rows = {row["person_id"]: row for row in read_versions(store)["v4"]}
    publish_pairs(store, [8], image_sha256=[*rows["person4"]["image_sha256"][:1], *rows["person0"]["image_sha256"][1:]])
    shared_rows = read_versions(store)["v5"]
    photo_id = compute_content_id(make_noise_images(1)[0])
    assert (store / f"records/images/{photo_id}.png").exists()
    location = ImageCatalog(Store(store)).locate(rows["person1"]["image_sha256"][2:3])
    ((file, offset, _),) = location.values()
    data = bytearray((store / file).read_bytes())
    data[offset + 100] ^= 1
    (store / file).write_bytes(data)
    for person_id in ("person1", "person0"):
        inshuman.forget(person_id, confirm=True, store=store)
    assert read_versions(store)["v5"] == [row for row in shared_rows if row["person_id"] not in ("person0", "person1")]
    assert not (store / f"records/images/{photo_id}.png").exists()
    markers = rows["person0"]["source"]["bytes"], rows["person1"]["target"]["bytes"][200:]
    assert not any(marker in data for marker in markers for data in read_store_files(store).values())
    assert inshuman.verify(store=store).problems == []


def test_a_changed_pair_writes_only_its_row_and_parts_stay_few(tmp_path):
    base = publish_pairs(tmp_path, range(40)).index
    generator = random.Random(0)
    scores = dict.fromkeys(range(40), 0.9)
    for _ in range(12):
        number = generator.randrange(40)
        scores[number] = generator.random()
        manifest = publish_pairs(tmp_path, [number], score=scores[number])
        assert manifest.index_parts[0] == base
        assert len(manifest.index_parts) <= 4
        pairs = read_version(Store(tmp_path), manifest.version).pairs
        assert {int(pair.person_id[6:]): pair.gates[0].score for pair in pairs} == scores


def test_a_pair_table_equals_a_dict_across_buffers_and_row_groups(monkeypatch):
    monkeypatch.setattr("inshuman.storage.pair_table.MAX_BUFFERED_PAIRS", 600)
    generator = random.Random(0)
    table = PairTable()
    expected = {}
    for _ in range(2000):
        pair = make_synthetic_pair(generator.randrange(1500), ["hash"] * 4, cost_usd=generator.random())
        table.put(pair)
        expected[pair.pair_id] = pair
    assert list(table) == [expected[pair_id] for pair_id in sorted(expected)]
    assert all(table.get(pair_id) == expected[pair_id] for pair_id in generator.sample(sorted(expected), 200))
    costs = zip(*table.read_columns(["pair_id", "cost_usd"]).to_pydict().values(), strict=True)
    assert sorted(costs) == sorted((pair_id, pair.cost_usd) for pair_id, pair in expected.items())


def test_a_writer_restores_a_lost_latest_manifest_and_does_not_reuse_its_name(store):
    (store / "versions/v4.json").unlink()
    assert inshuman.publish(store=store).old == "v4"


def test_image_bytes_counts_each_image_of_a_version_once(store):
    shared_digests = read_versions(store)["v4"][0]["image_sha256"]
    changes = [([20], {}), ([21], {"image_sha256": shared_digests}), ([20], {"score": 0.1}), ([21], {})]
    for numbers, fields in changes:
        manifest = publish_pairs(store, numbers, **fields)
        rows = read_versions(store)[manifest.version]
        pngs = {row[column]["bytes"] for row in rows for column in ("source", "background", "target", "mask")}
        assert manifest.image_bytes == sum(map(len, pngs))
