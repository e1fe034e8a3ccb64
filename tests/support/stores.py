"""Helpers that read the contents of stores and directories."""

from pathlib import Path

import inshuman
from inshuman.storage.garbage import DERIVED_DIRECTORIES
from inshuman.storage.manifests import list_version_names, read_servable_manifest
from inshuman.storage.photo_files import PhotoFiles
from inshuman.storage.rows import iterate_rows
from inshuman.storage.store import Store
from inshuman.storage.versions import read_version

FORMAT_1 = Path(__file__).parents[1] / "storage/format-1"
FORMAT_2 = FORMAT_1.with_name("format-2")


def read_all_rows(store, version=None):
    return [row for split in ("train", "test", "rejected") for row in inshuman.open_dataset(store, version, split)]


def list_failed_gates(row):
    return {gate["name"] for gate in row["gates"] if gate["status"] == "fail"}


def read_tree(directory):
    return {
        path.relative_to(directory).as_posix(): path.read_bytes() for path in directory.rglob("*") if path.is_file()
    }


def read_versions(location):
    """Return the rows of each version, with their PNG files, in pair_id order."""
    store = Store(location)
    versions = {}
    for name in list_version_names(store):
        manifest = read_servable_manifest(store, name)
        rows = iterate_rows(store, manifest, read_version(store, name).pairs.pair_ids)
        versions[name] = sorted(rows, key=lambda row: row["pair_id"])
    return versions


def read_store_files(location):
    """Return the content of every file that can hold an image."""
    store = Store(location)
    directories = *DERIVED_DIRECTORIES, "records/images", "records/photo_packs", "records/composites"
    return {name: store.read_bytes(name) for directory in directories for name in store.list_files(directory)}


def upload_store(directory, location):
    store = Store(location)
    with store.lock_for_writing():
        for name, data in read_tree(directory).items():
            store.write_bytes(name, data)
    return location


def pack_all_photos(location):
    store = Store(location)
    with store.lock_for_writing():
        photo_files = PhotoFiles(store)
        photo_files.pack_photos((name, photo_files.read_photo(name)) for name in sorted(photo_files.list_names()))
    return location
