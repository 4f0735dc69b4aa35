"""Requests to a running daemon."""

import os
import time
from contextlib import closing
from pathlib import Path
from typing import Any

import msgpack
import zmq

from streamdiar.client.connection import Connection, Refused, Unreachable, client_key
from streamdiar.endpoints import MOST_CHANGE_BYTES, SERVICE_CONTROL, default_control, is_private
from streamdiar.events import unpack

_SLOW_COMMAND_SECONDS = 600.0


def read_reply(endpoint: str, frame: bytes) -> dict[str, Any]:
    reply = unpack(frame)
    if not reply.pop("ok", False):
        raise Refused(endpoint, str(reply.get("code")), str(reply.get("error")))
    return reply


def _local_daemon() -> str:
    """This user's own daemon, or else the system's."""
    own, service = (Path(e.removeprefix("ipc://")) for e in (default_control(), SERVICE_CONTROL))
    if os.path.lexists(own.parent) and not is_private(own.parent):
        return SERVICE_CONTROL  # whoever listens there is not to be sent voices and names
    use_service = not os.path.lexists(own) and os.path.lexists(service.parent)
    return SERVICE_CONTROL if use_service else default_control()


class Control:
    """Any thread may use it. `timeout_seconds` is for reaching the daemon, and for its status."""

    def __init__(
        self,
        endpoint: str | None = None,
        timeout_seconds: float = 3.0,
        *,
        key: Path | str | None = None,
    ) -> None:
        self._endpoint = endpoint
        self._timeout_seconds = timeout_seconds
        self._key = client_key(key)

    def status(self) -> dict[str, Any]:
        """The profile, and how far each stream has got."""
        return self.request("status")

    def request(self, command: str, /, **arguments: object) -> dict[str, Any]:
        """Send a command once, and wait for its reply."""
        endpoint = self._endpoint or _local_daemon()
        body = msgpack.packb({**arguments, "command": command}, unicode_errors="replace")
        if len(body) > MOST_CHANGE_BYTES:  # the daemon would only hang up
            limit = f"{MOST_CHANGE_BYTES >> 20} MiB"
            raise Refused(endpoint, "invalid", f"the request is over {limit}; send less at a time")
        # A socket for each request: one whose answer never came cannot be used again.
        with closing(Connection(zmq.REQ, endpoint, self._key)) as connection:
            self._reach(connection)
            connection.socket.send(body)
            seconds = self._timeout_seconds if command == "status" else _SLOW_COMMAND_SECONDS
            if not zmq.select([connection.socket, connection.monitor], [], [], seconds)[0]:
                raise Unreachable(
                    f"{endpoint}: the daemon did not answer within {seconds:g} s; see its log"
                )
            if not connection.socket.poll(100):
                raise Unreachable(
                    f"{endpoint}: the daemon hung up before it answered {command}; "
                    "check that it runs, and whether the command took effect"
                )
            return read_reply(endpoint, connection.socket.recv())

    def _reach(self, connection: Connection) -> None:
        deadline = time.monotonic() + self._timeout_seconds
        while not (connection.up or connection.rejected or connection.forbidden):
            if not connection.monitor.poll(max(0, int((deadline - time.monotonic()) * 1000))):
                break
            connection.update()
        if not connection.up:
            cause = connection.obstacle or (
                f"no daemon answered within {self._timeout_seconds:g} s; "
                "start one, or use the control endpoint that it logged"
            )
            raise Unreachable(f"{connection.endpoint}: {cause}")
