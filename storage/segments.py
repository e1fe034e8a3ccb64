"""The files of a journal: numbered segments with a checksum each, and the head, which lists them."""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

from pydantic import BaseModel, JsonValue

from ..schemas.hashing import compute_sha256

HEADS = "heads"
CHECKSUM_PREFIX = b'{"_checksum":"'
CHECKSUM_LENGTH = 16


class Segment[R](NamedTuple):
    number: int
    records: list[R]


class Summary[R]:
    """Computes `Head.summary` incrementally. This base class stores nothing."""

    def add_record(self, record: R, replaced: R | None) -> None:
        """Account for `record`. `replaced` is the previous record with the same key, if any."""

    def dump_value(self) -> JsonValue:
        return None


class Head(BaseModel):
    """The segments that must exist. It is stored outside `records/`, so that it outlives a loss of that directory."""

    ranges: list[tuple[int, int]] = []
    """Segment numbers, both ends included."""
    checksums: dict[int, str] = {}
    """The checksums of segments that contain none: empty segments, and those written by earlier releases."""
    start: int = 0
    """The segment written by the last compaction. Lower numbers are obsolete."""
    summary: JsonValue = None
    """The data that recovery needs if segments are lost."""

    @property
    def numbers(self) -> set[int]:
        return {number for first, last in self.ranges for number in range(first, last + 1)}


def get_segment_file(journal_name: str, number: int) -> str:
    return f"records/{journal_name}/{number:010}.jsonl"


def get_head_file(journal_name: str) -> str:
    return f"{HEADS}/{journal_name}.json"


def merge_ranges(ranges: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """Sort disjoint inclusive `ranges`, and join the adjacent ones."""
    merged: list[tuple[int, int]] = []
    for first, last in sorted(ranges):
        if merged and merged[-1][1] + 1 == first:
            merged[-1] = (merged[-1][0], last)
        else:
            merged.append((first, last))
    return merged


def compute_checksum(file: str, data: bytes) -> str:
    """Hash the name `file` together with `data`, so that a copy of another file fails the check."""
    return compute_sha256(file.encode() + data)[:CHECKSUM_LENGTH]


def add_checksum(file: str, data: bytes) -> bytes:
    """Insert the checksum as the first key of the first JSON object in `data`. Earlier releases ignore that key."""
    return CHECKSUM_PREFIX + compute_checksum(file, data).encode() + b'",' + data[1:]


def get_checksum(file: str, data: bytes) -> str:
    """Return the checksum that `data` states, or compute it if there is none."""
    if not data.startswith(CHECKSUM_PREFIX):
        return compute_checksum(file, data)
    return data[len(CHECKSUM_PREFIX) : len(CHECKSUM_PREFIX) + CHECKSUM_LENGTH].decode(errors="replace")


def strip_checksum(data: bytes) -> bytes:
    if not data.startswith(CHECKSUM_PREFIX):
        return data
    return b"{" + data[len(CHECKSUM_PREFIX) + CHECKSUM_LENGTH + len(b'",') :]


def has_valid_checksum(file: str, data: bytes) -> bool:
    start = len(CHECKSUM_PREFIX) + CHECKSUM_LENGTH + len(b'",')
    digest = hashlib.sha256(file.encode() + b"{")
    digest.update(memoryview(data)[start:])  # a copy of a large segment would double its memory
    return data[:start] == CHECKSUM_PREFIX + digest.hexdigest()[:CHECKSUM_LENGTH].encode() + b'",'
