"""Detects a build in which everything new failed, which a scheduled run has to report."""

from collections import Counter

from ...schemas.hashing import compute_stable_hash
from ...schemas.plan import Plan
from ...schemas.reasons import SkipCode
from ...schemas.records import Call, SkipRecord
from ...schemas.results import SkippedInput
from ...storage.records import Records
from .version_builder import VersionBuilder


def describe_zero_yield(plan: Plan, run_calls: list[Call], version: VersionBuilder, records: Records) -> str | None:
    """Return why no new input was usable or no call gave an accepted pair, or None if one was or did."""
    new_skips = [skip for skip in _record_new_skips(plan.skipped, records) if not _is_stored(skip, records)]
    has_new_content = plan.admitted_count or len(version.pairs) > len(version.parent.pairs)
    if new_skips and not has_new_content:
        example = f"{new_skips[0].input}: {new_skips[0].reason}"
        return f"No new input was usable ({len(new_skips)} skipped). For example {example}"
    answered = [
        call for call in run_calls if call.purpose == "dataset" and (call.reason or call.outcome == "composite")
    ]
    pairs = [pair for call in answered for pair in version.list_job_pairs(call.job)]
    new_records = (record for record in records.real_pairs.list_all() if record.pair_id not in version.parent.pairs)
    pairs += filter(None, (version.pairs.get(record.pair_id) for record in new_records))
    if not (answered or pairs) or any(pair.status != "rejected" for pair in pairs):
        return None
    causes = Counter[str](call.outcome for call in answered if call.reason)
    causes.update(name for pair in pairs for name in pair.failed_gates)
    subject = "call" if answered else "clip or album"
    return (
        f"No {subject} gave an accepted pair ({', '.join(f'{name}: {count}' for name, count in causes.most_common(3))})"
    )


def _record_new_skips(skipped: list[SkippedInput], records: Records) -> list[SkippedInput]:
    """Record and return the inputs that no earlier build has skipped. A duplicate or a forgotten photo is not new."""
    failures = (
        skip for skip in skipped if skip.code not in (SkipCode.DUPLICATE, SkipCode.FORGOTTEN, SkipCode.EXCLUDED)
    )
    by_key = {compute_stable_hash(skip.input): skip for skip in failures}
    new_skips = {key: skip for key, skip in by_key.items() if not records.skips.get(key)}
    records.skips.write(*(SkipRecord(input=key) for key in new_skips))
    return list(new_skips.values())


def _is_stored(skip: SkippedInput, records: Records) -> bool:
    """A stored photo that is now skipped, such as for withdrawn consent, is not a new input."""
    return any(records.photos.get((role, skip.photo_id)) for role in ("person", "scene"))
