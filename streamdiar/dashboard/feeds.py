"""Server-sent events: the page's own feed, and the API's, which resumes from a cursor."""

import asyncio
import base64
import json
import time
import zlib
from collections.abc import AsyncGenerator, AsyncIterator, Collection
from typing import Annotated, Any

from pydantic import Field, TypeAdapter

from streamdiar.client import ClientError
from streamdiar.client.reader import Cursor, Message
from streamdiar.dashboard.hub import Hub
from streamdiar.events import Heartbeat, Snapshot, unpack

_API_PAUSE_SECONDS = 0.2  # each message carries the cursor of every stream, so send few
_REPLAY_PAGE = 2_000
_MOST_CURSOR_BYTES = 1 << 20
_CURSORS = TypeAdapter(dict[str, tuple[str, Annotated[int, Field(ge=0, lt=2**62)]]])


def _json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def write_cursor(cursors: dict[str, Cursor]) -> str:
    return base64.urlsafe_b64encode(zlib.compress(_json(cursors).encode())).decode().rstrip("=")


def read_cursor(text: str) -> dict[str, Cursor]:
    """Raises ValueError for text that `write_cursor` did not make."""
    try:
        packed = base64.urlsafe_b64decode(text + "==")
        return _CURSORS.validate_json(zlib.decompressobj().decompress(packed, _MOST_CURSOR_BYTES))
    except zlib.error as error:
        raise ValueError(error) from None


async def page_feed(hub: Hub, watched: str | None, may_change: bool) -> AsyncGenerator[str]:
    """Only what differs from what this page was last sent: a slow one skips states in between."""
    sent: dict[str, Message] = {}
    people = ticks = soundness = None
    rights = {"journal": hub.has_journal, "change": may_change and hub.has_journal}
    with hub.listening([watched] if watched else []) as listener:
        while not hub.closing:
            messages = await listener.take()
            listed = hub.listed()
            changed = [s for name, s in listed.items() if sent.get(name) is not s.summary]
            stream = hub.streams.get(watched or "")
            news: dict[str, Any] = {
                "connected": hub.connected,
                "utc": time.time(),
                "streams": [each.summary | each.pulse() for each in changed],
                "events": [
                    stream.placed(message)
                    for message in messages
                    if stream and message["type"] not in (Heartbeat.type, Snapshot.type)
                ],
            }
            sent = {name: each.summary for name, each in listed.items()}
            if people is not hub.people:
                people = hub.people
                news |= {"people": people, "clips": hub.clips, "rights": rights}
            if ticks != hub.ticks:
                ticks = hub.ticks
                news["pulse"] = [[name, each.pulse()] for name, each in listed.items()]
            if listener.overflowed or soundness != (stream, stream and stream.upsets):
                listener.overflowed, soundness = False, (stream, stream and stream.upsets)
                news["reset"] = True
            if changed or news["events"] or "pulse" in news or "people" in news or "reset" in news:
                yield f"data: {_json(news)}\n\n"


async def _replay(hub: Hub, name: str, start: Cursor, end: Cursor) -> AsyncIterator[list[Message]]:
    """The events after `start` and up to `end`, as far as the journal has them."""
    run, after = start
    while (run, after) != end:
        reply = await hub.ask("replay", stream=name, run=run, after=after, limit=_REPLAY_PAGE)
        page = [unpack(packed) for packed in reply["events"]]
        wanted = [m for m in page if m["run"] != end[0] or m["seq"] <= end[1]]
        if wanted:
            yield wanted
        if page and len(wanted) == len(page):
            run, after = page[-1]["run"], page[-1]["seq"]
        elif run != end[0] and reply["next_run"]:
            run, after = reply["next_run"], 0
        else:
            return


async def api_feed(
    hub: Hub, streams: Collection[str] | None, cursors: dict[str, Cursor]
) -> AsyncGenerator[str]:
    """Ends if the reader falls far behind, or the journal is needed and cannot be reached."""
    ready: list[Message] = []

    def add(message: Message) -> None:
        ready.append(message)
        if message["type"] != Heartbeat.type and hub.has_journal:
            cursors[message["stream"]] = (message["run"], message["seq"])

    def flush() -> str:
        moved = hub.has_journal and any(message["type"] != Heartbeat.type for message in ready)
        text = f"data: {_json(ready)}\n\n" if ready else ":\n\n"
        ready.clear()
        return f"id: {write_cursor(cursors)}\n{text}" if moved else text

    with hub.listening(streams) as listener:
        for stream in hub.streams.values():
            if snapshot := stream.snapshot():
                listener.offer(snapshot)
        yield "retry: 1000\n\n"
        while not hub.closing:
            messages = await listener.take()
            if listener.overflowed:
                return
            for message in messages:
                name, kind, run, seq = (message[key] for key in ("stream", "type", "run", "seq"))
                if kind != Heartbeat.type and (cursor := cursors.get(name)):
                    if cursor[0] == run and cursor[1] >= seq:
                        continue
                    before = (run, seq if kind == Snapshot.type else seq - 1)
                    try:
                        async for page in _replay(hub, name, cursor, before):
                            for missed in page:
                                add(missed)
                            if len(ready) >= _REPLAY_PAGE:
                                yield flush()
                    except ClientError:
                        return
                    # The end of an earlier run may be lost, so then a snapshot is still due.
                    if cursor[0] == run and cursors[name] == (run, seq):
                        continue
                add(message)
            yield flush()
            await asyncio.sleep(_API_PAUSE_SECONDS)
