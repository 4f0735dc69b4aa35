"""Cuts speech into pieces of one voice, at pauses and at speaker changes."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from streamdiar.acoustics.tape import Tape
from streamdiar.acoustics.units import Flags, Floats
from streamdiar.speakers import evidence
from streamdiar.speakers.activity import Activity
from streamdiar.speakers.tuning import Tuning

PAUSE_TICKS = 5
SHORTEST_SPEECH_TICKS = 3
SHORTEST_SIDE_TICKS = 6
CONFIRMING_TICKS = 16  # of the new voice, before a change is fixed in place
LONGEST_PIECE_TICKS = 80
SHORTEST_FORCED_TICKS = 20


@dataclass
class Piece:
    """A span of one voice, in ticks. A second voice speaks too in each of `overlaps`."""

    start: int
    end: int
    record: Floats
    after_change: bool
    bond: float  # prior log-odds that the piece before has the same speaker
    overlaps: list[list[int]] = field(default_factory=list)


def runs(flags: Flags, first: int, bridge: int, shortest: int) -> list[list[int]]:
    """The [start, end] of each run of true flags, joined across holes shorter than `bridge`."""
    found: list[list[int]] = []
    for tick in (flags.nonzero()[0] + first).tolist():
        if found and tick - found[-1][1] < bridge:
            found[-1][1] = tick + 1
        else:
            found.append([tick, tick + 1])
    return [run for run in found if run[1] - run[0] >= shortest]


@dataclass
class Cutter:
    """One look at the speech that is not yet in a closed piece."""

    activity: Activity
    records: Tape  # the raw record of each tick
    tuning: Tuning
    suspects: list[int] = field(default_factory=list)  # ticks where a change was in doubt

    def pieces(self, start: int, end: int, after_change: bool) -> Iterator[Piece]:
        if end - start >= 2 * SHORTEST_SIDE_TICKS:
            forced = end - start > LONGEST_PIECE_TICKS
            margin = SHORTEST_FORCED_TICKS if forced else SHORTEST_SIDE_TICKS
            cut = self._likeliest_change(start, end, margin)
            changed = self._changes_at(start, cut, end)
            if changed or forced:
                yield from self.pieces(start, cut, after_change)
                yield from self.pieces(cut, end, changed)
                return
        ticks = self.activity.ticks(start, end)
        if after_change:
            bond = self.tuning.change_continuity - self._hint_for_cut(start)
        else:
            bond = self.tuning.continuity - float(self.activity.changing[ticks.start])
        overlaps = runs(self.activity.overlapping[ticks], start, PAUSE_TICKS, SHORTEST_SPEECH_TICKS)
        yield Piece(start, end, self._record(start, end), after_change, bond, overlaps)

    def _hint_for_cut(self, tick: int) -> float:
        changing = self.activity.changing[tick - self.activity.first]
        return max(float(changing), -self.tuning.veto_odds)

    def _record(self, start: int, end: int, width: int | None = None) -> Floats:
        weights = self.activity.weights[self.activity.ticks(start, end)]
        return evidence.sealed(weights @ self.records[start:end][:, :width], self.tuning)

    def _likeliest_change(self, start: int, end: int, margin: int) -> int:
        """Where two voiceprints explain the span best, compared with one."""
        ticks = self.activity.ticks(start, end)
        weights = self.activity.weights[ticks]
        sums = (self.records[start:end][:, evidence.VOICE] * weights[:, None]).cumsum(axis=0)
        left = sums[margin - 1 : -margin]
        right = sums[-1] - left
        fit = np.sqrt(np.vecdot(left, left)) + np.sqrt(np.vecdot(right, right))
        hints = (self.activity.changing[ticks] - weights)[margin : len(weights) - margin + 1]
        pull = self.tuning.hint_pull * float(fit[0]) / len(weights)
        return start + margin + int((fit + pull * hints).argmax())

    def _changes_at(self, start: int, cut: int, end: int) -> bool:
        """The voiceprint settles the clear cases, and PSM-ΔBIC is added for the others."""
        tuning, sides = self.tuning, ((start, cut), (cut, end))
        left, right = (self._record(*side, evidence.VOICE.stop) for side in sides)
        hint = self._hint_for_cut(cut) + tuning.change_odds
        odds = evidence.voice_odds(left, right, tuning) - hint
        if odds > tuning.change_doubt:
            return False
        self.suspects.append(cut)
        if abs(odds) < tuning.bic_limit:
            left, right = (self._record(*side) for side in sides)
            odds += evidence.bic_odds(left, right, tuning)
        return bool(odds < 0)


@dataclass
class Segmenter:
    cursor: int = 0  # everything before this tick is in a closed piece, or is not speech
    after_change: bool = False

    def advance(self, cutter: Cutter, ending: bool) -> tuple[list[Piece], list[Piece]]:
        """Return the pieces that have now closed, and a fresh guess at those still open."""
        activity = cutter.activity
        closed: list[Piece] = []
        unsettled: list[Piece] = []
        for start, end in runs(
            activity.speaking, activity.first, PAUSE_TICKS, SHORTEST_SPEECH_TICKS
        ):
            over = ending or end + PAUSE_TICKS <= activity.firm
            fixed = end if over else min(activity.firm, end - CONFIRMING_TICKS)
            for piece in cutter.pieces(
                start, end, self.after_change and start < self.cursor + PAUSE_TICKS
            ):
                (closed if piece.end <= fixed else unsettled).append(piece)
        if closed:
            self.cursor = closed[-1].end
            self.after_change = bool(unsettled) and unsettled[0].after_change
        earliest = unsettled[0].start if unsettled else activity.firm
        self.cursor = max(self.cursor, min(earliest, activity.firm - PAUSE_TICKS))
        return closed, unsettled
