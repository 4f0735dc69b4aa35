"""How commands speak to the user, and how they end."""

import gc
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

import typer

FAILURE = 1
BAD_USAGE = 2


def printable(text: object) -> str:
    """One line that a terminal will only show: names come from files and from the network."""
    if (text := str(text)).isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def say(message: object) -> None:
    print(f"streamdiar: {printable(message)}", file=sys.stderr, flush=True)


def fail(message: object, status: int = FAILURE) -> NoReturn:
    say(message)
    raise typer.Exit(status)


def clock(seconds: float) -> str:
    minutes, tenths = divmod(round(seconds * 10), 600)
    hours, minutes = divmod(minutes, 60)
    return f"{f'{hours}:' if hours else ''}{minutes:02}:{tenths / 10:04.1f}"


@contextmanager
def importing() -> Iterator[None]:
    """Imports make many objects and next to no garbage, so collections may pass over them."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def interrupt_on_sigterm() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)


@contextmanager
def until_stopped() -> Iterator[None]:
    """For commands whose usual end is Ctrl-C or SIGTERM, and which then exit with status 0."""
    interrupt_on_sigterm()
    with suppress(KeyboardInterrupt):
        yield


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put off the first Ctrl-C or SIGTERM until the end of the block."""
    caught: list[int] = []

    def note(number: int, _: object) -> None:
        caught.append(number)
        if len(caught) > 1:
            raise KeyboardInterrupt

    previous = {each: signal.signal(each, note) for each in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for each, handler in previous.items():
            signal.signal(each, handler)
    if caught:
        raise KeyboardInterrupt
