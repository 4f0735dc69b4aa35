"""What the state folder says of a stream that starts again. The journal is the truth."""

import time
from contextlib import suppress
from math import inf
from typing import NamedTuple

from streamdiar.capture.clock import UtcClock
from streamdiar.engine import Correction, decode_corrections
from streamdiar.events import Event, TimedEvent
from streamdiar.service.chronicle import Chronicle
from streamdiar.service.rack import Rack
from streamdiar.store import journal
from streamdiar.store.database import StoreError
from streamdiar.store.engines import PARTS, Header, SavedPart


class Past(NamedTuple):
    """Where an earlier run left a stream."""

    at: float
    origin_utc: float | None
    anchors: list[tuple[float, float]]
    open: list[TimedEvent]
    journal_lost: bool = False

    @classmethod
    def read(cls, rack: Rack, stream: str) -> "Past":
        """The saves are ahead of the journal only if that was lost."""
        resumption = rack.scribe.journal.resume(stream, inf)
        saved = max(_headers(rack, stream), key=lambda header: header.at, default=None)
        at, anchors = (saved.at, saved.anchors) if saved else (0.0, [])
        if not resumption:
            return cls(at, UtcClock(anchors).origin, anchors, [], journal_lost=bool(saved))
        standing = resumption.standing
        return cls(max(at, standing.at), standing.origin_utc, anchors, resumption.open)

    def chronicle(self, stream: str) -> Chronicle:
        chronicle = Chronicle(stream, self.at, self.origin_utc or time.time() - self.at)
        chronicle.follow(self.open)
        return chronicle


def since_saves(rack: Rack, stream: str) -> list[Event | Correction]:
    """What the journal has gained since the older of the stream's saves."""
    saved_at = min((header.at for header in _headers(rack, stream)), default=inf)
    resumption = rack.scribe.journal.resume(stream, saved_at)
    missed: list[Event | Correction] = []
    for change in resumption.changes if resumption else []:
        if isinstance(change, journal.Correction):
            missed += decode_corrections(change.details["engine"])
        else:
            missed.append(change)
    return missed


def _headers(rack: Rack, stream: str) -> list[Header]:
    """Of the saves that can be read. The worker deals with the others."""
    headers = []
    for part in PARTS:
        with suppress(StoreError):
            if header := SavedPart(rack.folder, stream, part).header():
                headers.append(header)
    return headers
