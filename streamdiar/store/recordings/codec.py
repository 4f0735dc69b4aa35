"""Samples to the bytes of a file, and back from a segment."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import cast

import av
import numpy as np

from streamdiar.acoustics.units import SAMPLE_RATE, Floats

# Fixed by the segments' format: a reader finds its place by counting packets.
_PACKET_MS = 60
_PACKET_SAMPLES = _PACKET_MS * SAMPLE_RATE // 1_000
_PACKET_TICKS = _PACKET_MS * 48  # Ogg Opus counts time at 48 kHz
_WARM_UP_PACKETS = 4  # a decoder that starts in the middle takes a moment to be right
_PAGE_MICROSECONDS = 480_000  # the muxer holds up to two pages, which a crash loses


class _Pipe:
    """Cannot seek, so what was written is final."""

    def __init__(self) -> None:
        self.data = bytearray()

    def write(self, data: bytes) -> None:
        self.data += data


class OpusEncoder:
    """Each call returns the next bytes of an Ogg file."""

    def __init__(self, kbps: int) -> None:
        self.samples = 0
        self._pipe = _Pipe()
        pages = {"page_duration": str(_PAGE_MICROSECONDS), "flush_packets": "1"}
        self._container = av.open(self._pipe, "w", format="ogg", container_options=pages)
        options = {"frame_duration": str(_PACKET_MS), "compression_level": "1"}
        self._track = self._container.add_stream("libopus", SAMPLE_RATE, options, layout="mono")
        self._track.format, self._track.bit_rate = av.AudioFormat("flt"), kbps * 1_000

    def encode(self, samples: Floats) -> bytes:
        frame = av.AudioFrame.from_ndarray(playable(samples)[None], format="flt", layout="mono")
        frame.sample_rate, frame.pts = SAMPLE_RATE, self.samples
        self.samples += len(samples)
        self._container.mux(self._track.encode(frame))
        return self._written()

    def finish(self) -> bytes:
        self._container.mux(self._track.encode(None))
        self._container.close()
        return self._written()

    def _written(self) -> bytes:
        data, self._pipe.data = bytes(self._pipe.data), bytearray()
        return data


def playable(samples: Floats) -> Floats:
    return np.nan_to_num(samples).clip(-1, 1)


def decode(path: Path, start: int, end: int) -> Floats:
    """A segment's samples from `start` to `end`, or as many of them as it has."""
    skipped = max(0, start // _PACKET_SAMPLES - _WARM_UP_PACKETS)
    position, pieces = skipped * _PACKET_SAMPLES, [np.zeros(0, np.float32)]
    # It may be pruned at any time, and a crash or a full disk may have cut it short.
    with suppress(FileNotFoundError, av.InvalidDataError, av.EOFError):
        for piece in _decoded(path, skipped):
            pieces.append(piece[max(0, start - position) : end - position])
            if (position := position + len(piece)) >= end:
                break
    return np.concatenate(pieces)


def _decoded(path: Path, skipped_packets: int) -> Iterator[Floats]:
    resampler = av.AudioResampler("flt", "mono", SAMPLE_RATE, threads=1)

    def resampled(frame: av.AudioFrame | None) -> Iterator[Floats]:
        return (cast(Floats, out.to_ndarray())[0] for out in resampler.resample(frame))

    with av.open(str(path.absolute()), "r", format="ogg") as container:
        due = 0
        for packet in container.demux():
            # FFmpeg drops a damaged page without a word, and only the times show it.
            number = max(due, round((packet.pts or 0) / _PACKET_TICKS))
            lost, due = number - max(due, skipped_packets), number + 1
            if number < skipped_packets:
                continue
            if lost:
                yield np.zeros(lost * _PACKET_SAMPLES, np.float32)
            for frame in packet.decode():
                yield from resampled(cast(av.AudioFrame, frame))
    yield from resampled(None)
