"""The rows of a stored version, in either format: pairs with their images."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa

from ..schemas.columns import SHARD_SCHEMA
from ..schemas.errors import CorruptFileError
from ..schemas.hashing import compute_sha256
from ..schemas.manifest import Manifest
from ..schemas.pairs import IMAGE_COLUMNS
from .catalog import ImageCatalog, read_intact_images
from .categories import Categories
from .pair_queries import match_split
from .pair_table import PairTable, dump_pair
from .parts import make_strings, pc
from .photo_files import PhotoFiles
from .row_groups import IndexRowGroups, RowGroups, ShardRowGroups, attach_images, list_index_columns
from .shards import Row, open_parquet
from .store import Store
from .versions import read_index_table


def open_row_groups(store: Store, manifest: Manifest, split: str, columns: Sequence[str] | None) -> RowGroups:
    if store.format == 1:
        return ShardRowGroups(store, (file.name for file in manifest.list_shards(split).values()), columns)
    table = read_index_table(store, manifest, list_index_columns(columns))
    return IndexRowGroups(ImageCatalog(store), table.filter(match_split(table, split)), columns)


def iterate_rows(store: Store, manifest: Manifest, pair_ids: Collection[str]) -> Iterator[Row]:
    """Yield the version's rows with `pair_ids`, in stored order. Raise `CorruptFileError` for a damaged image."""
    if store.format == 1:
        yield from _iterate_shard_rows(store, manifest, set(pair_ids))
        return
    table = _filter_pairs(read_index_table(store, manifest, list_index_columns(None)), pair_ids)
    groups = IndexRowGroups(ImageCatalog(store), table)
    del table
    for rows in map(groups.open_reader(store), range(len(groups.sizes))):
        yield from rows


class SampleReader:
    """Reads a few rows from the newest runs of a version, for a picture of it. Damaged rows are omitted."""

    def __init__(self, store: Store, manifest: Manifest, pairs: PairTable) -> None:
        self._store = store
        self._manifest = manifest
        self._pairs = pairs
        self._catalog = ImageCatalog(store)
        table = pairs.read_columns(["pair_id", "status", "side", "run"])
        run_numbers = Categories.from_column(table["run"]).map_values(lambda run: int(run[1:]) if run else 0, int)
        self._table = table.take(np.argsort(-run_numbers, kind="stable"))

    def read_rows(self, splits: Sequence[str], row_count: int, omitted_ids: Collection[str] = ()) -> Iterator[Row]:
        tables = (self._table.filter(match_split(self._table, split)) for split in splits)
        ids = (pair_id for table in tables for pair_id in table["pair_id"][: row_count + len(omitted_ids)].to_pylist())
        selected_ids = [pair_id for pair_id in ids if pair_id not in omitted_ids][:row_count]
        if self._store.format == 1:
            with suppress(CorruptFileError, FileNotFoundError):
                yield from _iterate_shard_rows(self._store, self._manifest, set(selected_ids))
            return
        rows = list(map(dump_pair, self._pairs.select(selected_ids)))
        locations = self._catalog.locate(digest for row in rows for digest in row["image_sha256"])
        images = dict(read_intact_images(self._store, locations, PhotoFiles(self._store)))
        positions = {digest: position for position, digest in enumerate(locations)}
        rows = [row for row in rows if images.keys() >= set(row["image_sha256"])]
        rows.sort(key=lambda row: max(map(positions.__getitem__, row["image_sha256"])), reverse=True)  # newest first
        yield from attach_images(rows, images, SHARD_SCHEMA.names)


def _filter_pairs(table: pa.Table, pair_ids: Collection[str]) -> pa.Table:
    return table.filter(pc.is_in(table["pair_id"], make_strings(pair_ids)))


def _iterate_shard_rows(store: Store, manifest: Manifest, pair_ids: set[str]) -> Iterator[Row]:
    """For a store in format 1. Only the row groups that have one of `pair_ids` are read."""
    with open_parquet(store, manifest.index.name) as index:
        paths = set(_filter_pairs(index.read(["pair_id", "shard"]), pair_ids)["shard"].to_pylist())
    for name in (file.name for path, file in manifest.list_shards().items() if path in paths):
        id_groups = ShardRowGroups(store, [name], ["pair_id"])
        read_ids = id_groups.open_reader(store)
        read_rows = ShardRowGroups(store, [name]).open_reader(store)
        for group in range(len(id_groups.sizes)):
            is_selected = any(row["pair_id"] in pair_ids for row in read_ids(group))
            for row in (row for row in read_rows(group) if row["pair_id"] in pair_ids) if is_selected else ():
                if [compute_sha256(row[column]["bytes"]) for column in IMAGE_COLUMNS] != row["image_sha256"]:
                    raise CorruptFileError(f"{store}/{name}")
                yield row
