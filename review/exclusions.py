"""`inshuman exclude` and `inshuman include`. Both append to the decision log, so they work during a build."""

import getpass
import uuid
from collections import Counter, defaultdict
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Literal

import pyarrow as pa

from ..schemas.errors import UsageError
from ..schemas.exclusions import (
    EXCLUSION_KINDS,
    Exclusion,
    ExclusionKind,
    ExclusionResult,
    ExclusionSummary,
    hash_value,
    list_kinds,
)
from ..schemas.person_ids import normalize_person_id
from ..schemas.records import Photo
from ..storage.decision_history import get_time_after
from ..storage.journal import Journal
from ..storage.store import Store
from .names import find_values
from .pair_index import PairIndex
from .service import ReviewService

MAX_LISTED_VALUES = 5


def change_store_exclusions(
    store: str | Path, verdict: Literal["excluded", "included"], **names: str | None
) -> ExclusionResult:
    """As `change_exclusions`, in the name of the current user. `names` are keyed by kind."""
    given_names: dict[ExclusionKind, str] = {
        kind: str(names[kind]) for kind in EXCLUSION_KINDS if names.get(kind) is not None
    }
    if verdict == "included" and not given_names:
        raise UsageError(f"Give one of {', '.join(f'--{kind}' for kind in EXCLUSION_KINDS)}.")
    return change_exclusions(ReviewService(Store(store)), verdict, given_names, getpass.getuser())


def change_exclusions(
    service: ReviewService, verdict: Literal["excluded", "included"], names: Mapping[ExclusionKind, str], curator: str
) -> ExclusionResult:
    """Exclude or include all that `names` name or, if one is unknown or ambiguous, nothing."""
    photos = _read_photos(service.store)
    with service.open_index(None, refresh=True) as index:
        was_excluded = index.is_excluded.copy()
        at = get_time_after(index.log.list_exclusions(), datetime.now(UTC))
        make_entry = partial(Exclusion, action=uuid.uuid4().hex, verdict=verdict, curator=curator, at=at)
        entries = []
        for kind, name in names.items():
            values = _resolve_name(index, photos, kind, name)
            changed = [
                value
                for value in values
                if bool(index.log.find_excluded_kind({kind: value})) != (verdict == "excluded")
            ]
            if verdict == "included" and not changed:
                raise UsageError(f"The {kind} {name!r} is not excluded. `inshuman exclude` lists those that are.")
            entries += [make_entry(kind=kind, value_hash=hash_value(kind, value)) for value in changed]
        index.log.append(entries)
        index.apply_new_decisions()
        return ExclusionResult(
            newly_excluded=int((index.is_excluded & ~was_excluded).sum()),
            no_longer_excluded=int((was_excluded & ~index.is_excluded).sum()),
            exclusions=_summarize_exclusions(index, photos),
        )


def list_exclusions(service: ReviewService) -> list[ExclusionSummary]:
    """Return the exclusions in force, oldest first."""
    with service.open_index(None) as index:
        return _summarize_exclusions(index, _read_photos(service.store)) if index.log.list_exclusions() else []


def _read_photos(store: Store) -> list[Photo]:
    """A photo that has no pair yet can be excluded before it is paid for."""
    return Journal(store, "photos", Photo, lambda photo: (photo.role, photo.id)).list_all()


def _list_names(index: PairIndex, photos: list[Photo], kind: ExclusionKind) -> pa.Table:
    names = index.get_name_table(kind).drop_null()
    rows = [{"value": photo.group, "origin": photo.provenance.origin} for photo in photos if photo.role == kind]
    return pa.concat_tables([names, pa.Table.from_pylist(rows, names.schema)])


def _resolve_name(index: PairIndex, photos: list[Photo], kind: ExclusionKind, name: str) -> list[str]:
    """A person_id that a later list gave to stored photos names each of their groups."""
    person_id = normalize_person_id(name)
    groups = {photo.group for photo in photos if photo.person_id and normalize_person_id(photo.person_id) == person_id}
    if kind == "person" and groups:
        return sorted(groups)
    names = _list_names(index, photos, kind)
    values = find_values(names, name)
    if len(values) > 1:
        raise UsageError(f"{name!r} names {len(values)} {kind}s. Give one of their ids: {_format_values(values)}.")
    if not values:
        known_values = sorted(set(names["origin"].to_pylist()))
        hint = f" It has {_format_values(known_values)}." if known_values else ""
        raise UsageError(f"The store has no {kind} {name!r}.{hint}")
    return values


def _format_values(values: list[str]) -> str:
    omitted_count = len(values) - MAX_LISTED_VALUES
    return ", ".join(values[:MAX_LISTED_VALUES]) + (f" and {omitted_count:,} more" if omitted_count > 0 else "")


def _summarize_exclusions(index: PairIndex, photos: list[Photo]) -> list[ExclusionSummary]:
    """The log holds only hashes, so an exclusion of something that was forgotten is not listed."""
    exclusions = {entry.value_hash: entry for entry in index.log.list_exclusions() if entry.verdict == "excluded"}
    summaries = []
    for kind in list_kinds(exclusions.values()):
        pair_counts = Counter(index.get_name_table(kind)["value"].to_pylist())
        origins_by_value = defaultdict(set)
        for row in _list_names(index, photos, kind).to_pylist():
            origins_by_value[row["value"]].add(row["origin"])
        for value, origins in origins_by_value.items():
            if entry := exclusions.get(hash_value(kind, value)):
                fields = entry.model_dump(include={"kind", "curator", "at"})
                summaries.append(
                    ExclusionSummary(value=value, origins=sorted(origins - {value}), pairs=pair_counts[value], **fields)
                )
    return sorted(summaries, key=lambda summary: (summary.at, summary.kind, summary.value))
