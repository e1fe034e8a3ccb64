"""The real path, from clips."""

import shutil

import numpy as np
import pytest
from PIL import Image
from support.clips import draw_frame, write_clip
from support.photos import draw_street
from support.server import LocalServer
from support.stores import list_failed_gates, read_all_rows
from support.tiny_editors import write_tiny_klein

import inshuman
from inshuman.schemas.errors import InshumanError, NoUsableInputError, UsageError
from inshuman.storage.records import Records
from inshuman.storage.store import Store
from inshuman.tasks.gates.base import GateMeasurement
from inshuman.tasks.real import gates as real_gates
from inshuman.tasks.track import selection
from inshuman.tasks.track import stage as track_stage


@pytest.fixture
def built_options(walk, tmp_path):
    return walk.options | {"store": shutil.copytree(walk.store, tmp_path / "built")}


def read_pair_images(store):
    return {row["pair_id"]: row["image_sha256"] for row in read_all_rows(store)}


def write_clip_list(directory, *rows):
    (directory / "clips.csv").write_text("\n".join(["video,person_id,licence,consent", *rows]))
    return directory / "clips.csv"


def test_clip_gives_real_targets_true_backgrounds_and_plain_sources(walk):
    assert (walk.result.accepted, walk.result.clips) == ({"forward": 0, "reverse": 0, "real": 2}, 1)
    for row in inshuman.open_dataset(walk.store, arrays=True):
        assert (row["path"], row["generator"], row["person_origin"], row["run"]) == ("real", "video", "walk.mkv", "v1")
        assert any(np.array_equal(row["target"], frame) for frame in walk.frames)
        is_changed = (row["target"] != walk.scene).any(2)  # the person and the shadow
        assert np.abs(row["background"].astype(int) - walk.scene)[is_changed].mean() < 2
        assert row["inpainted_fraction"] < 0.02
        assert np.ptp(row["source"][:, :10]) == 0


def test_tiny_model_trains_without_allow_cutout(built_options, tmp_path):
    options = {"model": write_tiny_klein(tmp_path / "model"), "steps": 1, "resolution": 64, "ffip": False, "samples": 0}
    assert inshuman.train(tmp_path / "out", store=built_options["store"], paths="real", **options).pairs == 2


def test_unchanged_rebuild_decodes_nothing_even_without_the_cache(walk, built_options, tmp_path, monkeypatch):
    monkeypatch.setattr("inshuman.tasks.track.decode.open_video", None)
    shutil.rmtree(built_options["store"] / "cache")
    result = inshuman.build(videos=shutil.copy(walk.clip, tmp_path / "renamed.mkv"), **built_options)
    assert (result.changed, result.clips, result.skipped) == (False, 1, [])


