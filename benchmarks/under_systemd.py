"""Follows docs/install.md in a Debian 12 container, and tries the service under its systemd.

    sudo python benchmarks/under_systemd.py

It needs debootstrap and systemd-container. The first run downloads Debian and the wheels into
--work; after that it takes about four minutes. The container has no network but its own loopback.
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
from common import ROOT, parser
from rack import Verdicts, transmitter

# isort: split
from processes import DEMO, wait_for
from recordings import read, save

PAGE = (ROOT / "docs" / "install.md").read_text()
INSTALL, START, ADD_OPERATOR, UPGRADE = re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)
CONFIG, PORT = "/etc/streamdiar/streamdiar.toml", 8000
ENVIRONMENT = {
    "PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "PIP_NO_INDEX": "1",
    "PIP_FIND_LINKS": "/wheels",
}


def run(*command: object) -> None:
    subprocess.run([str(word) for word in command], check=True, stdout=subprocess.DEVNULL)


def prepare(work: Path) -> Path:
    """A fresh system that holds a clone, and all that the page would download."""
    base, root = work / "debian", work / "container"
    work.mkdir(parents=True, exist_ok=True)
    if not base.exists():
        run("debootstrap", "--variant=minbase", "--include=systemd,dbus", "bookworm", base)
    run("chroot", base, *INSTALL.splitlines()[0].split(), "--download-only")
    pip = [sys.executable, "-m", "pip", "download", "-qq", "--find-links", base / "wheels"]
    run(*pip, "--dest", base / "wheels", "hatchling", ROOT)
    shutil.rmtree(root, ignore_errors=True)
    run("cp", "--archive", base, root)
    shutil.copytree(ROOT, root / "clone", ignore=shutil.ignore_patterns(".*", "build"))
    return root


class Container:
    def __init__(self, init: int) -> None:
        self.init = init

    def attempt(self, script: str, user: str = "root") -> subprocess.CompletedProcess:
        shell = ["runuser", "-u", user, "--", "sh", "-ec", f"cd /clone\n{script}"]
        return subprocess.run(
            ["nsenter", "--all", "--target", str(self.init), *shell],
            env=ENVIRONMENT,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def do(self, script: str, user: str = "root") -> str:
        result = self.attempt(script, user)
        if result.returncode:
            raise SystemExit(f"failed:\n{script}\n{result.stdout}\n{self.log()}")
        return result.stdout.strip()

    def unit(self, name: str) -> str:
        return self.do(f"systemctl show streamdiar --value --property {name}")

    def log(self, priority: str = "info") -> str:
        return self.attempt(f"journalctl -u streamdiar -o cat -p {priority}").stdout

    def streams(self) -> dict[str, dict]:
        status = json.loads(self.do("streamdiar status --json", "operator1"))
        return {each["name"]: each for each in status["streams"]}


@contextmanager
def booted(root: Path) -> Iterator[Container]:
    options = "--boot --register=no --keep-unit --private-network --link-journal=no --console=pipe"
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    with subprocess.Popen(["systemd-nspawn", "-D", root, *options.split()], **quiet) as nspawn:
        try:
            children = psutil.Process(nspawn.pid).children
            time.sleep(2)  # its first child only sets the container up
            (init,) = wait_for(lambda: [each for each in children() if each.name() == "systemd"])
            container = Container(init.pid)
            wait_for(lambda: not container.attempt("systemctl is-active basic.target").returncode)
            yield container
        finally:
            nspawn.terminate()


def start(box: Container, verdict: Verdicts) -> None:
    box.do(f"sed -i 's|https://radio.example/live.mp3|http://127.0.0.1:{PORT}/0|' {CONFIG}")
    print(box.do(START))
    box.do(f"useradd operator1\nuseradd stranger\n{ADD_OPERATOR}")
    wait_for(lambda: box.streams()["radio-1"]["speakers"])
    verdict(box.unit("SubState") == "running", f"started: {box.unit('StatusText')}")
    for command in ("check", "status", "people list", "clips list"):
        result = box.attempt(f"streamdiar {command}", "operator1")
        verdict(not result.returncode, f"an operator runs `{command}`: {result.stdout.strip()!r}")
    result = box.attempt("streamdiar status", "stranger")
    verdict(result.returncode, f"another user is refused: {result.stdout.strip()}")
    verdict(box.attempt("ls /var/lib/streamdiar", "operator1").returncode, "the state is private")
    fetch = "import urllib.request as r; print(r.urlopen('http://127.0.0.1:9370/metrics').read())"
    verdict("streamdiar_lag_seconds{" in box.do(f'python3 -c "{fetch}"'), "metrics are served")
    score = float(re.findall(r": (\d+\.\d) ", box.do("systemd-analyze security streamdiar"))[-1])
    verdict(score <= 2.5, f"systemd-analyze security: {score}")


def reload(box: Container, verdict: Verdicts) -> None:
    pid = box.unit("MainPID")
    table = f'[[streams]]\nname = "radio-2"\nsource = "http://127.0.0.1:{PORT}/1"'
    box.do(f"echo '{table}' >> {CONFIG}\nsystemctl reload streamdiar")
    wait_for(lambda: box.streams()["radio-2"]["at"])
    verdict(box.unit("MainPID") == pid, "a reload adds a stream to the running daemon")
    box.do(f"echo 'sorce = 1' >> {CONFIG}")
    refused = box.attempt("systemctl reload streamdiar").returncode
    box.do(f"sed -i /sorce/d {CONFIG}\njournalctl --sync")
    verdict(refused and "sorce" in box.log("warning"), "a bad reload fails, and the log says why")
    verdict(box.unit("MainPID") == pid and len(box.streams()) == 2, "the old configuration stays")


def watchdog(box: Container, verdict: Verdicts) -> None:
    pid, before = box.unit("MainPID"), box.streams()["radio-1"]
    workers = json.loads(box.do("streamdiar status --json"))["workers"]
    box.do(f"kill -STOP {' '.join(map(str, workers))}")
    time.sleep(75)
    lag = max(each["lag"] for each in box.streams().values())
    verdict(box.unit("MainPID") == pid and lag < 5, "stuck workers are replaced with no restart")
    box.do(f"kill -STOP {pid}")
    began = time.monotonic()
    wait_for(lambda: box.unit("MainPID") != pid and box.unit("SubState") == "running")
    seconds, after = time.monotonic() - began, box.streams()["radio-1"]
    verdict("Watchdog timeout" in box.log(), f"a frozen daemon runs again after {seconds:.0f} s")
    verdict(after["run"] == before["run"] and after["seq"] > before["seq"], "its run goes on")


def stop(box: Container, verdict: Verdicts) -> None:
    box.do(UPGRADE)
    verdict(box.streams()["radio-1"]["speakers"], "an upgrade keeps the speakers")
    began = time.monotonic()
    box.do("systemctl stop streamdiar")
    clean = (box.unit("Result"), box.unit("ExecMainStatus")) == ("success", "0")
    verdict(clean, f"a clean stop takes {time.monotonic() - began:.1f} s")
    verdict("Traceback" not in box.log(), "the log holds no traceback")


def main() -> None:
    arguments, verdict = parser(__doc__.splitlines()[0]).parse_args(), Verdicts()
    with booted(prepare(arguments.work)) as box, tempfile.TemporaryDirectory() as folder:
        box.do(INSTALL)
        recording = save(Path(folder, "demo.wav"), read(DEMO))
        with transmitter(recording, PORT, 2, inside=["nsenter", "--net", f"--target={box.init}"]):
            for trial in (start, reload, watchdog, stop):
                trial(box, verdict)
        print(box.log())
    verdict.exit()


if __name__ == "__main__":
    main()
