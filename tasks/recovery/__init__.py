"""`inshuman accept-loss`: make a store usable again when lost records cannot be restored from a backup."""

import uuid
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from pydantic import TypeAdapter

from ...schemas.errors import UsageError
from ...schemas.hashing import compute_sha256, hash_person_id, list_person_keys
from ...schemas.reasons import FORGOTTEN
from ...schemas.records import MAX_CALL_USD, Call, Job, Removal
from ...schemas.recovery import AcceptLossResult
from ...schemas.results import FileProblem
from ...storage.cross_checks import read_evidence
from ...storage.garbage import collect_garbage
from ...storage.manifests import list_version_names
from ...storage.migration import migrate_store
from ...storage.photo_files import PhotoFiles, get_photo_path
from ...storage.records import LOSS_ACCEPTED, Records, get_composite_path, sum_usd
from ...storage.segments import get_head_file
from ...storage.store import COMPOSITES_DIRECTORY, MARKER_FILE, REPLIES_DIRECTORY, Store
from ...storage.unpublished import UnpublishedPairs
from ...storage.versions import read_version
from ...vision.perceptual_hashes import compute_fingerprint
from ..forget.removals import apply_pending_removals, list_pair_ids, remove_pairs

MAX_SPENT_USD = 10**7
ADJUSTMENT_JOB = Job(person="", scene="", generator="lost-records", model=None, seed=0, attempt=1)


def accept_record_loss(
    spent_usd: float | None, forgotten: Sequence[str] | None, confirm: bool, store: str | Path
) -> AcceptLossResult:
    """Return the changes needed to continue without the lost records. With `confirm`, also apply them.

    `spent_usd` is the total that providers have billed for this store, and is required if calls are lost.
    `forgotten` is every person_id that was ever forgotten, and is required if removals are lost beyond recovery.
    """
    opened_store = Store(store)
    if not opened_store.exists(MARKER_FILE):
        raise UsageError(f"{opened_store} is not a store.")
    if spent_usd is not None and not 0 <= spent_usd <= MAX_SPENT_USD:
        raise UsageError(f"--spent-usd must be a finite number from 0 to {MAX_SPENT_USD:,}, not {spent_usd}.")
    if isinstance(forgotten, str):
        raise UsageError(f"forgotten must be a list of person_ids, not the string {forgotten!r}.")
    with opened_store.lock_for_writing() if confirm else nullcontext():
        records = Records(opened_store, strict=False)
        if not records.problems:
            raise UsageError(f"The records of {opened_store} are complete, so there is no loss to accept.")
        calls = _recover_calls(opened_store, records, spent_usd)
        removals = _recover_removals(opened_store, records, forgotten)
        result = AcceptLossResult(
            accepted=confirm,
            problems=[FileProblem(file=file, problem=problem) for file, problem in records.problems.items()],
            store_spent_usd=round(sum_usd(calls), 6),
            withdrawn_pairs=_list_untraceable_pairs(opened_store, records),
            deleted_files=_list_untraceable_files(opened_store, records),
        )
        if confirm:
            _rewrite_store(opened_store, records, calls, removals, result)
    return result


def _is_incomplete(records: Records, journal_name: str) -> bool:
    return any(file.startswith((f"records/{journal_name}", get_head_file(journal_name))) for file in records.problems)


def _recover_calls(store: Store, records: Records, spent_usd: float | None) -> list[Call]:
    """Return the remaining calls, plus adjustments that raise their total to the highest known amount."""
    calls = records.calls.list_all()
    if not _is_incomplete(records, "calls"):
        return calls
    evidence = read_evidence(store)
    head = records.calls.head
    head_usd = TypeAdapter(float).validate_python(head.summary) if head else 0
    manifest_usd = (evidence.manifest and evidence.manifest.spent_usd) or 0
    known_usd = max(sum_usd(calls), head_usd, manifest_usd)
    if spent_usd is None:
        raise UsageError(
            f"{store} has lost calls. Give --spent-usd, the total that providers have billed for this store; "
            f"what remains of its records shows ${known_usd:.2f}."
        )
    settled_ids = evidence.composite_ids - evidence.reply_ids
    calls = [_restore_settlement(store, call) if call.id in settled_ids else call for call in calls]
    call_count, remainder = divmod(max(0, max(known_usd, spent_usd) - sum_usd(calls)), MAX_CALL_USD)
    return [*calls, *map(_make_adjustment, [remainder] + [MAX_CALL_USD] * int(call_count))]


def _make_adjustment(usd: float) -> Call:
    return Call(
        id=uuid.uuid4().hex,
        job=ADJUSTMENT_JOB,
        frame=(0, 0),
        sent=datetime.now(UTC),
        usd=usd,
        reason="the cost of calls whose records were lost",
        purpose="evaluation",
    )


