"""Journals that SQLite opens and reads without complaint, but that hold nonsense."""

import sqlite3
from contextlib import closing

import pytest
from histories import airing, entry, merged, turn, write
from installation import site, talk
from typer.testing import CliRunner

from streamdiar.cli import app
from streamdiar.client import Refused
from streamdiar.store.journal import Correction, Journal, read_journal

__all__ = ["site", "talk"]

NO_ENGINE = "UPDATE corrections SET details = CAST(replace(details, '[]', '[?') AS BLOB)"
NO_DETAILS = "UPDATE corrections SET details = x'c1'"
NO_EVENT = "UPDATE events SET body = x'07' WHERE number = 1"
NO_POSITION = "UPDATE streams SET at = 'x'"


def spoil(state, statement, stream="news"):
    noted = Correction("merge", "eve", "why", {"engine": "[]"})
    happened = turn("t", "a", 0, 5), airing("r", "ad", 1, 3), merged("b", "a", 5)
    write(state, entry(*happened, stream=stream, correction=noted))
    with closing(sqlite3.connect(path := state / "journal.sqlite3")) as database, database:
        database.execute(statement)
    return path


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        (NO_EVENT, "export"),
        (NO_DETAILS, "correct list"),
        (NO_POSITION, "report"),
        ("UPDATE spans SET score = 'x'", "report repeats --detailed"),
        ("UPDATE spans SET label = 'other'", "people unnamed"),
    ],
)
def test_a_command_names_the_file_and_leaves_it_alone(tmp_path, statement, words):
    before = (path := spoil(tmp_path, statement)).read_bytes()
    result = CliRunner().invoke(app, [*words.split(), "--state", tmp_path])
    (line,) = result.stderr.splitlines()
    assert result.exit_code == 1 and str(path) in line and "backup" in line
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "statement", [NO_ENGINE, NO_DETAILS, NO_POSITION, "UPDATE horizon SET kept_since_ms = 'x'"]
)
def test_the_writer_keeps_the_file_aside_and_goes_on(tmp_path, statement):
    spoil(tmp_path, statement)
    with closing(Journal(tmp_path)) as journal:
        journal.resume("news")
        journal.prune()
        assert journal.append([entry(turn("u", "a", 6, 7))])[0].stored
    assert [file.exists() for file in journal.set_aside] == [True]


def test_a_bug_is_not_blamed_on_a_sound_file(tmp_path):
    spoil(tmp_path, "SELECT 1")
    with pytest.raises(KeyError), read_journal(tmp_path) as reader:
        reader.streams()["sport"]


def test_a_damaged_event_is_not_replayed_and_raises_the_alarm(site, talk):
    spoil(site.state, NO_EVENT, stream="old")
    site.configure(talk=talk)
    with site.run() as daemon:
        site.hear("content")
        with pytest.raises(Refused, match=r"journal\.sqlite3.*backup"):
            site.ask("replay", stream="old")
        site.hear("alarm.raised", kind="storage")
        assert site.hear("turn.ended").stored
        site.stop(daemon)
