"""A real daemon that is fed audio on demand, the dashboard in front of it, and a browser."""

import json
import shutil
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from functools import cache

import httpx
from playwright.sync_api import sync_playwright
from processes import DEMO, PATIENCE_SECONDS, background, command, free_port, wait_for

from streamdiar.client import ClientError, Control
from streamdiar.store.pcm import BYTES_PER_SECOND, read_pcm

CHROMIUM = shutil.which("chromium")
QUIET_BROWSER = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
CONFIG = """
profile = "builtin"
speed = inf
[recording]
enabled = true
[[streams]]
name = "news"
source = "-"
"""


@cache
def bulletin():
    """With a moment of quiet after it, which closes the last turn."""
    return read_pcm(DEMO, most_seconds=60) + silence(4)


def silence(seconds):
    return bytes(seconds * BYTES_PER_SECOND)


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET_BROWSER)


class Desk(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.events = f"ipc://{folder}/events"
        self.endpoints = ["--events", self.events, "--control", f"ipc://{folder}/control"]
        self.ask = Control(self.endpoints[-1], PATIENCE_SECONDS).request
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = self.enter_context(
            httpx.Client(base_url=self.url, timeout=PATIENCE_SECONDS, trust_env=False)
        )
        (folder / "desk.toml").write_text(CONFIG)

    def start_daemon(self):
        state = ["--config", self.folder / "desk.toml", "--state", self.folder / "state"]
        arguments = command("run", *state, *self.endpoints)
        self.daemon = self.enter_context(background(arguments, stdin=subprocess.PIPE, bufsize=0))
        wait_for(lambda: self.status().get("state") == "running")

    def start_dashboard(self, *options):
        arguments = command("dashboard", "--port", self.port, *(options or self.endpoints))
        self.dashboard = self.enter_context(
            background(arguments, stderr=subprocess.PIPE, text=True)
        )
        assert "the dashboard is at" in (line := self.dashboard.stderr.readline()), line

    def stop_dashboard(self):
        self.dashboard.terminate()
        assert "Traceback" not in self.dashboard.communicate(timeout=PATIENCE_SECONDS)[1]
        assert self.dashboard.returncode == 0

    def status(self):
        with suppress(ClientError):
            return self.ask("status")["streams"][0]
        return {}

    def play(self, pcm):
        """Returns once all but its last moments have been analysed."""
        end = self.status()["at"] + len(pcm) / BYTES_PER_SECOND
        self.daemon.stdin.write(pcm)
        wait_for(lambda: self.status()["at"] > end - 2.5)

    def journal(self, kind="turn.revised"):
        """What the journal's view holds of one kind, in order of start."""
        events = self.ask("snapshot", seconds=3600)["streams"]["news"]["events"]
        return sorted((e for e in events if e["type"] == kind), key=lambda e: e.get("start", 0))


def messages(response):
    """Each server-sent message as (the last id so far, its data)."""
    cursor = None
    for line in response.iter_lines():
        field, _, value = line.partition(": ")
        if field == "id":
            cursor = value
        elif field == "data":
            yield cursor, json.loads(value)
