"""One stream's timeline as the daemon tells it: how far it is, what is open, and when that was."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

from streamdiar.events import (
    AlarmCleared,
    AlarmKind,
    AlarmRaised,
    Content,
    Event,
    Gap,
    Repeat,
    SpeakerMerged,
    TimedEvent,
    TurnEnded,
    TurnEvent,
    TurnRetracted,
)
from streamdiar.store.journal import Correction, Entry

log = logging.getLogger(__name__)

Placed = TypeVar("Placed", bound=Event)


class Chronicle:
    """Turns events into the journal's entries. It can close what a lost engine left open."""

    def __init__(self, stream: str, at: float, origin_utc: float) -> None:
        self.stream = stream
        self.at = at
        self.final_before = at
        self.origin_utc = origin_utc
        self.clock: Callable[[float], float | None] = lambda _: None  # of a live source
        self.alarms: dict[AlarmKind, AlarmRaised] = {}
        self._open: dict[str, TurnEvent | Content | Repeat] = {}

    def utc(self, seconds: float) -> float:
        return self.clock(seconds) or self.origin_utc + seconds

    def entry(self, events: Sequence[Event] = (), correction: Correction | None = None) -> Entry:
        self.origin_utc = self.utc(self.at) - self.at
        placed = [self._placed(event) for event in events]
        self.follow(placed)
        return Entry(self.stream, placed, self.at, self.origin_utc, self.final_before, correction)

    def follow(self, events: Iterable[Event]) -> None:
        for event in events:
            match event:
                case TurnEvent() | Content() | Repeat() if event.end is None:
                    self._open[event.id] = event
                case TurnEvent() | Content() | Repeat() | TurnRetracted():
                    self._open.pop(event.id, None)
                case SpeakerMerged():
                    for each in list(self._open.values()):
                        if isinstance(each, TurnEvent) and each.speaker == event.speaker:
                            self._open[each.id] = replace(each, speaker=event.into)
                case AlarmRaised():
                    self.alarms[event.kind] = event
                case AlarmCleared():
                    self.alarms.pop(event.kind, None)
                case Gap():
                    seconds = event.end - event.start
                    message = "%s: %.1f s of audio were not analysed (%s)"
                    log.warning(message, self.stream, seconds, event.reason)

    def accept(self, alarm: AlarmRaised) -> AlarmRaised:
        """Take over an alarm that was raised on the stream's behalf."""
        self.alarms[alarm.kind] = self._placed(alarm)
        return self.alarms[alarm.kind]

    def closing(self, alarms: Iterable[AlarmKind]) -> list[Event]:
        """The events that end now every turn, content and airing, and these alarms."""
        self.final_before = self.at
        ends: list[Event] = []
        for event in self._open.values():
            ended = replace(event, at=self.at, end=max(self.at, event.start), start_utc=None)
            kind = TurnEnded if isinstance(event, TurnEvent) else type(event)
            ends.append(kind(**vars(ended)))
        return ends + [event for kind in list(alarms) for event in self.alarm(kind, False)]

    def alarm(self, kind: AlarmKind, raised: bool) -> list[Event]:
        """The event, if any, that puts an alarm in this state."""
        if raised == (kind in self.alarms):
            return []
        if raised:
            return [AlarmRaised(at=self.at, kind=kind, start=self.at)]
        return [AlarmCleared(at=self.at, kind=kind, start=self.alarms[kind].start, end=self.at)]

    def _placed(self, event: Placed) -> Placed:
        if not isinstance(event, TimedEvent) or event.start_utc is not None:
            return event
        if (start := self.clock(event.start)) is None:
            return event
        end = None if event.end is None else max(start, self.utc(event.end))
        return replace(event, start_utc=start, end_utc=end)
