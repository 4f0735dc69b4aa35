"""The control socket's server, with commands of the test's own beside the real ones."""

import os
import stat
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import msgpack
import pytest
import zmq
from hypothesis import given
from hypothesis import strategies as st
from processes import PATIENCE_SECONDS, free_port, wait_for
from publisher import Publisher

from streamdiar import Control
from streamdiar.client import Refused, Unreachable, connection
from streamdiar.client import control as client
from streamdiar.endpoints import DEFAULT_EVENTS, MOST_CHANGE_BYTES, default_control, socket_file
from streamdiar.service import control as server
from streamdiar.service.commands import Command, CommandError, Request, commands
from streamdiar.service.sockets import BindError, Sockets


class Upload(Request):
    audio: bytes = b""


class Gate:
    """A slow command."""

    def __init__(self):
        self.opened, self.waiting = threading.Event(), []

    def __call__(self, station, request):
        self.waiting.append(request)
        self.opened.wait(PATIENCE_SECONDS)
        return {}


def refuse(station, request):
    raise CommandError("no such person; see the list")


@pytest.fixture
def gate(monkeypatch):
    gate = Gate()
    for name, command in {
        "upload": Command(lambda _, request: {"bytes": len(request.audio)}, Upload, changes=True),
        "look": Command(lambda *_: {}, Upload),
        "slow": Command(gate),
        "slow change": Command(gate, changes=True),
        "refuse": Command(refuse),
        "crash": Command(lambda *_: 1 / 0),
    }.items():
        monkeypatch.setitem(commands(), name, command)
    yield gate
    gate.opened.set()


@pytest.fixture
def daemon(socket_folder, gate):
    with Publisher(socket_folder) as publisher:
        yield publisher


def ask(endpoint, command, **arguments):
    return Control(endpoint, PATIENCE_SECONDS).request(command, **arguments)


def refusal(endpoint, command, **arguments):
    with pytest.raises(Refused) as error:
        ask(endpoint, command, **arguments)
    return error.value


@contextmanager
def plain(endpoint, kind=zmq.REQ):
    with zmq.Context.instance().socket(kind) as socket:
        socket.linger, socket.rcvtimeo = 0, PATIENCE_SECONDS * 1000
        socket.connect(endpoint)
        yield socket


def test_failures_have_codes_and_leave_the_server_running(daemon, caplog):
    assert refusal(daemon.control, "refuse").reason == "no such person; see the list"
    assert refusal(daemon.control, "crash").code == "internal"
    assert "ZeroDivisionError" in caplog.text
    assert "cursors" in refusal(daemon.control, "cursor").reason
    error = refusal(daemon.control, "replay", stream="a", after="soon")
    assert (error.code, error.reason.split(": ")[:2]) == ("invalid", ["replay", "after"])
    assert ask(daemon.control, "cursors") == {"streams": {}}


def test_slow_commands_are_bounded_and_hold_up_no_subscriber(daemon, gate):
    with plain(daemon.control, zmq.DEALER) as crowd:
        for _ in range(50):
            crowd.send_multipart([b"", msgpack.packb({"command": "slow"})])
        assert msgpack.unpackb(crowd.recv_multipart()[1])["code"] == "busy"
        wait_for(lambda: len(gate.waiting) == 2)
        assert ask(daemon.control, "cursors") == {"streams": {}}
        assert ask(daemon.control, "upload") == {"bytes": 0}
        crowd.send_multipart([b"", msgpack.packb({"command": "cursors"})])
        replies = []
        while "streams" not in (reply := msgpack.unpackb(crowd.recv_multipart()[1])):
            replies.append(reply)  # a refusal: all fifty come before the last request
        gate.opened.set()
        replies += [msgpack.unpackb(crowd.recv_multipart()[1]) for _ in range(49 - len(replies))]
    assert 32 <= sum(reply["ok"] for reply in replies) == len(gate.waiting) <= 34


def test_changes_run_one_at_a_time(daemon, gate):
    with ThreadPoolExecutor() as pool:
        first = pool.submit(ask, daemon.control, "slow change")
        wait_for(lambda: gate.waiting)
        second = pool.submit(ask, daemon.control, "upload")
        with pytest.raises(TimeoutError):
            second.result(0.3)
        gate.opened.set()
        assert (first.result(), second.result()) == ({}, {"bytes": 0})


def test_a_caller_learns_at_once_that_the_daemon_has_gone(daemon, gate, monkeypatch):
    monkeypatch.setattr(server, "_FINISHING_SECONDS", 0.1)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(ask, daemon.control, "slow")
        wait_for(lambda: gate.waiting)
        daemon.stop()
        with pytest.raises(Unreachable, match="hung up"):
            waiting.result(PATIENCE_SECONDS)


