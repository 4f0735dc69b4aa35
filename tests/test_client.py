import json
import socket
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from unittest import mock

import msgpack
import pytest
import zmq
from hypothesis import example, given
from hypothesis import strategies as st
from processes import free_port, wait_for
from publisher import Publisher, by_stream, gather, turn

from streamdiar import Control, Subscriber
from streamdiar.client import ClientError, EndpointError, Unreachable, link, load_cursors
from streamdiar.events import (
    AlarmRaised,
    ProtocolError,
    SpeakerIdentified,
    SpeakerMerged,
    to_wire,
)
from streamdiar.service import control as control_server
from streamdiar.service import sockets
from streamdiar.turns import Turn

HISTORY = [
    turn("1", "ann", 0, 1),
    turn("2", "bob", 1, 2),
    SpeakerIdentified(at=0, speaker="ann", person="minister"),
    SpeakerMerged(at=0, speaker="bob", into="ann"),
    AlarmRaised(at=0, kind="dead_air", start=2),
]


@pytest.fixture
def daemon(socket_folder):
    with Publisher(socket_folder) as publisher:
        yield publisher


def assert_holds_history(view):
    assert view.turns()[0] == Turn(0, 2, "ann")
    assert view.people == {"ann": "minister"}
    assert list(view.alarms) == ["dead_air"]


@pytest.mark.parametrize("transport", ["ipc", "tcp"])
def test_a_late_joiner_finds_the_control_socket_and_gets_everything(socket_folder, transport):
    events = f"tcp://127.0.0.1:{free_port()}" if transport == "tcp" else None
    with Publisher(socket_folder, events) as daemon:
        daemon.send(HISTORY)
        daemon.send(4500, "b.1")
        with Subscriber(daemon.events) as subscriber:
            assert by_stream(gather(subscriber, daemon)) == daemon.sent
            assert_holds_history(subscriber.views[daemon.events, "a"])
            assert daemon.send(2) == gather(subscriber, daemon)
            assert subscriber.missed == 0


def test_a_stream_that_has_ended_is_fetched_though_it_has_no_heartbeats(daemon):
    daemon.send(3)
    with Subscriber(daemon.events, control=daemon.control) as subscriber:
        assert gather(subscriber, count=3) == daemon.sent
        assert daemon.send(2, publish=False) == gather(subscriber, count=2)


def test_a_stalled_subscriber_costs_the_others_nothing_and_then_catches_up(
    socket_folder, monkeypatch
):
    monkeypatch.setattr(sockets, "_QUEUED_EVENTS", 500)
    monkeypatch.setattr("streamdiar.client.connection._QUEUED_MESSAGES", 500)
    with (
        Publisher(socket_folder) as daemon,
        Subscriber(daemon.events) as stalled,
        Subscriber(daemon.events) as brisk,
        zmq.Context.instance().socket(zmq.SUB) as plain,
    ):
        plain.subscribe("a/turn")
        plain.connect(daemon.events)
        wait_for(lambda: daemon.send() and plain.poll(0))
        gather(stalled, daemon), gather(brisk, daemon)
        start = len(daemon.sent)
        for _ in range(40):
            assert daemon.send(200) == gather(brisk, daemon, count=200)
        queued = sum(1 for _ in iter(lambda: plain.poll(200) and plain.recv_multipart(), 0))
        assert queued < 6000  # so the daemon did drop some, and held no more
        assert gather(stalled, daemon) == daemon.sent[start:]
        assert stalled.missed == 0


def test_both_sides_restart(daemon):
    daemon.send(HISTORY)
    with Subscriber(daemon.events) as subscriber:
        heard = gather(subscriber, daemon)
        assert subscriber.connected == {daemon.events: True}
        daemon.send(5, publish=False)  # stored just before a crash
        daemon.stop()
        wait_for(
            lambda: subscriber.receive(0.01) is None and not any(subscriber.connected.values())
        )
        daemon.start().send(5)
        heard += gather(subscriber, daemon, count=3)  # more have come, but were not handed out
        cursors = json.loads(json.dumps(subscriber.cursors))
    daemon.send(5)
    with Subscriber(daemon.events, cursors=cursors) as subscriber:
        assert heard + gather(subscriber, daemon) == daemon.sent
        assert_holds_history(subscriber.views[daemon.events, "a"])


def test_a_hole_waits_for_a_daemon_that_has_gone(daemon, monkeypatch, caplog):
    monkeypatch.setattr(link, "_CONNECTING_SECONDS", 0.1)
    daemon.send(1)
    with Subscriber(daemon.events) as subscriber:
        gather(subscriber, daemon)
        daemon.send(2, publish=False)
        daemon.send(1)
        daemon.stop()
        wait_for(lambda: subscriber.receive(0.05) or "waiting to fetch" in caplog.text)
        monkeypatch.undo()
        assert gather(subscriber, daemon.start()) == daemon.sent[1:]


