"""One writer to a state folder at a time. The kernel frees the lock however its holder ends."""

import fcntl
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Self

from streamdiar.store.database import StoreError, explained

FILE_NAME = "lock"
_PATIENCE_SECONDS = 0.5  # `holder` takes the lock for an instant, to see whether it is free


class FolderBusy(StoreError):
    """Another process holds the folder. `control` is its endpoint, or empty."""

    def __init__(self, state: Path, control: str) -> None:
        who = f"the daemon at {control}" if control else "another streamdiar"
        super().__init__(f"{state}: is in use by {who}; stop that, or name another state folder")
        self.control = control


class FolderLock:
    """Holds a state folder, which it makes if need be, until it is closed."""

    def __init__(self, state: Path) -> None:
        path = state / FILE_NAME
        with explained(path):
            state.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._file = os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b", 0)
            deadline = time.monotonic() + _PATIENCE_SECONDS
            while not _take(self._file.fileno(), fcntl.LOCK_EX):
                if time.monotonic() > deadline:
                    self.close()
                    raise FolderBusy(state, holder(state) or "")
                time.sleep(0.02)
        self.announce("")

    def announce(self, control: str) -> None:
        """Tell commands that are given this folder where to send their requests."""
        # Written over the last one, which works even when the disk has no block to spare.
        with suppress(OSError):
            os.pwrite(self._file.fileno(), os.fsencode(control) + b"\n", 0)

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def holder(state: Path) -> str | None:
    """The control endpoint of whoever holds the folder: empty if it has none, None if free."""
    path = state / FILE_NAME
    with explained(path), suppress(FileNotFoundError), path.open("rb") as file:
        if not _take(file.fileno(), fcntl.LOCK_SH):
            return os.fsdecode(file.readline().strip())
    return None


def _take(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