def test_only_changes_may_be_large_and_only_up_to_the_limit(daemon):
    most = MOST_CHANGE_BYTES - 100
    assert ask(daemon.control, "upload", audio=bytes(most)) == {"bytes": most}
    assert "65536" in refusal(daemon.control, "look", audio=bytes(70_000)).reason
    assert "40 MiB" in refusal(daemon.control, "upload", audio=bytes(most + 200)).reason
    with closing(connection.Connection(zmq.REQ, daemon.control, None)) as caller:
        wait_for(lambda: caller.update() or caller.up)
        connected = caller.since
        caller.socket.send(bytes(most + 1000))
        wait_for(lambda: caller.update() or caller.since > connected)  # it was cut off
    assert ask(daemon.control, "upload") == {"bytes": 0}


@pytest.mark.parametrize("kind", ["tcp", "abstract"])
def test_a_socket_that_any_user_can_reach_only_reads(socket_folder, gate, kind):
    endpoint = f"tcp://127.0.0.1:{free_port()}" if kind == "tcp" else f"ipc://@{socket_folder}"
    with Publisher(socket_folder, control=endpoint):
        assert ask(endpoint, "look") == {}
        assert refusal(endpoint, "upload").code == "forbidden"


@pytest.mark.parametrize(
    "body",
    [
        b"\x91" * 2000 + b"\x00",
        b"\x82\xa7command\xa4look\xa1x" + b"\x91" * 8 + b"\x00",
        b"\xdd\xff\xff\xff\xff",
        msgpack.packb({"command": "upload", "x": [[[]] * 10_000] * 30}),
    ],
    ids=["very deep", "too deep", "endless list", "too many items"],
)
def test_requests_that_would_take_much_memory_are_refused(daemon, body):
    with plain(daemon.control) as socket:
        socket.send(body)
        assert "levels deep" in msgpack.unpackb(socket.recv())["error"]


VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.floats()
    | st.integers(-(2**63), 2**64 - 1)
    | st.text(max_size=5)
    | st.binary(max_size=5)
    | st.just("a"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=4,
)
FIELDS = st.sampled_from(["stream", "streams", "run", "after", "limit", "seconds", "command", b"x"])
REQUESTS = st.builds(
    lambda name, arguments: msgpack.packb({"command": name} | arguments),
    st.sampled_from(["replay", "snapshot", "cursors"]),
    st.dictionaries(FIELDS, VALUES, max_size=2),
)


def test_any_request_gets_an_orderly_reply(daemon):
    daemon.send(3)

    @given(st.lists(REQUESTS | VALUES.map(msgpack.packb) | st.binary(), min_size=1, max_size=3))
    def check(frames):
        socket.send_multipart(frames)
        (body,) = socket.recv_multipart()
        reply = msgpack.unpackb(body)
        assert reply["ok"] or (reply["code"] == "invalid" and reply["error"])

    with plain(daemon.control) as socket:
        check()


@pytest.mark.parametrize("umask", [0, 0o077])
def test_the_default_socket_is_open_to_the_group_alone(socket_folder, monkeypatch, umask):
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(socket_folder))
    events, previous = f"ipc://{socket_folder}/events", os.umask(umask)
    try:
        sockets = Sockets(events, None)
    finally:
        os.umask(previous)
    with closing(sockets):
        path = socket_file(sockets.control_endpoint)
        assert stat.S_IMODE(path.stat().st_mode) == 0o660
        assert not path.parent.stat().st_mode & 0o027
        with pytest.raises(BindError, match="stop the program that has it"):
            Sockets(events, None)
    assert not path.exists()


def test_a_file_is_not_replaced_by_a_socket(socket_folder):
    (notes := socket_folder / "notes").write_text("mine")
    with pytest.raises(BindError, match="choose another with --control"):
        Sockets(f"ipc://{socket_folder}/events", f"ipc://{notes}")
    assert notes.read_text() == "mine"


def test_someone_outside_the_group_is_told_so(daemon):
    socket_file(daemon.control).chmod(0)
    # Root passes every check, so look as someone else.
    script = f"""
import os, streamdiar.client as client
if os.getuid() == 0: os.setuid(65534)
client.Control({daemon.control!r}, 60).status()"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "permission denied; join the daemon's group" in result.stderr


def test_with_no_endpoint_the_users_daemon_comes_before_the_systems(daemon, monkeypatch):
    folder = daemon.folder.parent
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(folder))
    monkeypatch.setattr(client, "SERVICE_CONTROL", daemon.control)
    daemon.send(1, "system")
    assert list(ask(None, "cursors")["streams"]) == ["system"]
    socket_file(own := default_control(DEFAULT_EVENTS)).parent.mkdir(0o700)
    with Publisher(folder / "own", control=own):
        assert ask(None, "cursors") == {"streams": {}}
        socket_file(own).parent.chmod(0o777)  # so the socket may be anyone's
        assert list(ask(None, "cursors")["streams"]) == ["system"]
