"""A daemon's real journal and sockets without its audio, so that a test decides each event."""

import shutil
import time
from dataclasses import replace
from unittest import mock

from processes import PATIENCE_SECONDS

from streamdiar.events import Heartbeat, TurnEnded
from streamdiar.service.sockets import Sockets
from streamdiar.store.database import connect
from streamdiar.store.journal import Entry, Journal
from streamdiar.store.journal.schema import FILE_NAME


class Publisher:
    """It also serves as the station of its own control socket."""

    def __init__(self, folder, events=None, control=None, security=None):
        self.folder = folder / "state"
        self.events = events or f"ipc://{folder}/events"
        self.control = control or f"ipc://{folder}/control"
        self.security = security
        self.sent = []
        self._at = {}
        self.journal = self.sockets = None

    def start(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        self.journal = Journal(self.folder)
        self.sockets = Sockets(self.events, self.control, self.security)
        self.sockets.serve(self)
        return self

    def stop(self):
        if self.sockets:
            self.sockets.close()
            self.journal.close()
        self.sockets = None

    def lose_state(self):
        shutil.rmtree(self.folder)
        self._at.clear()

    def send(self, what=1, stream="a", publish=True):
        """Store events, or that many turns of a second each. Unpublished ones are as if dropped."""
        at = self._at.get(stream, 0)
        if isinstance(what, int):
            run = self.journal.cursor(stream).run
            what = [turn(f"{run}-t{n}", "ann", n, n + 1) for n in range(at, at + what)]
        events = [replace(event, at=float(n)) for n, event in enumerate(what, at + 1)]
        self._at[stream] = at + len(events)
        numbered = self.journal.append([Entry(stream, events, self._at[stream], 1.7e9)])
        self.sent += numbered
        for event in numbered if publish else ():
            self.sockets.publish(event)
        return numbered

    def beat(self, streams=None):
        for stream in streams or self._at:
            run, seq = self.journal.cursor(stream)
            place = {"stream": stream, "run": run, "seq": seq, "at": self._at[stream]}
            self.sockets.publish(Heartbeat(**place, utc=time.time(), lag=0, final_before=0))

    def fill_disk(self, full=True):
        self.journal._database.execute(f"PRAGMA query_only = {full}")
        self.journal._disconnect = mock.Mock()  # which would mend it

    def trim(self, keep):
        """As retention does: all but the newest events go."""
        database = connect(self.folder / FILE_NAME, 30)
        newest = "SELECT max(number) FROM events"
        database.execute(f"DELETE FROM events WHERE number <= ({newest}) - ?", (keep,))
        database.close()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()


def turn(name, speaker, start, end):
    return TurnEnded(at=end, id=name, speaker=speaker, start=start, end=end)


def gather(subscriber, *publishers, count=None):
    """The next `count` events, or else all until heartbeats say that each stream is whole."""
    running = [publisher for publisher in publishers if publisher.sockets]
    streams = {(p, event.stream) for p in running for event in p.sent}
    awaited = {(stream, *publisher.journal.cursor(stream)) for publisher, stream in streams}
    heard, deadline = [], time.monotonic() + PATIENCE_SECONDS
    while awaited if count is None else len(heard) < count:
        assert time.monotonic() < deadline, f"got only {len(heard)} events, up to {heard[-1:]}"
        event = subscriber.receive(0.05)
        if event is None:
            for publisher in running:
                publisher.beat()
        elif event.type == "heartbeat":
            awaited.discard((event.stream, event.run, event.seq))
        else:
            heard.append(event)
    return heard


def by_stream(events):
    """Streams are in no order among themselves."""
    return sorted(events, key=lambda event: event.stream)
