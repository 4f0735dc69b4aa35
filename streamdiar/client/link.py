"""Following one daemon: its events socket, and the control socket that fills the holes."""

import socket
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import msgpack
import zmq

from streamdiar.client.connection import Connection, EndpointError, Refused
from streamdiar.client.control import read_reply
from streamdiar.client.order import StreamOrder, Wishes
from streamdiar.client.reader import Cursor, Message, log
from streamdiar.endpoints import is_local, tcp_host
from streamdiar.events import Heartbeat, ProtocolError, unpack_event
from streamdiar.keys import Key

_LIVE_BATCH = 1_000
_SNAPSHOTS_AT_ONCE = 20
_MOST_WAITING = 200_000  # more than the queues of both sides hold
_CONNECTING_SECONDS = 5.0
_FIRST_HEARTBEAT_SECONDS = 20.0
_RESEND_SECONDS = 30.0
_BUSY_SECONDS = 0.2
_COMPARE_SECONDS = 2.0


def announced_control(events: str, heartbeat: Message) -> str | None:
    """The control endpoint that a heartbeat names, if it leads to the same machine as `events`."""
    control = heartbeat.get("control")
    if not isinstance(control, str) or not control.startswith(("ipc://", "tcp://")):
        return None
    if events.startswith("ipc://"):
        return control if is_local(control) else None
    # A loopback port may be a tunnel, and the same name here may be another daemon's.
    if is_local(events) and heartbeat.get("host") != socket.gethostname():
        return None
    if control.startswith("ipc://"):
        return control if is_local(events) else None
    if is_local(events) and is_local(control):
        return control
    return f"tcp://{tcp_host(events)}:{control.rpartition(':')[2]}"


@dataclass(frozen=True)
class Address:
    events: str
    control: str | None
    key: Key | None


@dataclass(frozen=True)
class _Question:
    number: bytes
    request: dict[str, Any]
    orders: list[StreamOrder]
    sent: float


