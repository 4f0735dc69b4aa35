"""What an operator meets: systemd's socket, the log, metrics, `status`, `reload` and `check`."""

import json
import os
import re
import select
import shutil
import signal
import socket
import subprocess
import sys
import urllib.request
from pathlib import Path

import psutil
import pytest
from installation import site
from processes import (
    DEMO,
    PATIENCE_SECONDS,
    assert_one_line,
    free_port,
    streamdiar,
    wait_for,
)
from prometheus_client.parser import text_string_to_metric_families
from recordings import save, warble
from servers import trickle, web_server

from streamdiar.client import Control
from streamdiar.service.config import load_config
from streamdiar.service.notify import Notifier

__all__ = ["site"]

ROOT = Path(__file__).resolve().parents[1]
PAGE = (ROOT / "docs" / "operations.md").read_text()


def configure(folder, settings="", **sources):
    tables = (f'[[streams]]\nname = "{name}"\nsource = "{each}"' for name, each in sources.items())
    (path := folder / "c.toml").write_text("\n".join(['profile = "builtin"', settings, *tables]))
    return path


def scrape(port):
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as answer:
        families = text_string_to_metric_families(answer.read().decode())
    return {
        (each.name, *(each.labels[key] for key in sorted(each.labels))): each.value
        for family in families
        for each in family.samples
    }


