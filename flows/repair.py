"""`inshuman repair`: restores damaged files from their replicas, and derives lost images from the records again."""

from typing import Any

from prefect import flow

from ..schemas.config import load_settings
from ..schemas.errors import PartialResultError, UsageError
from ..schemas.maintenance import RepairResult
from ..schemas.pairs import COMPOSITE_PATHS
from ..schemas.results import FileProblem
from ..schemas.settings import Settings
from ..schemas.text import format_count
from ..storage.photo_files import get_photo_path
from ..storage.records import Records, get_composite_path
from ..storage.store import MARKER_FILE, Store
from ..storage.verification import check_store
from ..tasks.execution.stored_settings import StoredSettings
from ..tasks.pairs.stage import STAGE
from ..tasks.publish.version_builder import VersionBuilder
from ..tasks.repair import find_incomplete_pairs, read_parent, restore_files
from . import stage_tasks
from .orchestration import call_task, get_caller, map_task
from .session import open_session


@flow(name="inshuman-repair", persist_result=False)
def repair(location: str, settings: dict[str, Any]) -> RepairResult:
    """Repair what `verify` reports. No paid call is made. `PartialResultError.result` lists what remains."""
    stated = load_settings(**settings)
    store = Store(location)
    if not store.exists(MARKER_FILE):
        raise UsageError(f"{store} is not a store.")
    progress = get_caller().progress
    with store.lock_for_writing():
        problems = check_store(store, None, progress).problems
        if not problems:
            return RepairResult(repaired=[], problems=[])
        Records(store)  # raises if a journal is incomplete, which only a backup or `accept-loss` resolves
        restore_files(store, problems)
        needs_scoring = bool(find_incomplete_pairs(store)) or not read_parent(store)[1]
    result = _rescore_pairs(store, stated, problems) if needs_scoring else RepairResult(repaired=[], problems=[])
    result.problems = check_store(store, None, progress).problems
    result.repaired = [problem for problem in problems if problem.file not in {left.file for left in result.problems}]
    if result.problems:
        raise PartialResultError(
            f"{store} still has {format_count(len(result.problems), 'problem')}. Restore the files from a backup; "
            "without one, `inshuman gc VERSION` expires an earlier version, and a build stores a deleted photo again.",
            result,
        )
    return result


def _rescore_pairs(store: Store, stated: Settings, problems: list[FileProblem]) -> RepairResult:
    """With the models that made it, a pair gets the same images again, which restores every version that has it."""
    stored_settings = StoredSettings(store)
    damaged_files = {problem.file for problem in problems}
    with open_session(store, stored_settings, stored_settings.merge(stated), dry_run=False, is_free=True) as session:
        context, ledger, *_ = session
        records = context.records
        parent, is_readable = read_parent(store)
        incomplete_ids = find_incomplete_pairs(store)
        calls = [
            call
            for call in records.calls.list_all()
            if call.outcome == "composite" and records.get_call_inputs(call)
            if not incomplete_ids.isdisjoint(map(call.job.get_pair_id, COMPOSITE_PATHS))
            or (not is_readable and call.purpose == "dataset")
            if get_composite_path(call) not in damaged_files
            if damaged_files.isdisjoint(map(get_photo_path, (call.job.person, call.job.scene)))
        ]
        real_pairs = [
            record
            for record in records.real_pairs.list_all()
            if (record.pair_id in incomplete_ids or not is_readable) and records.get_real_inputs(record)
            if damaged_files.isdisjoint(map(get_photo_path, record.photo_ids | record.image_ids))
        ]
        builder = VersionBuilder(COMPOSITE_PATHS, ledger, context, parent)
        scored = map_task(stage_tasks.gates, STAGE, calls, builder, context)
        scored.append(map_task(stage_tasks.real_gates, STAGE, real_pairs, builder, context))
        builder.unpublished.save()
        result = RepairResult(repaired=[], problems=[], rescored_pairs=sum(map(len, scored)))
        if not is_readable or find_incomplete_pairs(store, parent.pairs) - find_incomplete_pairs(store, builder.pairs):
            manifest = call_task(stage_tasks.publish, builder, None, ledger, context).manifest
            result.version = manifest and manifest.version
    return result
