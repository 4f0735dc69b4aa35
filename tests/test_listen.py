import json
import os
import select
import subprocess
import threading
from contextlib import contextmanager

import pytest
from processes import (
    DEMO,
    PATIENCE_SECONDS,
    assert_one_line,
    background,
    command,
    streamdiar,
    wait_for,
)
from publisher import Publisher

from streamdiar.client import ClientError, load_cursors, save_cursors
from streamdiar.events import AlarmRaised, SpeakerIdentified, SpeakerMerged, TurnStarted, to_wire


@contextmanager
def listening(*arguments):
    """The process, and a list that grows by each event that it prints, but for heartbeats."""
    heard = []
    with background(command("listen", "--json", *arguments), stdout=subprocess.PIPE) as process:
        events = (json.loads(line) for line in process.stdout)
        wanted = (event for event in events if event["type"] != "heartbeat")
        reader = threading.Thread(target=heard.extend, args=[wanted])
        reader.start()
        try:
            yield heard
        finally:
            process.terminate()
            reader.join(PATIENCE_SECONDS)
        assert process.wait(PATIENCE_SECONDS) == 0


def test_a_cursor_file_carries_on_where_a_stop_in_mid_flow_left_off(socket_folder):
    arguments = ["--cursor", socket_folder / "place.json"]
    with Publisher(socket_folder) as daemon:
        daemon.send(10)
        with listening(daemon.events, *arguments) as first:
            wait_for(lambda: daemon.beat() or first)
            daemon.send(3000)
            wait_for(lambda: len(first) > 10)
        daemon.send(10)
        with listening(daemon.events, *arguments) as second:
            wait_for(lambda: daemon.beat() or second[-1:] == [to_wire(daemon.sent[-1])])
    assert first + second == [to_wire(event) for event in daemon.sent]


def test_a_stream_that_has_ended_is_fetched_with_the_help_of_another(socket_folder):
    with Publisher(socket_folder) as daemon:
        ended = daemon.send(3, "ended")
        daemon.send(3, "going")
        with listening(daemon.events, "--stream", "ended") as heard:
            wait_for(lambda: daemon.beat(["going"]) or len(heard) == 3)
    assert heard == [to_wire(event) for event in ended]


def test_a_stop_while_the_pipe_is_full_cuts_no_output_even_if_python_is_unbuffered(socket_folder):
    place = socket_folder / "place.json"
    options = {"stdout": subprocess.PIPE, "env": os.environ | {"PYTHONUNBUFFERED": "1"}}
    with Publisher(socket_folder) as daemon:
        daemon.send(1000)  # one batch, and more than a pipe holds
        arguments = command("listen", daemon.events, "--json", "--cursor", place)
        with background(arguments, **options) as process:
            wait_for(lambda: daemon.beat() or select.select([process.stdout], [], [], 0)[0])
            process.terminate()
            lines = process.communicate(timeout=PATIENCE_SECONDS)[0].splitlines()
    assert [json.loads(line) for line in lines] == [to_wire(event) for event in daemon.sent]
    assert load_cursors(place)[daemon.events]["a"][1] == 1000


def test_a_late_listener_follows_a_real_daemon_through_a_kill(station, socket_folder):
    state = socket_folder / "state"

    def exported():
        lines = streamdiar("export", "--state", state, "--format", "jsonl").stdout.splitlines()
        return [json.loads(line) for line in lines]

    with station.daemon(DEMO, "--state", state, "--speed", 2) as daemon:
        station.listen_until(lambda event: event.seq >= 2)
        with listening(station.events) as heard:
            wait_for(lambda: heard)
            daemon.kill()
            daemon.wait()
            with station.daemon(DEMO, "--state", state, "--speed", 20) as daemon:
                station.finish(daemon)
            stored = exported()
            wait_for(lambda: len(heard) >= len(stored))
    assert heard == stored
    assert [event["seq"] for event in heard] == list(range(1, len(heard) + 1))


def test_words_start_from_how_things_stand_unless_all_is_asked_for(socket_folder):
    def first_lines(count, *options):
        arguments = command("listen", daemon.events, *options)
        with background(arguments, stdout=subprocess.PIPE, text=True) as process:
            wait_for(lambda: daemon.beat() or select.select([process.stdout], [], [], 0)[0])
            return [process.stdout.readline().strip().split("  ")[-1] for _ in range(count)]

    with Publisher(socket_folder) as daemon:
        daemon.send([AlarmRaised(at=0, kind="storage", start=0)])
        daemon.send(1)
        daemon.send([SpeakerIdentified(at=0, speaker="cat", person="host")] * 100)
        daemon.send([TurnStarted(at=0, id="t", speaker="bob", start=100)])
        daemon.send([SpeakerMerged(at=0, speaker="bob", into="cat")])
        assert first_lines(4) == [
            "snapshot after event 104:",
            "ALARM: storage, since 00:00.0",
            "cat is speaking, since 01:40.0",
            "identified: cat is host",
        ]
        assert first_lines(2, "--all")[1] == "ann spoke, 00:01.0 to 00:02.0"


def test_another_file_is_not_taken_for_a_cursor_file(tmp_path):
    (notes := tmp_path / "notes.txt").write_text("mine")
    result = streamdiar("listen", f"ipc://{tmp_path}/e", "--cursor", notes)
    assert_one_line(result, 1, notes, "not a cursor file")
    assert notes.read_text() == "mine"


def test_cursor_files(tmp_path):
    path = tmp_path / "place.json"
    assert load_cursors(path) == {}
    save_cursors(path, cursors := {"ipc://e": {"news": ("r", 7)}})
    assert load_cursors(path) == cursors
    path.write_text(path.read_text().replace('"version": 1', '"version": 2'))
    with pytest.raises(ClientError, match="later release"):
        load_cursors(path)
    for text in ("[" * 100_000, '{"version": 1, "cursors": {"e": {"a": ["r", 1e999]}}}'):
        path.write_text(text)
        with pytest.raises(ClientError, match="not a cursor file"):
            load_cursors(path)
    with pytest.raises(ClientError, match="cannot be kept"):
        save_cursors(tmp_path / "absent" / "place.json", cursors)
