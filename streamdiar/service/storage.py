"""The faults of storage that concern every stream, for the log and the `storage` alarm."""

import logging
from math import inf
from time import monotonic

from streamdiar.service.scribe import Scribe
from streamdiar.store.database import StoreError

log = logging.getLogger(__name__)

DAMAGE_ALARM_SECONDS = 60.0  # storing goes on at once, but somebody has to see the alarm


class StorageWatch:
    def __init__(self, scribe: Scribe) -> None:
        self._scribe = scribe
        self._trouble: str | None = None
        self._journals_lost = 0
        self._damaged = -inf

    @property
    def in_trouble(self) -> bool:
        return bool(self._trouble) or self._lately_damaged()

    def note_damage(self, error: StoreError) -> None:
        """Any thread may call it. The file stays, as most of it can still be used."""
        if not self._lately_damaged():
            log.error("%s", error)
        self._damaged = monotonic()

    def check(self) -> bool:
        """Call after each commit. Returns whether the journal has been lost since the last call."""
        trouble, lost = self._scribe.trouble, len(self._scribe.journal.set_aside)
        if trouble and not self._trouble:
            log.error("events go out without being stored: %s", trouble)
        elif self._trouble and not trouble:
            log.info("events are stored again")
        self._trouble = trouble
        if lost == self._journals_lost:
            return False
        self._journals_lost, self._damaged = lost, monotonic()
        return True

    def _lately_damaged(self) -> bool:
        return monotonic() < self._damaged + DAMAGE_ALARM_SECONDS
