"""Forwarders and readers against a real nats-server."""

import asyncio
import re
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import msgpack
import nats
import numpy as np
import pytest
from dashboard_desk import Desk
from processes import DEMO, PATIENCE_SECONDS, assert_one_line, command, free_port, wait_for
from publisher import Publisher, by_stream, gather, turn
from servers import make_certificate

from streamdiar import read_recording
from streamdiar.client import EndpointError
from streamdiar.events import SpeakerIdentified, to_wire
from streamdiar.fleet import subscribe
from streamdiar.fleet.layout import stream_statuses
from streamdiar.store.journal import read_journal

PAGE = Path(__file__).parents[1] / "docs" / "fleet.md"


class Fleet:
    """A server, and forwarders to it. Every process is killed at the end."""

    def __init__(self, folder, cleanup):
        self.folder, self.cleanup, self.port = folder, cleanup, free_port()
        self.address = f"nats://127.0.0.1:{self.port}"
        self.log = folder / "forwarders.log"

    def start(self, arguments, **options):
        process = self.cleanup.enter_context(subprocess.Popen(arguments, **options))
        self.cleanup.callback(process.kill)
        return process

    def serve(self, *options):
        options = options or ("-js", "-sd", self.folder / "nats")
        arguments = ["nats-server", "-a", "127.0.0.1", "-p", str(self.port), *options]
        server = self.start(arguments, stderr=subprocess.DEVNULL)
        with socket.socket() as probe:
            wait_for(lambda: probe.connect_ex(("127.0.0.1", self.port)) == 0)
        return server

    def forward(self, events, machine, *options, address=None):
        arguments = ["forward", address or self.address, "--events", events, "--machine", machine]
        with self.log.open("a") as log:
            return self.start(command(*arguments, *options), stderr=log)

    def ask(self, question):
        async def connect_and_ask():
            async with await nats.connect(self.address, allow_reconnect=False) as client:
                return await question(client.jetstream(timeout=PATIENCE_SECONDS))

        return asyncio.run(connect_and_ask())

    def count(self, machine):
        try:
            return self.ask(lambda js: js.stream_info(f"streamdiar-{machine}")).state.messages
        except nats.js.errors.NotFoundError:
            return 0

    def stored(self, machine):
        """Subjects and maps, as they lie in JetStream: our reader would hide a duplicate."""

        async def read(js):
            state = (await js.stream_info(name := f"streamdiar-{machine}")).state
            numbers = range(state.first_seq, state.last_seq + 1)
            return [await js.get_msg(name, number) for number in numbers]

        return [(each.subject, msgpack.unpackb(each.data)) for each in self.ask(read)]

    def has_checkpoint(self, machine):
        key = f"$KV.streamdiar-checkpoints.{machine}"
        info = self.ask(lambda js: js.stream_info("KV_streamdiar-checkpoints", key))
        return bool(info.state.subjects)


@pytest.fixture
def fleet(require, socket_folder):
    require(shutil.which("nats-server"), "needs nats-server")
    with ExitStack() as cleanup:
        yield (fleet := Fleet(socket_folder, cleanup))
    assert not fleet.log.exists() or "Traceback" not in fleet.log.read_text()


@pytest.fixture
def daemon(socket_folder):
    with Publisher(socket_folder) as publisher:
        yield publisher


def kill(*processes):
    for process in processes:
        process.kill()
        process.wait()


def test_three_daemons_through_kills_of_the_server_and_the_forwarders(fleet):
    machines = ["north", "south", "west"]
    events = {name: f"ipc://{fleet.folder}/{name}.e" for name in machines}
    daemons = {}
    for name in machines:  # raw audio on standard input, so that the test says when it plays
        arguments = ["run", "-", "--speed", "inf", "--profile", "builtin", "--events", events[name]]
        arguments += ["--control", f"ipc://{fleet.folder}/{name}.c", "--state", fleet.folder / name]
        daemons[name] = fleet.start(command(*arguments), stdin=subprocess.PIPE)
    audio = (np.concatenate(list(read_recording(DEMO))) * 32_000).astype("<i2")
    parts = iter(np.array_split(audio, 4))

    def journal(name):
        with read_journal(fleet.folder / name) as reader:
            packed = (reader.replay(s.stream, s.run, 0) for s in reader.streams().values())
            return [msgpack.unpackb(body) for page in packed for body in page]

    def play():
        before, part = {name: len(journal(name)) for name in machines}, next(parts).tobytes()
        for process in daemons.values():
            process.stdin.write(part)
            process.stdin.flush()
        wait_for(lambda: all(len(journal(name)) > before[name] for name in machines))

    def start_forwarders():
        return [fleet.forward(events[name], name) for name in machines]

    server, forwarders = fleet.serve(), start_forwarders()
    with subscribe(fleet.address) as reader:
        play()
        wait_for(lambda: all(map(fleet.count, machines)))
        play()
        kill(server, *forwarders[:2])
        play()
        kill(forwarders[2])
        forwarders = start_forwarders()
        server = fleet.serve()
        wait_for(lambda: all(fleet.count(name) >= len(journal(name)) for name in machines))
        play()
        kill(server)
        fleet.serve()
        heard = []

        def all_arrived():
            heard.extend(m for m in reader.receive_maps(0.2) if m["type"] != "heartbeat")
            for name in machines:
                expected = [message | {"machine": name} for message in journal(name)]
                if [message for message in heard if message["machine"] == name] != expected:
                    return False
                if fleet.stored(name) != [(f"streamdiar.{name}.stdin", m) for m in expected]:
                    return False
            return True

        wait_for(all_arrived)
        assert reader.missed == 0