def test_a_daemon_with_a_new_journal_is_followed_from_its_first_event(daemon, caplog):
    daemon.send(HISTORY)
    with Subscriber(daemon.events) as subscriber:
        gather(subscriber, daemon)
        daemon.stop()
        daemon.lose_state()
        fresh = daemon.start().send(3, publish=False)
        assert gather(subscriber, daemon) == fresh
        assert subscriber.views[daemon.events, "a"].people == {}
    assert "a new run has begun" in caplog.text


def test_a_slow_reader_gets_the_unstored_end_of_a_run_before_the_next_run(daemon, monkeypatch):
    monkeypatch.setattr(link, "_LIVE_BATCH", 1)
    daemon.send(1)
    with Subscriber(daemon.events) as subscriber:
        gather(subscriber, daemon)
        daemon.fill_disk()
        daemon.send(1, publish=False)
        unstored = daemon.send(5000)
        daemon.stop()
        fresh = daemon.start().send(2)
        assert gather(subscriber, daemon, count=5002) == unstored + fresh


@pytest.mark.parametrize("kept", [4, 0])
def test_a_cursor_that_is_gone_gets_what_is_left_and_a_snapshot(daemon, kept, caplog):
    first = daemon.send(HISTORY)[0]
    daemon.send(10)
    daemon.trim(kept)
    cursors = {daemon.events: {"a": (first.run, 1)}}
    with Subscriber(daemon.events, cursors=cursors) as subscriber:
        *left, snapshot = gather(subscriber, daemon)
        assert left == daemon.sent[15 - kept :]
        assert (snapshot.type, snapshot.seq) == ("snapshot", 15)
        assert subscriber.missed == 14 - kept
        assert_holds_history(subscriber.views[daemon.events, "a"])
        assert daemon.send(1) == gather(subscriber, daemon)
    assert f"missed {14 - kept} events" in caplog.text


def test_without_history_a_snapshot_comes_first(daemon):
    daemon.send(HISTORY)
    with Subscriber(daemon.events, history=False) as subscriber:
        (snapshot,) = gather(subscriber, daemon)
        assert (snapshot.type, snapshot.seq, subscriber.missed) == ("snapshot", 5, 0)
        assert_holds_history(subscriber.views[daemon.events, "a"])
        assert daemon.send(1) == gather(subscriber, daemon)


def test_joining_many_streams_takes_few_requests(daemon):
    for number in range(50):
        daemon.send(2, f"s{number}")
    with (
        mock.patch.object(control_server, "execute", wraps=control_server.execute) as execute,
        Subscriber(daemon.events, history=False) as subscriber,
    ):
        snapshots = by_stream(gather(subscriber, daemon))
        assert [(each.stream, each.seq) for each in snapshots] == [
            (each.stream, 2) for each in by_stream(daemon.sent[::2])
        ]
    assert sum(call.args[1] != "cursors" for call in execute.call_args_list) < 50


def test_two_daemons_may_have_streams_of_one_name(socket_folder):
    with Publisher(socket_folder / "1") as one, Publisher(socket_folder / "2") as two:
        one.send(3), two.send(4), two.send(2, "a-2")
        with Subscriber(one.events, two.events, streams=["a"]) as subscriber:
            heard = gather(subscriber, one, two, count=7)
            assert [event for event in heard if event.run == one.sent[0].run] == one.sent
            assert [event for event in heard if event.run != one.sent[0].run] == two.sent[:4]
            assert subscriber.cursors == {
                one.events: {"a": (one.sent[0].run, 3)},
                two.events: {"a": (two.sent[0].run, 4)},
            }


def test_a_hole_that_cannot_be_filled_is_reported(daemon, socket_folder, monkeypatch, caplog):
    monkeypatch.setattr(link, "_CONNECTING_SECONDS", 0.1)
    daemon.send(2)
    with Subscriber(daemon.events, control=f"ipc://{socket_folder}/wrong") as subscriber:
        assert gather(subscriber, daemon) == []
        assert "starting after event 2: the control socket" in caplog.text
        daemon.send(3, publish=False)
        assert daemon.send(1) == gather(subscriber, daemon)
        assert subscriber.missed == 3
    assert "missed 3 events after 2" in caplog.text


HERE = socket.gethostname()


@pytest.mark.parametrize(
    ("events", "control", "host", "followed"),
    [
        ("tcp://localhost:1", "ipc:///run/c", HERE, "ipc:///run/c"),
        ("tcp://localhost:1", "ipc:///run/c", "behind-a-tunnel", None),
        ("ipc:///volume/e", "ipc:///volume/c", "container", "ipc:///volume/c"),
        ("ipc:///e", "tcp://other.example:2", HERE, None),
        ("tcp://far.example:1", "ipc:///run/c", HERE, None),
        ("tcp://far.example:1", "tcp://0.0.0.0:2", "far", "tcp://far.example:2"),
        ("tcp://far.example:1", "tcp://other.example:2", "far", "tcp://far.example:2"),
        ("tcp://localhost:1", 7, HERE, None),
    ],
)
def test_a_heartbeat_leads_only_to_the_daemons_own_machine(events, control, host, followed):
    assert link.announced_control(events, {"control": control, "host": host}) == followed


