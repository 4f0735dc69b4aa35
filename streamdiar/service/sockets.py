"""Binding a daemon's sockets, and publishing on them."""

import errno
import os
import socket
import threading
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import msgpack
import zmq

from streamdiar.endpoints import (
    MOST_CHANGE_BYTES,
    MOST_REQUEST_BYTES,
    default_control,
    is_private,
    runtime_folder,
    socket_file,
)
from streamdiar.events import Event, Heartbeat, to_wire, topic
from streamdiar.keys import Key, KeyFileError, load_key
from streamdiar.service.control import Access, ControlServer
from streamdiar.service.security import Security

if TYPE_CHECKING:
    from streamdiar.service.station import Station

# For one subscriber, some 8 MB. What a stalled one loses past that, it fetches by replay.
_QUEUED_EVENTS = 20_000
_QUEUED_REQUESTS = 2  # for each caller; more wait on its own side
_QUEUED_REPLIES = 64
_LINGER_MILLISECONDS = 3_000  # for subscribers to take the last events before we exit
_REBINDING_SECONDS = 2.0


class BindError(Exception):
    """An endpoint cannot be used. The message is one line for the user."""


@dataclass(frozen=True)
class _Publisher:
    socket: zmq.Socket[bytes]
    endpoint: str
    control: str  # the one that its subscribers can use


class Sockets:
    """All of a daemon's sockets. Any thread may publish."""

    def __init__(self, events: str, control: str | None, security: Security | None = None) -> None:
        self._security = security
        self._server: ControlServer | None = None
        self._routers: dict[zmq.Socket[bytes], Access] = {}
        self._publishing = threading.Lock()
        self._host = socket.gethostname()
        with ExitStack() as self._cleanup:
            self._context = self._cleanup.enter_context(zmq.Context())
            # Bound first and closed last: while there is none, CURVE admits any key.
            self._authenticator = self._open(zmq.REP)
            self._authenticator.bind("inproc://zeromq.zap.01")
            publisher = self._open_publisher()
            self.events_endpoint = self._bind(publisher, events, "--events")
            if control is None:
                _make_private(runtime_folder())
                control = default_control(self.events_endpoint)
            self.control_endpoint = self._bind_control(control, "--control")
            self._publishers = [_Publisher(publisher, self.events_endpoint, self.control_endpoint)]
            if security:
                self._bind_keyed(security)
            self._cleanup = self._cleanup.pop_all()

    def serve(self, station: "Station") -> None:
        """Start answering requests."""
        self._server = ControlServer(self._routers, self._authenticator, self._security, station)
        self._cleanup.callback(self._server.close)

    def publish(self, event: Event) -> None:
        message = to_wire(event)
        for publisher in self._publishers:
            if isinstance(event, Heartbeat):
                message.update(control=publisher.control, host=self._host)
            body = msgpack.packb(message, unicode_errors="replace")
            with self._publishing:
                publisher.socket.send_multipart([topic(event), body])

    def allow(self, security: Security | None) -> None:
        """Take up new lists of keys. A subscriber whose key has gone is cut off."""
        old = self._security
        if _fixed_part(old) != _fixed_part(security):
            raise BindError("the endpoints and key under [security] change only with a restart")
        self._security = security
        if self._server:
            self._server.security = security
        if old and security and old.admitted - security.admitted:
            for publisher in self._publishers[1:]:
                with self._publishing:
                    _drop_subscribers(publisher)

    def close(self) -> None:
        self._cleanup.close()

    def _open(self, kind: int, key: Key | None = None) -> zmq.Socket[bytes]:
        opened: zmq.Socket[bytes] = self._cleanup.enter_context(self._context.socket(kind))
        opened.linger = 0
        opened.maxmsgsize = MOST_REQUEST_BYTES
        opened.tcp_keepalive = 1  # or the queue of a machine that lost power is kept for ever
        if key:
            opened.curve_server = True
            opened.curve_secretkey = key.secret.encode()
        return opened

    def _open_publisher(self, key: Key | None = None) -> zmq.Socket[bytes]:
        publisher = self._open(zmq.PUB, key)
        publisher.sndhwm = _QUEUED_EVENTS
        publisher.linger = _LINGER_MILLISECONDS
        return publisher

    def _bind_control(self, endpoint: str, option: str, key: Key | None = None) -> str:
        access = Access.KEY if key else Access.FILE if socket_file(endpoint) else Access.OPEN
        router = self._open(zmq.ROUTER, key)
        router.rcvhwm, router.sndhwm = _QUEUED_REQUESTS, _QUEUED_REPLIES
        router.linger = 200  # for the last replies
        if access is not Access.OPEN:
            router.maxmsgsize = MOST_CHANGE_BYTES + 64  # and CURVE's own header
        self._routers[router] = access
        return self._bind(router, endpoint, option)

    def _bind_keyed(self, security: Security) -> None:
        try:
            key = load_key(security.key)
        except KeyFileError as error:
            raise BindError(str(error)) from None
        control = self._bind_control(security.control, "security.control", key)
        if security.events:
            publisher = self._open_publisher(key)
            endpoint = self._bind(publisher, security.events, "security.events")
            self._publishers.append(_Publisher(publisher, endpoint, control))

    def _bind(self, listener: zmq.Socket[bytes], endpoint: str, option: str) -> str:
        listener.ipv6 = endpoint.startswith("tcp://[")
        try:
            if path := socket_file(endpoint):
                endpoint = f"ipc://{path.absolute()}"  # subscribers have other working folders
                listener.use_fd = self._listen_at(path)
            listener.bind(endpoint)
        except (zmq.ZMQError, OSError) as error:
            cause = os.strerror(error.errno or errno.ENAMETOOLONG)
            if error.errno == errno.EADDRINUSE:
                fix = f"stop the program that has it, or choose another with {option}"
            else:
                fix = f"choose another with {option}"
            raise BindError(f"{endpoint}: {cause}; {fix}") from None
        return endpoint if path else listener.getsockopt_string(zmq.LAST_ENDPOINT)

    def _listen_at(self, path: Path) -> int:
        """A socket that only our user and group could ever connect to, whatever the umask."""
        _check_vacant(path)
        path.unlink(missing_ok=True)
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(path.absolute()))
            self._cleanup.callback(path.absolute().unlink, missing_ok=True)
            path.chmod(0o660)
            listener.setblocking(False)
            listener.listen(socket.SOMAXCONN)
            return listener.detach()