def test_kills_in_mid_flow_leave_no_hole_and_no_duplicate(fleet, daemon):
    for _ in range(10):
        daemon.send(150, "news.hd"), daemon.send(150, "news")
    options = ("--control", daemon.control)
    server, forwarder = fleet.serve(), fleet.forward(daemon.events, "m", *options)
    wait_for(lambda: fleet.count("m"))
    kill(server)
    fleet.serve()
    reached = fleet.count("m")
    daemon.send(500, "news")
    wait_for(lambda: fleet.count("m") > reached)
    kill(forwarder)
    daemon.send(10, "news.hd")
    forwarder = fleet.forward(daemon.events, "m", *options)
    wait_for(lambda: fleet.count("m") >= len(daemon.sent))
    subjects = {"news": "streamdiar.m.news", "news.hd": "streamdiar.m.news=hd"}
    assert sorted(fleet.stored("m"), key=lambda pair: pair[0]) == [
        (subjects[event.stream], to_wire(event) | {"machine": "m"})
        for event in by_stream(daemon.sent)
    ]
    forwarder.terminate()
    assert forwarder.wait(PATIENCE_SECONDS) == 0


def test_an_outage_longer_than_jetstreams_memory_repeats_nothing(fleet, daemon):
    fleet.serve()
    daemon.send(5)
    brief = ("--control", daemon.control, "--keep-days", 2 / 86_400)
    forwarder = fleet.forward(daemon.events, "m", *brief)
    wait_for(lambda: fleet.count("m"))
    wait_for(lambda: fleet.has_checkpoint("m") and not fleet.count("m"))
    kill(forwarder)
    later = daemon.send(2)
    fleet.forward(daemon.events, "m", "--control", daemon.control, "--keep-days", 1)
    wait_for(lambda: fleet.count("m") >= 2)
    assert [message["seq"] for _, message in fleet.stored("m")] == [event.seq for event in later]


def test_readers_resume_or_start_from_now_and_still_know_old_names(fleet, daemon):
    fleet.serve()
    daemon.send([SpeakerIdentified(at=0, speaker="ann", person="host"), turn("1", "ann", 0, 1)])
    daemon.send(200)
    daemon.send(3, "other")
    fleet.forward(daemon.events, "m", "--control", daemon.control)
    with subscribe(fleet.address, streams=["m/a"]) as reader:
        heard = gather(reader, count=100)
        assert (reader.source, reader.connected) == ("m", {fleet.address: True})
        cursors = reader.cursors
    wait_for(lambda: fleet.has_checkpoint("m"))
    with subscribe(fleet.address, streams=["a"], cursors=cursors) as reader:
        assert heard + gather(reader, count=102) == daemon.sent[:202]
        assert reader.views["m", "a"].people == {"ann": "host"}
    with subscribe(fleet.address, history=False) as reader:
        snapshots = by_stream(gather(reader, daemon))  # which needs heartbeats to come through
        assert [(each.type, each.seq) for each in snapshots] == [("snapshot", 202), ("snapshot", 3)]
        assert reader.views["m", "a"].people == {"ann": "host"}
        assert daemon.send(2) == gather(reader, daemon)


def test_a_second_forwarder_of_one_name_is_noticed(fleet, daemon):
    fleet.serve()
    daemon.send(1)
    forwarder = fleet.forward(daemon.events, "m", "--control", daemon.control)
    wait_for(lambda: fleet.count("m"))
    fleet.ask(lambda js: js.publish("streamdiar.m.b", msgpack.packb(to_wire(daemon.sent[0]))))
    daemon.send(1)
    assert forwarder.wait(PATIENCE_SECONDS) == 1
    assert "its own name with --machine" in fleet.log.read_text()


