"""Finds the copies of a photo among a store's recorded photos and indexed inputs."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from ...schemas.records import ImageMetadata, Photo, Thumbnail
from ...schemas.vision import Floats, Pixels, get_size
from ...storage.cache import Cache
from ...storage.photo_files import PhotoFiles, get_photo_path
from ...storage.png import decode_png
from ...storage.store import Store
from ...vision.copy_detection import SearchImage, unpack_signs
from ...vision.operations import compute_content_id
from ...vision.perceptual_hashes import NearDuplicateIndex, decode_thumbnail, make_thumbnail, mirror_thumbnail


class Query(NamedTuple):
    metadata: ImageMetadata
    image: SearchImage | None
    """None if neither the store nor the cache has the pixels."""

    @property
    def best_image(self) -> SearchImage:
        return self.image or SearchImage(decode_thumbnail(self.metadata.thumbnail))


def make_image_metadata(pixels: Pixels) -> ImageMetadata:
    """`pixels` is (height, width, 3) uint8 RGB."""
    return ImageMetadata(
        id=compute_content_id(pixels), size=get_size(pixels), thumbnail=Thumbnail(make_thumbnail(pixels))
    )


def make_query(pixels: Pixels) -> Query:
    """`pixels` is (height, width, 3) uint8 RGB."""
    return Query(make_image_metadata(pixels), SearchImage(pixels))


class PhotoSearch:
    """Selects candidates by thumbnail, and confirms them by comparing pixels."""

    def __init__(self, store: Store, photos: list[Photo], input_metadata: Iterable[ImageMetadata] = ()) -> None:
        self._store = store
        self._photo_files = PhotoFiles(store)
        self._recorded_ids = {photo.id for photo in photos}
        self._metadata_by_id = {metadata.id: metadata for metadata in (*input_metadata, *photos)}
        self._queries: dict[str, Query] = {}

    def load_query(self, metadata: ImageMetadata) -> Query:
        if metadata.id not in self._queries:
            pixels = self._load_pixels(metadata.id)
            self._queries[metadata.id] = Query(metadata, None if pixels is None else SearchImage(pixels))
        return self._queries[metadata.id]

    def find_copies(self, query: Query) -> dict[str, Query]:
        """Return the known copies of `query` by photo id, with itself if it is known."""
        copies = self.find_confirmed_copies(query)
        has_recorded_copy = bool(copies.keys() & self._recorded_ids)
        for duplicate in self._find_duplicates(query):
            if duplicate.metadata.id in self._recorded_ids:
                if not has_recorded_copy:  # builds substitute this photo for the query
                    copies |= self.find_confirmed_copies(duplicate)
            elif query.image is None or duplicate.image is None:
                copies[duplicate.metadata.id] = duplicate
        return copies

    def find_confirmed_copies(self, query: Query) -> dict[str, Query]:
        """Return the known photos whose pixels match those of `query`, by photo id."""
        copies = {query.metadata.id: query} if query.metadata.id in self._metadata_by_id else {}
        if query.image is None:
            return copies
        indexed_metadata = list(self._metadata_by_id.values())
        for index in query.image.find_candidates(self._center_signs):
            candidate = self.load_query(indexed_metadata[index])
            if candidate.image and query.image.is_copy_of(candidate.image):
                copies[candidate.metadata.id] = candidate
        return copies

    def _find_duplicates(self, query: Query) -> list[Query]:
        thumbnails = [query.metadata.thumbnail]
        if query.image is None:
            thumbnails.append(Thumbnail(mirror_thumbnail(query.metadata.thumbnail)))
        index = self._duplicate_index
        return [self.load_query(metadata) for thumbnail in thumbnails for metadata in index.find_duplicates(thumbnail)]

    @cached_property
    def _duplicate_index(self) -> NearDuplicateIndex[ImageMetadata]:
        return NearDuplicateIndex([(metadata.thumbnail, metadata) for metadata in self._metadata_by_id.values()])

    @cached_property
    def _center_signs(self) -> Floats:
        images = (Query(metadata, None).best_image for metadata in self._metadata_by_id.values())
        return unpack_signs([image.center_fingerprint for image in images])

    def _load_pixels(self, photo_id: str) -> Pixels | None:
        with suppress(FileNotFoundError):
            return decode_png(self._photo_files.read_photo(get_photo_path(photo_id)))
        return Cache(self._store.cache_directory).find_image(photo_id, ["pixels"])
