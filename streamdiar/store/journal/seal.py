"""A small file that vouches that the journal holds every event that was published."""

import os
import time
from contextlib import suppress
from pathlib import Path

from streamdiar.store.database import sync_folder

FILE_NAME = "journal.seal"
_WIDTH = 20
_WRITE_BACK_SECONDS = 120  # after a power cut, a file's contents may be this far behind its times


class Seal:
    """It holds the count of stored events, so a journal that has lost its tail is found out too.

    It also holds the time, so a copy that was put in place later, as from a backup, is found out.
    It is broken by emptying or removing it, neither of which needs free space.
    """

    def __init__(self, state: Path) -> None:
        self._path = state / FILE_NAME
        self._descriptor: int | None = None
        self._broken = False
        self._synced = False

    def vouches_for(self, stored: int) -> bool:
        try:
            count, *written = map(int, os.pread(self._open(), 2 * _WIDTH + 1, 0).split())
            changed = os.fstat(self._open()).st_ctime  # which no copying tool can set
        except (OSError, ValueError):
            return False
        return count <= stored and all(changed < each + _WRITE_BACK_SECONDS for each in written)

    def set(self, stored: int) -> None:
        """A failure costs no more than a new run after the next start."""
        self._broken = False
        with suppress(OSError):
            os.pwrite(self._open(), b"%0*d %0*d" % (_WIDTH, stored, _WIDTH, int(time.time())), 0)
            # Later counts may wait: after a power cut, an older one vouches as well.
            if not self._synced:
                os.fsync(self._open())
                sync_folder(self._path.parent)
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
        sync_folder(self._path.parent)

    def _open(self) -> int:
        if self._descriptor is None:
            self._descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
        return self._descriptor
