import io
import os
import shutil
import tempfile
import threading
import time
import tracemalloc
import wave
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from processes import DEMO, assert_one_line, streamdiar, wait_for
from recordings import RATE, delay, read, save, warble

from streamdiar import Control
from streamdiar.store.recordings import (
    Recorder,
    RecordingError,
    RecordingSettings,
    cut_range,
    read_range,
)

SOUND = warble(30).astype(np.float32)
EPOCH = 1.8e9


def recorder_on(state, **limits):
    return closing(Recorder(state, RecordingSettings(enabled=True, **limits)))


def record(state, *stretches, stream="radio", origin=EPOCH, sound=SOUND, **limits):
    """One run of a daemon, which hears these stretches of the sound."""
    with recorder_on(state, **limits) as recorder:
        tap = recorder.tap(stream, lambda seconds: origin + seconds)
        for start, end in stretches:
            for position in range(round(start * RATE), round(end * RATE), 3_200):
                tap(position, sound[position : min(position + 3_200, round(end * RATE))])


def files(state):
    return sorted(state.glob("recordings/*/*"))


def assert_alike(samples, expected):
    assert len(samples) == len(expected)
    assert np.corrcoef(samples, expected)[0, 1] > 0.8  # which one sample's shift would spoil


@pytest.fixture(scope="module")
def broken_up(tmp_path_factory):
    """Short segments, a gap from 9.01 to 12, and a restart with another from 20 to 21."""
    state = tmp_path_factory.mktemp("state")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("streamdiar.store.recordings.recorder.LONGEST_SAMPLES", 4 * RATE + 7)
        record(state, (0, 9.01), (12, 20))
        record(state, (21, 30))
    return state


@settings(max_examples=25)
@given(st.integers(0, 25 * RATE), st.integers(4 * RATE, 5 * RATE), st.booleans())
def test_any_range_is_exact_across_segments_gaps_and_restarts(broken_up, first, count, utc):
    expected = SOUND.copy()
    expected[round(9.01 * RATE) : 12 * RATE] = expected[20 * RATE : 21 * RATE] = 0
    start = first / RATE + EPOCH * utc
    samples = read_range(broken_up, "radio", start, start + count / RATE, utc=utc)
    expected = expected[first : first + count]
    if utc:  # a file's name has its time to the millisecond
        samples, expected = (
            np.abs(each[: 4 * RATE]).reshape(40, -1).mean(1) for each in (samples, expected)
        )
        assert np.abs(samples - expected).max() < 0.04
    else:
        assert_alike(samples, expected)
        assert not samples[expected == 0][1:].any()


@pytest.mark.parametrize(
    ("stream", "start", "end", "cause"),
    [
        ("radio", 10, 11, "nothing is recorded"),
        ("radio", 5, 4, "must end after it starts"),
        ("radio", 0, 3_601, "an hour at most"),
        ("../state", 0, 1, "has no recording"),
    ],
)
def test_a_range_that_cannot_be_given_says_why(broken_up, stream, start, end, cause):
    with pytest.raises(RecordingError, match=cause):
        read_range(broken_up, stream, start, end)


def test_a_long_cut_holds_little_more_than_its_file(broken_up):
    tracemalloc.start()
    cut = cut_range(broken_up, "radio", -55, 1745, utc=False, form="wav")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * len(cut.audio)
    assert (cut.seconds, round(cut.recorded_seconds)) == (1800, 26)
    with wave.open(io.BytesIO(cut.audio)) as file:
        assert file.getnframes() == 1800 * RATE
        samples = np.frombuffer(file.readframes(64 * RATE), "<i2")
    assert_alike(samples[59 * RATE : 61 * RATE], SOUND[4 * RATE : 6 * RATE])  # two minutes meet


def test_recordings_are_private_and_stay_in_their_folder(tmp_path):
    record(tmp_path, (0, 1), stream="..")
    assert len(files(tmp_path)) == 1
    assert not any(path.stat().st_mode & 0o077 for path in tmp_path.rglob("*"))


@settings(max_examples=15)
@given(st.integers(0, 9_000))
def test_a_file_cut_short_anywhere_gives_what_it_has(broken_up, size):
    with tempfile.TemporaryDirectory() as folder:
        state = Path(shutil.copytree(broken_up, folder, dirs_exist_ok=True))
        os.truncate(files(state)[0], size)
        samples = read_range(state, "radio", 0, 8)
    kept = np.flatnonzero(samples[: 4 * RATE]).max(initial=0)
    assert kept >= (size / 4_000 - 0.6) * RATE
    if kept:
        assert_alike(samples[:kept], SOUND[:kept])
    assert_alike(samples[4 * RATE :], SOUND[4 * RATE : 8 * RATE])


