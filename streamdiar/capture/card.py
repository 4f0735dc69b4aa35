"""Sound cards, through PortAudio. The streams on one card share one opening of it."""

import json
import queue
import subprocess
import sys
import threading
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streamdiar.acoustics.units import SAMPLE_RATE, Floats
from streamdiar.capture import card_reader
from streamdiar.capture.base import (
    DEVICE_PREFIX,
    Block,
    Source,
    SourceError,
    SourceSpec,
    UnusableSourceError,
)
from streamdiar.capture.convert import Converter, pcm_frame

_NO_PORTAUDIO = (
    "sound cards need the PortAudio library, which is not installed; "
    "install libportaudio2 (Debian, Ubuntu) or portaudio (Fedora, Arch)"
)
_CANNOT_START = "sound cards cannot be listed ({}); start the sound server that PortAudio expects"

# Samples as [samples, channels] and the seconds lost before them, or None when the card is gone.
# Unbounded, but its reader hands each block straight to a ring that never waits.
_Arrivals = queue.SimpleQueue[tuple[Floats, float] | None]


@dataclass(frozen=True)
class Card:
    name: str
    channels: int
    rate: int


def input_cards() -> list[Card]:
    try:
        import sounddevice
    except OSError:
        raise SourceError(_NO_PORTAUDIO) from None
    except Exception as error:  # its class is in the module that failed to load
        raise SourceError(_CANNOT_START.format(error.args[0])) from None
    return [
        Card(device["name"], device["max_input_channels"], round(device["default_samplerate"]))
        for device in sounddevice.query_devices()
        if device["max_input_channels"]
    ]


class _Opening:
    """A reader process, and a thread that hands its audio to every listener."""

    def __init__(self, spec: SourceSpec) -> None:
        self.location = spec.location
        self.listeners: list[_Arrivals] = []
        # Never mono from a stereo card: the sound server would sum the pair blindly.
        arguments = [_wanted(spec), spec.rate or 0, max(spec.channel or 0, spec.channels, 2)]
        self._process = subprocess.Popen(
            [sys.executable, "-P", card_reader.__file__, *map(str, arguments)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # ALSA complains of every device that it tries
            pipesize=1 << 20,
            start_new_session=True,  # out of reach of the terminal's Ctrl-C
        )
        assert self._process.stdout
        self._pipe = self._process.stdout
        facts = json.loads(self._pipe.readline() or '{"problem": "driver"}')
        if "problem" in facts or (spec.channel or 1) > facts["available"]:
            self._reap()
            raise _explain(spec, facts)
        self.card = Card(facts["name"], facts["channels"], facts["rate"])

    def serves(self, spec: SourceSpec) -> bool:
        return (spec.channel or 1) <= self.card.channels and spec.rate in (None, self.card.rate)

    def start(self) -> None:
        threading.Thread(target=self._relay, daemon=True).start()

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()  # only then is the card free

    def _reap(self) -> None:
        self.stop()
        self._pipe.close()

    def _relay(self) -> None:
        header, card = card_reader.HEADER, self.card
        count = round(card.rate * card_reader.BLOCK_SECONDS)
        size = header.size + count * card.channels * 4
        previous = float("inf")
        while len(data := self._pipe.read(size)) == size:
            arrived, overflowed = header.unpack_from(data)
            # PortAudio does not say how much an overflow lost, so the clock has to.
            lost = max(0.0, arrived - previous - count / card.rate) if overflowed else 0.0
            previous = arrived
            samples = np.frombuffer(data[header.size :], np.float32).reshape(count, -1)
            for listener in self.listeners:
                listener.put((samples, lost))
        self._reap()
        with _registry:
            if self in _openings:
                _openings.remove(self)
            for listener in self.listeners:
                listener.put(None)


_openings: list[_Opening] = []
_registry = threading.Lock()
# One for each name, so that a card that is slow to open keeps no other waiting.
_turns: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)


def _join(spec: SourceSpec, listener: _Arrivals) -> _Opening:
    def join_open(*, by_any_name: bool) -> _Opening | None:
        with _registry:
            name = by_any_name and card_reader.choose(
                _wanted(spec), [o.card.name for o in _openings]
            )
            for opening in _openings:
                same = opening.location == spec.location or opening.card.name == name
                if same and opening.serves(spec):
                    opening.listeners = [*opening.listeners, listener]
                    return opening
        return None

    with _registry:
        turn = _turns[spec.location]
    with turn:
        if opening := join_open(by_any_name=False):
            return opening
        try:
            opening = _Opening(spec)
        except SourceError:
            # A card that is open is missing from a new process's list.
            if _wanted(spec) and (opening := join_open(by_any_name=True)):
                return opening
            raise
        with _registry:
            opening.listeners = [listener]
            _openings.append(opening)
        opening.start()
        return opening


def _leave(opening: _Opening, listener: _Arrivals) -> None:
    with _registry:
        opening.listeners = [other for other in opening.listeners if other is not listener]
        if opening.listeners or opening not in _openings:
            return
        _openings.remove(opening)
    opening.stop()


class CardSource(Source):
    """A card at its own rate: the chosen channel, or a mix of the first two."""

    live = True

    def __init__(self, spec: SourceSpec) -> None:
        self._spec = spec
        self._arrivals = _Arrivals()
        self._opening = _join(spec, self._arrivals)
        card = self._opening.card
        self.description = f"{card.name}, {card.rate} Hz, channels {card.channels}"

    def blocks(self) -> Iterator[Block]:
        channel, rate = self._spec.channel, self._opening.card.rate
        columns = slice(channel - 1, channel) if channel else slice(2)
        converter = Converter(replace(self._spec, channel=None))
        for samples, lost_seconds in iter(self._arrivals.get, None):
            if lost := round(lost_seconds * SAMPLE_RATE):
                yield from converter.lose(lost, "overflow")
            yield from converter.convert(pcm_frame(samples[:, columns].copy(), rate))
        yield from converter.flush()
        raise SourceError(
            f"{self._spec.label}: has stopped sending audio; check that it is plugged in"
        )

    def close(self) -> None:
        _leave(self._opening, self._arrivals)


def _wanted(spec: SourceSpec) -> str:
    return spec.location.removeprefix(DEVICE_PREFIX)


def _explain(spec: SourceSpec, facts: dict[str, Any]) -> SourceError:
    match facts.get("problem"):
        case "library":
            return UnusableSourceError(_NO_PORTAUDIO)
        case "start":
            cause = _CANNOT_START.format(facts["cause"])
        case "driver":
            cause = "its driver hung or crashed while opening; check the card and the kernel's log"
        case "name":
            names = ", ".join(map(repr, facts["names"])) or "none"
            cause = (
                "does not match exactly one free sound card; "
                f"use a name from `streamdiar devices` (found: {names})"
            )
        case "refused":
            cause = (
                f"cannot record at {facts['rate']} Hz ({facts['cause']}); "
                "check that no other program holds the card, or set another rate"
            )
        case _:
            cause = f"has no channel {spec.channel}; choose one from 1 to {facts['available']}"
    return SourceError(f"{spec.label}: {cause}")
