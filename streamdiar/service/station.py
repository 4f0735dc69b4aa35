"""What a command's handler may use, the same on a running daemon and on a stopped state folder."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import replace
from functools import cached_property
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from streamdiar.events import Event
from streamdiar.service.commands import CommandError
from streamdiar.store.database import StoreError
from streamdiar.store.engines import Part, SavedPart
from streamdiar.store.journal import Correction, Entry, Journal

if TYPE_CHECKING:  # most commands need no engine, and start sooner without it
    from streamdiar.acoustics.repeats import Clip
    from streamdiar.engine import Command, Voiceprint

Saved = TypeVar("Saved")


class Station(ABC):
    """Any thread may call it. Its methods raise CommandError or StoreError."""

    running: bool

    def __init__(self, folder: Path, profile: str, models: Path | None) -> None:
        self.folder = folder
        self.models = models
        self._profile = profile

    @cached_property
    def profile(self) -> str:
        from streamdiar.acoustics.models import resolve_profile

        return resolve_profile(self._profile, self.models)

    @abstractmethod
    def record(
        self, stream: str, events: Sequence[Event], correction: Correction | None = None
    ) -> None:
        """Number, store and publish events, at the stream's present position."""

    @abstractmethod
    def tell(self, stream: str | None, command: "Command") -> None:
        """Have one running engine, or all, apply a command, and store the events that follow.

        An engine that starts later learns the same from the journal and the stores.
        """

    @abstractmethod
    def holding(self, stream: str) -> AbstractContextManager[None]:
        """Meanwhile the stream's engine hears no audio, and all that it has said is stored."""

    @abstractmethod
    def status(self) -> dict[str, Any]: ...

    @abstractmethod
    def reload(self) -> dict[str, Any]: ...

    def note_damage(self, error: StoreError) -> None:  # noqa: B027 (only a daemon has alarms)
        """A command has met a damaged file."""

    def voiceprint(self, stream: str, speaker: str) -> "Voiceprint | None":
        from streamdiar.engine import SavedSpeakers

        saved = self._saved(stream, "speakers", SavedSpeakers.load)
        return saved.voiceprint(speaker) if saved else None

    def heard_clip(self, stream: str, key: str, kind: str, clip: str) -> "Clip | None":
        from streamdiar.engine import SavedHistory

        saved = self._saved(stream, "history", SavedHistory.load)
        return saved.heard_clip(key, kind, clip) if saved else None

    def erase(self, stream: str, speakers: Collection[str]) -> None:
        """Leave these speakers' voices in no engine and no file."""
        from streamdiar.engine import SavedSpeakers

        file = SavedPart(self.folder, stream, "speakers")
        saved = self._saved(stream, "speakers", SavedSpeakers.load)
        if saved and (header := file.header()):
            file.write(header, saved.without(speakers))
        else:
            file.set_aside()  # what cannot be read cannot be cleaned, so it goes with the copies
        file.delete_copies()

    def _saved(self, stream: str, part: Part, parse: Callable[[bytes], Saved]) -> Saved | None:
        from streamdiar.engine import SnapshotError

        try:
            data = SavedPart(self.folder, stream, part).read()
            return None if data is None else parse(data)
        except (SnapshotError, StoreError):
            return None


class StoppedStation(Station):
    """Hold the folder's lock for a command that changes it."""

    running = False

    def record(
        self, stream: str, events: Sequence[Event], correction: Correction | None = None
    ) -> None:
        with closing(Journal(self.folder)) as journal:
            if not journal.trouble:
                journal.append([entry_at_rest(journal, stream, events, correction)])
            if journal.trouble:
                raise CommandError(journal.trouble)

    def tell(self, stream: str | None, command: "Command") -> None:
        """There is no engine to tell."""

    @contextmanager
    def holding(self, stream: str) -> Iterator[None]:
        yield

    def status(self) -> dict[str, Any]:
        raise CommandError(f"{self.folder}: no daemon is running on it; start one")

    reload = status


def entry_at_rest(
    journal: Journal, stream: str, events: Sequence[Event], correction: Correction | None
) -> Entry:
    """For a stream that is not running: it stays where the journal last saw it."""
    if not (resumption := journal.resume(stream, inf)):
        raise CommandError(f"the journal has no stream named {stream!r}; check the name")
    last = resumption.standing
    events = [replace(event, at=last.at) for event in events]
    return Entry(stream, events, last.at, last.origin_utc, last.final_before, correction)
