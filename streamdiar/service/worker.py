"""A worker process: a few engines that share one copy of the models.

    python -m streamdiar.service.worker PROFILE MODELS STATE DESCRIPTOR...

Each descriptor is a socket to the daemon, and gets a worker. They are forked once the models are
loaded, which saves time and memory. A worker is sent lists of jobs, and answers them in order.
The first ones are forked from the daemon instead, which has already imported what they need.
"""

import gc
import os
import signal
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path
from pickle import UnpicklingError

from streamdiar.service import channel
from streamdiar.service.processes import die_with_parent


def main(arguments: list[str]) -> None:
    with suppress(EOFError, UnpicklingError, ConnectionError):
        _serve(*arguments)


def _serve(profile: str, models: str, state: str, *descriptors: str) -> None:
    # The daemon needs its workers to close the open turns, whoever else is told to stop.
    for ignored in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ignored, signal.SIG_IGN)
    die_with_parent()  # a stuck worker would never see its socket close
    from streamdiar.service.answering import Answerer
    from streamdiar.service.jobs import Workshop

    shop = Workshop(profile, Path(models) if models else None, Path(state))
    gc.freeze()  # collections then neither read nor copy what the workers share
    connection = socket.socket(fileno=_fork_for_each([*map(int, descriptors)]))
    incoming = connection.makefile("rb")
    answerer = Answerer(shop, lambda answers: connection.sendall(channel.pack(answers)))
    if shop.problem:
        answerer.answer(channel.read(incoming)[:1])  # the greeting, which tells of it
    while not shop.problem:
        answerer.answer(channel.read(incoming))


def _fork_for_each(descriptors: list[int]) -> int:
    """Returns in each worker, with its own descriptor, once it is the daemon's child."""
    if len(descriptors) == 1:
        return descriptors[0]
    launcher = os.getpid()
    while descriptors:
        own = descriptors.pop()
        if os.fork() == 0:
            for other in descriptors:
                os.close(other)
            while os.getppid() == launcher:
                time.sleep(0.005)
            die_with_parent()
            return own
        os.close(own)
    os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1:])
