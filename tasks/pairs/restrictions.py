"""Restrictions that exclude a pair from training regardless of its gate scores."""

from collections.abc import Iterable, Iterator
from functools import cache

from ...schemas.errors import InvalidInputError
from ...schemas.pairs import GateResult, Pair
from ...schemas.person_ids import normalize_person_id
from ...schemas.reasons import SkipCode
from ...schemas.records import Call, Job, Photo
from ...schemas.settings import Settings
from ...storage.pair_queries import find_pairs_with_gates, find_pairs_with_values
from ...storage.pair_table import PairTable
from ...storage.records import Records
from ..ingest.rights import find_rights_error
from ..screen.content import UNSAFE_CODES, find_content_error

GATE_NAMES = {
    SkipCode.LICENCE: "licence",
    SkipCode.CONSENT: "consent",
    SkipCode.SPLIT: "split",
    **dict.fromkeys(UNSAFE_CODES, "content"),
}
PHOTO_GATE_NAMES = (*GATE_NAMES.values(), "junk", "safety")
LOCAL_GENERATORS = ("cutout", "diffusers", "teleportraits")
SAFETY_HOLD = GateResult(
    name="safety", status="not_checked", score=None, reason="A provider blocked this people photo; a curator decides."
)
PASTED = GateResult(
    name="pasted", status="fail", score=None, reason="The version has pairs from a generator other than `cutout`."
)


def find_photo_errors(photos: list[Photo], settings: Settings) -> dict[str, InvalidInputError]:
    """Return the reason that each restricted photo may not be used, by id. It may arise after the photo's calls."""
    limits = settings.screening

    @cache
    def find_error(
        has_consent: bool | None, licence: str | None, is_leaking: bool, *flags: SkipCode
    ) -> InvalidInputError | None:
        error = find_rights_error(has_consent, licence, limits)
        content_error = find_content_error(flags, limits)
        if not error and is_leaking and not (content_error and content_error.code in UNSAFE_CODES):
            return InvalidInputError(
                SkipCode.SPLIT, "would link the train and test splits: its person_id is in train too"
            )
        return error or content_error

    train_names = {
        normalize_person_id(photo.person_id) for photo in photos if photo.person_id and photo.side == "train"
    }
    errors = {}
    for photo in photos:
        is_leaking = bool(
            photo.person_id and photo.side == "test" and normalize_person_id(photo.person_id) in train_names
        )
        if error := find_error(photo.has_consent, photo.provenance.licence, is_leaking, *photo.content_flags):
            errors[photo.id] = error
    return errors


def find_photo_restrictions(photos: list[Photo], settings: Settings) -> dict[str, GateResult]:
    """Return failed gates by photo id."""
    return {
        photo_id: GateResult(name=GATE_NAMES.get(error.code, "junk"), status="fail", score=None, reason=str(error))
        for photo_id, error in find_photo_errors(photos, settings).items()
    }


def is_safety_block(call: Call) -> bool:
    """Return whether a provider refused the content of `call`. It names no image, so the people photo is assumed."""
    return call.outcome == "refused" and call.purpose != "judge" and call.job.generator not in LOCAL_GENERATORS


def list_blocked_photos(calls: Iterable[Call], generator_name: str | None, is_paid: bool) -> set[str]:
    """Return the people photos that must not go to this generator: all blocked ones, or its own if it is free."""
    blocks = filter(is_safety_block, calls)
    return {call.job.person for call in blocks if is_paid or call.job.generator == generator_name}


def reject_pasted_pairs(pairs: PairTable) -> Iterator[Pair]:
    """Yield each `cutout` pair that changes: it is rejected exactly while `pairs` has one from another generator."""
    pasted_ids = find_pairs_with_values(pairs, "generator", ["cutout"])
    if not pasted_ids:
        return
    is_mixed = len(pasted_ids) < len(pairs)
    rejected_ids = find_pairs_with_gates(pairs, [PASTED.name])
    for pair in pairs.select(pasted_ids - rejected_ids if is_mixed else rejected_ids):
        other_gates = [gate for gate in pair.gates if gate.name != PASTED.name]
        yield pair.model_copy(update={"gates": [*other_gates, PASTED] if is_mixed else other_gates})


class Restrictions:
    """The restrictions that the store's records imply at one moment."""

    def __init__(self, records: Records, settings: Settings) -> None:
        self.blocked_ids = list_blocked_photos(records.calls.list_all(), None, is_paid=True)
        self._by_photo = find_photo_restrictions(records.photos.list_all(), settings)

    @property
    def photo_ids(self) -> set[str]:
        """Those whose pairs may have a restriction."""
        return self._by_photo.keys() | self.blocked_ids

    def list_gates(self, job: Job, other_photo_ids: Iterable[str] = ()) -> list[GateResult]:
        """Return the restrictions of a pair of `job`."""
        if not self._by_photo and not self.blocked_ids:
            return []
        photo_gates = filter(None, map(self._by_photo.get, (job.person, job.scene, *other_photo_ids)))
        restrictions = list({gate.name: gate for gate in photo_gates}.values())
        return [*restrictions, SAFETY_HOLD] if job.person in self.blocked_ids else restrictions

    def replace_gates(self, gates: list[GateResult], job: Job, other_photo_ids: Iterable[str] = ()) -> list[GateResult]:
        """Return the `gates` of a pair of `job`, with its current restrictions in place of its earlier ones."""
        scored_gates = [gate for gate in gates if gate.name not in (*PHOTO_GATE_NAMES, PASTED.name)]
        pasted_gates = [gate for gate in gates if gate.name == PASTED.name]
        return scored_gates + self.list_gates(job, other_photo_ids) + pasted_gates
