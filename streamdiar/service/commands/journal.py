"""Control commands that let a subscriber catch up, and look back."""

from collections.abc import Iterable
from typing import Any

from pydantic import Field

from streamdiar.events import Event, to_wire
from streamdiar.service.commands import Command, CommandError, Request
from streamdiar.service.station import Station
from streamdiar.store.journal import Cursor, Reader, Standing, read_journal
from streamdiar.store.journal.schema import Track, milliseconds

LONGEST_TIMELINE_DAYS = 8


class Replay(Request):
    stream: str
    run: str | None = None
    after: int = Field(default=0, ge=0, lt=2**62)
    limit: int = Field(default=5000, ge=1, le=10_000)


class Snapshot(Request):
    streams: list[str] | None = None
    seconds: float = Field(default=600, ge=0, le=3600)


class Timeline(Request):
    stream: str
    start_utc: float
    end_utc: float
    brief: bool = False


def cursors(station: Station, request: Request) -> dict[str, Any]:
    with read_journal(station.folder) as reader:
        streams = reader.streams()
    return {"streams": {name: {"run": s.run, "seq": s.seq} for name, s in streams.items()}}


def replay(station: Station, request: Replay) -> dict[str, Any]:
    stream = request.stream
    with read_journal(station.folder) as reader:
        standing = reader.streams(stream).get(stream)
        newest = Cursor(standing.run, standing.seq) if standing else Cursor("", 0)
        if request.run is None:
            cursor = [*reader.run_starts(stream), newest][0]
        else:
            cursor = Cursor(request.run, request.after)
        events = reader.replay(stream, *cursor, request.limit)
        reset = events is None and request.run is not None
        runs = [start.run for start in reader.run_starts(stream)] if reset else []
    later = [*runs[runs.index(cursor.run) + 1 :], newest.run] if cursor.run in runs else [None]
    return {
        "reset": reset,
        "events": events or [],
        "run": newest.run or None,
        "seq": newest.seq,
        "next_run": None if later[0] == cursor.run else later[0],
    }


def snapshot(station: Station, request: Snapshot) -> dict[str, Any]:
    with read_journal(station.folder) as reader:
        return {
            "streams": {
                name: _described(standing, reader.snapshot(name, request.seconds))
                for only in ([None] if request.streams is None else sorted({*request.streams}))
                for name, standing in reader.streams(only).items()
            }
        }


def timeline(station: Station, request: Timeline) -> dict[str, Any]:
    if not 0 <= request.end_utc - request.start_utc <= LONGEST_TIMELINE_DAYS * 86_400:
        raise CommandError(
            f"end_utc must be from 0 to {LONGEST_TIMELINE_DAYS} days after start_utc; "
            "ask for a longer timeline in parts"
        )
    with read_journal(station.folder) as reader:
        standing = reader.streams(request.stream).get(request.stream)
        if standing is None:
            raise CommandError(f"{request.stream}: no such stream in the journal; see `status`")
        if request.brief:
            return _brief_timeline(reader, standing, request)
        spans = reader.timeline(request.stream, request.start_utc, request.end_utc)
        return _described(standing, reader.with_identities(standing, spans))


def _brief_timeline(reader: Reader, standing: Standing, request: Timeline) -> dict[str, Any]:
    """Rows in place of events, which cost several times as much to make, send and read."""
    period = milliseconds(request.start_utc), milliseconds(request.end_utc)
    tracks = {
        track.name.lower(): [
            (id, label, start, from_ms, None if end is None else until_ms, score)
            for from_ms, until_ms, _, id, label, start, end, score, _, _ in spans
        ]
        for track in Track
        for spans in [reader.spans(standing).overlapping(track, *period)]
    }
    people = reader.identities_of(row[1] for row in tracks["turn"])
    return {**_described(standing, []), "tracks": tracks, "people": people}


def _described(standing: Standing, events: Iterable[Event]) -> dict[str, Any]:
    return {**vars(standing), "events": [to_wire(event) for event in events]}


COMMANDS = {
    "cursors": Command(cursors, quick=True),
    "replay": Command(replay, Replay, quick=True),
    "snapshot": Command(snapshot, Snapshot, quick=True),
    "timeline": Command(timeline, Timeline),
}
