"""Pairs the files of a directory or an archive with the sidecars and metadata files that describe them."""

import posixpath
import tempfile
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from ...schemas.errors import InvalidInputError, UsageError
from ...schemas.settings import IngestSettings
from .columns import IMAGE_FIELDS, Fields, Row, flatten_row, list_locations, merge_fields
from .inputs import File, Input, InvalidEntry
from .json_rows import parse_json_object
from .lists import ListReader, attach_images, find_source_url, make_input

METADATA_SUFFIXES = ("/metadata.jsonl", "/metadata.csv", "/metadata.parquet", ".coco.json")
SIDECAR_SUFFIXES = (".json", ".txt", ".cls", ".caption")
SIDECAR_LIMITS = IngestSettings(max_megabytes=16)
METADATA_LIMITS = IngestSettings(max_megabytes=1024)

type Members = dict[str, File]
"""By relative path, with forward slashes."""


def is_metadata_file(name: str) -> bool:
    return f"/{name}".lower().endswith(METADATA_SUFFIXES)


def iterate_member_inputs(members: Members, prefix: str, reader: ListReader) -> Iterator[Input]:
    """Yield an input for every member that does not describe another, since the decoder detects formats by content.

    `prefix` and a member's name form the input's name.
    """
    metadata_files = {name: file for name, file in members.items() if is_metadata_file(name)}
    listed_fields: dict[str, Fields] = {}
    for name, file in sorted(metadata_files.items()):
        yield from _read_metadata_file(name, file, prefix, reader, listed_fields)
    attached_names = {
        _normalize_name(fields[field], name)
        for name, fields in listed_fields.items()
        for field in IMAGE_FIELDS
        if field in fields
    }
    for name, sidecar in _match_sidecars([name for name in members if name not in metadata_files]).items():
        key = _normalize_name(name) if listed_fields or attached_names else name
        if key in attached_names:
            continue
        fields = listed_fields.pop(key, {})
        input_name = origin = prefix + name
        location = members[name]
        if sidecar:
            try:
                row = dict(flatten_row(parse_json_object(members[sidecar].read_bytes(SIDECAR_LIMITS))))
            except (InvalidInputError, OSError, ValueError) as error:  # it may have held a licence
                reason = f"its sidecar {posixpath.basename(sidecar)} is invalid: {error}"
                location = InvalidEntry(location.path, input_name, reason)
            else:
                origin = find_source_url(row) or origin
                # Annotation tools store polygons under the names of IMAGE_FIELDS.
                own_fields = {key: text for key, text in reader.read_fields(row).items() if key not in IMAGE_FIELDS}
                fields = merge_fields(own_fields, fields)
        item = make_input(input_name, location, origin, fields)
        yield attach_images(item, location.path.parent, fields) if fields else item
    for name, fields in listed_fields.items():
        location = InvalidEntry(members[min(metadata_files)].path, name, "a metadata file lists it, but it is missing")
        yield make_input(prefix + name, location, prefix + name, fields)


def _match_sidecars(names: list[str]) -> dict[str, str | None]:
    """Map each name that is not a sidecar to its JSON sidecar, if it has one."""
    stems = {name: name.rpartition(".")[0] for name in names if name.lower().endswith(SIDECAR_SUFFIXES)}
    if not stems:
        return dict.fromkeys(names)
    image_stems = {name: posixpath.splitext(name)[0] for name in names if name not in stems}
    described = {*image_stems, *image_stems.values()}
    sidecars = {stem: name for name, stem in stems.items() if name.lower().endswith(".json") and stem in described}
    return {
        name: sidecars.get(name) or sidecars.get(image_stems.get(name, ""))
        for name in names
        if stems.get(name) not in described
    }


def _read_metadata_file(
    name: str, file: File, prefix: str, reader: ListReader, listed_fields: dict[str, Fields]
) -> Iterator[Input]:
    """Add each row to `listed_fields`, by the name of its member. Yield the rows that name no file."""
    for row_number, row in _iterate_rows(name, file, reader):
        fields = reader.read_fields(row)
        locations = next(iter(list_locations(row, reader.path_column)), [])
        if not locations:
            row_name = f"{prefix}{name}, row {row_number}"
            yield make_input(row_name, InvalidEntry(file.path, row_name, "there is no file_name"), row_name, fields)
        for location in locations:
            key = _normalize_name(location, name)
            listed_fields[key] = merge_fields(listed_fields.get(key, {}), fields)


def _iterate_rows(name: str, file: File, reader: ListReader) -> Iterator[tuple[int, Row]]:
    """A member of an archive is read from a temporary copy."""
    if type(file) is File:
        yield from reader.iterate_rows(file.path)
        return
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, posixpath.basename(name))
        try:
            path.write_bytes(file.read_bytes(METADATA_LIMITS))
        except InvalidInputError as error:
            raise UsageError(f"Cannot read {name} in {file.path}: {error}.") from None
        yield from reader.iterate_rows(path)


def _normalize_name(name: str, sibling: str = "") -> str:
    """Return one spelling of `name`, which is relative to the directory of the member `sibling`."""
    path = posixpath.join(posixpath.dirname(sibling), name.replace("\\", "/"))
    return unicodedata.normalize("NFC", posixpath.normpath(path))
