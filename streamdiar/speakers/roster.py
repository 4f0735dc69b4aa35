"""The speakers that a stream knows, with a record of each."""

from dataclasses import dataclass, field

import numpy as np

from streamdiar.acoustics.units import Floats
from streamdiar.speakers.evidence import SECONDS

# Beyond this, old speech fades from a record, which stays precise and follows a drifting voice.
LONGEST_RECORD_SECONDS = 600
# When memory is full, a second of talk keeps a speaker as long as having spoken this much later.
SAMPLES_OF_GRACE_PER_SECOND = 600 * 16_000
SPARE_ROWS = 32
UNDOABLE_MERGES, UNDOABLE_SECONDS = 50, 3


@dataclass
class Roster:
    """Row n of `final` sums speaker ids[n]'s final pieces; `total` adds the revisable ones."""

    ids: list[int] = field(default_factory=list)
    last_heard: list[int] = field(default_factory=list)
    final: Floats = field(default_factory=lambda: np.zeros((0, 0), np.float32))
    total: Floats = field(default_factory=lambda: np.zeros((0, 0), np.float32))
    # The totals of a speaker and of whoever took it in, so that the latest merges can be undone.
    before_merge: dict[int, Floats] = field(default_factory=dict)

    # The two tables are views of this, so that a newcomer seldom copies a large roster.
    _room: Floats = field(init=False, default_factory=lambda: np.zeros((2, 0, 0), np.float32))

    def row(self, speaker: int, width: int) -> int:
        """Find a speaker, or add one."""
        if speaker not in self.ids:
            count = len(self.ids)
            if self.final.base is not self._room or count == self._room.shape[1]:
                self._room = np.zeros((2, count + SPARE_ROWS, width), np.float32)
                self._room[0, :count] = self.final.reshape(-1, width)
                self._room[1, :count] = self.total.reshape(-1, width)
            self._room[:, count] = 0
            self.final, self.total = self._room[:, : count + 1]
            self.ids.append(speaker)
            self.last_heard.append(0)
        return self.ids.index(speaker)

    def final_of(self, speaker: int) -> Floats | None:
        """None if the speaker has no final piece."""
        record = self.final[self.ids.index(speaker)] if speaker in self.ids else None
        return record if record is not None and record[SECONDS] else None

    def add_final(self, speaker: int, record: Floats, end: int) -> None:
        row = self.ids.index(speaker)
        self.final[row] += record
        self.last_heard[row] = end
        excess = 1 - LONGEST_RECORD_SECONDS / max(self.final[row, SECONDS], LONGEST_RECORD_SECONDS)
        self.total[row] -= excess * self.final[row]
        self.final[row] *= 1 - excess

    def merge(self, speaker: int, into: int) -> None:
        source, target = self.ids.index(speaker), self.ids.index(into)
        if self.total[source, SECONDS] >= UNDOABLE_SECONDS:
            self.before_merge[speaker] = self.total[[source, target]]
            self.before_merge = dict([*self.before_merge.items()][-UNDOABLE_MERGES:])
        self.final[target] += self.final[source]
        self.total[target] += self.total[source]
        self.last_heard[target] = max(self.last_heard[target], self.last_heard[source])
        self.remove(speaker)

    def remove(self, speaker: int) -> None:
        row = self.ids.index(speaker)
        self.ids[row], self.last_heard[row] = self.ids[-1], self.last_heard[-1]
        self.final[row], self.total[row] = self.final[-1], self.total[-1]
        del self.ids[-1], self.last_heard[-1]
        self.final, self.total = self.final[:-1], self.total[:-1]

    def forget_beyond(self, limit: int, busy: set[int]) -> None:
        """Forget first whoever spoke least and longest ago."""
        if len(self.ids) > limit:
            worth = self.final[:, SECONDS] * float(SAMPLES_OF_GRACE_PER_SECOND) + self.last_heard
            idle = [self.ids[row] for row in worth.argsort() if self.ids[row] not in busy]
            for speaker in idle[: len(self.ids) - limit]:
                self.remove(speaker)
