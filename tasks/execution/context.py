"""The last argument of every stage."""

from dataclasses import dataclass

from ...schemas.settings import Settings
from ...storage.records import Records
from ...storage.store import Store
from .executor import StageExecutor
from .photo_library import PhotoLibrary


@dataclass(frozen=True)
class StageContext:
    """Valid while the store's write lock is held."""

    settings: Settings
    store: Store
    records: Records
    photos: PhotoLibrary
    executor: StageExecutor
    dry_run: bool = False
    """If set, stages write to the cache only."""
