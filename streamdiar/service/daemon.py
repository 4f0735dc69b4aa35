"""The process that owns the sources, the journal and the sockets, from its start to its stop."""

import asyncio
import logging
import signal
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress

from streamdiar.acoustics.models import resolve_profile
from streamdiar.endpoints import socket_file
from streamdiar.events import AlarmRaised
from streamdiar.service.commands import CommandError
from streamdiar.service.commands.people import enrol_again
from streamdiar.service.config import Config, ConfigError
from streamdiar.service.launching import Launcher
from streamdiar.service.lineup import Lineup
from streamdiar.service.live_station import LiveStation
from streamdiar.service.notify import Notifier
from streamdiar.service.pool import Pool, cannot_start, count_workers
from streamdiar.service.processes import allow_many_files
from streamdiar.service.rack import Rack
from streamdiar.service.scribe import Scribe
from streamdiar.service.sockets import Sockets
from streamdiar.store.database import StoreError
from streamdiar.store.formats import refuse_newer
from streamdiar.store.journal import Journal
from streamdiar.store.lock import FolderLock
from streamdiar.store.recordings import Recorder
from streamdiar.store.temporary import temporary_state

log = logging.getLogger(__name__)

# PUB drops what it sends before a subscriber is connected. One that is already waiting retries
# every 100 to 200 ms, so nothing is published until it has had a few tries.
_JOINING_SECONDS = 0.7
_COMMIT_PATIENCE_SECONDS = 0.6  # then the heartbeat goes out with the position before
_STOPPING_SECONDS = 60.0
_CROWDED_SHARE = 0.8  # of a core; Python's threads take turns, so that is nearly all they can get


class DaemonError(Exception):
    """The daemon cannot go on. The message is one line for the user."""


def run_daemon(load: Callable[[], Config]) -> bool:
    """Run until every stream has ended, or SIGINT or SIGTERM comes. Use the main thread.

    `load` is called now and for each reload. Returns whether no stream failed.
    """
    config = load()
    allow_many_files()
    with ExitStack() as cleanup:
        try:
            return asyncio.run(_Daemon(config, load, cleanup).run())
        except* Exception as errors:
            raise errors.exceptions[0] from None
        finally:
            for each in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
                signal.signal(each, signal.SIG_IGN)  # all that is left is to close the files


