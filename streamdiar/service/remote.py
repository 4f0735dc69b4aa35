"""A stream's engine as the daemon sees it: in some worker, saved now and then, and replaceable."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from math import inf
from typing import TypeVar

from streamdiar.engine import LimitHistory
from streamdiar.service.answering import Answer
from streamdiar.service.chronicle import Chronicle
from streamdiar.service.engines import set_aside
from streamdiar.service.faults import Faults
from streamdiar.service.jobs import Apply, Ask, Job, Outcome, Resume
from streamdiar.service.past import since_saves
from streamdiar.service.pool import EngineLost, Worker
from streamdiar.service.rack import Rack
from streamdiar.service.saving import Schedule
from streamdiar.service.storage import DAMAGE_ALARM_SECONDS
from streamdiar.store.database import StoreError
from streamdiar.store.engines import PARTS, Header, Part, SavedPart

log = logging.getLogger(__name__)

Reply = TypeVar("Reply")


class RemoteEngine:
    def __init__(
        self,
        rack: Rack,
        chronicle: Chronicle,
        wake: Callable[[], None],
        anchors: Callable[[], list[tuple[float, float]]],
    ) -> None:
        self.name = chronicle.stream
        self.worker: Worker | None = None
        self.running = False  # it has been told to start, so any job may follow
        self.faults = Faults()
        self.speakers = 0
        self.cpu_seconds = 0.0
        self._rack, self._chronicle, self._wake, self._anchors = rack, chronicle, wake, anchors
        self._loss: EngineLost | None = None
        self._files = {part: SavedPart(rack.folder, self.name, part) for part in PARTS}
        self._schedules = {part: Schedule(part, file.size()) for part, file in self._files.items()}
        self.saving = {part: asyncio.Lock() for part in PARTS}
        self._savers: dict[Part, asyncio.Task[None]] = {}
        self._unsaved: dict[Part, StoreError] = {}
        self._damaged = -inf

    @property
    def in_trouble(self) -> bool:
        """Whether something of its own could not be stored, or lately could not be read."""
        return bool(self._unsaved) or time.monotonic() < self._damaged + DAMAGE_ALARM_SECONDS

    async def start(self, position: int) -> None:
        """Go on at this sample, from the saves and from what the journal has gained since."""
        rack = self._rack
        self._loss = None
        self.worker = rack.pool.join(self.name, self._wake, self.faults.isolated)
        await rack.scribe.flush()
        async with rack.turns[self.name]:
            since = await asyncio.to_thread(since_saves, rack, self.name)
            self.running = True
            settings = rack.config.stream_settings()
            await self.work(Resume(self.name, settings, position, since, rack.edition))

    async def limit_history(self, megabytes: float) -> None:
        """An engine that starts later takes its share from the configuration."""
        if self.running:
            with suppress(EngineLost):
                await self.work(Apply(self.name, LimitHistory(megabytes)))

    def release(self) -> None:
        if self.worker:
            self._rack.pool.leave(self.name, self.worker)
        self.worker, self.running = None, False

    def check(self) -> None:
        """Raise EngineLost if it was lost while idle, or in a job that someone else gave it."""
        if self._loss:
            raise self._loss
        if not (self.worker and self.worker.alive):
            raise EngineLost("its worker has gone", blamed=False, fatal=True)

    async def work(self, job: Job[Outcome]) -> None:
        await self.call(job, self._absorb)

    async def call(self, job: Job[Reply], absorb: Callable[[Answer], None] | None = None) -> Reply:
        self.check()
        worker = self.worker
        assert worker
        try:
            return await worker.call(job, absorb)
        except EngineLost as loss:
            if self.worker is worker:
                self._loss = self._loss or loss
                self._wake()
            raise

    def save_if_due(self, now: float) -> None:
        for part, schedule in self._schedules.items():
            idle = part not in self._savers or self._savers[part].done()
            if idle and self.running and schedule.is_due(now, len(self._rack.config.streams)):
                self._savers[part] = asyncio.create_task(self.save_quietly(part))

    async def save_quietly(self, part: Part) -> None:
        with suppress(EngineLost, StoreError):  # each has an alarm or a recovery of its own
            await self.save(part)

    async def save(self, part: Part) -> None:
        """A save is written only after the events that came before it, so it is never ahead."""
        schedule, scribe = self._schedules[part], self._rack.scribe
        async with self.saving[part], self._rack.writers[part]:
            if scribe.trouble:
                raise StoreError(scribe.trouble)
            schedule.changed = False
            headers: list[Header] = []
            data: bytes = await self.call(
                Ask(self.name, f"save_{part}"),
                lambda _: headers.append(Header(self._chronicle.at, self._anchors())),
            )
            schedule.note_save(time.monotonic(), len(data))
            scribe.add(self._chronicle.entry())
            await scribe.flush()
            try:
                if scribe.trouble:
                    raise StoreError(scribe.trouble)
                await asyncio.to_thread(self._files[part].write, headers[0], data)
            except StoreError as error:
                if part not in self._unsaved:
                    log.error("%s: cannot be saved: %s", self.name, error)
                self._unsaved[part], schedule.changed = error, True
                raise
            self._unsaved.pop(part, None)

    async def saves_written(self) -> None:
        await asyncio.gather(*self._savers.values())

    def distrust_saves(self) -> None:
        for file in self._files.values():
            if file.path.exists():
                self._note_damage(set_aside(file, f"{file.path}: may be why its engine fails"))

    def _absorb(self, answer: Answer) -> None:
        chronicle = self._chronicle
        outcome: Outcome = answer.reply
        if outcome.events or outcome.now > chronicle.at:
            now = time.monotonic()
            self._schedules["history"].note_change(now)
            if outcome.speakers and (outcome.events or outcome.speakers != self.speakers):
                self._schedules["speakers"].note_change(now)
        chronicle.at, chronicle.final_before = outcome.now, outcome.final_before
        self.speakers = outcome.speakers
        self.cpu_seconds += answer.cpu_seconds
        for trouble in outcome.troubles:
            self._note_damage(trouble)
        if outcome.events:
            self._rack.scribe.add(chronicle.entry(outcome.events))

    def _note_damage(self, message: str) -> None:
        log.error("%s: %s", self.name, message)
        self._damaged = time.monotonic()
