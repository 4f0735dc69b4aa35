"""Lets the work of many streams gather, so that each kind is done in a row.

Done a little at a time, in turn with other kinds, it finds the processor's caches cold, and costs
several times as much.
"""

import asyncio
import threading
from contextlib import suppress


class Gatherer:
    """Sets the loop's events for other threads, `seconds` after the first of them was asked for."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._loop = asyncio.get_running_loop()
        self._lock = threading.Lock()
        self._events: list[asyncio.Event] = []

    def set(self, event: asyncio.Event) -> None:
        with self._lock:
            self._events.append(event)
            first = len(self._events) == 1
        if first:
            with suppress(RuntimeError):  # the loop has ended
                self._loop.call_soon_threadsafe(self._loop.call_later, self.seconds, self._set_all)

    def _set_all(self) -> None:
        with self._lock:
            events, self._events = self._events, []
        for event in events:
            event.set()
