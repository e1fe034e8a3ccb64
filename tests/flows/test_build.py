import shutil
from unittest.mock import Mock

import numpy as np
import pytest
from PIL import Image
from support.photos import (
    BUS,
    CAT,
    ZIDANE,
    analyze_image,
    draw_street,
    get_sample_people,
    load_image,
    make_person_photo,
    paste_person,
)
from support.stores import list_failed_gates, read_all_rows, read_tree

import inshuman
from inshuman.models.presets import Models
from inshuman.schemas.pairs import IMAGE_COLUMNS
from inshuman.schemas.reasons import SkipCode
from inshuman.schemas.vision import Box
from inshuman.tasks.pairs import stage as pairs_stage
from inshuman.vision.operations import blur_image, to_uint8


@pytest.fixture
def rebuild(inputs, built):
    defaults = {"people": inputs.people, "scenes": inputs.scenes, "preset": "lite", "test_fraction": 0}
    return lambda **changes: inshuman.build(**defaults | {"store": built, "generator": "cutout"} | changes)


@pytest.fixture
def people(inputs, tmp_path):
    return shutil.copytree(inputs.people, tmp_path / "people")


def test_each_photo_gives_a_forward_and_a_reverse_pair(inputs):
    assert inputs.result.version == "v1"
    assert inputs.result.accepted == {"forward": 4, "reverse": 4, "real": 0}
    rows = {(row["person_origin"], row["path"]): row for row in read_all_rows(inputs.store)}
    for index, (photo, mask) in enumerate(inputs.people_images):
        forward = rows[f"p{index}.png", "forward"]
        reverse = rows[f"p{index}.png", "reverse"]
        assert np.array_equal(forward["source"], photo)
        assert np.array_equal(reverse["target"], photo)
        assert np.array_equal(forward["background"], load_image(inputs.scenes / forward["scene_origin"]))
        assert np.array_equal(forward["target"], reverse["source"])
        predicted_mask = np.array(reverse["mask"]) > 0
        assert (predicted_mask & mask).sum() / (predicted_mask | mask).sum() > 0.9
        assert Box(*reverse["person_boxes"][0]).compute_iou(Box.from_mask(mask)) > 0.85


def test_background_and_target_differ_only_around_the_people(inputs):
    for row in read_all_rows(inputs.store):
        assert row["background"].size == row["target"].size == row["mask"].size
        changed = (np.array(row["background"]) != np.array(row["target"])).any(2)
        (person,) = (Box(*box) for box in row["person_boxes"])
        assert changed[np.array(row["mask"]) > 0].mean() > 0.95
        assert Box.from_mask(changed).compute_fraction_inside(person.expand(0.6 * person.height)) == pytest.approx(1)
        assert analyze_image(np.array(row["background"])).subjects == []


def test_a_cutout_stands_on_the_ground_at_a_plausible_size_with_a_shadow(inputs):
    for row in (row for row in read_all_rows(inputs.store) if row["path"] == "forward"):
        person = Box(*row["person_boxes"][0])
        height = row["target"].height
        assert 0.7 * height < person.bottom < height
        assert 0.4 * height < person.height < 0.9 * height
        below = Box(person.left, person.bottom - 2, person.right, person.bottom + 6).slices
        assert np.array(row["target"])[below].mean() < np.array(row["background"])[below].mean() - 5


def test_an_unchanged_rebuild_loads_no_model_and_keeps_the_version(rebuild, monkeypatch):
    monkeypatch.setattr(Models, "_get", lambda *_: pytest.fail("a model was loaded"))
    result = rebuild()
    assert result.version == "v1"
    assert result.changed is False
    assert result.calls == 0


