"""State folders that releases wrote must open for ever: add to `states/`, and change nothing there.

Each holds one run of the demo recording with its audio kept. Its first voice was enrolled as
`presenter`, its second was registered as the clip `report`, and its last turn was reassigned.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from installation import assert_sound, site
from processes import DEMO, assert_one_line, streamdiar, view_of
from recordings import RATE, read

from streamdiar.store.engines import FORMAT, Header, SavedPart
from streamdiar.store.journal import read_journal

__all__ = ["site"]

STATES = sorted(Path(__file__).with_name("states").iterdir())
FOR_EVER = "[journal]\nevent_days = 1e5\nreport_days = 1e5\n[recording]\ndays = 1e5"


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


@pytest.mark.parametrize("release", STATES, ids=lambda path: path.name)
def test_an_old_folder_opens_whole(site, release):
    shutil.copytree(release, site.state)
    exported = streamdiar("export", "--state", site.state).stdout.splitlines()
    old = site.journal()["demo"]
    assert [json.loads(line)["seq"] for line in exported] == [event.seq for event in old]
    turns = view_of(old).turns()
    assert len(turns) == 5
    with read_journal(site.state) as reader:
        (correction,) = reader.corrections()
        assert (correction.who, correction.why) == ("desk", "a correction to keep")
        assert reader.identities() == {turns[0].speaker: "presenter"}
        assert [turn.speaker for turn in reader.turns_between("demo", 0, 40)] == [
            turn.speaker for turn in turns
        ]
    cut = ["--stream", "demo", "--from", 5, "--to", 11, "--out", site.folder / "cut.wav"]
    assert streamdiar("cut", *cut, "--state", site.state).returncode == 0
    audio = read(site.folder / "cut.wav")
    assert len(audio) == 6 * RATE and audio.std() > 0.01

    site.configure(f"speed = inf\n{FOR_EVER}", demo=DEMO, fresh=DEMO)
    with site.run() as daemon:
        site.finish(daemon)
    journal = site.journal()
    assert_sound(journal["demo"])
    assert journal["demo"][: len(old)] == old
    new = journal["demo"][len(old) :]
    assert not [event for event in new if event.type == "alarm.raised"]
    again = [turn.speaker for turn in view_of(new).turns() if turn.start > 40]
    assert again[0] == turns[0].speaker
    assert {*again} <= {turn.speaker for turn in turns}
    assert any(e.type == "repeat" and e.clip != "report" and e.first_start < 40 for e in new)
    assert "report" in {event.clip for event in site.of("fresh", "repeat")}
    assert "presenter" in {event.person for event in site.of("fresh", "speaker.identified")}
    assert "The presenter" in streamdiar("people", "list", "--state", site.state).stdout


@pytest.mark.parametrize("part", ["journal", "people", "clips", "history"])
def test_a_folder_from_a_newer_release_is_refused_untouched(site, part):
    shutil.copytree(STATES[-1], site.state)
    if part == "history":
        SavedPart(site.state, "removed", part).write(Header(0, format=FORMAT + 1), b"")
    else:
        with closing(sqlite3.connect(site.state / f"{part}.sqlite3")) as database:
            database.execute("PRAGMA user_version = 999")
    before = contents(site.state)
    endpoints = ["--events", site.events, "--control", site.control]
    for command in (["run", DEMO, *endpoints], ["clips", "remove", "report"]):
        assert_one_line(streamdiar(*command, "--state", site.state), 1, part, "newer streamdiar")
    assert contents(site.state) == before
