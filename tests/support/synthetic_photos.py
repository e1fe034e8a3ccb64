"""Stored photos that are the sources of synthetic pairs."""

from inshuman.storage.photo_files import PhotoFiles, get_photo_path
from inshuman.storage.png import encode_png
from inshuman.storage.store import Store

from .synthetic_pairs import add_pairs, make_noise_images

PHOTOS = {get_photo_path(f"{number:032}"): encode_png(make_noise_images(number)[0]) for number in range(3)}
"""The sources of the synthetic pairs with these numbers."""


def write_photos(location):
    store = Store(location)
    with store.lock_for_writing():
        for name, png in PHOTOS.items():
            PhotoFiles(store).write_photo(name, png)


def publish_photo_pairs(location):
    store = Store(location)
    with store.lock_for_writing():
        photo_files = PhotoFiles(store)
        assert {name: photo_files.read_photo(name) for name in photo_files.list_names()} == PHOTOS
        add_pairs(store, range(len(PHOTOS)))
