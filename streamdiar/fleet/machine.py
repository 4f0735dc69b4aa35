"""Keeping a reader's place among one machine's events."""

from collections.abc import Callable
from dataclasses import dataclass

from streamdiar.client.reader import FOR_VIEW_ONLY, Cursor, Message, log
from streamdiar.events import Snapshot, check_envelope
from streamdiar.fleet import layout


@dataclass(frozen=True)
class Arrival:
    machine: str
    message: Message
    position: Cursor | None = None


class Machine:
    """What has been read of one machine's store. It outlives connections."""

    def __init__(
        self, name: str, cursors: dict[str, Cursor], at: Cursor, arrive: Callable[[Arrival], None]
    ) -> None:
        self.name = name
        self.birth, self.position = at
        self.missed = 0
        self.started = self.caught_up = self.troubled = False
        self._cursors, self._arrive = cursors, arrive
        self._covered: dict[str, int] = {}  # by each stream's snapshot, up to this position
        self._beats: dict[str, Message] = {}  # those that overtook the events before them

    def forget_position(self, birth: str) -> None:
        """The store is new, or has lost its end. The streams' cursors still rule out repeats."""
        self.birth, self.position, self._covered = birth, 0, {}

    def start_from(self, checkpoint: layout.Checkpoint, for_view_only: bool) -> None:
        if snapshot := checkpoint.snapshot:
            check_envelope(snapshot)
            snapshot["machine"] = self.name
            if for_view_only:
                snapshot[FOR_VIEW_ONLY] = True
            else:
                self._covered[snapshot["stream"]] = checkpoint.position
                self._cursors[snapshot["stream"]] = (snapshot["run"], snapshot["seq"])
            self._arrive(Arrival(self.name, snapshot))

    def take(self, position: int, message: Message) -> None:
        stream, run, seq = message["stream"], message["run"], message["seq"]
        last_run, last_seq = self._cursors.get(stream, (None, 0))
        before = seq if message["type"] == Snapshot.type else seq - 1
        old = position <= max(self.position, self._covered.get(stream, 0))
        self.position = max(self.position, position)
        if old or (run == last_run and before < last_seq):
            self._arrive(Arrival(self.name, message | {FOR_VIEW_ONLY: True}))
            return
        if last_run and (lost := before - (last_seq if run == last_run else 0)):
            self.missed += lost
            log.warning("%s/%s: missed %d events: JetStream lacks them", self.name, stream, lost)
        self._cursors[stream] = (run, seq)
        self._arrive(Arrival(self.name, message, (self.birth, position)))
        if beat := self._beats.pop(stream, None):
            self.take_heartbeat(beat)

    def take_heartbeat(self, beat: Message) -> None:
        run, seq = self._cursors.get(beat["stream"], (None, 0))
        if (run, seq) == (beat["run"], beat["seq"]) or (self.caught_up and run != beat["run"]):
            self._arrive(Arrival(self.name, beat))
        elif run != beat["run"] or seq < beat["seq"]:
            self._beats[beat["stream"]] = beat
