"""The location of every image of every pair, by its SHA-256. An image is stored once, whichever pairs have it."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import groupby

import pyarrow as pa

from ..schemas.columns import CATALOG_SCHEMA
from ..schemas.errors import CorruptFileError
from ..schemas.hashing import compute_sha256
from ..schemas.manifest import StatePart
from .image_shards import Image, ImageLocation, write_image_shards
from .objects import read_replicated, write_replicated
from .parts import count_kept_parts, encode_part, make_strings, open_part, pc, release_unused_memory
from .photo_files import PhotoFiles
from .state import read_state, update_state
from .store import MAX_CONNECTIONS, Store

MAX_GAP_BYTES = 8 * 2**20
"""Images that are at most this far apart in a shard are read with one request."""
CATALOG_GROUP_ROWS = 2**14

Locations = dict[str, ImageLocation]


class ImageCatalog:
    """`table` has `CATALOG_SCHEMA`. Rows keep their order when images move, and that order is the order of reading."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._load_parts()

    def locate(self, digests: Iterable[str]) -> Locations:
        """Return the locations of those of `digests` that the catalog has, in its order."""
        return _to_locations(self.table.filter(pc.is_in(self.table["sha256"], make_strings(digests))))

    def list_locations(self) -> Locations:
        return _to_locations(self.table)

    def sum_bytes(self, digests: pa.Array) -> int:
        release_unused_memory()
        return pc.sum(self.table["size"].filter(pc.is_in(self.table["sha256"], digests))).as_py() or 0

    def read_images(self, digests: Collection[str]) -> dict[str, bytes]:
        """Return PNGs by SHA-256. Raise `CorruptFileError` if one is missing or damaged. Thread-safe."""
        while True:
            table = self.table
            locations = self.locate(digests)
            images = dict(read_intact_images(self._store, locations, self._photo_files))
            unread = next((digest for digest in digests if digest not in images), None)
            if unread is None:
                return images
            if read_state(self._store).catalog != self._parts:
                self._load_parts()
            if self.table is table:  # otherwise a writer has moved images, and this or another thread has reloaded
                file = locations[unread].file if unread in locations else ""
                raise CorruptFileError(f"{self._store}/{file}" if file else f"The image {unread} of {self._store}")

    def add_staged_images(self, digests: Iterable[str]) -> None:
        """Store those of `digests` that the catalog lacks, and delete their files from `stage_image`."""
        store = self._store
        scratch_names = {path.name for path in store.get_scratch_path().parent.iterdir()}
        staged = list(filter(scratch_names.__contains__, dict.fromkeys(digests)))
        known = self.locate(staged)
        missing = [digest for digest in staged if digest not in known or not known[digest].file]
        photos = {digest: store.photo_files[digest] for digest in missing if digest in store.photo_files}
        locations = {digest: ImageLocation(name, 0, size) for digest, (name, size) in photos.items()}
        derived = (digest for digest in missing if digest not in photos)
        locations |= write_image_shards(
            store, ((digest, store.get_scratch_path(digest).read_bytes()) for digest in derived)
        )
        if store.is_remote:
            pngs = ((name, store.get_scratch_path(digest).read_bytes()) for digest, (name, _) in photos.items())
            self._photo_files.pack_photos(pngs)
        if not known.keys().isdisjoint(missing):
            self.replace_all(self.list_locations() | locations)
        elif missing:
            table = pa.concat_tables([self.table, _to_table({digest: locations[digest] for digest in missing})])
            self._commit_table(table, self._parts[: count_kept_parts(self._parts, len(missing))])
        for digest in staged:
            store.get_scratch_path(digest).unlink()

    def replace_all(self, locations: Locations) -> None:
        self._commit_table(_to_table(locations), [])

    def _commit_table(self, table: pa.Table, kept_parts: list[StatePart]) -> None:
        rest = table.slice(sum(part.rows or 0 for part in kept_parts))
        data = encode_part([rest], CATALOG_SCHEMA, CATALOG_GROUP_ROWS)
        parts = [*kept_parts, write_replicated(self._store, data, len(rest), StatePart)]
        update_state(self._store, catalog=parts)
        self._parts = parts
        self.table = table

    def _load_parts(self) -> None:
        release_unused_memory()
        self._photo_files = PhotoFiles(self._store)
        while True:
            parts = read_state(self._store).catalog
            try:
                tables = [open_part(read_replicated(self._store, part)).read(use_threads=False) for part in parts]
            except CorruptFileError:
                if read_state(self._store).catalog == parts:  # otherwise a writer has just merged the part
                    raise
            else:
                self.table = pa.concat_tables(tables) if tables else _to_table({})
                self._parts = parts  # last, so that a thread that sees it also sees the table
                return


def stage_image(store: Store, png: bytes) -> str:
    """Save `png` in the scratch directory until its pair is saved, and return its SHA-256."""
    digest = compute_sha256(png)
    temporary_path = store.get_scratch_path()
    temporary_path.write_bytes(png)
    temporary_path.replace(store.get_scratch_path(digest))
    return digest


def read_intact_images(
    store: Store, locations: Mapping[str, ImageLocation], photo_files: PhotoFiles
) -> Iterator[Image]:
    """Yield the images that exist and match their hash. Requests are concurrent, and each covers adjacent images."""

    def read_run(run: list[tuple[ImageLocation, str]]) -> list[Image]:
        file, start, _ = run[0][0]
        with suppress(FileNotFoundError):
            data = store.read_range(file, start, max(offset + size for (_, offset, size), _ in run))
            images = ((digest, data[offset - start : offset - start + size]) for (_, offset, size), digest in run)
            return [(digest, png) for digest, png in images if compute_sha256(png) == digest]
        return []

    runs = list(_find_runs({digest: photo_files.resolve_location(location) for digest, location in locations.items()}))
    with ThreadPoolExecutor(MAX_CONNECTIONS) as pool:
        for images in pool.map(read_run, runs) if store.is_remote else map(read_run, runs):
            yield from images


def _find_runs(locations: Mapping[str, ImageLocation]) -> Iterator[list[tuple[ImageLocation, str]]]:
    entries = sorted((location, digest) for digest, location in locations.items() if location.file)
    for _, file_entries in groupby(entries, lambda entry: entry[0].file):
        run: list[tuple[ImageLocation, str]] = []
        for location, digest in file_entries:
            if run and location.offset - run[-1][0].offset - run[-1][0].size > MAX_GAP_BYTES:
                yield run
                run = []
            run.append((location, digest))
        yield run


def _to_locations(table: pa.Table) -> Locations:
    digests, *fields = (column.to_pylist() for column in table.columns)
    return dict(zip(digests, map(ImageLocation, *fields, strict=True), strict=True))


def _to_table(locations: Locations) -> pa.Table:
    fields = [[location[index] for location in locations.values()] for index in range(len(ImageLocation._fields))]
    return pa.table([list(locations), *fields], schema=CATALOG_SCHEMA)
