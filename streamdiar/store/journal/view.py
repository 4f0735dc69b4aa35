"""Applying entries to the journal's tables, inside the writer's transaction."""

import sqlite3
from dataclasses import replace

import msgpack

from streamdiar import events
from streamdiar.store.journal.backlog import Numbered
from streamdiar.store.journal.reader import Reader
from streamdiar.store.journal.records import Entry
from streamdiar.store.journal.schema import FOREVER_MS, IS_LONG, Track, milliseconds

_DRIFT_SECONDS = 0.25  # an origin that has moved further is noted anew
_RELABEL_HOURS = f"""UPDATE hours INDEXED BY speakers_hours
    SET current = ?1, person = (SELECT person FROM speakers WHERE id = ?1)
    WHERE track = {Track.TURN} AND label IN (SELECT id FROM speakers WHERE current = ?2)"""
_END_ALARM = f"""DELETE FROM spans INDEXED BY long_spans WHERE stream = ? AND label = ?
    AND track = {Track.ALARM} AND until_ms = {FOREVER_MS} AND {IS_LONG}"""


class ViewWriter:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._execute = database.execute
        self._reader = Reader(database)
        self.last_number = self._reader.last_number()

    def store(self, numbered: Numbered) -> None:
        entry, stream = numbered.entry, numbered.entry.stream
        steady_since = self._note_clock(entry)
        for event in entry.events:
            if numbered.cursor:
                self.last_number += 1
                body = msgpack.packb(events.to_wire(event))
                row = (stream, event.run, event.seq, milliseconds(numbered.noted_utc), body)
                self._execute(
                    "REPLACE INTO events VALUES (?, ?, ?, ?, ?, ?)", (self.last_number, *row)
                )
            if isinstance(event, events.TimedEvent):
                self._place(event, self._start_utc(event, entry, steady_since))
            else:
                self._apply(event)
        if correction := entry.correction:
            when = (stream, entry.at, numbered.noted_utc, self.last_number)
            what = (correction.action, correction.who, correction.why)
            self._execute(
                "INSERT INTO corrections VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
                (*when, *what, msgpack.packb(correction.details)),
            )
        if numbered.cursor:
            # An operator's correction does not show that the stream was being watched.
            self._execute(
                """INSERT INTO streams VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (stream) DO UPDATE
                SET run = excluded.run, seq = excluded.seq, at = excluded.at,
                    origin_utc = excluded.origin_utc, final_before = excluded.final_before,
                    noted_utc = iif(?, noted_utc, excluded.noted_utc)""",
                (
                    *(stream, *numbered.cursor, entry.at, entry.origin_utc, entry.final_before),
                    *(numbered.noted_utc, entry.correction is not None),
                ),
            )

    def withdraw(self, numbered: Numbered) -> None:
        """Remove what storing it again under other numbers would double."""
        stream = numbered.entry.stream
        for event in numbered.entry.events:
            place = (stream, event.run, event.seq)
            self._execute("DELETE FROM events WHERE (stream, run, seq) = (?, ?, ?)", place)
            self._execute("DELETE FROM spans WHERE id = ?", (_name_by_number(event),))
        if numbered.entry.correction:
            when = (stream, numbered.noted_utc)
            self._execute("DELETE FROM corrections WHERE (stream, utc) = (?, ?)", when)

    def begin_run(self, stream: str, run: str, at: float) -> None:
        """End what is open at `at`: the events that really ended it may be among the lost."""
        self._execute("UPDATE streams SET run = ?, seq = 0 WHERE stream = ?", (run, stream))
        for event in self._reader.open(stream):
            if not isinstance(event, events.AlarmRaised):
                self._place(replace(event, end=at), self._reader.utc_of(stream, event.start))

    def _note_clock(self, entry: Entry) -> float:
        """The position since which the stream's origin has stayed where it is."""
        query = "SELECT at, origin_utc FROM clocks WHERE stream = ? ORDER BY at DESC LIMIT 1"
        last = self._execute(query, (entry.stream,)).fetchone()
        if last and abs(last[1] - entry.origin_utc) <= _DRIFT_SECONDS:
            return float(last[0])
        before = self._reader.streams(entry.stream).get(entry.stream)
        at = before.at if before else 0.0
        self._execute("REPLACE INTO clocks VALUES (?, ?, ?)", (entry.stream, at, entry.origin_utc))
        return at

    def _start_utc(self, event: events.TimedEvent, entry: Entry, steady_since: float) -> float:
        if event.start < steady_since:
            return self._reader.utc_of(entry.stream, event.start)
        return entry.origin_utc + event.start if event.start_utc is None else event.start_utc

    def _place(self, event: events.TimedEvent, start_utc: float) -> None:
        name = getattr(event, "id", None) or _name_by_number(event)
        seconds = None if event.end is None else event.end - event.start
        extras: tuple[float | None, ...] = (None, None, None)
        match event:
            case events.TurnEvent():
                track, label, extras = Track.TURN, event.speaker, (event.confidence, None, None)
                heard = "UPDATE speakers SET heard_at = ? WHERE id = ? AND person NOT NULL"
                self._execute(heard, (event.at, label))
            case events.Content():
                track, label = Track.CONTENT, event.kind
            case events.Repeat():
                track, label = Track.AIRING, event.clip
                extras = (event.matched, event.first_start, event.offset)
            case events.Gap():
                track, label = Track.GAP, event.reason
            case events.AlarmRaised() | events.AlarmCleared():
                track, label = Track.ALARM, event.kind
                self._execute(_END_ALARM, (event.stream, label))
                # A timeline may stand still while its source is lost, but the clock does not.
                if event.start_utc is not None:
                    start_utc = event.start_utc
                    seconds = None if event.end_utc is None else event.end_utc - start_utc
            case _:
                return
        self._execute("DELETE FROM spans WHERE id = ?", (name,))
        from_ms = milliseconds(start_utc)
        until_ms = FOREVER_MS if seconds is None else from_ms + milliseconds(seconds)
        if until_ms > from_ms:
            where = (event.stream, track, from_ms, name, until_ms)
            self._execute(
                "INSERT INTO spans VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (*where, label, event.start, event.end, event.at, *extras),
            )

    def _apply(self, event: events.Event) -> None:
        into = person = None
        match event:
            case events.TurnRetracted():
                self._execute("DELETE FROM spans WHERE id = ?", (event.id,))
                return
            case events.SpeakerMerged():
                into, current = event.into, self._reader.current_id(event.into)
                if (
                    self._reader.current_id(event.speaker) != event.speaker
                    or current == event.speaker
                ):
                    return
            case events.SpeakerIdentified():
                person, current = event.person, self._reader.current_id(event.speaker)
                if current != event.speaker:
                    return
            case _:
                return
        self._execute(
            "REPLACE INTO speakers VALUES (?1, ?2, ?3, ?1, ?4, ?5, ?6, ?5)",
            (event.speaker, event.stream, into, person, event.at, self.last_number),
        )
        self._execute(_RELABEL_HOURS, (current, event.speaker))
        self._execute("UPDATE speakers SET current = ? WHERE current = ?", (current, event.speaker))


def _name_by_number(event: events.Event) -> str:
    return f"{event.run}-{event.seq}"
