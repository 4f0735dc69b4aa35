"""Events in words."""

from streamdiar import events
from streamdiar.cli.terminal import clock, printable

_RECENT_SECONDS = 60


def narrate(event: events.Event, machine: str | None = None) -> str | None:
    """A line for people, several for a snapshot, or None for an event that is not worth one."""
    stream = f"{machine}/{event.stream}" if machine else event.stream
    lines = _standing(event) if isinstance(event, events.Snapshot) else [_words(event)]
    prefix = f"{clock(event.at)}  {stream}  "
    return "\n".join(printable(prefix + line) for line in lines if line) or None


def _standing(snapshot: events.Snapshot) -> list[str | None]:
    """What is going on, and the last turns, as revisions and merges have left them."""
    parts, since = snapshot.parts(), snapshot.at - _RECENT_SECONDS
    spans = [part for part in parts if isinstance(part, events.TimedEvent)]
    spans = sorted((s for s in spans if s.end is None or s.end > since), key=lambda s: s.start)
    heard = {span.speaker for span in spans if isinstance(span, events.TurnEvent)}
    names = (part for part in parts if isinstance(part, events.SpeakerIdentified))
    return [
        f"snapshot after event {snapshot.seq}:",
        *(_turn(span) if isinstance(span, events.TurnEvent) else _words(span) for span in spans),
        *(_words(name) for name in names if name.speaker in heard),
    ]


def _turn(turn: events.TurnEvent) -> str:
    return f"{turn.speaker} {'is speaking' if turn.end is None else 'spoke'}, {_span(turn)}"


def _span(event: events.TimedEvent) -> str:
    if event.end is None:
        return f"since {clock(event.start)}"
    return f"{clock(event.start)} to {clock(event.end)}"


def _words(event: events.Event) -> str | None:
    match event:
        case events.TurnStarted() | events.TurnEnded():
            return _turn(event)
        case events.TurnRevised():
            return f"revised: {event.speaker}, {_span(event)}"
        case events.TurnRetracted():
            return f"retracted: turn {event.id}"
        case events.SpeakerMerged():
            return f"merged: {event.speaker} is {event.into}"
        case events.SpeakerIdentified():
            return f"identified: {event.speaker} is {event.person or 'unknown again'}"
        case events.Content():
            return f"content: {event.kind}, {_span(event)}"
        case events.Repeat():
            return f"repeat: {event.clip}, {_span(event)}"
        case events.AlarmRaised():
            return f"ALARM: {event.kind}, {_span(event)}"
        case events.AlarmCleared():
            return f"alarm over: {event.kind}, {_span(event)}"
        case events.Gap():
            return f"gap: {event.reason}, {_span(event)}"
    return None
