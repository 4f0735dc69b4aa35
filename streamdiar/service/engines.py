"""Making and feeding engines, the same way for the daemon and for whole files."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from streamdiar.capture.base import Block, Down, Lost
from streamdiar.engine import (
    Command,
    Diarizer,
    EngineSettings,
    Models,
    SavedHistory,
    SavedSpeakers,
    SetClips,
    SetPeople,
    SnapshotError,
    load_models,
)
from streamdiar.engine.stages import Work
from streamdiar.events import Event
from streamdiar.store.clips import load_clips
from streamdiar.store.database import StoreError
from streamdiar.store.engines import Part, SavedPart
from streamdiar.store.enrolment import load_people

Saved = TypeVar("Saved")


class EngineFactory:
    """Loads models, people and clips once for many files. Raises ModelError or StoreError."""

    def __init__(
        self, profile: str, models: Path | None, settings: EngineSettings, state: Path | None
    ) -> None:
        def refuse(error: StoreError) -> None:
            raise error

        self.models = load_models(profile, models)
        self._settings = settings
        self._commands = registered(state, self.models, refuse) if state else []

    def fresh(self) -> Diarizer:
        engine = Diarizer(self.models, self._settings)
        for command in self._commands:
            engine.apply(command)  # no events: nothing has aired yet
        return engine


def registered(
    state: Path, models: Models, unread: Callable[[StoreError], None], stored_only: bool = False
) -> list[Command]:
    """The commands that give an engine the folder's clips and people, if they can be read."""
    loaders: list[Callable[[], Command]] = [
        lambda: SetClips(load_clips(state)),
        lambda: SetPeople(load_people(state, models, stored_only=stored_only)),
    ]
    commands = []
    for load in loaders:
        try:
            commands.append(load())
        except StoreError as error:
            unread(error)
    return commands


def load_saves(
    state: Path, stream: str, models: Models
) -> tuple[SavedSpeakers | None, SavedHistory | None, list[str]]:
    """What a stream's last engine left, and a message for each file that had to be set aside."""
    troubles: list[str] = []

    def fitting(data: bytes) -> SavedSpeakers:
        if not (speakers := SavedSpeakers.load(data)).fits(models):
            raise SnapshotError("holds the voices as another model or profile heard them")
        return speakers

    def load(part: Part, parse: Callable[[bytes], Saved]) -> Saved | None:
        file = SavedPart(state, stream, part)
        try:
            data = file.read()
            return None if data is None else parse(data)
        except SnapshotError as error:
            troubles.append(set_aside(file, f"{file.path}: {error}"))
        except StoreError as error:
            troubles.append(set_aside(file, str(error)))
        return None

    return load("speakers", fitting), load("history", SavedHistory.load), troubles


def set_aside(file: SavedPart, cause: str) -> str:
    """Returns what to tell the operator."""
    try:
        kept = file.set_aside()
    except StoreError:
        kept = None
    return f"{cause}; the stream goes on without it" + (f", and keeps it as {kept}" if kept else "")


def analyse(engine: Diarizer, block: Block) -> Work[list[Event]]:
    if isinstance(block, Down):
        return engine.finish()
    if isinstance(block, Lost):
        return engine.skip(block.samples, block.reason)
    return (yield from engine.push_in_stages(block))
