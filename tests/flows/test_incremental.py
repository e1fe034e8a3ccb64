"""A build examines only what has changed since the last one, and misses no change."""

import shutil
import unicodedata

import pytest
from support.stores import list_failed_gates, read_all_rows

import inshuman
from inshuman.tasks.publish.version_builder import VersionBuilder


@pytest.fixture
def build(built, options, inputs, tmp_path, monkeypatch):
    """Builds a list with `cells` for p0.png. `build.examined_ids` are the people photos whose pairs it compared."""
    get_recorded_fields = VersionBuilder.get_recorded_fields

    def record_call(builder, call, path):
        run_build.examined_ids.add(call.job.person)
        return get_recorded_fields(builder, call, path)

    def run_build(cells=None, **changes):
        run_build.examined_ids = set()
        cells = cells or {}
        rows = [["path", *cells], [f"{inputs.people}/p0.png", *cells.values()]]
        (tmp_path / "people.csv").write_text("".join(",".join(row) + "\n" for row in rows))
        changes = {"store": built, "people": tmp_path / "people.csv", "generator": "cutout"} | changes
        return inshuman.build(**options | changes)

    monkeypatch.setattr(VersionBuilder, "get_recorded_fields", record_call)
    run_build()
    return run_build


def list_values(store, column):
    return [row[column] for row in read_all_rows(store) if row["person_origin"] == "p0.png"]


def test_only_the_pairs_of_a_changed_photo_are_examined(build, built):
    assert (build().version, build.examined_ids) == ("v1", set())
    assert (build({"credit": "Ann"}).version, len(build.examined_ids)) == ("v2", 1)
    assert list_values(built, "person_credit") == ["Ann", "Ann"]
    build()
    assert (build().version, build.examined_ids) == ("v2", set())
    build(prompts={"training": ["Another prompt."]})
    assert list_values(built, "prompt") == ["Another prompt."] * 2


def test_a_restriction_follows_the_settings_although_no_record_changes(build, built, inputs):
    def count_restricted_pairs():
        return sum("licence" in list_failed_gates(row) for row in read_all_rows(built))

    build({"licence": "CC BY-ND 4.0"}, screening={"allow_no_derivatives": True})
    build()
    assert count_restricted_pairs() == 0
    build(people=inputs.people, screening={"allow_no_derivatives": False})
    assert count_restricted_pairs() == 2
    build(people=inputs.people, screening={"allow_no_derivatives": True})
    assert count_restricted_pairs() == 0


def test_a_store_that_is_rolled_back_under_its_cache_is_examined_again(build, built, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("inshuman.flows.build.publish_build", lambda *_: 1 / 0)
        build({"credit": "Ann"})
    backup = shutil.copytree(built, tmp_path / "backup", ignore=shutil.ignore_patterns("cache"))
    build()
    build()
    (built / "cache").rename(backup / "cache")
    shutil.rmtree(built)
    backup.rename(built)
    assert list_values(built, "person_credit") == [None, None]
    build()
    assert list_values(built, "person_credit") == ["Ann", "Ann"]


def test_a_stored_photo_that_is_now_skipped_is_no_new_input(build, inputs, tmp_path):
    copy = shutil.copy(inputs.people / "p1.png", tmp_path / "copy.png")
    people = tmp_path / "renamed.csv"
    people.write_text(f"path,consent\n{inputs.people}/p0.png,no\n{inputs.people}/p2.png,yes\n{copy},yes\n")
    result = build(people=people)
    assert ([skip.code for skip in result.skipped], result.fruitless) == (["consent"], None)
    copy.unlink()
    result = build(people=people)
    assert (len(result.skipped), result.fruitless) == (2, None)
    people.write_text(f"{people.read_text()}never.png,yes\n")
    assert "(1 skipped)" in build(people=people).fruitless


@pytest.mark.parametrize(("listed_form", "typed_form"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_a_person_id_is_found_in_either_normal_form(build, built, listed_form, typed_form):
    build({"person_id": unicodedata.normalize(listed_form, "Zoë")})
    typed_id = unicodedata.normalize(typed_form, "Zoë")
    assert [entry.input for entry in inshuman.explain(typed_id, store=built).inputs] == ["p0.png"]
    assert inshuman.exclude(person=typed_id, store=built).newly_excluded == 2
    assert inshuman.forget(typed_id, store=built).photos == ["p0.png"]


def test_a_new_copy_of_a_known_input_is_a_duplicate_and_can_withdraw_its_consent(build, inputs, tmp_path):
    copy = shutil.copy(inputs.people / "p0.png", tmp_path / "copy.png")
    people = tmp_path / "copies.csv"
    rows = f"path,consent\n{inputs.people}/p0.png,\n{inputs.people}/p1.png,\n{copy},"
    people.write_text(rows)
    for _ in range(2):
        result = build(people=people)
        assert (result.people, [skip.code for skip in result.skipped], result.version) == (2, ["duplicate"], "v1")
    people.write_text(f"{rows}no")
    result = build(people=people)
    assert (result.people, [skip.code for skip in result.skipped]) == (1, ["consent", "consent"])
