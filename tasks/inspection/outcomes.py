"""The journal of skipped inputs, which `explain` reads."""

from collections.abc import Mapping, Sequence
from operator import attrgetter

from ...schemas.inspection import InputOutcome, InputRole
from ...schemas.reasons import SkipCode
from ...schemas.results import SkippedInput
from ...storage.journal import Journal
from ...storage.store import Store
from ..ingest.input_index import compute_location_key
from ..ingest.inputs import Input

JOURNAL_NAME = "outcomes"
get_outcome_key = attrgetter("location_key", "role")


def open_outcomes(store: Store) -> Journal[InputOutcome]:
    return Journal(store, JOURNAL_NAME, InputOutcome, get_outcome_key)


def record_outcomes(
    store: Store, inputs: Mapping[str, Sequence[Input]], skipped: Mapping[InputRole, Sequence[SkippedInput]]
) -> None:
    """Record each role's `skipped` inputs, and clear the earlier skips of its other `inputs`."""
    journal = open_outcomes(store)
    earlier_names = {(outcome.role, outcome.name) for outcome in journal.list_all() if outcome.code}
    changed = []
    for role, skips in skipped.items():
        skips_by_name = {skip.input: skip for skip in skips if skip.code != SkipCode.FORGOTTEN}
        for item in inputs.get(role, ()) if skips_by_name or earlier_names else ():
            skip = skips_by_name.get(item.name)
            if skip or (role, item.name) in earlier_names:
                outcome = InputOutcome(
                    location_key=compute_location_key(item.location),
                    role=role,
                    name=item.name,
                    code=skip.code if skip else None,
                    reason=skip.reason if skip else "",
                )
                stored = journal.get(get_outcome_key(outcome))
                if outcome != stored and (skip or stored):
                    changed.append(outcome)
    journal.write(*changed)
    journal.compact_segments()
