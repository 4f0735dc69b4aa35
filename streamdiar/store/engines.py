"""Saved engines: two files a stream, in the state folder's `engines`.

A file is one line of header, `CRC32 JSON`, and then the engine's bytes, which carry a checksum of
their own.
"""

import json
import os
import time
import zlib
from collections.abc import Collection
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import BinaryIO, Literal

from streamdiar.store.database import NewerFormat, StoreError, explained

Part = Literal["speakers", "history"]
PARTS: tuple[Part, ...] = ("speakers", "history")

FOLDER = "engines"
FORMAT = 1  # rises with the engine's own format too
UNUSED_BYTES_KEPT = 2 << 30
_MOST_HEADER_BYTES = 1 << 20
_LEAST_FILE_BYTES = 1 << 20  # counted for each file, so that their number is bounded too


@dataclass(frozen=True)
class Header:
    at: float  # the stream's position, when every event before it was in the journal
    anchors: list[tuple[float, float]] = field(default_factory=list)  # of its UTC clock
    format: int = FORMAT


class SavedPart:
    """One of a stream's files. Every method raises StoreError."""

    def __init__(self, state: Path, stream: str, part: Part) -> None:
        # The digest keeps apart names that are long, or that differ only in case.
        self.path = state / FOLDER / f"{stream[:100]}-{zlib.crc32(stream.encode()):08x}.{part}"

    def size(self) -> int:
        """0 if it cannot be told."""
        with suppress(OSError):
            return self.path.stat().st_size
        return 0

    def header(self) -> Header | None:
        with explained(self.path), suppress(FileNotFoundError), self.path.open("rb") as file:
            return _read_header(file, self.path)
        return None

    def read(self) -> bytes | None:
        with explained(self.path), suppress(FileNotFoundError), self.path.open("rb") as file:
            _read_header(file, self.path)
            return file.read()
        return None

    def write(self, header: Header, data: bytes) -> None:
        """The file is replaced whole or not at all."""
        text = json.dumps(asdict(header)).encode()
        partial = self.path.with_name(f"{self.path.name}.part")
        with explained(self.path):
            self.path.parent.mkdir(mode=0o700, exist_ok=True)
            try:
                partial.touch(0o600)
                with partial.open("wb") as file:
                    file.writelines([b"%08x %s\n" % (zlib.crc32(text), text), data])
                    file.flush()
                    os.fsync(file.fileno())
                partial.replace(self.path)
            finally:
                partial.unlink(missing_ok=True)

    def set_aside(self) -> Path | None:
        """Rename the file, so that no save replaces it. None if there is no file."""
        aside = self.path.with_name(f"{self.path.name}.{time.time_ns()}.aside")
        with explained(self.path), suppress(FileNotFoundError):
            return self.path.rename(aside)
        return None

    def delete_copies(self) -> None:
        """Those that were set aside, or left half written."""
        with explained(self.path):
            for copy in self.path.parent.glob(f"{self.path.name}.*"):
                copy.unlink()


def _read_header(file: BinaryIO, path: Path) -> Header:
    checksum, _, text = file.readline(_MOST_HEADER_BYTES).removesuffix(b"\n").partition(b" ")
    if not text or checksum != b"%08x" % zlib.crc32(text):
        raise StoreError(f"{path}: is damaged")
    fields = json.loads(text)
    if fields["format"] > FORMAT:
        raise NewerFormat(path)
    return Header(fields["at"], [tuple(pair) for pair in fields["anchors"]])


def refuse_newer(state: Path) -> None:
    for path in (path for part in PARTS for path in state.glob(f"{FOLDER}/*.{part}")):
        try:
            with path.open("rb") as file:
                _read_header(file, path)
        except NewerFormat:
            raise
        except OSError:
            continue  # its stream sets it aside


def prune_unused(state: Path, streams: Collection[str], kept: int = UNUSED_BYTES_KEPT) -> None:
    """Of the files that none of `streams` uses, keep the newest `kept` bytes."""
    used = {SavedPart(state, stream, part).path for stream in streams for part in PARTS}
    used |= {path.with_name(f"{path.name}.part") for path in used}
    with suppress(OSError):
        unused = [(path.stat(), path) for path in (state / FOLDER).iterdir() if path not in used]
        for status, path in sorted(unused, key=lambda each: -each[0].st_mtime):
            kept -= max(status.st_size, _LEAST_FILE_BYTES)
            if kept < 0:
                path.unlink()
