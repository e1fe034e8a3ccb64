"""Finds the stored pairs that a build or `publish` may change, from columns of the index. The others stay encoded."""

from collections.abc import Mapping
from functools import cached_property
from itertools import count
from typing import Any

from ...schemas.decisions import PairSnapshot
from ...schemas.exclusions import EXCLUSION_GATE, PAIR_FIELD_BY_KIND, list_kinds
from ...schemas.pairs import GateResult
from ...storage.categories import to_list
from ...storage.decision_history import DecisionHistory
from ...storage.pair_queries import find_pairs_with_gates
from ...storage.pair_table import BATCH_ROWS, PairTable
from ..pairs.restrictions import PHOTO_GATE_NAMES


def find_decision_changes(pairs: PairTable, log: DecisionHistory) -> set[str]:
    """Return a superset of the ids of the pairs that `log.apply_decisions` changes."""
    if not log.entries:
        return set()
    table = pairs.read_columns(["pair_id", "path", "image_sha256", "decision", "sampled"])
    changed_ids = _find_exclusion_changes(pairs, log)
    for batch in table.to_batches(BATCH_ROWS):
        for pair_id, path, digests, decision, is_sampled in zip(*batch.to_pydict().values(), strict=True):
            if log.has_decisions(pair_id, PairSnapshot.get_composite(pair_id, path, digests)):
                snapshot = PairSnapshot.from_row(pair_id, path, digests)
                if (log.resolve_decision(snapshot, decision), log.is_sampled(snapshot)) != (decision, is_sampled):
                    changed_ids.add(pair_id)
    return changed_ids


def _find_exclusion_changes(pairs: PairTable, log: DecisionHistory) -> set[str]:
    kinds = list_kinds(log.list_exclusions())
    if not kinds:
        return set()
    table = pairs.read_columns(["pair_id", *(PAIR_FIELD_BY_KIND[kind] for kind in kinds)])
    pair_ids = table["pair_id"].to_pylist()
    excluded_ids = set()
    for kind in kinds:
        values = to_list(table[PAIR_FIELD_BY_KIND[kind]])
        excluded_values = {value for value in set(values) if log.find_excluded_kind({kind: value})}
        excluded_ids.update(
            pair_id for pair_id, value in zip(pair_ids, values, strict=True) if value in excluded_values
        )
    marked_ids = find_pairs_with_gates(pairs, [EXCLUSION_GATE])
    return excluded_ids ^ marked_ids if len(kinds) == 1 else excluded_ids | marked_ids  # the gate names a kind


class PairColumns:
    """A snapshot of `pairs`, for comparing many of them with the records. Each column is read on first use."""

    def __init__(self, pairs: PairTable) -> None:
        self._pairs = pairs.copy()
        self._columns: dict[str, list[Any]] = {}

    def __contains__(self, pair_id: str) -> bool:
        return pair_id in self._pairs

    def get_value(self, pair_id: str, name: str) -> Any:
        """Return None for an unknown pair."""
        row = self._rows.get(pair_id)
        return None if row is None else self._get_column(name)[row]

    def is_current(self, pair_id: str, fields: Mapping[str, Any], restrictions: list[GateResult]) -> bool:
        """Return whether the pair exists, and has the values in `fields` and exactly `restrictions`."""
        row = self._rows.get(pair_id)
        if row is None or self._restrictions.get(pair_id, []) != restrictions:
            return False
        return [self._get_column(name)[row] for name in fields] == list(fields.values())

    def is_scored_with(self, pair_id: str, model_names: list[str]) -> bool:
        """Return whether the pair needs no scoring. False for every pending pair, even a withheld one."""
        row = self._rows.get(pair_id)
        if row is None or self._get_column("status")[row] == "pending":
            return False
        return self._get_column("models")[row] == model_names

    @cached_property
    def _rows(self) -> dict[str, int]:
        return dict(zip(self._pairs.read_columns(["pair_id"])["pair_id"].to_pylist(), count()))

    @cached_property
    def _restrictions(self) -> dict[str, list[GateResult]]:
        pair_ids = find_pairs_with_gates(self._pairs, PHOTO_GATE_NAMES)
        return {
            pair.pair_id: [gate for gate in pair.gates if gate.name in PHOTO_GATE_NAMES]
            for pair in self._pairs.select(pair_ids)
        }

    def _get_column(self, name: str) -> list[Any]:
        if name not in self._columns:
            self._columns[name] = to_list(self._pairs.read_categories([name])[name])
        return self._columns[name]
