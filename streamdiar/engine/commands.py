"""The changes that an operator can make to a running engine, through `Diarizer.apply`."""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import get_args

from streamdiar.acoustics.repeats import Clip
from streamdiar.speakers.people import People


@dataclass(frozen=True)
class AddClip:
    """Look for a clip from now on, and in the history that the index holds."""

    clip: Clip


@dataclass(frozen=True)
class RemoveClip:
    key: str


@dataclass(frozen=True)
class SetClips:
    """Add and remove clips, so that these are the ones looked for."""

    clips: Sequence[Clip]


@dataclass(frozen=True)
class SetPeople:
    """Name these people from now on, and among the speakers already known."""

    people: People


@dataclass(frozen=True)
class Economise:
    """Rest the neural profile's two large networks, or wake them. Nobody is named meanwhile."""

    on: bool


@dataclass(frozen=True)
class LimitHistory:
    """Take this as `repeat_memory_mb` from now on. The oldest sound is forgotten first."""

    megabytes: float


@dataclass(frozen=True)
class Settle:
    """Close the turns that begin before a time, and make them final, so they can be corrected."""

    until: float = math.inf


@dataclass(frozen=True)
class Merge:
    speaker: str
    into: str


@dataclass(frozen=True)
class Unmerge:
    """`speaker` was wrongly merged into `into`, and goes on under the id `fresh`."""

    speaker: str
    into: str
    fresh: str


@dataclass(frozen=True)
class KeepApart:
    """Never merge these two. What `speaker` said from `start` to `end` was said by `other`."""

    speaker: str
    other: str
    start: float = 0
    end: float = 0


@dataclass(frozen=True)
class Name:
    """Who a speaker is, whatever the voiceprints say. None leaves the speaker unnamed.

    A name that is not `pinned` stands only until the voiceprints say otherwise.
    """

    speaker: str
    person: str | None
    pinned: bool = True


@dataclass(frozen=True)
class Erase:
    """Forget a speaker's voice."""

    speaker: str


# The engine follows a correction without announcing it: whoever makes one sends its events.
Correction = Merge | Unmerge | KeepApart | Name | Erase
Command = (
    AddClip | RemoveClip | SetClips | SetPeople | Economise | LimitHistory | Settle | Correction
)


def encode_corrections(corrections: Iterable[Correction]) -> str:
    return json.dumps([[type(each).__name__, vars(each)] for each in corrections])


def decode_corrections(text: str) -> list[Correction]:
    kinds = {kind.__name__: kind for kind in get_args(Correction)}
    return [kinds[name](**arguments) for name, arguments in json.loads(text)]
