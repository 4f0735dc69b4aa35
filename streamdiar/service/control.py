"""Answering requests on threads of their own, within limits and according to rights."""

import logging
import queue
import socket
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING, Any

import msgpack
import zmq
from zmq.utils import z85

from streamdiar.endpoints import MOST_REQUEST_BYTES
from streamdiar.service.commands import CommandError, InvalidRequest, commands, execute
from streamdiar.service.security import Security

if TYPE_CHECKING:
    from streamdiar.service.station import Station

log = logging.getLogger(__name__)

_MOST_LEVELS = 8
_MOST_ITEMS_IN_ONE = 10_000
_MOST_ITEMS = 200_000
_MOST_ENVELOPE_FRAMES = 8
_MOST_ENVELOPE_BYTES = 2048
_FINISHING_SECONDS = 3.0
_CATCHING_UP_SECONDS = 0.3  # a subscriber that asked this recently is about to ask again
_REFUSAL_LOG_SECONDS = 60.0


class Access(Enum):
    """What decides the rights of a socket's callers."""

    OPEN = auto()  # any user of the machine can connect, so they only read
    FILE = auto()  # whoever may write to the socket's file has both rights
    KEY = auto()


class _Forbidden(CommandError):
    code = "forbidden"


class _Busy(CommandError):
    code = "busy"


@dataclass(frozen=True)
class _Caller:
    router: zmq.Socket[bytes]
    envelope: list[bytes]


@dataclass(frozen=True)
class _Job:
    caller: _Caller
    name: str
    arguments: dict[str, Any]


def unpack_request(body: bytes | memoryview) -> tuple[str, dict[str, Any]]:
    """The command's name and its arguments. A few bytes of msgpack can stand for much memory."""
    items = 0

    def count(container: list[Any] | dict[str, Any]) -> object:
        nonlocal items
        if (items := items + len(container)) > _MOST_ITEMS:
            raise ValueError
        return container

    try:
        request = msgpack.unpackb(
            body,
            max_array_len=_MOST_ITEMS_IN_ONE,
            max_map_len=_MOST_ITEMS_IN_ONE,
            list_hook=count,
            object_hook=count,
        )
        level = [request]
        for _ in range(_MOST_LEVELS + 1):
            containers = [each for each in level if isinstance(each, list | dict)]
            level = [x for c in containers for x in (c.values() if isinstance(c, dict) else c)]
        if containers:
            raise ValueError
    except ValueError:
        raise InvalidRequest(
            f"send one msgpack map, at most {_MOST_LEVELS} levels deep, with at most "
            f"{_MOST_ITEMS_IN_ONE} items in a list and {_MOST_ITEMS} in all"
        ) from None
    name = request.pop("command", None) if isinstance(request, dict) else None
    if not isinstance(name, str) or name not in commands():
        raise InvalidRequest(
            f'send a msgpack map whose "command" is one of: {", ".join(sorted(commands()))}'
        )
    return name, request


def _pack(reply: Mapping[str, Any]) -> bytes:
    packed: bytes = msgpack.packb(reply, unicode_errors="replace")
    return packed


def _refusal(error: CommandError) -> bytes:
    return _pack({"ok": False, "code": error.code, "error": str(error)})


