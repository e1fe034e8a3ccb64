"""`Pair.status` for many pairs at once, as a lookup table that is filled by calling it."""

from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from ..schemas.pairs import GateResult, Pair, Status

OUTCOMES = ("pass", "not_checked", "fail")
PASS, NOT_CHECKED, FAIL = range(len(OUTCOMES))
DECISIONS = ("", "accepted", "rejected", "outdated")
"""The values of `Pair.decision`, with "" for None."""


@cache
def is_overridable(gate_name: str) -> bool:
    """Return whether a curator can accept a pair that fails this gate."""
    return _get_pair_status([(gate_name, FAIL)], "accepted") == "accepted"


class StatusTable:
    """Gates are in two groups, overridable or not. A status depends on the decision and on each group's outcomes."""

    def __init__(self, gate_names: Sequence[str]) -> None:
        # A key has one bit for each combination of group and outcome. Any gate of a group can represent it.
        offsets = [0 if is_overridable(name) else len(OUTCOMES) for name in gate_names]
        gate_by_bit = {
            offset + outcome: (name, outcome)
            for name, offset in zip(gate_names, offsets, strict=True)
            for outcome in range(len(OUTCOMES))
        }
        statuses = []
        for key in range(2 ** (2 * len(OUTCOMES))):
            gates = [gate for bit, gate in gate_by_bit.items() if key & (1 << bit)]
            statuses.append([_get_pair_status(gates, decision) for decision in DECISIONS])
        self._statuses = np.array(statuses)
        self._bit_offsets = np.array(offsets, np.int8)

    def get_statuses(self, outcomes: NDArray[np.int8], decisions: NDArray[np.str_]) -> NDArray[np.str_]:
        """Return the (pairs,) statuses.

        `outcomes` is (pairs, gates), with indices into `OUTCOMES`. `decisions` is (pairs,), with values of `DECISIONS`.
        """
        keys = np.bitwise_or.reduce(1 << (outcomes + self._bit_offsets), axis=1)
        decision_indices = (decisions[:, None] == np.array(DECISIONS)).argmax(axis=1)
        return self._statuses[keys, decision_indices]


def _get_pair_status(outcomes: Iterable[tuple[str, int]], decision: str) -> Status:
    gates = [GateResult(name=name, status=OUTCOMES[outcome], score=None, reason="") for name, outcome in outcomes]
    return Pair.model_construct(gates=gates, decision=decision or None).status