def _restore_settlement(store: Store, call: Call) -> Call:
    """The call keeps the price of its reservation, and its composite is not paid for again."""
    if call.outcome == "composite":
        return call
    return replace(call, outcome="composite", sha256=compute_sha256(store.read_bytes(get_composite_path(call))))


def _recover_removals(store: Store, records: Records, forgotten: Sequence[str] | None) -> list[Removal]:
    """Return every removal. Restored removals are marked unfinished, so that they are applied again."""
    journal = records.removals
    removals = {removal.id: removal for removal in journal.list_all()}
    for removal in TypeAdapter(list[Removal]).validate_python(journal.head.summary if journal.head else []):
        if removals.get(removal.id) != removal:
            removals[removal.id] = removal.model_copy(update={"finished": False})
    has_complete_copy = journal.head is not None and not journal.unverified_segments
    has_no_heads = records.calls.head is None and records.photos.head is None
    if forgotten is None and not has_complete_copy and (_is_incomplete(records, "removals") or has_no_heads):
        raise UsageError(
            f"{store} may have lost removals. Give --forgotten for every person_id that was ever forgotten "
            "in it, or --none-forgotten."
        )
    person_keys = sorted({key for person_id in forgotten or () for key in list_person_keys(person_id)})
    photos = [
        photo
        for photo in records.photos.list_all()
        if photo.person_id and hash_person_id(photo.person_id) in person_keys
    ]
    jobs = [call.job for call in records.calls.list_all() if call.purpose == "dataset" and call.reason == FORGOTTEN]
    photo_ids = {photo_id for job in jobs for photo_id in (job.person, job.scene)}
    photo_ids -= {photo_id for removal in removals.values() for photo_id in removal.photos}
    photo_names = PhotoFiles(store).list_names()
    deleted_ids = {photo_id for photo_id in photo_ids if get_photo_path(photo_id) not in photo_names}
    if not person_keys and not deleted_ids:
        return list(removals.values())
    replacement = Removal(
        id=uuid.uuid4().hex,
        person_ids=person_keys,
        photos=sorted(deleted_ids | {photo.id for photo in photos}),
        fingerprints=[compute_fingerprint(photo.thumbnail) for photo in photos],
    )
    return [*removals.values(), replacement]


def _list_untraceable_pairs(store: Store, records: Records) -> list[str]:
    """`forget` finds a pair through its call and its photos, so a pair without them could never be removed."""
    if not _has_lost_pair_records(records):
        return []
    stored_ids = set(UnpublishedPairs(store).pairs.pair_ids)
    for name in list_version_names(store):
        stored_ids.update(read_version(store, name).pairs.pair_ids)
    traceable_calls = [call for call in records.calls.list_all() if records.get_call_inputs(call)]
    real_pair_ids = {record.pair_id for record in records.real_pairs.list_all() if records.get_real_inputs(record)}
    return sorted(stored_ids - list_pair_ids(traceable_calls) - real_pair_ids)


def _has_lost_pair_records(records: Records) -> bool:
    return any(_is_incomplete(records, name) for name in ("calls", "photos", "real_pairs"))


def _list_untraceable_files(store: Store, records: Records) -> list[str]:
    evidence = read_evidence(store)
    directories = {COMPOSITES_DIRECTORY: evidence.composite_ids, REPLIES_DIRECTORY: evidence.reply_ids}
    return PhotoFiles(store).list_unrecorded_packs() + [
        f"{directory}/{call_id}"
        for directory, call_ids in directories.items()
        for call_id in sorted(call_ids)
        if records.calls.get(call_id) is None
    ]


def _rewrite_store(
    store: Store, records: Records, calls: list[Call], removals: list[Removal], result: AcceptLossResult
) -> None:
    """Each step comes before the one that erases the evidence for it, so an interrupted run can be repeated."""
    store.delete(LOSS_ACCEPTED)
    migrate_store(store)
    if result.withdrawn_pairs:
        remove_pairs(store, set(result.withdrawn_pairs))
    if _has_lost_pair_records(records):
        collect_garbage(store)
    records.removals.replace_all(removals)
    records.calls.replace_all(calls)
    for journal in records.list_journals():
        if journal.problems and journal not in (records.removals, records.calls):
            journal.retain(lambda _: True)
    # Withdrawn pairs that still have a call return when their photos are ingested again, so they keep their decisions.
    lost_ids = set(result.withdrawn_pairs) - list_pair_ids(calls)
    records.decisions.retain(lambda decision: decision.pair_id not in lost_ids)
    for file in result.deleted_files:
        store.delete(file)
    store.write_bytes(LOSS_ACCEPTED, datetime.now(UTC).isoformat().encode())
    apply_pending_removals(store, records)
