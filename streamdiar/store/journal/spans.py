"""Finding one stream's spans."""

import json
import sqlite3
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from streamdiar import events
from streamdiar.store.journal.records import Standing
from streamdiar.store.journal.schema import (
    FOREVER_MS,
    HOUR_MS,
    IS_LONG,
    LONG_MS,
    Track,
    milliseconds,
)

LONG_SPANS = "spans INDEXED BY long_spans"
OF_TRACK = "spans.stream = :stream AND spans.track = :track"
_MERGES = f"LEFT JOIN speakers ON spans.track = {Track.TURN} AND speakers.id = spans.label"
# An open span lasts to the stream's position; an alarm while it is watched, even if no audio comes.
UNTIL = f"""CASE WHEN until_ms < {FOREVER_MS} THEN until_ms ELSE max(
    from_ms + max(0, CAST(round((:at - start) * 1000) AS INTEGER)),
    iif(spans.track = {Track.ALARM} AND label != 'dead_air', :noted, 0)) END"""


class Span(NamedTuple):
    """A row of the view, with merges applied. An open one has no `end`, and lasts until now."""

    from_ms: int
    until_ms: int
    track: int
    id: str
    label: str
    start: float
    end: float | None
    score: float
    first_start: float | None
    offset: float

    def within(self, from_ms: int, until_ms: int) -> int:
        return max(0, min(self.until_ms, until_ms) - max(self.from_ms, from_ms))


class Spans:
    def __init__(self, database: sqlite3.Connection, standing: Standing) -> None:
        self._database = database
        self.standing = standing
        self.common_fields: dict[str, Any] = {
            name: getattr(standing, name) for name in ("at", "stream", "run", "seq")
        }

    def overlapping(self, track: Track, from_ms: int, until_ms: int) -> list[Span]:
        """In order of start. An open span is taken to reach into any later period."""
        where = f"""{OF_TRACK} AND from_ms >= :first - {LONG_MS} AND from_ms < :last
            AND until_ms > :first AND NOT {IS_LONG}"""
        short = self._select("spans", where, track=track, first=from_ms, last=until_ms)
        return sorted(short + self._long(track, from_ms, until_ms))

    def extent(self) -> tuple[int, int]:
        """The period that holds everything of the stream that is kept."""
        now = milliseconds(self.standing.origin_utc + self.standing.at)
        times = [now]
        for track in Track:
            query = f"""SELECT (SELECT min(from_ms) FROM spans WHERE {OF_TRACK}),
                (SELECT max(from_ms) FROM spans WHERE {OF_TRACK})"""
            first, last = self.run(query, track=track).fetchone()
            if first is not None:
                times += [first, *(s.until_ms for s in self.overlapping(track, last, FOREVER_MS))]
        return max(min(times), milliseconds(self.standing.kept_since_utc)), max(times)

    def open(self) -> list[Span]:
        return [span for track in Track for span in self._long(track, FOREVER_MS - 1, FOREVER_MS)]

    def with_id(self, id: str) -> list[Span]:
        return self._select("spans", "spans.id = :id", id=id)

    def spoken_by(
        self, labels: Sequence[str], from_ms: int = 0, until_ms: int = FOREVER_MS, hours: int = -1
    ) -> list[Span]:
        """The turns published with these speakers; or only those of each one's busiest `hours`."""
        busiest = f"""(SELECT hour FROM hours INDEXED BY speakers_hours
            WHERE label = :label AND track = {Track.TURN}
            AND hour BETWEEN :first / {HOUR_MS} AND :last / {HOUR_MS} ORDER BY ms DESC LIMIT :hours
            ) CROSS JOIN spans"""
        in_hour = f"from_ms >= hour * {HOUR_MS} AND from_ms < (hour + 1) * {HOUR_MS}"
        found = {
            span
            for label in labels
            for tables, condition in ((busiest, in_hour), (LONG_SPANS, IS_LONG))
            for span in self._select(
                tables,
                f"{OF_TRACK} AND label = :label AND {condition}",
                track=Track.TURN,
                label=label,
                first=from_ms - LONG_MS,
                last=until_ms,
                hours=hours,
            )
        }
        return sorted(span for span in found if span.from_ms < until_ms and span.until_ms > from_ms)

    def airings_of(
        self, clips: Sequence[str], from_ms: int = 0, until_ms: int = FOREVER_MS
    ) -> list[Span]:
        """Those that begin in the period."""
        where = f"""{OF_TRACK} AND from_ms >= :first AND from_ms < :last
            AND label IN (SELECT value FROM json_each(:clips))"""
        period = {"track": Track.AIRING, "first": from_ms, "last": until_ms}
        return self._select("spans", where, clips=json.dumps(clips), **period)

    def airings_told(self, since: float, from_ms: int) -> list[Span]:
        """Those whose latest event came at or after the position `since`."""
        where = f"{OF_TRACK} AND from_ms >= :first AND spans.at >= :since"
        return self._select("spans", where, track=Track.AIRING, first=from_ms, since=since)

    def as_events(self, spans: Iterable[Span]) -> list[events.TimedEvent]:
        return [self._event(span) for span in spans]

    def _event(self, span: Span) -> events.TimedEvent:
        label: Any = span.label
        fields: dict[str, Any] = {
            **self.common_fields,
            "start": span.start,
            "end": span.end,
            "start_utc": span.from_ms / 1000,
            "end_utc": None if span.end is None else span.until_ms / 1000,
        }
        match span.track:
            case Track.TURN:
                return events.TurnRevised(
                    id=span.id, speaker=label, confidence=span.score, **fields
                )
            case Track.CONTENT:
                return events.Content(id=span.id, kind=label, **fields)
            case Track.AIRING:
                fields.update(first_start=span.first_start, offset=span.offset, matched=span.score)
                return events.Repeat(id=span.id, clip=label, **fields)
            case Track.GAP:
                return events.Gap(reason=label, **fields)
        alarm = events.AlarmRaised if span.end is None else events.AlarmCleared
        return alarm(kind=label, **fields)

    def _long(self, track: Track, from_ms: int, until_ms: int) -> list[Span]:
        where = f"{OF_TRACK} AND until_ms > :first AND from_ms < :last AND {IS_LONG}"
        return self._select(LONG_SPANS, where, track=track, first=from_ms, last=until_ms)

    def _select(self, tables: str, where: str, **parameters: object) -> list[Span]:
        query = f"""SELECT from_ms, {UNTIL}, spans.track, spans.id, ifnull(current, label), start,
            "end", score, first_start, "offset" FROM {tables} {_MERGES} WHERE {where}"""
        return [*map(Span._make, self.run(query, **parameters))]

    def run(self, query: str, **parameters: object) -> sqlite3.Cursor:
        standing = self.standing
        noted = milliseconds(standing.noted_utc)
        parameters.update(stream=standing.stream, at=standing.at, noted=noted)
        return self._database.execute(query, parameters)
