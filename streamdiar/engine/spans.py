"""Labelled spans of the timeline, and the changes that keep subscribers' copies of them right."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from operator import attrgetter

START, END = attrgetter("start"), attrgetter("end")


@dataclass(slots=True)
class Span:
    """In samples. The label is a speaker's number or a content class's."""

    start: int
    end: int
    label: int
    confidence: float = 1.0
    open: bool = False

    def shared(self, start: int, end: int) -> int:
        return max(0, min(self.end, end) - max(self.start, start))

    def as_published(self) -> tuple[int, int | None, int]:
        return self.start, None if self.open else self.end, self.label


def within(spans: list[Span], start: int, end: int) -> Iterator[Span]:
    """Those that touch a range, from a list in order of time."""
    for index in range(bisect_right(spans, start, key=END), len(spans)):
        if spans[index].start >= end:
            return
        yield spans[index]


def joined(spans: Iterable[Span], bridge: int, breaks: Sequence[int] = ()) -> list[Span]:
    """Join spans with one label across holes of up to `bridge`, but never across a break."""
    result: list[Span] = []
    latest: dict[int, Span] = {}
    for span in sorted(spans, key=START):
        last = latest.get(span.label)
        if (
            last is None
            or span.start - last.end > bridge
            or bisect_left(breaks, last.end) < bisect_right(breaks, span.start)
        ):
            latest[span.label] = Span(span.start, span.end, span.label, span.confidence, span.open)
            result.append(latest[span.label])
        elif span.end >= last.end:
            share = (span.end - last.end) / (span.end - last.start)
            last.confidence += share * (span.confidence - last.confidence)
            last.end, last.open = span.end, span.open
    return result


@dataclass
class Change:
    """`before` is None for a new span, and `after` for one that is withdrawn."""

    number: int
    before: Span | None
    after: Span | None


@dataclass
class Timeline:
    """Remembers what was published for as long as it may change."""

    settled: list[Span] = field(default_factory=list)
    published: dict[int, Span] = field(default_factory=dict)
    breaks: list[int] = field(default_factory=list)  # where the audio broke off
    issued: int = 0

    def update(
        self, final: list[Span], revisable: list[Span], frontier: int, bridge: int
    ) -> list[Change]:
        """Take the spans that have become final, and those from `frontier` on."""
        if final:
            self.settled = joined(self.settled + final, bridge, self.breaks)
        changes = self._publish(joined(self.settled + revisable, bridge, self.breaks))
        del self.breaks[: bisect_left(self.breaks, frontier - bridge)]
        if any(span.end + bridge < frontier for span in self.settled):
            self.settled = [span for span in self.settled if span.end + bridge >= frontier]
            self.published = {
                n: span for n, span in self.published.items() if span.end + bridge >= frontier
            }
        return changes

    def _publish(self, wanted: list[Span]) -> list[Change]:
        numbers = {span.as_published(): number for number, span in self.published.items()}
        stale, self.published, differing = self.published, {}, []
        for span in wanted:
            if (number := numbers.get(span.as_published())) is None:
                differing.append(span)
            else:
                self.published[number] = span
                del stale[number]
        changes = []
        # A span keeps the id of one with its label if it can, and otherwise of any that it covers.
        for same_label in (True, False):
            unmatched = []
            for span in differing:
                shares = {
                    number: old.shared(span.start, span.end)
                    for number, old in stale.items()
                    if old.label == span.label or not same_label
                }
                if any(shares.values()):
                    number = max(shares, key=shares.__getitem__)
                    changes.append(Change(number, stale.pop(number), span))
                else:
                    unmatched.append(span)
            differing = unmatched
        for span in differing:
            self.issued += 1
            changes.append(Change(self.issued, None, span))
        self.published.update((each.number, each.after) for each in changes if each.after)
        return [Change(number, stale[number], None) for number in sorted(stale)] + changes

    def seal(self) -> None:
        """Leave what was published as it is, and join nothing to it."""
        self.settled, self.published = [], {}

    def relabel(self, label: int, new_label: int) -> None:
        for span in [*self.settled, *self.published.values()]:
            if span.label == label:
                span.label = new_label
