import errno
import json
import os
import resource
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import msgpack
import pytest
from histories import DAY, HOUR, ORIGIN, airing, content, entry, merged, named, turn, write
from typer.testing import CliRunner

from streamdiar import events
from streamdiar.cli import app
from streamdiar.service.commands import CommandError, execute
from streamdiar.store.database import StoreError
from streamdiar.store.journal import Backlog, Correction, Journal, Retention, backlog, read_journal
from streamdiar.store.lock import FolderBusy, FolderLock, holder


def turns(first, count):
    return entry(*(turn(f"t{n}", f"s{n % 7}", n, n + 1) for n in range(first, first + count)))


def ask(state, command, **arguments):
    return execute(SimpleNamespace(folder=state), command, arguments)


def exported(state, *options):
    result = CliRunner().invoke(app, ["export", "--state", state, "--format", "jsonl", *options])
    assert result.exit_code == 0, result.output
    return [events.from_wire(json.loads(line)) for line in result.stdout.splitlines()]


def contents(folder):
    return {file.name: (file.read_bytes(), file.stat().st_mtime_ns) for file in folder.iterdir()}


@contextmanager
def no_space():
    """No file of this process can be written to, not even over what it holds."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def killed_after(state, *lines):
    """Run the lines in a process that holds the journal and is then killed. Returns its cursor."""
    code = [
        "import os, resource, sys, pathlib; from histories import *",
        "journal = Journal(pathlib.Path(sys.argv[1]))",
        *lines,
        "print(*journal.cursor('news'), flush=True); os.kill(os.getpid(), 9)",
    ]
    command = [sys.executable, "-c", "\n".join(code), state]
    result = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True)
    assert result.returncode == -9, result.stderr
    run, seq = result.stdout.split()
    return run, int(seq)


def test_each_stream_is_numbered_on_across_restarts_and_exported_in_order(tmp_path):
    other = entry(turn("x", "y", 0, 1), stream="sport")
    published = write(tmp_path, turns(0, 2), other, turns(2, 1)) + write(tmp_path, turns(3, 1))
    assert [event.seq for event in published] == [1, 2, 1, 3, 4]
    assert len({event.run for event in published}) == 2
    assert exported(tmp_path) == published
    assert exported(tmp_path, "--stream", "sport") == [published[2]]
    assert {file.stat().st_mode & 0o777 for file in tmp_path.iterdir()} == {0o600}


def test_a_kill_loses_nothing_and_export_leaves_the_folder_as_it_is(tmp_path):
    run, _ = killed_after(tmp_path, "journal.append([entry(turn('t', 's', 0, 1))])")
    for seq in (1, 2):  # with the log that the kill left, and then without one
        before = contents(tmp_path)
        assert len(exported(tmp_path)) == seq
        assert contents(tmp_path) == before
        [event] = write(tmp_path, turns(seq, 1))
        assert (event.run, event.seq) == (run, seq + 1)


def test_events_wait_out_a_full_disk_and_the_run_goes_on(tmp_path):
    with closing(Journal(tmp_path)) as journal:
        published = journal.append([turns(0, 5)])
        with no_space():
            for first in range(5, 3005, 500):
                published += journal.append([turns(first, 500)])
            published += journal.append([entry(merged("s1", "s2", 3005))])
            trouble, changes = journal.trouble, journal.resume("news").changes
        assert "journal.sqlite3" in trouble and "free space" in trouble
        assert [change.type for change in changes] == ["speaker.merged"]
        assert [event.stored for event in published] == [True] * 5 + [False] * 3001
        commits = 0
        while journal.trouble:
            journal.append([entry(at=3005)])
            commits += 1
        assert 1 < commits < 6
    published += write(tmp_path, turns(3005, 1))
    assert exported(tmp_path) == [replace(event, stored=True) for event in published]
    assert (published[-1].run, published[-1].seq) == (published[0].run, 3007)


def test_a_kill_on_a_full_disk_begins_a_new_run(tmp_path):
    write(tmp_path, entry(turn("t", "s", 0, None), at=5))
    run, seq = killed_after(
        tmp_path,
        "resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))",
        "assert not journal.append([entry(turn('t', 's', 0, 9))])[0].stored",
    )
    [event] = write(tmp_path, entry(content("c", "music", 5, 900)))
    assert seq == 2 and event.run != run and event.seq == 1
    with read_journal(tmp_path) as reader:
        assert reader.turn("t").end == 5
    rest = ask(tmp_path, "replay", stream="news", run=run, after=0)
    assert (rest["reset"], len(rest["events"])) == (False, 1)
    for after in (1, 2):
        reply = ask(tmp_path, "replay", stream="news", run=run, after=after)
        assert (reply["reset"], reply["next_run"]) == (True, event.run)


def test_if_not_even_the_seal_can_be_broken_unstored_events_get_a_run_of_their_own(
    tmp_path, monkeypatch
):
    def refuse(*_):
        raise OSError(errno.EROFS, "Read-only file system")

    with closing(Journal(tmp_path)) as journal, monkeypatch.context() as patch:
        [stored] = journal.append([turns(0, 1)])
        patch.setattr(os, "ftruncate", refuse)
        patch.setattr(os, "unlink", refuse)
        with no_space():
            unstored = journal.append([turns(1, 1)]) + journal.append([turns(2, 1)])
    assert [event.seq for event in unstored] == [1, 2]
    assert unstored[0].run == unstored[1].run != stored.run


def test_an_overflowing_backlog_begins_a_new_run_and_keeps_merges(tmp_path, monkeypatch):
    monkeypatch.setattr(backlog, "MOST_EVENTS", 100)
    with closing(Journal(tmp_path)) as journal:
        early = journal.append([turns(0, 7)])
        with no_space():
            journal.append([entry(merged("s1", "s2", 7)), turns(7, 60)])
            late = journal.append([turns(67, 60)])
        late += journal.append([turns(127, 1)])
    assert late[0].run != early[0].run
    assert [event.seq for event in late] == [*range(1, 62)]
    assert exported(tmp_path) == [replace(event, stored=True) for event in early + late]
    with read_journal(tmp_path) as reader:
        assert reader.turn("t1").speaker == "s2"


def test_what_was_published_past_a_hung_commit_takes_its_place(tmp_path):
    gap = events.Gap(at=9, start=5, end=9, reason="damaged")
    hung = replace(entry(turn("t", "s", 1, 5), gap), correction=Correction("merge", "me", "", {}))
    with closing(Journal(tmp_path)) as journal:
        published = journal.append([turns(0, 1)])
        journal.append([hung])
        meanwhile = Backlog()
        meanwhile.number([hung, turns(9, 1)])
        published += meanwhile.release()
        journal.adopt(meanwhile, in_place_of_newest=True)
    published += write(tmp_path, turns(10, 1))
    assert exported(tmp_path) == [replace(event, stored=True) for event in published]
    assert [event.seq for event in published] == [1, 1, 2, 3, 4]
    with read_journal(tmp_path) as reader:
        assert len(reader.corrections()) == 1
        assert [each.type for each in reader.snapshot("news")].count("gap") == 1


def test_a_start_on_a_full_disk_recovers(tmp_path):
    [first] = write(tmp_path, turns(0, 1))
    with no_space():
        journal = Journal(tmp_path)
        standing = journal.resume("news").standing
        [second] = journal.append([turns(1, 1)])
    with closing(journal):
        [third] = journal.append([turns(2, 1)])
    assert standing.at == 1 and not second.stored and third.stored
    assert [(event.run, event.seq) for event in exported(tmp_path)] == [
        (first.run, seq) for seq in (1, 2, 3)
    ]


def test_a_journal_that_lost_its_tail_begins_a_new_run(tmp_path):
    write(tmp_path, turns(0, 1))
    run, _ = killed_after(tmp_path, "journal.append([entry(turn('u', 's', 1, 2))])")
    (tmp_path / "journal.sqlite3-wal").unlink()
    assert write(tmp_path, turns(2, 1))[0].run != run


def test_a_restored_backup_uses_no_number_again(tmp_path, monkeypatch):
    state, backup, yesterday = tmp_path / "state", tmp_path / "backup", time.time() - DAY
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: yesterday)
        [old] = write(state, turns(0, 1))
    shutil.copytree(state, backup)
    [since] = write(state, turns(1, 1))
    shutil.copytree(backup, state, dirs_exist_ok=True)
    [new] = write(state, turns(2, 1))
    assert new.run not in (old.run, since.run) and exported(state) == [old, new]


@pytest.mark.parametrize("intact_bytes", [0, 4096, 8 * 4096])
def test_a_damaged_journal_is_kept_and_a_new_one_begins(tmp_path, intact_bytes):
    old = write(tmp_path, turns(0, 300))
    path = tmp_path / "journal.sqlite3"
    damaged = path.read_bytes()[:intact_bytes].ljust(path.stat().st_size, b"?")
    path.write_bytes(damaged)
    result = CliRunner().invoke(app, ["export", "--state", tmp_path])
    assert result.exit_code == 1 and "backup" in result.stderr
    with closing(Journal(tmp_path)) as journal:
        [event] = journal.append([turns(300, 1)])
    assert event.stored and event.seq == 1 and event.run != old[0].run
    assert [file.read_bytes() for file in journal.set_aside] == [damaged]
    assert exported(tmp_path) == [event]


def test_a_schema_that_is_not_utf8_is_damage_too(tmp_path):
    write(tmp_path, turns(0, 1))
    path = tmp_path / "journal.sqlite3"
    path.write_bytes(path.read_bytes().replace(b"CREATE TABLE clocks", b"CREATE T\xffBLE clocks"))
    with closing(Journal(tmp_path)) as journal:
        assert journal.append([turns(1, 1)])[0].stored and len(journal.set_aside) == 1


def test_text_that_is_not_utf8_is_damage_too(tmp_path):
    with closing(Journal(tmp_path)) as journal:
        journal.append([turns(0, 1)])
        with closing(sqlite3.connect(tmp_path / "journal.sqlite3")) as database, database:
            database.execute("UPDATE streams SET run = CAST(x'ff' AS TEXT)")
        [event] = journal.append([entry(turn("u", "s", 1, 2), origin=ORIGIN + DAY)])
    assert len(journal.set_aside) == 1 and exported(tmp_path) == [event]


def test_events_wait_while_another_program_locks_the_journal(tmp_path):
    with closing(Journal(tmp_path)) as journal:
        with closing(sqlite3.connect(tmp_path / "journal.sqlite3")) as other:
            other.execute("BEGIN IMMEDIATE")
            journal.append([turns(0, 1)])
        assert "is locked by another program" in journal.trouble
    assert len(exported(tmp_path)) == 1


def test_too_old_a_sqlite_is_named_as_the_cause(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 31, 1))
    with closing(Journal(tmp_path)) as journal:
        assert "needs SQLite 3.32 or later" in journal.trouble


def test_a_newer_journal_is_refused_untouched(tmp_path):
    write(tmp_path, turns(0, 1))
    with closing(sqlite3.connect(tmp_path / "journal.sqlite3")) as database:
        database.execute("PRAGMA user_version = 999")
    before = contents(tmp_path)
    with pytest.raises(StoreError, match="newer streamdiar; upgrade"):
        Journal(tmp_path)
    assert contents(tmp_path) == before


def test_replay_goes_on_from_a_cursor_or_answers_reset(tmp_path):
    published = write(tmp_path, turns(0, 10))
    run = published[0].run

    def replayed(**cursor):
        reply = ask(tmp_path, "replay", stream="news", **cursor)
        found = [events.from_wire(msgpack.unpackb(body)) for body in reply["events"]]
        return "reset" if reply["reset"] else found

    assert replayed() == published
    assert replayed(run=run, after=3, limit=4) == published[3:7]
    assert replayed(run=run, after=10) == []
    assert replayed(run=run, after=11) == replayed(run="another", after=3) == "reset"
    assert ask(tmp_path, "cursors") == {"streams": {"news": {"run": run, "seq": 10}}}


def test_the_view_has_revisions_and_merges_applied_and_keeps_what_is_open(tmp_path):
    lost = events.AlarmRaised(at=0, kind="source_lost", start=0)
    write(
        tmp_path,
        entry(turn("t1", "a", 0, 5), turn("t2", "b", 5, 9), turn("t3", "b", 9, 12), lost),
        entry(events.TurnRetracted(at=12, id="t3"), turn("t1", "c", 0, 4), named("c", "ada", 12)),
        entry(content("c1", "music", 0, None), merged("b", "a", 13), merged("a", "c", 14)),
        entry(turn("t4", "c", 2 * HOUR, 2 * HOUR + 3), airing("r", "ad", 2 * HOUR, None)),
    )

    def outline(reply):
        return [(e["type"], e.get("id"), e.get("speaker")) for e in reply["events"]]

    snapshot = ask(tmp_path, "snapshot")["streams"]["news"]
    name, music = ("speaker.identified", None, "c"), ("content", "c1", None)
    alarm = ("alarm.raised", None, None)
    assert snapshot["seq"] == 12
    assert outline(snapshot) == [
        name,
        ("turn.revised", "t4", "c"),
        music,
        ("repeat", "r", None),
        alarm,
    ]
    early = ask(tmp_path, "timeline", stream="news", start_utc=ORIGIN + 4.5, end_utc=ORIGIN + 60)
    assert outline(early) == [name, ("turn.revised", "t2", "c"), music, alarm]
    with pytest.raises(CommandError, match="no such stream"):
        ask(tmp_path, "timeline", stream="nows", start_utc=0, end_utc=1)
    with read_journal(tmp_path) as reader:
        assert [each.id for each in reader.turns_of("c")] == ["t1", "t2", "t4"]
        assert [each.id for each in reader.turns_of("a")] == ["t2"]
        assert [each.id for each in reader.turns_between("news", 4, 5.5)] == ["t2"]
        assert vars(reader.speaker("b")) == {
            "id": "b", "stream": "news", "into": "a", "current": "c", "person": "ada"
        }  # fmt: skip


def test_a_snapshot_of_one_stream_reads_no_other(tmp_path):
    write(tmp_path, turns(0, 1), entry(turn("u", "s", 0, 1), stream="sport"))
    with closing(sqlite3.connect(tmp_path / "journal.sqlite3")) as database, database:
        database.execute("UPDATE streams SET run = CAST(x'ff' AS TEXT) WHERE stream = 'sport'")
    assert [*ask(tmp_path, "snapshot", streams=["news", "", "absent"])["streams"]] == ["news"]


def test_a_snapshot_names_the_speakers_who_were_heard_last(tmp_path):
    guests = [named(f"g{n}", "bo", at=n + 1) for n in range(1500)]
    write(tmp_path, entry(named("host", "ada"), *guests, turn("t", "host", 1500, 1501), at=DAY))
    snapshot = ask(tmp_path, "snapshot")["streams"]["news"]["events"]
    assert {each["speaker"] for each in snapshot} == {"host", *(f"g{n}" for n in range(501, 1500))}


def test_an_old_turn_keeps_its_place_when_it_is_revised_after_the_clock_was_set(tmp_path):
    later = ORIGIN + DAY
    write(tmp_path, entry(turn("t1", "a", 0, 5)), entry(turn("t2", "a", 5, 9), origin=later))
    write(tmp_path, entry(turn("t1", "b", 1, 5), at=9, origin=later))
    with read_journal(tmp_path) as reader:
        found = reader.turns_between("news", 0, 9)
    assert [(each.speaker, each.start_utc) for each in found] == [
        ("b", ORIGIN + 1),
        ("a", later + 5),
    ]


def test_resuming_tells_what_is_open_and_what_a_saved_engine_missed(tmp_path):
    correction = Correction("merge", "eve", "one voice", {"engine": "[]"})
    write(
        tmp_path,
        entry(merged("x", "a", 5), airing("r0", "ad", 1, 4)),
        entry(turn("t", "b", 20, None), replace(airing("r1", "k", 2, 3), at=20)),
        entry(merged("b", "a", 21), correction=correction),
        entry(named("a", "ada", 22)),
    )
    with closing(Journal(tmp_path)) as journal:
        resumed = journal.resume("news", since=10)
        assert journal.resume("sport") is None
    assert (resumed.standing.at, resumed.standing.seq) == (22, 6)
    assert [(each.id, each.speaker) for each in resumed.open] == [("t", "a")]
    repeat, merge, noted, name = resumed.changes
    assert (repeat.id, merge.speaker, name.person) == ("r1", "b", "ada")
    assert (noted.who, noted.why, noted.details) == ("eve", "one voice", {"engine": "[]"})


def live_for_days(state, retention, days, monkeypatch):
    """A hundred turns a day, pruned as a daemon would. Returns the file's size after each."""
    sizes = []
    with closing(Journal(state, retention)) as journal:
        for day in range(days):
            monkeypatch.setattr(time, "time", lambda day=day: ORIGIN + (day + 1) * DAY)
            starts = range(day * DAY, (day + 1) * DAY, 864)
            spoken = [turn(f"t{start:08}", f"s{day}", start, start + 10) for start in starts]
            journal.append([entry(*spoken, merged(f"s{day}", "host", starts[-1] + 10))])
            while journal.prune():
                pass
            with closing(sqlite3.connect(state / "journal.sqlite3")) as database:
                sizes.append(4096 * database.execute("PRAGMA page_count").fetchone()[0])
    return sizes


