"""The judge's part of a dry run's estimate."""

from collections import defaultdict

from ...schemas.pairs import Pair
from ...schemas.plan import Plan
from ...schemas.records import RealPair
from ...schemas.results import Estimate
from ..execution.context import StageContext
from ..pairs.current_calls import list_stale_composites
from ..pairs.real import list_stale_real_pairs
from ..pairs.stage import list_model_names
from ..publish.version_builder import VersionBuilder
from ..real.albums import list_albums
from . import NAME, NOT_ASKED, Judge
from .carry_over import get_initial_judge_result

LATENCY_SECONDS = 6
"""Assumed for one question."""


def add_judge_estimate(
    estimate: Estimate, judge: Judge, plan: Plan, version: VersionBuilder, context: StageContext
) -> Estimate:
    """Return `estimate` plus a question for each pair that `plan` may add and each stored pair without a verdict."""
    model_names = list_model_names(context)
    stored_pairs = [
        version.pairs.get(call.job.get_pair_id(path))
        for call in list_stale_composites(version, context)
        for path in version.paths
    ]
    stored_pairs += [version.pairs.get(record.pair_id) for record in list_stale_real_pairs(version, context)]
    stored_count = sum(_may_be_asked(pair, model_names) for pair in stored_pairs)
    call_count = estimate.calls * len(version.paths) + _count_new_real_pairs(plan, context) + stored_count
    judge_usd = round(call_count * judge.typical_price, 4)
    return estimate.model_copy(
        update={
            "judge_calls": call_count,
            "judge_usd": judge_usd,
            "usd": round(estimate.usd + judge_usd, 4),
            "max_usd": round(estimate.max_usd + call_count * judge.max_price, 4),
            "seconds": round(estimate.seconds + call_count * LATENCY_SECONDS / context.settings.concurrency),
        }
    )


def _count_new_real_pairs(plan: Plan, context: StageContext) -> int:
    """Return an upper bound: a dry run neither tracks clips nor compares the photos of an album."""
    records = context.records.real_pairs.list_all()
    records_by_clip: dict[str | None, list[RealPair]] = defaultdict(list)
    for record in records:
        if target := context.records.photos.get(("person", record.target_photo)):
            records_by_clip[target.clip_id].append(record)
    limit = context.settings.video.pairs_per_clip
    clip_pair_count = sum(
        max(limit - len(records_by_clip[clip_id]), 0)
        for clip_id in plan.clip_ids
        if all((record.pair_limit or 0) < limit for record in records_by_clip[clip_id])
    )
    album_photo_ids = {photo.id for album in list_albums(plan.people) for photo in album}
    return clip_pair_count + len(album_photo_ids - {record.target_photo for record in records})


def _may_be_asked(pair: Pair | None, model_names: list[str]) -> bool:
    """Return False if `pair` keeps its verdict, or fails a free gate whose score is up to date."""
    if pair is None:
        return True
    if get_initial_judge_result(pair, model_names) != NOT_ASKED:
        return False
    is_up_to_date = all(name.startswith(f"{NAME}:") for name in set(pair.models) ^ set(model_names))
    return not (is_up_to_date and set(pair.failed_gates) - {NAME})
