"""Crashes, damaged files and full disks, with real processes."""

import os
import resource
import signal
import time
from dataclasses import replace

import psutil
import pytest
from installation import (
    AFTER_A_COMMIT,
    BEFORE_CLASSIFYING,
    IN_A_COMMIT,
    assert_sound,
    radio,
    site,
    talk,
)
from processes import DEMO, assert_one_line, streamdiar, talk_seconds, view_of, wait_for
from recordings import RATE, read, save

from streamdiar.client import Refused
from streamdiar.engine import SavedHistory, SavedSpeakers, snapshot
from streamdiar.store.engines import SavedPart

__all__ = ["site", "talk"]


def numbered(events):
    return [event for event in events if event.type != "heartbeat"]


def speakers(events):
    return {turn.speaker for turn in view_of(events).turns()}


def test_after_kill_9_a_live_stream_goes_on_with_an_exact_gap(site):
    with radio() as address:
        site.configure(air=address, gone=address)
        with site.run() as daemon:
            site.hear("turn.started", stream="gone")
            site.hear("heartbeat", stream="air")
            daemon.kill()
            site.finish(daemon)
        killed = time.time()
        site.configure(air=address)
        with site.run() as daemon:
            gap = site.hear("gap", stream="air")
            later = site.hear("content", lambda event: event.start >= gap.end)
            site.stop(daemon)
    assert gap.reason == "restart"
    assert gap.start_utc < killed < gap.end_utc <= later.start_utc < time.time()
    assert gap.end - gap.start == pytest.approx(gap.end_utc - gap.start_utc, abs=0.1)
    for stream, stored in site.journal().items():
        assert_sound(stored)
        assert all(stored[event.seq - 1] == event for event in numbered(site.of(stream)))
    times = [event.at for event in site.of("air")]
    assert times == sorted(times)


def test_after_kill_9_a_file_plays_again_and_its_presenter_keeps_the_id(site):
    site.configure(demo=DEMO)
    with site.run("--speed", 4) as daemon:
        presenter = site.hear("turn.ended").speaker
        file = SavedPart(site.state, "demo", "speakers")
        wait_for(lambda: (data := file.read()) and presenter in SavedSpeakers.load(data).ids)
        daemon.kill()
        site.finish(daemon)
    before = site.journal()["demo"]
    with site.run("--speed", "inf") as daemon:
        site.finish(daemon)
    stored = site.journal()["demo"]
    assert_sound(stored)
    assert site.heard[-1].at >= before[-1].at + 39
    assert presenter in {
        turn.speaker for turn in view_of(stored).turns() if turn.start > before[-1].at
    }
    assert not [event for event in stored if event.type in ("gap", "alarm.raised")]
    assert {path.stat().st_mode & 0o077 for path in [site.state, *site.state.rglob("*")]} == {0}


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP], ids=["dead", "stuck"])
def test_a_worker_is_replaced_while_the_other_goes_on(site, talk, blow):
    site.configure("workers = 2\nstuck_seconds = 2\nspeed = 4", hit=talk, spared=talk)
    with site.run() as daemon:
        site.hear("turn.started", stream="hit")
        hit, spared = site.status("hit")["worker"], site.status("spared")["worker"]
        os.kill(hit, blow)
        wait_for(lambda: site.status("hit")["worker"] not in (hit, None))
        at = site.status("hit")["at"]
        site.hear("turn.started", lambda event: event.start > at, stream="hit")
        assert site.status("spared")["worker"] == spared
        log = site.stop(daemon)
    assert f"worker {hit} " in log
    assert not psutil.pid_exists(hit)
    for stream, stored in site.journal().items():
        assert_sound(stored)
        assert stored == numbered(site.of(stream))
        assert not site.of(stream, "gap")


def test_a_stream_that_kills_workers_is_isolated_and_skips_the_cause(site):
    site.configure("workers = 1\nspeed = 8", bad=DEMO, good=DEMO)
    sabotage = "if job.stream == 'bad' and now <= 8 < now + seconds: os._exit(70)"
    with site.run(sabotage=sabotage) as daemon:
        log = site.finish(daemon)
    assert daemon.returncode == 0
    assert [line.split("it ran ")[1] for line in log.splitlines() if "status 70" in line][2:] == [
        "bad"
    ]
    (gap,) = site.of("bad", "gap")
    assert (gap.reason, gap.start <= 8 < gap.end <= gap.start + 3) == ("engine_failed", True)
    assert not site.of("good", "gap")
    for stored in site.journal().values():
        assert_sound(stored)
        assert talk_seconds(stored) > 15


