"""Reports from a state folder."""

import heapq
import time
from pathlib import Path

from streamdiar.store.clip_list import list_clips
from streamdiar.store.journal import Reader, Standing, read_journal
from streamdiar.store.journal.schema import milliseconds
from streamdiar.store.journal.sums import Aired
from streamdiar.store.people import list_people
from streamdiar.store.reports import Report, ReportError, Row
from streamdiar.store.reports.airtime import Airtime, airings_row
from streamdiar.store.reports.combining import assemble
from streamdiar.store.reports.periods import bounds, zone_named
from streamdiar.store.reports.questions import Question

MOST_DETAILS = 250_000


def build_report(state: Path, question: Question) -> Report:
    people = list_people(state)
    clips = {clip.key: clip.kind for clip in list_clips(state)}
    with read_journal(state) as reader:
        standings, period = _resolve(reader, question)
        streams = [Airtime(reader, each, period, question, people, clips) for each in standings]
        header = {**vars(question), "limit": question.most_rows}
        in_seconds = period[0] / 1000, period[1] / 1000
        coverage = [stream.coverage() for stream in streams]
        rows = [row for stream in streams for row in stream.rows()]
        if question.kind == "airings":
            rows += [airings_row(Aired(key), clips[key]) for key in clips if question.wants(key)]
        report = assemble(header, in_seconds, coverage, rows, None)
        if not question.detailed:
            return report
        count = sum(stream.count(report["rows"]) for stream in streams)
        if count > MOST_DETAILS:
            raise ReportError(
                f"the details would be {count:,} rows, and the limit is {MOST_DETAILS:,}; "
                "ask for a shorter period, fewer streams, or only some people or clips"
            )
        details = [row for stream in streams for row in stream.details(report["rows"])]
        return assemble(header, in_seconds, coverage, rows, details)


def unnamed_speakers(state: Path, question: Question) -> list[Row]:
    """Those who spoke longest, each with a long turn to know them by."""
    people = list_people(state)
    with read_journal(state) as reader:
        standings, period = _resolve(reader, question)
        streams = {
            each.stream: Airtime(reader, each, period, question, people, {}) for each in standings
        }
        rows = (row for stream in streams.values() for row in stream.unnamed())
        return [
            {**row, "sample": streams[row["stream"]].long_turn(row["speaker"])}
            for row in heapq.nlargest(question.most_rows, rows, key=lambda row: row["seconds"])
        ]


def _resolve(reader: Reader, question: Question) -> tuple[list[Standing], tuple[int, int]]:
    known = reader.streams()
    names = sorted(set(question.streams or known))
    if not question.skip_unknown_streams and (unknown := [n for n in names if n not in known]):
        raise ReportError(f"{unknown[0]}: no such stream; there are: {', '.join(known) or 'none'}")
    standings = [known[name] for name in names if name in known]
    zone, now = zone_named(question.timezone), milliseconds(time.time())
    start = None if question.start is None else milliseconds(bounds(question.start, zone)[0])
    end = None if question.end is None else milliseconds(bounds(question.end, zone)[1])
    if start is not None and end is not None:
        if end <= start:
            raise ReportError(
                f"the period from {question.start} to {question.end} is empty; end it later"
            )
        return standings, (start, end)
    edges = [edge for each in standings for edge in reader.spans(each).extent()] or [now]
    if end is None:
        end = max(edges) if start is None else max(start, now, *edges)
    return standings, (min(end, *edges) if start is None else start, end)
