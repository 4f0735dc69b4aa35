"""Any mix of drops, full disks, crashes and retention, against a real journal."""

import tempfile
from collections import deque
from pathlib import Path
from unittest import mock

from hypothesis import example, given, settings
from hypothesis import strategies as st
from publisher import Publisher

from streamdiar.client.order import StreamOrder, Wishes
from streamdiar.client.reader import FOR_VIEW_ONLY
from streamdiar.events import to_wire
from streamdiar.service.commands import execute
from streamdiar.store.journal import Journal, writer

CALM = ["send", "drop", "beat", "read", "read", "ask", "answer", "resume", "restart"]
ROUGH = [*CALM, "full disk", "room", "trim", "wipe"]


class Scene(Publisher):
    """A queue stands for the sockets, so that each step happens when it is told to."""

    def __init__(self, folder, wishes):
        super().__init__(folder)
        self.wishes, self.wire, self.heard = wishes, deque(), []
        self.reply = self.cursor = None
        self.order = StreamOrder("a", None, wishes, self.deliver)

    def start(self):
        self.folder.mkdir(exist_ok=True)
        self.journal, self.sockets = Journal(self.folder), self
        return self

    def stop(self):
        self.journal.close()

    def publish(self, event):
        self.wire.append(to_wire(event))

    def deliver(self, message):
        if message["type"] != "heartbeat" and FOR_VIEW_ONLY not in message:
            self.cursor = (message["run"], message["seq"])
            if message["type"] != "snapshot":
                self.heard.append(self.cursor)

    def step(self, what):
        match what:
            case "send" | "drop":
                self.send(2, publish=what == "send")
            case "beat":
                self.beat()
            case "read" if self.wire:
                self.order.offer(self.wire.popleft())
            case "ask" if self.order.behind and not self.reply:
                request = self.order.request()
                arguments = {name: value for name, value in request.items() if name != "command"}
                self.reply = (request, execute(self, request["command"], arguments))
            case "answer" if self.reply:
                (request, reply), self.reply = self.reply, None
                while self.wire:  # as a link does
                    self.step("read")
                self.order.answer(request, reply)
            case "resume":
                self.wire.clear()
                self.reply = None
                self.order = StreamOrder("a", self.cursor, self.wishes, self.deliver)
            case "restart" | "wipe":
                self.stop()
                if what == "wipe":
                    self.lose_state()
                self.start()
            case "full disk" | "room":
                self.fill_disk(what == "full disk")
            case "trim":
                self.trim(1)

    def settle(self):
        for what in ["room", "send", "send", "beat"]:
            self.step(what)
        for _ in range(500):
            if not (self.wire or self.order.behind or self.reply):
                return
            for what in ["read", "ask", "answer"]:
                self.step(what)
        raise AssertionError("never caught up")


def play(steps, wishes):
    with (
        mock.patch("streamdiar.client.order._PAGE", 3),
        mock.patch("streamdiar.client.order._MOST_HELD", 5),
        mock.patch.object(writer, "_PRAGMAS", ["journal_mode = WAL", "synchronous = OFF"]),
        tempfile.TemporaryDirectory() as folder,
        Scene(Path(folder), wishes) as scene,
    ):
        for what in steps:
            scene.step(what)
        scene.settle()
        scene.settle()
    return scene, [(event.run, event.seq) for event in scene.sent]


VIEWS = st.sampled_from([None, 60])


@given(st.lists(st.sampled_from(CALM), min_size=10, max_size=50), VIEWS)
def test_while_the_journal_is_whole_every_event_comes_once_and_in_order(steps, view_seconds):
    scene, sent = play(steps, Wishes(True, view_seconds))
    assert scene.heard == sent
    assert scene.order.missed == 0


@settings(max_examples=60)
@example(["full disk", "drop", "send", "wipe"], True, None)
@given(st.lists(st.sampled_from(ROUGH), min_size=10, max_size=50), st.booleans(), VIEWS)
def test_whatever_is_lost_nothing_comes_twice_or_out_of_order(steps, history, view_seconds):
    scene, sent = play(steps, Wishes(history, view_seconds))
    assert len(set(scene.heard)) == len(scene.heard)
    assert scene.cursor == sent[-1]
    assert scene.heard == [cursor for cursor in sent if cursor in scene.heard]


def test_live_events_go_on_while_the_disk_is_full():
    steps = ["send", "full disk", "send", "drop", "send", *["read"] * 6, "ask", "answer"]
    scene, sent = play(steps, Wishes(True, None))
    assert scene.heard == sent[:4] + sent[6:]
    assert scene.order.missed == 2


def test_no_run_is_skipped_after_crashes_with_a_full_disk():
    outage = ["full disk", "drop", "restart", "drop"]
    scene, sent = play(["send", "read", *outage, *outage], Wishes(True, None))
    assert len({run for run, _ in sent}) == 3
    assert scene.heard == [(event.run, event.seq) for event in scene.sent if event.stored]
