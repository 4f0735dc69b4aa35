"""Reading every machine's events from JetStream, as a Subscriber reads a daemon's."""

import asyncio
import json
import queue
import threading
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from typing import NoReturn

import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js import JetStreamContext
from nats.js.api import AckPolicy, ConsumerConfig, DeliverPolicy, StreamInfo
from nats.js.errors import APIError, ServiceUnavailableError

from streamdiar.client import EventReader
from streamdiar.client.reader import Cursor, Message, SavedCursors, log
from streamdiar.events import Event, ProtocolError, Snapshot, from_wire, unpack
from streamdiar.fleet import layout
from streamdiar.fleet.cluster import REQUEST_SECONDS, Cluster, in_words, stop
from streamdiar.fleet.machine import Arrival, Machine

POSITIONS = "jetstream:"  # among the cursors: each machine's store, and the position in it

_PAGE = 500
_MOST_WAITING = 5_000
_IDLE_SECONDS = 5.0
_DISCOVERY_SECONDS = 1.0


class FleetSubscriber(EventReader):
    """`source` is the machine, and `streams` may hold STREAM, MACHINE/STREAM or MACHINE/.

    `statuses` holds each machine's latest word on its streams. A caller may take them out.
    """

    def __init__(
        self,
        *addresses: str,
        streams: Iterable[str] = (),
        cursors: SavedCursors | None = None,
        history: bool = True,
        view_seconds: float | None = 3600.0,
    ) -> None:
        super().__init__(cursors, view_seconds)
        self._cluster = Cluster(*addresses)
        self._streams = {streams} if isinstance(streams, str) else set(streams)
        narrow = all("/" in name for name in self._streams)  # then the rest is never fetched
        self._only = {name.partition("/")[0] for name in self._streams if narrow}
        self._history, self._saved = history, self.cursors
        self.statuses: dict[str, list[Message]] = {}
        self._machines: dict[str, Machine] = {}
        self._arrivals: queue.SimpleQueue[Arrival | BaseException] = queue.SimpleQueue()
        self._positions: deque[Cursor | None] = deque()  # one for each of `_ready`
        self._closing = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._run()), daemon=True)
        self._thread.start()

    @property
    def connected(self) -> dict[str, bool]:
        return dict.fromkeys(self._cluster.servers, self._cluster.up)

    @property
    def missed(self) -> int:
        return sum(machine.missed for machine in list(self._machines.values()))

    def close(self) -> None:
        self._closing.set()
        self._thread.join()

    def _fetch(self, seconds: float) -> None:
        with suppress(queue.Empty):
            for index in range(_PAGE):
                arrival = self._arrivals.get(not index, min(seconds, _IDLE_SECONDS))
                if isinstance(arrival, BaseException):
                    self._arrivals.put(arrival)  # nothing more will come
                    if not self._ready:
                        raise arrival
                    return
                self._ready.append((arrival.machine, arrival.message))
                self._positions.append(arrival.position)

    def _note(self, source: str, message: Message) -> Event | None:
        if position := self._positions.popleft():
            self._cursors.setdefault(POSITIONS, {})[source] = position
        return super()._note(source, message)

    # The rest runs on the thread.

    def _wants(self, machine: str, stream: str) -> bool:
        names = {stream, f"{machine}/", f"{machine}/{stream}"}
        return not self._streams or bool(self._streams & names)

    def _arrive(self, arrival: Arrival) -> None:
        if self._wants(arrival.machine, arrival.message["stream"]):
            self._arrivals.put(arrival)

    async def _run(self) -> None:
        reading = asyncio.ensure_future(self._cluster.stay(self._read_all))
        while not (self._closing.is_set() or reading.done()):
            await asyncio.sleep(0.1)
        if reading.done() and (error := reading.exception()):
            self._arrivals.put(error)
        await stop(reading)

    async def _read_all(self, client: Client) -> NoReturn:
        jetstream = client.jetstream(timeout=REQUEST_SECONDS)
        heard: set[str] = set()
        readers: dict[str, asyncio.Future[None]] = {}
        try:
            while True:
                names = await _machine_names(client)
                for name in (names & (self._only or names)) - readers.keys():
                    if name not in heard:
                        heard.add(name)
                        subject = f"{layout.HEARTBEATS}.{name}.*"
                        await client.subscribe(subject, cb=self._take_heartbeat)
                        await client.subscribe(f"{layout.STATUS}.{name}", cb=self._take_status)
                    readers[name] = asyncio.ensure_future(self._keep_reading(jetstream, name))
                self._cluster.working()
                await asyncio.sleep(_DISCOVERY_SECONDS)
                for name in [name for name, reader in readers.items() if reader.done()]:
                    readers.pop(name).result()
        finally:
            await stop(*readers.values())

    async def _take_heartbeat(self, received: Msg) -> None:
        machine = self._machines.get(received.subject.split(".")[1])
        if machine and machine.started and self._arrivals.qsize() < _MOST_WAITING:
            with suppress(ProtocolError):
                machine.take_heartbeat(_whole_event(received))

    async def _take_status(self, received: Msg) -> None:
        machine = received.subject.split(".")[1]
        with suppress(ProtocolError):
            streams = layout.stream_statuses(unpack(received.data))
            self.statuses[machine] = [s for s in streams if self._wants(machine, s["name"])]

    async def _keep_reading(self, jetstream: JetStreamContext, name: str) -> None:
        """Ends at a failure, to be started again: one machine's must not hold up the others."""
        if name not in self._machines:
            at = self._saved.get(POSITIONS, {}).get(name, ("", 0))
            self._machines[name] = Machine(name, self._saved.get(name, {}), at, self._arrive)
        machine = self._machines[name]
        try:
            await self._read(jetstream, machine)
        except (APIError, TimeoutError, nats.errors.NoRespondersError) as error:
            if not machine.troubled:
                log.warning("%s: cannot be read from NATS: %s; trying again", name, in_words(error))
            machine.troubled = True
        finally:
            machine.caught_up = False

    async def _read(self, jetstream: JetStreamContext, machine: Machine) -> None:
        name = layout.store_name(machine.name)
        store = await jetstream.stream_info(name)
        if machine.birth != layout.birth(store) or machine.position > store.state.last_seq:
            machine.forget_position(layout.birth(store))
        after = (
            machine.position if machine.started else await self._start(jetstream, store, machine)
        )
        config = ConsumerConfig(
            deliver_policy=DeliverPolicy.BY_START_SEQUENCE,
            opt_start_seq=after + 1,
            ack_policy=AckPolicy.NONE,
            inactive_threshold=6 * _IDLE_SECONDS,
            num_replicas=1,
            mem_storage=True,
        )
        consumer = await jetstream.add_consumer(name, config)
        pages = await jetstream.pull_subscribe_bind(consumer.name, name)
        machine.troubled = False
        count, pending = 0, consumer.num_pending or 0
        try:
            while True:
                machine.started, machine.caught_up = True, not pending
                while self._arrivals.qsize() > _MOST_WAITING:
                    await asyncio.sleep(0.01)
                try:  # asking for more than there is would wait for the rest
                    page = await pages.fetch(max(1, min(pending, _PAGE)), _IDLE_SECONDS)
                except TimeoutError:
                    info = await pages.consumer_info()
                    if info.delivered and info.delivered.consumer_seq != count:
                        return
                    page, pending = [], info.num_pending or 0
                for received in page:
                    metadata = received.metadata
                    if metadata.sequence.consumer != (count := count + 1):
                        return  # one was lost on the way
                    pending = metadata.num_pending
                    try:
                        machine.take(metadata.sequence.stream, _whole_event(received))
                    except ProtocolError as error:  # it stays there, so would stop every reader
                        log.warning("%s: %s", received.subject, error)
        finally:
            with suppress(nats.errors.Error):
                await pages.unsubscribe()

    async def _start(self, jetstream: JetStreamContext, store: StreamInfo, machine: Machine) -> int:
        """Take the snapshots that stand in for what we skip. Returns the position to read after."""
        skipping = not (self._history or machine.position)
        partial = machine.position or store.state.first_seq > 1
        if not (skipping or (partial and self._view_seconds is not None)):
            return machine.position
        if not (overall := await layout.read_checkpoint(jetstream, store, machine.name)):
            return machine.position
        keys = [layout.place(machine.name, stream) for stream in overall.cursors]
        for checkpoint in [await layout.read_checkpoint(jetstream, store, key) for key in keys]:
            if checkpoint:
                machine.start_from(checkpoint, for_view_only=not skipping)
        if skipping:
            machine.position = overall.position
        return min(machine.position, overall.position)


def _whole_event(received: Msg) -> Message:
    """Raises ProtocolError now, while the message can still be passed over."""
    if isinstance(event := from_wire(message := unpack(received.data)), Snapshot):
        event.parts()
    return message


async def _machine_names(client: Client) -> set[str]:
    # nats-py can only list streams along with their whole state.
    question = json.dumps({"subject": f"{layout.EVENTS}.>"}).encode()
    try:
        reply = await client.request("$JS.API.STREAM.NAMES", question, REQUEST_SECONDS)
    except nats.errors.NoRespondersError:
        raise ServiceUnavailableError from None
    if "error" in (answer := json.loads(reply.data)):
        raise APIError(description=answer["error"].get("description"))
    names = (name for name in answer["streams"] or () if name.startswith(layout.STORE_PREFIX))
    return {name.removeprefix(layout.STORE_PREFIX) for name in names}
