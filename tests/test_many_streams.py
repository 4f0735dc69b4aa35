"""Reloading, overload and lost sources, with real processes."""

import os
import signal

import pytest
from installation import BEFORE_DECODING, assert_sound, radio, site, talk
from processes import DEMO, free_port, wait_for
from recordings import RATE, read

from streamdiar.client import Refused
from streamdiar.engine import SavedHistory
from streamdiar.store.engines import SavedPart

__all__ = ["site", "talk"]


def test_a_reload_changes_only_what_was_changed(site, talk):
    site.configure("speed = 4", kept=talk, removed=talk, changed=talk)
    with site.run() as daemon:
        site.hear("turn.started", stream="removed")
        worker = site.status("kept")["worker"]

        site.configure("speed = 5", added=talk, kept=talk, changed=DEMO)
        assert site.ask("reload") == {
            "added": ["added"],
            "removed": ["removed"],
            "restarted": ["changed"],
            "needs_restart": ["speed"],
        }
        site.hear("turn.started", stream="added")

        for settings, source, cause in [("sped = 1", talk, "speed?"), ("", "no.wav", "no such")]:
            site.configure(settings, other=source)
            with pytest.raises(Refused, match=f"old configuration stays.*{cause}"):
                site.ask("reload")
        daemon.send_signal(signal.SIGHUP)
        assert any("reload refused" in line and "no.wav" in line for line in daemon.stderr)
        assert {each["name"] for each in site.ask("status")["streams"]} == {
            "added",
            "kept",
            "changed",
        }

        site.configure("speed = 4", kept=talk, removed=talk)
        left_at = site.of("removed")[-1].at
        daemon.send_signal(signal.SIGHUP)
        site.hear("turn.started", lambda event: event.start >= left_at, stream="removed")
        assert site.status("kept")["worker"] == worker
        site.stop(daemon)
    journal = site.journal()
    for stored in journal.values():
        assert_sound(stored)
    engines = {event.id.split("-")[0] for event in journal["kept"] if event.type == "content"}
    assert len(engines) == 1


def test_a_reload_shrinks_running_histories_to_keep_the_memory_budget(site, talk):
    site.configure("repeat_memory_mb = 40", first=talk)
    with site.run() as daemon:
        site.hear("turn.started")
        site.configure("repeat_memory_mb = 40", first=talk, second=talk)
        site.ask("reload")
        site.hear("content", stream="second")
        assert "each stream has 20 MB" in site.stop(daemon)
    saves = (SavedPart(site.state, name, "history").read() for name in ("first", "second"))
    first, second = (SavedHistory.load(data).repeats.horizon_samples for data in saves)
    assert first == second


def test_replacing_every_stream_does_not_end_the_daemon(site, talk):
    site.configure(old=talk)
    with site.run() as daemon:
        site.ask("status")
        site.configure(new=talk)
        site.ask("reload")
        site.hear("content", stream="new")
        site.stop(daemon)


def test_overload_raises_an_alarm_holds_files_back_and_bounds_the_lag(site, talk):
    slow = site.folder / "slow"
    slow.touch()
    sabotage = f"if job.stream == 'air' and os.path.exists('{slow}'): time.sleep(2 * seconds)"
    with radio() as address:
        site.configure("workers = 2\nbuffer_seconds = 2", air=address, file=talk)
        with site.run(sabotage=sabotage) as daemon:
            site.hear("alarm.raised", kind="overload", stream="air")
            gap = site.hear("gap", reason="overload")
            held = [site.hear("heartbeat", stream="file").at for _ in range(3)]
            assert site.status("air")["dropped"] >= gap.end - gap.start
            slow.unlink()
            site.hear("alarm.cleared", kind="overload")
            site.hear("heartbeat", lambda event: event.at > held[-1], stream="file")
            site.stop(daemon)
    assert held[1] == held[2]
    assert max(event.lag for event in site.of("air", "heartbeat")) <= 5
    assert not site.of("file", "gap")
    assert_sound(site.journal()["air"])


def test_decoding_that_falls_behind_is_lag_and_overload_too(site):
    slow = site.folder / "slow"
    sabotage = f"if os.path.exists('{slow}'): time.sleep(5 * seconds)"
    with radio() as address:
        site.configure(air=address)
        with site.run(sabotage=sabotage, place=BEFORE_DECODING) as daemon:
            site.hear("heartbeat", lambda event: event.at > 1)
            slow.touch()
            site.hear("alarm.raised", kind="overload")
            site.hear("heartbeat", lambda event: event.lag > 10)
            gap = site.hear("gap")
            assert site.status("air")["dropped"] >= gap.end - gap.start - 0.01 > 5
            site.stop(daemon)
    assert gap.reason == "overload"
    assert [event.kind for event in site.of("air", "alarm.raised")] == ["overload"]


def test_a_source_that_is_down_has_an_alarm_until_it_is_back(site):
    port = free_port()
    site.configure(air=f"http://me:secret@127.0.0.1:{port}/radio")
    with site.run() as daemon:
        raised = site.hear("alarm.raised", kind="source_lost")
        assert raised.start_utc == pytest.approx(site.hear("heartbeat").utc, abs=30)
        lost = site.status("air")
        os.kill(lost["worker"], signal.SIGKILL)
        with radio(port):
            cleared = site.hear("alarm.cleared", kind="source_lost")
            site.hear("content")
            log = site.stop(daemon)
    (gap,) = site.of("air", "gap")
    assert (gap.start, gap.end) == (raised.start, cleared.end)
    assert (lost["state"], lost["alarms"]) == ("lost", ["source_lost"])
    assert "secret" not in f"{log}{lost}"


def test_a_clip_added_meanwhile_reaches_running_engines_and_their_successors(site, talk):
    pcm = (read(DEMO)[12 * RATE : 18 * RATE] * 32767).astype("<i2")
    site.configure("speed = 8", talk=talk)
    with site.run() as daemon:
        site.ask("clips.add", key="report", pcm=pcm.tobytes())
        site.hear("repeat", clip="report")
        os.kill(site.status("talk")["worker"], signal.SIGKILL)
        wait_for(lambda: site.ask("status")["worker_restarts"])
        at = site.status("talk")["at"]
        site.hear("repeat", lambda event: event.start > at, clip="report")
        site.stop(daemon)
    assert_sound(site.journal()["talk"])
