"""One stream's life in the daemon: its source's audio goes to an engine, whatever befalls that."""

import asyncio
import logging
import time
from math import inf
from typing import Any

from streamdiar.acoustics.units import SAMPLE_RATE
from streamdiar.capture import Block, Down, Lost, Up
from streamdiar.capture.clock import UtcClock
from streamdiar.engine import Economise
from streamdiar.events import AlarmKind, Event
from streamdiar.service import overload
from streamdiar.service.config import StreamConfig
from streamdiar.service.feed import Feed
from streamdiar.service.jobs import Analyse, Apply, Introduce
from streamdiar.service.past import Past
from streamdiar.service.pool import EngineLost
from streamdiar.service.rack import Rack
from streamdiar.service.remote import RemoteEngine
from streamdiar.store.engines import PARTS

log = logging.getLogger(__name__)

_JOB_SAMPLES = 2 * SAMPLE_RATE  # so that one stream's backlog does not hold up its neighbours
_STORAGE_CALM_SECONDS = 3.0  # a disk that is nearly full takes one commit and refuses the next


class Stream:
    def __init__(self, rack: Rack, name: str, settings: StreamConfig, past: Past) -> None:
        self.name, self.settings = name, settings
        self.chronicle = past.chronicle(name)
        self.tried = asyncio.Event()  # its first engine has started, or failed to
        self.ended = False
        self.overload = overload.Overload()
        self.recording = rack.config.records(settings)
        self.journal_lost = past.journal_lost
        self._rack = rack
        self._position = round(past.at * SAMPLE_RATE)  # of the audio that engines have had
        self._taken: list[Block] = []  # from the ring, and not yet analysed
        self._woken = asyncio.Event()
        self._noticed = False
        self._feeding = self._stopping = self._placed = self._economising = False
        self._storage_failed = -inf
        self._tap = rack.recorder.tap(name, self.chronicle.utc)
        self.feed = Feed(
            settings.spec,
            rack.config.speed,
            rack.config.buffer_seconds,
            name=name,
            position=self._position,
            last_utc=None if past.origin_utc is None else past.origin_utc + past.at,
            anchors=past.anchors,
            tap=lambda position, audio: self._tap(position, audio) if self.recording else None,
        )
        # Until the source is open, its clock knows nothing.
        before = UtcClock(past.anchors)
        before.set(past.at, self.chronicle.origin_utc)
        self.chronicle.clock = lambda seconds: (
            (self.feed.clock.utc(seconds) or before.utc(seconds)) if self.feed.live else None
        )
        self.engine = RemoteEngine(
            rack, self.chronicle, self._woken.set, lambda: self.feed.clock.anchors
        )

    @property
    def lag(self) -> float:
        held = self.feed.ring.held + _audio_samples(self._taken)
        return held / SAMPLE_RATE + self.feed.unread_seconds

    @property
    def error(self) -> str | None:
        return self.feed.error

    async def run(self) -> None:
        """Until its source ends, or it is stopped."""
        self._say(self.chronicle.closing(self.chronicle.alarms))
        while True:
            try:
                await self.engine.start(self._position)
                self._economising = False
                self.overload.forget_lag()
                await self._start_feed()
                await self._analyse()
                if not self._rack.temporary:
                    for part in PARTS:
                        await self.engine.save_quietly(part)
                break
            except EngineLost as loss:
                if not await self._recover(loss):
                    break
            finally:
                self.engine.release()
        await self._end()

    def stop(self) -> None:
        self._stopping = True
        self.feed.stop()
        self._woken.set()

    def observe(self, now: float) -> None:
        """Once a second: shed load, save, and note the position."""
        if self.feed.live and not self._stopping:
            self.overload.observe(self.chronicle.at, self.lag, self.feed.ring.dropped)
            if self.overload.must_drop:
                self.feed.shed(overload.KEPT_SECONDS)
            if alarm := self.chronicle.alarm("overload", self.overload.raised):
                state = "falls behind" if self.overload.raised else "keeps up again"
                log.warning("%s: analysis %s", self.name, state)
                self._say(alarm)
        self.engine.save_if_due(now)
        self._rack.scribe.add(self.chronicle.entry())

    def check_storage(self, now: float) -> None:
        rack = self._rack
        if rack.storage.in_trouble or self.engine.in_trouble or rack.recorder.trouble(self.name):
            self._storage_failed = now
        self._alarm("storage", now < self._storage_failed + _STORAGE_CALM_SECONDS)

    def status(self) -> dict[str, Any]:
        feed, engine, chronicle = self.feed, self.engine, self.chronicle
        told = self._rack.scribe.published.get(self.name)
        cursor = told.cursor if told else self._rack.scribe.journal.cursor(self.name)
        state = "lost" if feed.outage else "running" if engine.running else "starting"
        return {
            "name": self.name,
            "source": feed.spec.label,
            "live": feed.live,
            "state": "failed" if self.error else "ended" if self.ended else state,
            "error": self.error,
            "outage": feed.outage,
            "run": cursor.run,
            "seq": cursor.seq,
            "at": chronicle.at,
            "utc": chronicle.utc(chronicle.at),
            "lag": self.lag,
            "dropped": feed.ring.dropped / SAMPLE_RATE,
            "speakers": engine.speakers,
            "alarms": list(chronicle.alarms),
            "worker": engine.worker and engine.worker.pid,
            "cpu_seconds": engine.cpu_seconds,
            "recording": self.recording,
        }

    async def _start_feed(self) -> None:
        self.tried.set()
        if self._feeding:
            return
        await self._rack.started.wait()
        self._feeding = True

        def notify() -> None:
            if not self._noticed:
                self._noticed = True
                self._rack.gatherer.set(self._woken)

        self._place_file()
        self.feed.start(notify)

    def _place_file(self) -> None:
        """For reports, a file airs from now on, or from the end of what the stream held before."""
        if not self.feed.live and not self._placed:
            chronicle, self._placed = self.chronicle, True
            chronicle.origin_utc = max(chronicle.origin_utc, time.time() - chronicle.at)

    async def _analyse(self) -> None:
        rack, ring, faults = self._rack, self.feed.ring, self.engine.faults
        while True:
            self.engine.check()
            self._woken.clear()
            self._noticed = False
            self._taken = self._taken or ring.take(_JOB_SAMPLES)
            if not (self._taken or ring.exhausted):
                await self._woken.wait()
                continue
            self._place_file()
            if not self.feed.live and not self._stopping:
                await rack.files_may_play.wait()
            await rack.scribe.room()
            # The source's coming and going are announced between jobs.
            count = next(
                (n for n, b in enumerate(self._taken, 1) if isinstance(b, Down | Up)), None
            )
            blocks = self._taken[:count]
            async with rack.turns[self.name]:
                if self.journal_lost:
                    await self.engine.work(Introduce(self.name))
                    self.journal_lost = False
                if self._economising != self.overload.raised:
                    self._economising = self.overload.raised
                    await self.engine.work(Apply(self.name, Economise(self._economising)))
                in_company = self.feed.one_of_many and not faults.is_suspect(time.monotonic())
                await self.engine.work(Analyse(self.name, blocks, not blocks, in_company))
            if not blocks:
                return
            del self._taken[: len(blocks)]
            self._position += sum(map(len, blocks))
            if heard := _audio_samples(blocks):
                faults.note_progress(heard / SAMPLE_RATE)
            if count:
                self._alarm("source_lost", isinstance(blocks[-1], Down))

    async def _recover(self, loss: EngineLost) -> bool:
        """Close what the engine left open. Returns whether to start another."""
        engine, faults = self.engine, self.engine.faults
        engine.release()
        faults.note_loss(time.monotonic(), blamed=loss.blamed, fatal=loss.fatal)
        if not loss.fatal:
            log.error("%s: %s", self.name, loss)
        async with self._rack.turns[self.name]:
            self.chronicle.at = self._position / SAMPLE_RATE
            self._say(self.chronicle.closing(["dead_air"]))
        await self._start_feed()
        await engine.saves_written()
        if loss.blamed and faults.suspects_audio:
            self._taken = [
                block if isinstance(block, Lost) else Lost(len(block), "engine_failed")
                for block in self._taken
            ]
        if loss.blamed and faults.suspects_saves:
            engine.distrust_saves()
        if faults.hopeless and not self.feed.live:
            self.feed.error = f"{self.feed.spec.label}: given up, as {loss}"
            self.stop()
        pause_ends = time.monotonic() + faults.pause_seconds
        while not self._stopping and time.monotonic() < pause_ends:
            await asyncio.sleep(0.05)
        return not self._stopping

    async def _end(self) -> None:
        await self.engine.saves_written()
        self._taken = []
        self.feed.ring.cut_short(0, as_loss=False)
        self._say(self.chronicle.closing(["overload", "source_lost"]))
        if self.error:
            log.error("%s", self.error)
            self._alarm("source_lost", self.feed.live)
        scribe = self._rack.scribe
        scribe.add(self.chronicle.entry())
        await scribe.flush()
        await scribe.flush()  # a save that failed is followed by its alarm
        self.ended = True
        scribe.beat(self.name, 0.0)

    def _alarm(self, kind: AlarmKind, raised: bool) -> None:
        self._say(self.chronicle.alarm(kind, raised))

    def _say(self, events: list[Event]) -> None:
        if events:
            self._rack.scribe.add(self.chronicle.entry(events))


def _audio_samples(blocks: list[Block]) -> int:
    return sum(len(block) for block in blocks if not isinstance(block, Lost))
