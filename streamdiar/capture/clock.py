"""Where a live stream's timeline lies in UTC."""

import time
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_NOTICEABLE_SECONDS = 0.05
_MOST_ANCHORS = 2_000  # over a week of a sender that drifts by ten seconds a day


class Instant(NamedTuple):
    """Two clocks read together. Only the second can be set."""

    steady: float
    utc: float

    @classmethod
    def now(cls) -> "Instant":
        while True:
            instant = cls(time.monotonic(), time.time())
            # A thread that was held up between the two would see a step in the clock.
            if time.monotonic() - instant.steady < _NOTICEABLE_SECONDS / 5:
                return instant


class UtcClock:
    """A sender's clock drifts and ours may be set, so each stretch has its own origin.

    One thread sets it, and any may read it.
    """

    def __init__(self, anchors: Iterable[Sequence[float]] = ()) -> None:
        # Each is a time on the timeline, and the origin that holds from there on.
        self.anchors = [(seconds, origin) for seconds, origin in anchors]

    @property
    def origin(self) -> float | None:
        """UTC less timeline seconds, for the newest audio."""
        return self.anchors[-1][1] if self.anchors else None

    def utc(self, seconds: float) -> float | None:
        if not (anchors := self.anchors):
            return None
        after = bisect_right(anchors, seconds, key=lambda anchor: anchor[0])
        return anchors[max(0, after - 1)][1] + seconds

    def set(self, seconds: float, origin: float) -> None:
        """Give the timeline from `seconds` on this origin."""
        if self.anchors:
            since, current = self.anchors[-1]
            if since <= seconds and abs(origin - current) < _NOTICEABLE_SECONDS:
                return
        earlier = [anchor for anchor in self.anchors[-_MOST_ANCHORS:] if anchor[0] < seconds]
        self.anchors = [*earlier, (seconds, origin)]