@pytest.fixture
def many(tmp_path):
    """Enough streams that their engines take turns."""
    short = save(tmp_path / "short.wav", read(DEMO)[5 * RATE : 13 * RATE])
    return {f"good-{number}": short for number in range(33)}


def test_a_slow_turn_of_many_engines_is_not_stuck_and_one_that_fails_in_it_fails_alone(site, many):
    site.configure("workers = 1\nspeed = inf\nstuck_seconds = 2", **many)
    sabotage = "time.sleep(0.15 * (hearing.now <= 8)); assert next(calls) != 40"
    with site.run(sabotage=sabotage, place=BEFORE_CLASSIFYING) as daemon:
        log = daemon.communicate(timeout=90)[1]
    assert log.count("its engine failed") == 1 and "it ran" not in log
    assert all(talk_seconds(stored) > 1 for stored in site.journal().values())


def test_among_many_streams_that_take_turns_only_the_one_that_kills_workers_is_blamed(site, many):
    site.configure("workers = 1\nspeed = 8", **many, bad=many["good-0"])
    sabotage = "if job.stream == 'bad' and now <= 3 < now + seconds: os._exit(70)"
    with site.run(sabotage=sabotage) as daemon:
        log = site.finish(daemon)
    deaths = [line.split("it ran ")[1] for line in log.splitlines() if "status 70" in line]
    assert deaths[3:] == ["bad"]  # nobody is blamed for the first
    for stream, stored in site.journal().items():
        assert_sound(stored)
        assert any(event.type == "gap" for event in stored) == (stream == "bad")
        assert talk_seconds(stored) > 1


def test_a_file_whose_engine_always_fails_is_given_up_alone(site):
    site.configure("workers = 1\nspeed = 8", bad=DEMO, good=DEMO)
    with site.run(sabotage="assert job.stream != 'bad' or not seconds") as daemon:
        log = daemon.communicate(timeout=90)[1]
    assert daemon.returncode == 1
    assert "demo.opus: given up, as its engine failed with AssertionError" in log
    assert "it ran" not in log
    assert talk_seconds(site.journal()["good"]) > 20


def test_a_save_that_no_engine_can_start_from_is_set_aside(site):
    site.configure("speed = inf", demo=DEMO)
    with site.run() as daemon:
        site.finish(daemon)
    file = SavedPart(site.state, "demo", "history")
    file.write(file.header(), snapshot.dump(replace(SavedHistory.load(file.read()), turns=[0])))
    with site.run() as daemon:
        log = daemon.communicate(timeout=90)[1]
    assert daemon.returncode == 0
    assert "may be why its engine fails" in log
    assert talk_seconds(site.journal()["demo"]) > 40


def test_no_worker_outlives_a_killed_daemon_even_if_it_is_stuck(site, talk):
    site.configure("workers = 2", one=talk, two=talk)
    with site.run() as daemon:
        workers = site.ask("status")["workers"]
        assert {child.pid for child in psutil.Process(daemon.pid).children()} == set(workers)
        os.kill(workers[0], signal.SIGSTOP)
        daemon.kill()
        site.finish(daemon)  # returns only once the workers have let go of the log's pipe


def test_two_daemons_cannot_share_a_state_folder(site, talk):
    site.configure(talk=talk)
    with site.run() as daemon:
        site.ask("status")
        second = streamdiar("run", talk, "--state", site.state, "--events", f"{site.events}2")
        site.stop(daemon)
    assert_one_line(second, 1, site.state, site.control)


