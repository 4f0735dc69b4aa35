"""Event types: the single source of the wire format. docs/protocol.md describes them.

Times are seconds on the stream's timeline unless their name ends in `utc`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from types import UnionType
from typing import Any, ClassVar, Literal, get_args, get_origin

import msgpack

PROTOCOL_VERSION = 1

ContentKind = Literal["speech", "speech_music", "speech_noise", "music", "other"]
AlarmKind = Literal["dead_air", "source_lost", "overload", "storage"]


class ProtocolError(ValueError):
    """A message that is not an event of this protocol version."""


@dataclass(frozen=True, kw_only=True)
class Event:
    """What every event has. The engine sets `at`; its caller fills in the rest."""

    type: ClassVar[str]

    at: float
    stream: str = ""
    run: str = ""
    seq: int = 0
    stored: bool = True


@dataclass(frozen=True, kw_only=True)
class TimedEvent(Event):
    """An event about a stretch of the timeline. Only live streams have the UTC times."""

    start: float
    end: float | None = None
    start_utc: float | None = None
    end_utc: float | None = None


@dataclass(frozen=True, kw_only=True)
class TurnEvent(TimedEvent):
    """The whole of a turn as it is now known. `confidence`, from 0 to 1, is in the speaker."""

    id: str
    speaker: str
    confidence: float = 1.0


@dataclass(frozen=True, kw_only=True)
class TurnStarted(TurnEvent):
    """Someone is speaking."""

    type = "turn.started"


@dataclass(frozen=True, kw_only=True)
class TurnEnded(TurnEvent):
    """The whole turn, now closed."""

    type = "turn.ended"

    end: float = field()  # a bare field() makes it required again


@dataclass(frozen=True, kw_only=True)
class TurnRevised(TurnEvent):
    """Replaces the turn with this `id`, or adds one. It may still be open."""

    type = "turn.revised"


@dataclass(frozen=True, kw_only=True)
class TurnRetracted(Event):
    """The turn was not speech after all, or a revised turn now covers it."""

    type = "turn.retracted"

    id: str


@dataclass(frozen=True, kw_only=True)
class SpeakerMerged(Event):
    """Every turn of `speaker`, past ones too, belongs to `into`."""

    type = "speaker.merged"

    speaker: str
    into: str


@dataclass(frozen=True, kw_only=True)
class SpeakerIdentified(Event):
    """The operator's key for a voice, or None to withdraw it."""

    type = "speaker.identified"

    speaker: str
    person: str | None


@dataclass(frozen=True, kw_only=True)
class Content(TimedEvent):
    """What kind of sound is on air. Replaces the last one with this `id`."""

    type = "content"

    id: str
    kind: ContentKind


@dataclass(frozen=True, kw_only=True)
class Repeat(TimedEvent):
    """An airing of `clip`. Replaces the last one with this `id`."""

    type = "repeat"

    id: str
    clip: str
    first_start: float | None
    offset: float
    matched: float


@dataclass(frozen=True, kw_only=True)
class AlarmRaised(TimedEvent):
    """Something has needed attention since `start`."""

    type = "alarm.raised"

    kind: AlarmKind


@dataclass(frozen=True, kw_only=True)
class AlarmCleared(TimedEvent):
    """The alarm of this `kind` is over."""

    type = "alarm.cleared"

    kind: AlarmKind
    end: float = field()


@dataclass(frozen=True, kw_only=True)
class Gap(TimedEvent):
    """Audio that was never analysed."""

    type = "gap"

    end: float = field()
    reason: str


@dataclass(frozen=True, kw_only=True)
class Heartbeat(Event):
    """A sign of life. It repeats the last `seq`. A daemon adds where subscribers can catch up."""

    type = "heartbeat"

    utc: float
    lag: float
    final_before: float
    control: str | None = None
    host: str | None = None


@dataclass(frozen=True, kw_only=True)
class Snapshot(Event):
    """Replaces all that is known of a stream. Subscribers make these; no daemon publishes one.

    `events` are maps which, applied to an empty view, give the stream as it stood at `seq`.
    """

    type = "snapshot"

    events: list[dict[str, Any]]

    def parts(self) -> list[Event]:
        """The `events` whose types are known."""
        if not all(isinstance(each, dict) for each in self.events):
            raise ProtocolError("got a snapshot whose events are not all maps")
        return [part for part in map(from_wire, self.events) if part]


EVENT_TYPES: Mapping[str, type[Event]] = {
    kind.type: kind
    for kind in (
        TurnStarted,
        TurnEnded,
        TurnRevised,
        TurnRetracted,
        SpeakerMerged,
        SpeakerIdentified,
        Content,
        Repeat,
        AlarmRaised,
        AlarmCleared,
        Gap,
        Heartbeat,
        Snapshot,
    )
}


def topic(event: Event) -> bytes:
    """The first frame of the event's message."""
    return f"{event.stream}/{event.type}".encode()


def to_wire(event: Event) -> dict[str, Any]:
    """The map that is published as msgpack and logged as JSON."""
    message = {"v": PROTOCOL_VERSION, "type": event.type, **vars(event)}
    if event.stored:
        del message["stored"]
    if isinstance(event, TimedEvent) and event.start_utc is None:
        del message["start_utc"], message["end_utc"]
    elif isinstance(event, Heartbeat) and event.host is None:
        del message["control"], message["host"]
    return message


def unpack(frame: bytes) -> dict[str, Any]:
    """The map in a frame: an event, or a reply on the control socket."""
    try:
        message = msgpack.unpackb(frame)
    except ValueError:
        message = None
    if not isinstance(message, dict):
        raise ProtocolError(
            "got a message that is not a msgpack map; check that the endpoint is streamdiar's"
        )
    return message


def unpack_event(frame: bytes) -> dict[str, Any]:
    check_envelope(message := unpack(frame))
    return message


def check_envelope(message: Mapping[str, Any]) -> None:
    """Raise ProtocolError unless the map can be put in order, whatever its type."""
    if message.get("v") != PROTOCOL_VERSION:
        raise ProtocolError(
            f"got an event of protocol version {message.get('v')!r:.20}, but this release reads "
            f"version {PROTOCOL_VERSION}; use the same release of streamdiar on both sides"
        )
    for name, kind in (("type", str), ("stream", str), ("run", str), ("seq", int)):
        if not isinstance(message.get(name), kind):
            raise ProtocolError(f"got an event without a valid {name}")


def from_wire(message: Mapping[str, Any]) -> Event | None:
    """The event in a map, or None if its type is unknown. Unknown fields are ignored."""
    check_envelope(message)
    if (kind := EVENT_TYPES.get(message["type"])) is None:
        return None
    values = {}
    for name, types in _FIELD_TYPES[kind.type].items():
        if name in message:
            value = values[name] = message[name]
            if not isinstance(value, types):
                raise ProtocolError(f"got a {kind.type} event without a valid {name}")
    try:
        return kind(**values)
    except TypeError as error:
        raise ProtocolError(f"got an incomplete {kind.type} event: {error}") from None


def _wire_types(annotation: Any) -> tuple[type, ...]:
    origin = get_origin(annotation)
    if origin is Literal:
        return (str,)  # a later release may add values
    if origin is UnionType:
        return tuple(kind for part in get_args(annotation) for kind in _wire_types(part))
    return (float, int) if annotation is float else (origin or annotation,)


_FIELD_TYPES = {
    name: {each.name: _wire_types(each.type) for each in fields(kind)}
    for name, kind in EVENT_TYPES.items()
}
