"""Finds and counts pairs in a version's index without building a `PairTable`, which maps every id first."""

from collections import Counter
from collections.abc import Sequence

import pyarrow as pa

from ..schemas.manifest import StoredFile
from ..schemas.pairs import Pair
from .categories import count_combinations
from .objects import read_replicated
from .parts import open_part, pc
from .store import Store


class IndexSearch:
    """`parts` are oldest first, and a pair's last row counts. No Python value goes to Arrow: that imports pandas."""

    def __init__(self, store: Store, parts: Sequence[StoredFile]) -> None:
        self._files = [open_part(read_replicated(store, part)) for part in parts]
        self._ids = [file.read(["pair_id"], use_threads=False)["pair_id"].combine_chunks() for file in self._files]

    def find_pairs(self, id_prefix: str) -> list[Pair]:
        rows = {}
        for file, ids in zip(self._files, self._ids, strict=True):
            for index in pc.indices_nonzero(pc.starts_with(ids, id_prefix)).to_pylist():
                group = 0
                while index >= (row_count := file.metadata.row_group(group).num_rows):
                    index -= row_count
                    group += 1
                (row,) = file.read_row_group(group, use_threads=False).slice(index, 1).to_pylist()
                rows[row["pair_id"]] = row
        return list(map(Pair.model_validate, rows.values()))

    def count_values(self, *columns: str) -> Counter[tuple[str, ...]]:
        """Return the number of pairs with each combination of values in the string `columns`."""
        counts = Counter[tuple[str, ...]]()
        for index, file in enumerate(self._files):
            table = file.read(list(columns), use_threads=False)
            if later_ids := self._ids[index + 1 :]:
                table = table.filter(pc.invert(pc.is_in(self._ids[index], pa.concat_arrays(later_ids))))
            counts.update(count_combinations(*table.columns))
        return counts
