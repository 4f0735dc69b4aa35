"""How an endless stream stands now, from its events, in bounded memory."""

from streamdiar import events
from streamdiar.events import Event, Snapshot, to_wire
from streamdiar.turns import TurnView

_MOST_NAMED_SPEAKERS = 20_000  # the one identified longest ago goes first
_TIDY_SECONDS = 60.0


class StreamView(TurnView):
    """Turns, content, airings and gaps of the last `seconds`, and all names and raised alarms."""

    def __init__(self, seconds: float = 3600.0) -> None:
        self._seconds = seconds
        self._clear()

    def _clear(self) -> None:
        super().__init__()
        self.people: dict[str, str] = {}
        self.alarms: dict[str, events.AlarmRaised] = {}
        self.heartbeat: events.Heartbeat | None = None
        self._spans: dict[object, events.TimedEvent] = {}
        self._last = Event(at=0.0)
        self._covered: Event | None = None
        self._tidied = 0.0

    def apply(self, event: Event) -> None:
        """Take any event. One that an earlier snapshot has covered changes nothing."""
        if isinstance(event, Snapshot):
            self._clear()
            self._covered = Event(at=event.at, run=event.run, seq=event.seq)
        elif self._is_covered(event):
            return
        elif event.run != self._last.run and event.at < self.now:
            self._clear()  # a daemon with a new journal starts the timeline again
        super().apply(event)
        self._change(event)
        self._last = event
        if self.now > self._tidied + _TIDY_SECONDS:
            self._tidied = self.now
            self.forget_before(self.now - self._seconds)

    @property
    def content(self) -> events.ContentKind | None:
        """What kind of sound is on air."""
        kinds = [s.kind for s in self.spans() if isinstance(s, events.Content) and s.end is None]
        return kinds[-1] if kinds else None

    def spans(self) -> list[events.TimedEvent]:
        """Content, airings and gaps, each in its latest form, in order of start."""
        return sorted(self._spans.values(), key=lambda span: span.start)

    def forget_before(self, seconds: float) -> None:
        super().forget_before(seconds)
        self._spans = {
            name: span
            for name, span in self._spans.items()
            if span.end is None or span.end >= seconds
        }

    def snapshot(self) -> Snapshot:
        """An event that would give an empty view all that this one holds."""
        place = {name: getattr(self._last, name) for name in ("at", "stream", "run", "seq")}
        named = [
            events.SpeakerIdentified(**place, speaker=speaker, person=person)
            for speaker, person in self.people.items()
        ]
        parts = [*named, *self.turn_events(), *self._spans.values(), *self.alarms.values()]
        return Snapshot(**place, events=[to_wire(part) for part in parts])

    def _is_covered(self, event: Event) -> bool:
        if self._covered is None or event.run != self._covered.run:
            return False
        return event.seq + isinstance(event, events.Heartbeat) <= self._covered.seq

    def _change(self, event: Event) -> None:
        match event:
            case Snapshot():
                for part in event.parts():
                    self._change(part)
            case events.Content() | events.Repeat():
                self._spans[event.type, event.id] = event
            case events.Gap():
                self._spans[event.type, event.start] = event
            case events.Heartbeat():
                self.heartbeat = event
            case events.AlarmRaised():
                self.alarms[event.kind] = event
            case events.AlarmCleared():
                self.alarms.pop(event.kind, None)
            case events.SpeakerMerged():
                self.people.pop(event.speaker, None)
            case events.SpeakerIdentified():
                self.people.pop(event.speaker, None)
                if event.person is not None:
                    self.people[event.speaker] = event.person
                if len(self.people) > _MOST_NAMED_SPEAKERS:
                    del self.people[next(iter(self.people))]
