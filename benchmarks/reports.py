"""How fast the journal stores, replays and reports, at the real engine's rates.

An hour of the engine's events is stored 24 times as one stream's day. That day's view is then
copied to make a month of 12 streams, and a year of one. Every hour has new speakers and new
unregistered clips, which is the worst case for sums by the hour.
"""

import json
import shutil
import sqlite3
import subprocess
import time
from collections import Counter
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import msgpack
import numpy as np
from common import STREAMDIAR, Yardstick, measured, parser, recordings, table

from streamdiar import events
from streamdiar.acoustics.repeats import make_clip
from streamdiar.service.commands import execute
from streamdiar.store.clips import add_clip
from streamdiar.store.journal import Entry, Journal
from streamdiar.store.people import Person, changing_people

ORIGIN = 1_767_225_600  # the start of 2026
DAY, STREAMS, PEOPLE, ADVERTS = 86_400, 12, 1000, 50
NAMED_IN_EACH_PROGRAMME = 3
COMMIT_EVENTS = 20
MONTH = {"start": "2026-01-01T00:20", "end": "2026-01", "timezone": "Asia/Kolkata"}


def engine_logs(arguments) -> list[list[events.Event]]:
    folder = arguments.work / "reports-logs"
    if not folder.exists():
        audio = recordings(Yardstick(arguments).programmes("tuning", seeds=(2,)))
        command = [*STREAMDIAR, "diarize", *audio, "--profile", "builtin", "--out", folder]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return [
        [events.from_wire(json.loads(line)) for line in log.read_text().splitlines()]
        for log in sorted(folder.glob("*.jsonl"))
    ]


def a_day(logs: list[list[events.Event]]) -> list[events.Event]:
    day, offset, copy = [], 0.0, 0
    while offset < DAY:
        log = logs[(copy := copy + 1) % len(logs)]
        gone = {event.speaker for event in log if event.type == "speaker.merged"}
        turns = Counter(e.speaker for e in log if e.type == "turn.ended" and e.speaker not in gone)
        names = [
            events.SpeakerIdentified(
                at=log[-1].at, speaker=id, person=f"p{(copy * 3 + n) % PEOPLE}"
            )
            for n, (id, _) in enumerate(turns.most_common(NAMED_IN_EACH_PROGRAMME))
        ]
        for event in (event for event in log + names if event.type != "heartbeat"):
            known = {name: value for name, value in vars(event).items() if value is not None}
            times = {name: known[name] + offset for name in known.keys() & {"at", "start", "end"}}
            ids = known.keys() & {"id", "speaker", "into", "clip"}
            fresh = {name: f"{copy:02}{known[name][5:]}" for name in ids}
            if "clip" in ids and (number := int(known["clip"].rpartition("k")[2])) % 2:
                fresh["clip"] = f"ad{(copy + number) % ADVERTS}"
            day.append(replace(event, **times, **fresh))
        offset += log[-1].at
    return [event for event in day if event.at <= DAY]


def store(state: Path, day: list[events.Event]) -> float:
    """CPU seconds for each event."""
    with changing_people(state) as tables:
        for n in range(PEOPLE):
            tables.put_person(Person(f"p{n}", f"Person {n}", (f"party={n % 8}",)))
    for n in range(ADVERTS):
        noise = np.random.default_rng(n).normal(0, 0.1, 80_000).astype(np.float32)
        add_clip(state, make_clip(f"ad{n}", "advert", noise), None)
    began = time.process_time()
    with closing(Journal(state)) as journal:
        for first in range(0, len(day), COMMIT_EVENTS):
            group = day[first : first + COMMIT_EVENTS]
            journal.append([Entry("s0", group, group[-1].at, ORIGIN)])
    return (time.process_time() - began) / len(day)


def multiply(state: Path) -> int:
    """Returns the bytes that each copied day of a stream takes."""
    path = state / "journal.sqlite3"
    size = path.stat().st_size
    copies = [(f"s{n}", day) for day in range(365) for n in range(STREAMS if day < 31 else 1)][1:]
    with closing(sqlite3.connect(path)) as database:
        database.executescript(
            """PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -64000;
            DELETE FROM spans WHERE "end" IS NULL;
            CREATE TEMP TABLE day AS SELECT * FROM spans;
            CREATE TEMP TABLE voices AS SELECT * FROM speakers"""
        )
        for number, (stream, day) in enumerate(copies):
            values = {
                "stream": stream,
                "s": day * DAY,
                "ms": day * DAY * 1000,
                "id": f"{number:03x}",
            }
            for statement in (
                """INSERT INTO speakers SELECT :id || id, :stream, :id || merged_into,
                    :id || current, person, at + :s, number, heard_at + :s FROM voices""",
                """INSERT INTO spans
                    SELECT :stream, track, from_ms + :ms, :id || id, until_ms + :ms,
                    iif(track IN (0, 2) AND label NOT LIKE 'ad%', :id || label, label),
                    start + :s, "end" + :s, at + :s, score, first_start, "offset" FROM day""",
                f"""INSERT INTO streams VALUES (:stream, :stream, 0, :s + {DAY}, {ORIGIN}, 0, 0)
                    ON CONFLICT (stream) DO UPDATE SET at = excluded.at""",
                f"REPLACE INTO clocks VALUES (:stream, 0, {ORIGIN})",
            ):
                database.execute(statement, values)
        database.commit()
    return (path.stat().st_size - size) // len(copies)


