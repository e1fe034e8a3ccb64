"""`inshuman explain`: the outcome of each stage for an input, from the store's records."""

from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from ...schemas.errors import InshumanError, UsageError
from ...schemas.hashing import list_person_keys
from ...schemas.inspection import ExplainedInput, ExplainedPair, Explanation, InputOutcome, InputRole, StageOutcome
from ...schemas.pairs import COMPOSITE_PATHS, Pair
from ...schemas.reasons import FORGOTTEN, SkipCode
from ...schemas.records import Call, Photo
from ...storage.manifests import open_removals
from ..ingest.origins import redact_url
from .lookup import InputHistory, find_inputs, find_inputs_by_origin, find_pairs, get_location_key
from .snapshot import StoreSnapshot

RESTRICTION_CODES = (SkipCode.EXCLUDED, SkipCode.LICENCE, SkipCode.CONSENT)
UNSCREENED = StageOutcome(
    stage="screen",
    outcome="unknown",
    reason="no build has finished with it, or it is a copy of a stored photo that has another name",
)


def explain_input(target: str, location: str | Path) -> Explanation:
    snapshot = StoreSnapshot(location)
    target = target.strip()
    if not target:
        raise UsageError("INPUT is empty. Give a path, a URL, a file name, a person_id or a pair_id.")
    pairs = find_pairs(snapshot, target)
    explainer = _Explainer(snapshot, {pair.pair_id for pair in pairs})
    if pairs:
        origins = sorted({pair.person_origin for pair in pairs})
        histories = [history for origin in origins for history in find_inputs_by_origin(snapshot, origin)]
        inputs = [entry for entry in explainer.explain_histories(histories) if entry.pair_ids]
    else:
        histories = find_inputs(snapshot, target)
        inputs = list(explainer.explain_histories(histories)) or [_explain_removal(snapshot, target)]
        pair_ids = dict.fromkeys(pair_id for entry in inputs for pair_id in entry.pair_ids)
        pairs = explainer.list_pairs(pair_ids)
    return Explanation(
        version=snapshot.manifest.version if snapshot.manifest else None,
        inputs=inputs,
        pairs=[ExplainedPair(**dict(pair), status=pair.status, split=pair.split) for pair in pairs],
    )


def _explain_removal(snapshot: StoreSnapshot, target: str) -> ExplainedInput:
    """Raise InshumanError unless `target` was forgotten."""
    for removal in open_removals(snapshot.store).list_all():
        if (
            list_person_keys(target).intersection(removal.person_ids)
            or get_location_key(target) in removal.location_keys
        ):
            stage = StageOutcome(stage="ingest", outcome="skipped", code=SkipCode.FORGOTTEN, reason=FORGOTTEN)
            return ExplainedInput(input=redact_url(target), role=None, stages=[stage])
    raise InshumanError(
        f"{snapshot.store} has no input, person_id or pair_id {redact_url(target)!r}. "
        "A dry run records nothing, and a forgotten photo leaves no name."
    )


