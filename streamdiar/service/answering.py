"""How a worker gets through a list of jobs."""

import time
import traceback
from collections.abc import Generator, Iterator
from itertools import groupby
from typing import Any, NamedTuple

from streamdiar.engine.stages import Work, interleave
from streamdiar.service.jobs import Job, Workshop

_MOST_IN_COMPANY = 40  # more would gain little, and keep the first one's answer waiting


class Crash(NamedTuple):
    """The reply of a job that raised an exception."""

    cause: str


class Answer(NamedTuple):
    reply: Any
    cpu_seconds: float


def answers(jobs: list[Job[Any]], shop: Workshop) -> Iterator[list[Answer]]:
    """In the order of the jobs, and as soon as each company of them is done."""
    for in_company, neighbours in groupby(jobs, lambda job: job.in_company):
        run, size = list(neighbours), _MOST_IN_COMPANY if in_company else 1
        for first in range(0, len(run), size):
            yield interleave([_timed(_reply(job, shop)) for job in run[first : first + size]])


def _reply(job: Job[Any], shop: Workshop) -> Work[Any]:
    try:
        reply = job.run(shop)
        return (yield from reply) if isinstance(reply, Generator) else reply
    except Exception as error:
        traceback.print_exc()
        return Crash(f"its engine failed with {error!r}; please report the traceback")


def _timed(work: Work[Any]) -> Work[Answer]:
    spent = 0.0
    while True:
        began = time.thread_time()
        try:
            stage = next(work)
        except StopIteration as end:
            return Answer(end.value, spent + time.thread_time() - began)
        spent += time.thread_time() - began
        yield stage
