"""Each page's commands, typed into a shell in the page's order, beside the files that it names.

A default port may be in use on this machine, so an option that names a free one is added.
"""

import json
import os
import re
import shlex
import shutil
import signal
import ssl
import sys
import time
import tomllib
from itertools import count, cycle
from pathlib import Path

import httpx
import numpy as np
import pytest
from dashboard_desk import Desk
from manual import PAGES, PAGES_NOT_RUN, Terminal, commands, examples
from manual_desk import (
    PRESENTER,
    REPORTER,
    TALK,
    corrections,
    default_daemon,
    events_endpoint,
    excerpt,
    papers,
    people,
    privacy,
    recording,
    recordings,
    repeats,
    reports,
    speakers,
    state,
)
from processes import PATIENCE_SECONDS, free_port, read_log, talk_seconds, wait_for
from recordings import RATE, read, resampled
from servers import make_certificate, pulseaudio, sender, trickle
from test_fleet import fleet  # noqa: F401
from test_hub import PIN, WEIGHTS, local_hub  # noqa: F401

from streamdiar import Control
from streamdiar.client import load_cursors
from streamdiar.endpoints import default_control, runtime_folder
from streamdiar.service.security import Security
from streamdiar.store.journal import read_journal
from streamdiar.store.pcm import to_pcm


def run_daemon(terminal, words):
    endpoints = ["--events", events_endpoint(), "--control", default_control()]
    return terminal.running(words, *endpoints, until="events on")


def listen_to_the_radio(terminal):
    mp3 = recording("radio.mp3", TALK).read_bytes()
    size = round(len(mp3) / (TALK[1] - TALK[0]) / 10)

    def serve(send, _):
        for start in cycle(range(0, len(mp3), size)):
            send(mp3[start : start + size])
            time.sleep(0.1)

    address = terminal.enter_context(sender(serve))
    terminal.stand_ins["https://radio.example"] = address.removesuffix("/radio")
    terminal.enter_context(run_daemon(terminal, "run https://radio.example/live.mp3"))
    with terminal.running("listen", events_endpoint(), until=r"live  \S+ (is speaking|spoke)"):
        pass


def fetch_models(terminal, folder):
    """The pinned files are on the real hub alone, so the pin is that of the test's hub."""
    program = f"import streamdiar.cli as cli, streamdiar.acoustics.hub as h; h.PINS = [h.{PIN}]"
    program = shlex.join([sys.executable, "-c", f"{program}; cli.main()"])
    variables = f"HF_ENDPOINT={terminal.fixture('local_hub').url} XDG_DATA_HOME=$PWD/data"
    terminal.stand_ins |= {"streamdiar models": f"{variables} {program} models", " /opt/": " opt/"}
    assert terminal.run("models fetch").endswith(": fetched\n")
    assert Path(folder, "streamdiar/models", PIN.name).read_bytes() == WEIGHTS


def readme(terminal):
    recording("interview.wav", REPORTER)
    recording("show.mp3", TALK)
    fetch_models(terminal, "data")
    listen_to_the_radio(terminal)
    assert terminal.run("people add") == "added p1\n"
    assert re.search(r"^(p1|\(unnamed\)) .* \d\d:\d\d\.\d", terminal.run("report"), re.MULTILINE)
    terminal.run("diarize")
    assert len(speakers(Path("results/show.rttm").read_text())) == 2


def running(terminal):
    recording("monday.mp3", PRESENTER)
    recording("tuesday.wav", REPORTER)
    listen_to_the_radio(terminal)
    assert "live: running at" in terminal.run("status")
    terminal.run("diarize")
    for day in ("monday", "tuesday"):
        assert len(speakers(Path(f"results/{day}.rttm").read_text())) == 1
        assert talk_seconds(read_log(Path(f"results/{day}.jsonl"))) > 5


def models(terminal):
    fetch_models(terminal, "data")
    fetch_models(terminal, "opt")


def sources(terminal):
    terminal.fixture("require")(shutil.which("pulseaudio"), "needs pulseaudio")
    Path(".asoundrc").write_text('pcm."USB Audio" { type pulse }')
    server = terminal.enter_context(pulseaudio(Path.cwd()))
    terminal.environment = server | {"PATH": terminal.environment["PATH"]}
    assert "'device:USB Audio' " in terminal.run("devices")
    with run_daemon(terminal, "run 'device:"):
        control = Control(default_control(), PATIENCE_SECONDS)
        wait_for(lambda: control.status()["streams"][0]["at"] > 0)

    np.repeat(resampled(excerpt(TALK), 48_000) * 32_767, 2).astype("<i2").tofile("card.raw")
    terminal.stand_ins["arecord -t raw -f S16_LE -r 48000 -c 2"] = "cat card.raw"
    terminal.run("run -", "--events", events_endpoint(), "--state state --speed inf")
    with read_journal(Path("state")) as journal:
        assert len({each.speaker for each in journal.turns_between("stdin", 0, 15)}) == 2


def security(terminal):
    (text,) = examples("security.md", "toml")
    for name in ("DAEMON", "WALL", "EDITOR"):
        terminal.stand_ins[name] = terminal.run(f"keys make {name.lower()}.key").strip()
        text = text.replace(name, terminal.stand_ins[name])
    events = terminal.stand_ins["capture-1:7372"] = f"127.0.0.1:{free_port()}"
    text = text.replace("0.0.0.0:7372", events).replace("0.0.0.0:7373", f"127.0.0.1:{free_port()}")
    with default_daemon(security=Security(**tomllib.loads(text)["security"])) as daemon:
        daemon.send(1)
        with beating(daemon), terminal.running("listen", until="ann spoke"):
            pass


