import base64
import itertools
import shutil
from contextlib import suppress

import pytest
from PIL import Image
from support.photos import make_person_photo
from support.stores import read_all_rows, read_tree

import inshuman
from inshuman.schemas.errors import InshumanError
from inshuman.schemas.reasons import SkipCode
from inshuman.storage.backends.local import LocalBackend
from inshuman.storage.records import Records
from inshuman.storage.store import Store

OPTIONS = {"preset": "lite", "generator": "cutout", "test_fraction": 0}


@pytest.fixture(scope="module")
def store_template(inputs, tmp_path_factory):
    """A store with two versions that share shards, in which p0 and p2 have the same person_id."""
    directory = tmp_path_factory.mktemp("forget")
    store = shutil.copytree(inputs.store, directory / "store")
    rows = [f"{inputs.people}/p{index}.png,{name}" for index, name in enumerate(["Model-7", "", "model-7", ""])]
    (directory / "people.csv").write_text("\n".join(["path,person_id", *rows]))
    inshuman.build(directory / "people.csv", inputs.scenes, store=store, gates={"erasure": 0.99}, **OPTIONS)
    return store


@pytest.fixture
def versioned_store(store_template, tmp_path):
    return shutil.copytree(store_template, tmp_path / "store")


def collect_markers(store, origins):
    """Return byte strings from the images, thumbnails and origins of the people photos with `origins`."""
    records = Records(Store(store))
    photos = [photo for photo in records.photos.list_all() if photo.provenance.origin in origins]
    calls = [call for call in records.calls.list_all() if call.job.person in {photo.id for photo in photos}]
    files = [f"records/images/{photo.id}.png" for photo in photos] + [f"records/composites/{call.id}" for call in calls]
    images = [(store / file).read_bytes() for file in files]
    thumbnails = [base64.urlsafe_b64encode(photo.thumbnail) for photo in photos]
    return [*(data[len(data) // 2 :][:200] for data in images), *thumbnails, *map(str.encode, origins)]


def find_files_containing(store, markers):
    return [name for name, data in read_tree(store).items() if any(marker in data for marker in markers)]


def list_png_files(store):
    return {name for name in read_tree(store) if name.endswith(".png")}


def test_forget_without_confirmation_removes_nothing(versioned_store):
    original_tree = read_tree(versioned_store)
    result = inshuman.forget("MODEL-7", store=versioned_store)
    assert result.photos == ["p0.png", "p2.png"]
    assert result.composites == 2
    assert len(result.pairs) == 4
    assert result.versions == ["v1", "v2"]
    assert result.removed is False
    assert read_tree(versioned_store) == original_tree
    assert "LoRAs" in " ".join(result.out_of_reach)


def test_a_person_is_removed_from_every_file_and_other_pairs_are_unchanged(versioned_store, inputs, tmp_path):
    markers = [*collect_markers(versioned_store, ["p0.png", "p2.png"]), b"odel-7"]
    removed_ids = [photo.id for photo in Records(Store(versioned_store)).photos.list_all() if photo.person_id]
    inshuman.export(tmp_path / "old", store=versioned_store)
    sample_grid = (tmp_path / "old/assets/samples.jpg").read_bytes()
    expected_rows = [
        row for row in read_all_rows(versioned_store, "v1") if row["person_origin"] in ("p1.png", "p3.png")
    ]
    assert {name.split("/")[0] for name in find_files_containing(versioned_store, markers)} == {
        "objects",
        "replicas",
        "records",
        "cache",
    }

    inshuman.forget("model-7", confirm=True, store=versioned_store)
    assert find_files_containing(versioned_store, [*markers, sample_grid]) == []
    assert not list(versioned_store.glob("contact-sheets/*"))
    assert not [name for name in read_tree(versioned_store) if any(photo_id in name for photo_id in removed_ids)]
    assert read_all_rows(versioned_store, "v1") == expected_rows
    assert inshuman.verify(store=versioned_store).problems == []
    assert [version.redacted for version in inshuman.versions(store=versioned_store).versions] == [True, True]
    inshuman.export(tmp_path / "new", store=versioned_store, version="v1")
    assert "is redacted" in (tmp_path / "new/README.md").read_text()

    people = tmp_path / "people"
    people.mkdir()
    Image.open(inputs.people / "p0.png").resize((400, 300)).save(people / "copy.jpg", quality=70)
    Image.fromarray(make_person_photo(6)[0]).save(people / "new.png")
    (people / "list.csv").write_text(f"path,person_id\ncopy.jpg,\nnew.png,MODEL-7\n{inputs.people}/p1.png,")
    earlier_files = list_png_files(versioned_store)
    result = inshuman.build(
        people / "list.csv", inputs.scenes, store=versioned_store, gates={"erasure": 0.99}, **OPTIONS
    )
    assert [skip.code for skip in result.skipped] == [SkipCode.FORGOTTEN] * 2
    assert [skip.reason[:9] for skip in result.skipped] == ["forgotten"] * 2
    assert result.calls == 0
    assert result.version == "v2"
    assert list_png_files(versioned_store) - earlier_files == {"contact-sheets/v2.png"}


def test_a_removal_interrupted_at_any_write_blocks_reads_and_is_resumed(store_template, tmp_path, monkeypatch):
    markers = collect_markers(store_template, ["p1.png"])
    finished_steps = []
    for step in itertools.count(2):  # the first two writes record the removal: its journal's head, then its segment
        store = shutil.copytree(store_template, tmp_path / str(step))
        write_counter = itertools.count()

        def inject_failure(method, step=step, write_counter=write_counter):
            return lambda *arguments: method(*arguments) if next(write_counter) < step else 1 / 0

        with monkeypatch.context() as patch, suppress(ZeroDivisionError):
            for name in ("commit_file", "delete"):
                patch.setattr(LocalBackend, name, inject_failure(getattr(LocalBackend, name)))
            inshuman.forget("p1.png", confirm=True, store=store)
            break
        if Records(Store(store)).removals.list_all()[-1].finished:
            finished_steps.append(step)
        else:
            with pytest.raises(InshumanError, match="inshuman forget"):
                inshuman.open_dataset(store)
            inshuman.forget(store=store)
        assert find_files_containing(store, markers) == []
        assert inshuman.verify(store=store).problems == []
        assert len(read_all_rows(store)) == 6
        shutil.rmtree(store)
    assert step > 20
    assert finished_steps == [step - 1]  # the last write only updates the head


def test_the_command_requires_confirmation_and_matches_a_reencoded_scene(
    cli, versioned_store, inputs, tmp_path, monkeypatch
):
    Image.open(inputs.scenes / "s1.png").save(tmp_path / "copy.jpg", quality=60)
    unconfirmed = cli("forget", "copy.jpg", store=versioned_store)
    assert unconfirmed.status == 1
    assert "s1.png" in unconfirmed.out
    assert "--yes" in unconfirmed.err
    assert cli("forget", "nobody", "--yes", store=versioned_store).status == 1
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    for is_confirmed, expected_status in ((False, 1), (True, 0)):
        monkeypatch.setattr("typer.confirm", lambda *_, answer=is_confirmed, **__: answer)
        assert cli("forget", "copy.jpg", store=versioned_store).status == expected_status
        is_removed = "s1.png" not in {row["scene_origin"] for row in read_all_rows(versioned_store)}
        assert is_removed == is_confirmed
    assert "redacted" in cli("versions", store=versioned_store).out
    assert cli("verify", store=versioned_store).status == 0


def test_replies_are_deleted_their_cost_is_kept_and_a_pending_batch_restores_nothing(gemini, judge, inputs):
    store = gemini.options["store"]
    options = {"people": inputs.people / "p0.png", "scenes_per_person": 2}
    gemini.build("text only", judge=judge.settings, **options)
    gemini.batch_state = "BATCH_STATE_RUNNING"
    pending = gemini.build(batch=True, service={"batch_wait_hours": 0}, **options | {"scenes_per_person": 3})
    assert len(list(store.glob("records/replies/*"))) == 3
    assert pending.calls_in_batches == 1
    inshuman.forget(inputs.people / "p0.png", confirm=True, store=store)
    gemini.batch_state = "BATCH_STATE_SUCCEEDED"
    result = gemini.build(people=inputs.people / "p1.png", judge="none")
    assert not list(store.glob("records/replies/*"))
    assert len(list(store.glob("records/composites/*"))) == 1
    assert result.store_spent_usd >= gemini.billed + 2 * judge.usd
    assert result.calls_in_batches == 0
