"""What goes into the journal, and what comes out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from streamdiar.events import Event, TimedEvent


class Cursor(NamedTuple):
    run: str
    seq: int


@dataclass(frozen=True)
class Correction:
    """Who changed the labels, and why. The journal fills in the fields that have defaults."""

    action: str
    who: str
    why: str
    details: dict[str, Any]
    number: int = 0
    stream: str = ""
    at: float = 0.0
    utc: float = 0.0


@dataclass(frozen=True)
class Entry:
    """News of one stream: events to be numbered, if any, and how far it has come."""

    stream: str
    events: Sequence[Event]
    at: float
    origin_utc: float  # of second 0 on its timeline, as now reckoned
    final_before: float = 0.0
    correction: Correction | None = None


@dataclass(frozen=True)
class Standing:
    """Where a stream stood at its last entry."""

    stream: str
    run: str
    seq: int
    at: float
    origin_utc: float
    final_before: float
    noted_utc: float  # the clock at that moment
    kept_since_utc: float  # retention has removed the view before this; 0 if it removed nothing


@dataclass(frozen=True)
class Speaker:
    id: str
    stream: str
    into: str | None  # what it was merged into
    current: str  # its id after every merge
    person: str | None  # the key that `current` has


@dataclass(frozen=True)
class Resumption:
    """What a stream needs to go on without contradicting the journal."""

    standing: Standing
    open: list[TimedEvent]
    # What a saved engine has missed: airings, then merges, identities and corrections in order.
    changes: list[Event | Correction]
