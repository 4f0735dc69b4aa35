"""Reports from a state folder."""

import heapq
import time
from pathlib import Path

from streamdiar.store.clips import list_clips
from streamdiar.store.journal import Reader, Standing, read_journal
from streamdiar.store.journal.schema import milliseconds
from streamdiar.store.people import list_people
from streamdiar.store.reports import Report, ReportError, Row
from streamdiar.store.reports.airtime import Airtime, airings_row
from streamdiar.store.reports.combining import assemble
from streamdiar.store.reports.periods import bounds, zone_named
from streamdiar.store.reports.questions import Question, Scope

MOST_DETAILS = 250_000


def build_report(state: Path, question: Question) -> Report:
    people = list_people(state)
    clips = {clip.key: clip.kind for clip in list_clips(state)}
    with read_journal(state) as reader:
        standings, period = _resolve(reader, question)
        streams = [Airtime(reader, each, period, question, people, clips) for each in standings]
        in_seconds = period[0] / 1000, period[1] / 1000
        coverage = [stream.coverage() for stream in streams]
        rows = [row for stream in streams for row in stream.rows()]
        if question.kind == "airings":
            rows += [airings_row(key, clips[key]) for key in clips if question.wants(key)]
        report = assemble(vars(question), in_seconds, coverage, rows, None)
        if not question.detailed:
            return report
        count = sum(stream.count(report["rows"]) for stream in streams)
        if count > MOST_DETAILS:
            raise ReportError(
                f"the details would be {count:,} rows, and the limit is {MOST_DETAILS:,}; "
                "ask for a shorter period, fewer streams, or only some people or clips"
            )
        details = [row for stream in streams for row in stream.details(report["rows"])]
        return assemble(vars(question), in_seconds, coverage, rows, details)


def unnamed_speakers(state: Path, scope: Scope) -> list[Row]:
    """Those who spoke longest, each with a long turn to know them by."""
    people = list_people(state)
    with read_journal(state) as reader:
        standings, period = _resolve(reader, scope)
        streams = [Airtime(reader, each, period, Question(), people, {}) for each in standings]
        unnamed = (
            (stream, speaker)
            for stream in streams
            for speaker in stream.talk.keys() - stream.named.keys()
        )
        longest = heapq.nlargest(scope.limit, unnamed, key=lambda at: (at[0].talk[at[1]], at[1]))
        return [stream.introduce(speaker) for stream, speaker in longest]


def _resolve(reader: Reader, scope: Scope) -> tuple[list[Standing], tuple[int, int]]:
    known = reader.streams()
    names = sorted(set(scope.streams or known))
    if not scope.skip_unknown_streams and (unknown := [n for n in names if n not in known]):
        raise ReportError(f"{unknown[0]}: no such stream; there are: {', '.join(known) or 'none'}")
    standings = [known[name] for name in names if name in known]
    zone, now = zone_named(scope.timezone), milliseconds(time.time())
    start = None if scope.start is None else milliseconds(bounds(scope.start, zone)[0])
    end = None if scope.end is None else milliseconds(bounds(scope.end, zone)[1])
    if start is not None and end is not None:
        if end <= start:
            raise ReportError(
                f"the period from {scope.start} to {scope.end} is empty; end it later"
            )
        return standings, (start, end)
    edges = [edge for each in standings for edge in reader.spans(each).extent()] or [now]
    if end is None:
        end = max(edges) if start is None else max(start, now, *edges)
    return standings, (min(end, *edges) if start is None else start, end)
