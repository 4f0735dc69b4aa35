"""Work that pauses between its stages, so that many engines can take each stage in a row.

One engine's pass evicts the code and weights of its first stage from the processor's caches before
it reaches its last. Taking turns gives the same results for about a quarter less.
"""

from collections import defaultdict
from collections.abc import Generator, Sequence
from enum import IntEnum, auto
from typing import TypeVar

Result = TypeVar("Result")


class Stage(IntEnum):
    START = auto()
    FINGERPRINT = auto()
    CONTENT = auto()
    VOICES = auto()
    PIECES = auto()
    TURNS = auto()


Work = Generator[Stage, None, Result]  # it yields the stage that it is about to begin


def interleave(works: Sequence[Work[Result]]) -> list[Result]:
    """Finish them all. The earliest stage goes first, so that the most gather at each."""
    results: dict[int, Result] = {}
    waiting = defaultdict(list, {Stage.START: [*range(len(works))]})
    while waiting:
        for index in waiting.pop(min(waiting)):
            try:
                stage = next(works[index])
            except StopIteration as end:
                results[index] = end.value
            else:
                waiting[stage].append(index)
    return [results[index] for index in range(len(works))]


def complete(work: Work[Result]) -> Result:
    try:
        while True:
            next(work)
    except StopIteration as end:
        result: Result = end.value
        return result
