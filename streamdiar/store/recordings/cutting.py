"""Any stretch of a stream, across segments, gaps and restarts."""

import io
import math
import wave
from collections.abc import Iterator
from dataclasses import dataclass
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
    samples, recorded = _read(state, stream, start, end, utc)
    if whole and recorded < len(samples):
        raise RecordingError(f"{stream}: only part of that time is recorded")
    return samples


def cut_range(
    state: Path, stream: str, start: float, end: float, *, utc: bool, form: AudioFormat
) -> Cut:
    """The same as a file."""
    from streamdiar.store.recordings.codec import OpusEncoder, playable

    samples, recorded = _read(state, stream, start, end, utc)
    minutes = np.split(samples, range(60 * SAMPLE_RATE, len(samples), 60 * SAMPLE_RATE))
    file = io.BytesIO()
    if form == "opus":
        encoder = OpusEncoder(_CUT_KBPS)
        file.writelines(map(encoder.encode, minutes))
        file.write(encoder.finish())
    else:
        with wave.open(file, "wb") as wav:
            wav.setparams((1, 2, SAMPLE_RATE, len(samples), "NONE", ""))
            for minute in minutes:
                wav.writeframesraw((playable(minute) * 32_767).astype(np.int16).tobytes())
    return Cut(file.getvalue(), len(samples) / SAMPLE_RATE, recorded / SAMPLE_RATE)


def _read(state: Path, stream: str, start: float, end: float, utc: bool) -> tuple[Floats, int]:
    # Not at the top: every command imports this package, and few need FFmpeg.
    from streamdiar.store.recordings.codec import decode

    if not 0.001 <= end - start <= _LONGEST_CUT_SECONDS or abs(start) > 1e12:
        raise RecordingError(f"{stream}: a cut must end after it starts, and last an hour at most")
    first = round(start * SAMPLE_RATE)
    samples = np.zeros(round((end - start) * SAMPLE_RATE), np.float32)
    recorded = np.zeros(len(samples), bool)
    folder = stream_folder(state, safe_name(stream))
    with explained(folder):
        segments = list_segments(folder)
        if not segments:
            raise RecordingError(
                f"{stream}: has no recording; check the name, and `enabled` under [recording]"
            )
        for segment, begins, most in _in_utc(segments) if utc else _on_timeline(segments):
            low, high = max(0, first - begins), min(most, first + len(samples) - begins)
            if low < high:
                piece = decode(folder / segment.name, low, high)
                place = slice(begins + low - first, begins + low - first + len(piece))
                samples[place], recorded[place] = piece, True
    if not recorded.any():
        raise RecordingError(
            f"{stream}: nothing is recorded at that time; it is in a gap, "
            "not yet written, or older than [recording] keeps"
        )
    return samples, int(recorded.sum())


def _in_utc(segments: list[Segment]) -> Iterator[tuple[Segment, int, int]]:
    """Each segment, where it begins and how long it can be. The newer covers the older."""
    return ((each, each.utc_ms * SAMPLE_RATE // 1_000, LONGEST_SAMPLES) for each in segments)


def _on_timeline(segments: list[Segment]) -> Iterator[tuple[Segment, int, int]]:
    """The same, less what belongs to an earlier timeline, as after the loss of a journal."""
    taken_from = math.inf
    for each in reversed(segments):
        if each.start < taken_from:
            yield each, each.start, int(min(LONGEST_SAMPLES, taken_from - each.start))
            taken_from = each.start
