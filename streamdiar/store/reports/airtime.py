"""One stream's part of a report."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import get_args

from streamdiar.events import ContentKind
from streamdiar.store.database import Nonsense
from streamdiar.store.journal import Reader, Standing
from streamdiar.store.journal.schema import Track, milliseconds
from streamdiar.store.journal.spans import Span
from streamdiar.store.journal.sums import Aired, Sums, Total
from streamdiar.store.people import Person
from streamdiar.store.reports import Row
from streamdiar.store.reports.questions import Question

FULL_AIRING = 0.95  # of the clip; edges are found to a fraction of a second


class Airtime:
    def __init__(
        self,
        reader: Reader,
        standing: Standing,
        period: tuple[int, int],
        question: Question,
        people: Mapping[str, Person],
        clips: Mapping[str, str],
    ) -> None:
        self._reader, self._standing, self._stream = reader, standing, standing.stream
        self._question, self._people, self._clips = question, people, clips
        kept_since = milliseconds(standing.kept_since_utc)
        self._cut_short = period[0] < kept_since
        self._period = min(max(period[0], kept_since), period[1]), period[1]
        self._spans = reader.spans(standing)
        self._sums = Sums(self._spans, *self._period)

    def coverage(self) -> Row:
        return {
            "stream": self._stream,
            "run": self._standing.run,
            "seq": self._standing.seq,
            "removed_before_utc": self._standing.kept_since_utc if self._cut_short else None,
            # Every instant that was analysed has one kind of content.
            "analysed_seconds": self._sums.total(Track.CONTENT).ms / 1000,
            "talk_seconds": self._talk.ms / 1000,
            "unnamed_seconds": self._talk.less(self._named.values()).ms / 1000,
        }

    def rows(self) -> Iterator[Row]:
        question, stream = self._question, self._stream
        match question.kind:
            case "talk":
                yield from self._speaker_rows() if question.by == "speaker" else self._people_rows()
            case "content":
                content = self._sums.by_label(Track.CONTENT)
                for kind in filter(question.wants, get_args(ContentKind)):
                    seconds = content.get(kind, Total()).ms / 1000
                    yield {"stream": stream, "kind": kind, "seconds": seconds}
            case "airings":
                for aired in self._sums.by_clip(
                    FULL_AIRING, [*filter(question.wants, self._clips)]
                ):
                    yield airings_row(aired, self._clips[aired.clip])
            case "repeats":
                only = question.only or None
                for aired in self._sums.by_clip(FULL_AIRING, only, self._clips, question.most_rows):
                    figures = {"airings": aired.airings, "seconds": aired.ms / 1000}
                    yield {
                        "stream": stream,
                        "clip": aired.clip,
                        **figures,
                        "longest": aired.longest,
                    }
            case "outages":
                for kind, span in self._outages():
                    seconds = span.within(*self._period) / 1000
                    yield {"stream": stream, "kind": kind, "count": 1, "seconds": seconds}

    def count(self, rows: Sequence[Row]) -> int:
        """How many details there are at most, without fetching them."""
        match self._question.kind:
            case "talk" if not self._question.only:
                return self._talk.spans
            case "content":
                return self._sums.total(Track.CONTENT).spans
            case "repeats":
                return sum(row["airings"] for row in rows if row["stream"] == self._stream)
        return sum(row.get("turns") or row.get("airings") or 1 for row in self.rows())

    def details(self, rows: Sequence[Row]) -> Iterator[Row]:
        """Those behind the whole report's `rows`."""
        match self._question.kind:
            case "talk":
                turns = self._turns()
                people = self._known(self._reader.identities_of(span.label for span in turns))
                for span in turns:
                    person = people.get(span.label)
                    tags = [*person.tags] if person else []
                    yield self._detail(span, speaker=span.label, **_who(person), tags=tags)
            case "content":
                for span in self._spans.overlapping(Track.CONTENT, *self._period):
                    if span.within(*self._period) and self._question.wants(span.label):
                        yield self._detail(span, kind=span.label)
            case "airings" | "repeats":
                for span in self._spans.airings_of([row["clip"] for row in rows], *self._period):
                    status = "full" if span.score >= FULL_AIRING else "partial"
                    status = "on_air" if span.end is None else status
                    about = {"matched": span.score, "offset": span.offset}
                    yield self._detail(span, clip=span.label, status=status, **about)
            case "outages":
                yield from (self._detail(span, kind=kind) for kind, span in self._outages())

    def unnamed(self) -> Iterator[Row]:
        totals = self._sums.by_label(Track.TURN, None, self._people, self._question.most_rows)
        for speaker, total in totals.items():
            yield {"speaker": speaker, "stream": self._stream, **_figures(total)}

    def long_turn(self, speaker: str) -> Row:
        family = self._reader.family(speaker)
        turns = self._spans.spoken_by(family, *self._period, hours=2)
        turns = turns or self._spans.spoken_by(family, *self._period)
        if not turns:  # though the hours' sums have some
            raise Nonsense
        best = max(turns, key=lambda span: span.until_ms - span.from_ms)
        return {"id": best.id, "start_utc": best.from_ms / 1000, "end_utc": best.until_ms / 1000}

    @cached_property
    def _talk(self) -> Total:
        return self._sums.total(Track.TURN)

    @cached_property
    def _named(self) -> dict[str, Total]:
        """A key that nobody has is that of someone who was forgotten."""
        return {key: total for key, total in self._sums.by_person().items() if key in self._people}

    def _known(self, identities: Mapping[str, str]) -> dict[str, Person]:
        return {each: self._people[key] for each, key in identities.items() if key in self._people}

    def _headings(self, person: Person) -> list[str]:
        """The keys of the wanted rows that a person counts towards; "" is for the untagged."""
        keys = [person.key] if self._question.by == "person" else sorted({*person.tags}) or [""]
        return [*filter(self._question.wants, keys)]

    def _people_rows(self) -> Iterator[Row]:
        by_person = self._question.by == "person"
        for key, total in self._named.items():
            person = self._people[key]
            for heading in self._headings(person):
                yield {**(_who(person) if by_person else {"tag": heading}), **_figures(total)}
        unnamed = self._talk.less(self._named.values())
        if unnamed.spans and not self._question.only:
            yield {**(_who(None) if by_person else {"tag": None}), **_figures(unnamed)}

    def _speaker_rows(self) -> Iterator[Row]:
        """A year has speakers beyond counting, so the least of them share a row."""
        only, stream = self._question.only, self._stream
        limit = len(only) or self._question.most_rows
        totals = self._sums.by_label(Track.TURN, only or None, limit=limit)
        people = self._known(self._reader.identities_of(totals))
        for speaker, total in totals.items():
            who = _who(people.get(speaker))
            yield {"stream": stream, "speaker": speaker, **who, **_figures(total)}
        if not only and (others := self._talk.less(totals.values())).spans:
            yield {"stream": stream, "speaker": None, "person": "", "name": "", **_figures(others)}

    def _turns(self) -> list[Span]:
        if not (only := self._question.only):
            spans = self._spans.overlapping(Track.TURN, *self._period)
        else:
            if self._question.by == "speaker":
                speakers = [each for each in {*only} if self._reader.current_id(each) == each]
            else:
                people = self._known(self._reader.identities(self._stream))
                speakers = [each for each, person in people.items() if self._headings(person)]
            labels = [id for speaker in speakers for id in self._reader.family(speaker)]
            spans = self._spans.spoken_by(labels, *self._period)
        return [span for span in map(self._undoubled, spans) if span.within(*self._period)]

    def _undoubled(self, turn: Span) -> Span:
        if (covered := self._sums.covered_until.get(turn.id)) is None:
            return turn
        return turn._replace(from_ms=covered, start=turn.start + (covered - turn.from_ms) / 1000)

    def _outages(self) -> Iterator[tuple[str, Span]]:
        for track, prefix in ((Track.ALARM, ""), (Track.GAP, "gap:")):
            for span in self._spans.overlapping(track, *self._period):
                if span.within(*self._period) and self._question.wants(prefix + span.label):
                    yield prefix + span.label, span

    def _detail(self, span: Span, **about: object) -> Row:
        """An airing belongs whole to the period that it begins in. The rest is cut to fit."""
        from_ms, until_ms = span.from_ms, span.until_ms
        if span.track != Track.AIRING:
            from_ms, until_ms = max(from_ms, self._period[0]), min(until_ms, self._period[1])
        return {
            "stream": self._stream,
            "start_utc": from_ms / 1000,
            "end_utc": until_ms / 1000,
            "seconds": (until_ms - from_ms) / 1000,
            **about,
            "position": round(span.start + (from_ms - span.from_ms) / 1000, 3),
            "id": span.id,
        }


def airings_row(aired: Aired, kind: str) -> Row:
    partial = aired.airings - aired.full - aired.on_air
    counts = {"full": aired.full, "partial": partial, "on_air": aired.on_air}
    about = {"clip": aired.clip, "kind": kind}
    return {**about, "airings": aired.airings, **counts, "seconds": aired.ms / 1000}


def _who(person: Person | None) -> Row:
    return {"person": person.key, "name": person.name} if person else {"person": None, "name": ""}


def _figures(total: Total) -> Row:
    return {"seconds": total.ms / 1000, "turns": total.spans}
