"""Events in words."""

from streamdiar import events
from streamdiar.cli.terminal import clock, printable


def narrate(event: events.Event, machine: str | None = None) -> str | None:
    """A line for people, or None for an event that is not worth one."""
    words = _words(event)
    stream = f"{machine}/{event.stream}" if machine else event.stream
    return words and printable(f"{clock(event.at)}  {stream}  {words}")


def _span(event: events.TimedEvent) -> str:
    if event.end is None:
        return f"since {clock(event.start)}"
    return f"{clock(event.start)} to {clock(event.end)}"


def _words(event: events.Event) -> str | None:
    match event:
        case events.TurnStarted():
            return f"{event.speaker} is speaking, {_span(event)}"
        case events.TurnEnded():
            return f"{event.speaker} spoke, {_span(event)}"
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
        case events.Snapshot():
            return f"going on from a snapshot at event {event.seq}"
    return None
