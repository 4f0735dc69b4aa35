"""The daemon's side of its worker processes."""

import asyncio
import logging
import os
import socket
import sys
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from streamdiar.service import channel, processes
from streamdiar.service.answering import Answer, Crash
from streamdiar.service.config import Config
from streamdiar.service.jobs import Discard, Greet, Job
from streamdiar.service.launching import Launcher, Parent

log = logging.getLogger(__name__)

Reply = TypeVar("Reply")

_MOST_ISOLATED = 4
_SLOW_JOB_FACTOR = 3  # of `stuck_seconds`, for loading models, saving and the like
_READ_BYTES = 1 << 22


class EngineLost(Exception):
    """A job failed, and its stream's engine is gone."""

    def __init__(self, cause: str, *, blamed: bool, fatal: bool) -> None:
        super().__init__(cause)
        self.blamed = blamed  # this job was the only one being run
        self.fatal = fatal  # to the worker


@dataclass
class _Call:
    job: Job[Any]
    future: asyncio.Future[Any]
    absorb: Callable[[Answer], None] | None

    def fail(self, loss: EngineLost) -> None:
        if not self.future.cancelled():
            self.future.set_exception(loss)


class Worker:
    """A process that runs jobs in the order that they were given."""

    def __init__(
        self, connection: socket.socket, isolated: bool, died: Callable[["Worker"], None]
    ) -> None:
        self.isolated = isolated
        self.streams: dict[str, Callable[[], None]] = {}  # each is called if the process dies
        self.alive = True
        self._died = died
        self._calls: deque[_Call] = deque()
        self._unsent: list[Job[Any]] = []
        self._sendable = asyncio.Event()
        self._waited = 0  # checks since it was last heard from
        self.pid: int | None = None
        self.parent: Parent | None = None  # until the worker gives its own id
        self._task = asyncio.create_task(self._converse(connection))

    def call(
        self, job: Job[Reply], absorb: Callable[[Answer], None] | None = None
    ) -> asyncio.Future[Reply]:
        """`absorb` sees the answer before any later one. The future may raise EngineLost."""
        future: asyncio.Future[Reply] = asyncio.Future()
        if self.alive:
            self._calls.append(_Call(job, future, absorb))
            self._unsent.append(job)
            self._sendable.set()
        else:
            future.set_exception(EngineLost("its worker has gone", blamed=False, fatal=True))
        return future

    def send(self, job: Job[Any], absorb: Callable[[Answer], None] | None = None) -> None:
        """A call that nobody waits for."""
        self.call(job, absorb).add_done_callback(asyncio.Future.exception)

    def give_way(self) -> None:
        """From now on it has a lower priority."""
        if self.pid:
            processes.give_way(self.pid)

    def check(self, stuck_seconds: float) -> None:
        """Call once a second. Checks are counted, so that a pause of our own accuses nobody."""
        self._waited = self._waited + 1 if self._calls else 0
        slow = self._calls and self._calls[0].job.slow
        if self._waited > stuck_seconds * (_SLOW_JOB_FACTOR if slow else 1):
            self._lose(f"did not answer for {self._waited - 1} s")

    def close(self) -> int | None:
        """Kill it, as it holds nothing that is not stored. Returns its exit status, if known."""
        self.alive = False
        self._task.cancel()
        if self.pid:
            return processes.end(self.pid)
        if self.parent:
            self.parent.kill()
            return self.parent.wait()
        return None

    async def _converse(self, connection: socket.socket) -> None:
        reader, writer = await asyncio.open_unix_connection(sock=connection, limit=_READ_BYTES)
        sending = asyncio.create_task(self._send(writer))
        try:
            while True:
                for answer in await channel.receive(reader):
                    self._answer(answer)
                self._waited = 0
        except (EOFError, OSError):
            self._lose(None)
        finally:
            sending.cancel()
            writer.transport.abort()
            with suppress(OSError):
                await writer.wait_closed()

    async def _send(self, writer: asyncio.StreamWriter) -> None:
        """The jobs of one turn of the loop travel together, and what they share is sent once."""
        while await self._sendable.wait() and not writer.is_closing():
            self._sendable.clear()
            writer.write(channel.pack(self._unsent))
            self._unsent = []

    def _answer(self, answer: Answer) -> None:
        call, reply = self._calls.popleft(), answer.reply
        if isinstance(reply, Crash):
            call.fail(EngineLost(reply.cause, blamed=True, fatal=False))
            return
        if call.absorb:
            call.absorb(answer)
        if not call.future.cancelled():
            call.future.set_result(reply)

    def _lose(self, cause: str | None) -> None:
        status = self.close()
        cause = f"worker {self.pid or 'that was starting'} {cause or f'ended with status {status}'}"
        log.error("%s; it ran %s", cause, ", ".join(self.streams))
        self._died(self)
        for index, call in enumerate(self._calls):
            call.fail(EngineLost(cause, blamed=index == 0 and not call.job.in_company, fatal=True))
        self._calls.clear()
        for wake in self.streams.values():
            wake()


