"""Finds a few records of a large journal by a byte search, without a lock and without parsing the others."""

import json
import mmap
import re
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property

from ..schemas.errors import CorruptFileError
from .json_lines import Buffer, decode_line, find_lines
from .store import MAX_CONNECTIONS, Store


class JournalSearch[R]:
    """A snapshot of a journal's segments. Their checksums are not verified."""

    def __init__(self, store: Store, name: str, record_type: type[R], key: Callable[[R], Hashable]) -> None:
        self._store = store
        self._name = name
        self._record_type = record_type
        self._key = key
        self._spans: dict[tuple[str, bytes], list[tuple[int, int]]] = {}

    def find_records(self, values: Iterable[str]) -> list[R]:
        """Return, for each key, the last record that has one of `values` as a whole string, in any field."""
        return self._find_patterns(list(map(_encode_string, set(values))))

    def find_containing(self, text: str) -> list[R]:
        """As `find_records`, for a part of a string. Every record contains the empty one."""
        return self._find_patterns([_encode_string(text)[1:-1]])

    def _find_patterns(self, patterns: list[bytes]) -> list[R]:
        latest: dict[Hashable, R] = {}
        for file, data in self._segments.items() if patterns else ():
            for start, end in sorted({span for pattern in patterns for span in self._get_spans(file, pattern)}):
                record = decode_line(data[start:end], self._record_type)
                if record is None:
                    raise CorruptFileError(f"{self._store}/{file}")
                latest[self._key(record)] = record
        return list(latest.values())

    def _get_spans(self, file: str, pattern: bytes) -> list[tuple[int, int]]:
        if (file, pattern) not in self._spans:
            self._spans[file, pattern] = list(find_lines(self._segments[file], pattern))
        return self._spans[file, pattern]

    @cached_property
    def _segments(self) -> dict[str, Buffer]:
        while True:
            files = [
                file for file in self._store.list_files(f"records/{self._name}") if re.search(r"/\d+\.jsonl$", file)
            ]
            with suppress(FileNotFoundError), ThreadPoolExecutor(MAX_CONNECTIONS) as pool:  # a writer may be compacting
                return dict(zip(files, pool.map(self._read_segment, files), strict=True))

    def _read_segment(self, file: str) -> Buffer:
        """Copying a large local segment would take longer than searching it."""
        if self._store.is_remote:
            return self._store.read_bytes(file)
        with self._store.open(file) as stream:
            return mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) if stream.read(1) else b""


def _encode_string(text: str) -> bytes:
    return json.dumps(text, ensure_ascii=False).encode(errors="replace")
