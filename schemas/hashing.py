"""Stable hashes of content and settings."""

import hashlib
import json
from typing import Any

from .person_ids import list_normal_forms, normalize_person_id

_ENCODER = json.JSONEncoder(sort_keys=True)


def compute_sha256(data: Any) -> str:
    """Return the hex digest of `data`, which is any object that supports the buffer protocol."""
    return hashlib.sha256(data).hexdigest()


def compute_stable_hash(*parts: Any) -> str:
    """Return 32 hex digits that depend only on `parts`, which must be JSON-serialisable."""
    return compute_sha256(_ENCODER.encode(parts).encode())[:32]


def hash_person_id(person_id: str) -> str:
    return compute_stable_hash("person", normalize_person_id(person_id))


def list_person_keys(person_id: str) -> set[str]:
    """Return every hash that a record may have for `person_id`: earlier releases hashed the normal form as given."""
    given_keys = {compute_stable_hash("person", form.strip().casefold()) for form in list_normal_forms(person_id)}
    return given_keys | {hash_person_id(person_id)}


def compute_file_id(file: Any) -> str:
    """Return 32 hex digits for the content of a binary `file` that is at its start."""
    return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def hash_to_unit_interval(*parts: Any) -> float:
    """Return a pseudorandom number in [0, 1) that depends only on `parts`."""
    return int(compute_stable_hash(*parts)[:12], 16) / 16**12
