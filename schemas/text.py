"""Reading of user-supplied text files, and string formatting."""

import gzip
import json
import zlib
from pathlib import Path

from .errors import UsageError

MAX_TEXT_BYTES = 2**30


def read_text(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> str:
    """Read and decode `path`, which may be gzipped. `max_bytes` applies after decompression."""
    try:
        data = _read_bytes(path, max_bytes)
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}, line {line}: not UTF-8 text. Save the file as UTF-8.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise UsageError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None


def _read_bytes(path: Path, max_bytes: int) -> bytes:
    size_error = UsageError(f"{path} exceeds the limit of {max_bytes / 2**20:,g} MB of text.")
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
        if stream.seekable():  # seeking in a gzip stream decompresses it in constant memory
            stream.seek(max_bytes)
            if stream.read(1):
                raise size_error
            stream.seek(0)
        data = stream.read(max_bytes + 1)
    if len(data) > max_bytes:
        raise size_error
    return data


def replace_surrogates(text: str) -> str:
    """Replace surrogates with `?`. File names may contain undecodable bytes, which JSON and Parquet reject."""
    return text.encode(errors="replace").decode()


def format_count(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
