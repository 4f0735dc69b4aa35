"""What every source has in common."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path, PurePosixPath
from typing import Literal, cast
from urllib.parse import unquote

import numpy as np

from streamdiar.acoustics.units import Floats

STDIN = "-"
DEVICE_PREFIX = "device:"
STALL_SECONDS = 10.0  # a card or an address that is quiet for this long has gone

PcmFormat = Literal["u8", "s16le", "s24le", "s32le", "f32le"]

# With a stray space before it, an address must not pass for a path, which is shown whole.
_SCHEME = r"\s*(?P<scheme>[A-Za-z][A-Za-z0-9+]*)://"
_STANDARD_ADDRESS = re.compile(
    _SCHEME + r"(?:(?P<login>[^/?#]*)@)?"
    r"(?P<host>(?:\[[^]]*]|[^:@/?#]*)(?::\d+)?)(?P<path>/[^?#]*|)(?P<query>[?#].*|)",
    re.DOTALL,
)
# People paste passwords without escaping them, so here whatever could be a login is taken for one.
_ADDRESS = re.compile(
    _SCHEME + r"(?:(?=[^/?#]*[:@])(?P<login>[^?]*|[^/]*|[^:@\[]*:(?!\d+[/?#])[^@]*)@)?"
    r"(?P<host>[^/?#]*)(?P<path>[^?#]*)(?P<query>.*)",
    re.DOTALL,
)


class SourceError(Exception):
    """A source cannot be opened or read. The message is one line for the user."""


class UnusableSourceError(SourceError):
    """Trying again cannot help."""


@dataclass(frozen=True)
class Lost:
    """Audio that is on the timeline but will never arrive."""

    samples: int
    reason: str

    def __len__(self) -> int:
        return self.samples


@dataclass(frozen=True)
class Down(Lost):
    """A live source was lost here. It takes no time: how long is not known yet."""

    samples: int = 0
    reason: str = "source_lost"


@dataclass(frozen=True)
class Up(Lost):
    """The source is back, after this much of the timeline went unheard."""

    reason: str = "source_lost"


Block = Floats | Lost


def cut(block: Block, most_samples: int) -> list[Block]:
    """Audio in pieces of at most that length. A loss stays whole, as it is one gap."""
    if isinstance(block, Lost):
        return [block]
    return [block[start : start + most_samples] for start in range(0, len(block), most_samples)]


def coalesced(blocks: list[Block]) -> Iterator[Block]:
    """The same, with each run of audio as one block, which costs an engine less."""
    for lost, group in groupby(blocks, lambda block: isinstance(block, Lost)):
        run = list(group)
        yield from run if lost or len(run) == 1 else [np.concatenate(cast(list[Floats], run))]


@dataclass(frozen=True)
class SourceSpec:
    """Where audio comes from: a path, an address, `device:NAME`, or `-` for standard input."""

    location: str
    channel: int | None = None  # counted from 1; None mixes them all
    rate: int | None = None  # of raw PCM, or in place of a card's own
    channels: int = 1  # of raw PCM, or to open on a sound server
    format: PcmFormat = "s16le"  # of raw PCM

    @property
    def kind(self) -> Literal["stdin", "device", "address", "path"]:
        if self.location == STDIN:
            return "stdin"
        if self.location.startswith(DEVICE_PREFIX):
            return "device"
        return "address" if _ADDRESS.match(self.location) else "path"

    @property
    def is_session(self) -> bool:
        """Whether this is an SDP file, which describes an RTP stream."""
        return self.kind == "path" and self.location.lower().endswith(".sdp")

    @property
    def is_pipe(self) -> bool:
        """Whether reading takes the audio away from anyone else."""
        if self.kind != "path":
            return self.kind == "stdin"
        try:
            return Path(self.location).is_fifo() or Path(self.location).is_socket()
        except OSError:
            return False  # opening it will say what is wrong

    def split_login(self) -> tuple[str, str | None]:
        """The address without its `user:password`, and that part as the server expects it."""
        address = _STANDARD_ADDRESS.fullmatch(self.location) or _ADDRESS.match(self.location)
        assert address
        bare = address["scheme"].lower() + address.expand(r"://\g<host>\g<path>\g<query>")
        return bare, address["login"] and unquote(address["login"])

    @property
    def label(self) -> str:
        """The location as it may be shown: an address loses its credentials and query."""
        if address := _ADDRESS.match(self.location):
            return address.expand(r"\g<scheme>://\g<host>\g<path>")
        return "standard input" if self.kind == "stdin" else self.location

    @property
    def stem(self) -> str:
        """What a stream or an output file is called unless the user names it."""
        if address := _ADDRESS.match(self.location):
            return PurePosixPath(unquote(address["path"])).stem or address["host"] or "stream"
        if self.kind == "device":
            return self.location.removeprefix(DEVICE_PREFIX) or "default"
        return "stdin" if self.kind == "stdin" else Path(self.location).stem


class Source(ABC):
    """An open source. Read `blocks()` once, then close it, from one thread."""

    live: bool = False  # a live source goes on whether or not anyone keeps up
    segmented: bool = False  # it arrives many seconds at a time
    seconds: float | None = None  # the length, where it is known
    description: str  # the codec, rate and channels that it began with

    @abstractmethod
    def blocks(self) -> Iterator[Block]:
        """The audio in order, whole engine steps at a time but for the last before a break."""

    @abstractmethod
    def close(self) -> None: ...
