"""The files in `records/images`. A remote store packs those of new pairs, so that one request reads many.

A pack is PNG files end to end. Its record is written before it, and the separate files are deleted after it. So at
every moment each photo is readable, and `forget` can find each copy. A photo never moves within its pack.
"""

import uuid
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cached_property
from operator import attrgetter

from ..schemas.hashing import compute_sha256
from ..schemas.records import PhotoPack
from .image_shards import ImageLocation
from .journal import Journal
from .store import IMAGES_DIRECTORY, Store

PACKS_DIRECTORY = "records/photo_packs"
JOURNAL_NAME = "packs"


def get_photo_path(photo_id: str) -> str:
    return f"{IMAGES_DIRECTORY}/{photo_id}.png"


class PhotoFiles:
    """Each method takes or returns names from `get_photo_path`, whether the photo is packed or not."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def list_names(self) -> set[str]:
        return {*self._store.list_files(IMAGES_DIRECTORY), *self._packed}

    def resolve_location(self, location: ImageLocation) -> ImageLocation:
        """Return where the bytes are. Only the location of a packed photo differs from that."""
        return self._packed.get(location.file, location) if location.file.startswith(IMAGES_DIRECTORY) else location

    def read_photo(self, name: str) -> bytes:
        try:
            return self._read_file(name)
        except FileNotFoundError:  # a writer may just have packed it
            self._reload_packs()
            return self._read_file(name)

    def write_photo(self, name: str, png: bytes) -> None:
        self._store.write_bytes(name, png)
        self._register_photo(name, png)

    def pack_photos(self, photos: Iterable[tuple[str, bytes]]) -> None:
        """Move `photos`, each a name with its content, into one pack. Requires the write lock."""
        path = self._store.get_scratch_path()
        ranges = {}
        with path.open("wb") as stream:
            for name, png in photos:
                if name not in self._packed:
                    ranges[name] = stream.tell(), stream.write(png)
        if ranges:
            pack = PhotoPack(file=f"{PACKS_DIRECTORY}/{uuid.uuid4().hex}", ranges=ranges)
            self._journal.write(pack)
            self._store.commit_file(path, pack.file)
            self._packed.update(_list_locations(pack))
            for name in ranges:
                self._store.discard(name)

    def delete_photos(self, names: Collection[str]) -> None:
        """In a pack, a photo is overwritten with zeros. Requires the write lock."""
        self._store.photo_files.clear()
        self._store.delete_files(set(self._store.list_files(IMAGES_DIRECTORY)).intersection(names))
        for pack in self._journal.list_all():
            if deleted_names := pack.ranges.keys() & names:
                with suppress(FileNotFoundError):
                    data = bytearray(self._store.read_bytes(pack.file))
                    for offset, size in map(pack.ranges.__getitem__, deleted_names):
                        data[offset : offset + size] = bytes(size)
                    self._store.write_bytes(pack.file, bytes(data))
                ranges = {name: extent for name, extent in pack.ranges.items() if name not in deleted_names}
                self._journal.write(PhotoPack(file=pack.file, ranges=ranges))
        self._reload_packs()

    def list_unrecorded_packs(self) -> list[str]:
        return [file for file in self._store.list_files(PACKS_DIRECTORY) if self._journal.get(file) is None]

    @cached_property
    def _journal(self) -> Journal[PhotoPack]:
        """Not strict, since `Records` refuses a writer if it is incomplete, and a reader can use the rest."""
        return Journal(self._store, JOURNAL_NAME, PhotoPack, attrgetter("file"), strict=False)

    @cached_property
    def _packed(self) -> dict[str, ImageLocation]:
        packs = filter(None, (self._journal.get(file) for file in self._store.list_files(PACKS_DIRECTORY)))
        return {name: location for pack in packs for name, location in _list_locations(pack).items()}

    def _reload_packs(self) -> None:
        for name in ("_journal", "_packed"):
            vars(self).pop(name, None)

    def _read_file(self, name: str) -> bytes:
        if location := self._packed.get(name):
            png = self._store.read_range(location.file, location.offset, location.offset + location.size)
        else:
            png = self._store.read_bytes(name)
        self._register_photo(name, png)
        return png

    def _register_photo(self, name: str, png: bytes) -> None:
        self._store.photo_files[compute_sha256(png)] = name, len(png)


def _list_locations(pack: PhotoPack) -> dict[str, ImageLocation]:
    return {name: ImageLocation(pack.file, *extent) for name, extent in pack.ranges.items()}
