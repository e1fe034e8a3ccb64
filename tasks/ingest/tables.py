"""Parses CSV and TSV files, with detection of the separator and the header row."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import islice, repeat
from pathlib import Path
from typing import Any, NamedTuple

from ...schemas.errors import UsageError
from .row_limits import MAX_ROW_LENGTH, ROW_LENGTH_MESSAGE, check_text_length
from .text_streams import iterate_lines

SEPARATORS = ",;\t|"
LOCATION_PATTERN = re.compile(
    r"(?i)^(https?|s3)://\S+$|\.(jpe?g|png|webp|avif|hei[cf]|tiff?|bmp|gif|mpo|mp4|mov|avi|webm|mkv)$"
)
MAX_HEADER_LINE = 50

csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_LENGTH))


class TableRow(NamedTuple):
    number: int
    """The line number in the file, from 1."""
    cells: dict[str, str]
    problem: str
    """An error message, or "" for a valid row."""


@dataclass(frozen=True)
class Table:
    path: Path
    lines: list[str]
    header_line: int
    """The line number of the header row, from 1. If it is 0, `lines` has only a header that the file lacks."""
    separator: str

    @cached_property
    def column_names(self) -> list[str]:
        """As the header spells them."""
        header = self.lines[max(self.header_line - 1, 0)]
        return [
            cell.strip() for cell in next(csv.reader([header], delimiter=self.separator, skipinitialspace=True), [])
        ]

    @cached_property
    def headings(self) -> list[str]:
        return list(map(normalize_heading, self.column_names))

    def rows(self, unique_headings: Collection[str], lines: Iterable[str] | None = None) -> Iterator[TableRow]:
        """Yield the data rows of `lines` (default: `self.lines`). The header must not repeat `unique_headings`."""
        headings = self.headings
        repeated = [name for name in unique_headings if headings.count(name) > 1]
        if repeated:
            raise UsageError(f"{self.path} has two columns named {repeated[0]}.")
        starts_with_free_text = headings[0] not in unique_headings
        for line, cells in self._parse_lines(islice(self.lines if lines is None else lines, self.header_line, None)):
            is_comment = bool(cells) and cells[0].startswith("# ") and not self._is_data(cells, starts_with_free_text)
            if any(map(str.strip, cells)) and not self._is_header(cells) and not is_comment:
                has_extra_cells = any(map(str.strip, cells[len(headings) :]))
                message = f"more cells than headings. Quote text that contains {self.separator!r}"
                problem = message if has_extra_cells else ""
                yield TableRow(self.header_line + line, dict(zip(headings, cells, strict=False)), problem)

    def _is_data(self, cells: list[str], starts_with_free_text: bool) -> bool:
        """Return whether a row that starts with `# ` is data, such as a caption, rather than a comment."""
        if starts_with_free_text and len(cells) == len(self.headings) and any(map(str.strip, cells[1:])):
            return True
        return not LOCATION_PATTERN.search(cells[0]) and any(map(LOCATION_PATTERN.search, cells[1:]))

    def _is_header(self, cells: list[str]) -> bool:
        names = zip(cells, self.headings, strict=True)
        return len(cells) == len(self.headings) and all(normalize_heading(cell) == name for cell, name in names)

    def _parse_lines(self, lines: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
        row_length = 0
        is_exhausted = False

        def feed_lines() -> Iterator[str]:
            nonlocal row_length, is_exhausted
            for line, next_line in _pair_with_next_text(lines):
                text = line
                if not row_length and self._has_literal_quote(text, next_line):
                    text = "\t".join('"' + cell.replace('"', '""') + '"' for cell in text.split("\t"))
                row_length += len(line) + 1
                if row_length > MAX_ROW_LENGTH + 1:  # quoted line breaks let a row span any number of lines
                    raise csv.Error(ROW_LENGTH_MESSAGE)
                yield f"{text}\n"
            is_exhausted = True

        reader = csv.reader(feed_lines(), delimiter=self.separator, skipinitialspace=True)
        try:
            for cells in reader:
                row_length = 0
                if is_exhausted or any(map(self._holds_other_rows, cells)):
                    row_number = self.header_line + reader.line_num
                    raise UsageError(f"{self.path}, above row {row_number}: a quotation mark is never closed.")
                yield reader.line_num, cells
        except csv.Error as error:
            raise UsageError(f"{self.path} cannot be read as a table: {error}.") from None

    def _has_literal_quote(self, line: str, next_line: str) -> bool:
        """Return whether `line` is a whole TSV row with a quote that opens no cell. Most TSV writers never quote."""
        if self.separator != "\t" or '"' not in line:
            return False
        try:
            next(csv.reader([line], delimiter="\t", strict=True, skipinitialspace=True))
        except csv.Error:
            rows = [row.split("\t") for row in (line, next_line or line)]
            have_locations = {any(map(LOCATION_PATTERN.search, cells)) for cells in rows}
            # Otherwise `next_line` continues a quoted cell.
            return len(have_locations) == 1 and all(len(cells) == len(self.headings) for cells in rows)
        return False

    def _holds_other_rows(self, cell: str) -> bool:
        lines = (line for line in cell.split("\n") if self.separator in line) if "\n" in cell else ()
        return any(LOCATION_PATTERN.search(text) for line in lines for text in line.split(self.separator))


def _pair_with_next_text(lines: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Yield each of `lines` with the next one that is not empty, or with "" at the end."""
    pending: list[str] = []
    for line in lines:
        if line:
            yield from zip(pending, repeat(line))
            pending = []
        pending.append(line)
    yield from zip(pending, repeat(""))


def read_lines(path: Path) -> list[str]:
    """Return all lines of `path`, for a table that is not streamed."""
    lines = []
    text_length = 0
    for line in iterate_lines(path):
        text_length += len(line)
        check_text_length(path, text_length)
        lines.append(line)
    return lines


def find_table(path: Path, lines: list[str], names: Collection[str], min_heading_count: int = 1) -> Table | None:
    """Return the table from the first line with `min_heading_count` of `names`. A title or `sep=;` may precede it."""
    for header_line, line in enumerate(lines[:MAX_HEADER_LINE], 1):
        for separator in sorted(SEPARATORS, key=line.count, reverse=True):
            table = Table(path, lines, header_line, separator)
            is_data = any(map(LOCATION_PATTERN.search, table.column_names))
            if len(set(table.headings) & set(names)) >= min_heading_count and not is_data:
                return table
    return None


@lru_cache(1024)
def normalize_heading(text: Any) -> str:
    """Return `text` in lower case, with only its letters and digits."""
    return re.sub(r"[\W_]", "", str(text).lower())
