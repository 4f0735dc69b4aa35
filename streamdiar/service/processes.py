"""What the daemon asks of the system for its processes. Only Linux has prctl(2)."""

import ctypes
import os
import resource
import signal
import sys
import time
from contextlib import suppress

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_NICER = 10
_MOST_FILES = 65_536
_DYING_SECONDS = 0.5  # one that is stuck in the kernel is not waited for


def allow_many_files() -> None:
    """The usual limit of 1,024 is for programs that use select(2), and too low for a full rack."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, _MOST_FILES), most))


def adopt_orphans() -> bool:
    """Make the children of our children ours, once their parent has ended."""
    return _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def die_with_parent() -> None:
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def give_way(child: int) -> None:
    """Many busy workers would otherwise leave too little for capture and heartbeats."""
    with suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, child, os.getpriority(os.PRIO_PROCESS, 0) + _NICER)
    _never_interrupt(child)


def join_readers() -> None:
    """Put this thread on one core with the others that call this, none interrupting another.

    They take turns at Python's lock anyway. On several cores they would hand it over at every call
    into FFmpeg, which for 200 streams is 30,000 context switches a second.
    """
    if sys.platform == "linux":
        cores = sorted(os.sched_getaffinity(0))
        with suppress(OSError):
            os.sched_setaffinity(0, {cores[os.getpid() % len(cores)]})
    _never_interrupt(0)


def end(child: int) -> int | None:
    """Kill a child, and return its exit status."""
    deadline = time.monotonic() + _DYING_SECONDS
    with suppress(ProcessLookupError, ChildProcessError):
        os.kill(child, signal.SIGKILL)
        while time.monotonic() < deadline:
            reaped, status = os.waitpid(child, os.WNOHANG)
            if reaped:
                return os.waitstatus_to_exitcode(status)
            time.sleep(0.002)
    return None


def _never_interrupt(task: int) -> None:
    if sys.platform == "linux":
        with suppress(OSError):
            os.sched_setscheduler(task, os.SCHED_BATCH, os.sched_param(0))


def _prctl(option: int, value: int) -> bool:
    return sys.platform == "linux" and not ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value))
