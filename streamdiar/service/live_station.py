"""The running daemon, for handlers on other threads."""

import asyncio
from collections.abc import Collection, Coroutine, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, TypeVar

from streamdiar.acoustics.repeats import Clip
from streamdiar.engine import Command, Erase, Voiceprint
from streamdiar.events import Event
from streamdiar.service.commands import CommandError
from streamdiar.service.config import ConfigError
from streamdiar.service.jobs import Apply, Ask
from streamdiar.service.lineup import Lineup
from streamdiar.service.pool import EngineLost
from streamdiar.service.remote import RemoteEngine
from streamdiar.service.station import Station, entry_at_rest
from streamdiar.store.database import StoreError
from streamdiar.store.journal import Correction

Result = TypeVar("Result")


class LiveStation(Station):
    running = True

    def __init__(self, lineup: Lineup) -> None:
        self._lineup, self._rack = lineup, lineup.rack
        self._loop = asyncio.get_running_loop()
        super().__init__(self._rack.folder, self._rack.config.profile, self._rack.config.models)

    def record(
        self, stream: str, events: Sequence[Event], correction: Correction | None = None
    ) -> None:
        async def record() -> None:
            scribe = self._rack.scribe
            if running := self._lineup.streams.get(stream):
                at = running.chronicle.at
                entry = running.chronicle.entry([replace(e, at=at) for e in events], correction)
            else:
                entry = await asyncio.to_thread(
                    entry_at_rest, scribe.journal, stream, events, correction
                )
            scribe.add(entry)
            await scribe.flush()

        self._on_loop(record())

    def tell(self, stream: str | None, command: Command) -> None:
        async def tell_one(name: str) -> None:
            if engine := self._engine(name):
                with suppress(EngineLost):  # its successor catches up by itself
                    await engine.work(Apply(name, command))

        async def tell() -> None:
            self._rack.edition += stream is None
            await asyncio.gather(*map(tell_one, [stream] if stream else self._lineup.streams))
            await self._rack.scribe.flush()

        self._on_loop(tell())

    @contextmanager
    def holding(self, stream: str) -> Iterator[None]:
        """Refused while the journal fails, as a change planned from it would be out of date."""

        async def hold() -> None:
            await self._rack.turns[stream].acquire()
            await self._rack.scribe.flush()

        async def release() -> None:
            self._rack.turns[stream].release()

        self._on_loop(hold())
        try:
            if trouble := self._rack.scribe.trouble:
                raise CommandError(trouble)
            yield
        finally:
            self._on_loop(release())

    def status(self) -> dict[str, Any]:
        async def status() -> dict[str, Any]:
            return self._lineup.status()

        return self._on_loop(status())

    def reload(self) -> dict[str, Any]:
        try:
            return self._on_loop(self._lineup.reload())
        except ConfigError as error:
            raise CommandError(f"the old configuration stays: {error}") from None

    def note_damage(self, error: StoreError) -> None:
        self._rack.storage.note_damage(error)

    def voiceprint(self, stream: str, speaker: str) -> Voiceprint | None:
        answer: Voiceprint | None = self._ask(Ask(stream, "voiceprint", [speaker]))
        return answer or super().voiceprint(stream, speaker)

    def heard_clip(self, stream: str, key: str, kind: str, clip: str) -> Clip | None:
        answer: Clip | None = self._ask(Ask(stream, "heard_clip", [key, kind, clip]))
        return answer or super().heard_clip(stream, key, kind, clip)

    def erase(self, stream: str, speakers: Collection[str]) -> None:
        """Call it while `holding` the stream, so that no engine starts from the old file."""
        clean_files = super().erase

        async def erase() -> None:
            if not (running := self._lineup.streams.get(stream)):
                await asyncio.to_thread(clean_files, stream, speakers)
                return
            if running.engine.running:
                with suppress(EngineLost):
                    for speaker in speakers:
                        await running.engine.work(Apply(stream, Erase(speaker)))
                    await running.engine.save("speakers")  # the last may have them under other ids
            async with running.engine.saving["speakers"]:
                await asyncio.to_thread(clean_files, stream, speakers)

        self._on_loop(erase())

    def _engine(self, stream: str) -> RemoteEngine | None:
        running = self._lineup.streams.get(stream)
        return running.engine if running and running.engine.running else None

    def _ask(self, question: Ask) -> Any:
        async def ask() -> Any:
            if engine := self._engine(question.stream):
                with suppress(EngineLost):
                    return await engine.call(question)
            return None

        return self._on_loop(ask())

    def _on_loop(self, coroutine: Coroutine[Any, Any, Result]) -> Result:
        try:
            future = asyncio.run_coroutine_threadsafe(coroutine, self._loop)
        except RuntimeError:
            coroutine.close()
        else:
            with suppress(CancelledError):
                return future.result()
        raise CommandError("the daemon is stopping; try again when it is back")
