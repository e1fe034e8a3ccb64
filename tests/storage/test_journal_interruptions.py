"""Kills, failed uploads and concurrent readers never look like a loss of records."""

import itertools
import random
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

import inshuman
from inshuman.schemas.decisions import Decision
from inshuman.schemas.records import Call, Job, SkipRecord
from inshuman.storage.backends.local import LocalBackend
from inshuman.storage.decisions import DecisionLog
from inshuman.storage.records import Records
from inshuman.storage.store import Store
from inshuman.tasks.forget.removals import open_write_transaction


class SimulatedKill(BaseException):
    pass


@pytest.fixture(autouse=True)
def skip_fsync(monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)


def intercept_writes(patch, hook):
    """Call `hook()` before and after each write and deletion."""
    for name in ("commit_file", "delete"):

        def call_with_hook(*arguments, original=getattr(LocalBackend, name)):  # noqa: B008
            hook()
            original(*arguments)
            hook()

        patch.setattr(LocalBackend, name, call_with_hook)


def make_decision(pair_id):
    time = "2026-01-01T00:00:00Z"
    fields = {"action": "a", "pixels": "p", "composite": "c", "verdict": "rejected", "curator": "curator"}
    return Decision(pair_id=pair_id, at=time, recorded=time, **fields)


def append_concurrently(store, keys, acknowledged_keys):
    with open_write_transaction(store) as records:

        def append(key):
            with suppress(OSError):
                records.skips.write(SkipRecord(input=key))
                DecisionLog(store).append([make_decision(key)])
                acknowledged_keys.add(key)

        with ThreadPoolExecutor(3) as pool:
            list(pool.map(append, keys))


@pytest.fixture
def frequent_compaction(monkeypatch):
    monkeypatch.setattr("inshuman.storage.journal.MAX_FILES", 3)
    monkeypatch.setattr("inshuman.storage.decisions.MAX_FILES", 3)


@pytest.mark.parametrize("seed", range(8))
def test_random_kills_and_failed_uploads_keep_every_acknowledged_record(tmp_path, frequent_compaction, seed):
    generator = random.Random(seed)
    acknowledged_keys = set()
    with Store(tmp_path).lock_for_writing():
        pass
    for run_index in range(12):
        kill_step = generator.randrange(60)
        failure_step = generator.randrange(40)
        steps = itertools.count()

        def inject_fault(kill_step=kill_step, failure_step=failure_step, steps=steps):
            step = next(steps)
            if step >= kill_step:
                raise SimulatedKill
            if step == failure_step:
                raise OSError("injected upload failure")

        with pytest.MonkeyPatch.context() as patch, suppress(SimulatedKill, OSError):
            intercept_writes(patch, inject_fault)
            append_concurrently(Store(tmp_path), [f"{run_index}-{index}" for index in range(4)], acknowledged_keys)
        records = Records(Store(tmp_path))
        assert acknowledged_keys <= {skip.input for skip in records.skips.list_all()}
        assert acknowledged_keys <= {decision.pair_id for decision in records.decisions.entries}


def test_the_records_open_at_every_step_of_forget(tmp_path, monkeypatch):
    store = shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "store")
    pair_id = Records(Store(store)).calls.list_all()[0].job.get_pair_id("forward")
    DecisionLog(Store(store)).append([make_decision(pair_id), make_decision("another")])
    call_counts = []
    lock = threading.Lock()

    def open_records():
        with lock:
            call_counts.append(len(Records(Store(store)).calls.list_all()))

    intercept_writes(monkeypatch, open_records)
    inshuman.forget("person0", confirm=True, store=store)
    assert set(call_counts) == {3}


def test_a_reader_concurrent_with_a_writer_finds_no_problem(tmp_path, frequent_compaction):
    with Store(tmp_path).lock_for_writing():
        pass

    def write_records():
        for run_index in range(15):
            append_concurrently(Store(tmp_path), [f"{run_index}-{index}" for index in range(4)], set())

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(write_records)
        while not writer.done():
            assert inshuman.verify(store=tmp_path).problems == []
    writer.result()


def test_an_append_takes_two_writes(tmp_path, monkeypatch):
    with open_write_transaction(Store(tmp_path)) as records:
        records.skips.write(SkipRecord(input="first"))
        events = []
        intercept_writes(monkeypatch, lambda: events.append(None))
        records.skips.write(SkipRecord(input="second"))
    assert len(events) // 2 == 2


def make_call(call_id, usd):
    job = Job(person="person", scene="scene", generator="gemini", model=None, seed=0, attempt=1)
    return Call(id=call_id, job=job, frame=(1, 1), sent="2026-01-01T00:00:00Z", usd=usd, purpose="evaluation")


def test_the_head_has_the_total_cost_after_replacing_reopening_and_compacting(tmp_path):
    with open_write_transaction(Store(tmp_path)) as records:
        records.calls.write(make_call("first", 99.9), make_call("second", 0.25))
        records.calls.write(make_call("first", 0.5))
        assert records.calls.head.summary == 0.75
    with open_write_transaction(Store(tmp_path)) as records:
        records.calls.write(make_call("third", 1))
        assert records.calls.head.summary == 1.75
        assert records.calls.head.ranges == [(1, 3)]
        records.calls.retain(lambda call: call.id != "second")
    assert Records(Store(tmp_path)).calls.head.summary == 1.5


def test_an_append_reads_the_cost_of_no_other_call(tmp_path, monkeypatch):
    read_ids = set()

    def record_access(call, name):
        if name == "usd":
            read_ids.add(call.id)
        return object.__getattribute__(call, name)

    with open_write_transaction(Store(tmp_path)) as records:
        records.calls.write(*(make_call(str(index), 0.25) for index in range(10)))
        monkeypatch.setattr(Call, "__getattribute__", record_access)
        records.calls.write(make_call("appended", 0.25))
        assert read_ids == {"appended"}
