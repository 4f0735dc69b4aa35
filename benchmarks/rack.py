"""What the daemon's benchmarks share: a daemon on a folder of its own, and verdicts."""

import json
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from common import ROOT, STREAMDIAR

sys.path.insert(0, str(ROOT / "tests"))

from processes import PATIENCE_SECONDS, background

from streamdiar.client import ClientError, Control


class Verdicts:
    """Prints each as it comes."""

    def __init__(self) -> None:
        self._failed = False

    def __call__(self, holds: object, claim: str) -> None:
        self._failed |= not holds
        print("pass" if holds else "FAIL", claim, flush=True)

    def exit(self) -> None:
        sys.exit(int(self._failed))


class Rack:
    """The configuration, state, sockets and log of one daemon, however often it is started."""

    def __init__(self, folder: Path, sources: dict[str, str], settings: str) -> None:
        self.state, self.log = folder / "state", folder / "daemon.log"
        self.events, self.control = f"ipc://{folder}/events", f"ipc://{folder}/control"
        self.config = folder / "streamdiar.toml"
        lines = [f'state = "state"\nevents = "{self.events}"\ncontrol = "{self.control}"', settings]
        for name, source in sources.items():
            lines.append(f'[[streams]]\nname = "{name}"\nsource = {json.dumps(source)}')
        self.config.write_text("\n".join(lines))

    def start(self, *arguments: str, **options) -> subprocess.Popen:
        with self.log.open("a") as log:
            command = [*STREAMDIAR, "run", "--config", self.config, *arguments]
            self.daemon = subprocess.Popen(command, stderr=log, **options)
        return self.daemon

    @contextmanager
    def running(self, *arguments: str, **options) -> Iterator[None]:
        self.start(*arguments, **options)
        try:
            yield
        finally:
            self.daemon.terminate()
            self.daemon.wait()

    def status(self) -> dict:
        """Waits for a daemon that is starting."""
        while self.daemon.poll() is None:
            with suppress(ClientError):
                return Control(self.control).status()
            time.sleep(0.05)
        raise SystemExit(f"the daemon has ended:\n{self.log.read_text()[-2000:]}")

    def cpu_seconds(self) -> float:
        """Of the daemon and all that it started, ended or not."""
        return sum(self._of_each(lambda process: sum(process.cpu_times()[:4])))

    def megabytes(self) -> list[float]:
        """Of each process, the daemon first. Pages that they share are divided among them."""
        return self._of_each(lambda process: process.memory_full_info().pss / 1e6)

    def _of_each(self, measure) -> list[float]:
        daemon, values = psutil.Process(self.daemon.pid), []
        for process in [daemon, *daemon.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                values.append(measure(process))
        return values


@contextmanager
def readiness(folder: Path) -> Iterator[tuple[dict[str, str], Callable[[], None]]]:
    """What to add to a daemon's environment, and a wait until it says that it is ready."""

    def wait() -> None:
        while b"READY=1" not in listener.recv(4096):
            pass

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(address := f"{folder}/notify")
        listener.settimeout(PATIENCE_SECONDS)
        yield {"NOTIFY_SOCKET": address}, wait
    Path(address).unlink()


@contextmanager
def transmitter(*arguments: object, inside: Sequence[str] = ()) -> Iterator[subprocess.Popen]:
    command = [*inside, sys.executable, ROOT / "benchmarks/transmitter.py", *map(str, arguments)]
    with background(command, stdout=subprocess.PIPE) as server:
        if not server.stdout.readline():
            raise SystemExit("the transmitter did not start")
        yield server
