"""When a stream's engine is saved: soon while there is much to lose, seldom enough for the disk."""

import random
from dataclasses import dataclass

from streamdiar.store.engines import Part

BYTES_A_SECOND = 100_000  # for each part, over all streams, in the long run
_FREE_BYTES = 20_000_000  # that a stream may write before it is held to its share
_SECONDS_BETWEEN: dict[Part, tuple[float, float]] = {"speakers": (2, 60), "history": (30, 3600)}
_BYTES_WORTH_A_SECOND = 20_000  # of waiting: a large save is not made again for little news
_SHARE_OF_AGE = 0.25  # of what was learnt since the start, about this much may be lost


@dataclass
class Schedule:
    """For one part of one stream's engine. Times are monotonic seconds."""

    part: Part
    size: int = 0  # of the save that the stream started from
    began: float | None = None  # when there first was something to save
    changed: bool = False
    _due: float = 0.0
    _written: int = 0

    def note_change(self, now: float) -> None:
        self.changed = True
        if self.began is None:
            self.began = now
            self._postpone(now)

    def is_due(self, now: float, streams: int) -> bool:
        if self.began is None or not self.changed or now < self._due:
            return False
        return self._written <= _FREE_BYTES + (now - self.began) * BYTES_A_SECOND / streams

    def note_save(self, now: float, size: int) -> None:
        self._written += size
        self._postpone(now)

    def _postpone(self, now: float) -> None:
        least, most = _SECONDS_BETWEEN[self.part]
        age = now - (self.began or 0)
        wait = min(most, max(least, age * _SHARE_OF_AGE, self.size / _BYTES_WORTH_A_SECOND))
        self._due = now + wait * random.uniform(0.5, 1)  # streams that began together drift apart
