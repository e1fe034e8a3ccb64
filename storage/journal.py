"""Durable records by key, on a `SegmentLog`."""

import threading
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass

from ..schemas.errors import IncompleteRecordsError
from .json_lines import decode_line, decode_lines, encode_lines, find_lines
from .segment_log import SegmentLog
from .segments import Head, Segment, Summary, get_segment_file
from .store import Store

MAX_FILES = 200


@dataclass(eq=False)
class _Append[R]:
    records: Sequence[R]
    is_written: bool = False


class Journal[R]:
    """An append-only log of records. The last record written for a key supersedes the earlier ones.

    If a file is missing or damaged, opening raises `IncompleteRecordsError`; with `strict=False` it fills `problems`.
    Each write stores the value of a `summary_type` instance in the head. An append never iterates over earlier records.
    With `is_lazy`, which excludes a summary, checksums are verified on opening and records are parsed on first use.
    """

    def __init__(
        self,
        store: Store,
        name: str,
        record_type: type[R],
        key: Callable[[R], Hashable],
        summary_type: type[Summary[R]] = Summary,
        strict: bool = True,
        is_lazy: bool = False,
    ) -> None:
        self.name = name
        self.key = key
        self._record_type = record_type
        self._summary_type = summary_type
        self._lock = threading.Lock()
        self._write_lock = threading.RLock()
        self._queue: list[_Append[R]] = []
        self._clear_records()
        self._log = SegmentLog(store, name, lambda: self._summary.dump_value())
        self._unparsed = self._log.read_segments()
        self.problems = self._log.problems
        """The problem of each missing or damaged file."""
        self.last_listed_number = self._log.last_listed_number
        self.unverified_segments: list[Segment[R]] = []
        """The segments after `last_listed_number`, if an earlier release wrote any of them."""
        if self._log.has_unverified_segments:
            segments = self._parse_segments()
            self.unverified_segments = [segment for segment in segments if segment.number > self.last_listed_number]
        elif not is_lazy:
            self._parse_segments()
        if strict and self.problems:
            raise IncompleteRecordsError(store.location, self.problems)

    @property
    def head(self) -> Head | None:
        return self._log.head

    def get(self, key: Hashable) -> R | None:
        if self._unparsed:
            self._parse_segments()
        return self._latest.get(key)

    def find(self, key: Hashable, text: str) -> R | None:
        """As `get`, but parse only the lines that contain `text`, as every line with `key` must."""
        for data in reversed(list(self._unparsed.values())):
            for start, end in reversed(list(find_lines(data, text.encode()))):
                record = decode_line(data[start:end], self._record_type)
                if record and self.key(record) == key:
                    return record
        return self._latest.get(key)

    def list_all(self) -> list[R]:
        self._parse_segments()
        with self._lock:
            return list(self._latest.values())

    def list_checksums(self) -> list[str]:
        """Return the checksum of each segment, for a later `list_changed`."""
        self._parse_segments()
        with self._write_lock:
            return [self._log.checksums[number] for number in self._keys_by_segment]

    def list_changed(self, checksums: Collection[str]) -> list[R]:
        """Return the records that were written since `checksums` were listed, and those that a merge has rewritten."""
        self._parse_segments()
        with self._write_lock:
            numbers = [number for number in self._keys_by_segment if self._log.checksums[number] not in checksums]
            return [self._latest[key] for number in numbers for key in self._keys_by_segment[number]]

    def write(self, *records: R) -> None:
        """Return when `records` are durable. Appends that wait for the lock together share one segment."""
        if not records:
            return
        append = _Append(records)
        self._queue.append(append)
        with self._write_lock:
            batch = [entry for entry in list(self._queue) if not entry.is_written]
            try:
                if not append.is_written:
                    self._append_records([record for entry in batch for record in entry.records])
                    for entry in batch:
                        entry.is_written = True
            finally:
                self._queue.remove(append)

    def compact_segments(self) -> None:
        """List every segment in the head, and merge them if there are more than `MAX_FILES`."""
        with self._write_lock:
            if self._log.has_obsolete_files:
                self.retain(lambda _: True)
            elif self._log.file_count > MAX_FILES:
                self._merge_last_segments()
            else:
                self._log.commit_segments()

    def retain(self, is_kept: Callable[[R], bool]) -> None:
        """Keep the records for which `is_kept` is true. A crash may leave the others, until this is called again."""
        with self._write_lock:
            self.replace_all(list(filter(is_kept, self.list_all())))

    def replace_all(self, records: Sequence[R]) -> None:
        """Replace all segments with one that holds `records`."""
        with self._write_lock:
            number = self._log.write_segment(encode_lines(records, self._record_type))
            with self._lock:
                self._clear_records()
                self._index_records(number, records)
            self._log.commit_replacement(number)

    def _append_records(self, records: Sequence[R]) -> None:
        if self._log.file_count >= MAX_FILES:
            self._merge_last_segments()
        data = encode_lines(records, self._record_type)
        number = self._log.write_segment(data)
        with self._lock:
            if self._unparsed:
                self._unparsed[number] = data
            else:
                self._index_records(number, records)
        self._log.commit_segments(number)

    def _merge_last_segments(self) -> None:
        """Replace at least half of the segments, and each earlier one that is not much larger than they are together.

        The new segment has the highest number, so a replaced one that is not deleted is superseded by it.
        """
        self._parse_segments()
        kept_numbers = sorted(self._keys_by_segment)
        merged_keys: list[list[Hashable]] = []
        while kept_numbers and (
            len(kept_numbers) > MAX_FILES // 2
            or len(self._keys_by_segment[kept_numbers[-1]]) <= 2 * sum(map(len, merged_keys))
        ):
            merged_keys.append(self._keys_by_segment[kept_numbers.pop()])
        keys = list(dict.fromkeys(key for segment_keys in reversed(merged_keys) for key in segment_keys))
        keys_by_segment = {number: self._keys_by_segment[number] for number in kept_numbers}
        if keys:
            data = encode_lines(map(self._latest.__getitem__, keys), self._record_type)
            keys_by_segment[self._log.write_segment(data)] = keys
        self._keys_by_segment = keys_by_segment
        self._log.commit_merge(keys_by_segment.keys())

    def _clear_records(self) -> None:
        self._latest: dict[Hashable, R] = {}
        self._unparsed: dict[int, bytes] = {}
        self._keys_by_segment: dict[int, list[Hashable]] = {}
        self._summary = self._summary_type()

    def _parse_segments(self) -> list[Segment[R]]:
        """Index the segments that are not yet parsed, and return them."""
        segments = []
        with self._lock:
            for number, data in self._unparsed.items():
                decoded = decode_lines(data, self._record_type)
                records = [record for record in decoded if record is not None]
                if len(records) < len(decoded):
                    self.problems[get_segment_file(self.name, number)] = "damaged"
                self._index_records(number, records)
                segments.append(Segment(number, records))
            self._unparsed = {}
        return segments

    def _index_records(self, number: int, records: Sequence[R]) -> None:
        keys = self._keys_by_segment[number] = list(map(self.key, records))
        for key, record in zip(keys, records, strict=True):
            self._summary.add_record(record, self._latest.get(key))
            self._latest[key] = record
