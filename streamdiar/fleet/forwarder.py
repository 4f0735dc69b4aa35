"""Copying one daemon's events to JetStream, once and in order.

The cursor is whatever JetStream last stored, so no crash can leave the two apart. Each message
names the position that it must follow, so none is stored unless all before it were.
"""

import asyncio
import json
import logging
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import msgpack
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js.api import Header, StreamConfig, StreamInfo
from nats.js.errors import APIError, NoStreamResponseError, NotFoundError

from streamdiar.client import ClientError, Control, EventReader, Subscriber
from streamdiar.client.link import announced_control
from streamdiar.client.reader import Cursor, Message
from streamdiar.events import Heartbeat, Snapshot, to_wire, unpack_event
from streamdiar.fleet import layout
from streamdiar.fleet.cluster import REQUEST_SECONDS, Cluster, stop

log = logging.getLogger(__name__)

DEFAULT_KEEP_DAYS = 7.0

_VIEW_SECONDS = 60.0  # of turns in a checkpoint
_STATUS_SECONDS = 2.0
_CHECKPOINT_SECONDS = 60.0
_FIRST_CHECKPOINT_SECONDS = 2.0
_WAIT_SECONDS = 0.2
_HEADER_BYTES = 1024
_WRONG_LAST_SEQUENCE = 10071


@dataclass(frozen=True)
class Daemon:
    events: str
    control: str | None
    key: Path | None

    def follow(self, cursors: dict[str, Cursor]) -> Subscriber:
        return Subscriber(
            self.events,
            control=self.control,
            key=self.key,
            cursors={self.events: cursors},
            view_seconds=_VIEW_SECONDS,
            insist=True,
        )


@dataclass(frozen=True)
class Store:
    """None leaves a setting as it is in JetStream."""

    machine: str
    keep_days: float | None = None
    replicas: int | None = None


async def forward(cluster: Cluster, store: Store, daemon: Daemon) -> NoReturn:
    async def work(client: Client) -> None:
        copier = _Copier(client, store, daemon)
        cursors = await copier.find_place()
        cluster.working()
        reporting = asyncio.ensure_future(copier.report_status())
        try:
            with daemon.follow(cursors) as reader:
                await copier.copy(reader)
        finally:
            await stop(reporting)

    await cluster.stay(work)


