"""Tables that are stored as a list of compressed Parquet parts, so that a change writes only its own rows."""

from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute
import pyarrow.parquet as pq

from ..schemas.manifest import StoredFile

GROUP_ROWS = 512
MERGE_FACTOR = 2

pc: Any = pyarrow.compute  # its functions are generated at import, so a type checker cannot see them


def count_kept_parts(parts: Sequence[StoredFile], new_row_count: int) -> int:
    """Return how many of `parts` precede a new part. The others are merged into it.

    Each part stays more than `MERGE_FACTOR` times as large as the next, so their number is logarithmic.
    """
    kept_count = len(parts)
    while kept_count and (row_count := parts[kept_count - 1].rows or 0) <= MERGE_FACTOR * new_row_count:
        new_row_count += row_count
        kept_count -= 1
    return kept_count


def encode_part(tables: Iterable[pa.Table], schema: pa.Schema, group_rows: int = GROUP_ROWS) -> bytes:
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(sink, schema, compression="zstd", write_statistics=False) as writer:
        for table in tables:
            writer.write_table(table, group_rows)
    return sink.getvalue().to_pybytes()


def open_part(data: bytes, **options: Any) -> pq.ParquetFile:
    return pq.ParquetFile(pa.BufferReader(data), **options)


def release_unused_memory() -> None:
    """Call this before work on whole columns: Arrow's allocator would keep the last ones' memory for a while."""
    pa.default_memory_pool().release_unused()


def make_strings(values: Iterable[str]) -> pa.Array:
    return pa.array(list(values), pa.string())
