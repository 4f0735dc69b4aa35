"""Feeds from real servers and sound cards, which go away and come back."""

import ctypes.util
import logging
import shutil
import socket
import threading
import time
from contextlib import ExitStack, contextmanager
from itertools import cycle
from pathlib import Path

import numpy as np
import pytest
from processes import free_port, wait_for
from recordings import RATE, delay, save, warble
from servers import icecast, play, pulseaudio, sender, trickle

from streamdiar.capture import Down, Lost, SourceSpec, Up
from streamdiar.capture.card_reader import choose
from streamdiar.service.feed import Feed

CLEAN = warble(20)
MP3_BYTES_A_SECOND = 8_000


class Heard:
    def __init__(self, feed):
        self.feed, self._blocks = feed, []

    @property
    def blocks(self):
        self._blocks += self.feed.ring.take(600 * RATE)
        return self._blocks

    @property
    def marks(self):
        return [type(block) for block in self.blocks if isinstance(block, Down | Up)]

    @property
    def audio(self):
        return np.concatenate([[], *(b for b in self.blocks if not isinstance(b, Lost))])

    def wait_for_audio(self, seconds=0.2):
        wanted = len(self.audio) + seconds * RATE
        wait_for(lambda: len(self.audio) >= wanted)


@contextmanager
def hearing(location, **spec):
    feed = Feed(SourceSpec(location, **spec), 1, 600)
    feed.start(lambda: None)
    try:
        yield Heard(feed)
    finally:
        feed.stop()
        feed.join(time.monotonic() + 1)


@pytest.fixture(scope="module")
def mp3(tmp_path_factory):
    path, options = tmp_path_factory.mktemp("mp3") / "a.mp3", {"id3v2_version": "0"}
    options["write_xing"] = "0"
    sound = warble(20, 44_100)
    return save(path, sound, 44_100, "libmp3lame", bit_rate=64_000, options=options).read_bytes()


def test_icecast_may_be_down_at_first_and_be_restarted(require, socket_folder, mp3, caplog, capfd):
    require(shutil.which("icecast2"), "needs icecast2")
    caplog.set_level(logging.DEBUG)
    port = free_port()
    pieces = cycle(mp3[at : at + 800] for at in range(0, len(mp3), 800))
    with hearing(f"http://me:secret@127.0.0.1:{port}/radio.mp3?key=secret") as heard:
        for life in (1, 2):
            wait_for(lambda: heard.feed.outage)
            assert "secret" not in heard.feed.outage
            with icecast(socket_folder, port) as (_, feed), trickle(feed.sendall, pieces, 0.1):
                wait_for(lambda life=life: heard.marks == [Down, Up] * life)
                heard.wait_for_audio()
    assert heard.feed.error is None
    assert caplog.text.count("mp3 is back") == 2
    assert "secret" not in f"{caplog.text}{capfd.readouterr()}"


def test_what_a_server_replays_after_a_reconnection_is_dropped(mp3):
    done = threading.Event()

    def serve(send, number):
        start, end = [(0, 10), (4.01, 20)][number]
        send(mp3[round(start * MP3_BYTES_A_SECOND) : end * MP3_BYTES_A_SECOND])
        if number:
            done.wait()

    with sender(serve) as address, hearing(address) as heard:
        wait_for(lambda: len(heard.audio) > 19 * RATE)  # though the server has fallen quiet
        done.set()
    assert [block for block in heard.blocks if isinstance(block, Lost)][:2] == [Down(), Up(0)]
    (before, _), (after, likeness) = delay(heard.audio, CLEAN, 5), delay(heard.audio, CLEAN, 15)
    assert after == pytest.approx(before, abs=0.001)
    assert likeness > 0.9


def test_a_server_that_falls_quiet_is_given_up_and_tried_again(mp3, monkeypatch):
    monkeypatch.setattr("streamdiar.capture.inputs.STALL_SECONDS", 0.5)
    done = threading.Event()

    def serve(send, number):
        send(mp3[number * 40_000 :][:20_000])
        done.wait()

    with sender(serve) as address, hearing(address) as heard:
        wait_for(lambda: heard.marks[:2] == [Down, Up])
        done.set()