class Link:
    """Poll `sockets`, then call `advance`, which never waits."""

    def __init__(
        self,
        address: Address,
        streams: Sequence[str],
        cursors: Mapping[str, Cursor],
        wishes: Wishes,
        insist: bool,
        deliver: Callable[[Message], None],
    ) -> None:
        self._address, self._streams, self._wishes = address, streams, wishes
        self._insist, self._deliver = insist, deliver
        self.orders = {
            stream: StreamOrder(stream, cursor, wishes, deliver)
            for stream, cursor in cursors.items()
            if not streams or stream in streams
        }
        self._behind = dict(self.orders)  # in the order of their turns to ask
        self._heard: set[str] = set()  # the streams that were live since we last compared
        self._announced: tuple[object, object] | None = None
        self._question: _Question | None = None
        self._questions = 0
        self._ask_at = self._compare_at = 0.0
        self._complaint: str | None = None
        self._control: Connection | None = None
        self.events = Connection(zmq.SUB, address.events, address.key)
        for name in streams:
            self.events.socket.subscribe(f"{name}/")
        # A stream that has ended sends no heartbeat, so another's must name the control socket.
        self._overhearing = bool(streams) and not address.control
        if self._overhearing or not streams:
            self.events.socket.subscribe("")
        if address.control:
            try:
                self._control = Connection(zmq.DEALER, address.control, address.key)
            except EndpointError:
                self.events.close()
                raise

    @property
    def sockets(self) -> list[zmq.Socket[bytes]]:
        connections = filter(None, (self.events, self._control))
        return [each for c in connections for each in (c.socket, c.monitor)]

    def advance(self) -> None:
        self.events.update()
        self._read_live(_LIVE_BATCH)
        if self._control:
            self._control.update()
            self._read_reply(self._control)
        if self._control and self._control.up:
            self._complaint = None
            self._ask(self._control)
        else:
            self._question = None
            self._do_without_control()

    def close(self) -> None:
        self.events.close()
        if self._control:
            self._control.close()

    def _order(self, stream: str) -> StreamOrder:
        if stream not in self.orders:
            self.orders[stream] = StreamOrder(stream, None, self._wishes, self._deliver)
        return self.orders[stream]

    def _queue(self, order: StreamOrder) -> None:
        if order.behind:
            self._behind[order.stream] = order
        else:
            self._behind.pop(order.stream, None)

    def _read_live(self, most: int) -> None:
        for _ in range(most):
            try:
                frames = self.events.socket.recv_multipart(zmq.NOBLOCK)
            except zmq.Again:
                return
            message = unpack_event(frames[-1])
            if message["type"] == Heartbeat.type and not self._address.control:
                self._find_control(message)
            if self._streams and message["stream"] not in self._streams:
                continue
            order = self._order(message["stream"])
            order.offer(message)
            self._queue(order)
            self._heard.add(order.stream)

    def _find_control(self, heartbeat: Message) -> None:
        if self._overhearing:
            self._overhearing = False
            self.events.socket.unsubscribe("")
        announced = (heartbeat.get("control"), heartbeat.get("host"))
        if announced == self._announced:
            return
        self._announced = announced
        if self._control:
            self._control.close()
        self._control = self._question = None
        if endpoint := announced_control(self._address.events, heartbeat):
            try:
                self._control = Connection(zmq.DEALER, endpoint, self._address.key)
            except EndpointError as error:
                raise ProtocolError(f"a heartbeat named {error}") from None

    def _ask(self, control: Connection) -> None:
        now = time.monotonic()
        if question := self._question:
            if question.sent >= control.since and now < question.sent + _RESEND_SECONDS:
                return
            self._question = None
        if now < self._ask_at:
            return
        if now >= self._compare_at:
            self._compare_at = now + _COMPARE_SECONDS
            self._send(control, {"command": "cursors"}, [])
        elif self._behind:
            self._send(control, *self._next_request())

    def _send(
        self, control: Connection, request: dict[str, Any], orders: list[StreamOrder]
    ) -> None:
        self._questions += 1
        self._question = _Question(b"%d" % self._questions, request, orders, time.monotonic())
        control.socket.send_multipart([self._question.number, b"", msgpack.packb(request)])

    def _next_request(self) -> tuple[dict[str, Any], list[StreamOrder]]:
        """For the stream whose turn it is. Others can share a request for a snapshot."""
        first = next(iter(self._behind.values()))
        if not first.wants_snapshot:
            return first.request(), [first]
        wanting = (order for order in self._behind.values() if order.wants_snapshot)
        orders = list(islice(wanting, _SNAPSHOTS_AT_ONCE))
        requests = [order.request() for order in orders]
        return requests[0] | {"streams": [order.stream for order in orders]}, orders

    def _read_reply(self, control: Connection) -> None:
        while control.socket.poll(0):
            frames = control.socket.recv_multipart()
            if (question := self._question) and frames[0] == question.number:
                self._question = None
                try:
                    self._use_reply(question, read_reply(control.endpoint, frames[-1]))
                except Refused as refusal:
                    self._bear_refusal(question.orders, refusal)
                except (KeyError, TypeError, AttributeError):
                    command = question.request["command"]
                    raise ProtocolError(f"got a malformed reply to {command}") from None
                for order in question.orders:
                    self._behind.pop(order.stream, None)  # to the back of the queue
                    self._queue(order)
                return

    def _use_reply(self, question: _Question, reply: dict[str, Any]) -> None:
        if question.orders:
            # Only the live messages tell where unstored events belong among the runs.
            self._read_live(_MOST_WAITING)
            for order in question.orders:
                order.answer(question.request, reply)
            return
        for stream, newest in reply["streams"].items():
            wanted = self._wishes.history or stream in self.orders
            if wanted and stream not in self._heard and stream in (self._streams or [stream]):
                order = self._order(stream)
                order.compare(newest["run"], newest["seq"])
                self._queue(order)
        self._heard.clear()

    def _bear_refusal(self, orders: list[StreamOrder], refusal: Refused) -> None:
        if refusal.code == "busy":
            self._ask_at = time.monotonic() + _BUSY_SECONDS
        elif orders and self._insist:
            self._ask_at = time.monotonic() + _CONNECTING_SECONDS
            log.warning("%s: waiting to fetch events: %s", orders[0].stream, refusal)
        else:
            for order in orders:
                order.give_up(str(refusal))

    def _do_without_control(self) -> None:
        if obstacle := self.events.obstacle:
            self._complain(f"{self._address.events}: {obstacle}")
        holding = [order for order in self._behind.values() if order.holding]
        if not holding or not self._waited_for_control():
            return
        if not self.events.up:
            reason = f"the daemon at {self._address.events} has gone"
        elif self._control:
            cause = self._control.obstacle or "no answer; give the right one with --control"
            reason = f"the control socket {self._control.endpoint} cannot be used: {cause}"
        else:
            reason = "the daemon names no control socket that we can reach; give it with --control"
        for order in holding:
            # A daemon that has gone may come back with its journal.
            if self._insist or (order.run is not None and not self.events.up):
                self._complain(f"waiting to fetch events that were missed: {reason}")
            else:
                order.give_up(reason)
                self._queue(order)

    def _waited_for_control(self) -> bool:
        waited = time.monotonic() - self.events.since
        if control := self._control:
            waited = min(waited, time.monotonic() - control.since)
            return control.forbidden or control.rejected or waited > _CONNECTING_SECONDS
        patience = _FIRST_HEARTBEAT_SECONDS if self.events.up else _CONNECTING_SECONDS
        return self._announced is not None or waited > patience

    def _complain(self, complaint: str) -> None:
        if complaint != self._complaint:
            self._complaint = complaint
            log.warning("%s", complaint)
