"""Rows with their images, in groups that are read together. The objects can be pickled for a loader's workers."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..schemas.columns import SHARD_SCHEMA
from ..schemas.pairs import IMAGE_COLUMNS
from .catalog import ImageCatalog
from .parts import pc, release_unused_memory
from .shards import Row, group_by_size, open_parquet
from .store import MAX_CONNECTIONS, Store

MAX_GROUP_ROWS = 2048


class RowGroups(Protocol):
    sizes: list[int]
    """The number of rows in each group."""

    def open_reader(self, store: Store) -> Callable[[int], list[Row]]:
        """Return a function that reads the group with a given index."""
        ...


class ShardRowGroups:
    """The row groups of shards that hold whole rows. `names` are the shards' files in `store`."""

    def __init__(self, store: Store, names: Iterable[str], columns: Sequence[str] | None = None) -> None:
        def read_footer(name: str) -> tuple[str, pq.FileMetaData]:
            with open_parquet(store, name) as parquet:
                return name, parquet.metadata

        with ThreadPoolExecutor(MAX_CONNECTIONS) as pool:
            self._footers = dict(pool.map(read_footer, names))
        self._groups = [
            (name, group) for name, footer in self._footers.items() for group in range(footer.num_row_groups)
        ]
        self._columns = list(columns or SHARD_SCHEMA.names)
        self.sizes = [self._footers[name].row_group(group).num_rows for name, group in self._groups]

    def open_reader(self, store: Store) -> Callable[[int], list[Row]]:
        def read_group(index: int) -> list[Row]:
            name, group = self._groups[index]
            with open_parquet(store, name, self._footers[name]) as parquet:
                rows = parquet.read_row_group(group, self._columns, use_threads=False).to_pylist()
            return [dict.fromkeys(self._columns) | row for row in rows]  # a shard may predate a column

        return read_group


class IndexRowGroups:
    """Rows of an index, in the order in which their images were stored. `table` has `list_index_columns(columns)`."""

    def __init__(self, catalog: ImageCatalog, table: pa.Table, columns: Sequence[str] | None = None) -> None:
        self._columns = list(columns or SHARD_SCHEMA.names)
        self._table = table.combine_chunks()
        self._order, row_bytes = _sort_rows(self._table, catalog)
        byte_groups = group_by_size(row_bytes[self._order].tolist(), lambda size: size)
        self.sizes = [
            min(len(group) - start, MAX_GROUP_ROWS)
            for group in byte_groups
            for start in range(0, len(group), MAX_GROUP_ROWS)
        ]

    def open_reader(self, store: Store) -> Callable[[int], list[Row]]:
        catalog = ImageCatalog(store)
        starts = [0, *accumulate(self.sizes)]

        def read_group(index: int) -> list[Row]:
            rows = self._table.take(self._order[starts[index] : starts[index + 1]]).to_pylist()
            indices = _get_image_indices(self._columns).values()
            images = catalog.read_images({row["image_sha256"][index] for row in rows for index in indices})
            return attach_images(rows, images, self._columns)

        return read_group


def list_index_columns(columns: Sequence[str] | None) -> list[str]:
    """Return the columns of the index from which the row columns `columns` are made."""
    names = ["pair_id", "image_sha256", "status", "side", *(columns or SHARD_SCHEMA.names)]
    return [name for name in dict.fromkeys(names) if name not in IMAGE_COLUMNS]


def _sort_rows(table: pa.Table, catalog: ImageCatalog) -> tuple[np.ndarray, np.ndarray]:
    """Return the row indices of `table` by the position of their last stored image, and each row's image bytes."""
    release_unused_memory()
    positions = pc.index_in(pc.list_flatten(table["image_sha256"]), catalog.table["sha256"])
    sizes, positions = (
        pc.fill_null(values, 0).to_numpy().reshape(-1, len(IMAGE_COLUMNS))
        for values in (catalog.table["size"].take(positions), positions)
    )
    keys = pa.table({"position": positions.max(1), "pair_id": table["pair_id"]})
    return pc.sort_indices(keys, [(name, "ascending") for name in keys.column_names]).to_numpy(), sizes.sum(1)


def attach_images(rows: list[Row], images: Mapping[str, bytes], columns: Sequence[str]) -> list[Row]:
    """Return `columns` of `rows`, which are from the index. `images` are PNGs by SHA-256."""
    image_indices = _get_image_indices(columns)
    for row in rows:
        for name, index in image_indices.items():
            row[name] = {"bytes": images[row["image_sha256"][index]], "path": f"{row['pair_id']}.{name}.png"}
    return [{name: row[name] for name in columns} for row in rows]


def _get_image_indices(columns: Sequence[str]) -> dict[str, int]:
    """Return the index in `image_sha256` of each image column among `columns`."""
    return {name: index for index, name in enumerate(IMAGE_COLUMNS) if name in columns}