def timed(state: Path, command: str, **arguments) -> tuple[float, dict]:
    """CPU seconds to answer and to pack the answer, with the file in the page cache."""
    began = time.process_time()
    reply = execute(SimpleNamespace(folder=state), command, arguments)
    msgpack.packb(reply)
    return time.process_time() - began, reply


def command_seconds(state: Path, kind: str = "talk", by: str = "person") -> float:
    """Wall time of `streamdiar report`, from its start to the end of its table."""
    month = ["--from", MONTH["start"], "--to", MONTH["end"], "--timezone", MONTH["timezone"]]
    began = time.monotonic()
    measured([*STREAMDIAR, "report", kind, "--by", by, *month, "--state", state])
    return time.monotonic() - began


def replay_rate(state: Path) -> float:
    """Events a CPU second, read and then unpacked as a subscriber would."""
    began, cursor, count = time.process_time(), {}, 0
    while bodies := timed(state, "replay", stream="s0", **cursor)[1]["events"]:
        last = [events.from_wire(msgpack.unpackb(body)) for body in bodies][-1]
        cursor, count = {"run": last.run, "after": last.seq}, count + len(bodies)
    return count / (time.process_time() - began)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--keep", action="store_true", help="keep the journal for the next run")
    arguments = options.parse_args()
    state = arguments.work / "reports-state"
    if not state.exists():
        day = a_day(engine_logs(arguments))
        cost, with_events = store(state, day), (state / "journal.sqlite3").stat().st_size
        view = multiply(state)
        print(f"A stream's day: {len(day):,} events, stored at {cost * 1e6:.0f} µs each;")
        print(f"{(with_events - view) / 1e6:.1f} MB of events and {view / 1e6:.1f} MB of view\n")
    rows = []

    def check(what: str, figure: str, target: str, met: bool) -> None:
        rows.append([what, figure, target, "pass" if met else "FAIL"])

    asked = [{"by": by} for by in ("person", "tag", "speaker")]
    for question in asked + [
        {"kind": kind} for kind in ("content", "airings", "repeats", "outages")
    ]:
        seconds, report = timed(state, "report", **MONTH, **question)
        what = (
            f"A month of 12 streams: {', '.join(question.values())} ({len(report['rows']):,} rows)"
        )
        wall = command_seconds(state, **question)
        check(what, f"{seconds:.2f} s; as a command, {wall:.2f} s of wall time", "2 s", wall < 2)
    seconds, _ = timed(state, "speakers.unnamed", end_utc=ORIGIN + 31 * DAY)
    check("A month of 12 streams: unnamed speakers", f"{seconds:.2f} s", "2 s", seconds < 2)
    costs = []
    for period in ("2026-01", "2026"):
        runs = [timed(state, "report", streams=["s0"], start=period, end=period) for _ in range(3)]
        costs.append((min(s for s, _ in runs), sum(row["turns"] for row in runs[0][1]["rows"])))
    (month_cost, month_turns), (year_cost, year_turns) = costs
    slower, larger = year_cost / month_cost, year_turns / month_turns
    figure = f"{slower:.1f} times a month ({year_cost:.2f} s)"
    check(f"A year of one stream ({year_turns:,} turns)", figure, f"{larger:.1f}", slower <= larger)
    seconds, reply = timed(state, "timeline", stream="s1", start_utc=ORIGIN, end_utc=ORIGIN + DAY)
    check(
        f"A day's timeline ({len(reply['events']):,} rows)", f"{seconds:.2f} s", "1 s", seconds < 1
    )
    rate = replay_rate(state)
    check("Replay", f"{rate:,.0f} events/s", "20,000", rate >= 20_000)
    table(["What", "CPU time", "Target", ""], rows)
    if not arguments.keep:
        shutil.rmtree(state)


if __name__ == "__main__":
    main()