@pytest.fixture
def systemd(tmp_path, monkeypatch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(str(tmp_path / "notify"))
        listener.settimeout(PATIENCE_SECONDS)
        monkeypatch.setenv("NOTIFY_SOCKET", str(tmp_path / "notify"))
        yield listener


def test_the_watchdog_is_fed_unless_audio_waits_and_nothing_moves(systemd):
    notifier = Notifier()
    systemd.setblocking(False)

    def is_fed(*streams):
        keys = ("name", "at", "lag", "state", "alarms")
        rows = [dict(zip(keys, (*each, "running", []), strict=True)) for each in streams]
        notifier.beat({"streams": rows})
        try:
            return b"WATCHDOG=1" in systemd.recv(4096)
        except BlockingIOError:
            return False

    assert is_fed(("a", 5, 0), ("b", 5, 0))
    assert is_fed(("a", 5, 0), ("b", 5, 0))  # no audio comes
    assert is_fed(("a", 6, 30), ("b", 5, 30))
    assert not is_fed(("a", 6, 31), ("b", 5, 0))
    assert "NOTIFY_SOCKET" not in os.environ


def test_the_watchdog_is_fed_while_files_wait_for_people_to_be_enrolled_again(systemd, site):
    site.configure(demo=DEMO)
    stuck = "from streamdiar.service.commands import people\npeople.enrol_again = {}"
    with site.run(sabotage="lambda _: __import__('time').sleep(1000)", place=stuck):
        assert systemd.recv(4096) == b"READY=1"
        assert systemd.recv(4096).startswith(b"WATCHDOG=1")
        assert site.status("demo")["at"] == 0


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has abstract sockets")
def test_systemd_may_listen_on_an_abstract_socket(tmp_path, monkeypatch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(f"\0{tmp_path}")
        monkeypatch.setenv("NOTIFY_SOCKET", f"@{tmp_path}")
        Notifier().ready()
        assert listener.recv(4096, socket.MSG_DONTWAIT) == b"READY=1"


def test_a_systemd_that_does_not_read_holds_nothing_up(systemd):
    notifier = Notifier()
    for _ in range(2_000):  # more than its socket holds
        notifier.beat({"streams": []})
    assert systemd.recv(4096).startswith(b"WATCHDOG=1")


def test_a_daemon_tells_systemd_and_prometheus_how_it_does(station, systemd, tmp_path):
    port, dead = free_port(), f"http://user:secret@127.0.0.1:{free_port()}/radio"
    config = configure(tmp_path, f"metrics_port = {port}\nworkers = 1", demo=DEMO, dead=dead)
    with station.daemon("--config", config, "--speed", 2) as daemon:
        assert systemd.recv(4096) == b"READY=1"
        (worker,) = Control(station.control).status()["workers"]
        wait_for(lambda: re.search(b"WATCHDOG=1\n.*alarms: 1 source_lost", systemd.recv(4096)))
        wait_for(lambda: scrape(port)["streamdiar_speakers", "demo"])
        spent = sum(sum(psutil.Process(pid).cpu_times()[:2]) for pid in (daemon.pid, worker))
        metrics = scrape(port)
        assert {name for name, *_ in metrics} == set(re.findall(r"\| `(streamdiar_\w+)`", PAGE))
        assert metrics["streamdiar_alarm", "source_lost", "dead"] == 1
        assert metrics["streamdiar_alarm", "source_lost", "demo"] == 0
        assert metrics["streamdiar_cpu_seconds_total",] >= spent - 0.001
        listening = {each.laddr.ip for each in psutil.Process(daemon.pid).net_connections()}
        assert listening == {"127.0.0.1"}

        shown = streamdiar("status", "--control", station.control).stdout
        assert re.search("^dead: lost .* ALARM source_lost", shown, re.MULTILINE)
        assert "secret" not in shown

        os.kill(worker, signal.SIGKILL)
        wait_for(lambda: scrape(port)["streamdiar_worker_restarts_total",] == 1)
        assert scrape(port)["streamdiar_cpu_seconds_total",] > spent
        while select.select([systemd], [], [], 0)[0]:
            systemd.recv(4096)
        daemon.terminate()
        wait_for(lambda: b"STOPPING=1" in systemd.recv(4096))
        station.finish(daemon)


def test_a_metrics_port_that_is_taken_is_one_line(station, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        config = configure(tmp_path, f"metrics_port = {taken.getsockname()[1]}", demo=DEMO)
        with station.daemon("--config", config) as daemon:
            assert "change metrics_port" in station.finish(daemon).splitlines()[-1]
    assert daemon.returncode == 1


def test_reload_says_what_changed_and_fails_if_it_is_refused(station, tmp_path):
    dead = f"http://127.0.0.1:{free_port()}/radio"
    with station.daemon("--config", configure(tmp_path, one=dead)):
        station.listen_until(lambda event: event.type == "heartbeat")
        configure(tmp_path, one=dead, two=dead)
        assert streamdiar("reload", "--control", station.control).stdout == "reloaded; added: two\n"
        configure(tmp_path, "sped = 2", one=dead)
        assert_one_line(streamdiar("reload", "--control", station.control), 1, "sped")
        shown = streamdiar("status", "--json", "--control", station.control).stdout
        assert [each["name"] for each in json.loads(shown)["streams"]] == ["one", "two"]


@pytest.mark.parametrize("for_journald", [True, False])
def test_a_message_is_one_line_with_its_priority_only_for_journald(for_journald, tmp_path):
    code = "from streamdiar.cli.logs import *; start_logging(); logging.warning('a\\n<2>b')"
    with (tmp_path / "log").open("w") as log:
        file = os.fstat(log.fileno())
        stream = f"{file.st_dev}:{file.st_ino + (not for_journald)}"
        environment = os.environ | {"JOURNAL_STREAM": stream}
        subprocess.run([sys.executable, "-c", code], stderr=log, env=environment, check=True)
    prefix = "<4>" if for_journald else "streamdiar: "
    assert (tmp_path / "log").read_text() == f"{prefix}a\\n<2>b\n"


def test_the_cause_of_an_exit_has_no_priority_of_its_own_so_the_unit_gives_it_one(tmp_path):
    result = streamdiar("run", "--config", tmp_path / "absent.toml")
    assert result.returncode == 2 and result.stderr.startswith("streamdiar: ")
    unit = (ROOT / "systemd" / "streamdiar.service").read_text().splitlines()
    assert {"SyslogLevel=err", "StandardError=journal"} <= {*unit}


def test_check_tries_every_part_and_names_each_fault(tmp_path):
    save(tmp_path / "a.wav", warble(3))
    (tmp_path / "text.mp3").write_text("not audio")
    with web_server(tmp_path) as origin:
        good = {"file": "a.wav", "radio": f"{origin}/live/a.wav"}
        assert streamdiar("check", "--config", configure(tmp_path, **good)).returncode == 0
        bad = {
            "text": "text.mp3",
            "moved": f"{origin}/live/b.wav".replace("//", "//user:secret@"),
            "card": "device:no such card",
        }
        config = configure(tmp_path, f'control = "ipc://{tmp_path}/nobody"', **good, **bad)
        result = streamdiar(
            "check", "--config", config, "--profile", "neural", "--models", tmp_path
        )
    verdicts = {name: word for word, name in re.findall(r"^(\w+) +(\w+):", result.stdout, re.M)}
    assert verdicts == dict.fromkeys(["configuration", *good], "ok") | dict.fromkeys(
        ["models", *bad], "FAIL"
    )
    assert result.returncode == 1
    assert "secret" not in result.stdout + result.stderr
    assert_one_line(streamdiar("check", "--config", configure(tmp_path, "sped = 2")), 2, "sped")


def test_check_leaves_the_daemon_its_udp_port(station, tmp_path):
    port = free_port(socket.SOCK_DGRAM)
    data = save(tmp_path / "a.ts", warble(30), codec="aac").read_bytes()
    packets = (data[at : at + 1316] for at in range(0, len(data), 1316))
    config = configure(tmp_path, f'control = "{station.control}"', tv=f"udp://127.0.0.1:{port}")
    with station.daemon("--config", config), socket.socket(type=socket.SOCK_DGRAM) as sender:
        station.listen_until(lambda event: event.type == "heartbeat")
        with trickle(lambda packet: sender.sendto(packet, ("127.0.0.1", port)), packets, 0.1):
            station.listen_until(lambda event: event.type == "content")
            result = streamdiar("check", "--config", config)
    assert result.stdout.endswith("the daemon is reading it\n")
    assert result.returncode == 0


def test_the_unit_is_hardened_and_its_commands_and_configuration_are_real(require):
    unit = ROOT / "systemd" / "streamdiar.service"
    for words in re.findall(r"^Exec\w+=\S+ (.*)", unit.read_text().replace("\\\n", ""), re.M):
        assert streamdiar(*words.split(), "--help").returncode == 0
    assert f"metrics_port = {load_config(unit.with_suffix('.toml'), {}).metrics_port}" in PAGE
    require(shutil.which("systemd-analyze"), "needs systemd")
    rating = ["systemd-analyze", "security", "--offline=true", "--threshold=25", unit]
    assert subprocess.run(rating, capture_output=True).returncode == 0
