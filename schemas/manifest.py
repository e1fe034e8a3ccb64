"""The manifest of a version, with its files and provenance, and the state of a store."""

import json
from datetime import datetime
from typing import Any

from .errors import CorruptFileError, InshumanError
from .hashing import compute_sha256
from .records import Record

FORMAT = 2
OBJECTS_DIRECTORY = "objects"
PARTS_DIRECTORY = "parts"


def check_format(text: bytes, file: str) -> int:
    """Return the format that `text` states. Raise if this release cannot read it."""
    try:
        format_number = int(json.loads(text)["format"])
    except ValueError, LookupError, TypeError:
        raise CorruptFileError(file) from None
    if format_number > FORMAT:
        raise InshumanError(
            f"{file} has format {format_number}, and this release reads up to {FORMAT}. Upgrade inshuman."
        )
    return format_number


class StoredFile(Record):
    sha256: str
    bytes: int
    rows: int | None = None

    def __hash__(self) -> int:
        return hash(self.sha256)

    @property
    def name(self) -> str:
        return f"{OBJECTS_DIRECTORY}/{self.sha256}"


class StatePart(StoredFile):
    """A part is deleted when it is merged, so it is kept apart from `objects/`, where it may have an equal."""

    @property
    def name(self) -> str:
        return f"{PARTS_DIRECTORY}/{self.sha256}"


class State(Record):
    """The parts of the image catalog and of the index of unpublished pairs, oldest first."""

    catalog: list[StatePart] = []
    unpublished: list[StatePart] = []
    expired_versions: list[str] = []

    @property
    def parts(self) -> list[StatePart]:
        return self.catalog + self.unpublished


class Funnel(Record):
    """The item counts at each stage."""

    offered: dict[str, int] = {}
    """Inputs by role, in the build that made the version."""
    skipped: dict[str, int] = {}
    """Skipped inputs by reason code, in the same build."""
    admitted: dict[str, int] = {}
    """Photos by role. This count and the following ones cover all builds."""
    faces_not_compared: int = 0
    requested: int = 0
    composites: int = 0


class BuildProvenance(Record):
    """The settings, models and inputs of a build. A change in these alone creates no new version."""

    settings: dict[str, Any]
    models: dict[str, str]
    inputs: tuple[str, str] | None = None
    """The last path components of --people and --scenes."""
    videos: str | None = None
    """The last path component of --videos."""
    spent_usd: float | None = None
    funnel: Funnel | None = None
    unchecked_criteria: list[str] = []
    """The criteria that neither a gate nor the judge checked."""
    decision_log_hash: str | None = None
    """Of the decisions and exclusions that the pairs reflect."""


class Manifest(BuildProvenance):
    format: int = FORMAT
    version: str
    parent: str | None
    created: datetime
    code: str
    redacted: list[datetime] = []
    """The times at which `forget` rewrote the version."""
    withheld: int = 0
    """In an export, the number of the version's pairs that it leaves out."""
    files: dict[str, StoredFile]
    """In an export or a store in format 1: the shards and the card, keyed by path in an export."""
    index: StoredFile
    base_index: list[StoredFile] = []
    """The earlier parts of the index, oldest first. A pair's last row counts."""
    rows: dict[str, int] = {}
    """The number of pairs in each split, if `files` has no shard."""
    image_bytes: int = 0
    """The size of the distinct images, if `files` has no shard."""

    @property
    def index_parts(self) -> list[StoredFile]:
        return [*self.base_index, self.index]

    @property
    def index_sha256(self) -> str:
        """Identifies the version's pairs."""
        hashes = "".join(part.sha256 for part in self.index_parts)
        return compute_sha256(hashes.encode()) if self.base_index else hashes

    def for_export(self, shards: dict[str, StoredFile]) -> Manifest:
        """Return the manifest of an export that holds `shards`, keyed by path."""
        return self.model_copy(update={"format": 1, "files": dict(shards), "rows": {}, "image_bytes": 0})

    def list_shards(self, split: str = "") -> dict[str, StoredFile]:
        return {path: file for path, file in self.files.items() if path.startswith(f"data/{split}")}

    def count_rows(self, split: str = "") -> int:
        shard_rows = sum(file.rows or 0 for file in self.list_shards(split).values())
        return shard_rows + sum(count for name, count in self.rows.items() if name.startswith(split))
