"""What is kept where in NATS. docs/fleet.md describes it for other programs."""

from dataclasses import dataclass, field
from types import UnionType

import msgpack
from nats.js import JetStreamContext
from nats.js.api import StreamInfo
from nats.js.errors import NotFoundError

from streamdiar.client.reader import Cursor, Message, parse_cursors
from streamdiar.events import unpack

EVENTS, HEARTBEATS, STATUS = "streamdiar", "streamdiar-live", "streamdiar-status"
BUCKET = "streamdiar-checkpoints"
STORE_PREFIX = "streamdiar-"

_STATUS_FIELDS: dict[str, type | UnionType] = {
    "name": str,
    "state": str,
    "error": str | None,
    "live": bool,
    "at": int | float,
    "utc": int | float | None,
}


def store_name(machine: str) -> str:
    """Each machine has a JetStream stream of its own: its store, as we have streams too."""
    return STORE_PREFIX + machine


def place(machine: str, stream: str) -> str:
    """The end of a stream's subjects, and its key. A dot would split the name in two."""
    return f"{machine}.{stream.replace('.', '=')}"


def birth(store: StreamInfo) -> str:
    """Tells a store from an earlier one of the same name."""
    return str(store.created)


def stream_statuses(status: Message) -> list[Message]:
    """The part of a daemon's status that travels. What is malformed is left out."""
    kept, streams = [], status.get("streams")
    for stream in streams if isinstance(streams, list) else ():
        if isinstance(stream, dict):
            fields = {name: stream.get(name) for name in _STATUS_FIELDS}
            if all(isinstance(fields[name], kind) for name, kind in _STATUS_FIELDS.items()):
                kept.append(fields)
    return kept


@dataclass(frozen=True)
class Checkpoint:
    """How things stood at a position in a store: a machine's cursors, or one stream's view."""

    birth: str
    position: int
    cursors: dict[str, Cursor] = field(default_factory=dict)
    snapshot: Message | None = None

    def pack(self) -> bytes:
        packed: bytes = msgpack.packb(vars(self))
        return packed


async def read_checkpoint(
    jetstream: JetStreamContext, store: StreamInfo, key: str
) -> Checkpoint | None:
    """None unless it is of this store, and the store has not lost its end since."""
    try:
        entry = await jetstream.get_last_msg(f"KV_{BUCKET}", f"$KV.{BUCKET}.{key}")
    except NotFoundError:
        return None
    try:
        saved = unpack(entry.data or b"")
        if saved["birth"] != birth(store) or saved["position"] > store.state.last_seq:
            return None
        cursors = parse_cursors({key: saved["cursors"]})[key]
    except (ValueError, KeyError, TypeError, AttributeError):  # deleted, or not ours
        return None
    return Checkpoint(saved["birth"], saved["position"], cursors, saved["snapshot"])
