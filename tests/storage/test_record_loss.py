"""A lost record is detected, and stops spending and deleting."""

import shutil
from pathlib import Path

import pytest
from support.stores import read_all_rows, read_tree

import inshuman
from inshuman.schemas.decisions import Decision
from inshuman.schemas.errors import InshumanError, PartialResultError, UsageError
from inshuman.schemas.records import Batch, Removal, SkipRecord
from inshuman.storage.decisions import DecisionLog
from inshuman.storage.journal import Journal
from inshuman.storage.records import Records
from inshuman.storage.store import Store
from inshuman.tasks.forget.removals import RemovalIndex, open_write_transaction

FAULTS = {
    "missing": Path.unlink,
    "emptied": lambda file: file.write_bytes(b""),
    "truncated": lambda file: file.write_bytes(file.read_bytes().splitlines(keepends=True)[0]),
    "altered": lambda file: file.write_bytes(file.read_bytes().replace(b"value", b"other")),
}


def list_problem_files(store):
    try:
        inshuman.verify(store=store)
    except PartialResultError as error:
        return [problem.file for problem in error.result.problems]
    return []


def make_decision(pair_id):
    time = "2026-01-01T00:00:00Z"
    fields = {"action": "a", "pixels": "p", "composite": "c", "verdict": "rejected", "curator": "value"}
    return Decision(pair_id=pair_id, at=time, recorded=time, **fields)


def write_three_segments(location, name):
    store = Store(location)
    with store.lock_for_writing():
        journal = Journal(store, name, SkipRecord, lambda skip: skip.input)
        for index in range(3):
            journal.write(SkipRecord(input=f"value{index}a"), SkipRecord(input=f"value{index}b"))


@pytest.fixture
def legacy_store(tmp_path):
    return shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "legacy")


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("number", [1, 2, 3])
@pytest.mark.parametrize("name", ["skips", "settings"])
def test_verify_names_a_lost_segment_in_a_store_with_no_version(tmp_path, name, number, fault):
    write_three_segments(tmp_path, name)
    file = f"records/{name}/{number:010}.jsonl"
    FAULTS[fault](tmp_path / file)
    assert list_problem_files(tmp_path) == [file]


@pytest.mark.parametrize("fault", ["missing", "emptied"])
def test_verify_names_a_lost_head(tmp_path, fault):
    write_three_segments(tmp_path, "skips")
    FAULTS[fault](tmp_path / "heads/skips.json")
    assert list_problem_files(tmp_path) == ["heads/skips.json"]


def test_a_missing_last_segment_is_detected_on_every_backend(location):
    write_three_segments(location, "skips")
    store = Store(location)
    with store.lock_for_writing():
        store.delete("records/skips/0000000003.jsonl")
    assert list_problem_files(location) == ["records/skips/0000000003.jsonl"]


def test_the_loss_of_any_segment_of_a_built_store_is_detected(built):
    for file in sorted(built.glob("records/*/*.jsonl")):
        data = file.read_bytes()
        file.unlink()
        assert file.relative_to(built).as_posix() in list_problem_files(built)
        file.write_bytes(data)


@pytest.mark.parametrize("directories", [["records/calls"], ["records/photos"], ["records"], ["records", "heads"]])
def test_a_store_that_lost_a_directory_is_not_written_to(built, directories):
    for directory in directories:
        shutil.rmtree(built / directory, ignore_errors=True)
    with pytest.raises(InshumanError, match=r"records/(calls|photos).*backup"):
        inshuman.publish(store=built)


def test_records_restored_from_an_older_backup_are_detected(tmp_path):
    store = tmp_path / "store"
    write_three_segments(store, "skips")
    shutil.copytree(store / "records", tmp_path / "backup")
    with open_write_transaction(Store(store)) as records:
        records.skips.retain(lambda _: True)
    shutil.rmtree(store / "records")
    shutil.copytree(tmp_path / "backup", store / "records")
    assert list_problem_files(store) == ["records/skips/0000000004.jsonl"]


@pytest.mark.parametrize("fault", FAULTS)
def test_verify_names_a_lost_decision_file(tmp_path, fault):
    write_three_segments(tmp_path, "skips")
    DecisionLog(Store(tmp_path)).append([make_decision("first"), make_decision("second")])
    (file,) = tmp_path.glob("decisions/*")
    FAULTS[fault](file)
    assert list_problem_files(tmp_path) == [f"decisions/{file.name}"]