class _Copier:
    """Lasts as long as one connection, and its first failure."""

    def __init__(self, client: Client, store: Store, daemon: Daemon) -> None:
        self._client, self._store, self._machine = client, store, store.machine
        self._daemon, self._control = daemon, daemon.control
        self._jetstream = client.jetstream(timeout=REQUEST_SECONDS)
        self._has_stored = False
        self._inbox = client.new_inbox()
        self._receipts: asyncio.Queue[Msg] = asyncio.Queue()
        self._checkpointed: dict[str, Snapshot] = {}

    async def find_place(self) -> dict[str, Cursor]:
        info = await self._prepare_store()
        self._birth, self._position = layout.birth(info), info.state.last_seq
        # The checkpoint remembers a stream whose messages have all expired.
        checkpoint = await layout.read_checkpoint(self._jetstream, info, self._machine)
        cursors = checkpoint.cursors if checkpoint else {}
        for subject in info.state.subjects or ():
            last = await self._jetstream.get_last_msg(layout.store_name(self._machine), subject)
            message = unpack_event(last.data or b"")
            cursors[message["stream"]] = (message["run"], message["seq"])
        self._cursors = dict(cursors)
        return cursors

    async def copy(self, reader: EventReader) -> NoReturn:
        await self._client.subscribe(f"{self._inbox}.*", cb=self._receipts.put)
        checkpoint_at = time.monotonic() + _FIRST_CHECKPOINT_SECONDS
        while True:
            batch = reader.receive_maps(_WAIT_SECONDS)
            events = [message for message in batch if message["type"] != Heartbeat.type]
            if events and not self._has_stored:
                # Alone, in case messages of an earlier connection are still on their way.
                await self._put([events.pop(0)])
            await self._put(events)
            for beat in batch:
                if beat["type"] == Heartbeat.type:
                    if not self._daemon.control:
                        self._control = announced_control(self._daemon.events, beat)
                    beat.pop("control", None)  # of no use on another machine
                    beat.pop("host", None)
                    subject = f"{layout.HEARTBEATS}.{layout.place(self._machine, beat['stream'])}"
                    await self._client.publish(subject, self._pack(beat))
            await self._client.flush(int(REQUEST_SECONDS))
            if time.monotonic() > checkpoint_at and self._has_stored:
                checkpoint_at = time.monotonic() + _CHECKPOINT_SECONDS
                await self._write_checkpoints(reader)

    async def report_status(self) -> NoReturn:
        """No event tells a stream that has ended, or was removed, from one that is cut off."""
        while True:
            if self._control:
                with suppress(ClientError):
                    control = Control(self._control, _STATUS_SECONDS, key=self._daemon.key)
                    streams = layout.stream_statuses(await asyncio.to_thread(control.status))
                    subject = f"{layout.STATUS}.{self._machine}"
                    await self._client.publish(subject, msgpack.packb({"streams": streams}))
            await asyncio.sleep(_STATUS_SECONDS)

    async def _prepare_store(self) -> StreamInfo:
        name, everything = layout.store_name(self._machine), f"{layout.EVENTS}.{self._machine}.*"
        try:
            config = (await self._jetstream.stream_info(name)).config
        except NotFoundError:
            fresh = StreamConfig(name, subjects=[everything], max_age=DEFAULT_KEEP_DAYS * 86_400)
            await self._jetstream.add_stream(self._as_asked(fresh))
        else:
            if self._as_asked(config) != config:
                await self._jetstream.update_stream(self._as_asked(config))
        try:
            self._bucket = await self._jetstream.key_value(layout.BUCKET)
        except NotFoundError:
            self._bucket = await self._jetstream.create_key_value(
                bucket=layout.BUCKET, replicas=self._store.replicas or 1
            )
        return await self._jetstream.stream_info(name, subjects_filter=everything)

    def _as_asked(self, config: StreamConfig) -> StreamConfig:
        config = config.evolve(num_replicas=self._store.replicas or config.num_replicas)
        if self._store.keep_days is None:
            return config
        seconds = self._store.keep_days * 86_400
        return config.evolve(max_age=seconds, duplicate_window=min(seconds, 120))

    async def _put(self, events: list[Message]) -> None:
        """Not with nats-py's publish_async, which never reports a refusal."""
        async with asyncio.timeout(REQUEST_SECONDS):
            for position, event in enumerate(events, self._position):
                await self._client.publish(
                    f"{layout.EVENTS}.{layout.place(self._machine, event['stream'])}",
                    self._pack(event),
                    reply=f"{self._inbox}.{position}",
                    headers={Header.EXPECTED_LAST_SEQUENCE.value: str(position)},
                )
            for _ in events:
                self._check(await self._receipts.get())
        self._position += len(events)
        self._has_stored |= bool(events)
        self._cursors.update({event["stream"]: (event["run"], event["seq"]) for event in events})

    def _check(self, receipt: Msg) -> None:
        if not receipt.data:
            raise NoStreamResponseError
        if not (error := json.loads(receipt.data).get("error")):
            return
        if error.get("err_code") == _WRONG_LAST_SEQUENCE and self._has_stored:
            found, expected = error["description"].split()[-1], receipt.subject.split(".")[-1]
            if found.isdecimal() and int(found) > int(expected):
                raise ClientError(
                    f"something else is forwarding as {self._machine}; "
                    "give each daemon its own name with --machine"
                )
        raise APIError(description=error.get("description"))

    async def _write_checkpoints(self, reader: EventReader) -> None:
        """The machine's goes last: a reader may start there, as no stream's is older."""
        for (_, stream), view in reader.views.items():
            if (snapshot := view.snapshot()) != self._checkpointed.get(stream):
                fitted = self._fitted(to_wire(snapshot))
                checkpoint = layout.Checkpoint(self._birth, self._position, snapshot=fitted)
                await self._bucket.put(layout.place(self._machine, stream), checkpoint.pack())
                self._checkpointed[stream] = snapshot
        checkpoint = layout.Checkpoint(self._birth, self._position, self._cursors)
        await self._bucket.put(self._machine, checkpoint.pack())

    def _pack(self, message: Message) -> bytes:
        if message["type"] == Snapshot.type:
            message = self._fitted(message)
        packed: bytes = msgpack.packb({**message, "machine": self._machine})
        return packed

    def _fitted(self, snapshot: Message) -> Message:
        """Cut to the server's limit from the front, where the oldest names are."""
        while len(msgpack.packb(snapshot)) > self._client.max_payload - _HEADER_BYTES:
            log.warning("%s: its snapshot is cut short; raise max_payload", snapshot["stream"])
            snapshot["events"] = snapshot["events"][len(snapshot["events"]) // 4 + 1 :]
        return snapshot
