"""One timeline from a live source's many connections, kept in step with the clock.

Audio can arrive late but never early, so the arrival that was least delayed says when it aired.
A connection starts with a burst of older audio, and a stalled one may or may not catch up. In both
cases audio is held until its delay is known, as only then is it known how much is missing.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from streamdiar.acoustics.units import SAMPLE_RATE
from streamdiar.capture.base import Block, Down, Lost, Up
from streamdiar.capture.clock import Instant, UtcClock
from streamdiar.capture.replay import Tail

_MOST_DRIFT = 0.001  # seconds a second; a slower sender gets gaps
_EVEN_SECONDS = 0.3  # arrivals whose delays are this close come at the pace of real time
_PLAINLY_LATE_SECONDS = 1.0
_SAME_DELAY_SECONDS = 0.05
_MOST_DOUBTS = 5
_LONGEST_BURST_SECONDS = 5.0
_MOST_HELD_SAMPLES = 60 * SAMPLE_RATE


@dataclass(frozen=True)
class _Patience:
    """In seconds."""

    late: float  # audio that stays this late has missed something
    first: float  # the longest hold at the very start, where no gap depends on it
    rejoin: float  # the longest hold after a reconnection
    even_on_joining: float  # an even pace for this long ends a hold
    even_after_stall: float
    stall: float  # the longest hold without catching up any more


_FLOWING = _Patience(0.4, 0.4, 3.0, 0.7, 2.0, 5.0)
_SEGMENTED = _Patience(20.0, 2.0, 3.0, math.inf, math.inf, 20.0)


@dataclass
class _Hold:
    even_seconds: float
    deadline: float
    blocks: list[Block] = field(default_factory=list)
    samples: int = 0
    zero: float = math.inf  # by the least delayed block
    even: bool = False
    even_since: float = 0.0
    even_zero: float = math.inf


class Splicer:
    """Has no threads and reads no clock. Each method returns the timeline's next blocks."""

    def __init__(
        self, clock: UtcClock, position: int, last_utc: float | None, now: Instant
    ) -> None:
        """A resumed timeline starts at sample `position`, which aired at `last_utc`."""
        self.position = position
        self.down = False
        self.behind = 0.0  # seconds of audio that are due, and that we had no time to read
        self._absence = "restart"  # why we were not listening before this connection
        self._clock = clock
        self._patience = _FLOWING
        self._tail = Tail()
        self._hold: _Hold | None = None
        self._doubts: list[float] = []  # the zero of each late hold since audio was on time
        self._joining = True
        self._replay_sought = False  # on this connection
        self._still_replaying = 0  # samples
        # If a burst outlasts its hold, what it then shows is true of all of it.
        self._joined_at, self._burst_until = 0.0, -math.inf
        self._has_past = last_utc is not None
        self._zero = math.inf  # when the timeline began, on the steady clock
        if last_utc is not None:
            self._zero = now.steady - (now.utc - last_utc) - self._seconds
            self._set_clock(now)

    @property
    def deadline(self) -> float | None:
        """When, on the steady clock, `expire` will give up what is held."""
        return self._hold.deadline if self._hold else None

    def due(self, samples_ahead: int = 0) -> float:
        """The earliest that audio up to there is expected, on the steady clock."""
        if self._hold or self._joining:
            return -math.inf
        return self._zero + self._seconds + samples_ahead / SAMPLE_RATE

    def connect(self, *, segmented: bool) -> None:
        self._patience = _SEGMENTED if segmented else _FLOWING

    def hear(self, block: Block, now: Instant, *, crowded: bool = False) -> list[Block]:
        """If `crowded`, we are too busy to read at once, so a delay says nothing of the sender."""
        if self._still_replaying:
            (block,), dropped = _without([block], self._still_replaying), len(block)
            self._still_replaying -= dropped - len(block)
            if not len(block):
                return []
        held = self._hold.samples if self._hold else 0
        zero = now.steady - (self.position + held + len(block)) / SAMPLE_RATE
        on_time = not self._joining and zero - self._zero <= self._patience.late
        unread = crowded and not (on_time or self._joining)
        self.behind = zero - self._zero if unread else 0.0
        if on_time or unread:
            blocks = [*self._hold.blocks, block] if self._hold else [block]
            self._hold = None
            self._doubts.clear()
            allowance = 0 if unread else _MOST_DRIFT * (held + len(block)) / SAMPLE_RATE
            self._zero = min(zero, self._zero + allowance)
            return self._accept(blocks, now)

        hold = self._hold = self._hold or self._begin_hold(now)
        hold.blocks.append(block)
        hold.samples += len(block)
        if not self._joining and zero < hold.zero - _EVEN_SECONDS / 2:
            hold.deadline = now.steady + self._patience.stall
        hold.zero = min(hold.zero, zero)
        if abs(zero - hold.even_zero) > _EVEN_SECONDS:
            hold.even_since, hold.even_zero = now.steady, zero
        hold.even = now.steady - hold.even_since >= hold.even_seconds
        if hold.even or hold.samples > _MOST_HELD_SAMPLES:
            return self._release(now)
        return self.expire(now)

    def expire(self, now: Instant) -> list[Block]:
        return self._release(now) if self._hold and now.steady >= self._hold.deadline else []

    def disconnect(self, now: Instant) -> list[Block]:
        """The source has ended, or could not be opened."""
        blocks = self._release(now)
        if not self.down:
            if self._zero == math.inf:
                self._zero = now.steady - self._seconds
                self._set_clock(now)
            elif self._joining:
                blocks += self._catch_up(self._absence, now)
            blocks.append(Down())
        self.down = True
        self._rejoin()
        return blocks

    def abandon(self, now: Instant) -> list[Block]:
        """We hang up, to be rid of the audio that we are behind by."""
        blocks = self._release(now)
        self._absence = "overload"
        self._rejoin()
        return blocks

    def stop(self, now: Instant) -> list[Block]:
        """What is held, or else the outage so far."""
        blocks = self._release(now)
        return blocks + self._catch_up("source_lost", now) if self.down else blocks

    @property
    def _seconds(self) -> float:
        return self.position / SAMPLE_RATE

    def _rejoin(self) -> None:
        self._joining, self.behind = True, 0.0
        self._still_replaying, self._replay_sought = 0, False

    def _begin_hold(self, now: Instant) -> _Hold:
        patience = self._patience
        if not self._joining:
            return _Hold(patience.even_after_stall, now.steady + patience.stall)
        longest = patience.first if self._zero == math.inf else patience.rejoin
        return _Hold(patience.even_on_joining, now.steady + longest)

    def _release(self, now: Instant) -> list[Block]:
        hold, self._hold = self._hold, None
        if hold is None:
            return []
        blocks, zero = hold.blocks, hold.zero
        if not self._joining and not self._has_stalled(hold):
            self._doubts.append(zero)
            return self._accept(blocks, now)
        self._doubts.clear()
        replayed = 0
        if self._joining and self._has_past and not self._replay_sought:
            self._replay_sought = True
            audio = [np.zeros(len(b), np.float32) if isinstance(b, Lost) else b for b in blocks]
            expected = round((self._zero - zero) * SAMPLE_RATE)
            replayed = self._tail.replayed(np.concatenate(audio), expected)
            if replayed >= hold.samples:
                self._still_replaying = replayed - hold.samples
                return []
            blocks = [block for block in _without(blocks, replayed) if len(block)]
            zero += replayed / SAMPLE_RATE
        late = zero - self._zero
        seamless = late <= 0 or (replayed and late <= self._patience.late)
        missing = 0 if seamless else round(late * SAMPLE_RATE)
        gap: list[Block] = []
        if self.down:
            gap = [Up(missing)]
        elif missing:
            gap = [Lost(missing, self._absence if self._joining else "stalled")]
        if missing:
            self._tail.clear()
        self.position += missing
        self._zero = zero - missing / SAMPLE_RATE
        self._joined_at = self._seconds
        self._burst_until = now.steady + _LONGEST_BURST_SECONDS if self._joining else -math.inf
        self.down = self._joining = False
        self._has_past = True
        return gap + self._accept(blocks, now)

    def _has_stalled(self, hold: _Hold) -> bool:
        """A busy machine or network also makes audio late, but by an amount that wanders."""
        if hold.even and hold.zero - self._zero > _PLAINLY_LATE_SECONDS:
            return True
        confirmed = any(abs(hold.zero - zero) < _SAME_DELAY_SECONDS for zero in self._doubts[-1:])
        return confirmed or len(self._doubts) >= _MOST_DOUBTS

    def _accept(self, blocks: list[Block], now: Instant) -> list[Block]:
        self._set_clock(now)
        for block in blocks:
            self.position += len(block)
            if isinstance(block, Lost):
                self._tail.clear()
            else:
                self._tail.add(block)
        return blocks

    def _catch_up(self, reason: str, now: Instant) -> list[Block]:
        missing = round((now.steady - self._zero) * SAMPLE_RATE) - self.position
        return self._accept([Lost(missing, reason)], now) if missing > 0 else []

    def _set_clock(self, now: Instant) -> None:
        since = self._joined_at if now.steady < self._burst_until else self._seconds
        self._clock.set(since, self._zero + now.utc - now.steady)


def _without(blocks: list[Block], samples: int) -> list[Block]:
    """The blocks less that many samples from their start. Some may be left empty."""
    rest: list[Block] = []
    for block in blocks:
        cut = min(samples, len(block))
        samples -= cut
        rest.append(
            Lost(len(block) - cut, block.reason) if isinstance(block, Lost) else block[cut:]
        )
    return rest
