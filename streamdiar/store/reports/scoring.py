"""Diarization error rate of RTTM files, by pyannote.metrics. It needs the `score` extra."""

import math
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pyannote.core import Annotation, Segment, Timeline
from pyannote.metrics.diarization import DiarizationErrorRate

from streamdiar.names import safe_name
from streamdiar.store.reports import ReportError

_PARTS = ("total", "missed detection", "false alarm", "confusion")


@dataclass(frozen=True)
class Errors:
    """In seconds."""

    speech: float
    missed: float
    false_alarm: float
    confusion: float


@dataclass(frozen=True)
class Score:
    recordings: dict[str, Errors]
    pooled: Errors
    without_hypothesis: list[str]  # these count as wholly missed
    without_reference: list[str]  # these are not scored


def score_rttm(reference: Path, hypothesis: Path, collar_seconds: float) -> Score:
    """Each path is a file or a folder. The collar lies on each side of a reference's boundary."""
    truths, guesses = _annotations(reference), _annotations(hypothesis)
    if not truths:
        raise ReportError(f"{reference}: has no SPEAKER lines; name an RTTM file, or their folder")
    if len(truths) == len(guesses) == 1 and reference.is_file() and hypothesis.is_file():
        guesses = dict(zip(truths, guesses.values(), strict=True))
    regions = _regions(reference)
    metric: Any = DiarizationErrorRate(collar=2 * collar_seconds)
    recordings = {}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'uem' was approximated")
        for name, truth in sorted(truths.items()):
            guess = guesses.get(name, Annotation())
            parts = metric(truth, guess, uem=regions.get(name), detailed=True)
            recordings[name] = Errors(*(parts[part] for part in _PARTS))
    pooled = Errors(*(metric[part] for part in _PARTS))
    return Score(recordings, pooled, sorted({*truths} - {*guesses}), sorted({*guesses} - {*truths}))


def _annotations(path: Path) -> dict[str, Annotation]:
    found: defaultdict[str, Annotation] = defaultdict(Annotation)
    for place, fields in _lines(sorted(path.glob("*.rttm")) if path.is_dir() else [path]):
        if len(fields) < 8:
            raise ReportError(f"{place}: has {len(fields)} fields; an RTTM line has at least 8")
        if fields[0].upper() == "SPEAKER":
            start, length = _seconds(place, fields[3:5])
            found[safe_name(fields[1])][Segment(start, start + length), place] = fields[7]
    return {name: annotation.support() for name, annotation in found.items()}


def _regions(reference: Path) -> dict[str, Timeline]:
    """What to score, from any UEM files beside the reference."""
    files = reference.glob("*.uem") if reference.is_dir() else [reference.with_suffix(".uem")]
    found: defaultdict[str, Timeline] = defaultdict(Timeline)
    for place, fields in _lines([file for file in files if file.exists()]):
        if len(fields) != 4:
            raise ReportError(f"{place}: has {len(fields)} fields; a UEM line has 4")
        found[safe_name(fields[0])].add(Segment(*_seconds(place, fields[2:])))
    return found


def _lines(files: list[Path]) -> Iterator[tuple[str, list[str]]]:
    for file in files:
        try:
            text = file.read_text("utf-8-sig")
        except OSError as error:
            raise ReportError(f"{file}: {error.strerror}; check the path") from None
        except UnicodeDecodeError:
            raise ReportError(f"{file}: is not UTF-8 text; save it as that") from None
        for number, line in enumerate(text.splitlines(), 1):
            if (fields := line.split()) and not fields[0].startswith((";;", "#")):
                yield f"{file}:{number}", fields


def _seconds(place: str, fields: list[str]) -> list[float]:
    try:
        times = [float(field) for field in fields]
    except ValueError:
        times = [math.nan]
    if not all(0 <= each < math.inf for each in times):
        raise ReportError(f"{place}: has the times {' '.join(fields)}; write seconds, like 12.5")
    return times