class Pool:
    """Starts workers as streams need them, and ends those that have none left."""

    def __init__(self, launcher: Launcher) -> None:
        self.size = 1
        self._many_streams = False
        self.workers: list[Worker] = []
        self.restarts = 0
        self.problem: str | None = None  # why the newest worker cannot work
        self._launcher = launcher
        self._unlaunched: list[tuple[Worker, socket.socket]] = []

    def expect_many_streams(self, many: bool) -> None:
        """Workers then give way to the daemon. A process cannot take its priority back."""
        self._many_streams = many
        for worker in self.workers if many else []:
            worker.give_way()

    def join(self, stream: str, wake: Callable[[], None], isolated: bool) -> Worker:
        """A place for a stream. `isolated` keeps one that kills workers away from the others."""
        fitting = [worker for worker in self.workers if worker.isolated == isolated]
        if len(fitting) < (_MOST_ISOLATED if isolated else self.size):
            fitting.append(self._add_worker(isolated))
        worker = min(fitting, key=lambda each: len(each.streams))
        worker.streams[stream] = wake
        return worker

    def leave(self, stream: str, worker: Worker) -> None:
        del worker.streams[stream]
        worker.send(Discard(stream))

    def check(self, stuck_seconds: float) -> None:
        """Call once a second."""
        for worker in list(self.workers):
            if worker.streams or not worker.pid:
                worker.check(stuck_seconds)
            else:
                self.workers.remove(worker)
                worker.close()

    def close(self) -> None:
        for worker in self.workers:
            worker.close()

    def _add_worker(self, isolated: bool) -> Worker:
        def greeted(greeting: Answer) -> None:
            worker.pid, self.problem = greeting.reply
            if worker.parent and worker.parent.pid != worker.pid:
                worker.parent.wait()  # it has forked its workers, and ended
            if self._many_streams:
                worker.give_way()
            if self.problem and self.restarts:
                log.error("%s", self.problem)

        if self._launcher.waiting:
            connection, parent = self._launcher.waiting.pop()
            worker = Worker(connection, isolated, self._replace)
            worker.parent = parent
        else:
            try:
                connection, far_end = socket.socketpair()
            except OSError as error:
                self.problem = cannot_start(error)
                raise EngineLost(self.problem, blamed=False, fatal=False) from None
            worker = Worker(connection, isolated, self._replace)
            self._unlaunched.append((worker, far_end))
            asyncio.get_running_loop().call_soon(self._launch)
        worker.send(Greet(), greeted)
        self.workers.append(worker)
        return worker

    def _launch(self) -> None:
        """The workers that one turn of the loop asked for start together."""
        count = len(self._unlaunched) if processes.adopt_orphans() else 1
        litter, self._unlaunched = self._unlaunched[:count], self._unlaunched[count:]
        if not litter:
            return
        try:
            parent = self._launcher.spawn([far_end for _, far_end in litter])
        except OSError as error:
            parent, self.problem = None, cannot_start(error)
            log.error("%s", self.problem)
        for worker, far_end in litter:
            worker.parent = parent
            far_end.close()

    def _replace(self, worker: Worker) -> None:
        self.workers.remove(worker)
        self.restarts += 1


def cannot_start(error: OSError) -> str:
    return f"no worker can be started: {error.strerror}; raise the limit"


def count_workers(config: Config) -> int:
    """One a core. More would only evict each other from its caches."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(len(config.streams), config.workers or cores)
