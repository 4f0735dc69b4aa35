"""Stores events in groups, and only then publishes them, unless the disk fails or hangs."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from streamdiar.events import AlarmCleared, AlarmRaised, Event, Heartbeat
from streamdiar.store.journal import Backlog, Cursor, Entry, Journal

HANGING_SECONDS = 5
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
        # Tells a stream that this alarm is in force, and returns it placed in UTC.
        self.follow: Callable[[str, AlarmRaised], AlarmRaised] = lambda _, alarm: alarm
        self.on_commit: Callable[[], None] = lambda: None  # before the group's waiters go on
        self.settled = asyncio.Event()  # the journal has been given all that was published
        self.settled.set()
        self._publish = publish
        self._thread = ThreadPoolExecutor(1, "journal")
        self._alarms: dict[str, AlarmRaised] = {}  # of storage, as subscribers know them
        self._waiting: list[Entry] = []
        self._news = asyncio.Event()
        self._next: asyncio.Future[None] = asyncio.Future()
        self._last: asyncio.Future[None] = asyncio.Future()  # holds the newest entry
        self._last.set_result(None)
        self._pruned = 0.0

    @property
    def trouble(self) -> str | None:
        """Why events go out unstored."""
        if self.settled.is_set():
            return self.journal.trouble
        return f"the state folder's disk has not answered for over {HANGING_SECONDS} s; check it"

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

    async def run(self) -> None:
        """Until cancelled."""
        with self._thread:
            while True:
                await self._news.wait()
                await self._commit(*self._take())
                if time.monotonic() > self._pruned + _PRUNING_SECONDS:
                    await self._prune()
                await asyncio.sleep(self.pause_seconds)

    def _take(self) -> tuple[list[Entry], asyncio.Future[None]]:
        self._news.clear()
        entries, self._waiting = self._waiting, []
        done, self._next = self._next, asyncio.Future()
        return entries, done

    async def _commit(self, entries: list[Entry], done: asyncio.Future[None]) -> None:
        journal = self.journal
        if failing := bool(journal.trouble):
            entries = self._under_alarm(entries)
        append = journal.append if failing else journal.try_append
        storing = asyncio.wrap_future(self._thread.submit(append, entries))
        if await self._hangs(storing):
            stored = None
            with suppress(TimeoutError):
                stored = await asyncio.wait_for(
                    asyncio.to_thread(journal.stored_so_far, entries), 1
                )
            if stored:  # a subscriber may have fetched them already, so they keep their numbers
                self._announce(stored, entries, journal.cursor, done)
                entries, done = self._take()
            await self._bypass(storing, entries, done, replacing=not stored)
        elif (events := storing.result()) is None:
            await self._commit(entries, done)  # now under the alarm
        else:
            self._announce(events, entries, journal.cursor, done)

    async def _prune(self) -> None:
        pruning = asyncio.wrap_future(self._thread.submit(self.journal.prune))
        if await self._hangs(pruning):
            await self._bypass(pruning, *self._take(), replacing=False)
        elif not pruning.result():
            self._pruned = time.monotonic()

    async def _hangs(self, work: asyncio.Future[Any]) -> bool:
        """Checks are counted, so that a pause of our own does not accuse the disk."""
        idle = 0
        while not work.done() and idle < HANGING_SECONDS:
            progress = self.journal.progress
            await asyncio.wait([work], timeout=1)
            idle = idle + 1 if self.journal.progress == progress else 0
        return not work.done()

    async def _bypass(
        self,
        hung: asyncio.Future[Any],
        entries: list[Entry],
        done: asyncio.Future[None],
        *,
        replacing: bool,
    ) -> None:
        """Publish until the disk answers. The next start cannot be warned, so new runs begin.

        `replacing` says that `entries` are those of the commit that hangs.
        """
        self.settled.clear()
        self._alarms.clear()
        backlog = Backlog()
        hung.add_done_callback(lambda _: self._news.set())
        while True:
            if backlog.is_full:
                backlog.begin_new_runs()
            entries = self._under_alarm(entries)
            backlog.number(entries)
            self._announce(backlog.release(), entries, backlog.cursor, done)
            if hung.done():
                break
            await self._news.wait()
            entries, done = self._take()
        hung.result()
        await asyncio.to_thread(self.journal.adopt, backlog, in_place_of_newest=replacing)
        self.settled.set()
        self._news.set()

    def _under_alarm(self, entries: list[Entry]) -> list[Entry]:
        """Each stream's `storage` alarm goes first, whatever was about to be said of it."""
        entries, self._waiting = map(_without_alarms, (entries, self._waiting))
        firsts: dict[str, Entry] = {}
        for entry in [*entries, *self._waiting]:
            firsts.setdefault(entry.stream, entry)
        raising = []
        for stream, entry in firsts.items():
            if alarm := self._alarms.get(stream):
                self.follow(stream, alarm)
            else:
                at = min([entry.at, *(event.at for event in entry.events)])
                alarm = self.follow(stream, AlarmRaised(at=at, kind="storage", start=at))
                told = self.published.get(stream)
                final_before = told.final_before if told else 0.0
                raising.append(Entry(stream, [alarm], at, entry.origin_utc, final_before))
        return raising + entries

    def _announce(
        self,
        events: list[Event],
        entries: list[Entry],
        cursor: Callable[[str], Cursor],
        done: asyncio.Future[None],
    ) -> None:
        for event in events:
            self._publish(event)
            if _concerns_storage(event):
                self._alarms.pop(event.stream, None)
                if isinstance(event, AlarmRaised):
                    self._alarms[event.stream] = event
        for name, entry in {entry.stream: entry for entry in entries}.items():
            self.published[name] = Published(cursor(name), entry.at, entry.final_before)
        self.commits += 1
        self.on_commit()
        done.set_result(None)


def _concerns_storage(event: Event) -> bool:
    return isinstance(event, AlarmRaised | AlarmCleared) and event.kind == "storage"


def _without_alarms(entries: list[Entry]) -> list[Entry]:
    return [
        replace(entry, events=[event for event in entry.events if not _concerns_storage(event)])
        for entry in entries
    ]
