"""The journal's one writer. It numbers events, so it alone decides when a run must change."""

import logging
import secrets
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from streamdiar.events import Event, Repeat, SpeakerIdentified, SpeakerMerged
from streamdiar.store.database import (
    DamagedFile,
    NewerFormat,
    StoreError,
    connect,
    error_name,
    explained,
    transaction,
)
from streamdiar.store.journal.backlog import Backlog, Group, events_of, weigh
from streamdiar.store.journal.reader import Reader, read_journal
from streamdiar.store.journal.records import Cursor, Entry, Resumption
from streamdiar.store.journal.retention import Pruner, Retention
from streamdiar.store.journal.schema import FILE_NAME, SCHEMA
from streamdiar.store.journal.seal import Seal
from streamdiar.store.journal.view import ViewWriter

log = logging.getLogger(__name__)

_CATCH_UP_EVENTS = 1000  # of the backlog in one commit, which the live feed has to wait for
_BUSY_SECONDS = 0.25
_PRAGMAS = (
    "auto_vacuum = INCREMENTAL",
    "journal_mode = WAL",
    "synchronous = FULL",
    "fullfsync = ON",
    "journal_size_limit = 8000000",
    "cache_size = -16000",
)


class Journal:
    """Hold the folder's lock first. Only a newer format raises: other failures set `trouble`."""

    def __init__(self, state: Path, retention: Retention | None = None) -> None:
        self.retention = retention or Retention()
        self.trouble: str | None = None
        self.set_aside: list[Path] = []
        self.progress = 0  # grows as it works, which tells a long commit from a disk that hangs
        self._state, self._path = state, state / FILE_NAME
        self._mutex = threading.Lock()
        self._seal = Seal(state)
        self._database: sqlite3.Connection | None = None
        self._pruner: Pruner | None = None
        self._backlog = Backlog()
        self._submitted: Sequence[Entry] = ()
        self._newest: Group = []  # the same, numbered
        self._runs_stored = False  # the file names the runs that are in use
        self._lost = False  # the file that held those runs has been set aside
        self._failing = self._configured = False
        try:
            with read_journal(state, at_rest=True) as reader:
                streams = reader.streams()
                if streams and self._seal.vouches_for(reader.last_number()):
                    self._runs_stored = True
                    self._backlog.cursors = {n: Cursor(s.run, s.seq) for n, s in streams.items()}
                elif streams:
                    log.warning("%s: may lack published events, so new runs begin", self._path)
        except NewerFormat:
            raise
        except StoreError as error:
            self._note(error)
        self.append([])

    def cursor(self, stream: str) -> Cursor:
        """That of the last event that was numbered."""
        return self._backlog.cursor(stream)

    def append(self, entries: Sequence[Entry]) -> list[Event]:
        """Number the events and store them in one commit. Publish what this returns."""
        with self._mutex:
            backlog = self._backlog
            if not self._submit(entries) and self._runs_cannot_go_on():
                backlog.take_back()
                self._begin_new_runs()
                self._submit(entries)
            if not backlog.groups:
                return events_of(self._newest, stored=True)
            if backlog.weight:
                self._seal.break_()
            return backlog.release()

    def try_append(self, entries: Sequence[Entry]) -> list[Event] | None:
        """Like `append`, but events that cannot be stored now are not taken, and get no numbers."""
        with self._mutex:
            if self._submit(entries):
                return events_of(self._newest, stored=True)
            self._backlog.take_back()
            self._newest = []
            return None

    def stored_so_far(self, entries: Sequence[Entry]) -> list[Event]:
        """While `append` hangs: its events if readers can see them, as when only tidying hangs."""
        events = events_of(self._newest, stored=True) if entries is self._submitted else []
        with suppress(StoreError), read_journal(self._state) as reader:
            if events and reader.replay(events[-1].stream, events[-1].run, events[-1].seq - 1):
                return events
        return []

    def adopt(self, published: Backlog, *, in_place_of_newest: bool) -> None:
        """Go on with the runs that were published while the disk hung. `append` stores them."""
        with self._mutex:
            if self._lost or published.lossy:
                self._begin_new_runs()
            if in_place_of_newest:
                self._backlog.add([replace(each, withdrawn=True) for each in self._newest])
            for group in published.groups:
                self._backlog.add(group)
            self._backlog.cursors |= published.cursors
            self.trouble = self.trouble or f"{self._path}: is catching up, after its disk hung"
            self._newest = []

    def resume(self, stream: str, since: float = 0.0) -> Resumption | None:
        """None if the stream is new, or cannot be read. `since` is its saved engine's position."""
        with self._mutex:
            self.progress += 1
            try:
                with read_journal(self._state, at_rest=self._database is None) as reader:
                    stored = reader.resumption(stream, since)
            except StoreError as error:
                self._note(error)
                return None
            waiting = [
                event
                for group in self._backlog.groups
                for each in group
                if each.entry.stream == stream and not each.withdrawn
                for event in each.entry.events
                if isinstance(event, SpeakerMerged | SpeakerIdentified | Repeat)
            ]
            return stored and replace(stored, changes=[*stored.changes, *waiting])

    def prune(self) -> bool:
        """Apply a few milliseconds' worth of retention. Returns whether more may be due."""
        with self._mutex:
            try:
                with self._transaction() as database:
                    self._pruner = self._pruner or Pruner(database)
                    return self._pruner.step(self.retention, time.time())
            except StoreError as error:
                self._pruner = None  # it believes in work that was rolled back
                if isinstance(error, DamagedFile):
                    self._note(error)
                return False

    def close(self) -> None:
        with self._mutex:
            while self._backlog.groups and not self._lost and self._commit(_CATCH_UP_EVENTS):
                pass
            self._disconnect()
            self._seal.close()

    def _submit(self, entries: Sequence[Entry]) -> bool:
        """Put a numbered group behind the backlog, and store what is due. True if that is all."""
        if self._lost:
            self._begin_new_runs()
        self._newest, self._submitted = self._backlog.number(entries), entries
        # While the disk fails, try it with as little as possible.
        if (not self._failing or self._commit(0)) and self._backlog.groups:
            self._commit(weigh(self._newest) + _CATCH_UP_EVENTS)
        return not self._backlog.groups

    def _commit(self, most_events: int) -> bool:
        """Store whole groups from the head of the backlog, at least one."""
        groups = weight = 0
        try:
            with self._transaction() as database:
                view = ViewWriter(database)
                if not self._runs_stored:
                    for stream, standing in Reader(database).streams().items():
                        view.begin_run(stream, self.cursor(stream).run, standing.at)
                for group in self._backlog.groups:
                    for numbered in group:
                        (view.withdraw if numbered.withdrawn else view.store)(numbered)
                        self.progress += 1
                    weight += weigh(group)
                    groups += 1
                    if weight > most_events:
                        break
        except StoreError as error:
            self._note(error)
            return False
        self._runs_stored, self._failing = True, False
        self._backlog.remove_oldest(groups)
        if not self._backlog.groups:
            self._seal.set(view.last_number)
            self.trouble = None
        return True

    def _runs_cannot_go_on(self) -> bool:
        if self._lost or self._backlog.is_full:
            return True
        # If the next start cannot be warned, unstored events must not use up its numbers.
        return self._runs_stored and self._backlog.weight > 0 and not self._seal.break_()

    def _begin_new_runs(self) -> None:
        self._backlog.begin_new_runs()
        self._runs_stored = self._lost = False

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with explained(self._path):
            try:
                if self._database is None:
                    self._database = connect(self._path, _BUSY_SECONDS)
                    self._configured = False
                if not self._configured:
                    for pragma in _PRAGMAS:
                        self._database.execute(f"PRAGMA {pragma}")
                    self._configured = True
                with transaction(self._database, self._path, SCHEMA):
                    yield self._database
            except sqlite3.OperationalError as error:
                # A connection that was opened read-only stays so after the fault is mended.
                if error_name(error).startswith("SQLITE_READONLY"):
                    self._disconnect()
                raise

    def _note(self, error: StoreError) -> None:
        self.trouble, self._failing = str(error), True
        if isinstance(error, DamagedFile):
            with suppress(OSError):
                self._set_aside()

    def _set_aside(self) -> None:
        """Renamed while still open, so that closing it writes nothing into it."""
        stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        aside = self._state / f"journal-damaged-{stamp}-{secrets.token_hex(2)}.sqlite3"
        for suffix in ("-wal", "-shm", ""):
            with suppress(FileNotFoundError):
                Path(f"{self._path}{suffix}").rename(f"{aside}{suffix}")
        self._disconnect()
        self._lost = True
        self.set_aside.append(aside)
        log.error("%s: is damaged; it is kept as %s, and a new one begins", self._path, aside.name)

    def _disconnect(self) -> None:
        if self._database is not None:
            self._database.close()
        self._database = self._pruner = None