def test_retention_in_days_keeps_the_view_longer_and_the_file_flat(tmp_path, monkeypatch):
    sizes = live_for_days(tmp_path, Retention(event_days=2, report_days=10), 60, monkeypatch)
    assert sizes[-1] <= 1.1 * sizes[15]
    kept = exported(tmp_path)
    assert [event.seq for event in kept] == [*range(57 * 101 + 1, 60 * 101 + 1)]
    assert ask(tmp_path, "replay", stream="news", run=kept[0].run, after=5)["reset"]
    assert len(ask(tmp_path, "replay", stream="news")["events"]) == len(kept)
    report = ask(tmp_path, "report", by="speaker", start=ORIGIN)
    assert [(row["speaker"], row["turns"]) for row in report["rows"]] == [("host", 1000)]
    assert report["streams"][0]["removed_before_utc"] == ORIGIN + 50 * DAY
    with read_journal(tmp_path) as reader:
        assert len(reader.merged_into("host")) == 10


def test_a_daemon_with_no_limits_of_its_own_keeps_to_the_last_given(tmp_path, monkeypatch):
    live_for_days(tmp_path, Retention(event_days=100), 40, monkeypatch)
    for retention, days in ((Retention(), 40), (Retention(event_days=30), 31)):
        with closing(Journal(tmp_path, retention)) as journal:
            while journal.prune():
                pass
        assert len(exported(tmp_path)) == days * 101