def test_retries_slow_down_and_a_cause_is_logged_once(monkeypatch, caplog):
    pauses = []
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        feed = Feed(SourceSpec(f"http://127.0.0.1:{unused.getsockname()[1]}/a"), 1, 60)
        monkeypatch.setattr(feed._stopped, "wait", pauses.append)
        feed.start(lambda: None)
        wait_for(lambda: len(pauses) > 20)
        feed.stop()
    assert pauses[0] <= 0.25
    assert 2.5 < min(pauses[5:]) <= max(pauses) <= 4
    assert caplog.text.count("Connection refused") == 1


def test_an_address_that_can_never_work_is_not_tried_again():
    with hearing("gopher://me:secret@127.0.0.1/a") as heard:
        wait_for(lambda: heard.feed.ring.exhausted)
    assert heard.feed.error.startswith("gopher://127.0.0.1/a: cannot read gopher")


@pytest.fixture
def two_cards(require, socket_folder, monkeypatch):
    """The folders of two sound servers, which are the cards "left" and "right" while they run."""
    installed = shutil.which("pulseaudio") and ctypes.util.find_library("portaudio")
    require(installed, "needs pulseaudio, pulseaudio-utils, libasound2-plugins and libportaudio2")
    folders = [socket_folder / name for name in ("left", "right")]
    with (socket_folder / ".asoundrc").open("w") as cards:
        for folder in folders:
            folder.mkdir()
            server = f'server "unix:{folder}/pulse.socket" device "air.monitor"'
            print(f"pcm.{folder.name} {{ type pulse {server} }}", file=cards)
    monkeypatch.setenv("HOME", str(socket_folder))
    return folders


def readers():
    tasks = Path("/proc/self/task").glob("*/children")
    children = [Path("/proc", pid, "cmdline") for task in tasks for pid in task.read_text().split()]
    return sum(b"card_reader" in child.read_bytes() for child in children)


def test_a_card_is_found_again_while_another_goes_on(two_cards):
    left, right = two_cards
    with pulseaudio(left), hearing("device:left") as steady, hearing("device:right") as replugged:
        steady.wait_for_audio()
        for life in (1, 2):
            wait_for(lambda: replugged.feed.outage)
            with pulseaudio(right):
                wait_for(lambda life=life: replugged.marks == [Down, Up] * life)
                replugged.wait_for_audio()
        steady.wait_for_audio()
        assert steady.marks == []


def test_two_channels_of_a_card_are_two_streams_from_one_opening(two_cards, tmp_path):
    np.stack([CLEAN, CLEAN[::-1]], axis=1).astype("f4").tofile(tmp_path / "pair.f32")
    with pulseaudio(two_cards[0]) as environment, ExitStack() as stack:
        streams = [stack.enter_context(hearing("device:left", channel=n)) for n in (1, 2)]
        for heard in streams:
            heard.wait_for_audio()
        assert readers() == 1
        with play(tmp_path / "pair.f32", environment):
            wait_for(lambda: np.count_nonzero(streams[0].audio) > 2.5 * RATE)
        for heard, sound in zip(streams, (CLEAN, CLEAN[::-1]), strict=True):
            assert delay(heard.audio, sound, 1)[1] > 0.7
        streams[0].feed.stop()
        streams[1].wait_for_audio(0.6)
        streams[1].feed.stop()
        wait_for(lambda: readers() == 0)


@pytest.mark.parametrize(
    ("wanted", "found"),
    [
        ("default", "default"),
        ("scarlett", "Scarlett: USB (hw:3,0)"),
        ("Scarlett: USB (hw:1,0)", "Scarlett: USB (hw:3,0)"),
        ("Twin: USB (hw:2,0)", "Twin: USB (hw:2,0)"),
        ("Twin: USB (hw:5,0)", None),
        ("USB", None),
    ],
)
def test_a_card_is_known_by_its_name_whatever_its_number(wanted, found):
    names = ["sysdefault", "default", "Scarlett: USB (hw:3,0)"]
    assert choose(wanted, [*names, "Twin: USB (hw:1,0)", "Twin: USB (hw:2,0)"]) == found