def test_lost_calls_stop_spending_until_the_loss_is_accepted(gemini, inputs, store, tmp_path):
    gemini.build(people=inputs.people / "p0.png")
    for file in store.glob("records/calls/*"):
        file.write_bytes(b"")
    with pytest.raises(InshumanError, match=r"records/calls/0000000001\.jsonl"):
        gemini.build()
    with pytest.raises(InshumanError, match=r"records/calls/0000000001\.jsonl"):
        options = {name: value for name, value in gemini.options.items() if name not in ("people", "scenes")}
        inshuman.insert(inputs.people / "p1.png", inputs.scenes / "s0.png", tmp_path / "out.png", **options)
    assert len(gemini.bills) == 1

    inshuman.accept_loss(store=store, spent_usd=0, confirm=True)
    result = gemini.build(people=inputs.people / "p0.png")
    assert result.store_spent_usd == pytest.approx(gemini.billed)
    assert list_problem_files(store) == []


@pytest.mark.parametrize("confirm", [False, True])
def test_forget_deletes_nothing_after_photo_records_are_lost(built, confirm):
    next(built.glob("records/photos/*")).write_bytes(b"")
    expected = read_tree(built / "records")
    with pytest.raises(InshumanError, match="records/photos/"):
        inshuman.forget("p0.png", confirm=confirm, store=built)
    assert read_tree(built / "records") == expected


def test_versions_stay_readable_after_calls_are_lost(built):
    shutil.rmtree(built / "records/calls")
    assert len(read_all_rows(built)) == 8


def test_a_lost_removal_stops_reading_and_is_restored_from_its_head(legacy_store):
    inshuman.forget("person0", confirm=True, store=legacy_store)
    expected = Records(Store(legacy_store)).removals.list_all()
    shutil.rmtree(legacy_store / "records/removals")
    with pytest.raises(InshumanError, match="records/removals/"):
        read_all_rows(legacy_store)
    inshuman.accept_loss(store=legacy_store, confirm=True)
    assert Records(Store(legacy_store)).removals.list_all() == expected


@pytest.mark.parametrize("fault", ["missing", "emptied"])
@pytest.mark.parametrize(
    ("name", "number"),
    [*(("calls", n) for n in range(1, 7)), *((name, n) for name in ("photos", "matches") for n in (1, 2, 3))],
)
def test_a_loss_is_detected_in_a_store_without_heads(legacy_store, name, number, fault):
    if (name, number) == ("calls", 1):
        shutil.rmtree(legacy_store / "records/removals")  # after a removal, the first segment may be a compaction
    FAULTS[fault](legacy_store / f"records/{name}/{number:010}.jsonl")
    assert list_problem_files(legacy_store)[0].startswith(f"records/{name}")


def test_spent_usd_reveals_calls_that_left_no_file(legacy_store):
    shutil.rmtree(legacy_store / "records/calls")
    shutil.rmtree(legacy_store / "records/composites")
    assert list_problem_files(legacy_store) == ["records/calls"]


def test_reading_leaves_a_store_without_heads_unchanged(legacy_store):
    expected = read_tree(legacy_store)
    inshuman.verify(store=legacy_store)
    assert read_tree(legacy_store) == expected


def test_the_first_writer_protects_the_segments_of_an_earlier_release(legacy_store):
    inshuman.publish(store=legacy_store)
    file = legacy_store / "records/calls/0000000006.jsonl"
    file.write_bytes(file.read_bytes().replace(b"0.125", b"0.001"))
    assert list_problem_files(legacy_store) == ["records/calls/0000000006.jsonl"]


def test_a_failed_append_of_an_earlier_release_is_no_loss(legacy_store):
    (legacy_store / "records/calls/0000000006.jsonl").rename(legacy_store / "records/calls/0000000008.jsonl")
    assert list_problem_files(legacy_store) == []


