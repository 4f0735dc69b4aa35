"""Putting one stream's events in order, each once. No sockets: messages in, requests out."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from streamdiar.client.reader import FOR_VIEW_ONLY, Cursor, Message, log
from streamdiar.events import PROTOCOL_VERSION, Heartbeat, Snapshot, check_envelope, unpack_event

_PAGE = 2_000
_MOST_HELD = 10_000  # older ones are dropped, as replay has them too
_REMEMBERED_RUNS = 8
_SNAPSHOT_SECONDS = 600
_MOST_SNAPSHOT_SECONDS = 3600
_TRIMMED = "the journal no longer has them"
_UNSTORED = "the journal does not have them"


@dataclass(frozen=True)
class Wishes:
    history: bool  # with no usable cursor, start at the oldest event and not at a snapshot
    view_seconds: float | None


def _is_beat(message: Message) -> bool:
    return bool(message["type"] == Heartbeat.type)


def _before(message: Message) -> int:
    """The seq that a subscriber must have reached. Heartbeats and snapshots take no number."""
    seq: int = message["seq"]
    return seq if message["type"] in (Heartbeat.type, Snapshot.type) else seq - 1


class StreamOrder:
    """Live messages go to `offer`. While it is `behind`, send its `request` to the daemon."""

    def __init__(
        self, stream: str, cursor: Cursor | None, wishes: Wishes, deliver: Callable[[Message], None]
    ) -> None:
        self.stream = stream
        self.missed = 0
        self.run = cursor[0] if cursor else None
        self._reached = dict([cursor]) if cursor else {}  # for each of the last few runs
        self._wishes, self._deliver = wishes, deliver
        self._held: deque[tuple[int, Message]] = deque(maxlen=_MOST_HELD)
        self._live_runs: deque[str] = deque(maxlen=_REMEMBERED_RUNS)  # as they were published
        self._requests = 0  # each held message has this count as it was when it came
        self._wants_replay = cursor is not None
        self._wants_snapshot = cursor is not None and wishes.view_seconds is not None
        self._from_oldest = False
        self._broken = False  # events were lost, and no snapshot has made up for them
        self._snapshot: Message | None = None  # waits for the events that come before it

    @property
    def behind(self) -> bool:
        return self._wants_replay or self._wants_snapshot

    @property
    def wants_snapshot(self) -> bool:
        return self._wants_snapshot

    @property
    def holding(self) -> bool:
        return bool(self._held)

    def offer(self, message: Message) -> None:
        if message["run"] not in self._live_runs:
            self._live_runs.append(message["run"])
        if self.behind or not self._take(message):
            self._held.append((self._requests, message))
            self._fall_behind()

    def compare(self, run: str, seq: int) -> None:
        """The journal ends here. Nothing else tells of a stream that has ended."""
        if seq > self._reached.get(run, 0):
            self._fall_behind()

    def request(self) -> dict[str, Any]:
        self._requests += 1
        if self._wants_snapshot:
            seconds = min(self._wishes.view_seconds or _SNAPSHOT_SECONDS, _MOST_SNAPSHOT_SECONDS)
            return {"command": "snapshot", "streams": [self.stream], "seconds": int(seconds)}
        run = None if self._from_oldest else self.run
        after = 0 if run is None else self._reached[run]
        place = {"stream": self.stream, "run": run, "after": after}
        return {"command": "replay", **place, "limit": _PAGE}

    def answer(self, request: dict[str, Any], reply: dict[str, Any]) -> None:
        if request["command"] == "snapshot":
            self._take_snapshot(reply["streams"].get(self.stream))
        elif reply["reset"]:
            self._reset(request["run"], reply)
        else:
            self._take_page(reply)

    def give_up(self, reason: str) -> None:
        """Nothing can be fetched: go on with the live messages, and say what is lost."""
        self._wants_replay = self._wants_snapshot = self._from_oldest = False
        self._snapshot = None
        while self._held:
            self._force(self._held.popleft()[1], reason)

    def _fall_behind(self) -> None:
        if not self.behind and self.run is None and not self._wishes.history:
            self._wants_snapshot = True
        self._wants_replay = True

    def _take(self, message: Message) -> bool:
        """Deliver the message if it is next, or drop it if it is old. False if it is neither."""
        run, before = message["run"], _before(message)
        reached = self._reached.get(run)
        if reached is not None and (before < reached or (run != self.run and _is_beat(message))):
            return True
        if before == (0 if self.run is None else reached if run == self.run else None):
            self._pass_on(message)
            return True
        return False

    def _force(self, message: Message, reason: str) -> None:
        if self._take(message):
            return
        reached = self._reached.get(message["run"], 0)
        lost = _before(message) - reached
        if lost > 0 and (self.run is not None or self._wishes.history):
            self._broken = True
            if self.run is None:
                log.warning("%s: starting after event %d: %s", self.stream, lost, reason)
            else:
                self.missed += lost
                log.warning("%s: missed %d events after %d: %s", self.stream, lost, reached, reason)
        self._move(message["run"], _before(message))
        self._pass_on(message)

    def _pass_on(self, message: Message) -> None:
        if not _is_beat(message):
            self._move(message["run"], message["seq"])
        if message["type"] == Snapshot.type:
            if not self._broken:
                message[FOR_VIEW_ONLY] = True
            self._broken = False
        self._deliver(message)
        if (snapshot := self._snapshot) and snapshot["seq"] == self._reached.get(snapshot["run"]):
            self._snapshot = None
            self._pass_on(snapshot)

    def _move(self, run: str, seq: int) -> None:
        if run != self.run:
            self.run = run
            self._reached.pop(run, None)
            if len(self._reached) >= _REMEMBERED_RUNS:
                del self._reached[next(iter(self._reached))]
        self._reached[run] = seq

    def _take_page(self, reply: dict[str, Any]) -> None:
        self._from_oldest = False
        was_broken = self._broken
        for packed in reply["events"]:
            self._force(unpack_event(packed), _TRIMMED)
        self._wants_snapshot |= self._broken and not was_broken
        more = reply["seq"] > self._reached.get(reply["run"], 0)
        if reply["events"] and (more or reply["run"] != self.run):
            return
        if more and self._snapshot:  # even the newest event has been trimmed
            self._jump_to_snapshot()
        elif more:
            self._wants_snapshot = True
        elif not self._wants_snapshot:
            self._settle()

    def _take_snapshot(self, state: dict[str, Any] | None) -> None:
        self._wants_snapshot = False
        if state is None:
            if self.run is None:
                self._settle()
            return
        fields = {name: state[name] for name in ("run", "seq", "at", "events")}
        snapshot = {"v": PROTOCOL_VERSION, "type": Snapshot.type, "stream": self.stream, **fields}
        check_envelope(snapshot)
        self._snapshot = snapshot
        if not self._wishes.history and (self.run is None or self._from_oldest):
            self._jump_to_snapshot()
            self._settle()  # a snapshot ends where the journal does, so a replay would be empty
        elif snapshot["seq"] == self._reached.get(snapshot["run"]):
            self._snapshot = None
            self._take(snapshot)

    def _jump_to_snapshot(self) -> None:
        snapshot, self._snapshot = self._snapshot, None
        self._from_oldest, self._broken = False, True
        if snapshot:
            self._force(snapshot, _TRIMMED)

    def _reset(self, asked: str, reply: dict[str, Any]) -> None:
        newest, following = reply["run"], reply["next_run"]
        live_runs = {message["run"] for _, message in self._held}
        if newest == asked and reply["seq"] > self._reached[asked]:
            self._from_oldest = self._wants_snapshot = self._broken = True
        elif newest == asked:  # we have events that are not stored yet
            self._settle()
        elif newest is None or (following is None and live_runs and newest not in live_runs):
            self._settle(other_runs_are_old=False)
        else:
            self._leave_run(following or newest, newest)
            self._broken |= following is not None
            self._wants_snapshot = self._broken or self._wishes.view_seconds is not None

    def _leave_run(self, following: str, newest: str) -> None:
        """Live events that the journal lacks go out before the run that follows them."""
        old = self.run
        while self._held and (run := self._held[0][1]["run"]) != following:
            if run != self.run and following != newest:
                break
            self._force(self._held.popleft()[1], _UNSTORED)
        log.warning(
            "%s: a new run has begun; if run %s went on past event %d, the rest is lost",
            self.stream,
            old,
            self._reached.get(old or "", 0),
        )
        self._move(following, self._reached.get(following, 0))

    def _settle(self, other_runs_are_old: bool = True) -> None:
        """The journal had no more when we asked, so a hole that is older than that is for good."""
        self._snapshot = None
        while self._held:
            requests, message = self._held[0]
            if not self._take(message):
                if requests == self._requests:
                    return
                self._pass_over_hole(message, other_runs_are_old)
            self._held.popleft()
        self._wants_replay = False

    def _pass_over_hole(self, message: Message, other_runs_are_old: bool) -> None:
        run, runs = message["run"], list(self._live_runs)
        if run in runs and self.run in runs[runs.index(run) + 1 :]:
            return  # too late: the run that followed it has begun
        passed = other_runs_are_old and self.run not in (None, run)
        if _is_beat(message):
            self._deliver(message)  # what it counts may yet be stored
        elif not passed or message.get("stored") is False:
            self._force(message, _UNSTORED)
