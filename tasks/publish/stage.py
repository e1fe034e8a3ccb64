"""Writes the next version, and counts what it holds."""

from collections import Counter

from ...dataset_cards.contact_sheet import write_contact_sheet
from ...dataset_cards.pair_counts import count_pairs
from ...schemas.manifest import BuildProvenance, Funnel
from ...schemas.plan import Plan
from ...schemas.results import BuildResult, Flips
from ...storage.records import Records
from ...storage.versions import Version, publish_version
from ..calls.ledger import Ledger
from ..execution.context import StageContext
from ..judge.coverage import list_unrated_criteria
from .version_builder import VersionBuilder


def run_publish(builder: VersionBuilder, plan: Plan | None, ledger: Ledger, context: StageContext) -> Version:
    """Return the new version, or `builder.parent` if no pair has changed."""
    builder.finalize()
    names = plan.source_names if plan else {}
    provenance = BuildProvenance(
        settings=context.settings.dump_publishable(),
        models=context.photos.models.pair_versions,
        inputs=(names.get("person", ""), names.get("scene", "")) if names.keys() & {"person", "scene"} else None,
        videos=names.get("clip"),
        spent_usd=round(ledger.spent_usd, 6),
        funnel=_count_funnel(plan, context.records),
        unchecked_criteria=list_unrated_criteria(context.photos.models, context.settings),
        decision_log_hash=builder.decision_log_hash,
    )
    builder.unpublished.save()  # so that no saved pair is older than its published row
    version = publish_version(context.store, builder.parent, builder.pairs, provenance, builder.unpublished.get_catalog)
    builder.unpublished.clear()
    return version


def summarize_version(version: Version, builder: VersionBuilder, ledger: Ledger, context: StageContext) -> BuildResult:
    """Return the fields of the result that describe `version` and this run's spending."""
    manifest = version.manifest
    run_calls = ledger.list_run_calls()
    open_batches = {batch.label for batch in context.records.batches.list_all() if not batch.closed}
    is_new = version is not builder.parent
    is_removing = not all(removal.finished for removal in context.records.removals.list_all())  # in a dry run
    return BuildResult(
        **dict(count_pairs(version.pairs, ledger.spent_usd)),
        version=manifest.version if manifest else None,
        changed=is_new,
        flipped=builder.count_flips() if is_new else Flips(),
        store=context.store.location,
        calls=len(run_calls),
        spent_usd=round(sum(call.usd for call in run_calls), 6),
        calls_in_batches=sum(call.batch in open_batches for call in context.records.calls.list_all()),
        contact_sheet=None if is_removing else write_contact_sheet(context.store, version, is_new),
        unchecked_criteria=list_unrated_criteria(context.photos.models, context.settings),
    )


def _count_funnel(plan: Plan | None, records: Records) -> Funnel:
    photos = records.photos.list_all()
    people = [photo for photo in photos if photo.role == "person"]
    calls = [call for call in records.calls.list_all() if call.purpose == "dataset" and records.get_call_inputs(call)]
    skip_counts = Counter(skipped.code.value for skipped in (plan.skipped if plan else ()))
    return Funnel(
        offered=plan.input_counts if plan else {},
        skipped=dict(skip_counts.most_common()),
        admitted={"person": len(people), "scene": len(photos) - len(people)},
        faces_not_compared=sum(not photo.faces_compared for photo in people),
        requested=len({call.job for call in calls}),
        composites=sum(call.outcome == "composite" for call in calls),
    )
