"""A ZeroMQ socket that knows whether its daemon is there, and if not, why."""

import os
import struct
import time
import uuid
from pathlib import Path

import zmq

from streamdiar.endpoints import socket_file
from streamdiar.keys import Key, KeyFileError, load_key

_REJECTED = zmq.EVENT_HANDSHAKE_FAILED_AUTH | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
_FAILED = _REJECTED | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
_REDIAL_SECONDS = 1.0
_QUEUED_MESSAGES = 100_000  # about a day of one stream


class ClientError(Exception):
    """The message is one line for the user."""


class EndpointError(ClientError, ValueError):
    """An endpoint or a key file cannot be used as it was given."""


class Unreachable(ClientError):
    """No daemon answered."""


class Refused(ClientError):
    """The daemon answered with an error. docs/protocol.md lists the codes."""

    def __init__(self, endpoint: str, code: str, reason: str) -> None:
        super().__init__(f"{endpoint}: {reason}")
        self.code, self.reason = code, reason


def client_key(path: Path | str | None) -> Key | None:
    if path is None:
        return None
    try:
        key = load_key(Path(path))
    except KeyFileError as error:
        raise EndpointError(str(error)) from None
    if key.daemon is None:
        raise EndpointError(
            f"{path}: names no daemon; make a client's key with `streamdiar keys make --daemon`"
        )
    return key


class Connection:
    """Poll `monitor` along with `socket`, and call `update` before trusting `up`."""

    def __init__(self, kind: int, endpoint: str, key: Key | None) -> None:
        if "@" in endpoint and not endpoint.startswith("ipc://"):  # not shown: it has a password
            raise EndpointError("only a nats:// address takes a login; a daemon takes --key")
        self.endpoint = endpoint
        self.up = False
        self.since = time.monotonic()  # when `up` last changed
        self.rejected = False
        self._failed = False
        self._redial_at: float | None = None
        self._key = key if endpoint.startswith("tcp://") else None
        self.socket = self._open(kind)
        self.monitor: zmq.Socket[bytes] = self.socket.context.socket(zmq.PAIR)
        self.monitor.rcvhwm = 0  # a full monitor would stop every socket of the process
        address = f"inproc://{uuid.uuid4()}"
        self.socket.monitor(
            address, zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED | _FAILED
        )
        self.monitor.connect(address)
        try:
            self.socket.connect(endpoint)
        except zmq.ZMQError as error:
            self.close()
            raise EndpointError(
                f"{endpoint}: is not an endpoint ({zmq.strerror(error.errno or 0)}); "
                "write tcp://HOST:PORT or ipc://PATH"
            ) from None

    def update(self) -> None:
        while self.monitor.poll(0):
            (event,) = struct.unpack_from("=H", self.monitor.recv_multipart()[0])
            if (up := event == zmq.EVENT_HANDSHAKE_SUCCEEDED) != self.up:
                self.up, self.since = up, time.monotonic()
            self._failed = not up and (self._failed or bool(event & _FAILED))
            self.rejected = not up and (self.rejected or bool(event & _REJECTED))
            if event & _REJECTED:
                self._redial_at = time.monotonic() + _REDIAL_SECONDS
        if self._redial_at and time.monotonic() > self._redial_at:
            # ZeroMQ gives up for good after a refusal, but the key may be listed later.
            self._redial_at = None
            if not self.up:
                self.socket.disconnect(self.endpoint)
                self.socket.connect(self.endpoint)

    @property
    def forbidden(self) -> bool:
        if self.up or (path := socket_file(self.endpoint)) is None:
            return False
        try:
            path.stat()
        except OSError as error:
            return isinstance(error, PermissionError)
        return not os.access(path, os.W_OK)

    @property
    def obstacle(self) -> str | None:
        """Why a daemon that is there does not let us in."""
        if self.forbidden:
            return "permission denied; join the daemon's group"
        if self._failed and self._key:
            return (
                f"the key was not accepted; list {self._key.public} under the daemon's "
                "[security], check that it was made for this daemon, and use a keyed endpoint"
            )
        if self._failed:
            return "the connection was not accepted; check the port, or give a key with --key"
        return None

    def close(self) -> None:
        if not self.socket.closed:
            self.socket.monitor(None)
        self.socket.close()
        self.monitor.close()

    def _open(self, kind: int) -> zmq.Socket[bytes]:
        socket: zmq.Socket[bytes] = zmq.Context.instance().socket(kind)
        socket.linger = 0
        socket.rcvhwm = _QUEUED_MESSAGES
        socket.ipv6 = "[" in self.endpoint
        # A subscriber sends nothing, so would never learn that the daemon's machine lost power.
        socket.tcp_keepalive = 1
        socket.tcp_keepalive_idle = socket.tcp_keepalive_intvl = socket.tcp_keepalive_cnt = 5
        if self._key and self._key.daemon:
            socket.curve_serverkey = self._key.daemon.encode()
            socket.curve_publickey = self._key.public.encode()
            socket.curve_secretkey = self._key.secret.encode()
        return socket
