"""Events that have their numbers, and are not stored yet."""

import secrets
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace

from streamdiar.events import Content, Event, Repeat, TurnEvent
from streamdiar.store.journal.records import Cursor, Entry

MOST_EVENTS = 100_000


@dataclass(frozen=True)
class Numbered:
    """An entry whose events have their numbers. With no cursor, only the view takes them."""

    entry: Entry
    cursor: Cursor | None
    noted_utc: float
    withdrawn: bool = False  # it was stored but never published, and is to be removed


Group = list[Numbered]


def weigh(group: Group) -> int:
    return sum(len(each.entry.events) + bool(each.entry.correction) for each in group)


def events_of(group: Group, *, stored: bool) -> list[Event]:
    events = [event for each in group for event in each.entry.events]
    return events if stored else [replace(event, stored=False) for event in events]


class Backlog:
    """Groups in the order of their numbers. A stream that it does not know begins a new run."""

    def __init__(self) -> None:
        self.cursors: dict[str, Cursor] = {}
        self.groups: deque[Group] = deque()
        self.weight = 0
        self.lossy = False  # it has given events up

    def cursor(self, stream: str) -> Cursor:
        return self.cursors.get(stream) or self.cursors.setdefault(
            stream, Cursor(secrets.token_hex(8), 0)
        )

    def number(self, entries: Sequence[Entry]) -> Group:
        """Add them as one group."""
        now, group = time.time(), []
        for entry in entries:
            run, seq = self.cursor(entry.stream)
            events = [
                replace(event, stream=entry.stream, run=run, seq=number)
                for number, event in enumerate(entry.events, seq + 1)
            ]
            cursor = self.cursors[entry.stream] = Cursor(run, seq + len(events))
            group.append(Numbered(replace(entry, events=events), cursor, now))
        self.add(group)
        return group

    def add(self, group: Group) -> None:
        self.groups.append(group)
        self.weight += weigh(group)

    def take_back(self) -> None:
        """Undo `number`."""
        group = self.groups.pop()
        self.weight -= weigh(group)
        for each in group:
            run, seq = self.cursors[each.entry.stream]
            self.cursors[each.entry.stream] = Cursor(run, seq - len(each.entry.events))

    def release(self) -> list[Event]:
        """The newest group's events, to be published before they are stored."""
        group = self.groups.pop()
        # Progress alone is not worth keeping: the next entry says more.
        if kept := [each for each in group if weigh([each])]:
            self.groups.append(kept)
        return events_of(group, stored=False)

    def remove_oldest(self, count: int) -> None:
        for _ in range(count):
            self.weight -= weigh(self.groups.popleft())

    @property
    def is_full(self) -> bool:
        return self.weight > MOST_EVENTS

    def begin_new_runs(self) -> None:
        """Give up the groups, but for the rare events whose loss would falsify later reports."""
        kept: deque[Group] = deque(maxlen=MOST_EVENTS // 10)
        for each in (each for group in self.groups for each in group if not each.withdrawn):
            rare = [e for e in each.entry.events if not isinstance(e, TurnEvent | Content | Repeat)]
            if rare or each.entry.correction:
                kept.append([Numbered(replace(each.entry, events=rare), None, each.noted_utc)])
        self.groups, self.weight = deque(kept), sum(map(weigh, kept))
        self.cursors, self.lossy = {}, True
