"""What the daemon asks of its workers, and what they answer."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from streamdiar.capture.base import Block, coalesced
from streamdiar.engine import (
    Command,
    Correction,
    Diarizer,
    EngineSettings,
    ModelError,
    SavedSpeakers,
    load_models,
)
from streamdiar.engine.stages import Work
from streamdiar.events import Event, SpeakerIdentified
from streamdiar.service.engines import analyse, load_saves, registered
from streamdiar.store.database import StoreError

Reply = TypeVar("Reply")


class Workshop:
    """All that a worker holds."""

    def __init__(self, profile: str, models: Path | None, state: Path) -> None:
        self.state = state
        self.problem: str | None = None  # why it cannot work
        self.engines: dict[str, Diarizer] = {}
        self.registered: dict[int, list[Command]] = {}  # of the newest edition only
        try:
            self.models = load_models(profile, models)
        except ModelError as error:
            self.problem = str(error)


class Job(ABC, Generic[Reply]):
    slow: ClassVar[bool] = True
    in_company = False  # it may take turns with the jobs next to it, and is answered with them

    @abstractmethod
    def run(self, shop: Workshop) -> Reply | Work[Reply]: ...


@dataclass(frozen=True)
class Outcome:
    events: list[Event]
    now: float
    final_before: float
    speakers: int
    troubles: Sequence[str] = ()  # with stored things, which the engine does without

    @classmethod
    def of(cls, engine: Diarizer, events: list[Event], troubles: Sequence[str] = ()) -> "Outcome":
        return cls(events, engine.now, engine.final_before, engine.speaker_count, troubles)


@dataclass(frozen=True)
class Greet(Job[tuple[int, str | None]]):
    """A worker's first job. It answers with its process id, and why it cannot work."""

    def run(self, shop: Workshop) -> tuple[int, str | None]:
        return os.getpid(), shop.problem


@dataclass(frozen=True)
class Resume(Job[Outcome]):
    """Make a stream's engine, from whatever was saved of the one before."""

    stream: str
    settings: EngineSettings
    start: int
    since: list[Event | Correction]
    edition: int  # changes whenever the stored people or clips do

    def run(self, shop: Workshop) -> Outcome:
        speakers, history, troubles = load_saves(shop.state, self.stream, shop.models)
        engine = Diarizer.resume(
            shop.models, self.settings, self.start, speakers, history, self.since
        )
        commands = shop.registered.get(self.edition)
        if commands is None:
            unread: list[StoreError] = []
            commands = registered(shop.state, shop.models, unread.append, stored_only=True)
            troubles += map(str, unread)
            shop.registered = {} if unread else {self.edition: commands}
        events = [event for command in commands for event in engine.apply(command)]
        shop.engines[self.stream] = engine
        return Outcome.of(engine, events, troubles)


@dataclass(frozen=True)
class Analyse(Job[Outcome]):
    slow = False

    stream: str
    blocks: list[Block]
    last: bool = False
    in_company: bool = False

    def run(self, shop: Workshop) -> Work[Outcome]:
        engine, events = shop.engines[self.stream], []
        for block in coalesced(self.blocks):
            events += yield from analyse(engine, block)
        return Outcome.of(engine, events + engine.finish() if self.last else events)


@dataclass(frozen=True)
class Apply(Job[Outcome]):
    stream: str
    command: Command

    def run(self, shop: Workshop) -> Outcome:
        engine = shop.engines[self.stream]
        return Outcome.of(engine, engine.apply(self.command))


@dataclass(frozen=True)
class Introduce(Job[Outcome]):
    """Say again who the known speakers are, for a journal that has been lost."""

    stream: str

    def run(self, shop: Workshop) -> Outcome:
        engine = shop.engines[self.stream]
        persons = SavedSpeakers.load(engine.save_speakers()).persons
        events: list[Event] = [
            SpeakerIdentified(at=engine.now, speaker=speaker, person=person)
            for speaker, person in persons.items()
            if person
        ]
        return Outcome.of(engine, events)


@dataclass(frozen=True)
class Ask(Job[Any]):
    """Call one of the engine's methods that change nothing."""

    stream: str
    method: str
    arguments: Sequence[object] = ()

    def run(self, shop: Workshop) -> Any:
        return getattr(shop.engines[self.stream], self.method)(*self.arguments)


@dataclass(frozen=True)
class Discard(Job[None]):
    stream: str

    def run(self, shop: Workshop) -> None:
        shop.engines.pop(self.stream, None)
