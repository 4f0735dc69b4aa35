"""Keeping a subscriber's cursors from one run of a program to the next."""

import json
import os
from pathlib import Path

import msgpack

from streamdiar.client.connection import ClientError
from streamdiar.client.reader import SavedCursors, parse_cursors

_VERSION = 1


def load_cursors(path: Path | str) -> SavedCursors:
    """There are none while the file is absent or empty."""
    try:
        if not (data := Path(path).read_bytes().strip()):
            return {}
        saved = json.loads(data)
        if saved["version"] != _VERSION:
            raise ClientError(f"{path}: is from a later release of streamdiar; use that one")
        cursors = parse_cursors(saved["cursors"])
        msgpack.packb(cursors)  # JSON holds numbers and text that no request can
        return cursors
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise ClientError(f"{path}: {error.strerror}; check the path and its permissions") from None
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError):
        raise ClientError(f"{path}: is not a cursor file; choose another path") from None


def save_cursors(path: Path | str, cursors: SavedCursors) -> None:
    """Replaces the file in one step."""
    partial = Path(f"{path}.partial")
    try:
        with partial.open("w") as file:
            print(json.dumps({"version": _VERSION, "cursors": cursors}), file=file, flush=True)
            os.fsync(file.fileno())  # a file left empty by a power cut would repeat everything
        partial.replace(path)
    except OSError as error:
        raise ClientError(f"{path}: {error.strerror}; the cursors cannot be kept there") from None
