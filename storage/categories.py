"""Arrow columns with few distinct values, as NumPy codes. A rule then runs once for each value, not for each row.

No Python or NumPy value is converted to Arrow, and `to_numpy` is not called: each of these imports pandas.
"""

from collections.abc import Callable, Collection
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from .parts import pc


class Categories(NamedTuple):
    values: list[Any]
    """It may hold values that no row has."""
    codes: np.ndarray
    """For each row, the index of its value."""

    @classmethod
    def from_column(cls, column: pa.ChunkedArray) -> Self:
        encoded = pc.dictionary_encode(column, null_encoding="encode").combine_chunks()
        return cls(encoded.dictionary.to_pylist(), np.from_dlpack(encoded.indices))

    def map_values(self, function: Callable[[Any], Any], dtype: type) -> np.ndarray:
        return np.fromiter(map(function, self.values), dtype)[self.codes]

    def match_values(self, values: Collection[Any]) -> np.ndarray:
        """Return a mask of the rows that have one of `values`."""
        return self.map_values(values.__contains__, bool)


def to_numbers(column: pa.ChunkedArray) -> np.ndarray:
    """`column` has no null."""
    return np.from_dlpack(column.combine_chunks())


def to_list(column: pa.ChunkedArray) -> list[Any]:
    """As `to_pylist`, with one object for all equal values. They are strings, numbers or lists of strings."""
    if not pa.types.is_list(column.type):
        return Categories.from_column(column).map_values(lambda value: value, object).tolist()
    values, codes = Categories.from_column(pc.list_flatten(column))
    ends = np.cumsum(to_numbers(pc.list_value_length(column))) * codes.itemsize
    data = codes.tobytes()
    keys = [data[start:end] for start, end in pairwise([0, *ends.tolist()])]
    lists = {key: [values[code] for code in np.frombuffer(key, codes.dtype)] for key in set(keys)}
    return list(map(lists.__getitem__, keys))


def count_combinations(*columns: pa.ChunkedArray) -> dict[tuple, int]:
    """Return the number of rows that have each combination of values."""
    categories = list(map(Categories.from_column, columns))
    shape = [len(values) or 1 for values, _ in categories]
    counts = np.bincount(np.ravel_multi_index([codes for _, codes in categories], shape))
    return {
        tuple(values[code] for (values, _), code in zip(categories, np.unravel_index(index, shape), strict=True)): count
        for index, count in enumerate(counts.tolist())
        if count
    }
