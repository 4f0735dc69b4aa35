"""What is tried, step by step, for a stream whose engine is lost again and again."""

import math
from dataclasses import dataclass

_RELAPSE_SECONDS = 600.0
_SOUND_SECONDS = 30.0  # of audio: longer than any cycle in the engine
_LONGEST_PAUSE_SECONDS = 10.0


@dataclass
class Faults:
    isolated: bool = False  # it kills workers, so it gets one away from the other streams
    _losses: int = 0  # since any audio was analysed
    _own: int = 0  # losses in a job of its own, since it last ran soundly
    _analysed_seconds: float = 0.0  # since the last of those
    _last_kill: float = -math.inf
    _last_death: float = -math.inf  # of its worker, whoever was to blame

    def note_loss(self, now: float, *, blamed: bool, fatal: bool) -> None:
        self._losses += 1
        if fatal:
            self._last_death = now
        if blamed:
            self._own, self._analysed_seconds = self._own + 1, 0.0
        if blamed and fatal:
            self.isolated |= now - self._last_kill < _RELAPSE_SECONDS
            self._last_kill = now

    def note_progress(self, seconds: float) -> None:
        self._losses = 0
        self._analysed_seconds += seconds
        if self._analysed_seconds > _SOUND_SECONDS:
            self._own = 0

    def is_suspect(self, now: float) -> bool:
        """Whether its worker died lately. Its jobs then run alone, so that blame can be placed."""
        return now - self._last_death < _RELAPSE_SECONDS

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
