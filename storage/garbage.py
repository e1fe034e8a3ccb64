"""Garbage collection: deletes every derived file and image that no version and no unpublished pair uses."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ..schemas.hashing import compute_sha256
from ..schemas.manifest import OBJECTS_DIRECTORY, PARTS_DIRECTORY, StoredFile
from .catalog import ImageCatalog, Locations, read_intact_images
from .image_shards import Image, ImageLocation, scan_images, write_image_shards
from .manifests import VERSIONS_DIRECTORY, get_manifest_path, list_version_names, read_manifest, restore_manifests
from .objects import REPLICAS_DIRECTORY, get_replica_name
from .pair_queries import list_image_digests
from .photo_files import PhotoFiles
from .shards import group_by_size
from .state import read_state
from .store import Store
from .versions import read_pairs

DERIVED_DIRECTORIES = (
    OBJECTS_DIRECTORY,
    PARTS_DIRECTORY,
    *(f"{REPLICAS_DIRECTORY}/{directory}" for directory in (OBJECTS_DIRECTORY, PARTS_DIRECTORY, VERSIONS_DIRECTORY)),
)


class Usage(NamedTuple):
    files: set[str]
    """Manifests and parts of indexes."""
    digests: dict[str, None]
    """The SHA-256 of each image, in the order of the indexes' rows."""


def find_usage(store: Store, version_names: Iterable[str]) -> Usage:
    """Return what the given versions and the unpublished pairs use."""
    usage = Usage(set(), {})
    indexes: list[Sequence[StoredFile]] = [read_state(store).unpublished]
    for name in version_names:
        usage.files.add(get_manifest_path(name))
        indexes.append(read_manifest(store, name).index_parts)
    for parts in indexes:
        usage.files.update(part.name for part in parts)
        usage.digests.update(dict.fromkeys(list_image_digests(read_pairs(store, parts)).to_pylist()))
    return usage


def list_unused_files(store: Store, usage: Usage, locations: Locations) -> list[str]:
    used_names = usage.files | {part.name for part in read_state(store).catalog}
    used_names |= set(map(get_replica_name, used_names)) | {location.file for location in locations.values()}
    return [name for directory in DERIVED_DIRECTORIES for name in store.list_files(directory) if name not in used_names]


def collect_garbage(store: Store, vacated_files: Collection[str] = ()) -> None:
    """Rewrite each shard that has an unused image, then delete the unused files. A damaged shard is no obstacle.

    `vacated_files` are about to be deleted by the caller, so the used images in them are moved to a new shard.
    """
    restore_manifests(store)
    usage = find_usage(store, list_version_names(store))
    catalog = ImageCatalog(store)
    stored = catalog.list_locations()
    locations = {digest: location for digest, location in stored.items() if digest in usage.digests}
    stale_files = {location.file for digest, location in stored.items() if digest not in locations}
    stale_files.update(vacated_files)
    locations = move_images(store, locations, stale_files)
    unlisted_files = [name for name in list_unused_files(store, usage, locations) if name not in stale_files]
    locations |= recover_images(store, usage.digests, locations, unlisted_files)
    if locations != stored:
        catalog.replace_all(locations)
    store.delete_files(list_unused_files(store, usage, locations))


def move_images(store: Store, locations: Locations, files: Collection[str]) -> Locations:
    """Copy the images in `files` to new shards. Return the new `locations`, in which a damaged image has no file."""
    moving = {digest: location for digest, location in locations.items() if location.file in files}
    lost = {digest: location._replace(file="") for digest, location in moving.items()}
    return locations | lost | write_image_shards(store, _iterate_intact_images(store, moving))


def _iterate_intact_images(store: Store, locations: Mapping[str, ImageLocation]) -> Iterator[Image]:
    """As `read_intact_images`, in the order of `locations`, with one row group in memory."""
    photo_files = PhotoFiles(store)
    for group in group_by_size(locations.items(), lambda entry: entry[1].size):
        images = dict(read_intact_images(store, dict(group), photo_files))
        yield from ((digest, images[digest]) for digest, _ in group if digest in images)


def recover_images(store: Store, digests: Iterable[str], known: Locations, names: Iterable[str]) -> Locations:
    """Look for the `digests` that `known` does not locate: among the photos, then in the shards `names`.

    Return the locations of those that were found. Images from shards are copied to new ones.
    """
    missing = {digest: rank for rank, digest in enumerate(digests) if digest not in known or not known[digest].file}
    if not missing:
        return {}
    photos = {}
    photo_files = PhotoFiles(store)
    for name in sorted(photo_files.list_names()):
        png = photo_files.read_photo(name)
        photos[compute_sha256(png)] = ImageLocation(name, 0, len(png))
    found: dict[str, None] = {}

    def iterate_derived_images() -> Iterator[Image]:
        for name in names:
            images = scan_images(store, name) if len(found) < len(missing) else {}
            for digest in sorted((images.keys() & missing.keys()) - found.keys(), key=missing.__getitem__):
                found[digest] = None
                if digest not in photos:
                    yield digest, bytes(images[digest])

    locations = write_image_shards(store, iterate_derived_images()) | photos
    return {digest: locations[digest] for digest in [*found, *sorted(missing.keys() & photos.keys())]}