def test_deleting_the_cache_costs_only_time(rebuild, built, network_memo, monkeypatch):
    monkeypatch.setattr(network_memo, "is_enabled", False)
    shutil.rmtree(built / "cache")
    result = rebuild()
    assert result.version == "v1"
    assert result.calls == 0

    # Another revision makes every stored composite stale, so it is aligned, erased and scored again.
    score_composite = Mock(wraps=pairs_stage.score_composite)
    monkeypatch.setattr(pairs_stage, "score_composite", score_composite)
    monkeypatch.setattr(pairs_stage, "REVISION", pairs_stage.REVISION + 1)
    result = rebuild()
    assert score_composite.call_count == 4
    assert result.version == "v2"
    assert result.calls == 0
    expected_rows = {row["pair_id"]: row for row in read_all_rows(built, "v1")}
    rows = {row["pair_id"]: row for row in read_all_rows(built, "v2")}
    assert rows.keys() == expected_rows.keys()
    for pair_id, expected in expected_rows.items():
        assert rows[pair_id]["gates"] == expected["gates"]
        assert rows[pair_id]["person_boxes"] == expected["person_boxes"]
        for column in IMAGE_COLUMNS:
            assert np.array_equal(rows[pair_id][column], expected[column]), column


def test_a_version_is_its_parent_plus_new_pairs_even_when_old_inputs_are_gone(rebuild, built, tmp_path):
    before = read_tree(built / "objects")
    (tmp_path / "new").mkdir()
    Image.fromarray(make_person_photo(7)[0]).save(tmp_path / "new/p7.png")
    result = rebuild(people=tmp_path / "new")
    assert result.version == "v2"
    assert result.calls == 1
    assert sum(result.accepted.values()) + result.rejected == 10
    assert len(read_all_rows(built, "v1")) == 8
    assert before.items() <= read_tree(built / "objects").items()
    old, new = ({row["pair_id"] for row in read_all_rows(built, version)} for version in ("v1", "v2"))
    assert old < new


def test_a_new_threshold_is_applied_without_models_and_can_be_reverted(rebuild, built, monkeypatch):
    monkeypatch.setattr(Models, "_get", lambda *_: pytest.fail("a model was loaded"))
    strict = rebuild(gates={"erasure": 0.99})
    assert strict.version == "v2"
    assert strict.accepted == {"forward": 4, "reverse": 0, "real": 0}
    assert strict.rejected == 4
    assert all(list_failed_gates(row) == {"erasure"} for row in inshuman.open_dataset(built, split="rejected"))
    assert rebuild(gates={"erasure": 0.5}).version == "v3"

    def read_backgrounds(version):
        return {row["pair_id"]: row["background"].tobytes() for row in inshuman.open_dataset(built, version)}

    assert read_backgrounds("v3") == read_backgrounds("v1")


def test_a_licence_given_later_reaches_the_pairs(rebuild, built, inputs, tmp_path):
    (tmp_path / "list.csv").write_text(f"path,licence,credit\n{inputs.people}/p0.png,CC BY 4.0,A. Archive\n")
    assert rebuild(people=tmp_path / "list.csv").calls == 0
    provenances = {(row["person_origin"], row["person_licence"], row["person_credit"]) for row in read_all_rows(built)}
    assert ("p0.png", "CC BY 4.0", "A. Archive") in provenances
    assert ("p1.png", None, None) in provenances
    assert len(provenances) == 4


