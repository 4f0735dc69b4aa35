"""What every correction does: stop the stream, plan from the journal, then tell everyone."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from streamdiar.engine import Correction, Name, Settle, encode_corrections
from streamdiar.events import Event, SpeakerIdentified
from streamdiar.service.commands import CommandError, Request
from streamdiar.service.commands.fields import Remark
from streamdiar.service.station import Station
from streamdiar.store import journal


class Signed(Request):
    who: Remark
    why: Remark | None = None


@dataclass
class Plan:
    """`details` go into the journal, which cannot be erased: they hold keys, never names."""

    action: str
    details: dict[str, Any]
    events: list[Event] = field(default_factory=list)
    commands: list[Correction] = field(default_factory=list)

    def name(self, speaker: str, person: str | None, pinned: bool = True) -> None:
        self.events.append(SpeakerIdentified(at=0, speaker=speaker, person=person))
        self.commands.append(Name(speaker, person, pinned))

    def carry_out(self, station: Station, stream: str, request: Signed) -> None:
        """The journal comes first: an engine that misses its commands finds them there."""
        details = self.details | {"engine": encode_corrections(self.commands)}
        record = journal.Correction(self.action, request.who, request.why or "", details)
        station.record(stream, self.events, record)
        for command in self.commands:
            station.tell(stream, command)


@contextmanager
def settled(station: Station, stream: str, until: float = math.inf) -> Iterator[None]:
    """Within this the engine waits, and turns that begin before `until` are closed and final."""
    with station.holding(stream):
        station.tell(stream, Settle(until))
        yield


def find_speaker(station: Station, speaker: str) -> journal.Speaker:
    with journal.read_journal(station.folder) as reader:
        if found := reader.speaker(speaker):
            return found
    raise CommandError(
        f"{speaker}: no such speaker, or its turns have been revised away; "
        "`streamdiar people unnamed` shows ids"
    )
