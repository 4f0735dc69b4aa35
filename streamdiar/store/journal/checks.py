"""Rows that would do their harm far from the journal, where nobody could blame the file."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from streamdiar.events import from_wire, unpack
from streamdiar.store.database import Nonsense
from streamdiar.store.journal.records import Correction, Standing


def standing(row: tuple[Any, ...]) -> Standing:
    if not all(map(isinstance, row, Standing.__annotations__.values())):
        raise Nonsense
    return Standing(*row)


def packed_events(bodies: list[bytes]) -> list[bytes]:
    """A subscriber would take a damaged one for another protocol, and stop."""
    with _decoding():
        for body in bodies:
            from_wire(unpack(body))
    return bodies


def details(packed: bytes) -> dict[str, Any]:
    with _decoding():
        return unpack(packed)


def followable(correction: Correction) -> Correction:
    from streamdiar.engine import decode_corrections  # slow to load, and only a daemon gets here

    with _decoding():
        decode_corrections(correction.details["engine"])
    return correction


@contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, ValueError):
        raise Nonsense from None