def test_a_reader_passes_over_messages_of_other_programs(fleet, daemon, caplog):
    fleet.serve()
    fleet.ask(lambda js: js.add_stream(name="streamdiar-m", subjects=["streamdiar.m.*"]))
    event = to_wire(daemon.send(1)[0])
    for body in (b"hello", msgpack.packb(event | {"start": "soon"}), msgpack.packb(event)):
        fleet.ask(lambda js, body=body: js.publish("streamdiar.m.a", body))
    fleet.ask(lambda js: js.create_key_value(bucket="streamdiar-checkpoints"))
    fleet.ask(lambda js: js.publish("$KV.streamdiar-checkpoints.m", b"hello"))
    with subscribe(fleet.address, history=False) as reader:
        assert gather(reader, count=1) == daemon.sent
    assert "streamdiar.m.a: got a message that is not" in caplog.text
    assert "without a valid start" in caplog.text


def test_the_dashboard_learns_which_streams_have_ended_or_were_removed(fleet, daemon):
    def states():
        return {s["name"]: s["state"] for s in desk.http.get("/api/streams").json()["streams"]}

    fleet.serve()
    common = {"live": True, "at": 1.0, "utc": 1.7e9, "source": "private"}
    listed = {"a": "running", "b": "running", "c": "running"}
    daemon.status = lambda: {"streams": [common | {"name": n, "state": listed[n]} for n in listed]}
    for name in listed:
        daemon.send(1, name)
    fleet.forward(daemon.events, "m")
    with Desk(fleet.folder) as desk:
        desk.start_dashboard("--events", fleet.address)
        wait_for(lambda: daemon.beat() or states() == {f"m/{name}": "live" for name in listed})
        listed = {"a": "ended", "b": "running"}
        wait_for(lambda: states() == {"m/a": "ended", "m/b": "stale"})


def test_only_the_listed_fields_of_well_formed_statuses_travel():
    good = {"name": "a", "state": "ended", "error": None, "live": True, "at": 1, "utc": None}
    streams = [good | {"source": "private"}, good | {"at": "soon"}, {}, 7]
    assert stream_statuses({"streams": streams}) == [good]
    assert stream_statuses({"streams": 7}) == []


def test_the_pages_server_takes_the_right_login_and_no_password_is_logged(fleet, daemon):
    (text,) = re.findall(r"```conf\n(.*?)```", PAGE.read_text(), re.DOTALL)
    text = text.replace("/var/lib/nats", str(fleet.folder / "nats"))
    (fleet.folder / "nats.conf").write_text(text.replace("CHANGE-ME", "s3cret/#@x"))
    daemon.send(1)
    wrong, right = (
        fleet.address.replace("//", f"//capture:{p}@") for p in ("s3cre", "s3cret/#%40x")
    )
    forwarder = fleet.forward(daemon.events, "m", address=wrong)
    wait_for(lambda: "no server is there" in fleet.log.read_text())
    fleet.serve("-c", fleet.folder / "nats.conf")
    wait_for(lambda: "the login was refused" in fleet.log.read_text())
    kill(forwarder)
    fleet.forward(daemon.events, "m", "--control", daemon.control, address=right)
    arguments = command("listen", right.replace("capture", "desk"))
    with fleet.log.open("a") as log:
        listener = fleet.start(arguments, stdout=subprocess.PIPE, stderr=log, text=True)
    assert any("m/a  ann spoke" in line for line in listener.stdout)
    assert "s3cre" not in fleet.log.read_text()


def test_tls_needs_a_trusted_certificate(fleet, daemon, require, monkeypatch, caplog):
    pem, address = make_certificate(fleet.folder, require), f"tls://localhost:{fleet.port}"
    plain = fleet.serve()
    with subscribe(address):
        wait_for(lambda: "offers no TLS" in caplog.text)
        kill(plain)
        fleet.serve("-js", "-sd", fleet.folder / "nats", "--tls", "--tlscert", pem, "--tlskey", pem)
        wait_for(lambda: "certificate is not trusted" in caplog.text)
    monkeypatch.setenv("SSL_CERT_FILE", str(pem))
    daemon.send(3)
    fleet.forward(daemon.events, "m", "--control", daemon.control, address=address)
    with subscribe(address) as reader:
        assert gather(reader, count=3) == daemon.sent


def test_a_server_without_jetstream_is_named_as_the_cause(fleet, caplog):
    fleet.serve("--name", "plain")
    with subscribe(fleet.address):
        wait_for(lambda: "JetStream is not" in caplog.text)


@pytest.mark.parametrize("address", ["nats://desk:s3cret", "nats://desk:s3cret@", "nats://h:99999"])
def test_a_malformed_address_is_refused_unseen(address):
    with pytest.raises(EndpointError, match="nats://HOST:PORT") as error:
        subscribe(address)
    assert "s3cret" not in str(error.value)


@pytest.mark.parametrize("name", ["forward", "listen"])
def test_a_missing_extra_says_how_to_get_it(name):
    script = "import sys; sys.modules['nats'] = None; from streamdiar.cli import main; main()"
    arguments = [sys.executable, "-c", script, name, "nats://127.0.0.1:1"]
    result = subprocess.run(arguments, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    assert_one_line(result, 1, "pip install 'streamdiar[fleet]'")
