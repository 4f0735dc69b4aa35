"""A piece of speech as the clusterer holds it."""

import math
from dataclasses import dataclass

from streamdiar.acoustics.units import SAMPLE_RATE, Floats
from streamdiar.speakers.evidence import DEEP_SECONDS

LONGEST_BONDED_PAUSE = 2 * SAMPLE_RATE
NOBODY = -1
SUREST_ODDS = 8.0
ENOUGH_PROBED_SECONDS = 3.5


@dataclass
class Member:
    """A piece on the stream's timeline, in samples, with its label."""

    start: int
    end: int
    record: Floats
    bond: float
    overlaps: list[list[int]]
    speaker: int = NOBODY
    margin: float = 0.0  # log-odds of this speaker over the next best
    repeated: bool = False  # it has aired before, so its record is counted already
    former: int = NOBODY  # the new id that subscribers first knew it by

    @property
    def middle(self) -> int:
        return (self.start + self.end) // 2

    @property
    def is_barely_probed(self) -> bool:
        return bool(0 < self.record[DEEP_SECONDS] < ENOUGH_PROBED_SECONDS)

    @property
    def confidence(self) -> float:
        return 1 / (1 + math.exp(-max(-SUREST_ODDS, min(SUREST_ODDS, self.margin))))


def bond(before: Member, after: Member) -> float:
    """Prior log-odds that neighbouring pieces have one speaker."""
    return after.bond if after.start - before.end <= LONGEST_BONDED_PAUSE else 0.0
