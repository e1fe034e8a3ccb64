"""Reads list files: plain text, CSV, TSV, JSON, JSON Lines, COCO and Parquet."""

import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from copy import replace
from pathlib import Path
from urllib.request import url2pathname

from ...schemas.errors import UsageError
from ...schemas.records import Provenance
from ...schemas.text import replace_surrogates
from .coco import is_coco_file, iterate_coco_rows
from .columns import IMAGE_FIELDS, Fields, Row, extract_fields, find_field, flatten_row, list_locations, parse_tags
from .inputs import File, Input, InvalidEntry, ParquetCell, Url
from .json_rows import iterate_json_rows
from .origins import redact_url
from .parquet_rows import iterate_parquet_rows
from .rights import parse_consent
from .row_limits import check_text_length
from .tables import normalize_heading
from .text_rows import iterate_text_rows

LIST_NAME = re.compile(r"(?i).+\.(txt|csv|tsv|jsonl|ndjson|json|parquet)\d*(\.gz)?")
"""Unsplash numbers the parts of a table, as in photos.tsv000."""
NON_FILE_URL = re.compile(r"(?!file:)[a-z][a-z0-9+.-]+://", re.IGNORECASE)
MAX_REPORTED_COLUMNS = 30


def get_list_format(name: str) -> str | None:
    """Return the extension of a list's file name without `.gz`, or None if it is not a list's."""
    match = LIST_NAME.fullmatch(name)
    return match[1].lower() if match else None


class ListReader:
    """Reads the lists and sidecars of one source, and collects the names of the columns that it does not use."""

    def __init__(self, path_column: str | None) -> None:
        self.path_column = path_column
        self.unused_columns: dict[str, None] = {}
        """An ordered set."""

    def read_list(self, path: Path, name: str) -> list[Input]:
        """Return an input for each row of `path`, whose `name` starts those of embedded images and invalid rows."""
        inputs: list[Input] = []
        text_length = 0
        for row_number, row in self.iterate_rows(path):
            fields = self.read_fields(row)
            text_length += sum(map(len, fields.values()))
            check_text_length(path, text_length)
            inputs += self._make_row_inputs(row, fields, path, f"{name}, row {row_number}", row_number)
        if all(isinstance(item.location, InvalidEntry) for item in inputs):
            advice = f", or ingest.path_column set to one of: {', '.join(self.unused_columns)}"
            raise UsageError(
                f"{path} lists no images: it needs a column named path or url, with rows under it"
                f"{advice if self.unused_columns else ''}."
            )
        return inputs

    def iterate_rows(self, path: Path) -> Iterator[tuple[int, Row]]:
        """Yield each flattened row with its number."""
        rows: Iterable[Row]
        match get_list_format(path.name):
            case "parquet":
                return enumerate(iterate_parquet_rows(path, self.path_column), 1)
            case "json" if is_coco_file(path):
                rows = iterate_coco_rows(path)
            case "json" | "jsonl" | "ndjson":
                rows = (value if isinstance(value, dict) else {"path": value} for value in iterate_json_rows(path))
            case list_format:
                return iterate_text_rows(path, self.path_column, is_plain_text=list_format == "txt")
        return enumerate((dict(flatten_row(row)) for row in rows), 1)

    def read_fields(self, row: Row) -> Fields:
        for column, value in row.items():
            is_named = normalize_heading(column) == normalize_heading(self.path_column or "")
            is_used = find_field(column) or is_named or isinstance(value, ParquetCell)
            if not is_used and len(self.unused_columns) < MAX_REPORTED_COLUMNS:
                self.unused_columns[replace_surrogates(column[:60])] = None
        return extract_fields({column: value for column, value in row.items() if not isinstance(value, ParquetCell)})

    def _make_row_inputs(self, row: Row, fields: Fields, path: Path, row_name: str, row_number: int) -> list[Input]:
        if cell := next((value for value in row.values() if isinstance(value, ParquetCell)), None):
            return [make_input(row_name, cell, find_source_url(row) or row_name, fields)] if is_downloaded(row) else []
        alternatives = [
            [resolve_input(location, path.parent, fields) for location in locations]
            for locations in list_locations(row, self.path_column)
        ]
        if not alternatives:
            return [make_input(row_name, InvalidEntry(path, row_number, "there is no path or url"), row_name, fields)]
        return next((inputs for inputs in alternatives if _may_exist(inputs[0])), alternatives[0])


def is_downloaded(row: Row) -> bool:
    """Return False for img2dataset's record of a download that failed."""
    return not str(row.get("status")).startswith("failed_to_")


def find_source_url(row: Row) -> str | None:
    """Return the redacted URL from which a stored image was downloaded, if `row` has one."""
    url = row.get("url")
    return redact_url(url) if isinstance(url, str) and NON_FILE_URL.match(url) else None


def make_input(name: str, location: File | Url, origin: str, fields: Fields) -> Input:
    provenance = Provenance(
        origin=replace_surrogates(origin), licence=fields.get("licence"), credit=fields.get("credit")
    )
    return Input(
        replace_surrogates(name),
        location,
        provenance,
        person_id=fields.get("person_id"),
        has_consent=parse_consent(fields.get("consent")),
        tags=parse_tags(fields["tags"]) if "tags" in fields else (),
        caption=fields.get("caption"),
        scene_caption=fields.get("scene_caption"),
    )


def resolve_input(location: str, directory: Path, fields: Fields | None = None) -> Input:
    """Return the input for `location`: a URL, an absolute path, or a path relative to `directory`."""
    fields = fields or {}
    if NON_FILE_URL.match(location):  # the reader rejects a scheme that it does not support
        item = make_input(redact_url(location), Url(location), redact_url(location), fields)
    else:
        path = _resolve_path(location, directory)
        origin = path.name if path.is_absolute() else path.as_posix()  # an absolute path would expose directories
        item = make_input(location, File(directory / path), origin, fields)
    return attach_images(item, directory, fields)


def attach_images(item: Input, directory: Path, fields: Fields) -> Input:
    """Return `item` with the mask and the clean plate that `fields` names, relative to `directory`."""
    images = {name: resolve_input(fields[name], directory) for name in IMAGE_FIELDS if name in fields}
    return replace(item, **images) if images else item


def _may_exist(item: Input) -> bool:
    return isinstance(item.location, Url) or os.path.lexists(item.location.path)


def _resolve_path(location: str, directory: Path) -> Path:
    """Return the first variant of `location` that exists: verbatim, then with forward slashes in NFC or NFD."""
    if location[:7].lower() == "file://":
        location = url2pathname(location[7:].removeprefix("localhost"))
    normalized = [unicodedata.normalize(form, location.replace("\\", "/")) for form in ("NFC", "NFD")]
    paths = [Path(re.sub(r"^~(?=/)", lambda _: str(Path.home()), variant)) for variant in (location, *normalized)]
    return next((path for path in paths if os.path.lexists(directory / path)), paths[0])