def test_each_invalid_input_is_skipped_with_its_code_and_reason_and_none_is_modified(rebuild, inputs, people, tmp_path):
    scenes = shutil.copytree(inputs.scenes, tmp_path / "scenes")
    photo = inputs.people_images[0][0]
    (people / "empty.jpg").touch()
    (people / "notes.txt").write_text("not an image")
    (people / "cut.jpg").write_bytes(BUS.read_bytes()[:9000])
    (people / "gone.jpg").symlink_to("nowhere")
    (people / "._p0.png").write_bytes(b"\0\5\x16\7")
    (people / ".DS_Store").write_bytes(b"Bud1")
    shutil.copy(ZIDANE, people / "bust.jpg")
    Image.fromarray(photo).resize((400, 300)).save(people / "copy.jpg", quality=70)
    Image.fromarray(photo).resize((200, 150)).save(people / "small.png")
    Image.fromarray(to_uint8(blur_image(make_person_photo(8)[0], 3))).save(people / "blurred.png")
    Image.fromarray(draw_street(40)).save(people / "nobody.png")
    Image.fromarray(paste_person(draw_street(41), get_sample_people()[0], tall=0.2, feet=0.6)[0]).save(
        people / "far.png"
    )
    Image.fromarray(make_person_photo(9)[0]).save(scenes / "busy.png")
    Image.new("RGB", (500, 400), "grey").save(scenes / "blank.png")
    Image.fromarray((np.indices((400, 500))[0] // 100 % 2 * 200).astype(np.uint8)).save(scenes / "wall.png")
    shutil.copy(CAT, scenes / "cat.png")
    before = read_tree(people)

    result = rebuild(people=people, scenes=scenes)
    skipped = {skip.input: skip for skip in result.skipped}
    expected = {
        "empty.jpg": (SkipCode.INVALID_IMAGE, "empty"),
        "notes.txt": (SkipCode.INVALID_IMAGE, "not an image"),
        "cut.jpg": (SkipCode.INVALID_IMAGE, "truncated"),
        "gone.jpg": (SkipCode.UNREADABLE, "no such file"),
        "bust.jpg": (SkipCode.UPPER_BODY, "head and shoulders"),
        "copy.jpg": (SkipCode.DUPLICATE, "duplicate of p0.png"),
        "small.png": (SkipCode.TOO_SMALL, "too small"),
        "blurred.png": (SkipCode.BLURRED, "blurred"),
        "nobody.png": (SkipCode.NO_PERSON, "no person"),
        "far.png": (SkipCode.NO_PERSON, "distant"),
        "busy.png": (SkipCode.PERSON_IN_SCENE, "foreground person"),
        "blank.png": (SkipCode.PLAIN_SCENE, "blurred"),
        "cat.png": (SkipCode.CLOSE_UP, "close-up"),
        "wall.png": (SkipCode.PLAIN_SCENE, "plain"),
    }
    assert {name: skip.code for name, skip in skipped.items()} == {name: code for name, (code, _) in expected.items()}
    for name, (_, expected_text) in expected.items():
        assert expected_text in skipped[name].reason
    assert result.calls == 0
    assert read_tree(people) == before


def test_a_group_is_one_source_and_a_distant_bystander_stays_in_the_background(options, tmp_path):
    photo = paste_person(draw_street(50, (640, 480)), get_sample_people()[0], across=0.92, tall=0.2, feet=0.62)[0]
    photo = paste_person(
        paste_person(photo, get_sample_people()[0], across=0.2)[0], get_sample_people()[1], across=0.45
    )[0]
    Image.fromarray(photo).save(tmp_path / "group.png")
    inshuman.build(**options | {"people": tmp_path / "group.png", "generator": "cutout"})
    rows = {row["path"]: row for row in read_all_rows(options["store"])}
    assert [len(rows[path]["person_boxes"]) for path in ("forward", "reverse")] == [2, 2]
    assert rows["forward"]["status"] == "accepted"
    assert np.array_equal(np.array(rows["reverse"]["background"])[:, 540:], photo[:, 540:])


def test_a_gate_that_crashes_leaves_its_pairs_pending_until_the_next_run(options, monkeypatch):
    options |= {"generator": "cutout", "people": options["people"] / "p0.png"}
    with monkeypatch.context() as patch:
        patch.setattr("inshuman.tasks.gates.background_match.open_mask", lambda *_: 1 / 0)
        first = inshuman.build(**options)
    assert first.accepted == {"forward": 0, "reverse": 1, "real": 0}
    assert first.pending == 1
    assert first.rejected == 0
    second = inshuman.build(**options)
    assert second.accepted == {"forward": 1, "reverse": 1, "real": 0}
    assert second.pending == 0
    assert second.calls == 0


def test_scenes_per_person_gives_each_person_different_scenes(rebuild, built):
    assert rebuild(scenes_per_person=2).calls == 4
    assert len({(row["person_origin"], row["scene_origin"]) for row in read_all_rows(built)}) == 8


def test_demo_accepts_a_forward_pair_and_scores_its_reverse_twin(tmp_path):
    result = inshuman.demo(store=tmp_path / "demo")
    assert result.accepted["forward"] >= 1
    assert {row["path"] for row in read_all_rows(result.store)} == {"forward", "reverse"}
    assert result.spent_usd == 0
    assert Image.open(result.contact_sheet).width > 600