@pytest.fixture(scope="module")
def stranger():
    """A function that gives a subscriber what another program has published."""
    endpoint = f"tcp://127.0.0.1:{free_port()}"
    with zmq.Context() as context, context.socket(zmq.XPUB) as publisher:
        publisher.bind(endpoint)
        publisher.xpub_verbose = True

        def send(*bodies):
            subscriber = Subscriber(endpoint)
            while publisher.recv() != b"\x01":
                pass
            for body in bodies:
                publisher.send_multipart([b"a/x", body])
            return subscriber

        yield send


FIRST = replace(turn("1", "ann", 0, 1), stream="a", run="r", seq=1)


def test_unknown_types_are_counted_and_passed_over(stranger):
    second = replace(FIRST, seq=2)
    bodies = map(msgpack.packb, [to_wire(FIRST) | {"type": "weather"}, to_wire(second)])
    with stranger(*bodies) as subscriber:
        assert next(iter(subscriber)) == second


def test_another_programs_messages_are_refused(stranger):
    with stranger(b"hello") as subscriber, pytest.raises(ProtocolError, match="not a msgpack map"):
        subscriber.receive(30)


ODD = st.recursive(
    st.none() | st.floats() | st.integers(-5, 5) | st.text(max_size=3) | st.binary(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("v"), inner),
)
DAMAGED = st.builds(
    lambda kind, changes: msgpack.packb(to_wire(FIRST) | {"type": kind, "events": []} | changes),
    st.sampled_from(["turn.ended", "snapshot", "heartbeat", "gap"]),
    st.dictionaries(st.sampled_from([*to_wire(FIRST), "events", "control"]), ODD, max_size=2),
)


@example([msgpack.packb(to_wire(FIRST) | {"type": "snapshot", "seq": 0, "events": [1]})])
@given(st.lists(DAMAGED | st.binary(max_size=20), max_size=4))
def test_a_subscriber_outlives_any_damaged_message(stranger, bodies):
    sound = replace(FIRST, stream="sound")
    with stranger(*bodies, msgpack.packb(to_wire(sound))) as subscriber:
        for _ in range(len(bodies) + 1):
            with suppress(ProtocolError):
                if subscriber.receive(30) == sound:
                    return
    raise AssertionError("the sound event never came")


def test_bad_endpoints_and_an_absent_daemon_are_explained(socket_folder):
    with pytest.raises(EndpointError, match="tcp://HOST:PORT"):
        Subscriber("7370")
    with pytest.raises(EndpointError, match="for each events endpoint"):
        Subscriber(f"ipc://{socket_folder}/1", f"ipc://{socket_folder}/2", control="ipc://c")
    with pytest.raises(EndpointError) as error:
        Subscriber("nat://desk:hunter2@127.0.0.1")
    assert "hunter2" not in str(error.value)
    with pytest.raises(Unreachable, match="no daemon answered"):
        Control(f"ipc://{socket_folder}/nobody", timeout_seconds=0.05).status()


@pytest.mark.parametrize("cursor", ['["r", 1e30]', r'["\ud800", 1]', '["r"]', "[" * 5_000])
def test_a_damaged_cursor_file_is_refused(tmp_path, cursor):
    (tmp_path / "c").write_text(f'{{"version": 1, "cursors": {{"e": {{"a": {cursor}}}}}}}')
    with pytest.raises(ClientError, match="is not a cursor file"):
        load_cursors(tmp_path / "c")


@pytest.mark.parametrize("secret", [f"'{'#' * 40}'", f"'{'é' * 40}'", f"'{'~' * 40}'", "[" * 4_000])
def test_a_damaged_key_file_is_refused(tmp_path, secret):
    (tmp_path / "k").write_text(f"secret = {secret}")
    with pytest.raises(EndpointError, match="is not a key file"):
        Control(f"ipc://{tmp_path}/nobody", key=tmp_path / "k")


def loaded_by(statement):
    script = f"import sys; {statement}; print(*sys.modules)"
    names = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    return {name.partition(".")[0] for name in names} - sys.stdlib_module_names


def test_a_subscriber_loads_only_pyzmq_and_msgpack():
    ours = loaded_by("from streamdiar import Control, Subscriber, TurnView")
    assert ours - loaded_by("import zmq, msgpack") == {"streamdiar"}


def test_the_command_line_loads_nothing_heavy():
    heavy = {"numpy", "av", "pydantic", "onnxruntime", "rich", "nats"}
    assert not heavy & loaded_by("import streamdiar.cli.narration, streamdiar.fleet")
