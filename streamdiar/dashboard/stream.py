"""What the dashboard knows of one stream, and the summary that the overview shows."""

import time
from typing import Any

from streamdiar.client.reader import Message
from streamdiar.events import Event, Heartbeat, Repeat, Snapshot, to_wire
from streamdiar.view import StreamView

RECENT_SECONDS = 120.0
REMOVED: Message = {"live": True}  # the status of a stream that the daemon no longer lists
_STALE_SECONDS = 3.0  # a daemon sends a heartbeat every second
_STATUS_STALE_SECONDS = 10.0


class Stream:
    def __init__(self, name: str, view_seconds: float) -> None:
        self.name = name
        self.view = StreamView(view_seconds)
        self.status: Message = {}  # the daemon's word on it
        self.summary: Message = {}  # replaced when it changes, and never altered
        self.origin_utc = time.time()
        self.upsets = 0  # how often what a page holds of it has become unsound
        self._run: str | None = None
        self._heard = self._status_heard = -float("inf")

    def apply(self, event: Event) -> None:
        self.view.apply(event)
        self.upsets += isinstance(event, Snapshot) or self._run not in (None, event.run)
        self._run = event.run
        if isinstance(event, Heartbeat):
            self._heard = time.monotonic()
            if self.status.get("live", True):
                self.origin_utc = event.utc - event.lag - event.at
        elif not (self.view.heartbeat or self.status):
            self.origin_utc = time.time() - event.at  # a guess, until either of those comes

    def take_status(self, status: Message) -> None:
        before, self.status, self._status_heard = self.origin_utc, status, time.monotonic()
        # A file has no times of its own: it is where the journal puts it.
        if status.get("utc") and not (status["live"] and self.view.heartbeat):
            self.origin_utc = status["utc"] - status["at"]
            self.upsets += abs(self.origin_utc - before) > 0.05

    def snapshot(self) -> Message | None:
        """None until an event has come."""
        return None if self._run is None else to_wire(self.view.snapshot())

    def pulse(self) -> Message:
        """The part of the summary that changes every second."""
        beat, at = self.view.heartbeat, self.view.now or self.status.get("at", 0.0)
        return {
            "at": round(at, 2),
            "utc": round(self.origin_utc + at, 2),
            "lag": round(beat.lag, 2) if beat else 0.0,
        }

    def state(self, connected: bool) -> str:
        if self.status.get("state") in ("ended", "failed"):
            return str(self.status["state"])
        if connected and time.monotonic() - self._heard < _STALE_SECONDS:
            return "live"
        told = connected and time.monotonic() - self._status_heard < _STATUS_STALE_SECONDS
        return "starting" if told and self.status.get("state") == "starting" else "stale"

    def summarise(self, connected: bool) -> None:
        view, state = self.view, self.state(connected)
        speaking = view.speaking()
        recent = [
            self._voice(turn.speaker)
            | {
                "start": round(turn.start, 2),
                "end": None if turn.speaker in speaking and turn.end >= view.now else turn.end,
            }
            for turn in view.turns()
            if turn.end > view.now - RECENT_SECONDS
        ]
        summary = {
            "name": self.name,
            "state": state,
            "error": self.status.get("error"),
            "heard_utc": view.heartbeat.utc if view.heartbeat and state != "live" else None,
            "recording": self.status.get("recording", False),
            "speaking": [self._voice(speaker) for speaker in sorted(speaking)],
            "content": view.content,
            "airing": [s.clip for s in view.spans() if isinstance(s, Repeat) and s.end is None],
            "alarms": [
                {"kind": kind, "start_utc": alarm.start_utc or self._utc(alarm.start)}
                for kind, alarm in view.alarms.items()
            ],
            "recent": recent,
        }
        if summary != self.summary:
            self.summary = summary

    def placed(self, message: Message) -> Message:
        """The event as the page needs it: with UTC times, and the person whose voice it is."""
        extra: dict[str, Any] = {}
        if "start" in message and "start_utc" not in message:
            end = message["end"]
            extra = {"start_utc": self._utc(message["start"]), "end_utc": end and self._utc(end)}
        if "speaker" in message:
            extra["person"] = self.view.people.get(message.get("into") or message["speaker"])
        return extra | message

    def _utc(self, seconds: float) -> float:
        return round(self.origin_utc + seconds, 3)

    def _voice(self, speaker: str) -> Message:
        return {"speaker": speaker, "person": self.view.people.get(speaker)}
