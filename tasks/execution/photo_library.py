"""Opens people photos and scenes by their content id."""

from contextlib import closing
from functools import cached_property

from ...models.presets import Models
from ...schemas.errors import InvalidInputError
from ...schemas.reasons import SkipCode
from ...schemas.settings import Settings
from ...schemas.vision import Pixels
from ...storage.cache import Cache
from ...storage.photo_files import PhotoFiles, get_photo_path
from ...storage.png import PngImage, encode_png
from ...storage.store import Store
from ...vision.analyzed_image import AnalyzedImage
from ...vision.borders import trim_borders
from ...vision.operations import compute_content_id
from ..ingest.inputs import Input
from ..ingest.reading import ImageReader

PIXELS_RECIPE = ["pixels"]


class PhotoLibrary:
    """A photo's pixels are in the cache from when it is read, and in the store from when it is admitted."""

    def __init__(self, settings: Settings, store: Store) -> None:
        self.models = Models(settings)
        self.cache = Cache(store.cache_directory)
        self.inputs: dict[str, Input] = {}
        """The input that this run read each photo from, in case the cache is deleted meanwhile."""
        self._settings = settings
        self._store = store
        self._files = PhotoFiles(store)
        self._uploaded_ids: set[str] = set()
        """Their pixels stay in the cache during this run, which would otherwise download each several times."""

    @cached_property
    def stored_ids(self) -> set[str]:
        return {name.rpartition("/")[2].removesuffix(".png") for name in self._files.list_names()}

    def open_photo(self, photo_id: str) -> AnalyzedImage:
        """Return the photo. Its pixels are loaded on first use."""
        return AnalyzedImage(photo_id, lambda: self._load_png(photo_id), self.models, self.cache)

    def cache_pixels(self, photo_id: str, pixels: Pixels) -> None:
        if photo_id not in self.stored_ids:
            self.cache.get_image(photo_id, PIXELS_RECIPE, lambda: pixels)

    def discard_pixels(self, photo_id: str) -> None:
        self.cache.delete_image(photo_id, PIXELS_RECIPE)

    def store_pixels(self, photo_id: str) -> None:
        """Move the pixels from the cache to the store."""
        if photo_id not in self.stored_ids:
            self._files.write_photo(get_photo_path(photo_id), self._load_png(photo_id).encode())
            self.stored_ids.add(photo_id)
            if self._store.is_remote:
                self._uploaded_ids.add(photo_id)
            else:
                self.discard_pixels(photo_id)

    def discard_stored_pixels(self) -> None:
        """Call this at the end of a run."""
        for photo_id in self._uploaded_ids:
            self.discard_pixels(photo_id)

    def store_image(self, pixels: Pixels) -> str:
        """Write an image that is no input file, such as a frame or a background, to the store. Return its id."""
        image_id = compute_content_id(pixels)
        if image_id not in self.stored_ids:
            self._files.write_photo(get_photo_path(image_id), encode_png(pixels))
            self.stored_ids.add(image_id)
        return image_id

    def _load_png(self, photo_id: str) -> PngImage:
        if photo_id in self._uploaded_ids and (pixels := self.cache.find_image(photo_id, PIXELS_RECIPE)) is not None:
            return PngImage(pixels)
        if photo_id in self.stored_ids or photo_id not in self.inputs:
            return PngImage.decode(self._files.read_photo(get_photo_path(photo_id)))
        return self.cache.get_png(photo_id, PIXELS_RECIPE, lambda: self._read_input(photo_id))

    def _read_input(self, photo_id: str) -> Pixels:
        with closing(ImageReader(self._settings)) as reader:
            pixels = reader.read_pixels(self.inputs[photo_id], self._settings.ingest.max_side)
        if compute_content_id(pixels) != photo_id:
            pixels = trim_borders(pixels)
        if compute_content_id(pixels) != photo_id:
            raise InvalidInputError(SkipCode.UNREADABLE, "changed since it was first read")
        return pixels
