"""`inshuman verify`: check that every file that the versions and records refer to exists and is intact."""

import io
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from ..schemas.errors import CorruptFileError, PartialResultError
from ..schemas.manifest import OBJECTS_DIRECTORY, StoredFile
from ..schemas.progress import ProgressCallback
from ..schemas.results import FileProblem, VerifyResult
from ..schemas.settings import count_cores
from ..schemas.text import format_count
from .catalog import ImageCatalog, Locations
from .manifests import (
    UNFINISHED_REMOVAL,
    get_manifest_path,
    list_expected_versions,
    list_version_names,
    read_manifest,
    read_manifest_file,
    resolve_version,
)
from .objects import get_replica_name, hash_stream
from .pair_queries import list_image_digests
from .photo_files import PhotoFiles, get_photo_path
from .records import Records, get_composite_path, get_reply_path
from .segments import has_valid_checksum
from .state import STATE_FILE, read_state
from .store import IMAGES_DIRECTORY, MARKER_FILE, Store
from .versions import read_pairs


class ExpectedFile(NamedTuple):
    name: str
    sha256: str | None
    is_image: bool = False
    is_optional: bool = False
    """True for a replica, which format 1 and an interrupted write lack."""


def verify_store(
    *,
    store: str | Path,
    version: str | int | None,
    progress: ProgressCallback,
) -> VerifyResult:
    """Verify `version`, or if it is None all versions and the records. `PartialResultError.result` lists problems."""
    opened_store = Store(store)
    result = check_store(opened_store, version, progress)
    if problems := result.problems:
        message = (
            f"{opened_store} has {format_count(len(problems), 'problem')}; the first is {problems[0].file}: "
            f"{problems[0].problem}. `inshuman repair` rebuilds indexes and derived images; records need a backup."
        )
        raise PartialResultError(message, result)
    return result


def check_store(store: Store, version: str | int | None, progress: ProgressCallback) -> VerifyResult:
    problems: list[FileProblem] = []
    uses: dict[ExpectedFile, list[str]] = defaultdict(list)
    if version is None and (store.exists(MARKER_FILE) or list_version_names(store)):
        names = _list_state_files(store, uses, problems)
        recorded_files = list(_list_recorded_files(store, problems))
    else:
        names = [resolve_version(store, version)]
        recorded_files = []
    locations = {}
    with suppress(CorruptFileError):  # `_list_state_files` reports it
        locations = ImageCatalog(store).list_locations()
    for name in names:
        for expected, use in _list_version_files(store, name, locations, problems).items():
            uses[expected].append(use)
    hashed_names = {expected.name for expected in uses}
    uses |= {expected: [] for expected in recorded_files if expected.name not in hashed_names}

    photo_files = PhotoFiles(store)

    def check_file(expected: ExpectedFile) -> FileProblem | None:
        problem = _find_problem(store, photo_files, expected)
        progress("Verifying", 1, 0)
        return FileProblem(file=expected.name, problem=problem, used_as=uses[expected]) if problem else None

    progress("Verifying", 0, len(uses))
    with ThreadPoolExecutor(min(count_cores(), 8)) as pool:
        problems += filter(None, pool.map(check_file, uses))
    return VerifyResult(versions=names, files=len(uses), problems=problems)


def _list_state_files(store: Store, uses: dict[ExpectedFile, list[str]], problems: list[FileProblem]) -> list[str]:
    """Add the files of the catalog and the unpublished pairs to `uses`. Return the names of the expected versions."""
    for name in (STATE_FILE, get_replica_name(STATE_FILE)):
        if store.exists(name) and not has_valid_checksum(STATE_FILE, store.read_bytes(name)):
            problems.append(FileProblem(file=name, problem="damaged"))
    try:
        uses |= {expected: [] for part in read_state(store).parts for expected in _list_copies(part)}
        return list_expected_versions(store)
    except CorruptFileError:
        return list_version_names(store)


def _list_version_files(
    store: Store, name: str, locations: Locations, problems: list[FileProblem]
) -> dict[ExpectedFile, str]:
    """Return the files of version `name`, each with a description of its use."""
    manifest_file = get_manifest_path(name)
    for file in (manifest_file, *filter(store.exists, [get_replica_name(manifest_file)])):
        try:
            read_manifest_file(store, file)
        except (FileNotFoundError, CorruptFileError) as error:
            problems.append(FileProblem(file=file, problem=_describe_error(error), used_as=[name]))
    files = {}
    with suppress(FileNotFoundError, CorruptFileError):  # the manifest is reported above, and an index by its hash
        manifest = read_manifest(store, name)
        files = {expected: f"{name}/index" for part in manifest.index_parts for expected in _list_copies(part)}
        if store.format == 1:
            return files | {
                ExpectedFile(file.name, file.sha256): f"{name}/{path}" for path, file in manifest.files.items()
            }
        lost_count = 0
        for digest in list_image_digests(read_pairs(store, manifest.index_parts)).to_pylist():
            file = locations[digest].file if digest in locations else ""
            if not file:
                lost_count += 1
            else:
                sha256 = file.removeprefix(f"{OBJECTS_DIRECTORY}/") if file.startswith(OBJECTS_DIRECTORY) else digest
                files[ExpectedFile(file, sha256)] = f"{name}/images"
        if lost_count:
            problem = f"{format_count(lost_count, 'image')} missing"
            problems.append(FileProblem(file=manifest_file, problem=problem, used_as=[f"{name}/images"]))
    return files


def _list_copies(file: StoredFile) -> list[ExpectedFile]:
    return [
        ExpectedFile(file.name, file.sha256),
        ExpectedFile(get_replica_name(file.name), file.sha256, is_optional=True),
    ]


def _list_recorded_files(store: Store, problems: list[FileProblem]) -> Iterator[ExpectedFile]:
    records = Records(store, strict=False)
    problems += (FileProblem(file=file, problem=problem) for file, problem in records.problems.items())
    if not all(removal.finished for removal in records.removals.list_all()):
        problems.append(FileProblem(file="records/removals", problem=UNFINISHED_REMOVAL))
        return
    yield from (
        ExpectedFile(get_photo_path(image_id), None, is_image=True) for image_id in sorted(records.list_image_ids())
    )
    for call in records.calls.list_all():
        if call.outcome == "composite" and records.get_call_inputs(call):
            yield ExpectedFile(get_composite_path(call), call.sha256)
        elif call.outcome == "verdict":
            yield ExpectedFile(get_reply_path(call), None)


def _find_problem(store: Store, photo_files: PhotoFiles, expected: ExpectedFile) -> str | None:
    is_photo = expected.name.startswith(IMAGES_DIRECTORY)
    try:
        with io.BytesIO(photo_files.read_photo(expected.name)) if is_photo else store.open(expected.name) as stream:
            if expected.is_image:
                return None if _is_valid_png(stream.read()) else "damaged"
            return "damaged" if expected.sha256 and hash_stream(stream) != expected.sha256 else None
    except FileNotFoundError as error:
        return None if expected.is_optional else _describe_error(error)


def _is_valid_png(data: bytes) -> bool:
    try:
        Image.open(io.BytesIO(data), formats=["PNG"]).verify()
    except OSError, SyntaxError:
        return False
    return True


def _describe_error(error: Exception) -> str:
    return "missing" if isinstance(error, FileNotFoundError) else "damaged"
