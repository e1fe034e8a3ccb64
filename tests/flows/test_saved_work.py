"""A build repeats no saved work, `repair` derives lost images again, and runs that change nothing need no lock."""

import shutil

import pytest
from support.stores import read_tree, read_versions

import inshuman
from inshuman.schemas.errors import PartialResultError
from inshuman.storage.catalog import ImageCatalog
from inshuman.storage.records import Records
from inshuman.storage.store import Store


def read_durable_files(store):
    return {name: data for name, data in read_tree(store).items() if not name.startswith(("cache", "contact-sheets"))}


def fail(*_):
    raise ZeroDivisionError


def delete_image_shards(store):
    for path in store.glob("objects/*"):
        if b"\x89PNG" in path.read_bytes():
            path.unlink()


def test_pairs_that_an_interrupted_build_saved_are_not_scored_again(options, inputs, monkeypatch):
    options |= {"generator": "cutout", "people": inputs.people / "p0.png"}
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("inshuman.storage.unpublished.SAVE_INTERVAL_SECONDS", 0)
        patch.setattr("inshuman.flows.build.publish_build", fail)
        inshuman.build(**options)
    monkeypatch.setattr("inshuman.tasks.pairs.stage.score_composite", fail)
    assert inshuman.build(**options).version == "v1"
    assert [row["run"] for row in read_versions(options["store"])["v1"]] == ["v1", "v1"]
    assert inshuman.verify(store=options["store"]).problems == []


def test_a_new_threshold_writes_no_image_and_no_photo_is_in_a_shard(built, options):
    before = read_durable_files(built)
    assert inshuman.build(**options | {"store": built}, generator="cutout", gates={"erasure": 0.99}).version == "v2"
    written = [data for name, data in read_durable_files(built).items() if before.get(name) != data]
    assert not any(b"\x89PNG" in data for data in written)
    assert sum(map(len, written)) < 0.01 * sum(map(len, before.values()))
    shards = b"".join(data for name, data in before.items() if name.startswith("objects"))
    assert not any(data in shards for name, data in before.items() if name.startswith("records/images"))


def test_a_lost_shard_blocks_no_build_and_is_derived_again(built, options, cli):
    expected = read_versions(built)
    delete_image_shards(built)
    assert inshuman.build(**options | {"store": built}, generator="cutout", gates={"erasure": 0.99}).version == "v2"
    result = cli("repair", "--json", store=built)
    assert (result.status, result.json["rescored_pairs"], result.json["version"]) == (0, 8, None)
    assert read_versions(built)["v1"] == expected["v1"]


def test_a_lost_index_and_replica_give_a_new_version_and_a_lost_photo_is_reported(built):
    expected = read_versions(built)["v1"]
    for path in built.glob("replicas/objects/*"):
        (built / "objects" / path.name).unlink()
        path.unlink()
    with pytest.raises(PartialResultError, match="inshuman gc") as failure:
        inshuman.repair(store=built)
    assert failure.value.result.version == "v2"
    inshuman.gc("v1", confirm=True, store=built)
    assert [row | {"run": "v1"} for row in read_versions(built)["v2"]] == expected

    photo = next(photo for photo in Records(Store(built)).photos.list_all() if photo.role == "person")
    photo_file = built / f"records/images/{photo.id}.png"
    backup = shutil.move(photo_file, built.parent / "backup")
    with pytest.raises(PartialResultError) as failure:
        inshuman.repair(store=built)
    assert f"records/images/{photo.id}.png" in {problem.file for problem in failure.value.result.problems}
    shutil.move(backup, photo_file)
    assert inshuman.repair(store=built).problems == []
    assert all(location.file for location in ImageCatalog(Store(built)).list_locations().values())


def test_a_dry_run_works_during_a_build_and_changes_no_record(built, options):
    with Store(built).lock_for_writing():
        before = read_durable_files(built)
        result = inshuman.build(**options | {"store": built}, generator="cutout", seed=1, dry_run=True)
        assert result.estimate.calls == 4
        assert read_durable_files(built) == before
