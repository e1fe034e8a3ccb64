"""The fast paths over the index and the journals give what the records' own rules give."""

import json
import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.synthetic_pairs import make_synthetic_pair

from inshuman.dataset_cards.pair_counts import count_pairs
from inshuman.schemas.pairs import SPLITS, GateResult
from inshuman.schemas.records import UNKNOWN_CALL_USD, Call, Photo, Provenance
from inshuman.schemas.settings import Thresholds
from inshuman.storage.json_lines import decode_lines, encode_lines
from inshuman.storage.pair_queries import find_threshold_changes, find_withheld_pairs, match_split
from inshuman.storage.pair_table import PairTable
from inshuman.tasks.publish.stale_pairs import PairColumns

SCORED_GATES = ("identity", "copy", "alignment", "judge")
UNSCORED_GATES = ("licence", "safety", "explicit", "pasted", "excluded", "judge")


def make_random_pair(generator):
    gates = []
    for name in generator.sample(SCORED_GATES + UNSCORED_GATES, generator.randrange(4)):
        score = generator.choice([0, 0.3, 0.5, 0.9, None]) if name in SCORED_GATES else None
        status = generator.choice(["pass", "pass", "fail", "not_checked"])
        gates.append(GateResult(name=name, status=status, score=score, reason=""))
    return make_synthetic_pair(
        generator.randrange(60),
        ["hash"] * 4,
        gates=gates,
        side=generator.choice(["train", "test"]),
        decision=generator.choice([None, None, "accepted", "rejected", "outdated"]),
        models=generator.sample("abc", generator.randrange(3)),
        person_licence=generator.choice([None, "CC0"]),
    )


@pytest.mark.parametrize("seed", range(12))
def test_each_query_over_columns_equals_the_rule_of_a_pair(seed, monkeypatch):
    monkeypatch.setattr("inshuman.storage.pair_table.MAX_BUFFERED_PAIRS", 25)
    generator = random.Random(seed)
    table = PairTable(make_random_pair(generator) for _ in range(10 * seed))
    pairs = list(table)
    thresholds = Thresholds(identity=generator.choice([0.3, 0.9]), copy=generator.choice([0, 0.5]))

    changed_ids = {pair.pair_id for pair in pairs if pair.apply_thresholds(thresholds) != pair}
    assert find_threshold_changes(table, thresholds) == changed_ids
    assert find_withheld_pairs(table) == {pair.pair_id for pair in pairs if pair.is_withheld}
    rows = table.read_columns(["pair_id", "status", "side"])
    for split in SPLITS:
        split_ids = rows["pair_id"].filter(match_split(rows, split)).to_pylist()
        assert sorted(split_ids) == [pair.pair_id for pair in pairs if pair.split == split]
    counts = count_pairs(table, 0)
    assert counts.pending == sum(pair.status == "pending" for pair in pairs)
    failure_counts = Counter(name for pair in pairs for name in pair.failed_gates)
    assert Counter({name: count.failed for name, count in counts.gates.items()}) == failure_counts
    columns = PairColumns(table)
    for name in ("models", "prompt", "person_licence", "cost_usd"):
        assert [columns.get_value(pair.pair_id, name) for pair in pairs] == [getattr(pair, name) for pair in pairs]


@given(st.binary(max_size=256), st.text(), st.none() | st.booleans())
def test_a_photo_is_decoded_as_it_was_encoded(thumbnail, text, has_consent):
    photo = Photo(
        id="id",
        size=(2, 1),
        thumbnail=thumbnail,
        role="scene",
        provenance=Provenance(origin=text),
        person_id=text,
        group=text,
        side="test",
        has_consent=has_consent,
        content_flags=["child"],
        captions={"scene": text},
    )
    data = encode_lines([photo, photo], Photo)
    assert decode_lines(data, Photo) == [photo, photo]
    assert decode_lines(data + data[:50], Photo) == [photo, photo, None]


@pytest.mark.parametrize("usd", [None, -1, 3e6])
def test_an_implausible_amount_from_an_earlier_release_is_replaced(usd):
    job = {"person": "p", "scene": "s", "generator": "g", "model": None, "seed": 0, "attempt": 1}
    line = json.dumps({"id": "id", "job": job, "frame": [1, 1], "sent": "2026-01-01T00:00:00Z", "usd": usd})
    assert [call.usd for call in decode_lines(line.encode(), Call)] == [UNKNOWN_CALL_USD]
