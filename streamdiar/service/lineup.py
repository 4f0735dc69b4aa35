"""The streams that a daemon runs, and how a new configuration changes them."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from streamdiar import __version__
from streamdiar.events import PROTOCOL_VERSION
from streamdiar.service.config import Config, ConfigError, StreamConfig
from streamdiar.service.past import Past
from streamdiar.service.pool import count_workers
from streamdiar.service.rack import Rack
from streamdiar.service.sockets import BindError, Sockets
from streamdiar.service.stream import Stream
from streamdiar.store.database import StoreError
from streamdiar.store.engines import prune_unused
from streamdiar.store.journal import read_journal

log = logging.getLogger(__name__)

RELOADABLE = ("streams", "journal", "recording", "security")
_MANY_STREAMS = 32  # from here on, fewer wake-ups and commits matter more than promptness
_FEW_PAUSE_SECONDS = 0.01
_MANY_PAUSE_SECONDS = 0.1
_MANY_GATHERING_SECONDS = 0.1


class Lineup:
    def __init__(
        self,
        rack: Rack,
        sockets: Sockets,
        tasks: asyncio.TaskGroup,
        first_loaded: Config,
        load: Callable[[], Config],
    ) -> None:
        self.rack = rack
        self.streams: dict[str, Stream] = {}
        self.finished = asyncio.Event()  # every stream has ended
        self.stopping = False
        self._sockets, self._tasks = sockets, tasks
        self._first_loaded, self._load = first_loaded, load
        self._running: dict[str, asyncio.Task[None]] = {}
        self._changing = asyncio.Lock()
        self._started_utc = time.time()

    async def open(self, wanted: Mapping[str, StreamConfig]) -> list[Stream]:
        """Streams that are ready to start where the state folder left them."""

        def open_each() -> list[Stream]:
            streams = [
                Stream(self.rack, name, settings, Past.read(self.rack, name))
                for name, settings in wanted.items()
            ]
            for stream in streams:
                stream.feed.open_if_quick()
            return streams

        return await asyncio.to_thread(open_each)

    def start(self, streams: list[Stream]) -> None:
        rack = self.rack
        for stream in streams:
            self.streams[stream.name] = stream
            self._running[stream.name] = self._tasks.create_task(stream.run())
            self._running[stream.name].add_done_callback(lambda _: self._note_end())
        many = len(rack.config.streams) > _MANY_STREAMS
        rack.pool.size = count_workers(rack.config)
        rack.pool.expect_many_streams(many)
        rack.gatherer.seconds = _MANY_GATHERING_SECONDS if many else 0
        rack.scribe.pause_seconds = _MANY_PAUSE_SECONDS if many else _FEW_PAUSE_SECONDS
        for stream in self.streams.values():
            stream.feed.one_of_many = many
            stream.recording = rack.config.records(stream.settings)
        if self.stopping:
            self.stop()

    async def close_strays(self) -> None:
        """End what a crash left open on streams that are no longer configured."""

        def strays() -> dict[str, Past]:
            names = []
            with suppress(StoreError), read_journal(self.rack.folder) as reader:
                names = [name for name in reader.streams() if name not in wanted]
            prune_unused(self.rack.folder, wanted)
            return {name: Past.read(self.rack, name) for name in names}

        wanted = self.rack.config.named_streams()
        for name, past in (await asyncio.to_thread(strays)).items():
            if past.open:
                chronicle = past.chronicle(name)
                self.rack.scribe.add(chronicle.entry(chronicle.closing(chronicle.alarms)))

    def stop(self) -> None:
        self.stopping = True
        self.rack.scribe.pause_seconds = 0
        self.rack.started.set()
        self.rack.files_may_play.set()
        for stream in self.streams.values():
            stream.stop()

    async def reload(self) -> dict[str, list[str]]:
        """Raises ConfigError, and then nothing has changed."""
        try:
            async with self._changing:
                changes = await self._change_to(await asyncio.to_thread(self._load))
        except ConfigError as error:
            log.error("reload refused, and the old configuration stays: %s", error)
            raise
        finally:
            self._note_end()
        said = [f"{key.replace('_', ' ')}: {', '.join(v)}" for key, v in changes.items() if v]
        log.info("reloaded; %s", "; ".join(said) or "no stream changed")
        return changes

    def status(self) -> dict[str, Any]:
        rack = self.rack
        return {
            "v": PROTOCOL_VERSION,
            "version": __version__,
            "profile": rack.config.profile,
            "events": self._sockets.events_endpoint,
            "control": self._sockets.control_endpoint,
            "state": str(rack.folder),
            "started_utc": self._started_utc,
            "workers": [worker.pid for worker in rack.pool.workers if worker.pid],
            "worker_restarts": rack.pool.restarts,
            "streams": [stream.status() for stream in self.streams.values()],
        }

    async def _change_to(self, loaded: Config) -> dict[str, list[str]]:
        rack, wanted = self.rack, loaded.named_streams()
        if self.stopping or self.finished.is_set():
            raise ConfigError("the daemon is stopping")
        removed = [name for name in self.streams if name not in wanted]
        added = [name for name in wanted if name not in self.streams]
        restarted = [
            name
            for name, stream in self.streams.items()
            if name in wanted and (wanted[name].spec != stream.settings.spec or stream.error)
        ]
        for name in added + restarted:
            spec, known = wanted[name].spec, self.streams.get(name)
            new = not known or known.settings.spec != spec
            if new and spec.kind == "path" and not Path(spec.location).exists():
                raise ConfigError(f"{spec.label}: no such file; check the source of {name}")
        taken_up = {key: getattr(loaded, key) for key in RELOADABLE}
        needs_restart = [
            key
            for key, value in loaded
            if key not in RELOADABLE and value != getattr(self._first_loaded, key)
        ]
        try:
            self._sockets.allow(loaded.security)
        except BindError:
            del taken_up["security"]
            needs_restart.append("security")
        old_share = rack.config.stream_settings().repeat_memory_mb
        rack.config = rack.config.model_copy(update=taken_up)
        rack.scribe.journal.retention, rack.recorder.settings = loaded.journal, loaded.recording

        for name in removed + restarted:
            self.streams[name].stop()
        for name in removed + restarted:
            await self._running.pop(name)
            # Its card or port must be free for whoever takes it over.
            await asyncio.to_thread(self.streams.pop(name).feed.join, time.monotonic() + 0.5)
            rack.scribe.published.pop(name, None)
        for name, stream in self.streams.items():
            stream.settings = wanted[name]
        settings = rack.config.stream_settings()
        if settings.repeat_memory_mb != old_share:
            if settings.horizon_shortfall:
                log.warning("%s", settings.horizon_shortfall)
            for stream in self.streams.values():  # one by one, so that audio goes on in between
                await stream.engine.limit_history(settings.repeat_memory_mb)
        self.start(await self.open({name: wanted[name] for name in added + restarted}))
        await asyncio.to_thread(prune_unused, rack.folder, wanted)
        return {
            "added": added,
            "removed": removed,
            "restarted": restarted,
            "needs_restart": needs_restart,
        }

    def _note_end(self) -> None:
        if not self._changing.locked() and all(each.ended for each in self.streams.values()):
            self.finished.set()
