"""The review page's vectorized status equals `Pair.status`."""

from itertools import product

import numpy as np
import pytest
from support.synthetic_pairs import make_synthetic_pair, publish_pairs

from inshuman.review.service import ReviewService
from inshuman.review.status_table import DECISIONS, OUTCOMES, StatusTable
from inshuman.schemas.pairs import NON_OVERRIDABLE_GATES, GateResult
from inshuman.schemas.settings import Thresholds
from inshuman.storage.store import Store


@pytest.mark.parametrize(
    "gate_names",
    [[], ["identity"], ["licence"], *(["identity", "safety", "alignment", name] for name in NON_OVERRIDABLE_GATES[1:])],
    ids="+".join,
)
def test_the_table_equals_pair_status_for_every_outcome_and_decision(gate_names):
    cases = list(product(product(range(len(OUTCOMES)), repeat=len(gate_names)), DECISIONS))
    expected = []
    for outcomes, decision in cases:
        gates = [
            GateResult(name=name, status=OUTCOMES[outcome], score=None, reason="")
            for name, outcome in zip(gate_names, outcomes, strict=True)
        ]
        expected.append(make_synthetic_pair(0, [], gates=gates, decision=decision or None).status)
    outcomes, decisions = zip(*cases, strict=True)
    statuses = StatusTable(gate_names).get_statuses(np.array(outcomes, np.int8), np.array(decisions))
    assert statuses.tolist() == expected


def test_the_index_equals_pair_status_at_stored_and_overridden_thresholds(tmp_path):
    identity = GateResult(name="identity", status="pass", score=0.6, reason="")
    safety = GateResult(name="safety", status="not_checked", score=None, reason="")
    pasted = GateResult(name="pasted", status="fail", score=None, reason="")
    for number, gates in enumerate([[identity], [identity, safety], [pasted, identity]]):
        publish_pairs(tmp_path, [number], gates=gates)
    with ReviewService(Store(tmp_path)).open_index(None) as index:
        pairs = [index.get_pair(row) for row in range(3)]
        assert sorted(index.statuses) == ["accepted", "pending", "rejected"]
        assert index.statuses.tolist() == [pair.status for pair in pairs]
        assert index.is_acceptable.tolist() == [pasted not in pair.gates for pair in pairs]
        for threshold in (0.6, 0.61):
            expected = [pair.apply_thresholds(Thresholds(identity=threshold)).status for pair in pairs]
            assert index.compute_statuses({"identity": threshold}).tolist() == expected