def test_interrupted_build_resumes_after_tracking_with_the_same_pairs(walk, walk_options, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("inshuman.tasks.real.sources.move_people", None)
        with pytest.raises(TypeError):
            inshuman.build(videos=walk.clip, **walk_options)
    monkeypatch.setattr("inshuman.tasks.track.decode.open_video", None)
    inshuman.build(videos=walk.clip, **walk_options)
    assert read_pair_images(walk_options["store"]) == read_pair_images(walk.store)


def test_target_that_fails_a_gate_is_replaced_by_another_frame(walk, walk_options, monkeypatch):
    rejected = np.array(read_all_rows(walk.store)[0]["target"])

    def apply_rules(comparison):
        yield GateMeasurement(float(not np.array_equal(comparison.photo.pixels, rejected)), "Planted.")

    monkeypatch.setattr(real_gates, "_apply_rules", apply_rules)
    monkeypatch.setattr(track_stage, "REVISION", 0)
    assert inshuman.build(videos=walk.clip, **walk_options).accepted["real"] == 2
    assert not any(np.array_equal(row["target"], rejected) for row in read_all_rows(walk_options["store"]))


def test_frames_outside_the_shortlist_are_tried_if_it_gives_no_pair(walk, walk_options, monkeypatch):
    def apply_rules(comparison):
        yield GateMeasurement(float(np.array_equal(comparison.photo.pixels, walk.frames[2])), "Planted.")

    monkeypatch.setattr(real_gates, "_apply_rules", apply_rules)
    monkeypatch.setattr(selection, "_shortlist_views", lambda views: {index: views[index] for index in (0, 3)})
    monkeypatch.setattr(track_stage, "REVISION", 0)
    assert inshuman.build(videos=walk.clip, **walk_options).accepted["real"] == 1


def test_clip_at_a_url_gives_the_same_pairs_and_is_downloaded_once(walk, walk_options):
    with LocalServer(lambda _: (200, walk.clip.read_bytes())) as server:
        for _ in range(2):
            inshuman.build(videos=f"{server.url}/walk.mkv", ingest={"allow_hosts": ["127.0.0.1"]}, **walk_options)
    assert server.paths == ["/walk.mkv"]
    assert read_pair_images(walk_options["store"]) == read_pair_images(walk.store)


def test_dry_run_runs_no_network_and_records_nothing(walk, walk_options, monkeypatch):
    monkeypatch.setattr("inshuman.models.presets.Models._get", None)
    result = inshuman.build(videos=walk.clip, dry_run=True, **walk_options)
    assert (result.clips, result.version, result.estimate.calls) == (1, None, 0)
    assert not (walk_options["store"] / "records").exists()


def test_source_moves_onto_a_scene_which_is_credited_and_can_be_forgotten(walk, walk_options, inputs):
    inshuman.build(videos=walk.clip, scenes=inputs.scenes / "s0.png", **walk_options)
    rows = read_all_rows(walk_options["store"])
    assert {row["pair_id"] for row in rows} == read_pair_images(walk.store).keys()
    assert all(row["backdrop_origin"] == "s0.png" and np.array(row["source"])[:, :10].std() > 10 for row in rows)
    assert len(inshuman.forget(inputs.scenes / "s0.png", store=walk_options["store"]).pairs) == 2


def test_unusable_clips_are_skipped_with_their_causes(walk, walk_options, tmp_path):
    directory = tmp_path / "clips"
    directory.mkdir()
    shutil.copy(walk.clip, directory / "a.mkv")
    shutil.copy(walk.clip, directory / "copy.mkv")
    (directory / "truncated.mkv").write_bytes(walk.clip.read_bytes()[:2000])
    write_clip(directory / "empty.mkv", [walk.scene] * 6)
    write_clip(directory / "still.mkv", [walk.frames[0]] * 6)
    write_clip(directory / "short.mkv", walk.frames[:2])
    write_clip(directory / "small.mkv", [walk.scene[:100, :100]] * 6)
    result = inshuman.build(videos=directory, **walk_options)
    assert {skip.input: skip.code for skip in result.skipped} == {
        "copy.mkv": "duplicate",
        "truncated.mkv": "invalid_video",
        "empty.mkv": "no_person",
        "still.mkv": "no_pose_change",
        "short.mkv": "no_pose_change",
        "small.mkv": "too_small",
    }
    assert result.accepted["real"] == 2
    with pytest.raises(NoUsableInputError, match=r"No usable clip.*still\.mkv"):
        inshuman.build(videos=directory / "still.mkv", **walk_options)


def test_two_people_in_turn_at_one_spot_are_not_paired(walk, walk_options, tmp_path):
    other_frame = draw_frame(walk.scene, 0.25, 0.22, person_index=1)[0]
    clip = write_clip(tmp_path / "turns.mkv", [walk.frames[0]] * 4 + [other_frame] * 4)
    with pytest.raises(NoUsableInputError, match="no pose change"):
        inshuman.build(videos=clip, **walk_options)


@pytest.mark.parametrize(("code", "frame_count"), [("child", 6), ("explicit", 1)])
def test_unsafe_clip_is_skipped_and_not_stored(walk, walk_options, monkeypatch, code, frame_count):
    def score_content(image):
        return {code: float(any(np.array_equal(image.pixels, frame) for frame in walk.frames[:frame_count]))}

    monkeypatch.setattr("inshuman.tasks.screen.content.get_content_scores", score_content)
    with pytest.raises(NoUsableInputError, match=code):
        inshuman.build(videos=walk.clip, **walk_options)
    assert not (walk_options["store"] / "records/images").exists()


def test_flagged_frame_counts_once_however_many_groups_it_shows(walk, walk_options, monkeypatch):
    def score_content(image):
        return {"child": float(np.array_equal(image.pixels, walk.frames[0]))}

    def list_groups(frames, *_):
        return [{index: frames[index].subjects for index in indices} for indices in ((0, 1), (0, 1), (0, 1, 2, 4))]

    monkeypatch.setattr("inshuman.tasks.screen.content.get_content_scores", score_content)
    monkeypatch.setattr(selection, "list_groups", list_groups)
    monkeypatch.setattr(track_stage, "REVISION", 0)
    assert inshuman.build(videos=walk.clip, **walk_options).accepted["real"]
    assert not any(np.array_equal(row["target"], walk.frames[0]) for row in read_all_rows(walk_options["store"]))


def test_clip_is_one_split_group_and_joins_its_person_id(walk, walk_options, tmp_path):
    Image.fromarray(draw_frame(draw_street(7), 0.5, 0, person_index=1)[0]).save(tmp_path / "anna.png")
    (tmp_path / "people.csv").write_text("path,person_id\nanna.png,anna")
    clips = write_clip_list(tmp_path, f"{walk.clip},anna,,")
    inshuman.build(videos=clips, test_fraction=1, **walk_options)
    inshuman.build(tmp_path / "people.csv", test_fraction=0, **walk_options)
    photos = Records(Store(walk_options["store"])).photos.list_all()
    assert {(photo.group, photo.side, bool(photo.clip_id)) for photo in photos} == {
        ("anna", "test", True),
        ("anna", "test", False),
    }


def test_rights_bar_a_new_clip_and_withdraw_a_recorded_one(walk, walk_options, built_options, tmp_path):
    with pytest.raises(NoUsableInputError, match="licence"):
        inshuman.build(videos=write_clip_list(tmp_path, f"{walk.clip},,CC BY-ND,"), **walk_options)
    result = inshuman.build(videos=write_clip_list(tmp_path, f"{walk.clip},,,withdrawn"), **built_options)
    assert (result.accepted["real"], [skip.code for skip in result.skipped]) == (0, ["consent"])
    assert all("consent" in list_failed_gates(row) for row in read_all_rows(built_options["store"]))


@pytest.mark.parametrize("selector", ["copy", "origin", "frame", "group"])
def test_forget_removes_the_whole_clip(walk, built_options, tmp_path, selector):
    store = built_options["store"]
    row = read_all_rows(store)[0]
    row["target"].save(tmp_path / "frame.png")
    copy = shutil.copy(walk.clip, tmp_path / "copy.mkv")
    who = {"copy": copy, "origin": "walk.mkv", "frame": tmp_path / "frame.png", "group": row["person_id"]}[selector]
    result = inshuman.forget(who, confirm=True, store=store)
    assert (result.photos, len(result.pairs)) == (["walk.mkv"], 2)
    assert read_all_rows(store) == list(store.rglob("*.png")) == []
    inshuman.verify(store=store)
    with pytest.raises(NoUsableInputError, match="forgotten"):
        inshuman.build(videos=copy, **built_options)


def test_lost_records_and_images_of_real_pairs_are_detected(built_options):
    store = built_options["store"]
    record = Records(Store(store)).real_pairs.list_all()[0]
    (store / f"records/images/{record.background_image}.png").unlink()
    with pytest.raises(InshumanError, match=f"{record.background_image}.png: missing"):
        inshuman.verify(store=store)
    shutil.rmtree(store / "records/real_pairs")
    assert len(inshuman.accept_loss(store=store, confirm=True).withdrawn_pairs) == 2


@pytest.mark.parametrize(
    ("sources", "message"),
    [({}, "Give --videos"), ({"people": "."}, "--generator"), ({"people": ".", "generator": "cutout"}, "--scenes")],
)
def test_missing_sources_are_usage_errors(tmp_path, monkeypatch, sources, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match=message):
        inshuman.build(**sources)
    assert not list(tmp_path.iterdir())
