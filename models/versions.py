"""Model versions for job keys, cache keys and provenance. They contain no directory of the user's machine."""

import re
from collections.abc import Iterable
from pathlib import Path

from ..schemas.hashing import compute_sha256, compute_stable_hash
from .weights import find_local_model, list_model_files

SAMPLE_BYTES = 2**20


def get_model_version(name: str) -> str:
    """Return `name`, or for a local model its base name and a digest of the files that define it."""
    path = find_local_model(name)
    if path is None:
        return name
    return f"{path.name}@{_combine_digests(map(_hash_file_ends, list_model_files(path)))}"


def get_version_pattern(name: str) -> str:
    """Return a regular expression for every version under which a store may have recorded model `name`.

    The base name may differ. A format 1 store's digest also covers the other files that were in the directory at
    the time, so those are added incrementally, oldest first.
    """
    path = find_local_model(name)
    if path is None:
        return re.escape(name)
    file_digests = {file: _hash_file_ends(file) for file in list_model_files(path)}
    other_files = [file for file in path.rglob("*") if file.is_file() and file not in file_digests]
    digests = [_combine_digests(file_digests.values())]
    for added_file in sorted(other_files, key=lambda file: file.stat().st_ctime_ns):
        file_digests[added_file] = _hash_file_ends(added_file)
        digests.append(_combine_digests(file_digests[file] for file in sorted(file_digests)))
    return f".*@(?:{'|'.join(digests)})"


def _hash_file_ends(file: Path) -> str:
    """Hash the first and last `SAMPLE_BYTES`: a pipeline's weights are tens of gigabytes."""
    with file.open("rb") as stream:
        head = stream.read(SAMPLE_BYTES)
        stream.seek(-len(head), 2)
        return compute_sha256(head + stream.read())


def _combine_digests(digests: Iterable[str]) -> str:
    return compute_stable_hash(list(digests))[:8]
