"""Recognising audio that a server sends again after a reconnection."""

from collections import deque

import numpy as np

from streamdiar.acoustics.units import SAMPLE_RATE, Doubles, Floats

_KEPT_SAMPLES = 6 * SAMPLE_RATE
_LEAST_OVERLAP_SAMPLES = SAMPLE_RATE // 4
_SAME_SOUND = 0.85  # not 1: a decoder's first frames are wrong, and resampling starts elsewhere
_AS_GOOD = 0.01
_SILENT_POWER = 1e-8


class Tail:
    """The last few seconds that were heard."""

    def __init__(self) -> None:
        self._blocks: deque[Floats] = deque()
        self._samples = 0

    def add(self, block: Floats) -> None:
        self._blocks.append(block)
        self._samples += len(block)
        while self._samples - len(self._blocks[0]) >= _KEPT_SAMPLES:
            self._samples -= len(self._blocks.popleft())

    def clear(self) -> None:
        self._blocks.clear()
        self._samples = 0

    def replayed(self, audio: Floats, expected: int) -> int:
        """How many samples were heard before, from the start of `audio` and perhaps past its end.

        `expected` is that number by the clock, which decides where the sound cannot.
        """
        tail = np.nan_to_num(np.concatenate([np.zeros(0, np.float32), *self._blocks]))
        if np.square(tail).sum() <= _SILENT_POWER * len(tail):
            return expected if 0 < expected <= len(audio) else 0
        likeness = _likeness(tail, np.nan_to_num(audio))
        if (best := likeness.max()) < _SAME_SOUND:
            return 0
        # A steady tone or a loop fits in many places.
        before, after = np.roll(likeness, 1), np.roll(likeness, -1)
        peaks = (likeness >= best - _AS_GOOD) & (likeness >= before) & (likeness >= after)
        candidates = np.flatnonzero(peaks)
        return int(candidates[np.abs(candidates - expected).argmin()])


def _likeness(tail: Floats, audio: Floats) -> Doubles:
    """At index n, the correlation of the two if `tail` ends n samples into `audio`."""
    count = len(tail) + len(audio)
    size = 1 << count.bit_length()
    tail = tail[::-1]
    spectrum = np.fft.rfft(tail.astype(float), size) * np.fft.rfft(audio.astype(float), size)
    products = np.append(0.0, np.fft.irfft(spectrum)[: count - 1])

    def overlapping_energy(samples: Floats, other: Floats) -> Doubles:
        sums = np.append(0.0, np.cumsum(np.square(samples, dtype=float)))
        ends = np.arange(count)
        energy: Doubles = sums.take(ends, mode="clip") - sums.take(ends - len(other), mode="clip")
        return energy

    energy = overlapping_energy(tail, audio) * overlapping_energy(audio, tail)
    likeness: Doubles = products / np.sqrt(energy + (_SILENT_POWER * SAMPLE_RATE) ** 2)
    likeness[:_LEAST_OVERLAP_SAMPLES] = likeness[-_LEAST_OVERLAP_SAMPLES:] = 0
    if min(len(tail), len(audio)) < _LEAST_OVERLAP_SAMPLES:
        likeness[:] = 0
    return likeness
