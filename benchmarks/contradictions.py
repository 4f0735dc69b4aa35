"""Reads one stream's events as a strict subscriber would, and notes what cannot be true."""

import itertools
from collections.abc import Iterable

from streamdiar import events as kinds
from streamdiar.events import Event

ROUNDING_SECONDS = 0.002


class Audit:
    def __init__(self, events: Iterable[Event]) -> None:
        self.reused: list[str] = []
        self.contradictions: list[str] = []
        self.spans: dict[str, kinds.TimedEvent] = {}
        self.gone: set[str] = set()  # retracted turns, and speakers that were merged away
        self._alarms: set[str] = set()
        self._gaps: list[kinds.Gap] = []
        self._at = self._final_before = 0.0
        for event in events:
            self._read(event)
        self._close()

    def _expect(self, holds: object, otherwise: str, *events: Event) -> None:
        if not holds:
            self.contradictions.append(f"{otherwise}: {' and '.join(map(str, events))}")

    def _read(self, event: Event) -> None:
        self._expect(event.at >= self._at - ROUNDING_SECONDS, f"earlier than {self._at}", event)
        self._at = event.at
        if self.gone & {getattr(event, key, None) for key in ("id", "speaker", "into")}:
            self.reused.append(f"names an id that is gone: {event}")
        match event:
            case kinds.Heartbeat():
                self._expect(event.final_before >= self._final_before, "less is final", event)
                self._final_before = event.final_before
            case kinds.SpeakerMerged():
                self.gone.add(event.speaker)
            case kinds.TurnRetracted():
                turn = self.spans.pop(event.id, None)
                self._expect(turn and not self._final(turn), "unknown or final", event)
                self.gone.add(event.id)
            case kinds.AlarmRaised() | kinds.AlarmCleared():
                raised = isinstance(event, kinds.AlarmRaised)
                self._expect(raised != (event.kind in self._alarms), "out of turn", event)
                self._alarms ^= {event.kind}
            case kinds.Gap():
                self._gaps.append(event)
            case kinds.TurnEvent() | kinds.Content() | kinds.Repeat():
                self._read_span(event)

    def _read_span(self, event: kinds.TimedEvent) -> None:
        before, self.spans[event.id] = self.spans.get(event.id), event
        self._expect(event.end is None or event.end >= event.start, "runs backwards", event)
        if before is None:
            late = (
                isinstance(event, kinds.TurnEvent)
                and event.start < self._final_before - ROUNDING_SECONDS
            )
            self._expect(not late, f"begins in what was final at {self._final_before}", event)
        elif isinstance(event, kinds.TurnStarted) or before.type[:4] != event.type[:4]:
            self.reused.append(f"{before} and {event}")
        elif not isinstance(event, kinds.Repeat):
            self._expect(not self._final(before), "changed when final", before, event)

    def _final(self, span: kinds.TimedEvent) -> bool:
        return span.end is not None and span.end < self._final_before - ROUNDING_SECONDS

    def _close(self) -> None:
        for span in self.spans.values():
            self._expect(span.end is not None, "left open", span)
        closed = [span for span in self.spans.values() if span.end not in (None, span.start)]
        turns = [span for span in closed if isinstance(span, kinds.TurnEvent)]
        apart = [[span for span in closed if isinstance(span, kinds.Content)]]
        for speaker in {turn.speaker for turn in turns}:
            apart.append([turn for turn in turns if turn.speaker == speaker])
        for spans in apart:
            for first, second in itertools.pairwise(sorted(spans + self._gaps, key=_extent)):
                self._expect(first.end <= second.start + ROUNDING_SECONDS, "overlap", first, second)


def _extent(span: kinds.TimedEvent) -> tuple[float, float]:
    return span.start, span.end
