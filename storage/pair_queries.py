"""Queries over columns of the index, which decode no `Pair`. A property test ties each to the rule in `Pair`."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa

from ..schemas.pairs import SPLITS, WITHHOLDING_GATES
from ..schemas.settings import Thresholds
from .categories import Categories, to_numbers
from .pair_table import PairTable
from .parts import pc


class GateColumns:
    """The gate results of all pairs, flattened. `name` is always read, and so are `fields`."""

    def __init__(self, pairs: PairTable, *fields: str) -> None:
        self._table = pairs.read_categories(["pair_id", *(f"gates.list.element.{name}" for name in ("name", *fields))])
        self._gates = pc.list_flatten(self._table["gates"])

    def get_field(self, name: str) -> pa.ChunkedArray:
        return pc.struct_field(self._gates, name)

    def list_owners(self, is_selected: np.ndarray) -> set[str]:
        """Return the ids of the pairs that have a gate in `is_selected`, a mask over the results."""
        ends = np.cumsum(to_numbers(pc.list_value_length(self._table["gates"])))
        rows = np.searchsorted(ends, np.flatnonzero(is_selected), "right").tolist()
        return set(map(self._table["pair_id"].to_pylist().__getitem__, rows)) if rows else set()


def match_any(column: pa.ChunkedArray, words: Collection[str]) -> pa.ChunkedArray:
    """String kernels take Python strings as options; converting one to an Arrow value would import pandas."""
    return pc.match_substring_regex(column, f"^({'|'.join(words)})$")


def find_pairs_with_values(pairs: PairTable, column: str, values: Collection[str]) -> set[str]:
    table = pairs.read_columns(["pair_id", column])
    return set(table["pair_id"].filter(match_any(table[column], values)).to_pylist())


def find_pairs_with_gates(pairs: PairTable, gate_names: Collection[str]) -> set[str]:
    gates = GateColumns(pairs)
    return gates.list_owners(Categories.from_column(gates.get_field("name")).match_values(gate_names))


def find_withheld_pairs(pairs: PairTable) -> set[str]:
    """As `Pair.is_withheld`."""
    pair_ids = find_pairs_with_gates(pairs, WITHHOLDING_GATES)
    return pair_ids and pair_ids - find_pairs_with_values(pairs, "status", ["accepted"])


def find_threshold_changes(pairs: PairTable, thresholds: Thresholds) -> set[str]:
    """Return the ids of the pairs that `Pair.apply_thresholds` changes."""
    gates = GateColumns(pairs, "status", "score")
    names, statuses = (Categories.from_column(gates.get_field(field)) for field in ("name", "status"))
    scores = gates.get_field("score")
    has_score = to_numbers(pc.is_valid(scores).cast(pa.uint8())).view(bool)
    scored_codes = names.codes[has_score]
    limits = np.zeros(len(names.values))
    for code in np.flatnonzero(np.bincount(scored_codes)):
        limits[code] = thresholds.get_threshold(names.values[code])
    is_passed = np.zeros(len(has_score), bool)
    is_passed[has_score] = to_numbers(scores.drop_null()) >= limits[scored_codes]
    is_stale = np.where(is_passed, ~statuses.match_values(["pass"]), ~statuses.match_values(["fail"]))
    return gates.list_owners(np.logical_and(has_score, is_stale))


def match_split(table: pa.Table, split: str) -> pa.ChunkedArray:
    """Return a mask of the rows whose `Pair.split` is `split`. `table` has `status` and `side`."""
    is_accepted = match_any(table["status"], ["accepted"])
    return pc.invert(is_accepted) if split == "rejected" else pc.and_(is_accepted, match_any(table["side"], [split]))


def count_splits(pairs: PairTable) -> dict[str, int]:
    table = pairs.read_columns(["status", "side"])
    return {split: pc.sum(match_split(table, split)).as_py() or 0 for split in SPLITS}


def list_image_digests(pairs: PairTable) -> pa.Array:
    """Return the distinct values of `image_sha256`."""
    return pc.unique(pc.list_flatten(pairs.read_columns(["image_sha256"])["image_sha256"]))