class _Daemon:
    def __init__(self, loaded: Config, load: Callable[[], Config], cleanup: ExitStack) -> None:
        self._loaded, self._load, self._cleanup = loaded, load, cleanup
        self._notifier = Notifier()
        profile = resolve_profile(loaded.profile, loaded.models)
        self._config = loaded.model_copy(update={"profile": profile})
        self._folder = (loaded.state or cleanup.enter_context(temporary_state())).absolute()
        refuse_newer(self._folder)
        self._launcher = cleanup.enter_context(
            closing(Launcher(profile, loaded.models, self._folder))
        )
        try:
            self._launcher.fork(count_workers(loaded))
        except OSError as error:
            raise DaemonError(cannot_start(error)) from None
        lock = cleanup.enter_context(FolderLock(self._folder))
        self._journal = cleanup.enter_context(closing(Journal(self._folder, loaded.journal)))
        self._sockets = Sockets(loaded.events, loaded.control, loaded.security)
        cleanup.callback(self._sockets.close)
        self._joined = time.monotonic() + _JOINING_SECONDS
        lock.announce(_absolute(self._sockets.control_endpoint))
        self._commits = 0
        self._spent = time.monotonic(), time.process_time()
        self._chores: list[asyncio.Task[None]] = []

    async def run(self) -> bool:
        config, cleanup = self._config, self._cleanup
        pool = Pool(self._launcher)
        recorder = cleanup.enter_context(closing(Recorder(self._folder, config.recording)))
        scribe = Scribe(self._journal, self._sockets.publish)
        self._rack = Rack(config, self._folder, not config.state, scribe, pool, recorder)
        with closing(pool):
            try:
                async with asyncio.timeout(None) as self._deadline, asyncio.TaskGroup() as tasks:
                    self._tasks = tasks
                    self._lineup = Lineup(
                        self._rack, self._sockets, tasks, self._loaded, self._load
                    )
                    cleanup.callback(self._stop_feeds)
                    succeeded = await self._serve()
                    for chore in self._chores:
                        chore.cancel()
            except TimeoutError:
                raise DaemonError(
                    f"did not stop within {_STOPPING_SECONDS:g} s; check the state folder's disk. "
                    "The next start closes what was left open"
                ) from None
        return succeeded

    async def _serve(self) -> bool:
        rack, lineup = self._rack, self._lineup
        self._catch_signals()
        streams = await lineup.open(rack.config.named_streams())
        if all(stream.error for stream in streams):
            for stream in streams:
                log.error("%s", stream.error)
            return False
        station = LiveStation(lineup)
        self._serve_metrics(station)
        lineup.start(streams)
        await lineup.close_strays()
        self._chores += map(self._tasks.create_task, [self._publish(), self._tick()])
        for stream in streams:
            await stream.tried.wait()
        if rack.pool.problem:
            raise DaemonError(rack.pool.problem)
        await asyncio.sleep(self._joined - time.monotonic())
        self._sockets.serve(station)
        self._announce()
        self._notifier.ready()
        self._ready.set()
        # Voiceprints of another model are made again; files wait, so that they miss no name.
        enrolling = threading.Thread(target=_enrol_again, args=(station,), daemon=True)
        enrolling.start()
        while enrolling.is_alive() and not (lineup.stopping or any(s.feed.live for s in streams)):
            await asyncio.sleep(0.01)
        rack.files_may_play.set()
        rack.started.set()
        await lineup.finished.wait()
        self._notifier.stopping()
        await rack.scribe.settled.wait()
        return not any(stream.error for stream in lineup.streams.values())

    def _catch_signals(self) -> None:
        async def reload() -> None:
            await self._ready.wait()
            with suppress(ConfigError):  # it has been logged
                await self._lineup.reload()

        def begin_reload() -> None:
            if not self._lineup.finished.is_set():
                self._chores = [each for each in self._chores if not each.done()]
                self._chores.append(self._tasks.create_task(reload()))

        def stop() -> None:
            if not self._lineup.stopping and not self._lineup.finished.is_set():
                self._notifier.stopping()
                self._deadline.reschedule(loop.time() + _STOPPING_SECONDS)
                self._lineup.stop()

        self._ready, loop = asyncio.Event(), asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGHUP, begin_reload)
        loop.add_signal_handler(signal.SIGINT, stop)
        loop.add_signal_handler(signal.SIGTERM, stop)

    def _serve_metrics(self, station: LiveStation) -> None:
        if port := self._config.metrics_port:
            from streamdiar.service.metrics import MetricsError, serving_metrics

            try:
                self._cleanup.enter_context(serving_metrics(port, station.status))
            except MetricsError as error:
                raise DaemonError(str(error)) from None

    def _announce(self) -> None:
        log.info(
            "profile %s; events on %s; control on %s; state %s; streams: %s",
            self._config.profile,
            self._sockets.events_endpoint,
            self._sockets.control_endpoint,
            "is temporary" if self._rack.temporary else f"in {self._folder}",
            ", ".join(self._lineup.streams),
        )
        if shortfall := self._config.stream_settings().horizon_shortfall:
            log.warning("%s", shortfall)

    async def _publish(self) -> None:
        await asyncio.sleep(self._joined - time.monotonic())
        self._check_storage()
        scribe = self._rack.scribe
        scribe.on_commit, scribe.follow = self._check_storage, self._follow_alarm
        await scribe.run()

    async def _tick(self) -> None:
        """Once a second: watch the workers and the load, store the positions, and say so."""
        rack, due = self._rack, time.monotonic()
        while True:
            now = time.monotonic()
            due = max(due, now - 0.5) + 1
            rack.pool.check(rack.config.stuck_seconds)
            if rack.started.is_set():
                await self._beat(now)
            elif self._ready.is_set():  # people are being enrolled again, which may take long
                self._notifier.beat(self._lineup.status())
            await asyncio.sleep(due - time.monotonic())

    async def _beat(self, now: float) -> None:
        rack, lineup = self._rack, self._lineup
        streams = [stream for stream in lineup.streams.values() if not stream.ended]
        (then, before), spent = self._spent, time.process_time()
        self._spent = now, spent
        for stream in streams:
            stream.feed.crowded = spent - before > _CROWDED_SHARE * (now - then)
            stream.observe(now)
        if not lineup.stopping and any(s.overload.raised and s.engine.running for s in streams):
            rack.files_may_play.clear()
        else:
            rack.files_may_play.set()
        stored = await rack.scribe.flush(_COMMIT_PATIENCE_SECONDS)
        for stream in streams:
            if not stream.ended and (told := rack.scribe.published.get(stream.name)):
                unpublished = 0.0 if stored else stream.chronicle.at - told.at
                rack.scribe.beat(stream.name, stream.lag + unpublished)
        if rack.scribe.commits > self._commits:
            self._commits = rack.scribe.commits
            self._notifier.beat(lineup.status())

    def _check_storage(self) -> None:
        journal_lost, now = self._rack.storage.check(), time.monotonic()
        for stream in self._lineup.streams.values():
            stream.journal_lost |= journal_lost
            if not stream.ended:
                stream.check_storage(now)

    def _follow_alarm(self, name: str, alarm: AlarmRaised) -> AlarmRaised:
        stream = self._lineup.streams.get(name)
        return stream.chronicle.accept(alarm) if stream else alarm

    def _stop_feeds(self) -> None:
        feeds = [stream.feed for stream in self._lineup.streams.values()]
        for feed in feeds:
            feed.stop()
        deadline = time.monotonic() + 0.5
        for feed in feeds:
            feed.join(deadline)


def _enrol_again(station: LiveStation) -> None:
    try:
        enrol_again(station)
    except (CommandError, StoreError) as error:
        log.error("people could not be enrolled for this model: %s", error)


def _absolute(endpoint: str) -> str:
    """As a command that runs in another folder must write it."""
    path = socket_file(endpoint)
    return f"ipc://{path.absolute()}" if path else endpoint