class ControlServer:
    """One thread owns the ROUTER sockets and checks keys; others run the commands."""

    def __init__(
        self,
        routers: Mapping[zmq.Socket[bytes], Access],
        authenticator: zmq.Socket[bytes],
        security: Security | None,
        station: "Station",
    ) -> None:
        self.security = security
        self._routers, self._authenticator, self._station = routers, authenticator, station
        self._replies: queue.SimpleQueue[tuple[_Caller, bytes]] = queue.SimpleQueue()
        self._bell, self._ringer = socket.socketpair()
        self._ringer.setblocking(False)
        self._unanswered = 0
        self._close_by = float("inf")
        self._last_busy = self._last_refusal = float("-inf")
        self._lanes: list[tuple[queue.Queue[_Job | None], int]] = []
        commands()  # import them now, and not during the first request
        self._quick = self._start_lane(threads=2, waiting=256)
        self._slow = self._start_lane(threads=2, waiting=32)
        self._changes = self._start_lane(threads=1, waiting=8)
        self._thread = threading.Thread(target=self._serve, name="control", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Give running commands, and subscribers that are catching up, a moment to finish."""
        self._close_by = time.monotonic() + _FINISHING_SECONDS
        self._ring()
        self._thread.join()
        for lane, threads in self._lanes:
            with suppress(queue.Empty):
                while True:
                    lane.get_nowait()
            for _ in range(threads):
                lane.put(None)
        self._bell.close()
        self._ringer.close()

    def _start_lane(self, threads: int, waiting: int) -> "queue.Queue[_Job | None]":
        """Not an executor, whose threads a slow command would keep the process waiting for."""
        lane: queue.Queue[_Job | None] = queue.Queue(waiting)

        def work() -> None:
            while job := lane.get():
                self._replies.put((job.caller, self._run(job)))
                self._ring()
                del job  # it may hold much audio

        for _ in range(threads):
            threading.Thread(target=work, name="command", daemon=True).start()
        self._lanes.append((lane, threads))
        return lane

    def _run(self, job: _Job) -> bytes:
        try:
            return _pack({"ok": True, **execute(self._station, job.name, job.arguments)})
        except CommandError as error:
            return _refusal(error)
        except Exception:
            log.exception("the command %s failed", job.name)
            cause = f"{job.name} failed inside the daemon; its log says why"
            return _pack({"ok": False, "code": "internal", "error": cause})

    def _ring(self) -> None:
        with suppress(OSError):  # full of earlier rings, or closed
            self._ringer.send(b"!")

    def _serve(self) -> None:
        poller = zmq.Poller()
        for each in (*self._routers, self._authenticator, self._bell.fileno()):
            poller.register(each, zmq.POLLIN)
        while (now := time.monotonic()) < self._close_by:
            closing = self._close_by != float("inf")
            if closing and not self._unanswered and now > self._last_busy + _CATCHING_UP_SECONDS:
                return
            for ready, _ in poller.poll(50 if closing else None):
                if ready is self._authenticator:
                    self._check_key()
                elif ready in self._routers:
                    self._accept(ready)
                else:
                    self._bell.recv(4096)
            while not self._replies.empty():
                caller, reply = self._replies.get()
                caller.router.send_multipart([*caller.envelope, reply])
                self._unanswered -= 1
                self._last_busy = time.monotonic()

    def _check_key(self) -> None:
        """Answer ZeroMQ's question about a new connection (ZAP, its RFC 27)."""
        version, number, _, address, _, mechanism, *credentials = (
            self._authenticator.recv_multipart()
        )
        key = z85.encode(credentials[0]).decode() if mechanism == b"CURVE" else ""
        admitted = self.security is not None and key in self.security.admitted
        if not admitted and time.monotonic() > self._last_refusal + _REFUSAL_LOG_SECONDS:
            self._last_refusal = time.monotonic()
            log.warning("refused %s: its key %s is not under [security]", address.decode(), key)
        verdict = b"200" if admitted else b"400"
        self._authenticator.send_multipart([version, number, verdict, b"", key.encode(), b""])

    def _accept(self, router: zmq.Socket[bytes]) -> None:
        *envelope, body = router.recv_multipart(copy=False)
        if len(envelope) > _MOST_ENVELOPE_FRAMES or sum(map(len, envelope)) > _MOST_ENVELOPE_BYTES:
            return
        frames = [frame.bytes for frame in envelope]
        if b"" in frames[:-1]:  # a request of several frames: REQ takes back only its envelope
            frames = frames[: frames.index(b"") + 1]
        caller = _Caller(router, frames)
        try:
            self._enqueue(caller, body)
        except CommandError as error:
            router.send_multipart([*caller.envelope, _refusal(error)])

    def _enqueue(self, caller: _Caller, body: zmq.Frame) -> None:
        access = self._routers[caller.router]
        may_change = access is Access.FILE
        if access is Access.KEY:
            key, security = body.get("User-Id"), self.security
            if security is None or key not in security.admitted:
                raise _Forbidden("this key is no longer listed under [security]")
            may_change = key in security.change
        large = len(body) > MOST_REQUEST_BYTES
        if large and not may_change:
            raise _Forbidden(f"a request over {MOST_REQUEST_BYTES} bytes needs the right to change")
        name, arguments = unpack_request(body.buffer)
        command = commands()[name]
        if command.changes and not may_change:
            raise _Forbidden(
                f"{name} needs the right to change; use the daemon's IPC socket, "
                "or a key that is listed as `change` under [security]"
            )
        if large and not command.changes:
            raise InvalidRequest(f"{name}: the request is over {MOST_REQUEST_BYTES} bytes")
        lane = self._changes if command.changes else self._quick if command.quick else self._slow
        try:
            lane.put_nowait(_Job(caller, name, arguments))
        except queue.Full:
            raise _Busy("the daemon has too many requests waiting; try again soon") from None
        self._unanswered += 1
