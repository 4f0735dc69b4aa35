"""Audio as it is stored and sent to a daemon: 16 kHz mono, 16 bits, little-endian."""

from pathlib import Path

import numpy as np

from streamdiar.acoustics.units import SAMPLE_RATE, Floats
from streamdiar.capture import read_recording

FULL_SCALE = 32767
BYTES_PER_SECOND = 2 * SAMPLE_RATE


def to_pcm(samples: Floats) -> bytes:
    scale = FULL_SCALE / float(np.abs(samples).max(initial=1))
    return bytes(np.rint(samples * scale).astype("<i2"))


def from_pcm(pcm: bytes) -> Floats:
    samples: Floats = np.frombuffer(pcm, "<i2", len(pcm) // 2) / np.float32(FULL_SCALE)
    return samples


def read_pcm(path: Path, most_seconds: int) -> bytes:
    """The start of a file, which is decoded no further. Raises SourceError."""
    blocks, count = [np.zeros(0, np.float32)], 0
    for block in read_recording(path.absolute()):
        blocks.append(block)
        count += len(block)
        if count >= most_seconds * SAMPLE_RATE:
            break
    return to_pcm(np.concatenate(blocks)[: most_seconds * SAMPLE_RATE])