def test_appends_and_compaction_by_an_earlier_release_are_no_loss(tmp_path):
    with open_write_transaction(Store(tmp_path)) as records:
        records.batches.write(Batch(label="new", generator="gemini", model=None))
    line = Batch(label="legacy", generator="gemini", model=None).model_dump_json() + "\n"
    for number in range(2, 202):
        (tmp_path / f"records/batches/{number:010}.jsonl").write_text(line)
    batches = Records(Store(tmp_path)).batches.list_all()
    assert [batch.label for batch in batches] == ["new", "legacy"]
    directory = tmp_path / "records/batches"
    shutil.rmtree(directory)
    directory.mkdir()
    (directory / "0000000202.jsonl").write_text("".join(f"{batch.model_dump_json()}\n" for batch in batches))
    assert Records(Store(tmp_path)).batches.list_all() == batches


def test_an_earlier_release_can_parse_a_checksummed_segment(tmp_path):
    removal = Removal(id="0", person_ids=[], photos=[], fingerprints=[], finished=True)
    with open_write_transaction(Store(tmp_path)) as records:
        records.removals.write(removal)
    assert Removal.model_validate_json((tmp_path / "records/removals/0000000001.jsonl").read_bytes()) == removal


@pytest.mark.parametrize(("spent_usd", "expected_usd"), [(0, 0.375), (2, 2), (1234.5, 1234.5)])
def test_accepting_lost_calls_books_the_highest_known_total(legacy_store, spent_usd, expected_usd):
    shutil.rmtree(legacy_store / "records/calls")
    inshuman.accept_loss(store=legacy_store, spent_usd=spent_usd, forgotten=[], confirm=True)
    assert sum(call.usd for call in Records(Store(legacy_store)).calls.list_all()) == pytest.approx(expected_usd)


def test_accepting_lost_calls_requires_the_billed_total(legacy_store):
    shutil.rmtree(legacy_store / "records/calls")
    with pytest.raises(UsageError, match="--spent-usd"):
        inshuman.accept_loss(store=legacy_store, forgotten=[], confirm=True)


def test_accepting_withdraws_only_what_forget_could_no_longer_find(legacy_store):
    for number in (5, 6):
        (legacy_store / f"records/calls/{number:010}.jsonl").unlink()
    expected = read_tree(legacy_store)
    inshuman.accept_loss(store=legacy_store, spent_usd=0, forgotten=[])
    assert read_tree(legacy_store) == expected
    inshuman.accept_loss(store=legacy_store, spent_usd=0, forgotten=[], confirm=True)
    assert len(read_all_rows(legacy_store)) == 2
    assert len(list(legacy_store.glob("records/composites/*"))) == 2


def test_accepting_restores_a_lost_settlement_from_its_composite(legacy_store):
    (legacy_store / "records/calls/0000000006.jsonl").unlink()
    inshuman.accept_loss(store=legacy_store, spent_usd=0, forgotten=[], confirm=True)
    assert [call.outcome for call in Records(Store(legacy_store)).calls.list_all()[:3]] == ["composite"] * 3


def test_accepting_lost_removals_without_a_copy_requires_the_forgotten_ids(legacy_store):
    (legacy_store / "records/removals/0000000001.jsonl").write_bytes(b"")
    with pytest.raises(UsageError, match="--forgotten"):
        inshuman.accept_loss(store=legacy_store, confirm=True)
    inshuman.accept_loss(store=legacy_store, forgotten=["gone"], confirm=True)
    assert RemovalIndex(Records(Store(legacy_store)).removals.list_all()).has_person("gone")


@pytest.mark.parametrize("file_pattern", ["records/settings/*2.jsonl", "heads/settings.json", "decisions/*"])
def test_verify_passes_after_a_loss_is_accepted(tmp_path, file_pattern):
    write_three_segments(tmp_path, "settings")
    DecisionLog(Store(tmp_path)).append([make_decision("first")])
    next(tmp_path.glob(file_pattern)).unlink()
    inshuman.accept_loss(store=tmp_path, forgotten=[], confirm=True)
    assert list_problem_files(tmp_path) == []


def test_pairs_return_from_their_composites_after_lost_photos_are_accepted(built, options):
    shutil.rmtree(built / "records/photos")
    inshuman.accept_loss(store=built, confirm=True)
    assert read_all_rows(built) == []
    result = inshuman.build(**options | {"store": built, "generator": "cutout"})
    assert result.calls == 0
    assert len(read_all_rows(built)) == 8