def test_the_limits_are_read_once_and_nothing_goes_if_they_are_damaged(
    tmp_path, monkeypatch, caplog
):
    live_for_days(tmp_path, Retention(event_days=100), 40, monkeypatch)
    with closing(sqlite3.connect(tmp_path / "journal.sqlite3")) as database, database:
        database.execute("UPDATE retention SET limits = CAST(x'7bff' AS TEXT)")
    with closing(Journal(tmp_path)) as journal:
        assert not journal.prune() and not journal.prune()
        assert caplog.text.count("limits are damaged") == 1
        assert len(exported(tmp_path)) == 40 * 101
        journal.retention = Retention(event_days=30)
        while journal.prune():
            pass
    assert len(exported(tmp_path)) == 31 * 101


def test_retention_in_bytes_gives_up_events_first_and_then_says_so(tmp_path, monkeypatch, caplog):
    sizes = live_for_days(tmp_path, Retention(max_gigabytes=0.001), 130, monkeypatch)
    assert max(sizes) <= 1_000_000
    assert len(exported(tmp_path)) == 101
    assert 50 * 100 < ask(tmp_path, "report")["rows"][0]["turns"] < 130 * 100
    assert "reports are losing their oldest hours" in caplog.text


def test_a_folder_has_one_holder_who_can_be_found(tmp_path):
    state = tmp_path / "new"
    assert holder(state) is None and not state.exists()
    with FolderLock(state) as lock:
        assert state.stat().st_mode & 0o777 == 0o700
        lock.announce("ipc:///run/control")
        assert holder(state) == "ipc:///run/control"
        with pytest.raises(FolderBusy, match="in use by the daemon at ipc:///run/control"):
            FolderLock(state)
    assert holder(state) is None
    with FolderLock(state):
        assert holder(state) == ""
