"""Whole recordings through the engine at full speed, or through a batch method, into files."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import numpy as np

from streamdiar.acoustics.networks import BuiltinNetworks
from streamdiar.acoustics.units import SAMPLE_RATE, Floats
from streamdiar.capture.base import Lost, Source, cut
from streamdiar.engine import Diarizer
from streamdiar.engine.stages import complete
from streamdiar.events import Event, to_wire
from streamdiar.names import safe_name
from streamdiar.papers.recording import Method
from streamdiar.service.engines import analyse
from streamdiar.service.numbering import Numbering
from streamdiar.turns import Turn, TurnView, format_rttm


def diarize_source(source: Source, engine: Diarizer, stream: str) -> Iterator[Event]:
    """The events that the daemon would publish, with a heartbeat for each second of audio."""
    numbering = Numbering(stream)
    beaten = 0
    for block in source.blocks():
        for piece in cut(block, SAMPLE_RATE):
            yield from map(numbering.stamp, complete(analyse(engine, piece)))
            if int(engine.now) > beaten:
                beaten = int(engine.now)
                yield numbering.heartbeat(engine.now, engine.final_before)
    yield from map(numbering.stamp, engine.finish())
    yield numbering.heartbeat(engine.now, engine.final_before)


def write_results(
    source: Source, engine: Diarizer, folder: Path, stem: str, progress: Callable[[float], None]
) -> TurnView:
    """Write STEM.jsonl and STEM.rttm. `progress` is told the seconds done."""
    view = TurnView()
    with _replacing(folder / f"{stem}.jsonl") as log:
        for event in diarize_source(source, engine, safe_name(stem)):
            log.write(json.dumps(to_wire(event)) + "\n")
            view.apply(event)
            progress(event.at)
        write_rttm(folder, stem, view.turns())
    return view


def write_batch_result(
    source: Source,
    method: Method,
    networks: BuiltinNetworks,
    folder: Path,
    stem: str,
    progress: Callable[[float], None],
) -> tuple[float, list[Turn]]:
    """Write STEM.rttm alone. Return the recording's seconds, and its turns."""
    samples = 0

    def blocks() -> Iterator[Floats]:
        nonlocal samples
        for block in source.blocks():
            yield np.zeros(len(block), np.float32) if isinstance(block, Lost) else block
            samples += len(block)
            progress(samples / SAMPLE_RATE)

    turns = method.diarize(blocks(), networks)
    write_rttm(folder, stem, turns)
    return samples / SAMPLE_RATE, turns


def write_rttm(folder: Path, stem: str, turns: list[Turn]) -> None:
    with _replacing(folder / f"{stem}.rttm") as file:
        file.write(format_rttm(stem, turns))


@contextmanager
def _replacing(path: Path) -> Iterator[TextIO]:
    """A file that appears whole or not at all, so that a failure keeps an earlier result."""
    partial = path.with_name(f".streamdiar-{os.getpid()}{path.suffix}.part")
    try:
        with partial.open("w", encoding="utf-8") as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
