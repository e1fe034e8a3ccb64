"""Detection of record loss from contradictions between a store's journals, files and latest manifest.

The checks need no head, so they also cover stores from earlier releases, and heads that were lost with their journals.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from ..schemas.errors import CorruptFileError
from ..schemas.manifest import Manifest
from ..schemas.reasons import FORGOTTEN
from .manifests import get_manifest_path, list_version_names, read_manifest
from .photo_files import JOURNAL_NAME, PhotoFiles, get_photo_path
from .store import COMPOSITES_DIRECTORY, REPLIES_DIRECTORY, Store

if TYPE_CHECKING:
    from .records import Records

USD_TOLERANCE = 1e-5


class Evidence(NamedTuple):
    """Files that are written after the records they imply. Read these first, because a writer may be running."""

    manifest: Manifest | None
    composite_ids: set[str]
    reply_ids: set[str]


def read_evidence(store: Store) -> Evidence:
    manifest = None
    with suppress(CorruptFileError, FileNotFoundError):  # `verify` reports a manifest separately
        names = list_version_names(store)
        manifest = read_manifest(store, names[-1]) if names else None
    # Composites are listed before replies: a reply is deleted only after its composite and its settlement are written.
    composite_ids = _list_ids(store, COMPOSITES_DIRECTORY)
    return Evidence(manifest, composite_ids, _list_ids(store, REPLIES_DIRECTORY))


def find_contradictions(store: Store, records: Records, evidence: Evidence) -> dict[str, str]:
    """Return the first contradiction of each journal, keyed by the journal's directory."""
    problems: dict[str, str] = {}
    contradictions = [*_check_files(records, evidence), *_check_references(store, records)]
    contradictions += ((JOURNAL_NAME, f"{file} has no record") for file in PhotoFiles(store).list_unrecorded_packs())
    if evidence.manifest:
        contradictions += _check_manifest(records, evidence.manifest)
    for journal_name, contradiction in contradictions:
        problems.setdefault(f"records/{journal_name}", f"incomplete ({contradiction})")
    return problems


def _list_ids(store: Store, directory: str) -> set[str]:
    return set(re.findall(r"/([0-9a-f]{32})(?:\.png)?$", "\n".join(store.list_files(directory)), re.MULTILINE))


def _check_files(records: Records, evidence: Evidence) -> Iterator[tuple[str, str]]:
    calls = records.calls.list_all()
    for directory, call_ids in (
        (COMPOSITES_DIRECTORY, evidence.composite_ids),
        (REPLIES_DIRECTORY, evidence.reply_ids),
    ):
        for call_id in sorted(call_ids.difference(call.id for call in calls)):
            yield "calls", f"{directory}/{call_id} has no call"
    for call in calls:
        is_read = call.outcome == "unknown" and call.id in evidence.composite_ids and call.id not in evidence.reply_ids
        if is_read and records.get_call_inputs(call):
            yield "calls", f"the call for {COMPOSITES_DIRECTORY}/{call.id} has no settlement"


def _check_references(store: Store, records: Records) -> Iterator[tuple[str, str]]:
    """An image without a record proves nothing by itself: an interrupted build leaves such images."""
    list_photo_names = cache(PhotoFiles(store).list_names)
    removals = records.removals.list_all()
    matches = records.matches.list_all()
    removed_ids = {photo_id for removal in removals for photo_id in removal.photos}
    known_ids = removed_ids | {photo.id for photo in records.photos.list_all()}
    # Removing a scene drops its matches, which may be the only ones of a person who has calls with another scene.
    may_have_removed_scene = bool(removed_ids - {call.job.person for call in records.calls.list_all()})
    for match in matches:
        for photo_id in {match.person, match.scene} - known_ids:
            yield "photos", f"photo {photo_id} has a match but no record"
    matched_ids = removed_ids | {match.person for match in matches}  # a removal drops matches before photos
    for call in records.calls.list_all():
        if call.batch and records.batches.get(call.batch) is None:
            yield "batches", f"batch {call.batch} has a call but no record"
        if call.purpose != "dataset":
            continue
        for photo_id in {call.job.person, call.job.scene} - known_ids:
            if call.reason == FORGOTTEN:
                yield "removals", f"call {call.id} was forgotten, but no removal lists photo {photo_id}"
            elif get_photo_path(photo_id) in list_photo_names():
                yield "photos", f"photo {photo_id} has a call but no record"
        if not may_have_removed_scene and call.job.person not in matched_ids and records.get_call_inputs(call):
            yield "matches", f"photo {call.job.person} has a call but no match"


def _check_manifest(records: Records, manifest: Manifest) -> Iterator[tuple[str, str]]:
    file = get_manifest_path(manifest.version)
    calls = records.calls.list_all()
    removals = records.removals.list_all()
    if len(manifest.redacted) > len(removals):
        yield "removals", f"{file} was redacted by a removal that has no record"
    if manifest.spent_usd and manifest.spent_usd > _compute_peak_spend(records) + USD_TOLERANCE:
        yield "calls", f"{file} has spent_usd {manifest.spent_usd}, more than the calls add up to"
    if funnel := manifest.funnel:
        if funnel.requested > len({call.job for call in calls}):
            yield "calls", f"{file} counts {funnel.requested} jobs, more than have a call"
        removed_count = 2 * sum(len(removal.photos) for removal in removals)  # each may have had both roles
        admitted_count = sum(funnel.admitted.values())
        if admitted_count > len(records.photos.list_all()) + removed_count:
            yield "photos", f"{file} counts {admitted_count} photos, more than have a record"


def _compute_peak_spend(records: Records) -> float:
    """Return an upper bound on any earlier total. A manifest counts unsettled calls at their reserved cost."""
    segments = records.calls.unverified_segments
    if records.calls.list_all() and not (segments and segments[0].number == 1):
        return float("inf")  # compaction has dropped the reservations
    peaks: dict[str, float] = defaultdict(float)
    for segment in segments:
        for call in segment.records:
            peaks[call.id] = max(peaks[call.id], call.usd)
    return sum(peaks.values())
