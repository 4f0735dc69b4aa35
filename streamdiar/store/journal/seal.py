"""A small file that vouches that the journal holds every event that was published."""

import os
from contextlib import suppress
from pathlib import Path

FILE_NAME = "journal.seal"
_WIDTH = 20


class Seal:
    """It holds the count of stored events, so a journal that has lost its tail is found out too.

    It is broken by emptying or removing it, neither of which needs free space.
    """

    def __init__(self, state: Path) -> None:
        self._path = state / FILE_NAME
        self._descriptor: int | None = None
        self._broken = False
        self._synced = False

    def vouches_for(self, stored: int) -> bool:
        try:
            return int(os.pread(self._open(), _WIDTH, 0)) <= stored
        except (OSError, ValueError):
            return False

    def set(self, stored: int) -> None:
        """A failure costs no more than a new run after the next start."""
        self._broken = False
        with suppress(OSError):
            os.pwrite(self._open(), b"%0*d" % (_WIDTH, stored), 0)
            # Later counts may wait: after a power cut, an older one vouches as well.
            if not self._synced:
                os.fsync(self._open())
                self._sync_folder()
                self._synced = True

    def break_(self) -> bool:
        """Whether the next start is now sure to find it broken."""
        self._synced = False
        for attempt in (self._empty, self._remove):
            if not self._broken:
                with suppress(OSError):
                    attempt()
                    self._broken = True
        return self._broken

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def _empty(self) -> None:
        os.ftruncate(self._open(), 0)
        os.fsync(self._open())

    def _remove(self) -> None:
        self.close()
        self._path.unlink(missing_ok=True)
        self._sync_folder()

    def _open(self) -> int:
        if self._descriptor is None:
            self._descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
        return self._descriptor

    def _sync_folder(self) -> None:
        folder = os.open(self._path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
