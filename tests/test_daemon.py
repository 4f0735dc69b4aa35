import json
import os
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from installation import talk
from processes import (
    DEMO,
    assert_one_line,
    assert_well_formed,
    background,
    command,
    free_port,
    read_log,
    story,
    streamdiar,
    talk_seconds,
    wait_for,
)
from recordings import RATE, read, resampled, save

from streamdiar import Control
from streamdiar.events import from_wire

__all__ = ["talk"]


def of(stream, events):
    return [event for event in events if event.stream == stream]


def test_run_publishes_what_diarize_writes_for_every_good_file(station, tmp_path):
    wide = resampled(read(DEMO), 44_100)
    files = [DEMO, save(tmp_path / "demo.wav", [wide, -0.5 * wide], 44_100)]
    config = tmp_path / "two.toml"
    config.write_text(
        "workers = 1\nbuffer_seconds = 2\nrepeat_memory_mb = 30\n"
        + "".join(f"[[streams]]\nsource = '{file}'\n" for file in [*files, "missing.wav"])
    )
    with station.daemon("--config", config, "--speed", "inf") as daemon:
        log = station.finish(daemon).splitlines()
    assert daemon.returncode == 1
    assert "profile builtin" in log[0]
    assert "repeat_memory_mb" in log[1]
    assert "missing.wav: No such file" in log[2]

    streamdiar("diarize", *files, "--out", tmp_path, "--profile", "builtin")
    for stream in ("demo", "demo-2"):
        published = of(stream, station.heard)
        assert_well_formed(published)
        assert talk_seconds(published) > 20
        assert story(published) == story(read_log(tmp_path / f"{stream}.jsonl"))


def test_run_and_diarize_name_a_clip_from_the_state_folder(station, tmp_path):
    state = ["--state", tmp_path / "state"]
    assert_one_line(streamdiar("diarize", DEMO, "--out", tmp_path, *state), 1, "no such state")
    clip = save(tmp_path / "report.wav", read(DEMO)[12 * RATE : 19 * RATE])
    assert streamdiar("clips", "add", "bridge", clip, *state).returncode == 0
    stored = {path: path.read_bytes() for path in state[1].iterdir()}

    streamdiar("diarize", DEMO, "--out", tmp_path, "--profile", "builtin", *state)
    assert {path: path.read_bytes() for path in state[1].iterdir()} == stored
    with station.daemon(DEMO, "--speed", "inf", *state) as daemon:
        station.finish(daemon)
    for events in (station.heard, read_log(tmp_path / "demo.jsonl")):
        assert "bridge" in {event.clip for event in events if event.type == "repeat"}


def test_a_listener_that_was_waiting_gets_every_event_over_tcp(station, tmp_path):
    endpoint = f"tcp://127.0.0.1:{free_port()}"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with background(command("listen", endpoint, "--json"), **pipes) as listener:
        assert "waiting for a daemon" in listener.stderr.readline()
        with station.daemon(DEMO, "--speed", 1_000, "--events", endpoint) as daemon:
            station.finish(daemon)
        assert daemon.returncode == 0
        events = []
        while not (events and events[-1].type == "heartbeat" and events[-1].at > 39.5):
            events.append(from_wire(json.loads(listener.stdout.readline())))
        listener.terminate()
        assert listener.wait(90) == 0
    assert [event.seq for event in events if event.type != "heartbeat"] == [
        *range(1, events[-1].seq + 1)
    ]
    assert talk_seconds(events) > 20


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_closes_open_turns_and_exits_0(station, talk, stop):
    with station.daemon(talk) as daemon:
        station.listen_until(lambda event: event.type == "turn.started")
        workers = Control(station.control, 60).status()["workers"]
        for pid in [*workers, daemon.pid]:  # as a service manager may
            os.kill(pid, stop)
        station.finish(daemon)
    assert daemon.returncode == 0
    assert_well_formed(station.heard)
    assert station.heard[-1].at < 160
    assert not Path(station.control.removeprefix("ipc://")).exists()


def test_a_stop_does_not_wait_for_the_backlog(station, talk):
    control = Control(station.control, 60)
    with station.daemon(talk, "--speed", 20) as daemon:
        (worker,) = control.status()["workers"]
        station.listen_until(lambda event: event.type == "heartbeat")
        os.kill(worker, signal.SIGSTOP)
        try:
            wait_for(lambda: control.status()["streams"][0]["lag"] > 30)
            daemon.terminate()
            wait_for(lambda: control.status()["streams"][0]["lag"] < 10)
        finally:
            os.kill(worker, signal.SIGCONT)
        station.finish(daemon)
    assert daemon.returncode == 0
    assert_well_formed(station.heard)
    assert station.heard[-1].lag == 0
    assert "gap" not in {event.type for event in station.heard}


def test_a_file_is_never_ahead_of_its_pace(station, talk):
    with station.daemon(talk, "--speed", 2):
        first = station.listen_until(lambda event: event.type == "heartbeat")
        later = station.listen_until(lambda event: event.type == "heartbeat" and event.at > 3)
    assert later.at <= 2 * (later.utc - first.utc) + 1
    assert all(getattr(event, "start_utc", None) is None for event in station.heard)


def test_a_silent_pipe_does_not_keep_the_daemon_from_stopping(station):
    reader, writer = os.pipe()
    with station.daemon("-", stdin=reader) as daemon:
        station.listen_until(lambda event: event.type == "heartbeat")
        daemon.terminate()
        station.finish(daemon)
    os.close(reader)
    os.close(writer)
    assert daemon.returncode == 0


def test_status_has_the_documented_fields(station, talk):
    with station.daemon(talk):
        station.listen_until(lambda event: event.at > 0)
        status = Control(station.control, 60).status()
        shown = streamdiar("status", "--control", station.control).stdout
    (stream,) = status["streams"]
    assert (status["profile"], stream["name"], stream["state"]) == ("builtin", "talk", "running")
    assert stream["at"] > 0
    assert "talk: running at 00:" in shown
    page = (Path(__file__).parents[1] / "docs" / "running.md").read_text().split("## Control")[1]
    assert all(f"`{key}`" in page for key in [*status, *stream])


def test_a_busy_port_gets_one_line(station):
    with socket.create_server(("127.0.0.1", 0)) as occupant:
        endpoint = f"tcp://127.0.0.1:{occupant.getsockname()[1]}"
        result = streamdiar("run", DEMO, "--events", endpoint, "--control", station.control)
    assert_one_line(result, 1, endpoint, "already in use", "--events")


def test_a_missing_file_gets_one_line(station):
    result = streamdiar("run", "no.wav", "--events", station.events, "--control", station.control)
    assert_one_line(result, 1, "no.wav", "No such file")


def test_bad_usage_gets_one_line_and_status_2(tmp_path):
    (tmp_path / "c.toml").write_text("sped = 2\n[[streams]]\nsource = 'a.wav'")
    assert_one_line(streamdiar("run", "--config", tmp_path / "c.toml"), 2, "did you mean speed?")
    assert_one_line(streamdiar("run"), 2, "--config")
    assert_one_line(streamdiar("listen", "7370"), 2, "tcp://HOST:PORT")


def test_the_demo_shows_who_is_speaking():
    result = streamdiar("demo", "--speed", "inf")
    assert result.returncode == 0, result.stderr
    live, settled = result.stdout.split("Who spoke when")
    assert "is speaking" in live
    assert " to 00:" in settled
