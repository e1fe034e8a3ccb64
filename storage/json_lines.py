"""Records as JSON lines: encoding, decoding, and a search that decodes nothing."""

import io
import mmap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import is_dataclass
from functools import cache

import msgspec
from pydantic import TypeAdapter, ValidationError

from .segments import strip_checksum

type Buffer = bytes | mmap.mmap

_get_adapter = cache(TypeAdapter)


def encode_lines[R](records: Iterable[R], record_type: type[R]) -> bytes:
    dump_json = _get_adapter(record_type).dump_json
    return b"".join(dump_json(record) + b"\n" for record in records)


def decode_line[R](line: bytes, record_type: type[R]) -> R | None:
    """Return None if `line` is invalid."""
    try:
        return _get_adapter(record_type).validate_json(strip_checksum(line))
    except ValidationError:
        return None


def decode_lines[R](data: bytes, record_type: type[R]) -> Sequence[R | None]:
    """As `decode_line` for each line. msgspec is four times as fast as pydantic, but runs none of its validators."""
    if is_dataclass(record_type):
        with suppress(ValueError):
            decoder = msgspec.json.Decoder(record_type, dec_hook=lambda type_, text: type_.from_json(text))
            return decoder.decode_lines(data)
    return [decode_line(line, record_type) for line in io.BytesIO(data)]


def find_lines(data: Buffer, pattern: bytes) -> Iterator[tuple[int, int]]:
    """Yield the start and end offset of each line that contains `pattern`."""
    position = data.find(pattern)
    while 0 <= position < len(data):
        end = data.find(b"\n", position) + 1 or len(data)
        yield data.rfind(b"\n", 0, position) + 1, end
        position = data.find(pattern, end)
