"""The one subscription, shared out among any number of viewers. All of it runs on one loop."""

import asyncio
import time
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import anyio

from streamdiar.client import ClientError, Control, Unreachable
from streamdiar.client.link import announced_control
from streamdiar.client.reader import Message
from streamdiar.dashboard.stream import RECENT_SECONDS, REMOVED, Stream
from streamdiar.events import Heartbeat, SpeakerIdentified, from_wire
from streamdiar.fleet import is_nats, subscribe

MOST_QUEUED = 20_000  # messages, for a listener that does not keep up
_BATCH_SECONDS = 0.1  # each batch costs every open overview a frame
_POLL_SECONDS = 3.0
_FLEET_VIEW_SECONDS = 600.0
_REQUESTS_AT_ONCE = 2


class Listener:
    """One viewer's share of the events. Filling it never waits."""

    def __init__(self, streams: Collection[str] | None) -> None:
        self.streams = streams  # None for all
        self.overflowed = False
        self.awake = asyncio.Event()
        self._messages: list[Message] = []

    def offer(self, message: Message) -> None:
        if self.streams is None or message["stream"] in self.streams:
            if len(self._messages) >= MOST_QUEUED:
                self._messages, self.overflowed = [], True
            self._messages.append(message)

    async def take(self) -> list[Message]:
        """Returns whenever anything has changed, and at least once a second."""
        await self.awake.wait()
        self.awake.clear()
        messages, self._messages = self._messages, []
        return messages


class Hub:
    def __init__(
        self, events: str, control: str | None, key: Path | None, streams: Collection[str] = ()
    ) -> None:
        self.has_journal = not is_nats(events)
        self.connected = False
        self.closing = False
        self.streams: dict[str, Stream] = {}
        self.people: list[Message] = []
        self.clips: list[str] = []
        self.ticks = 0  # seconds since the start
        self._events, self._key, self._only = events, key, streams
        self._control_given = control is not None
        self._control = control
        self._view_seconds = RECENT_SECONDS if self.has_journal else _FLEET_VIEW_SECONDS
        self._subscriber = subscribe(
            events,
            streams=streams,
            control=control,
            key=key,
            history=False,
            view_seconds=self._view_seconds,
        )
        self._listeners: set[Listener] = set()
        self._poll_soon = asyncio.Event()
        self._viewers_turn = asyncio.Semaphore(_REQUESTS_AT_ONCE)

    async def run(self) -> None:
        """Until `closing` is set."""
        polling = asyncio.create_task(self._poll())
        ticked = time.monotonic()
        try:
            with self._subscriber, ThreadPoolExecutor(1) as thread:
                while not self.closing:
                    batch = await asyncio.wrap_future(thread.submit(self._receive))
                    if tick := time.monotonic() >= ticked + 1:
                        ticked, self.ticks = time.monotonic(), self.ticks + 1
                    self._share(batch, tick)
        finally:
            self.closing = True
            polling.cancel()
            self._wake()

    def listed(self) -> dict[str, Stream]:
        return {name: each for name, each in self.streams.items() if each.status is not REMOVED}

    @contextmanager
    def listening(self, streams: Collection[str] | None) -> Iterator[Listener]:
        listener = Listener(streams)
        listener.awake.set()
        self._listeners.add(listener)
        try:
            yield listener
        finally:
            self._listeners.remove(listener)

    async def ask(self, command: str, **arguments: object) -> Message:
        """A viewer's request. However many there are, the daemon gets only a few at a time."""
        if not self.connected:
            raise Unreachable("the daemon is not there; try again when it is back")
        async with self._viewers_turn:
            return await self._request(command, **arguments)

    async def read_names(self) -> None:
        people = (await self._request("people.list"))["people"]
        people = [{field: each[field] for field in ("key", "name", "tags")} for each in people]
        clips = [clip["key"] for clip in (await self._request("clips.list"))["clips"]]
        if (people, clips) != (self.people, self.clips):
            self.people, self.clips = people, clips
            self._wake()

    async def _request(self, command: str, **arguments: object) -> Message:
        if self._control is None:
            raise Unreachable("the daemon's control socket is not known; give it with --control")
        request = partial(Control(self._control, key=self._key).request, command, **arguments)
        return await anyio.to_thread.run_sync(request, abandon_on_cancel=True)

    def _receive(self) -> list[tuple[str, Message]]:
        """Runs on the subscriber's thread."""
        batch = []
        deadline = time.monotonic() + _BATCH_SECONDS
        while (left := deadline - time.monotonic()) > 0:
            if message := self._subscriber.receive_map(left):
                machine = "" if self.has_journal else f"{self._subscriber.source}/"
                batch.append((machine + message["stream"], message))
        return batch

    def _share(self, batch: list[tuple[str, Message]], tick: bool) -> None:
        was_connected, self.connected = self.connected, all(self._subscriber.connected.values())
        for name, message in batch:
            self._take(self._stream(name), message | {"stream": name})
        # Most messages are heartbeats, and summing a stream up is most of the work.
        changed = {
            name
            for name, message in batch
            if message["type"] != Heartbeat.type or self.streams[name].summary["state"] != "live"
        }
        if self.connected != was_connected:
            self._poll_soon.set()
        statuses = getattr(self._subscriber, "statuses", {})  # from NATS, in place of polling
        for machine in list(statuses):
            self._take_status(statuses.pop(machine), f"{machine}/")
        if tick or self.connected != was_connected:
            for name, stream in self.streams.items():
                if stream.state(self.connected) != stream.summary["state"]:
                    changed.add(name)
        for name in changed:
            self.streams[name].summarise(self.connected)
        if changed or tick or self.connected != was_connected:
            self._wake()

    def _stream(self, name: str) -> Stream:
        if name not in self.streams:
            self.streams[name] = Stream(name, self._view_seconds)
            self.streams[name].summarise(self.connected)
        return self.streams[name]

    def _take(self, stream: Stream, message: Message) -> None:
        if event := from_wire(message):
            stream.apply(event)
        if isinstance(event, Heartbeat):
            if self.has_journal and not self._control_given:
                self._control = announced_control(self._events, message)
            message = {k: v for k, v in message.items() if k not in ("control", "host")}
        stranger = isinstance(event, SpeakerIdentified) and not self._knows(event.person)
        if stranger or (isinstance(event, Heartbeat) and stream.status in ({}, REMOVED)):
            self._poll_soon.set()
        for listener in self._listeners:
            listener.offer(message)

    def _knows(self, key: str | None) -> bool:
        return key is None or any(person["key"] == key for person in self.people)

    async def _poll(self) -> None:
        """Events tell neither of names, nor of streams that have ended or were removed."""
        while self.has_journal:
            self._poll_soon.clear()
            with suppress(ClientError):  # the page shows a lost daemon, and each request its error
                streams = (await self._request("status"))["streams"]
                self._take_status([s for s in streams if not self._only or s["name"] in self._only])
                await self.read_names()
            await asyncio.sleep(0.2)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._poll_soon.wait(), _POLL_SECONDS)

    def _take_status(self, statuses: list[Message], prefix: str = "") -> None:
        running = {prefix + status["name"]: status for status in statuses}
        for name in running | {name: None for name in self.streams if name.startswith(prefix)}:
            stream = self._stream(name)
            stream.take_status(running.get(name, REMOVED))
            stream.summarise(self.connected)
        self._wake()

    def _wake(self) -> None:
        for listener in self._listeners:
            listener.awake.set()
