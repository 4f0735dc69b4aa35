"""Readers of the pages whose commands work on files and state folders."""

import json
import re
import shutil
from datetime import datetime
from functools import cache
from pathlib import Path

from airtime import tune
from histories import entry, named, turn, write
from manual import examples
from processes import DEMO
from publisher import Publisher
from recordings import RATE, read, save
from test_recording import SOUND, assert_alike, record
from test_reports import broadcast

from streamdiar.endpoints import default_control
from streamdiar.store.journal import read_journal
from streamdiar.store.people import list_people

# Seconds in the demo's bulletin.
PRESENTER, REPORTER, FORECASTER, TALK = (5, 11.2), (11.5, 19.3), (23.6, 31.3), (5, 19.3)


@cache
def bulletin():
    return read(DEMO)


def excerpt(span):
    return bulletin()[round(span[0] * RATE) : round(span[1] * RATE)]


def recording(name, span):
    (path := Path(name).absolute()).parent.mkdir(exist_ok=True)
    return save(path, excerpt(span), codec="libmp3lame" if path.suffix == ".mp3" else "pcm_s16le")


def speakers(rttm):
    return {line.split()[7] for line in rttm.splitlines()}


def rows(table):
    return [re.split(r"\s\s+", line.strip()) for line in table.splitlines()[1:]]


def events_endpoint():
    return f"ipc://{Path.cwd()}/events"


def default_daemon(**options):
    """Serves the folder `state`, where a command with no --state or --control looks."""
    return Publisher(Path.cwd(), events_endpoint(), default_control(), **options)


def papers(terminal):
    recording("show.wav", TALK)
    for method in ["psm"] * 2 + ["mixture-turns"] * 3:
        terminal.run(f"--method {method}")
        assert speakers(Path("results/show.rttm").read_text())
        shutil.rmtree("results")


def people(terminal):
    recording("interview.wav", REPORTER)
    recording("voices/p2.wav", PRESENTER)
    recording("voices/p3.wav", FORECASTER)
    recording("voices/p3-later.wav", (FORECASTER[0] + 2, FORECASTER[1]))
    Path("people.csv").write_text(*examples("people.md", "csv"))
    write(Path("state"), entry(turn("t1", "s1", 0, 3), turn("t2", "s2", 3, 12)))
    terminal.stand_ins["SPEAKER"] = "s2"
    assert terminal.run("people add") == "added p1\n"
    assert terminal.run("people import") == "added p2\nadded p3\n"
    assert [row[:4] for row in rows(terminal.run("people list"))] == [
        ["p1", "The minister", "party=Green", "1"],
        ["p2", "The presenter", "morning, staff", "1"],
        ["p3", "The mayor", "party=Labour", "2"],
    ]
    assert terminal.run("people forget") == "forgot p1\n"
    assert rows(terminal.run("people unnamed")) == [
        ["s2", "news", "00:09.0", "1", "t2"],
        ["s1", "news", "00:03.0", "1", "t1"],
    ]
    assert terminal.run("people name") == "named s2 as p4\n"
    with read_journal(Path("state")) as journal:
        assert journal.identities() == {"s2": "p4"}


def privacy(terminal):
    news = entry(turn("t1", "s1", 0, 5), named("s1", "p1"))
    write(Path("state"), news, people=[("p1", "Gone"), ("p2", "Stays")])
    assert terminal.run("people forget") == "forgot p1\n"
    assert list(list_people(Path("state"))) == ["p2"]


def corrections(terminal):
    turns = [("t1", "a", 0, 10), ("t2", "b", 10, 20), ("t3", "a", 20, 30), ("t4", "c", 30, 35)]
    write(Path("state"), entry(*(turn(*each) for each in turns)), people=[("p1", "One")])
    terminal.stand_ins |= {"TURN": "t1", "SPEAKER": "c", "INTO": "a"}
    assert terminal.run("correct reassign") == "gave 1 turn to c\n"
    quoted = terminal.run("correct range").split()[-1]
    assert terminal.run("correct merge ") == "merged c into a\n"
    assert rows(terminal.run("correct merges")) == [["c", "a", "00:15.0", "2"]]
    fresh = terminal.run("correct unmerge").split()[-1]
    actions = [row[2] for row in rows(terminal.run("correct list"))]
    assert actions == ["reassign", "reassign", "merge", "unmerge"]
    with read_journal(Path("state")) as journal:
        assert journal.identities() == {quoted: "p1"}
        starts = {each.start: each.speaker for each in journal.turns_between("news", 0, 35)}
    assert starts == {0: fresh, 10: "b", 12: quoted, 15.5: "b", 20: "a", 30: fresh}


def repeats(terminal):
    Path("jingles").mkdir()
    save(Path("jingles/news.wav"), tune(4, 2))
    save(Path("acme.mp3"), tune(6, 1), codec="libmp3lame")
    assert terminal.run("clips add") == "added acme-spring\n"
    assert terminal.run("clips import") == "added news\n"
    listed = rows(terminal.run("clips list"))
    assert listed == [["00:06.0", "advert", "acme-spring"], ["00:04.0", "jingle", "news"]]
    assert terminal.run("clips remove") == "removed acme-spring\n"


def reports(terminal):
    broadcast(Path("state"))
    terminal.enter_context(default_daemon())
    assert [terminal.run("report")] == examples("reports.md", "text")
    assert re.search(r"party=Green +23:20.0", terminal.run("--by tag"))
    assert terminal.run("--only ada").count("Ada Reis") == 3
    assert re.search(r"news +music +10:00.0", terminal.run("report content"))
    assert re.search(r"unaired +advert +0", terminal.run("report airings"))
    assert json.loads(terminal.run("report repeats"))["rows"][0]["clip"] == "jingle"
    assert "0.0% of the period was analysed" in terminal.run("report outages")
    assert speakers(terminal.run("--format rttm")) == {"ada", "bo", "x", "y"}


def recordings(terminal):
    origin = datetime.fromisoformat("2026-03-29T18:30+01:00").timestamp()
    write(Path("state"), entry(turn("TURN_ID", "s", 5, 8), stream="live", origin=origin))
    record(Path("state"), (0, 30), stream="live", origin=origin)
    terminal.enter_context(default_daemon())
    for name, start, seconds in ("turn.opus", 3, 7), ("news.wav", 0, 300), ("part.opus", 12.5, 7.5):
        terminal.run(f"--out {name}")
        cut = read(Path(name))
        assert len(cut) == seconds * RATE
        assert_alike(cut[: 7 * RATE], SOUND[round(start * RATE) :][: 7 * RATE])


def state(terminal):
    write(Path("state"), entry(turn("t1", "a", 0, 5)), entry(turn("t2", "b", 0, 5), stream="sport"))
    for words, ids in ("export", ["t1", "t2"]), ("--stream news", ["t1"]):
        assert [json.loads(line)["id"] for line in terminal.run(words).splitlines()] == ids
