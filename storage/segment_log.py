"""The files of one journal, whatever its records are. Each write creates a segment, so a crash corrupts no earlier one.

A segment is written before the head lists it, and deleted after the head has dropped it. So a listed segment that is
absent has been lost, whereas an unlisted one comes from an interrupted append or an earlier release, and is read.
"""

from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor

from pydantic import JsonValue

from .segments import (
    CHECKSUM_PREFIX,
    Head,
    add_checksum,
    get_checksum,
    get_head_file,
    get_segment_file,
    has_valid_checksum,
    merge_ranges,
)
from .store import MAX_CONNECTIONS, Store


class SegmentLog:
    """Call `read_segments` first. Not thread-safe. `get_summary` gives `Head.summary` at each write of the head."""

    def __init__(self, store: Store, name: str, get_summary: Callable[[], JsonValue]) -> None:
        self._store = store
        self._name = name
        self._get_summary = get_summary

    @property
    def file_count(self) -> int:
        return len(self._stored_numbers)

    @property
    def has_obsolete_files(self) -> bool:
        """True after an interrupted `commit_replacement`."""
        return any(number < self._start for number in self._stored_numbers)

    def read_segments(self) -> dict[int, bytes]:
        """Return the content of each segment by its number, in order, and set `problems`."""
        previous = None
        while True:
            snapshot = self._read_file(get_head_file(self._name)), self._list_numbers()
            contents = self._load_snapshot(*snapshot)
            if not self.problems or snapshot == previous:
                return contents
            previous = snapshot  # a writer may be compacting: problems count only if nothing has changed meanwhile

    def write_segment(self, data: bytes) -> int:
        """Return the new segment's number, which one of the `commit_` methods then lists in the head."""
        if self.head is None:
            self._write_head()  # first, so that a checksummed segment without a head proves that the head was lost
        self._last_number += 1
        self._stored_numbers.add(self._last_number)  # an upload that fails may still have arrived
        file = get_segment_file(self._name, self._last_number)
        content = add_checksum(file, data) if data else data
        self._store.write_bytes(file, content, exclusive=True)
        self.checksums[self._last_number] = get_checksum(file, content)
        if not data:
            self._head_checksums[self._last_number] = self.checksums[self._last_number]
        return self._last_number

    def commit_segments(self, *numbers: int) -> None:
        """List `numbers`, and every segment that was read, in the head."""
        self._ranges = merge_ranges([*self._ranges, *((number, number) for number in numbers)])
        if self._ranges:
            self._write_head()

    def commit_merge(self, numbers: Collection[int]) -> None:
        """List only `numbers`. They supersede the other segments, so one that is not deleted does no harm."""
        for file in self._drop_other_segments(numbers):
            self._store.discard(file)
        self._store.delete_discarded_files()
        self._stored_numbers = set(numbers)

    def commit_replacement(self, number: int) -> None:
        """List only `number`. The earlier segments are never read again, even if their deletion is interrupted."""
        self._start = number
        self._store.delete_files(self._drop_other_segments([number]))
        self._stored_numbers = {number}

    def _drop_other_segments(self, numbers: Collection[int]) -> list[str]:
        """Write a head that lists `numbers`, and return the other files."""
        self._ranges = merge_ranges((number, number) for number in numbers)
        self._head_checksums = {number: self.checksums[number] for number in numbers if number in self._head_checksums}
        self._write_head()
        return [get_segment_file(self._name, number) for number in sorted(self._stored_numbers.difference(numbers))]

    def _write_head(self) -> None:
        """Write the head if it has changed."""
        summary = self._get_summary()
        head = Head(ranges=self._ranges, checksums=self._head_checksums, start=self._start, summary=summary)
        if head != self.head:
            file = get_head_file(self._name)
            self._store.write_bytes(file, add_checksum(file, head.model_dump_json().encode()))
            self.head = head

    def _load_snapshot(self, head_data: bytes | None, stored_numbers: list[int]) -> dict[int, bytes]:
        self.problems: dict[str, str] = {}
        """The problem of each missing or damaged file."""
        self.head = self._parse_head(head_data)
        head = self.head or Head()
        listed_numbers = head.numbers
        numbers = [number for number in stored_numbers if number >= head.start]
        files = {number: get_segment_file(self._name, number) for number in sorted({*numbers, *listed_numbers})}
        with ThreadPoolExecutor(MAX_CONNECTIONS) as pool:
            results = zip(numbers, pool.map(self._read_file, (files[number] for number in numbers)), strict=True)
            contents = {number: data for number, data in results if data is not None}
        unchecksummed = {number for number, data in contents.items() if not data.startswith(CHECKSUM_PREFIX)}
        self._last_number = max([0, *stored_numbers, *listed_numbers])
        if listed_numbers and contents and min(contents) > max(listed_numbers) and min(contents) in unchecksummed:
            listed_numbers = set()  # an earlier release has compacted the journal, and left the head as it was
        if head_data is None and contents.keys() - unchecksummed:
            self.problems[get_head_file(self._name)] = "missing"
        self.problems |= {files[number]: "missing" for number in sorted({*numbers, *listed_numbers} - contents.keys())}

        self._start = head.start
        self._ranges = merge_ranges((number, number) for number in contents)
        self._stored_numbers = set(stored_numbers)
        self.checksums = {number: get_checksum(files[number], data) for number, data in contents.items()}
        self._head_checksums = {number: self.checksums[number] for number in unchecksummed}
        self.last_listed_number = max(listed_numbers, default=0)
        self.has_unverified_segments = bool(unchecksummed - listed_numbers)
        """True if an earlier release wrote a segment, and the head has no checksum for it."""
        for number, data in contents.items():
            if number not in unchecksummed:
                is_intact = has_valid_checksum(files[number], data)
            else:
                is_intact = number not in listed_numbers or head.checksums.get(number) == self.checksums[number]
            if not is_intact:
                self.problems[files[number]] = "damaged"
        return contents

    def _parse_head(self, data: bytes | None) -> Head | None:
        if data is None:
            return None
        file = get_head_file(self._name)
        if not has_valid_checksum(file, data):
            self.problems[file] = "damaged"
            return None
        return Head.model_validate_json(data)

    def _list_numbers(self) -> list[int]:
        names = self._store.list_files(f"records/{self._name}")
        stems = (name.rpartition("/")[2].removesuffix(".jsonl") for name in names)
        return [int(stem) for stem in stems if stem.isdigit()]  # ignores files such as .DS_Store

    def _read_file(self, file: str) -> bytes | None:
        try:
            return self._store.read_bytes(file)
        except FileNotFoundError:
            return None
