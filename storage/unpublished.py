"""Pairs that are scored and not yet published. They are saved during a build, so a killed one need not score again."""

import threading
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cache, partial

from ..schemas.manifest import StatePart
from ..schemas.pairs import Pair
from .catalog import ImageCatalog
from .state import read_state, update_state
from .store import Store
from .versions import append_part, read_pairs, redact_part, save_staged_images

SAVE_INTERVAL_SECONDS = 45.0
MAX_STAGED_BYTES = 256 * 2**20


class UnpublishedPairs:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._parts = read_state(store).unpublished
        self.pairs = read_pairs(store, self._parts)
        self.get_catalog = cache(partial(ImageCatalog, store))
        """A build stores all its images through this one catalog, which is loaded on first use."""
        self._lock = threading.RLock()
        self._unsaved_ids: set[str] = set()
        self._staged_sizes: dict[str, int] = {}
        self._staged_bytes = 0
        self._saved_at = time.monotonic()

    def add_pairs(self, pairs: Sequence[Pair]) -> None:
        """Add `pairs`, whose images are staged or stored. Save when either limit of this module is reached."""
        with self._lock:
            for pair in pairs:
                self.pairs.put(pair)
                self._unsaved_ids.add(pair.pair_id)
                for digest in set(pair.image_sha256) - self._staged_sizes.keys():
                    with suppress(FileNotFoundError):
                        self._staged_sizes[digest] = self._store.get_scratch_path(digest).stat().st_size
                        self._staged_bytes += self._staged_sizes[digest]
            if self._staged_bytes >= MAX_STAGED_BYTES or time.monotonic() - self._saved_at >= SAVE_INTERVAL_SECONDS:
                self.save()

    def read_images(self, digests: Sequence[str]) -> list[bytes]:
        """Return the PNGs with `digests`, whether they are staged or stored."""
        with self._lock:
            paths = {digest: self._store.get_scratch_path(digest) for digest in digests}
            images = {digest: path.read_bytes() for digest, path in paths.items() if path.exists()}
            if stored := paths.keys() - images.keys():
                images |= self.get_catalog().read_images(stored)
        return [images[digest] for digest in digests]

    def save(self) -> None:
        with self._lock:
            if self._unsaved_ids:
                save_staged_images(self.get_catalog(), self.pairs, self._unsaved_ids)
                self._parts = append_part(self._store, self.pairs, self._parts, self._unsaved_ids, StatePart)
                update_state(self._store, unpublished=self._parts)
            self._unsaved_ids = set()
            self._staged_sizes = {}
            self._staged_bytes = 0
            self._saved_at = time.monotonic()

    def clear(self) -> None:
        """Call this once the pairs are published."""
        self.get_catalog.cache_clear()
        if self._parts:
            update_state(self._store, unpublished=[])
            self._parts = []


def redact_unpublished_pairs(store: Store, removed_ids: Collection[str]) -> None:
    if parts := read_state(store).unpublished:
        update_state(store, unpublished=[redact_part(store, part, removed_ids) for part in parts])
