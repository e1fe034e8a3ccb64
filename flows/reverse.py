"""The reverse path: erase the people from each real photo, which gives the background of its reverse pairs."""

from typing import Any

from prefect import flow

from ..schemas.config import load_settings
from ..schemas.errors import InshumanError
from ..schemas.results import BuildResult
from ..storage.records import COMPOSITES_DIRECTORY
from ..storage.store import DEFAULT_STORE, Store
from ..tasks.erase.stage import STAGE
from ..tasks.execution.stored_settings import StoredSettings
from ..tasks.pairs.current_calls import list_stale_composites
from ..tasks.publish.stage import summarize_version
from ..tasks.publish.version_builder import VersionBuilder
from . import stage_tasks
from .artifacts import ProgressArtifact
from .orchestration import call_task, map_task, split_batches
from .planning import caption_photos
from .session import Build, open_session
from .steps import finish_result, get_usd_per_call, score_composites
from .supervision import supervise

SPARE_PHOTO_FACTOR = 2
"""A build erases photos until this many times the calls that it can make have passed, since some calls will fail."""


@flow(name="inshuman-reverse", persist_result=False)
@supervise
def reverse(
    store: str = DEFAULT_STORE, config: str | None = None, settings: dict[str, Any] | None = None
) -> BuildResult:
    """Make the reverse pairs of the composites that the store holds. No generator is called."""
    opened_store = Store(store)
    if not opened_store.list_files(COMPOSITES_DIRECTORY):
        raise InshumanError(f"{opened_store} holds no composites to use as sources. Run the forward path first.")
    stored_settings = StoredSettings(opened_store)
    merged = stored_settings.merge(load_settings(config, **settings or {}))
    with open_session(opened_store, stored_settings, merged, dry_run=False) as session:
        context, ledger, judge, _ = session
        stored_settings.save(merged)
        caption_photos(context)
        builder = VersionBuilder(["reverse"], ledger, context)
        calls = list_stale_composites(builder, context)
        map_task(stage_tasks.erase, STAGE, sorted({call.job.person for call in calls}), context)
        score_composites(calls, builder, session)
        version = call_task(stage_tasks.publish, builder, None, ledger, context)
        result = summarize_version(version, builder, ledger, context)
        return finish_result(result, judge and judge.stop_error, session)


@flow(name="inshuman-reverse", flow_run_name="reverse", validate_parameters=False, persist_result=False)
def reverse_path(state: Build) -> None:
    """Erase the photos of the pending jobs, in their order. A build that will stop early does not erase them all."""
    context, ledger, *_ = state.session
    overridden_ids = {photo.id for photo in state.plan.people if photo.overrides_key}  # the gates stage erases them
    pending_ids = dict.fromkeys(job.person for job in state.queue.list_pending_jobs())
    photo_ids = [photo_id for photo_id in pending_ids if photo_id not in overridden_ids]
    affordable_calls = ledger.count_affordable_calls(get_usd_per_call(state))
    target_count = int(min(SPARE_PHOTO_FACTOR * min(state.policy.remaining_calls, affordable_calls), len(photo_ids)))
    if not target_count:
        return
    context.executor.start_stage(STAGE, target_count)
    progress = ProgressArtifact("inshuman-erase-progress", "Photos erased", target_count)
    erasure_passed = state.queue.erasure_passed
    passed_count = 0
    for label, batch in split_batches(photo_ids, min(context.executor.task_size, target_count)):
        if passed_count >= target_count:
            break
        extra_count = len(erasure_passed) + len(batch) - max(target_count, len(erasure_passed))
        context.executor.start_stage(STAGE, max(extra_count, 0))
        for photo_id, result in call_task(stage_tasks.erase, batch, context, detail=label):
            erasure_passed[photo_id] = result.status == "pass"
        passed_count += sum(erasure_passed[photo_id] for photo_id in batch)
        progress.update(len(erasure_passed))
