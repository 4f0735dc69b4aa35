"""When a live stream counts as overloaded, and what it then gives up."""

from collections import deque

BEHIND_SECONDS = 2.0
DROPPING_SECONDS = 10.0
KEPT_SECONDS = 1.0
_WINDOW = 5  # observations: a burst from the network is worked off sooner
_CALM = 10
_LONGEST_CALM = 600


class Overload:
    """Observes one stream once a second."""

    def __init__(self) -> None:
        self.raised = False
        self.must_drop = False
        self._recent: deque[tuple[float, float]] = deque(maxlen=_WINDOW)
        self._dropped = 0
        self._calm = 0
        self._calm_needed = _CALM // 2

    def observe(self, at: float, lag: float, dropped: int) -> None:
        """`dropped` is a running count of the audio that found no room."""
        self._recent.append((at, lag))
        lags = [each for _, each in self._recent]
        losing = len(lags) == _WINDOW and min(lags) > BEHIND_SECONDS and lag >= max(lags)
        # An engine that stands still is being replaced, and its successor may well catch up.
        moving = at > self._recent[0][0]
        self.must_drop = self.raised and losing and moving and lag > DROPPING_SECONDS
        if losing or dropped > self._dropped:
            if not self.raised:
                # A relapse means that only the shedding kept up, so it then lasts longer.
                relapse = self._calm < _LONGEST_CALM
                self._calm_needed = min(2 * self._calm_needed, _LONGEST_CALM) if relapse else _CALM
            self.raised, self._calm, self._dropped = True, 0, dropped
        elif self.raised and lag > BEHIND_SECONDS:
            self._calm = 0
        else:
            self._calm += 1
            self.raised &= self._calm < self._calm_needed

    def forget_lag(self) -> None:
        """A new engine is not blamed for the backlog that it finds."""
        self._recent.clear()
