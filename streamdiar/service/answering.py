"""How a worker gets through a list of jobs."""

import time
import traceback
from collections.abc import Callable, Generator
from itertools import groupby
from typing import Any, NamedTuple

from streamdiar.engine.stages import Work, interleave
from streamdiar.service.jobs import Job, Workshop

_MOST_IN_COMPANY = 40  # more would gain little, and keep the first one's answer waiting
_QUIET_SECONDS = 0.5  # well within the least `stuck_seconds`


class Crash(NamedTuple):
    """The reply of a job that raised an exception."""

    cause: str


class Answer(NamedTuple):
    reply: Any
    cpu_seconds: float


class Answerer:
    """Sends lists of answers, in the order of the jobs. An empty one says that work goes on."""

    def __init__(self, shop: Workshop, send: Callable[[list[Answer]], None]) -> None:
        self._shop, self._send = shop, send
        self._quiet_since = 0.0

    def answer(self, jobs: list[Job[Any]]) -> None:
        for in_company, neighbours in groupby(jobs, lambda job: job.in_company):
            run, size = list(neighbours), _MOST_IN_COMPANY if in_company else 1
            for first in range(0, len(run), size):
                self._quiet_since = time.monotonic()
                self._send(interleave([*map(self._watched, run[first : first + size])]))

    def _watched(self, job: Job[Any]) -> Work[Answer]:
        work, spent = _reply(job, self._shop), 0.0
        while True:
            began = time.thread_time()
            try:
                stage = next(work)
            except StopIteration as end:
                return Answer(end.value, spent + time.thread_time() - began)
            spent += time.thread_time() - began
            if time.monotonic() > self._quiet_since + _QUIET_SECONDS:
                self._quiet_since = time.monotonic()
                self._send([])
            yield stage


def _reply(job: Job[Any], shop: Workshop) -> Work[Any]:
    try:
        reply = job.run(shop)
        return (yield from reply) if isinstance(reply, Generator) else reply
    except Exception as error:
        traceback.print_exc()
        return Crash(f"its engine failed with {error!r}; please report the traceback")
