"""Recordings on disk: Ogg Opus files of unbroken audio, each placed in time by its name alone.

There is no index that could disagree with the files, and a file that was cut short still plays.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from streamdiar.acoustics.units import SAMPLE_RATE

LONGEST_SAMPLES = 300 * SAMPLE_RATE

_NAME = re.compile(r"(\d+)_(\d+)_(-?\d+)\.v1\.opus")


@dataclass(frozen=True, order=True)
class Segment:
    serial: int  # the order in which a stream's segments were made, whatever the clock did
    start: int  # a sample on the timeline
    utc_ms: int

    @property
    def name(self) -> str:
        return f"{self.serial:08}_{self.start}_{self.utc_ms}.v1.opus"


def stream_folder(state: Path, stream: str) -> Path:
    return state / "recordings" / f"{stream}.stream"  # a stream may be named ".."


def list_segments(folder: Path) -> list[Segment]:
    """Oldest first."""
    names = (_NAME.fullmatch(path.name) for path in folder.iterdir()) if folder.is_dir() else ()
    return sorted(Segment(*map(int, name.groups())) for name in names if name)


def all_files(state: Path) -> Iterator[Path]:
    return (path for path in state.glob("recordings/*.stream/*") if _NAME.fullmatch(path.name))
