"""Stores events in groups, and only then publishes them."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from streamdiar.events import Event, Heartbeat
from streamdiar.store.journal import Cursor, Entry, Journal

_MOST_WAITING = 20_000  # entries; beyond it, analysis waits for the disk
_PRUNING_SECONDS = 1.0


@dataclass(frozen=True)
class Published:
    """How far subscribers have been told of one stream."""

    cursor: Cursor
    at: float
    final_before: float


class Scribe:
    """The loop never waits for the disk: a thread commits all that came during the last commit."""

    def __init__(self, journal: Journal, publish: Callable[[Event], None]) -> None:
        self.journal = journal
        self.published: dict[str, Published] = {}
        self.pause_seconds = 0.0  # between commits, so that many streams share each
        self.commits = 0
        self._publish = publish
        self._waiting: list[Entry] = []
        self._news = asyncio.Event()
        self._next: asyncio.Future[None] = asyncio.Future()
        self._last: asyncio.Future[None] = asyncio.Future()  # holds the newest entry
        self._last.set_result(None)
        self._pruned = 0.0

    def add(self, entry: Entry) -> None:
        self._waiting.append(entry)
        self._news.set()
        self._last = self._next

    async def flush(self, timeout_seconds: float | None = None) -> bool:
        """Wait until all that was added is published. False if that takes too long."""
        done, _ = await asyncio.wait([self._last], timeout=timeout_seconds)
        return bool(done)

    async def room(self) -> None:
        if len(self._waiting) > _MOST_WAITING:
            await self.flush()

    def beat(self, stream: str, lag: float) -> None:
        if told := self.published.get(stream):
            self._publish(
                Heartbeat(
                    stream=stream,
                    run=told.cursor.run,
                    seq=told.cursor.seq,
                    at=told.at,
                    final_before=told.final_before,
                    utc=time.time(),
                    lag=lag,
                )
            )

    async def run(self, committed: Callable[[], None]) -> None:
        """Until cancelled. `committed` is called after each group, before its waiters go on."""
        loop = asyncio.get_running_loop()
        with ThreadPoolExecutor(1, "journal") as thread:
            while True:
                await self._news.wait()
                self._news.clear()
                entries, self._waiting = self._waiting, []
                done, self._next = self._next, asyncio.Future()
                events, reached = await loop.run_in_executor(thread, self._store, entries)
                for event in events:
                    self._publish(event)
                self.published |= reached
                self.commits += 1
                committed()
                done.set_result(None)
                if time.monotonic() > self._pruned + _PRUNING_SECONDS:
                    await loop.run_in_executor(thread, self._prune)
                await asyncio.sleep(self.pause_seconds)

    def _store(self, entries: list[Entry]) -> tuple[list[Event], dict[str, Published]]:
        events = self.journal.append(entries)
        newest = {entry.stream: entry for entry in entries}
        return events, {
            name: Published(self.journal.cursor(name), entry.at, entry.final_before)
            for name, entry in newest.items()
        }

    def _prune(self) -> None:
        if not self.journal.prune():
            self._pruned = time.monotonic()
