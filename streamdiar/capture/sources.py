"""Opening a source of any kind."""

import os
from collections.abc import Iterator
from contextlib import closing

import numpy as np

from streamdiar.acoustics.units import Floats
from streamdiar.capture.base import Lost, Source, SourceError, SourceSpec


def open_source(spec: SourceSpec) -> Source:
    """Raises SourceError. A pipe or an address may keep the caller waiting."""
    # Not at the top: workers import this package for its types, and FFmpeg would only take memory.
    from streamdiar.capture.card import CardSource
    from streamdiar.capture.media import MediaSource

    return CardSource(spec) if spec.kind == "device" else MediaSource(spec)


def probe(spec: SourceSpec) -> str:
    """What a source is sending, in a few words. Raises SourceError if no audio comes."""
    if spec.is_pipe:
        return "a pipe, which was not read"
    with closing(open_source(spec)) as source:
        if next(source.blocks(), None) is None:
            raise SourceError(f"{spec.label}: holds no audio; check that it plays elsewhere")
        return f"{'live' if source.live else 'a recording'}, {source.description}"


def open_recording(spec: SourceSpec) -> Source:
    """Like `open_source`, but refuses a source that has no end."""
    source = open_source(spec)
    if source.live:
        source.close()
        raise SourceError(f"{spec.label}: is live, not a recording; use `streamdiar run` for it")
    return source


def read_recording(path: str | os.PathLike[str]) -> Iterator[Floats]:
    """A whole recording as 16 kHz mono blocks, with silence where it is damaged.

    Raises SourceError while iterating. A recording with no samples yields nothing.
    """
    with closing(open_recording(SourceSpec(os.fspath(path)))) as source:
        for block in source.blocks():
            yield np.zeros(len(block), np.float32) if isinstance(block, Lost) else block
