"""Pairs keyed by pair_id. They stay compressed in memory, and only those that are asked for are decoded."""

import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, KeysView, Sequence
from functools import lru_cache
from itertools import batched
from typing import NamedTuple, Self

import pyarrow as pa
import pyarrow.parquet as pq

from ..schemas.columns import INDEX_SCHEMA
from ..schemas.pairs import Pair
from .parts import GROUP_ROWS, encode_part, open_part, pc

MAX_BUFFERED_PAIRS = 2048
BATCH_ROWS = 16 * GROUP_ROWS
MAX_CACHED_GROUPS = 256
CATEGORY_COLUMNS = ("prompt", "models.list.element", "gates.list.element.name", "gates.list.element.status")
"""Long or numerous strings with few distinct values, and no null."""


class _Part(NamedTuple):
    file: pq.ParquetFile
    category_file: pq.ParquetFile
    """The same file. It gives `CATEGORY_COLUMNS` as dictionary arrays."""
    pair_ids: pa.ChunkedArray


class PairTable:
    """A list of parts, in which a later row supersedes an earlier one, and a buffer of the latest `put` calls."""

    def __init__(self, pairs: Iterable[Pair] = ()) -> None:
        self.changed_ids: set[str] = set()
        """The ids that were given to `put`."""
        self._lock = threading.RLock()
        self._parts: list[_Part] = []
        self._positions: dict[str, tuple[int, int] | None] = {}
        """The part and the row of each pair, or None if it is in the buffer."""
        self._buffer: dict[str, Pair] = {}
        self._get_group = lru_cache(MAX_CACHED_GROUPS)(_read_group)
        for pair in pairs:
            self.put(pair)

    @classmethod
    def from_parts(cls, parts: Iterable[bytes]) -> Self:
        table = cls()
        for data in parts:
            table._add_part(data)
        return table

    def copy(self) -> Self:
        """Return a table with the same pairs and no `changed_ids`."""
        table = type(self)()
        with self._lock:
            table._lock = self._lock  # the parts' readers are shared
            table._get_group = self._get_group
            table._parts = list(self._parts)
            table._positions = dict(self._positions)
            table._buffer = dict(self._buffer)
        return table

    @property
    def pair_ids(self) -> KeysView[str]:
        return self._positions.keys()

    def __len__(self) -> int:
        return len(self._positions)

    def __contains__(self, pair_id: str) -> bool:
        return pair_id in self._positions

    def __iter__(self) -> Iterator[Pair]:
        """Yield the pairs in pair_id order."""
        return self.select(self.pair_ids)

    def put(self, pair: Pair) -> None:
        with self._lock:
            self.changed_ids.add(pair.pair_id)
            self._buffer[pair.pair_id] = pair
            self._positions[pair.pair_id] = None
            if len(self._buffer) >= MAX_BUFFERED_PAIRS:
                self._flush_buffer()

    def get(self, pair_id: str) -> Pair | None:
        with self._lock:
            position = self._positions.get(pair_id)
            if position is None:
                return self._buffer.get(pair_id)
            group, row = divmod(position[1], GROUP_ROWS)
            table = self._get_group(self._parts[position[0]].file, group)
        return Pair.model_validate(table.slice(row, 1).to_pylist()[0])

    def select(self, pair_ids: Collection[str]) -> Iterator[Pair]:
        """As `get` for many ids, in pair_id order. Unknown ids are ignored."""
        for table in self.iterate_tables(pair_ids):
            for batch in table.to_batches(GROUP_ROWS):
                yield from map(Pair.model_validate, batch.to_pylist())

    def encode_part(self, pair_ids: Collection[str]) -> bytes:
        return encode_part(self.iterate_tables(pair_ids), INDEX_SCHEMA)

    def read_columns(self, columns: Sequence[str]) -> pa.Table:
        """Return `columns` of all pairs. Until the next `put`, every call gives the rows in the same order."""
        return self._read_current_rows(lambda part: part.file.read(columns, use_threads=False))

    def read_categories(self, columns: Sequence[str]) -> pa.Table:
        """As `read_columns`, in a fraction of the time and memory, for use with `storage.categories`."""
        return self._read_current_rows(lambda part: part.category_file.read(columns, use_threads=False))

    def iterate_tables(self, pair_ids: Collection[str]) -> Iterator[pa.Table]:
        """As `select`, in batches of rows."""
        with self._lock:
            known_ids = sorted(filter(self._positions.__contains__, pair_ids))
        return map(self._take_rows, batched(known_ids, BATCH_ROWS, strict=False))

    def _read_current_rows(self, read_part: Callable[[_Part], pa.Table]) -> pa.Table:
        with self._lock:
            if self._buffer or not self._parts:
                self._flush_buffer()
            tables = []
            for index, part in enumerate(self._parts, 1):
                table = read_part(part)
                if later_ids := [chunk for later in self._parts[index:] for chunk in later.pair_ids.chunks]:
                    table = table.filter(pc.invert(pc.is_in(part.pair_ids, pa.concat_arrays(later_ids))))
                tables.append(table)
        return pa.concat_tables(tables)

    def _take_rows(self, pair_ids: Sequence[str]) -> pa.Table:
        rows_by_group = defaultdict(list)
        with self._lock:
            for part, row in filter(None, map(self._positions.get, pair_ids)):
                rows_by_group[part, row // GROUP_ROWS].append(row % GROUP_ROWS)
            tables = [
                _read_group(self._parts[part].file, group).take(rows) for (part, group), rows in rows_by_group.items()
            ]
            tables.append(_make_table(filter(None, map(self._buffer.get, pair_ids))))
        return pa.concat_tables(tables).sort_by("pair_id")

    def _flush_buffer(self) -> None:
        pairs = map(self._buffer.__getitem__, sorted(self._buffer))
        self._add_part(encode_part([_make_table(pairs)], INDEX_SCHEMA))
        self._buffer = {}

    def _add_part(self, data: bytes) -> None:
        file = open_part(data)
        if "shard" in file.schema_arrow.names:
            data = _convert_format_1_index(file)
            file = open_part(data)
        category_file = open_part(data, metadata=file.metadata, read_dictionary=CATEGORY_COLUMNS)
        part = _Part(file, category_file, file.read(["pair_id"], use_threads=False)["pair_id"])
        part_index = len(self._parts)
        self._positions.update((pair_id, (part_index, row)) for row, pair_id in enumerate(part.pair_ids.to_pylist()))
        self._parts.append(part)


def dump_pair(pair: Pair) -> dict:
    return pair.model_dump() | {"status": pair.status}


def _make_table(pairs: Iterable[Pair]) -> pa.Table:
    return pa.Table.from_pylist(list(map(dump_pair, pairs)), INDEX_SCHEMA)


def _read_group(file: pq.ParquetFile, group: int) -> pa.Table:
    return file.read_row_group(group, use_threads=False)


def _convert_format_1_index(file: pq.ParquetFile) -> bytes:
    """Drop the column `shard`, and add the columns that the index predates."""

    def convert_table(table: pa.Table) -> pa.Table:
        columns = {field.name: pa.nulls(len(table), field.type) for field in INDEX_SCHEMA}
        columns["sampled"] = pc.fill_null(columns["sampled"], False)
        columns |= {name: table[name] for name in table.column_names if name in columns}
        return pa.table(columns, schema=INDEX_SCHEMA)

    return encode_part([convert_table(file.read(use_threads=False)).sort_by("pair_id")], INDEX_SCHEMA)