class _Explainer:
    def __init__(self, snapshot: StoreSnapshot, pair_ids: set[str]) -> None:
        """If `pair_ids` is not empty, only the jobs of those pairs are explained."""
        self._snapshot = snapshot
        self._pair_ids = pair_ids
        self._find_pairs = cache(snapshot.index.find_pairs)

    def list_pairs(self, pair_ids: Iterable[str]) -> list[Pair]:
        """Return those that the latest version has."""
        return [pair for pair_id in pair_ids for pair in self._find_pairs(pair_id)]

    def explain_histories(self, histories: list[InputHistory]) -> Iterator[ExplainedInput]:
        for history in histories:
            yield from self._explain_history(history)

    def _explain_history(self, history: InputHistory) -> Iterator[ExplainedInput]:
        """Yield an entry for each role in which a build was given the input."""
        skips: dict[InputRole, InputOutcome] = {outcome.role: outcome for outcome in history.outcomes if outcome.code}
        photos_by_role: dict[InputRole, list[Photo]] = {role: [] for role in skips}
        for photo in history.photos:
            photos_by_role.setdefault("clip" if photo.clip_id else photo.role, []).append(photo)
        if not photos_by_role:
            yield ExplainedInput(input=history.name, role=None, stages=[UNSCREENED])
        was_read = any(record.metadata for record in history.records[-1:])
        for role, photos in photos_by_role.items():
            stages = list(_explain_admission(role, photos, skips.get(role), was_read))
            if photos and (role not in skips or skips[role].code != SkipCode.DUPLICATE):
                stages += [*self._explain_matches(photos), *self._explain_real_pairs(photos)]
            person_id = next((photo.person_id or photo.group for photo in photos if role != "scene"), None)
            yield ExplainedInput(input=history.name, role=role, person_id=person_id, stages=stages)

    def _explain_matches(self, photos: list[Photo]) -> Iterator[StageOutcome]:
        snapshot = self._snapshot
        role = photos[0].role
        other_role = "scene" if role == "person" else "person"
        photo_ids = {photo.id for photo in photos}
        calls_by_partner: dict[str, list[Call]] = {
            getattr(match, other_role): []
            for match in snapshot.matches.find_records(photo_ids)
            if getattr(match, role) in photo_ids
        }
        for call in snapshot.calls.find_records(photo_ids):
            if call.purpose != "judge" and getattr(call.job, role) in photo_ids:
                calls_by_partner.setdefault(getattr(call.job, other_role), []).append(call)
        if self._pair_ids:
            calls_by_partner = {
                partner_id: selected
                for partner_id, calls in calls_by_partner.items()
                if (selected := [call for call in calls if self._list_pair_ids(call)])
            }
        origins = {  # a pair is much cheaper to look up than a photo
            partner_id: getattr(pair, f"{other_role}_origin")
            for partner_id, calls in calls_by_partner.items()
            for pair in self.list_pairs(call.job.get_pair_id("forward") for call in calls)
        }
        unnamed_photos = snapshot.photos.find_records(calls_by_partner.keys() - origins.keys())
        origins |= {photo.id: photo.provenance.origin for photo in unnamed_photos}
        for partner_id, calls in calls_by_partner.items():
            if partner_id in origins:
                yield StageOutcome(stage="match", outcome="matched", reason=f"{other_role} {origins[partner_id]}")
                yield from self._explain_calls(calls)

    def _explain_calls(self, calls: list[Call]) -> Iterator[StageOutcome]:
        if not calls:
            reason = "no call yet: the build stopped first, or the match is excluded or blocked"
            yield StageOutcome(stage="generate", outcome="not_sent", reason=reason)
        for call in calls:
            details = [f"{call.job.generator}, attempt {call.job.attempt}, ${call.usd:.3f}", call.reason]
            if call.batch and call.outcome == "unknown" and not call.reason:
                details.append("it waits in a batch")
            yield StageOutcome(stage="generate", outcome=call.outcome, reason=": ".join(filter(None, details)))
            if call.outcome == "composite":
                yield from self._explain_pairs(self._list_pair_ids(call))

    def _explain_real_pairs(self, photos: list[Photo]) -> Iterator[StageOutcome]:
        photo_ids = {photo.id for photo in photos}
        records = self._snapshot.real_pairs.find_records(photo_ids)
        if pair_ids := self._select_pair_ids([record.pair_id for record in records if record.photo_ids & photo_ids]):
            yield from self._explain_pairs(pair_ids)

    def _explain_pairs(self, pair_ids: list[str]) -> Iterator[StageOutcome]:
        pairs = self.list_pairs(pair_ids)
        if not pairs:
            yield StageOutcome(stage="gates", outcome="unpublished", reason="no version has its pairs yet")
        for pair in pairs:
            yield StageOutcome(stage="gates", outcome=pair.status, reason=_describe_pair(pair), pair_ids=[pair.pair_id])

    def _list_pair_ids(self, call: Call) -> list[str]:
        return self._select_pair_ids([call.job.get_pair_id(path) for path in COMPOSITE_PATHS])

    def _select_pair_ids(self, pair_ids: list[str]) -> list[str]:
        return [pair_id for pair_id in pair_ids if not self._pair_ids or pair_id in self._pair_ids]


def _explain_admission(
    role: InputRole, photos: list[Photo], skip: InputOutcome | None, was_read: bool
) -> Iterator[StageOutcome]:
    """Yield the stages that precede matching, up to the one that skipped the input."""
    stages = ["track"] if role == "clip" else ["ingest", "screen"]
    if not skip:
        skip_stage = None
    elif skip.code in (SkipCode.NO_SCENE, SkipCode.NO_SHARED_TAG):
        skip_stage = "match"
    elif skip.code == SkipCode.SPLIT or (photos and skip.code in RESTRICTION_CODES):
        skip_stage = "split"
    else:
        skip_stage = stages[-1] if was_read else stages[0]
    for stage in (*stages, "split", "match"):
        if skip and stage == skip_stage:
            yield StageOutcome(stage=stage, outcome="skipped", code=skip.code, reason=skip.reason)
            return
        if stage in stages:
            yield StageOutcome(stage=stage, outcome="passed")
        elif stage == "split" and photos:
            yield StageOutcome(stage=stage, outcome=photos[0].side)


def _describe_pair(pair: Pair) -> str:
    reasons = [f"{gate.name}: {gate.reason}" for gate in pair.gates if gate.status == "fail"]
    reasons = reasons or [f"{gate.name}: {gate.reason}" for gate in pair.gates if gate.status == "not_checked"]
    if pair.decision:
        reasons.insert(0, f"A curator's decision: {pair.decision}.")
    return " ".join([f"{pair.path} pair, in {pair.split}.", *reasons])
