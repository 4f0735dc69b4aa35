"""Who spoke when, once revisions and merges are applied."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from streamdiar.events import Event, Snapshot, SpeakerMerged, TurnEvent, TurnRetracted
from streamdiar.names import safe_name


@dataclass(frozen=True, order=True)
class Turn:
    start: float
    end: float
    speaker: str


class TurnView:
    """The turns of one stream, as its events so far describe them."""

    def __init__(self) -> None:
        self._turns: dict[str, TurnEvent] = {}
        self.now = 0.0

    def apply(self, event: Event) -> None:
        if isinstance(event, Snapshot):
            self._turns = {part.id: part for part in event.parts() if isinstance(part, TurnEvent)}
        elif isinstance(event, TurnEvent):
            self._turns[event.id] = event
        elif isinstance(event, TurnRetracted):
            self._turns.pop(event.id, None)
        elif isinstance(event, SpeakerMerged):
            for turn in self._turns.values():
                if turn.speaker == event.speaker:
                    self._turns[turn.id] = replace(turn, speaker=event.into)
        self.now = event.at

    def speaking(self) -> set[str]:
        """The speakers whose turns are open."""
        return {turn.speaker for turn in self._turns.values() if turn.end is None}

    def turn_events(self) -> list[TurnEvent]:
        """Each turn as its last event gave it, with merges applied."""
        return list(self._turns.values())

    def turns(self) -> list[Turn]:
        """In order of start. An open turn ends now, and one speaker's turns that touch are one."""
        pieces = (
            Turn(turn.start, self.now if turn.end is None else turn.end, turn.speaker)
            for turn in self._turns.values()
        )
        joined: list[Turn] = []
        latest: dict[str, int] = {}
        for piece in sorted(piece for piece in pieces if piece.end > piece.start):
            index = latest.get(piece.speaker)
            if index is not None and piece.start <= joined[index].end:
                joined[index] = replace(joined[index], end=max(piece.end, joined[index].end))
            else:
                latest[piece.speaker] = len(joined)
                joined.append(piece)
        return joined

    def forget_before(self, seconds: float) -> None:
        """Drop the turns that ended earlier, so that a view of an endless stream stays small."""
        self._turns = {
            name: turn
            for name, turn in self._turns.items()
            if turn.end is None or turn.end >= seconds
        }


def format_rttm(recording: str, turns: Iterable[Turn]) -> str:
    return "".join(
        f"SPEAKER {safe_name(recording)} 1 {turn.start:.3f} {turn.end - turn.start:.3f} "
        f"<NA> <NA> {turn.speaker} <NA> <NA>\n"
        for turn in sorted(turns)
    )
