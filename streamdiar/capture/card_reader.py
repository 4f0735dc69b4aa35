"""A process that reads one sound card: `card_reader.py NAME RATE CHANNELS`.

PortAudio lists the cards once, and listing them again stops every open one. A new process sees a
card that was plugged in again, and a driver that hangs or aborts takes no other card with it.

It writes one line of JSON, then blocks of float32 samples, each after a HEADER. It is run by its
path and imports nothing of the package, so that it starts quickly.
"""

import json
import re
import signal
import struct
import sys
import time
from typing import Any

HEADER = struct.Struct("d?")  # when it was read, on the steady clock; whether audio was lost before
BLOCK_SECONDS = 0.05

_CARD_BUFFER_SECONDS = 0.5  # how long this process may be held up before the card overflows
_OPENING_SECONDS = 20
_STALL_SECONDS = 3
_SOUND_SERVER_CHANNELS = 32  # a sound server claims at least this many, whatever is behind it


def choose(wanted: str, names: list[str]) -> str | None:
    """The one name that is, or else holds, `wanted`. A replugged card may have a new number."""

    def unnumbered(name: str) -> str:
        return re.sub(r"\(hw:\d+,", "(hw:,", name.lower())

    if wanted in names:
        return wanted
    for form in (str.lower, unnumbered):
        if len(found := [name for name in names if form(wanted) in form(name)]) == 1:
            return found[0]
    return None


def _open(wanted: str, rate: int, channels: int) -> tuple[Any, dict[str, Any]]:
    """The stream or None, and the line that describes it or says what is wrong."""
    try:
        import sounddevice
    except OSError:
        return None, {"problem": "library"}
    except Exception as error:  # a PortAudioError, as when it finds no PulseAudio server
        return None, {"problem": "start", "cause": str(error.args[0])}
    cards = {c["name"]: c for c in sounddevice.query_devices() if c["max_input_channels"]}
    default = (
        name for name, card in cards.items() if card["index"] == sounddevice.default.device[0]
    )
    name = choose(wanted, list(cards)) if wanted else next(default, None)
    if name is None:
        return None, {"problem": "name", "names": list(cards)}
    available = cards[name]["max_input_channels"]
    # All that a card has, so that streams added later can share it.
    if available < _SOUND_SERVER_CHANNELS or "(hw:" in name:
        channels = available
    facts = {
        "name": name,
        "rate": rate or round(cards[name]["default_samplerate"]),
        "channels": min(channels, available),
        "available": available,
    }
    try:
        stream = sounddevice.RawInputStream(
            device=cards[name]["index"],
            samplerate=facts["rate"],
            channels=facts["channels"],
            dtype="float32",
            blocksize=round(facts["rate"] * BLOCK_SECONDS),
            latency=_CARD_BUFFER_SECONDS,
        )
        stream.start()
    except sounddevice.PortAudioError as error:
        return None, facts | {"problem": "refused", "cause": error.args[0]}
    return stream, facts


def _main(wanted: str, rate: str, channels: str) -> None:
    # The daemon ends this process, and must not take its own stop for the loss of a card.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.alarm(_OPENING_SECONDS)
    stream, facts = _open(wanted, int(rate), int(channels))
    print(json.dumps(facts), flush=True)
    while stream:
        signal.alarm(_STALL_SECONDS)  # PortAudio does not report an unplugged card
        samples, overflowed = stream.read(stream.blocksize)
        signal.alarm(0)
        sys.stdout.buffer.write(HEADER.pack(time.monotonic(), overflowed) + bytes(samples))
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _main(*sys.argv[1:])
