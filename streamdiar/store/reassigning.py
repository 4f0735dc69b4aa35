"""The events that give turns, or parts of them, to another speaker."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from streamdiar.events import Event, TurnRetracted, TurnRevised

SLIVER_SECONDS = 0.05  # less than this is rounding, and is not cut off a turn


def end_of(turn: TurnRevised) -> float:
    """A turn that a crash left open ends where its stream stopped."""
    return turn.at if turn.end is None else turn.end


def reassigned(
    turns: Iterable[TurnRevised],
    start: float,
    end: float,
    speaker: str,
    fresh_ids: Iterator[str],
) -> list[Event]:
    """Give `speaker` what these turns hold from `start` to `end`. Each turn must reach into that.

    Pass the speaker's own turns too: those that come to overlap are joined, or the time would
    count twice.
    """
    kept: list[TurnRevised] = []
    moved: list[TurnRevised] = []
    published = {turn.id: turn for turn in turns}
    for turn in published.values():
        first, last = turn.start, end_of(turn)
        rest = []
        if turn.speaker != speaker and start - first > SLIVER_SECONDS:
            rest.append((first, first := start))
        if turn.speaker != speaker and last - end > SLIVER_SECONDS:
            rest.append((end, last))
            last = end
        ids = [turn.id, *(next(fresh_ids) for _ in rest)]
        *others, given = map(_part, [turn] * len(ids), ids, [*rest, (first, last)])
        kept += others
        moved.append(given if given.speaker == speaker else _given(given, speaker))
    joined: list[TurnRevised] = []
    for turn in sorted(moved, key=lambda turn: turn.start):
        if joined and turn.start < end_of(before := joined[-1]):
            joined[-1] = _part(before, before.id, (before.start, max(map(end_of, (before, turn)))))
        else:
            joined.append(turn)
    final = {turn.id: turn for turn in kept + joined}
    gone = [TurnRetracted(at=0, id=each) for each in published if each not in final]
    return [*gone, *(turn for turn in final.values() if turn != published.get(turn.id))]


def _given(turn: TurnRevised, speaker: str) -> TurnRevised:
    return replace(turn, speaker=speaker, confidence=1.0)


def _part(turn: TurnRevised, id: str, span: tuple[float, float]) -> TurnRevised:
    if span == (turn.start, turn.end):
        return replace(turn, id=id)
    assert turn.start_utc is not None
    origin, (start, end) = turn.start_utc - turn.start, span
    return replace(
        turn, id=id, start=start, end=end, start_utc=origin + start, end_utc=origin + end
    )
