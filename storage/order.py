"""The assignment and order of rows for readers. It is deterministic, so processes need no coordination."""

from collections.abc import Iterator, Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np

SHUFFLE_WINDOW_GROUPS = 6
"""The number of row groups that are held in memory and shuffled together."""


class RowRange(NamedTuple):
    """The rows [start, stop) of an epoch, of which the first `consumed_count` have already been read."""

    start: int
    stop: int
    consumed_count: int = 0


def get_row_range(
    row_count: int, rank: int, world_size: int, worker_index: int, worker_count: int, batch_size: int, batches_done: int
) -> RowRange:
    """Return a worker's rows. A DataLoader polls its workers round-robin, so rows are assigned in whole batches."""
    rank_start = row_count * rank // world_size
    rank_stop = row_count * (rank + 1) // world_size
    slot = (worker_index + batches_done) % worker_count  # a resumed loader restarts at its first worker

    def count_rows(slot: int, limit: int) -> int:
        """Count the rows of `slot` among the rank's first `limit` rows."""
        round_count, remainder = divmod(min(limit, rank_stop - rank_start), worker_count * batch_size)
        return round_count * batch_size + min(max(remainder - slot * batch_size, 0), batch_size)

    start = rank_start + sum(count_rows(earlier_slot, row_count) for earlier_slot in range(slot))
    return RowRange(start, start + count_rows(slot, row_count), count_rows(slot, batches_done * batch_size))


def iterate_windows(
    group_sizes: Sequence[int], row_range: RowRange, seed: Sequence[int] | None
) -> Iterator[list[tuple[int, int]]]:
    """Yield `row_range` as lists of (row group, row), each within `SHUFFLE_WINDOW_GROUPS` row groups.

    If `seed` is None, the rows are in stored order.
    """
    group_count = len(group_sizes)
    order = np.random.default_rng(seed).permutation(group_count).tolist() if seed else range(group_count)
    group_rows = []
    offset = 0
    for group in order:
        rows = range(max(row_range.start - offset, 0), min(row_range.stop - offset, group_sizes[group]))
        if rows:
            group_rows.append((group, rows))
        offset += group_sizes[group]
    skip_count = row_range.consumed_count
    for window_groups in batched(group_rows, SHUFFLE_WINDOW_GROUPS if seed else 1, strict=False):
        window = [(group, row) for group, rows in window_groups for row in rows]
        if len(window) > skip_count:
            if seed:
                permutation = np.random.default_rng([*seed, *window[0]]).permutation(len(window))
                window = [window[index] for index in permutation]
            yield window[skip_count:]
        skip_count = max(skip_count - len(window), 0)