def test_a_temporary_state_is_removed_even_after_a_crash(station, talk, tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with station.daemon(talk, env=environment) as daemon:
        station.listen_until(lambda event: event.at > 0)
    (left,) = tmp_path.iterdir()
    os.utime(left, (0, 0))
    with station.daemon(DEMO, "--speed", "inf", env=environment) as daemon:
        station.finish(daemon)
    assert not list(tmp_path.iterdir())


def test_damaged_files_raise_the_alarm_and_are_kept_while_the_feed_runs(site):
    site.configure("speed = inf", torn=DEMO, foreign=DEMO, whole=DEMO)
    with site.run() as daemon:
        site.finish(daemon)
    known, site.heard = speakers(site.of("whole")), []
    named = min(known)
    naming = ["people", "name", named, "host", "--state", site.state, "--profile", "builtin"]
    assert streamdiar(*naming).returncode == 0
    torn = SavedPart(site.state, "torn", "history").path
    torn.write_bytes(torn.read_bytes()[:-100])
    foreign = SavedPart(site.state, "foreign", "speakers")
    voices = replace(SavedSpeakers.load(foreign.read()), voiceprint_digests=["another model"])
    foreign.write(foreign.header(), snapshot.dump(voices))
    spoilt = {torn.read_bytes(), foreign.path.read_bytes()}

    with site.run() as daemon:
        log = site.finish(daemon)
    assert daemon.returncode == 0
    assert "another model or profile" in log
    assert {path.read_bytes() for path in site.state.glob("engines/*.aside")} == spoilt
    alarms = [(event.stream, event.kind) for event in site.heard if event.type == "alarm.raised"]
    assert sorted(alarms) == [("foreign", "storage"), ("torn", "storage")]
    assert speakers(site.of("whole")) <= known
    for stream in ("torn", "foreign"):
        assert talk_seconds(site.of(stream)) > 20
        assert_sound(site.journal()[stream])

    before, site.heard = site.of("whole")[-1], []
    for name in ("journal", "clips"):
        (site.state / f"{name}.sqlite3").write_bytes(b"not a database" * 1000)
    with site.run() as daemon:
        site.finish(daemon)
    after = numbered(site.of("whole"))
    assert (after[0].kind, after[0].seq, after[0].run != before.run) == ("storage", 1, True)
    assert after[0].at >= before.at
    assert (named, "host") in [
        (e.speaker, e.person) for e in site.of("whole", "speaker.identified")
    ]
    assert talk_seconds(after) > 20
    assert (site.state / "clips.sqlite3").read_bytes() == b"not a database" * 1000


@pytest.mark.parametrize("place", [IN_A_COMMIT, AFTER_A_COMMIT], ids=["syncing", "tidying"])
def test_while_the_disk_hangs_events_go_out_in_a_new_run_and_are_stored_later(site, talk, place):
    hang = site.folder / "hang"
    site.configure("speed = 8", talk=talk)
    sabotage = f"while os.path.exists('{hang}'): time.sleep(0.01)"
    with site.run(sabotage=sabotage, place=place) as daemon:
        before = site.hear("turn.started")
        hang.touch()
        first = site.listen_until(lambda event: not event.stored)
        assert site.journal()["talk"] == numbered(site.heard)[:-1]
        assert (first.type, first.kind, first.seq) == ("alarm.raised", "storage", 1)
        assert site.hear("turn.started", stored=False).run == first.run != before.run
        hang.unlink()
        assert site.hear("alarm.cleared", kind="storage").run == first.run
        assert "has not answered" in site.stop(daemon)
    assert site.journal()["talk"] == [replace(e, stored=True) for e in numbered(site.heard)]


def test_damage_that_only_a_reader_meets_raises_the_alarm(site, talk):
    site.configure(talk=talk)
    with site.run() as daemon:
        site.hear("content")
        (site.state / "clips.sqlite3").write_bytes(b"not a database" * 1000)
        with pytest.raises(Refused, match="backup"):
            site.ask("clips.list")
        assert site.hear("alarm.raised", kind="storage").stored
        assert "clips.sqlite3" in site.stop(daemon)


@pytest.mark.parametrize("crash", [False, True], ids=["space returns", "killed meanwhile"])
def test_on_a_full_disk_events_go_out_unstored_under_an_alarm(site, talk, crash):
    site.configure("speed = 4", talk=talk)
    with site.run() as daemon:
        site.hear("turn.started")
        resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
        first = site.listen_until(lambda event: not event.stored)
        assert (first.type, first.kind) == ("alarm.raised", "storage")
        unstored = site.hear("turn.started", stored=False)
        if crash:
            daemon.kill()
            site.finish(daemon)
        else:
            resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
            assert site.hear("alarm.cleared", kind="storage").stored
            assert "events are stored again" in site.stop(daemon)
    if crash:
        with site.run() as daemon:
            assert site.hear("turn.started").run != unstored.run
    else:
        stored = site.journal()["talk"]
        assert_sound(stored)
        assert stored == [replace(event, stored=True) for event in numbered(site.heard)]
        assert len(site.of("talk", "alarm.raised")) == 1
