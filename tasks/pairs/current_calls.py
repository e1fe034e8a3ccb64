"""Finds the composites whose pairs are up to date, and from them the composites and matches that need work."""

from collections.abc import Collection
from functools import cache, partial

from ...schemas.allocation import pause_garbage_collection
from ...schemas.pairs import COMPOSITE_PATHS, PathName
from ...schemas.records import Call, Match, Photo
from ..execution.context import StageContext
from ..generators import Generator
from ..publish.stale_pairs import PairColumns
from ..publish.version_builder import VersionBuilder
from .checkpoint import Checkpoint, CurrentCalls
from .stage import list_model_names


@pause_garbage_collection()
def find_current_calls(version: VersionBuilder, context: StageContext) -> CurrentCalls:
    """A pair is up to date if it needs no scoring, and has the fields and restrictions that the records imply."""
    columns = PairColumns(version.pairs)
    get_model_names = cache(partial(list_model_names, context))

    def is_current(call: Call, person: Photo, path: PathName, pair_id: str) -> bool:
        if path in version.paths and not columns.is_scored_with(pair_id, get_model_names(person.overrides_key)):
            return False
        fields = version.get_recorded_fields(call, path)
        return pair_id not in columns or columns.is_current(pair_id, fields, version.restrictions.list_gates(call.job))

    checkpoint = Checkpoint(version, context)
    current_calls = checkpoint.load_calls()
    for call, person in _list_other_composites(current_calls, context):
        pair_ids = {path: call.job.get_pair_id(path) for path in COMPOSITE_PATHS}
        if all(is_current(call, person, path, pair_ids[path]) for path in COMPOSITE_PATHS):
            current_calls[call.id] = columns.get_value(pair_ids["forward"], "status") == "accepted"
    checkpoint.save_calls(current_calls)
    return current_calls


def list_stale_composites(
    version: VersionBuilder,
    context: StageContext,
    job_keys: Collection[str] = (),
    current_calls: CurrentCalls | None = None,
) -> list[Call]:
    """Refresh the pairs that are out of date, and return the calls that need scoring, so that none is left out.

    A composite that was made for an evaluation counts only if its job is among `job_keys`.
    """
    if current_calls is None:
        current_calls = find_current_calls(version, context)
    stale = []
    for call, person in _list_other_composites(current_calls, context):
        if call.purpose == "dataset" or call.job.key in job_keys or version.list_job_pairs(call.job):
            model_names = list_model_names(context, person.overrides_key)
            pairs = version.refresh_pairs(call)
            if sum(pair.models == model_names and not pair.has_unchecked_gate for pair in pairs) < len(version.paths):
                stale.append(call)
    return stale


@pause_garbage_collection()
def drop_finished_matches(
    matches: list[Match], current_calls: CurrentCalls, generator: Generator, context: StageContext
) -> list[Match]:
    """A match needs no further call if an up-to-date forward pair is accepted, or is from the last attempt."""
    variant = generator.settings.generator, generator.model
    last_attempt = context.settings.attempts
    finished = {
        (job.person, job.scene, job.seed)
        for call in context.records.calls.list_all()
        if call.id in current_calls and ((job := call.job).generator, job.model) == variant
        if current_calls[call.id] or job.attempt >= last_attempt
    }
    return [match for match in matches if (match.person, match.scene, match.seed) not in finished]


def _list_other_composites(current_calls: CurrentCalls, context: StageContext) -> list[tuple[Call, Photo]]:
    """Return each call with a composite that is not in `current_calls`, with its people photo."""
    records = context.records
    calls = (call for call in records.calls.list_all() if call.outcome == "composite" and call.id not in current_calls)
    return [(call, photos[0]) for call in calls if (photos := records.get_call_inputs(call))]
