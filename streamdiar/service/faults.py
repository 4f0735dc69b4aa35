"""What is tried, step by step, for a stream whose engine is lost again and again."""

import math
from dataclasses import dataclass

_RELAPSE_SECONDS = 600.0
_LONGEST_PAUSE_SECONDS = 10.0


@dataclass
class Faults:
    """The counts are of losses in a row, with no audio analysed in between."""

    isolated: bool = False  # it kills workers, so it gets one away from the other streams
    _losses: int = 0
    _own: int = 0  # those in which its job was the one being run
    _last_kill: float = -math.inf

    def note_loss(self, now: float, *, blamed: bool, fatal: bool) -> None:
        self._losses += 1
        self._own += blamed
        if blamed and fatal:
            self.isolated |= now - self._last_kill < _RELAPSE_SECONDS
            self._last_kill = now

    def note_progress(self) -> None:
        self._losses = self._own = 0

    @property
    def pause_seconds(self) -> float:
        return min(_LONGEST_PAUSE_SECONDS, 0.025 * 2.0 ** min(self._losses, 10))

    @property
    def suspects_audio(self) -> bool:
        return self._own >= 3

    @property
    def suspects_saves(self) -> bool:
        return self._own == 5

    @property
    def hopeless(self) -> bool:
        """Only a file is given up."""
        return self._own >= 7
