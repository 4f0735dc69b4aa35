"""What every kind of subscriber offers: events one at a time, cursors, and views."""

import logging
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

from streamdiar.events import Event, Heartbeat, from_wire
from streamdiar.view import StreamView

log = logging.getLogger("streamdiar.client")

Message = dict[str, Any]
Cursor = tuple[str, int]
SavedCursors = Mapping[str, Mapping[str, Sequence[Any]]]  # as JSON gives them back

FOR_VIEW_ONLY = "for_view_only"  # a key that marks a message that tells the caller nothing new


def parse_cursors(saved: SavedCursors) -> dict[str, dict[str, Cursor]]:
    return {
        source: {stream: (str(run), int(seq)) for stream, (run, seq) in streams.items()}
        for source, streams in saved.items()
    }


class EventReader(ABC):
    """Iterating yields typed events for ever. Use it from one thread."""

    def __init__(self, cursors: SavedCursors | None, view_seconds: float | None) -> None:
        self.source = ""
        self.views: dict[tuple[str, str], StreamView] = {}
        self._view_seconds = view_seconds
        self._ready: deque[tuple[str, Message]] = deque()
        self._cursors = parse_cursors(cursors or {})

    @property
    def cursors(self) -> dict[str, dict[str, Cursor]]:
        """For each source and stream, the run and seq of the last event that was handed out."""
        return {source: dict(streams) for source, streams in self._cursors.items()}

    @property
    @abstractmethod
    def connected(self) -> dict[str, bool]:
        """Whether each endpoint is there."""

    @property
    @abstractmethod
    def missed(self) -> int:
        """How many events are known to be lost."""

    def receive(self, timeout_seconds: float | None = None) -> Event | None:
        """The next event of a known type, or None after `timeout_seconds` with no message."""
        while (taken := self._take(timeout_seconds)) is not None:
            if (event := taken[1] or from_wire(taken[0])) is not None:
                return event
        return None

    def receive_map(self, timeout_seconds: float | None = None) -> Message | None:
        """The next event as it was sent, whatever its type."""
        taken = self._take(timeout_seconds)
        return taken[0] if taken else None

    def receive_maps(self, timeout_seconds: float | None = None, most: int = 1000) -> list[Message]:
        """The next event, and those that are already waiting behind it."""
        batch: list[Message] = []
        while len(batch) < most and (self._ready or not batch):
            if (message := self.receive_map(0 if batch else timeout_seconds)) is None:
                break
            batch.append(message)
        return batch

    @abstractmethod
    def close(self) -> None: ...

    def __iter__(self) -> Iterator[Event]:
        return iter(self.receive, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @abstractmethod
    def _fetch(self, seconds: float) -> None:
        """Add what has come to `_ready`, waiting no longer than this for it."""

    def _take(self, timeout_seconds: float | None) -> tuple[Message, Event | None] | None:
        while self._ready or self._wait(timeout_seconds):
            source, message = self._ready.popleft()
            event = self._note(source, message)
            if FOR_VIEW_ONLY not in message:
                self.source = source
                return message, event
        return None

    def _wait(self, timeout_seconds: float | None) -> bool:
        deadline = time.monotonic() + (float("inf") if timeout_seconds is None else timeout_seconds)
        while True:
            self._fetch(max(0.0, deadline - time.monotonic()))
            if self._ready or time.monotonic() >= deadline:
                return bool(self._ready)

    def _note(self, source: str, message: Message) -> Event | None:
        """Move the cursor and the view on. Returns the typed event, if the view needed one."""
        stream = message["stream"]
        if message["type"] != Heartbeat.type and FOR_VIEW_ONLY not in message:
            self._cursors.setdefault(source, {})[stream] = (message["run"], message["seq"])
        if self._view_seconds is None or (event := from_wire(message)) is None:
            return None
        if (view := self.views.get((source, stream))) is None:
            view = self.views[source, stream] = StreamView(self._view_seconds)
        view.apply(event)
        return event
