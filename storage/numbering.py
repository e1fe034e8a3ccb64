"""Detection of lost segments that no head lists, from the numbering used by the releases without heads."""

from collections.abc import Callable, Hashable
from itertools import pairwise

from ..schemas.records import Call, Removal
from .journal import Journal
from .segments import Segment, get_segment_file

COMPACTION_THRESHOLD = 200
"""Those releases compacted a journal of more segments than this, other than `removals`."""
COMPACTED_BY_FORGET = ("photos", "matches", "calls")


def find_numbering_problems[R](journal: Journal[R], removals: list[Removal]) -> dict[str, str]:
    """Return, by file, the gaps and empty segments that neither a compaction nor a failed append explains."""
    segments = journal.unverified_segments
    previous_number = journal.last_listed_number
    is_compacted_by_forget = bool(removals) and journal.name in COMPACTED_BY_FORGET
    if not segments or (is_compacted_by_forget and not all(removal.finished for removal in removals)):
        return {}  # an interrupted `forget` may have deleted any of the segments
    if is_compacted_by_forget and not previous_number:
        base_index = _find_compaction(segments, journal.key) or 0
    else:
        base_index = None if journal.name == "removals" else _find_compaction(segments, journal.key)
    known_keys: set[Hashable] = set()
    empty_numbers = [number for number, records in segments if not records]
    if base_index is not None:
        base = segments[base_index]
        segments = segments[base_index + 1 :]
        previous_number = base.number
        known_keys = set(map(journal.key, base.records))
        empty_numbers = [number for number in empty_numbers if number != base.number or not is_compacted_by_forget]

    problems = {get_segment_file(journal.name, number): "damaged" for number in empty_numbers}
    numbers = [previous_number, *(segment.number for segment in segments)]
    gaps = [number for before, after in pairwise(numbers) for number in range(before + 1, after)]
    if journal.name == "calls":
        gaps = [] if journal.last_listed_number else _select_lost_reservations(gaps, segments, known_keys)
    return problems | {get_segment_file(journal.name, number): "missing" for number in gaps}


def _find_compaction[R](segments: list[Segment[R]], key: Callable[[R], Hashable]) -> int | None:
    """Return the index of the last segment that can be a compaction: one that repeats all earlier keys."""
    keys: set[Hashable] = set()
    compaction_index = None
    for index, (number, records) in enumerate(segments):
        segment_keys = set(map(key, records))
        if number > COMPACTION_THRESHOLD and keys <= segment_keys:
            compaction_index = index
        keys |= segment_keys
    return compaction_index


def _select_lost_reservations[R](gaps: list[int], segments: list[Segment[R]], known_ids: set[Hashable]) -> list[int]:
    """Calls are appended concurrently, so a gap is a loss only before a settlement that has no reservation."""
    lost_numbers: set[int] = set()
    for number, records in segments:
        for call in records:
            assert isinstance(call, Call)
            if call.outcome != "unknown" and call.id not in known_ids:
                lost_numbers.update(gap for gap in gaps if gap < number)
            known_ids.add(call.id)
    return sorted(lost_numbers)