@pytest.mark.parametrize("start", [0, 2, 8])
def test_damage_within_a_file_does_not_shift_what_follows(tmp_path, start):
    record(tmp_path, (0, 12))
    [file] = files(tmp_path)
    data = bytearray(file.read_bytes())
    data[len(data) // 4] ^= 1
    file.write_bytes(data)
    assert_alike(read_range(tmp_path, "radio", start, 12)[-4 * RATE :], SOUND[8 * RATE : 12 * RATE])


def test_a_timeline_that_began_again_does_not_play_the_old_one(tmp_path):
    record(tmp_path, (0, 10))
    record(tmp_path, (0, 2), (4, 6), origin=EPOCH + 100, sound=SOUND[::-1])
    samples = read_range(tmp_path, "radio", 0, 10)
    assert_alike(samples[: 2 * RATE], SOUND[::-1][: 2 * RATE])
    assert not samples[2 * RATE : 4 * RATE].any()
    assert_alike(read_range(tmp_path, "radio", EPOCH, EPOCH + 10, utc=True), SOUND[: 10 * RATE])


def test_utc_ranges_follow_a_step_in_the_clock(tmp_path):
    with recorder_on(tmp_path) as recorder:
        tap = recorder.tap("radio", lambda seconds: EPOCH + seconds + 60 * (seconds >= 6))
        for second in range(10):
            tap(second * RATE, SOUND[second * RATE :][:RATE])
    after = read_range(tmp_path, "radio", EPOCH + 67, EPOCH + 69, utc=True)
    assert_alike(after, SOUND[7 * RATE : 9 * RATE])


def test_the_oldest_go_first_by_size_and_by_age(tmp_path):
    record(tmp_path, *((n, n + 2) for n in range(0, 30, 3)))
    before = files(tmp_path)
    record(tmp_path, max_gigabytes=30e-6)
    kept = files(tmp_path)
    assert 2 < len(kept) < 8
    assert kept == before[-len(kept) :]
    assert sum(path.stat().st_size for path in kept) <= 30_000

    os.utime(kept[0], (0, time.time() - 8 * 86_400))
    Recorder(tmp_path, RecordingSettings()).close()  # as a daemon with no [recording] has
    assert files(tmp_path) == kept
    record(tmp_path)
    assert files(tmp_path) == kept[1:]


def test_a_full_disk_is_reported_and_recording_resumes(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("streamdiar.store.recordings.recorder._ROUND_SECONDS", 0.02)
    monkeypatch.setattr("streamdiar.store.recordings.recorder._RETRY_SECONDS", 0.0)
    with recorder_on(tmp_path) as recorder:
        tap = recorder.tap("radio", lambda seconds: EPOCH + seconds)
        tap(0, SOUND[: 2 * RATE])
        (first,) = wait_for(lambda: [path for path in files(tmp_path) if path.stat().st_size])
        first.unlink()
        first.symlink_to("/dev/full")
        tap(2 * RATE, SOUND[2 * RATE : 4 * RATE])
        assert "No space left" in wait_for(lambda: recorder.trouble("radio"))
        wait_for(lambda: "No space left" in caplog.text)
        first.unlink()
        tap(4 * RATE, SOUND[4 * RATE : 6 * RATE])
        wait_for(lambda: not recorder.trouble("radio"))
    assert_alike(read_range(tmp_path, "radio", 4, 6), SOUND[4 * RATE : 6 * RATE])


def test_a_disk_that_hangs_holds_up_nobody(tmp_path, monkeypatch):
    freed, usage = threading.Event(), shutil.disk_usage
    monkeypatch.setattr(shutil, "disk_usage", lambda path: freed.wait() and usage(path))
    monkeypatch.setattr("streamdiar.store.recordings.recorder._MOST_WAITING_SAMPLES", 5 * RATE)
    with recorder_on(tmp_path) as recorder:
        tap = recorder.tap("radio", lambda seconds: EPOCH + seconds)
        for second in range(30):
            tap(second * RATE, SOUND[second * RATE :][:RATE])
        assert "fallen behind" in recorder.trouble("radio")
        freed.set()


def test_a_daemon_records_only_when_asked_and_cuts_out_what_was_said(station, tmp_path):
    speech = read(DEMO)[5 * RATE : 19 * RATE]
    save(tmp_path / "a.wav", speech)
    os.mkfifo(tmp_path / "waiting")  # keeps the daemon running
    streams = "[[streams]]\nsource = 'a.wav'\n"
    (tmp_path / "c.toml").write_text(
        f"state = 's'\nspeed = inf\n{streams}record = true\n{streams}"
        "[[streams]]\nsource = 'waiting'"
    )
    state = tmp_path / "s"

    def cut(*arguments):
        return streamdiar("cut", "--state", state, *arguments, cwd=tmp_path)

    with station.daemon("--config", tmp_path / "c.toml") as daemon:
        station.listen_until(
            lambda event: (event.stream, event.type, event.at) == ("a", "heartbeat", 14)
        )
        wait_for(lambda: [path for path in files(state) if path.stat().st_size > 25_000])
        reply = Control(station.control, 60).request("recording.cut", stream="a", start=2, end=5)
        daemon.kill()
    assert [path.parent.name for path in files(state)] == ["a.stream"]
    assert (reply["media_type"], reply["recorded_seconds"]) == ("audio/ogg", 3)
    (tmp_path / "reply.opus").write_bytes(reply["audio"])
    assert delay(read(tmp_path / "reply.opus"), speech[2 * RATE :], 1) == (0, pytest.approx(1, 0.2))

    turns = [e for e in station.heard if e.stream == "a" and e.type.startswith("turn.")]
    latest = {turn.id: turn for turn in turns}.values()
    turn = next(turn for turn in latest if turn.type != "turn.retracted" and turn.end)
    assert_one_line(cut(turn.id, "--out", "turn.wav"), 0, "turn.wav")
    heard = read(tmp_path / "turn.wav")
    assert len(heard) / RATE == pytest.approx(turn.end - turn.start)
    assert delay(heard, speech[round(turn.start * RATE) :], 0.2) == (0, pytest.approx(1, 0.2))

    assert_one_line(cut(turn.id, "--out", "turn.wav"), 1, "already exists")
    assert_one_line(cut("nobody", "--out", "b.opus"), 1, "nobody", "not a turn")
    part = cut("--stream", "a", "--from", "12.5", "--to", "20", "--out", "part.opus")
    assert_one_line(part, 0, "7.5 s", "were not recorded")
    assert len(read(tmp_path / "part.opus")) == 7.5 * RATE
