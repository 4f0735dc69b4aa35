import stat

import pytest
import zmq
from hypothesis import given
from hypothesis import strategies as st
from processes import (
    PATIENCE_SECONDS,
    assert_one_line,
    free_port,
    streamdiar,
    wait_for,
)
from publisher import Publisher, gather
from pydantic import TypeAdapter, ValidationError

from streamdiar import Control, Subscriber
from streamdiar.client import EndpointError, Refused, Unreachable
from streamdiar.keys import KeyFileError, check_key, load_key, make_key
from streamdiar.service.commands import Command, commands
from streamdiar.service.security import LocalEndpoint, Security
from streamdiar.service.sockets import BindError


@pytest.fixture
def daemon(socket_folder, monkeypatch):
    """Its `keys` are files: one may read, one may change, and two are wrong."""
    monkeypatch.setitem(commands(), "alter", Command(lambda *_: {"done": True}, changes=True))
    own = make_key(socket_folder / "daemon").public
    trusted = {"reader": own, "editor": own, "stranger": own}
    public = {name: make_key(socket_folder / name, key).public for name, key in trusted.items()}
    public["misled"] = make_key(socket_folder / "misled", public["stranger"]).public
    security = Security(
        key=socket_folder / "daemon",
        events=f"tcp://127.0.0.1:{free_port()}",
        control=f"tcp://127.0.0.1:{free_port()}",
        read=[public["reader"], public["misled"]],
        change=[public["editor"]],
    )
    with Publisher(socket_folder, security=security) as publisher:
        publisher.keys = {name: socket_folder / name for name in public} | {"nobody": None}
        yield publisher


def subscriber(daemon, who):
    return Subscriber(daemon.security.events, key=daemon.keys[who])


def control(daemon, who, seconds=PATIENCE_SECONDS):
    return Control(daemon.security.control, seconds, key=daemon.keys[who])


def test_reading_and_changing_are_separate_rights(daemon):
    daemon.send(3)
    with subscriber(daemon, "reader") as reader:
        assert gather(reader, daemon) == daemon.sent
    with pytest.raises(Refused) as error:
        control(daemon, "reader").request("alter")
    assert error.value.code == "forbidden"
    assert control(daemon, "editor").request("alter") == {"done": True}
    assert control(daemon, "editor").request("cursors")["streams"]["a"]["seq"] == 3
    assert Control(daemon.control, PATIENCE_SECONDS).request("alter") == {"done": True}


@pytest.mark.parametrize("who", ["nobody", "stranger", "misled"])
def test_no_key_or_a_wrong_one_gets_nothing(daemon, who, caplog):
    with subscriber(daemon, who) as outsider, subscriber(daemon, "reader") as reader:

        def turned_away():
            daemon.send(1)
            assert outsider.receive(0.05) is None
            return "was not accepted" in caplog.text

        wait_for(turned_away)
        assert gather(reader, daemon) == daemon.sent
        assert outsider.receive(0.2) is None
    with pytest.raises(Unreachable):
        control(daemon, who, 0.5).request("cursors")


def test_a_reload_admits_new_keys_and_cuts_off_old_ones(daemon, caplog):
    daemon.send(2)
    stranger = load_key(daemon.keys["stranger"]).public
    with (
        subscriber(daemon, "stranger") as newcomer,
        subscriber(daemon, "reader") as leaver,
        subscriber(daemon, "editor") as stayer,
    ):
        assert gather(leaver, daemon) == gather(stayer, daemon) == daemon.sent
        wait_for(lambda: newcomer.receive(0.05) or f"list {stranger} under" in caplog.text)
        daemon.sockets.allow(daemon.security.model_copy(update={"read": [stranger]}))
        later = daemon.send(2)
        assert gather(newcomer, daemon) == daemon.sent
        assert gather(stayer, daemon) == later
        assert all(event.seq <= 2 for event in iter(lambda: leaver.receive(0.3), None))
    with pytest.raises(BindError, match="restart"):
        daemon.sockets.allow(None)


@pytest.mark.parametrize("host", ["0.0.0.0", "*", "eth0", "[::]", "192.0.2.1", "127.0.0.1:1;*"])
def test_an_endpoint_without_keys_must_be_local(host):
    with pytest.raises(ValidationError):
        TypeAdapter(LocalEndpoint).validate_python(f"tcp://{host}:7370")


@given(st.binary(min_size=32, max_size=32) | st.text("%nSc01#a'é", min_size=39, max_size=41))
def test_exactly_the_keys_that_zeromq_reads_are_accepted(source):
    text = zmq.utils.z85.encode(source).decode() if isinstance(source, bytes) else source
    try:
        readable = len(text) == 40 and bool(zmq.curve_public(text.encode()))
    except (zmq.ZMQError, ValueError):
        readable = False
    if readable:
        assert check_key(text) == text
    else:
        with pytest.raises(KeyFileError):
            check_key(text)


def test_a_key_is_private_and_never_replaced(tmp_path):
    made = streamdiar("keys", "make", path := tmp_path / "k")
    assert made.stdout.strip() == load_key(path).public
    assert load_key(path).secret not in made.stdout + made.stderr
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert_one_line(streamdiar("keys", "make", path), 1, path, "exists")
    assert streamdiar("keys", "show", path).stdout == made.stdout
    with pytest.raises(EndpointError, match="names no daemon"):
        Control(key=path)
    path.chmod(0o644)
    with pytest.raises(EndpointError, match="chmod"):
        Control(key=path)
