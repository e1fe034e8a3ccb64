"""Expands a `people`, `scenes` or `videos` argument to its inputs."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from copy import replace
from pathlib import Path
from typing import NamedTuple

from ...schemas.errors import UsageError
from ...schemas.settings import IngestSettings
from ...storage.store import MARKER_FILE
from .archives import ARCHIVE_NAME, list_members
from .inputs import File, Input, InvalidEntry, is_url
from .lists import ListReader, get_list_format, make_input, resolve_input
from .members import Members, is_metadata_file, iterate_member_inputs
from .origins import redact_url

IGNORED_NAME = re.compile(r"(?is)\..*|thumbs\.db|desktop\.ini|__macosx|@eadir|icon\r|_success|\d{5,}_stats\.json")


class Listing(NamedTuple):
    inputs: list[Input]
    warnings: list[str]


def read_source(source: str | Path, settings: IngestSettings) -> Listing:
    """List `source`: a directory, an archive, a list file, an image file or a URL."""
    reader = ListReader(settings.path_column)
    inputs = _redact_names(_list_source(source, reader))
    warning = f"Columns of {Path(source).name} that were not used: {', '.join(reader.unused_columns)}."
    return Listing(inputs, [warning] if reader.unused_columns else [])


def list_inputs(source: str | Path, settings: IngestSettings | None = None) -> list[Input]:
    return read_source(source, settings or IngestSettings()).inputs


def _redact_names(inputs: list[Input]) -> list[Input]:
    """Remove secrets from the names. Those that then stand for several locations get the input's number."""
    names = [redact_url(item.name) for item in inputs]
    name_counts = Counter(names)
    repeated = {(name, item.location) for name, item in zip(names, inputs, strict=True) if name_counts[name] > 1}
    location_counts = Counter(name for name, _ in repeated)
    for index, name in enumerate(names):
        unique_name = f"{name} (input {index + 1})" if location_counts.get(name, 0) > 1 else name
        if unique_name != inputs[index].name:
            inputs[index] = replace(inputs[index], name=unique_name)
    return inputs


def _list_source(source: str | Path, reader: ListReader) -> list[Input]:
    if is_url(str(source)):
        return [resolve_input(str(source), Path())]
    path = Path(source).expanduser().absolute()
    if not str(source) or not path.exists():
        raise UsageError(f"There is no file or directory {redact_url(str(source))!r}.")
    if path.is_dir():
        return list(_list_directory(path, reader))
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise UsageError(f"{source} is a workbook. Save it as CSV UTF-8.")
    if ARCHIVE_NAME.search(path.name) or get_list_format(path.name):
        return _read_container(path, path.name, reader)
    return [make_input(path.name, File(path), path.name, {})]


def _read_container(path: Path, name: str, reader: ListReader) -> list[Input]:
    """`path` is an archive or a list."""
    if get_list_format(path.name):
        return reader.read_list(path, name)
    members = {
        member_name: location
        for member_name, location in list_members(path).items()
        if not any(IGNORED_NAME.fullmatch(part) for part in member_name.split("/") if part != "..")
    }
    return list(iterate_member_inputs(members, f"{name}/", reader))


def _list_directory(root: Path, reader: ListReader) -> Iterator[Input]:
    """A damaged archive or Parquet file becomes one input, which is skipped with the cause."""
    members: Members = {}
    for name, path in _walk_directory(root, "", set()):
        is_part = name.lower().endswith(".parquet") and not is_metadata_file(name)
        if not is_part and not ARCHIVE_NAME.search(name):
            members[name] = File(path)
        elif not is_part or not (path.with_suffix(".tar").exists() or path.with_suffix("").is_dir()):
            try:  # img2dataset's index of a shard, excluded above, repeats the shard's sidecars
                yield from _read_container(path, name, reader)
            except UsageError as error:
                reason = str(error).replace(str(path), name).rstrip(".")
                yield make_input(name, InvalidEntry(path, "", reason), name, {})
    yield from iterate_member_inputs(members, "", reader)


def _walk_directory(directory: Path, prefix: str, visited: set[Path]) -> Iterator[tuple[str, Path]]:
    """Yield each file's name, which starts with `prefix`, and its path."""
    if directory.resolve() in visited or (directory / MARKER_FILE).exists():  # a symlink cycle, or a store
        return
    visited.add(directory.resolve())
    paths = {str(path).rpartition(os.sep)[2]: path for path in directory.iterdir()}  # `path.name` is much slower
    for name in sorted(paths):
        path = paths[name]
        if IGNORED_NAME.fullmatch(name):
            continue
        if path.info.is_dir() and os.access(path, os.R_OK | os.X_OK):
            yield from _walk_directory(path, f"{prefix}{name}/", visited)
        else:
            yield prefix + name, path
