"""Reading the journal, from any thread or process, whether or not a daemon is writing it."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from streamdiar import events
from streamdiar.store.database import StoreError, explained, reading
from streamdiar.store.journal import checks
from streamdiar.store.journal.records import Correction, Cursor, Resumption, Speaker, Standing
from streamdiar.store.journal.schema import FILE_NAME, SCHEMA, Track, milliseconds
from streamdiar.store.journal.spans import Spans
from streamdiar.store.lock import holder

SNAPSHOT_IDENTITIES = 1000  # of those who may speak next; months leave far more behind
# How long before a saved engine's position an airing may have begun that it has not been told of.
_AIRINGS_REACH_SECONDS = 14 * 86_400


class Reader:
    """The journal at one moment. The view comes as events, with merges applied and UTC times."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._execute = database.execute

    def streams(self, only: str | None = None) -> dict[str, Standing]:
        query = "SELECT streams.*, kept_since_ms / 1000.0 FROM streams, horizon"
        rows = self._execute(*([query] if only is None else [f"{query} WHERE stream = ?", [only]]))
        return {row[0]: checks.standing(row) for row in rows}

    def spans(self, standing: Standing) -> Spans:
        return Spans(self._database, standing)

    def last_number(self) -> int:
        """How many events were ever stored."""
        return self._value("SELECT seq FROM sqlite_sequence WHERE name = 'events'") or 0

    def stored_after(self, number: int, limit: int) -> list[tuple[int, bytes]]:
        """Every stream's events in the order of storing, each with its number."""
        query = "SELECT number, body FROM events WHERE number > ? ORDER BY number LIMIT ?"
        return self._execute(query, (number, limit)).fetchall()

    def replay(self, stream: str, run: str, after: int, limit: int = 5000) -> list[bytes] | None:
        """The packed events of this run that follow a cursor. None if they cannot be had."""
        query = """SELECT seq, body FROM events WHERE stream = ? AND run = ? AND seq > ?
            ORDER BY seq LIMIT ?"""
        if rows := self._execute(query, (stream, run, after, limit)).fetchall():
            bodies = [body for _, body in rows]
            return checks.packed_events(bodies) if rows[0][0] == after + 1 else None
        standing = self.streams(stream).get(stream)
        return [] if standing and (standing.run, standing.seq) == (run, after) else None

    def run_starts(self, stream: str) -> list[Cursor]:
        """For each run of which events are kept, oldest first, the cursor before the first."""
        query = """SELECT number, run, seq - 1 FROM events WHERE stream = ? AND run > ?
            ORDER BY run, seq LIMIT 1"""
        starts, run = [], ""
        while row := self._execute(query, (stream, run)).fetchone():
            starts.append(row)
            run = row[1]
        return [Cursor(run, seq) for _, run, seq in sorted(starts)]

    def snapshot(self, stream: str, seconds: float = 600) -> list[events.Event]:
        """Whatever is open or reaches into the last `seconds`, and who the speakers are."""
        if not (standing := self.streams(stream).get(stream)):
            return []
        since, _ = self._utc_range(stream, standing.at - seconds, standing.at)
        spans = self.timeline(stream, since, float("inf"))
        return self.with_identities(standing, spans, SNAPSHOT_IDENTITIES)

    def timeline(
        self, stream: str, start_utc: float, end_utc: float, tracks: Iterable[Track] = Track
    ) -> list[events.TimedEvent]:
        period = milliseconds(start_utc), milliseconds(end_utc)
        return [
            event
            for spans in self._spans_of(stream)
            for track in tracks
            for event in spans.as_events(spans.overlapping(track, *period))
        ]

    def open(self, stream: str) -> list[events.TimedEvent]:
        return [
            event for spans in self._spans_of(stream) for event in spans.as_events(spans.open())
        ]

    def span(self, id: str) -> events.TimedEvent | None:
        """The turn, stretch of content or airing that has this id."""
        stream = self._value("SELECT stream FROM spans WHERE id = ?", id)
        found = (spans.as_events(spans.with_id(id))[0] for spans in self._spans_of(stream))
        return next(found, None)

    def turn(self, id: str) -> events.TurnRevised | None:
        return next(iter(_turns([self.span(id)])), None)

    def turns_between(self, stream: str, start: float, end: float) -> list[events.TurnRevised]:
        """The turns that overlap this stretch of the timeline, in order."""
        near = _turns(self.timeline(stream, *self._utc_range(stream, start, end), [Track.TURN]))
        found = [t for t in near if t.start < end and (t.end is None or t.end > start)]
        return sorted(found, key=lambda turn: turn.start)

    def turns_of(self, speaker: str) -> list[events.TurnRevised]:
        """Its own, and those of the ids merged into it: what a merged-away id brought along."""
        return [
            turn
            for spans in self._spans_of(self._stream_of(speaker))
            for turn in _turns(spans.as_events(spans.spoken_by(self.family(speaker))))
        ]

    def airings_of(self, clip: str) -> list[events.Repeat]:
        return [
            event
            for spans in map(self.spans, self.streams().values())
            for event in spans.as_events(spans.airings_of([clip]))
            if isinstance(event, events.Repeat)
        ]

    def speaker(self, id: str) -> Speaker | None:
        if (stream := self._stream_of(id)) is None:
            return None
        current = self.current_id(id)
        into = self._value("SELECT merged_into FROM speakers WHERE id = ?", id)
        person = self._value("SELECT person FROM speakers WHERE id = ?", current)
        return Speaker(id, stream, into, current, person)

    def current_id(self, speaker: str) -> str:
        return self._value("SELECT current FROM speakers WHERE id = ?", speaker) or speaker

    def merged_into(self, speaker: str) -> list[str]:
        """The ids that were merged directly into this one, oldest merge first."""
        query = "SELECT id FROM speakers WHERE current = ? AND merged_into = ? ORDER BY number"
        return [id for (id,) in self._execute(query, (self.current_id(speaker), speaker))]

    def family(self, speaker: str) -> list[str]:
        """The id itself, and every id that has come into it through merges."""
        query = "SELECT id, merged_into FROM speakers WHERE current = ?"
        merged = defaultdict(list)
        for id, into in self._execute(query, (self.current_id(speaker),)):
            merged[into].append(id)
        family = [speaker]
        for member in family:
            family += merged[member]
        return family

    def identities(self, stream: str | None = None) -> dict[str, str]:
        """The person's key for each speaker that has one."""
        query = """SELECT id, person FROM speakers INDEXED BY speakers_named
            WHERE stream = ? AND person IS NOT NULL"""
        names = [stream] if stream else self.streams()
        return dict(row for name in names for row in self._execute(query, (name,)))

    def identities_of(self, speakers: Iterable[str]) -> dict[str, str]:
        query = """SELECT id, person FROM speakers
            WHERE person NOT NULL AND id IN (SELECT value FROM json_each(?))"""
        return dict(self._execute(query, (json.dumps([*{*speakers}]),)))

    def with_identities(
        self, standing: Standing, spans: list[events.TimedEvent], lately_heard: int = 0
    ) -> list[events.Event]:
        """The spans, after the identities of their speakers and of the named ones heard last."""
        query = """SELECT id FROM speakers WHERE stream = ? AND person IS NOT NULL
            ORDER BY heard_at DESC LIMIT ?"""
        speakers = [id for (id,) in self._execute(query, (standing.stream, lately_heard))]
        speakers += (turn.speaker for turn in _turns(spans))
        common = self.spans(standing).common_fields
        names = [
            events.SpeakerIdentified(speaker=speaker, person=person, **common)
            for speaker, person in self.identities_of(speakers).items()
        ]
        return [*names, *spans]

    def corrections(self, stream: str | None = None, since: float = 0.0) -> list[Correction]:
        return [correction for _, correction in self._corrections(stream, since)]

    def utc_of(self, stream: str, seconds: float) -> float:
        """When a position on the stream's timeline was on air."""
        return seconds + self._origins(stream, seconds, seconds)[0]

    def resumption(self, stream: str, since: float) -> Resumption | None:
        if not (standing := self.streams(stream).get(stream)):
            return None
        changes: list[tuple[int, events.Event | Correction]] = []
        query = """SELECT id, merged_into, person, at, number FROM speakers
            WHERE stream = ? AND at >= ?"""
        for speaker, into, person, at, number in self._execute(query, (stream, since)):
            change: events.Event = (
                events.SpeakerMerged(at=at, stream=stream, speaker=speaker, into=into)
                if into
                else events.SpeakerIdentified(at=at, stream=stream, speaker=speaker, person=person)
            )
            changes.append((number, change))
        for number, correction in self._corrections(stream, since):
            changes.append((number, checks.followable(correction)))
        changes.sort(key=lambda change: change[0])
        spans = self.spans(standing)
        earliest = milliseconds(self.utc_of(stream, since) - _AIRINGS_REACH_SECONDS)
        airings = spans.as_events(spans.airings_told(since, earliest))
        return Resumption(standing, self.open(stream), [*airings, *(each for _, each in changes)])

    def _corrections(self, stream: str | None, since: float) -> list[tuple[int, Correction]]:
        query = """SELECT after_event, action, who, why, details, number, stream, at, utc
            FROM corrections WHERE stream = ifnull(?, stream) AND at >= ? ORDER BY number"""
        return [
            (after, Correction(action, who, why, checks.details(details), *rest))
            for after, action, who, why, details, *rest in self._execute(query, (stream, since))
        ]

    def _origins(self, stream: str, start: float, end: float) -> list[float]:
        """The origins that the timeline had from `start` to `end`; at least one."""
        query = """SELECT origin_utc FROM clocks WHERE stream = ?1 AND at <= ?3 AND at >= ifnull(
            (SELECT max(at) FROM clocks WHERE stream = ?1 AND at <= ?2), 0) ORDER BY at"""
        oldest = "SELECT origin_utc FROM clocks WHERE stream = ? ORDER BY at LIMIT 1"
        origins = [origin for (origin,) in self._execute(query, (stream, start, end))]
        return origins or [self._value(oldest, stream) or 0.0]

    def _utc_range(self, stream: str, start: float, end: float) -> tuple[float, float]:
        """A period that surely holds this stretch of the timeline, however the clock was set."""
        origins = self._origins(stream, start - 3600, end)
        return start + min(origins) - 1, end + max(origins) + 1

    def _spans_of(self, stream: str | None) -> list[Spans]:
        return [*map(self.spans, self.streams(stream).values())] if stream else []

    def _stream_of(self, speaker: str) -> str | None:
        query = f"""SELECT stream FROM speakers WHERE id = ?1 OR current = ?1
            UNION ALL SELECT stream FROM hours WHERE label = ?1 AND track = {Track.TURN} LIMIT 1"""
        every = map(self.spans, self.streams().values())
        in_long_turns = (spans.standing.stream for spans in every if spans.spoken_by([speaker]))
        return self._value(query, speaker) or next(in_long_turns, None)

    def _value(self, query: str, *parameters: object) -> Any:
        row = self._execute(query, parameters).fetchone()
        return row[0] if row else None


def _turns(found: Iterable[events.Event | None]) -> list[events.TurnRevised]:
    return [event for event in found if isinstance(event, events.TurnRevised)]


@contextmanager
def read_journal(state: Path, *, at_rest: bool = False) -> Iterator[Reader]:
    """One consistent moment. A folder that nobody holds, or is `at_rest`, is left as it is."""
    path = state / FILE_NAME
    # Left to itself, SQLite makes or rewrites the log's index even for a reader.
    options, stamp = "", None
    with explained(path):
        if (at_rest or holder(state) is None) and path.exists():
            if not Path(f"{path}-wal").exists():
                options, stamp = "immutable=1", path.stat().st_mtime_ns
            elif Path(f"{path}-shm").exists():
                options = "readonly_shm=1"
    with reading(path, SCHEMA, options) as database:
        yield Reader(database)
        if stamp is not None and stamp != path.stat().st_mtime_ns:
            raise StoreError(f"{path}: a daemon began to write it while it was read; try again")
