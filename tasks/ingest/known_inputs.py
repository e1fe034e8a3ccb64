"""The outcome of each input in the last build, so that the next one reads and screens only what has changed."""

import os
from collections import Counter
from collections.abc import Sequence
from importlib.metadata import version as installed_version

from ...schemas.allocation import pause_garbage_collection
from ...schemas.hashing import compute_sha256, compute_stable_hash
from ...schemas.reasons import SkipCode
from ...schemas.records import Role
from ...schemas.results import SkippedInput
from ..execution.context import StageContext
from ..generators import Generator
from ..screen.content import REVISION
from .candidates import Candidate, Outcome
from .inputs import File, Input

SUBJECT = "known-inputs"
UNSTABLE_CODES = (SkipCode.UNREADABLE, SkipCode.LICENCE, SkipCode.CONSENT)
"""These can change while the input and the settings do not."""

Entry = str | tuple[SkipCode, str, str | None]
"""The id of an input's photo, or the code, reason and photo id of its failed screening."""
Entries = dict[str, Entry]
"""By the stamp of the input."""


class KnownInputs:
    """The entries are cached under the settings, the models and the removals. `forget` deletes them."""

    @pause_garbage_collection()
    def __init__(self, inputs: Sequence[Input], role: Role, generator: Generator | None, context: StageContext) -> None:
        self._context = context
        settings = context.settings
        self._recipe = [
            role,
            context.store.location,
            installed_version("inshuman"),
            REVISION,
            settings.model_dump(mode="json", include={"ingest", "screening"}),
            context.photos.models.pair_versions,
            generator and [settings.generator, generator.model],
            compute_stable_hash(sorted(removal.id for removal in context.records.removals.list_all())),
        ]
        has_photos = bool(context.photos.stored_ids)
        self._stored: Entries = (has_photos and context.photos.cache.find_value(SUBJECT, self._recipe, Entries)) or {}
        self._entries: Entries = {}
        self._new_stamps: dict[str, str] = {}
        """By input name. The stamp is empty for a name that is listed twice."""
        self.candidates: dict[str, Candidate] = {}
        """The known inputs that were admitted, by photo id. Their `metadata` is the stored photo."""
        self.skipped: list[SkippedInput] = []
        self.new_inputs: list[Input] = []
        name_counts = Counter(item.name for item in inputs)
        for item in inputs:
            stamp = _compute_stamp(item) if name_counts[item.name] == 1 else ""
            entry = self._stored.get(stamp)
            if entry and self._add_outcome(item, role, entry):
                self._entries[stamp] = entry
            else:
                self.new_inputs.append(item)
                self._new_stamps[item.name] = stamp

    def is_new(self, item: Input) -> bool:
        return item.name in self._new_stamps

    def remove_displaced(self, outcomes: Sequence[Outcome]) -> None:
        """Remove from `candidates` each that `outcomes` skip, such as for a new copy that refuses consent."""
        for skip in outcomes:
            if isinstance(skip, SkippedInput) and skip.photo_id and skip.input not in self._new_stamps:
                del self.candidates[skip.photo_id]

    def save(self, admitted: Sequence[Candidate], screened_out: Sequence[SkippedInput]) -> None:
        """Add the outcomes of `new_inputs`. An input with any other outcome is examined again by the next build."""
        listed_ids = set(map(id, self.new_inputs))
        for candidate in admitted:
            if id(candidate.input) in listed_ids:  # `ingest` replaces an input whose host opts out of AI training
                self._entries[self._new_stamps[candidate.input.name]] = candidate.metadata.id
        for skip in screened_out:
            if skip.code not in UNSTABLE_CODES:
                self._entries[self._new_stamps[skip.input]] = skip.code, skip.reason, skip.photo_id
        self._entries.pop("", None)
        if self._entries != self._stored and not self._context.dry_run:
            self._context.photos.cache.put_value(SUBJECT, self._recipe, self._entries)

    def _add_outcome(self, item: Input, role: Role, entry: Entry) -> bool:
        """Return False if `item` must be examined again: its photo is missing, or another input has it too."""
        if not isinstance(entry, str):
            self.skipped.append(SkippedInput(input=item.name, code=entry[0], reason=entry[1], photo_id=entry[2]))
            return True
        photo = self._context.records.photos.get((role, entry))
        if not photo or entry in self.candidates or entry not in self._context.photos.stored_ids:
            return False
        self.candidates[entry] = Candidate(item, photo)
        return True


def _compute_stamp(item: Input) -> str:
    """Hash what reading, screening and the input index depend on. Return "" if the file cannot be found."""
    location = item.location
    source, *position = vars(location).values()
    stamp = f"{source}\0{position}\0{item.provenance.origin}\0{item.provenance.licence!r}\0{item.person_id!r}"
    if isinstance(location, File):
        try:
            status = os.stat(str(source))  # noqa: PTH116 (speed)
        except OSError, ValueError:
            return ""
        stamp += f"\0{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    stamp += f" {item.has_consent} {not (item.mask or item.clean_plate)}"
    return compute_sha256(stamp.encode(errors="surrogatepass"))[:24]
