"""Omitting a setting never re-accepts a pair or lifts a cap."""

import json
import shutil
from pathlib import Path

import pytest
from PIL import Image
from support.photos import make_person_photo

import inshuman
from inshuman import InshumanError

STRICT = {"erasure": 0.99}


@pytest.fixture
def rebuild(inputs, built):
    return lambda **settings: inshuman.build(inputs.people, inputs.scenes, store=built, generator="cutout", **settings)


def test_the_preset_is_kept(rebuild):
    assert not rebuild().changed


def test_a_threshold_is_kept_until_another_is_stated(rebuild):
    strict = rebuild(preset="lite", gates=STRICT)
    assert rebuild(preset="lite", gates={"identity": 0.4}).rejected == 4
    assert strict.flipped.model_dump() == {"accepted": 0, "rejected": 4}
    assert rebuild(gates={"erasure": 0.5}).flipped.model_dump() == {"accepted": 4, "rejected": 0}


def test_the_summary_counts_the_flipped_pairs(cli, inputs, built, tmp_path):
    (tmp_path / "strict.yaml").write_text("gates:\n  erasure: 0.99\n")
    flags = {"people": inputs.people, "scenes": inputs.scenes, "store": built, "generator": "cutout", "preset": "lite"}
    assert "0 newly accepted, 4 no longer accepted" in cli("build", config="strict.yaml", **flags).out


def test_screening_is_kept(rebuild, inputs, built, tmp_path):
    rebuild(preset="lite", screening={"min_side": 380})
    Image.fromarray(make_person_photo(6)[0][:370]).save(tmp_path / "low.png")
    with pytest.raises(InshumanError, match="380 px"):
        inshuman.build(tmp_path / "low.png", inputs.scenes, store=built, generator="cutout", preset="lite")


def test_a_local_model_is_kept_from_any_working_directory(inputs, store, paper, tmp_path, monkeypatch):
    options = {"store": store, "generator": "cutout", "preset": "lite"}
    monkeypatch.chdir(Path(paper["faces"]).parent)
    inshuman.build(
        inputs.people / "p0.png", inputs.scenes, models={"faces": f"./{Path(paper['faces']).name}"}, **options
    )
    monkeypatch.chdir(tmp_path)
    assert not inshuman.build(inputs.people / "p0.png", inputs.scenes, **options).changed


def test_a_dry_run_changes_no_stored_setting(rebuild):
    rebuild(preset="lite", gates=STRICT, dry_run=True)
    assert rebuild(preset="lite").rejected == 0


def test_the_judge_is_kept_until_it_is_set_to_none(rebuild, judge):
    judge.script = iter([{"identity": 1}])
    assert rebuild(preset="lite", judge=judge.settings, budget=1).rejected == 1
    assert rebuild(preset="lite").rejected == 1
    assert len(judge.questions) == 8
    assert rebuild(preset="lite", judge="none").flipped.accepted == 1
    assert rebuild(preset="lite").rejected == 0


def test_another_machine_must_state_the_endpoint_of_the_judge(rebuild, judge, tmp_path, monkeypatch):
    rebuild(preset="lite", judge=judge.settings, budget=1)
    monkeypatch.setenv("INSHUMAN_WORKSHOP", str(tmp_path / "other-machine"))
    with pytest.raises(InshumanError, match=r"judge\.endpoint"):
        rebuild(preset="lite")
    assert not rebuild(judge={"endpoint": judge.settings["endpoint"]}).changed


def test_another_judge_inherits_no_endpoint_or_price(rebuild, judge):
    rebuild(preset="lite", judge=judge.settings, budget=1)
    with pytest.raises(InshumanError, match="needs a price"):
        rebuild(preset="lite", judge={"model": "another"}, budget=1)


def test_caps_are_kept_until_they_are_set_to_none(gemini):
    assert gemini.build(budget=0.5, daily_budget=0.2).calls == 1
    assert gemini.build(budget=0.5).calls == 0
    assert gemini.build(budget=None, daily_budget="none").calls == 2
    with pytest.raises(InshumanError, match="without --budget"):
        gemini.build(budget="none")


def test_the_daily_budget_applies_to_insert(gemini, inputs, store, tmp_path):
    gemini.build(daily_budget=0.2)
    settings = {name: gemini.options[name] for name in ("generator", "endpoint", "budget", "preset", "store")}
    with pytest.raises(InshumanError, match="--daily-budget"):
        inshuman.insert(inputs.people / "p0.png", inputs.scenes / "s0.png", tmp_path / "out.png", seed=3, **settings)


def copy_old_store(directory, section, changes):
    """Copy the format-1 fixture, which has no settings record, and apply `changes` to its latest manifest."""
    store = shutil.copytree(Path(__file__).parents[1] / "storage/format-1", directory / "store")
    manifest = json.loads((store / "versions/v2.json").read_text())
    manifest[section] |= changes
    (store / "versions/v2.json").write_text(json.dumps(manifest))
    return store


def test_a_store_without_a_settings_record_keeps_those_of_its_latest_version(inputs, tmp_path):
    store = copy_old_store(tmp_path, "settings", {"screening": {"min_side": 999}})
    with pytest.raises(InshumanError, match="999 px"):
        inshuman.build(inputs.people, inputs.scenes, store=store, generator="cutout", dry_run=True)


@pytest.mark.parametrize(
    ("section", "changes", "expected"),
    [
        ("settings", {"judge": {"model": "seer", "price": 0}}, "judge: none"),
        ("models", {"faces": "my-faces@0123abcd"}, "models.faces"),
    ],
)
def test_a_store_without_a_settings_record_requires_the_settings_that_its_manifest_omits(
    inputs, tmp_path, section, changes, expected
):
    store = copy_old_store(tmp_path, section, changes)
    with pytest.raises(InshumanError, match=expected):
        inshuman.build(inputs.people, inputs.scenes, store=store, generator="cutout", preset="lite", dry_run=True)
