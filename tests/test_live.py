"""Live audio, through the daemon, to a subscriber in another process."""

import ctypes.util
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from itertools import cycle

import numpy as np
import pytest
from processes import (
    DEMO,
    assert_one_line,
    assert_well_formed,
    free_port,
    streamdiar,
    talk_seconds,
    view_of,
    wait_for,
)
from recordings import RATE, read, save
from servers import icecast, play, pulseaudio, trickle

from streamdiar import Control


@pytest.fixture(scope="module")
def speech():
    return read(DEMO)[5 * RATE : 19 * RATE]


@pytest.fixture
def sound_server(require, socket_folder):
    installed = shutil.which("pulseaudio") and ctypes.util.find_library("portaudio")
    require(installed, "needs pulseaudio, pulseaudio-utils, libasound2-plugins and libportaudio2")
    with pulseaudio(socket_folder) as environment:
        yield environment


@pytest.fixture
def pieces(require, socket_folder, speech):
    """Endless MP3 for icecast, 0.1 s at a time."""
    require(shutil.which("icecast2"), "needs icecast2")
    options = {"write_xing": "0", "id3v2_version": "0"}
    mp3 = socket_folder / "a.mp3"
    data = save(mp3, speech, codec="libmp3lame", bit_rate=64_000, options=options).read_bytes()
    return cycle(data[at : at + 800] for at in range(0, len(data), 800))


@pytest.fixture
def radio(socket_folder, pieces):
    with icecast(socket_folder) as (address, feed):
        yield address, feed, pieces


def an_alarm(kind):
    return lambda event: event.type == kind and event.kind == "source_lost"


def a_second_of_talk(station):
    return lambda _: talk_seconds(station.heard) > 1


def test_a_sound_card_comes_out_as_turns(station, sound_server, speech, tmp_path):
    assert "device:pulse " in streamdiar("devices", env=sound_server).stdout
    opposed = np.stack([speech, -speech], axis=1)  # silence, if the pair were summed
    opposed.tofile(tmp_path / "speech.f32")
    with station.daemon("device:pulse", env=sound_server) as daemon:
        station.listen_until(lambda event: event.at > 0)
        began = time.time()
        with play(tmp_path / "speech.f32", sound_server):
            turn = station.listen_until(lambda event: event.type == "turn.started")
            station.listen_until(a_second_of_talk(station))
            daemon.send_signal(signal.SIGINT)
            station.finish(daemon)
    assert daemon.returncode == 0
    assert_well_formed(station.heard)
    assert turn.stream == "pulse"
    assert began - 1 < turn.start_utc < time.time()


def test_an_unknown_card_is_explained_and_waited_for(station, sound_server):
    with station.daemon("device:no such card", env=sound_server) as daemon:
        station.listen_until(an_alarm("alarm.raised"))
        daemon.terminate()
        log = station.finish(daemon)
    (line,) = [line for line in log.splitlines() if "device:no such card" in line]
    assert "streamdiar devices" in line
    assert "'pulse'" in line


def test_without_portaudio_the_message_says_what_to_install():
    script = "import ctypes.util as u; u.find_library = lambda _: None; import streamdiar.__main__"
    result = subprocess.run(
        [sys.executable, "-c", script, "devices"], capture_output=True, text=True
    )
    if sys.platform == "linux":
        assert_one_line(result, 1, "libportaudio2")
    else:
        assert result.returncode == 0  # the wheel brings its own


def test_a_portaudio_that_cannot_start_is_explained(station, tmp_path):
    (tmp_path / "sounddevice.py").write_text("raise Exception('no server', -9999)")
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    assert_one_line(streamdiar("devices", env=environment), 1, "cannot be listed (no server)")
    with station.daemon("device:", env=environment) as daemon:
        station.listen_until(an_alarm("alarm.raised"))
        daemon.terminate()
        assert "cannot be listed (no server)" in station.finish(daemon)


def test_an_icecast_stream_comes_out_as_turns_before_and_after_an_outage(
    station, socket_folder, pieces
):
    port = free_port()
    address = f"http://127.0.0.1:{port}/radio.mp3"
    with ExitStack() as stack:
        with icecast(socket_folder, port) as (_, feed), trickle(feed.sendall, pieces, 0.1):
            daemon = stack.enter_context(station.daemon(address.replace("//", "//me:secret@")))
            station.listen_until(lambda event: event.type == "turn.started")
        stopped = time.time()
        raised = station.listen_until(an_alarm("alarm.raised"))
        assert not view_of(station.heard).speaking()
        status = Control(station.control, 60).status()
        with icecast(socket_folder, port) as (_, feed), trickle(feed.sendall, pieces, 0.1):
            cleared = station.listen_until(an_alarm("alarm.cleared"))
            station.listen_until(lambda event: event.type == "turn.started")
            daemon.terminate()
            log = station.finish(daemon)
    assert daemon.returncode == 0
    assert_well_formed(station.heard)
    (gap,) = [e for e in station.heard if e.type == "gap" and e.reason == "source_lost"]
    assert (gap.start, gap.end) == (raised.start, cleared.end)
    assert gap.start_utc - 0.5 < stopped < gap.end_utc + 0.5  # all that UTC times promise
    assert address in log
    assert "secret" not in f"{log}{status}{station.heard}"


def test_a_live_source_does_not_wait_for_a_stuck_engine(station, radio, tmp_path):
    address, feed, pieces = radio
    (tmp_path / "c.toml").write_text(f"buffer_seconds = 2\n[[streams]]\nsource = '{address}'")
    control = Control(station.control, 60)
    with (
        trickle(feed.sendall, pieces, 0.02),
        station.daemon("--config", tmp_path / "c.toml") as run,
    ):
        station.listen_until(lambda event: event.at > 0)
        before = control.status()
        os.kill(before["workers"][0], signal.SIGSTOP)
        try:
            already = before["streams"][0]["dropped"]
            wait_for(lambda: control.status()["streams"][0]["dropped"] > already + 3)
        finally:
            os.kill(before["workers"][0], signal.SIGCONT)
        run.terminate()
        station.finish(run)
    assert run.returncode == 0
    assert_well_formed(station.heard)
    gaps = [event for event in station.heard if event.type == "gap" and event.reason == "overload"]
    assert sum(gap.end - gap.start for gap in gaps) > already + 3