def beating(daemon):
    return trickle(lambda _: daemon.beat(), count(), 0.2)


def shown(address, **options):
    """The streams that a dashboard has, once it has any."""
    with httpx.Client(base_url=address, trust_env=False, **options) as http:
        http.timeout = PATIENCE_SECONDS
        return wait_for(lambda: [s["name"] for s in http.get("/api/streams").json()["streams"]])


def serve_dashboard(terminal, words, *added):
    return terminal.running(words, "--port 0", *added, until=r"the dashboard is at \S+\n")


def address_in(log):
    return re.search(r"the dashboard is at (\S+)", log)[1].replace(
        "https://127.0.0.1", "https://localhost"
    )


def dashboard(terminal):
    certificate = make_certificate(Path.cwd(), terminal.fixture("require"))
    for name in ("desk.crt", "desk.key"):
        shutil.copy(certificate, name)
    terminal.stand_ins["0.0.0.0"] = "127.0.0.1"
    with serve_dashboard(terminal, "demo --dashboard") as log:
        assert shown(address_in(log)) == ["bulletin"]

    daemon = terminal.enter_context(default_daemon())
    daemon.send(1, "news")
    terminal.enter_context(beating(daemon))
    with serve_dashboard(terminal, "dashboard", "--events", daemon.events) as log:
        assert shown(address_in(log)) == ["news"]
    logins = [(name, terminal.run(f"login {name}").strip()) for name in ("wall", "editor")]
    with serve_dashboard(terminal, "--logins", "--events", daemon.events) as log:
        trust = ssl.create_default_context(cafile=certificate)
        for login in logins:
            assert shown(address_in(log), auth=login, verify=trust) == ["news"]


def many_machines(terminal):
    hub = terminal.fixture("fleet")
    (text,) = examples("fleet.md", "conf")
    Path("nats.conf").write_text(text.replace("/var/lib/nats", "nats"))
    hub.serve("-c", "nats.conf")
    terminal.stand_ins["nats://hub:4222"] = hub.address
    daemon = terminal.enter_context(default_daemon())
    (sent,) = daemon.send(1, "news")
    terminal.enter_context(beating(daemon))
    with terminal.running("forward", "--events", daemon.events, until="forwarding"):
        with terminal.running("listen", until="north/news  ann spoke"):
            pass
        with terminal.running("--cursor place.json", until=sent.id):
            pass
        assert load_cursors("place.json")["north"] == {"news": (sent.run, sent.seq)}
        with serve_dashboard(terminal, "dashboard") as log:
            assert shown(address_in(log)) == ["north/news"]


def http_api(terminal):
    terminal.fixture("require")(shutil.which("curl"), "needs curl")
    desk = terminal.enter_context(Desk(Path.cwd()))
    desk.start_dashboard()
    desk.start_daemon()
    desk.ask("people.add", key="p1", name="The minister")
    desk.play(to_pcm(excerpt(TALK)))
    first = wait_for(desk.journal)[0]
    wait_for(lambda: time.time() > first["start_utc"] + 2)  # it was played faster than the clock
    terminal.stand_ins["http://127.0.0.1:7380"] = desk.url
    with terminal.running("/api/events", until='data: .*"snapshot"', status=-signal.SIGTERM):
        pass
    (stream,) = json.loads(terminal.run("/api/streams"))["streams"]
    assert [field for field in stream if f"`{field}`" not in PAGES["http-api.md"].read_text()] == []
    assert json.loads(terminal.run("/api/people"))["people"][0]["name"] == "The minister"
    assert first["id"] in terminal.run("/api/timeline")
    header, _ = terminal.run("/api/talk-time").splitlines()
    assert header.startswith('\ufeff"person",')
    terminal.run("/api/audio")
    cut = read(Path("cut.opus"))
    assert len(cut) == pytest.approx(300 * RATE, abs=RATE)
    assert np.abs(cut).max() > 0.1


READERS = {
    "README.md": readme,
    "corrections.md": corrections,
    "dashboard.md": dashboard,
    "fleet.md": many_machines,
    "http-api.md": http_api,
    "models.md": models,
    "papers.md": papers,
    "people.md": people,
    "privacy.md": privacy,
    "recording.md": recordings,
    "repeats.md": repeats,
    "reports.md": reports,
    "running.md": running,
    "security.md": security,
    "sources.md": sources,
    "state.md": state,
}


@pytest.mark.parametrize("page", [p for p in PAGES if commands(p) and p not in PAGES_NOT_RUN])
def test_a_pages_commands_do_what_it_says(page, socket_folder, monkeypatch, request):
    assert page in READERS, "run its commands here, or say in manual.py why they cannot be"
    monkeypatch.chdir(socket_folder)
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(socket_folder))
    for name in [name for name in os.environ if name.startswith("STREAMDIAR_")]:
        monkeypatch.delenv(name)
    runtime_folder().mkdir(0o700)
    with Terminal(page, request.getfixturevalue) as terminal:
        READERS[page](terminal)
    assert terminal.left == [], "these were not run"
