"""Decoded frames of any rate, format and layout to the engine's blocks."""

from collections.abc import Iterator
from typing import cast

import av
import numpy as np

from streamdiar.acoustics.units import SAMPLE_RATE, STEP_SAMPLES, Floats
from streamdiar.capture.base import Block, Lost, SourceError, SourceSpec
from streamdiar.capture.downmix import Downmixer

_RATES = range(4_000, 768_001)  # at a damaged header's rate, one packet can take gigabytes
_MOST_CHANNELS = 64  # that FFmpeg resamples
_WILDEST_DECODED_SAMPLE = 10.0  # a codec may overshoot full scale, but not by 20 dB
_RESAMPLER_SLACK_SAMPLES = 2  # its output is rounded to whole samples


class Converter:
    """Resamples and down-mixes. The samples do not depend on how the input was cut into frames."""

    def __init__(self, spec: SourceSpec, *, compressed: bool = False) -> None:
        self._spec = spec
        self._compressed = compressed
        self._rate = 0  # of the input, once the resampler has been set up for it
        self._unresampled = av.AudioFifo()  # resampling costs far more per call than per sample
        self._resampler = av.AudioResampler()
        self._mixer: Downmixer | None = None
        self._channels = 1
        self._pending: list[Floats] = []  # each [channels, samples]
        self._pending_samples = 0

    def convert(self, frame: av.AudioFrame) -> Iterator[Floats]:
        frame.pts = None  # the timeline is kept by counting samples
        if not self._rate:
            self._adapt_to(frame)
        try:
            self._unresampled.write(frame)
        except ValueError:  # its rate, format or layout is new
            self._adapt_to(frame)
            self._unresampled.write(frame)
        waiting = self._unresampled.samples * SAMPLE_RATE / self._rate
        if self._pending_samples + waiting >= STEP_SAMPLES - _RESAMPLER_SLACK_SAMPLES:
            self._resample_waiting()
            yield from self._take_steps()

    def conceal(self, samples: int) -> Iterator[Floats]:
        """Stand silence in for a moment of missing audio."""
        self._resample_waiting()
        self._append(np.zeros((self._channels, samples), np.float32))
        yield from self._take_steps()

    def lose(self, samples: int, reason: str) -> Iterator[Block]:
        yield from self.flush()
        yield Lost(samples, reason)

    def flush(self) -> Iterator[Floats]:
        """Everything that is still held, whole step or not."""
        self._drain_resampler()
        if self._pending_samples:
            yield self._take(self._pending_samples)

    def _adapt_to(self, frame: av.AudioFrame) -> None:
        self._drain_resampler()
        rate, layout = frame.sample_rate, frame.layout
        if rate not in _RATES or layout.nb_channels > _MOST_CHANNELS:
            raise SourceError(
                f"{self._spec.label}: claims {rate} Hz, channels {layout.nb_channels}; "
                f"use {_RATES[0]} to {_RATES[-1]} Hz, and at most {_MOST_CHANNELS} channels"
            )
        self._rate = rate
        channel = self._spec.channel
        if channel is not None and channel > layout.nb_channels:
            raise SourceError(
                f"{self._spec.label}: has no channel {channel}; "
                f"choose one from 1 to {layout.nb_channels}"
            )
        channels = layout.nb_channels if channel is None else 1
        if channels == self._channels:
            return
        held = self._take(self._pending_samples) if self._pending_samples else np.zeros(0, "f4")
        self._channels = channels
        self._mixer = Downmixer([c.name for c in layout.channels]) if channels > 1 else None
        self._pending = []
        self._append(np.tile(held, (channels, 1)))

    def _drain_resampler(self) -> None:
        self._resample_waiting()
        self._resample(None)
        self._rate, self._unresampled = 0, av.AudioFifo()
        # Packed, not planar: PyAV cannot reach the planes of more than seven channels.
        self._resampler = av.AudioResampler("flt", rate=SAMPLE_RATE, threads=1)

    def _resample_waiting(self) -> None:
        if self._unresampled.samples and (frame := self._unresampled.read()):
            frame.pts = None
            self._resample(frame)

    def _resample(self, frame: av.AudioFrame | None) -> None:
        channel = self._spec.channel
        for out in self._resampler.resample(frame):
            samples = cast(Floats, out.to_ndarray()).reshape(out.samples, -1).T
            self._append(samples if channel is None else samples[channel - 1 : channel])

    def _append(self, samples: Floats) -> None:
        self._pending.append(samples)
        self._pending_samples += samples.shape[1]

    def _take_steps(self) -> Iterator[Floats]:
        if self._pending_samples >= STEP_SAMPLES:
            yield self._take(self._pending_samples - self._pending_samples % STEP_SAMPLES)

    def _take(self, count: int) -> Floats:
        held = np.ascontiguousarray(np.concatenate(self._pending, axis=1))
        self._pending = [held[:, count:]]
        self._pending_samples -= count
        if count <= STEP_SAMPLES:
            return self._mono(held[:, :count])
        steps = np.split(held[:, :count], range(STEP_SAMPLES, count, STEP_SAMPLES), axis=1)
        return np.concatenate([self._mono(step) for step in steps])

    def _mono(self, step: Floats) -> Floats:
        # A damaged packet can decode to a bang so loud that the speech after it would go unheard.
        if self._compressed and np.abs(step).max() > _WILDEST_DECODED_SAMPLE:
            step = np.zeros_like(step)
        return self._mixer.mix(step) if self._mixer else step[0]


def pcm_frame(samples: Floats, rate: int) -> av.AudioFrame:
    """A frame from [samples, channels], whose channels have no known placement."""
    layout = f"{samples.shape[1]} channels"
    frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1), format="flt", layout=layout)
    frame.sample_rate = rate
    return frame
