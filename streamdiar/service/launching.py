"""Starting workers. Those that start together are one process until it has loaded the models."""

import os
import socket
import subprocess
import sys
import traceback
from pathlib import Path

from streamdiar.service import processes, worker


class Forked:
    """What the pool needs of Popen, for a copy of this process."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self._status: int | None = None

    def kill(self) -> None:
        if self._status is None:
            self._status = processes.end(self.pid)

    def wait(self) -> int:
        if self._status is None:
            self._status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        return self._status


Parent = Forked | subprocess.Popen[bytes]


class Launcher:
    def __init__(self, profile: str, models: Path | None, state: Path) -> None:
        self.waiting: list[tuple[socket.socket, Parent]] = []  # forked, and not yet given work
        self._arguments = [profile, str(models or ""), str(state)]

    def fork(self, count: int) -> None:
        """Spares them all imports. Call it before there is a thread, a lock or a socket."""
        if not processes.adopt_orphans():
            return  # only Linux has it, and elsewhere it is not safe to fork either
        ours, theirs = zip(*(socket.socketpair() for _ in range(count)), strict=True)
        if not (pid := os.fork()):
            try:
                os.setpgid(0, 0)
                os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
                for end in ours:
                    end.close()
                worker.main([*self._arguments, *(str(end.detach()) for end in theirs)])
                os._exit(0)
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(1)  # never back into the daemon's code
        parent = Forked(pid)
        self.waiting = [(end, parent) for end in ours]
        for end in theirs:
            end.close()

    def spawn(self, ends: list[socket.socket]) -> Parent:
        descriptors = [end.fileno() for end in ends]
        command = [sys.executable, "-P", "-m", worker.__name__, *self._arguments]
        return subprocess.Popen(
            [*command, *map(str, descriptors)],
            stdin=subprocess.DEVNULL,
            pass_fds=descriptors,
            process_group=0,  # out of reach of the terminal's Ctrl-C
        )

    def close(self) -> None:
        for end, parent in self.waiting:
            end.close()
            parent.kill()
