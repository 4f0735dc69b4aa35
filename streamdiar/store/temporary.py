"""A state folder for a daemon that was given none."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from streamdiar.store.database import StoreError
from streamdiar.store.lock import holder

_PREFIX = "streamdiar-temporary-state-"
_LOCKED_WITHIN_SECONDS = 60


@contextmanager
def temporary_state() -> Iterator[Path]:
    """Removed at the end, or by the next such daemon if this one is killed. Lock it at once."""
    try:
        folder = Path(tempfile.mkdtemp(prefix=_PREFIX))
    except OSError as error:
        raise StoreError(
            f"no temporary state folder can be made ({error.strerror}); name one with --state"
        ) from None
    for other in folder.parent.glob(f"{_PREFIX}*"):
        with suppress(OSError):
            status = other.lstat()
            old = status.st_mtime < time.time() - _LOCKED_WITHIN_SECONDS
            if status.st_uid == os.getuid() and old and holder(other) is None:
                shutil.rmtree(other)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
