"""A list of people, as spreadsheets save it."""

import csv
import io
import os
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

LARGEST_FILE_BYTES = 10_000_000
MOST_ROWS = 100_000  # that are not empty
MOST_FAULTS = 100
DELIMITERS = ",;\t|"
HEADER_WITHIN_ROWS = 50
FILE_COLUMN = re.compile(r"(file|audio|recording)s?[ _]?\d*")
TAG_COLUMN = re.compile(r"tags?[ _]?\d*")


class SheetError(ValueError):
    """A list that cannot be imported. `args` has a line for each fault."""


@dataclass
class Listed:
    """One person, from every row with their key. None leaves what is stored as it is."""

    key: str
    row: int
    name: str | None = None
    tags: list[str] | None = None
    files: list[Path] = field(default_factory=list)


def read_people(path: Path, encoding: str = "utf-8") -> list[Listed]:
    """Raise SheetError with all that is wrong. Rows count from 1, as in a spreadsheet."""
    text = _text(path, encoding)
    delimiter, header_row, header = _find_header(text)
    people: dict[str, Listed] = {}
    faults: list[str] = []
    has_tags = any(map(_holds_tags, header))
    for count, (number, cells) in enumerate(_rows(text, delimiter, strict=True)):
        if count == MOST_ROWS:
            raise SheetError(f"has over {MOST_ROWS:,} rows; split the list")
        if len(faults) == MOST_FAULTS:
            raise SheetError(
                *faults, f"row {number}: was not read, nor any later; mend those above"
            )
        if number > header_row and _columns(cells) != header:
            try:
                _take_row(people, number, header, cells, path.parent, has_tags)
            except SheetError as error:
                faults.append(f"row {number}: {error}")
    if faults:
        raise SheetError(*faults)
    if not people:
        raise SheetError(f"row {header_row}: is the header, and nobody is listed under it")
    return list(people.values())


def _text(path: Path, encoding: str) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(LARGEST_FILE_BYTES + 1)
        if len(data) > LARGEST_FILE_BYTES:
            raise SheetError(f"is over {LARGEST_FILE_BYTES // 10**6} MB; split the list")
        return data.decode(encoding).removeprefix("\ufeff")
    except OSError as error:
        raise SheetError(error.strerror) from None
    except LookupError:
        raise SheetError(f"{encoding} is not an encoding; try cp1252 or utf-16") from None
    except UnicodeDecodeError as error:
        line = len(data[: error.start + 1].splitlines())
        raise SheetError(
            f"row {line}: is not {encoding} text; save the list as CSV UTF-8, "
            "or pass --encoding, such as cp1252 or utf-16"
        ) from None


def _rows(text: str, delimiter: str, strict: bool) -> Iterator[tuple[int, list[str]]]:
    """Those that are not empty."""
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    number = 0
    try:
        for number, cells in enumerate(reader, 1):
            if any(cells) and any(cells := [*map(_tidy, cells)]):
                yield number, cells
    except csv.Error:
        raise SheetError(
            f"row {number + 1}: has a quote that is not closed at the end of its cell; "
            "close it, and double any quote within"
        ) from None


def _tidy(cell: str) -> str:
    return re.sub(r"\r\n?", "\n", cell).replace("\N{NO-BREAK SPACE}", " ").strip()


def _columns(cells: list[str]) -> list[str]:
    return [unicodedata.normalize("NFC", " ".join(cell.split())).lower() for cell in cells]


def _find_header(text: str) -> tuple[str, int, list[str]]:
    """The delimiter, row and columns of the first row that has `key` and another heading."""
    for delimiter in DELIMITERS:
        for number, cells in _rows(text[:100_000], delimiter, strict=False):
            if number > HEADER_WITHIN_ROWS:
                break
            header = _columns(cells)
            if "key" in header and sum(map(bool, header)) > 1:
                for column in ("key", "name"):
                    if header.count(column) > 1:
                        raise SheetError(f"row {number}: has two {column} columns; remove one")
                return delimiter, number, header
    raise SheetError(
        f"rows 1 to {HEADER_WITHIN_ROWS}: hold no header; add a row such as key,name,tags,file"
    )


def _take_row(
    people: dict[str, Listed],
    number: int,
    header: list[str],
    cells: list[str],
    folder: Path,
    has_tags: bool,
) -> None:
    for place, cell in enumerate(cells):
        if cell and not any(header[place : place + 1]):
            raise SheetError(
                f"{cell!r} is in column {place + 1}, which has no heading; "
                "add one, or quote the cell that holds a delimiter"
            )
    row = [(column, cell) for column, cell in zip(header, cells, strict=False) if cell]
    key = unicodedata.normalize("NFC", dict(row).get("key", ""))
    if not key:
        raise SheetError("has no key; fill it in, or delete the row")
    if len(row) == 1:
        raise SheetError(f"has nothing but the key {key!r}; fill it in, or delete the row")
    person = people.setdefault(key, Listed(key, number, tags=[] if has_tags else None))
    for column, cell in row:
        if column == "name":
            name = unicodedata.normalize("NFC", cell)
            if person.name not in (None, name):
                raise SheetError(
                    f"gives {key} another name than row {person.row}; give each person one key"
                )
            person.name = name
        elif FILE_COLUMN.fullmatch(column):
            person.files += [_recording(folder, line) for line in cell.splitlines() if line]
        elif person.tags is not None and _holds_tags(column):
            person.tags += _tags(column, cell)


def _holds_tags(column: str) -> bool:
    return column not in ("key", "name", "") and not FILE_COLUMN.fullmatch(column)


def _recording(folder: Path, cell: str) -> Path:
    path = folder / cell.strip().replace("\\", "/")
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a closed folder)
        raise SheetError(f"{path}: no such file; a path starts from the folder of the list")
    return path


def _tags(column: str, cell: str) -> list[str]:
    cell = unicodedata.normalize("NFC", cell)
    if TAG_COLUMN.fullmatch(column):
        return [tag.strip() for tag in re.split(r"[,;|\n]", cell) if tag.strip()]
    return [f"{column}={cell}"]
