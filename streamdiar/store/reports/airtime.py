"""One stream's part of a report."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import get_args

from streamdiar.events import ContentKind
from streamdiar.store.journal import Reader, Standing
from streamdiar.store.journal.schema import Track, milliseconds
from streamdiar.store.journal.spans import Span, Total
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
        self._reader, self._standing, self._spans = reader, standing, reader.spans(standing)
        self._question, self._clips, self._stream = question, clips, standing.stream
        kept_since = milliseconds(standing.kept_since_utc)
        self._cut_short = period[0] < kept_since
        self._period = min(max(period[0], kept_since), period[1]), period[1]
        identities = reader.identities(standing.stream).items()
        # A key that nobody has is that of someone who was forgotten.
        self.named = {speaker: people[key] for speaker, key in identities if key in people}

    @cached_property
    def talk(self) -> dict[str, Total]:
        return self._spans.totals(Track.TURN, *self._period)

    @cached_property
    def _content(self) -> dict[str, Total]:
        return self._spans.totals(Track.CONTENT, *self._period)

    def coverage(self) -> Row:
        talk = _sum(self.talk.values())
        named = _sum(self.talk[speaker] for speaker in self.named.keys() & self.talk.keys())
        return {
            "stream": self._stream,
            "run": self._standing.run,
            "seq": self._standing.seq,
            "removed_before_utc": self._standing.kept_since_utc if self._cut_short else None,
            # Every instant that was analysed has one kind of content.
            "analysed_seconds": _sum(self._content.values()).ms / 1000,
            "talk_seconds": talk.ms / 1000,
            "unnamed_seconds": (talk.ms - named.ms) / 1000,
        }

    def rows(self) -> Iterator[Row]:
        question, stream = self._question, self._stream
        match question.kind:
            case "talk":
                yield from self._talk_rows()
            case "content":
                for kind in get_args(ContentKind):
                    if question.wants(kind):
                        seconds = self._content.get(kind, Total(0, 0)).ms / 1000
                        yield {"stream": stream, "kind": kind, "seconds": seconds}
            case "airings":
                keys = [key for key in self._clips if question.wants(key)]
                for clip, _, *figures in self._spans.airings(*self._period, FULL_AIRING, keys):
                    yield airings_row(clip, self._clips[clip], *figures)
            case "repeats":
                found = self._spans.airings(
                    *self._period,
                    FULL_AIRING,
                    question.only or None,
                    [*self._clips],
                    question.limit,
                )
                for clip, longest, count, _, _, ms in found:
                    aired = {"airings": count, "seconds": ms / 1000, "longest": longest}
                    yield {"stream": stream, "clip": clip, **aired}
            case "outages":
                for kind, span in self._outages():
                    seconds = span.within(*self._period) / 1000
                    yield {"stream": stream, "kind": kind, "count": 1, "seconds": seconds}

    def count(self, rows: Sequence[Row]) -> int:
        """How many details there are, without fetching them."""
        match self._question.kind:
            case "talk":
                return _sum(self.talk[speaker] for speaker in self._chosen_speakers()).spans
            case "content":
                return _sum(self._content.values()).spans
            case "airings":
                return sum(row["airings"] for row in self.rows())
        return sum(row.get("airings", 0) for row in rows if row["stream"] == self._stream)

    def details(self, rows: Sequence[Row]) -> Iterator[Row]:
        match self._question.kind:
            case "talk":
                for span in self._turns():
                    person = self.named.get(span.label)
                    tags = [*person.tags] if person else []
                    yield self._detail(span, speaker=span.label, **_who(person), tags=tags)
            case "content":
                for span in self._spans.overlapping(Track.CONTENT, *self._period):
                    if span.within(*self._period) and self._question.wants(span.label):
                        yield self._detail(span, kind=span.label)
            case "airings" | "repeats":
                for span in self._spans.airings_of([row["clip"] for row in rows], *self._period):
                    status = "full" if span.score >= FULL_AIRING else "partial"
                    about = {"matched": span.score, "offset": span.offset}
                    status = "on_air" if span.end is None else status
                    yield self._detail(span, clip=span.label, status=status, **about)
            case "outages":
                yield from (self._detail(span, kind=kind) for kind, span in self._outages())

    def introduce(self, speaker: str) -> Row:
        turns = self._spans.spoken_by(self._reader.family(speaker), *self._period, hours=2)
        turns = turns or self._spans.spoken_by(self._reader.family(speaker), *self._period)
        best = max(turns, key=lambda span: span.until_ms - span.from_ms)
        sample = {"id": best.id, "start_utc": best.from_ms / 1000, "end_utc": best.until_ms / 1000}
        figures = _talk(self.talk[speaker])
        return {"speaker": speaker, "stream": self._stream, **figures, "sample": sample}

    def _keys(self, speaker: str) -> Sequence[str | None]:
        """The rows that a speaker counts towards. None is for the unnamed, "" for the untagged."""
        person = self.named.get(speaker)
        if self._question.by == "speaker":
            return [speaker]
        if person is None:
            return [None]
        return [person.key] if self._question.by == "person" else [*{*person.tags}] or [""]

    def _chosen_speakers(self) -> Iterable[str]:
        if not (only := set(self._question.only)):
            return self.talk
        return [speaker for speaker in self.talk if not only.isdisjoint(self._keys(speaker))]

    def _talk_rows(self) -> Iterator[Row]:
        by = self._question.by
        if by == "speaker":
            for speaker in self._chosen_speakers():
                who, figures = _who(self.named.get(speaker)), _talk(self.talk[speaker])
                yield {"stream": self._stream, "speaker": speaker, **who, **figures}
            return
        for speaker in sorted(self.named.keys() & self.talk.keys()):
            for key in self._keys(speaker):
                if self._question.wants(key):
                    about = _who(self.named[speaker]) if by == "person" else {"tag": key}
                    yield {**about, **_talk(self.talk[speaker])}
        unnamed = _sum(total for speaker, total in self.talk.items() if speaker not in self.named)
        if unnamed.spans and not self._question.only:
            yield {**(_who(None) if by == "person" else {"tag": None}), **_talk(unnamed)}

    def _turns(self) -> list[Span]:
        if self._question.only:
            labels = [id for each in self._chosen_speakers() for id in self._reader.family(each)]
            spans = self._spans.spoken_by(labels, *self._period)
        else:
            spans = self._spans.overlapping(Track.TURN, *self._period)
        return [span for span in spans if span.within(*self._period)]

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


def _sum(totals: Iterable[Total]) -> Total:
    return Total(*map(sum, zip((0, 0), *totals, strict=True)))


def _who(person: Person | None) -> Row:
    return {"person": person.key, "name": person.name} if person else {"person": None, "name": ""}


def _talk(total: Total) -> Row:
    return {"seconds": total.ms / 1000, "turns": total.spans}


def airings_row(
    clip: str, kind: str, count: int = 0, full: int = 0, on_air: int = 0, ms: int = 0
) -> Row:
    counts = {"airings": count, "full": full, "partial": count - full - on_air, "on_air": on_air}
    return {"clip": clip, "kind": kind, **counts, "seconds": ms / 1000}