def _fixed_part(security: Security | None) -> object:
    return security and (security.key, security.events, security.control)


def _drop_subscribers(publisher: _Publisher) -> None:
    """Keys are checked only on connecting. Those who are still listed return, and catch up."""
    publisher.socket.unbind(publisher.endpoint)
    deadline = time.monotonic() + _REBINDING_SECONDS
    while True:
        try:
            publisher.socket.bind(publisher.endpoint)
        except zmq.ZMQError as error:  # ZeroMQ frees the port on another thread
            if time.monotonic() > deadline:
                raise BindError(f"{publisher.endpoint}: {error}; restart the daemon") from None
            time.sleep(0.01)
        else:
            return


def _check_vacant(path: Path) -> None:
    """Only a dead daemon's socket may be replaced: not a document, nor a live daemon's."""
    if not os.path.lexists(path):
        return
    if not path.is_socket():
        raise OSError(errno.EEXIST, "not a socket")
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        if probe.connect_ex(str(path)) != errno.ECONNREFUSED:
            raise OSError(errno.EADDRINUSE, "someone is listening")


def _make_private(folder: Path) -> None:
    try:
        folder.mkdir(mode=0o750, exist_ok=True)
    except OSError as error:
        raise BindError(f"{folder}: {error.strerror}; give an endpoint with --control") from None
    if not is_private(folder):
        raise BindError(
            f"{folder}: is not this user's private folder; remove it, or give --control"
        )
