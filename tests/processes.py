"""Real streamdiar processes and real servers, on sockets of the test's own."""

import json
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

from streamdiar.cli.demo import RECORDING
from streamdiar.client import Subscriber
from streamdiar.events import from_wire
from streamdiar.turns import TurnView

DEMO = RECORDING
PATIENCE_SECONDS = 90  # only ever reached by a failing test


def command(*arguments):
    return [sys.executable, "-m", "streamdiar", *map(str, arguments)]


def streamdiar(*arguments, **options):
    """Run a command to its end."""
    options = {"stdin": subprocess.DEVNULL} | options
    return subprocess.run(
        command(*arguments), capture_output=True, text=True, timeout=PATIENCE_SECONDS, **options
    )


@contextmanager
def background(arguments, **options):
    with subprocess.Popen(arguments, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return result


def free_port(kind=socket.SOCK_STREAM):
    with socket.socket(type=kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Station:
    """A daemon's endpoints, and a subscriber that is connected before any daemon starts."""

    def __init__(self, folder):
        self.events, self.control = f"ipc://{folder}/events", f"ipc://{folder}/control"
        self.subscriber = Subscriber(self.events)
        self.heard = []
        self._daemon = None

    @contextmanager
    def daemon(self, *arguments, **options):
        endpoints = ["--events", self.events, "--control", self.control, "--profile", "builtin"]
        options = {"stdin": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True} | options
        with background(command("run", *endpoints, *arguments), **options) as self._daemon:
            yield self._daemon

    def listen_until(self, condition):
        """The first event from now on that meets the condition."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            if event := self.subscriber.receive(1):
                self.heard.append(event)
                if condition(event):
                    return event
            elif self._daemon and self._daemon.returncode is None and self._daemon.poll():
                raise AssertionError(f"the daemon failed: {self._daemon.communicate()[1]}")
        raise AssertionError(f"not among {self.heard}")

    def finish(self, daemon):
        """Wait for the daemon to exit, take its last events, and return its log."""
        log = daemon.communicate(timeout=PATIENCE_SECONDS)[1]
        self.heard += iter(lambda: self.subscriber.receive(0.5), None)
        assert "Traceback" not in log
        return log


def read_log(path):
    return [from_wire(json.loads(line)) for line in path.read_text().splitlines()]


def view_of(events):
    view = TurnView()
    for event in events:
        view.apply(event)
    return view


def talk_seconds(events):
    return sum(turn.end - turn.start for turn in view_of(events).turns())


def story(events):
    """The events without heartbeats, with each fresh id replaced by its order of appearance."""
    order = {}
    return [
        {
            key: order.setdefault(value, len(order))
            if key in ("id", "speaker", "into", "clip", "run", "stream")
            else value
            for key, value in vars(event).items()
        }
        | {"type": event.type}
        for event in events
        if event.type != "heartbeat"
    ]


def assert_well_formed(events):
    """One stream's events are numbered without holes, in time order, and leave no turn open."""
    seq = 0
    for event in events:
        seq += event.type != "heartbeat"
        assert event.seq == seq
    assert [event.at for event in events] == sorted(event.at for event in events)
    assert events[-1].type == "heartbeat"
    assert not view_of(events).speaking()


def assert_one_line(result, status, *words):
    assert result.returncode == status, result.stderr
    (line,) = result.stderr.splitlines()
    for word in words:
        assert str(word) in line
