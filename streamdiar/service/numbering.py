"""Numbers the events of a log that has no journal behind it."""

import secrets
import time
from dataclasses import replace

from streamdiar.events import Event, Heartbeat


class Numbering:
    """One run of one stream."""

    def __init__(self, stream: str) -> None:
        self.stream = stream
        self.run = secrets.token_hex(8)
        self.seq = 0

    def stamp(self, event: Event) -> Event:
        self.seq += 1
        return replace(event, stream=self.stream, run=self.run, seq=self.seq)

    def heartbeat(self, at: float, final_before: float) -> Heartbeat:
        return Heartbeat(
            at=at,
            stream=self.stream,
            run=self.run,
            seq=self.seq,
            utc=time.time(),
            lag=0.0,
            final_before=final_before,
        )
