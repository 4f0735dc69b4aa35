"""Any stretch of a stream, across segments, gaps and restarts."""

import io
import math
import wave
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Literal

import numpy as np

from streamdiar.acoustics.units import SAMPLE_RATE, Floats
from streamdiar.names import safe_name
from streamdiar.store.database import StoreError, explained
from streamdiar.store.recordings.segments import (
    LONGEST_SAMPLES,
    Segment,
    list_segments,
    stream_folder,
)

AudioFormat = Literal["opus", "wav"]
_Place = tuple[Segment, int, int]  # where a segment begins, and how long it can be

_MINUTE_SAMPLES = 60 * SAMPLE_RATE
_LONGEST_CUT_SECONDS = 3_600
_CUT_KBPS = 48  # well above a recording's, so that coding it again adds little


class RecordingError(StoreError):
    """That stretch cannot be given."""


@dataclass(frozen=True)
class Cut:
    audio: bytes
    seconds: float
    recorded_seconds: float  # the rest is silence


def read_range(
    state: Path, stream: str, start: float, end: float, *, utc: bool = False, whole: bool = False
) -> Floats:
    """16 kHz samples between two times on the timeline or in UTC. Gaps are silent, or refused."""
    minutes = list(_minutes(state, stream, start, end, utc))
    if whole and any(recorded < len(samples) for samples, recorded in minutes):
        raise RecordingError(f"{stream}: only part of that time is recorded")
    return np.concatenate([samples for samples, _ in minutes])


def cut_range(
    state: Path, stream: str, start: float, end: float, *, utc: bool, form: AudioFormat
) -> Cut:
    """The same as a file."""
    from streamdiar.store.recordings.codec import OpusEncoder, playable

    minutes, file = _minutes(state, stream, start, end, utc), io.BytesIO()
    length = recorded = 0

    def counted() -> Iterator[Floats]:
        nonlocal length, recorded
        for samples, count in minutes:
            length, recorded = length + len(samples), recorded + count
            yield samples

    if form == "opus":
        encoder = OpusEncoder(_CUT_KBPS)
        file.writelines(map(encoder.encode, counted()))
        file.write(encoder.finish())
    else:
        with wave.open(file, "wb") as wav:
            wav.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
            for minute in counted():
                wav.writeframesraw((playable(minute) * 32_767).astype(np.int16).tobytes())
    return Cut(file.getvalue(), length / SAMPLE_RATE, recorded / SAMPLE_RATE)


def _minutes(
    state: Path, stream: str, start: float, end: float, utc: bool
) -> Iterator[tuple[Floats, int]]:
    """Each with the count of its samples that were recorded. Refusals come before the first."""
    if not 0.001 <= end - start <= _LONGEST_CUT_SECONDS or abs(start) > 1e12:
        raise RecordingError(f"{stream}: a cut must end after it starts, and last an hour at most")
    folder = stream_folder(state, safe_name(stream))
    with explained(folder):
        segments = list_segments(folder)
    if not segments:
        raise RecordingError(
            f"{stream}: has no recording; check the name, and `enabled` under [recording]"
        )
    places = list(_in_utc(segments) if utc else _on_timeline(segments))
    first, count = round(start * SAMPLE_RATE), round((end - start) * SAMPLE_RATE)
    minutes = (
        _read(folder, places, first + done, min(_MINUTE_SAMPLES, count - done))
        for done in range(0, count, _MINUTE_SAMPLES)
    )
    opening = []
    for samples, recorded in minutes:
        opening.append((samples, recorded))
        if recorded:
            return chain(opening, minutes)
    raise RecordingError(
        f"{stream}: nothing is recorded at that time; it is in a gap, "
        "not yet written, or older than [recording] keeps"
    )


def _read(folder: Path, places: list[_Place], first: int, count: int) -> tuple[Floats, int]:
    # Not at the top: every command imports this package, and few need FFmpeg.
    from streamdiar.store.recordings.codec import decode

    samples, recorded = np.zeros(count, np.float32), np.zeros(count, bool)
    for segment, begins, most in places:
        low, high = max(0, first - begins), min(most, first + count - begins)
        if low < high:
            with explained(folder):
                piece = decode(folder / segment.name, low, high)
            place = slice(begins + low - first, begins + low - first + len(piece))
            samples[place], recorded[place] = piece, True
    return samples, int(np.count_nonzero(recorded))


def _in_utc(segments: list[Segment]) -> Iterator[_Place]:
    """The newer covers the older."""
    return ((each, each.utc_ms * SAMPLE_RATE // 1_000, LONGEST_SAMPLES) for each in segments)


def _on_timeline(segments: list[Segment]) -> Iterator[_Place]:
    """The same, less what belongs to an earlier timeline, as after the loss of a journal."""
    taken_from = math.inf
    for each in reversed(segments):
        if each.start < taken_from:
            yield each, each.start, int(min(LONGEST_SAMPLES, taken_from - each.start))
            taken_from = each.start
