"""A daemon's own journal and sockets, with made-up events in place of engines."""

import random
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from streamdiar import events
from streamdiar.service.sockets import Sockets
from streamdiar.service.station import StoppedStation
from streamdiar.store.journal import Entry, Journal

TURN_SECONDS = 4


class Newsroom(StoppedStation):
    """Streams with a turn every 4 s, content every 20 s, and an airing every 5 minutes."""

    def __init__(self, folder: Path, names: list[str], origin_utc: float) -> None:
        super().__init__(folder / "state", "builtin", None)
        self.at = dict.fromkeys(names, 0.0)
        self._origin = origin_utc
        self._journal = Journal(self.folder)
        self._sockets = Sockets(f"ipc://{folder}/events", f"ipc://{folder}/control")
        self._sockets.serve(self)
        self._publishing = threading.Lock()

    def status(self) -> dict:
        common = {"state": "running", "live": False}
        streams = [{"name": n, "at": at, "utc": self._origin + at} for n, at in self.at.items()]
        return {"streams": [common | stream for stream in streams]}

    def send(self, stream: str, news: list[events.Event]) -> None:
        with self._publishing:
            at = self.at[stream]
            for event in self._journal.append([Entry(stream, news, at, self._origin)]):
                self._sockets.publish(event)
            run, seq = self._journal.cursor(stream)
            beat = {"utc": time.time(), "lag": 0.0, "final_before": 0.0}
            self._sockets.publish(events.Heartbeat(at=at, stream=stream, run=run, seq=seq, **beat))

    def advance(self, stream: str, seconds: int) -> None:
        start = int(self.at[stream])
        self.at[stream] += seconds
        self.send(stream, [e for t in range(start, start + seconds) for e in _second(stream, t)])

    @contextmanager
    def in_real_time(self) -> Iterator[None]:
        def play() -> None:
            due = time.monotonic()
            while not stop.is_set():
                for stream in self.at:
                    due += 1 / len(self.at)
                    stop.wait(due - time.monotonic())
                    self.advance(stream, 1)

        stop = threading.Event()
        (thread := threading.Thread(target=play)).start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def close(self) -> None:
        with closing(self._journal):
            self._sockets.close()


def _second(stream: str, now: int) -> Iterator[events.Event]:
    prefix = random.Random(stream).randbytes(6).hex()
    phase = int(prefix, 16) % TURN_SECONDS

    def turn(start: int) -> dict:
        # The cast changes every half hour.
        voice = start // 1800 * 6 + int(random.Random(f"{stream}{start}").triangular(0, 6, 0))
        return {"id": f"{prefix}-t{start}", "speaker": f"{prefix}-s{voice}", "start": start}

    if now % TURN_SECONDS == phase:
        if now >= TURN_SECONDS:
            yield events.TurnEnded(at=now, end=now - 0.5, **turn(now - TURN_SECONDS))
        yield events.TurnStarted(at=now, **turn(now))
    if now % 20 == 0:
        for start, end in [(now - 20, now), (now, None)][now == 0 :]:
            kind = "speech" if start % 100 else "speech_music"
            yield events.Content(at=now, id=f"{prefix}-c{start}", kind=kind, start=start, end=end)
    if now % 300 == 299:
        clip = {"clip": f"{prefix}-k{now % 7}", "first_start": None, "offset": 0.0, "matched": 1.0}
        yield events.Repeat(at=now, id=f"{prefix}-r{now}", start=now - 20, end=now, **clip)
