"""The HTTP API, the logins and the commands, without a browser."""

import json
import os
import pwd
import re
import socket
import ssl
import subprocess
import sys
import time
import zlib
from base64 import b64encode, urlsafe_b64encode
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
from dashboard_desk import Desk, bulletin, messages
from hypothesis import given
from hypothesis import strategies as st
from processes import assert_one_line, background, command, streamdiar, wait_for
from publisher import Publisher

from streamdiar.dashboard.feeds import read_cursor, write_cursor
from streamdiar.dashboard.hub import MOST_QUEUED, Listener
from streamdiar.dashboard.logins import Logins, is_ours, own_name
from streamdiar.events import to_wire, unpack

PAGE = Path(__file__).parents[1] / "docs" / "http-api.md"


@pytest.fixture
def desk(socket_folder):
    with Desk(socket_folder) as desk:
        yield desk


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    """One desk for the tests that change nothing."""
    with Desk(tmp_path_factory.mktemp("d")) as desk:
        desk.start_dashboard()
        desk.start_daemon()
        desk.play(bulletin())
        wait_for(
            lambda: [s for s in desk.http.get("/api/streams").json()["streams"] if s["recent"]]
        )
        yield desk


def follow(desk, cursor=None):
    """The events up to the journal's newest, and the cursor after them."""
    newest, events = desk.status()["seq"], []
    headers = {"Last-Event-ID": cursor} if cursor else {}
    with desk.http.stream("GET", "/api/events", headers=headers) as response:
        for reached, batch in messages(response):
            events += [event for event in batch if event["type"] != "heartbeat"]
            if events and events[-1]["seq"] >= newest:
                return events, reached
    raise AssertionError("the feed ended")


def test_events_resume_from_a_cursor_through_restarts_of_both(desk):
    desk.start_dashboard()
    desk.start_daemon()
    desk.play(bulletin())
    first, cursor = follow(desk)
    assert first[0]["type"] == "snapshot"

    desk.stop_dashboard()
    desk.play(bulletin())
    desk.daemon.terminate()
    desk.daemon.wait()
    desk.start_daemon()
    desk.start_dashboard()
    desk.play(bulletin())
    rest, _ = follow(desk, cursor)
    stored = desk.ask("replay", stream="news", run=first[-1]["run"], after=first[-1]["seq"])
    assert len(rest) > 20
    assert rest == [unpack(packed) for packed in stored["events"]][: len(rest)]


def test_events_resume_into_a_new_run_and_end_with_a_snapshot(desk):
    with Publisher(desk.folder) as daemon:
        daemon.status = lambda: {"streams": []}
        seen, *missed = daemon.send(3)
        daemon.fill_disk()
        daemon.send(1)
        daemon.stop()
        missed += daemon.start().send(2)
        assert missed[-1].run != seen.run
        desk.start_dashboard()
        query, got = {"cursor": write_cursor({"a": (seen.run, seen.seq)})}, []
        with desk.http.stream("GET", "/api/events", params=query) as response:
            for line in response.iter_lines():
                daemon.beat()
                batch = json.loads(line[6:]) if line.startswith("data: ") else []
                got += [event for event in batch if event["type"] != "heartbeat"]
                if got and got[-1]["type"] == "snapshot":
                    break
    assert got[:-1] == [to_wire(event) for event in missed]


def test_the_pages_brief_timeline_says_what_the_apis_does(running):
    query = {"stream": "news", "start": running.journal()[0]["start_utc"] - 60}
    full, brief = (
        running.http.get(f"/{place}/timeline", params=query).json() for place in ("api", "page")
    )
    rows = [row for rows in brief["tracks"].values() for row in rows]
    assert len(rows) == len(full["events"]) > 5
    for event, (_, label, start, from_ms, until_ms, _) in zip(full["events"], rows, strict=True):
        assert label in (event.get(field) for field in ("speaker", "kind", "clip", "reason"))
        assert (start, from_ms / 1000) == (event["start"], event["start_utc"])
        assert (until_ms and until_ms / 1000) == event["end_utc"]


def test_a_cursor_that_the_journal_lacks_gets_a_snapshot(running):
    events, _ = follow(running, write_cursor({"news": ("another-run", 7)}))
    assert events[0]["type"] == "snapshot"
    assert any(event["type"].startswith("turn.") for event in events[0]["events"])


@given(st.dictionaries(st.text(), st.tuples(st.text(), st.integers(0, 2**62 - 1))))
def test_a_cursor_survives_being_a_header(cursors):
    assert re.fullmatch(r"[\w-]+", text := write_cursor(cursors))
    assert read_cursor(text) == cursors


@given(st.text() | st.binary().map(lambda junk: urlsafe_b64encode(zlib.compress(junk)).decode()))
def test_any_other_cursor_is_refused_or_empty(text):
    with suppress(ValueError):
        assert read_cursor(text) == {}


@given(st.text() | st.binary().map(lambda junk: f"Basic {b64encode(b'wall:' + junk).decode()}"))
def test_no_made_up_login_passes(tmp_path_factory, header):
    logins = Logins(tmp_path_factory.getbasetemp() / "logins")
    logins.add("wall", True)
    assert logins.viewer(header) is None


def test_a_new_login_leaves_the_file_readable_by_whoever_could_read_it(tmp_path):
    path, link, owner = tmp_path / "logins", tmp_path / "link", os.geteuid() or 65534
    Logins(path).add("wall", False)
    path.chmod(0o640)
    os.chown(path, owner, -1)
    link.symlink_to(path)
    Logins(link).add("editor", True)
    assert [*Logins(path).read()] == ["wall", "editor"]
    assert (path.stat().st_mode & 0o777, path.stat().st_uid) == (0o640, owner)


def test_a_user_with_no_login_name_goes_by_number(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    assert own_name() == f"user {os.geteuid()}"


def test_the_cursor_of_200_streams_fits_a_proxys_header():
    cursors = {f"station-{n}": (os.urandom(8).hex(), 7919 * n * n) for n in range(200)}
    assert len(write_cursor(cursors)) < 6000


def test_what_waits_for_a_stalled_viewer_is_bounded():
    listener = Listener(None)
    for seq in range(MOST_QUEUED + 1):
        assert not listener.overflowed
        listener.offer({"stream": "news", "seq": seq})
    assert listener.overflowed


def test_every_address_in_the_manual_answers(running):
    turn = running.journal()[0]
    values = {"START": turn["start_utc"], "END": turn["end_utc"]}
    addresses = re.findall(r'"http://127.0.0.1:7380(/api/[^"]*)"', PAGE.read_text())
    assert len(addresses) >= 6
    for address in addresses:
        address = re.sub(r"\$(\w+)", lambda found: str(values[found[1]]), address)
        with running.http.stream("GET", address) as response:
            assert response.status_code == 200, address
            assert "default-src 'none'" in response.headers["content-security-policy"]
    (stream,) = running.http.get("/api/streams").json()["streams"]
    assert all(f"`{field}`" in PAGE.read_text() for field in stream)


@pytest.mark.parametrize(
    ("address", "status", "words"),
    [
        ("/api/timeline?start=1", 400, "stream is missing"),
        ("/api/timeline?stream=news&start=nan", 400, "start is not a time"),
        ("/api/timeline?stream=news&start=1", 422, "days"),
        ("/api/timeline?stream=sport&start=1&end=2", 422, "sport"),
        ("/api/talk-time?start=1&end=2&timezone=Mars", 400, "Mars"),
        ("/api/talk-time?start=1&end=2&format=xls", 400, "json or csv"),
        ("/api/audio?stream=news&start=1&end=9999", 400, "600 s"),
        ("/api/events?cursor=nonsense", 400, "cursor is damaged"),
        (f"/api/events?cursor={write_cursor({'news': ('r', -1)})}", 400, "cursor is damaged"),
        ("/static/%2e%2e/app.py", 404, "Not Found"),
    ],
)
def test_a_bad_request_is_explained(running, address, status, words):
    response = running.http.get(address)
    assert (response.status_code, words in response.json()["error"]) == (status, True)


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example"},
        {"Host": "localhost.example", "Origin": "http://localhost.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"},
        {"X-Forwarded-For": "192.0.2.1"},
    ],
)
def test_requests_on_behalf_of_others_are_refused(running, headers):
    assert running.http.get("/api/people", headers=headers).status_code == 403
    assert running.http.post("/page/name", headers=headers, json={}).status_code == 403


def test_a_link_from_another_site_opens_the_page(running):
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    assert running.http.get("/", headers=link).status_code == 200


def test_only_the_pages_own_changes_pass(running):
    post = running.http.post
    assert post("/api/people", json={}).status_code == 405
    assert post("/page/forget", json={"key": "a"}).status_code == 404
    assert post("/page/name", content="{}").status_code == 415
    assert post("/page/name", json={"speaker": "a", "key": "a", "who": "b"}).status_code == 400
    assert post("/page/name", json={"name": "a" * 20_000}).status_code == 413


def test_another_local_user_is_refused(running, monkeypatch):
    if uid := os.geteuid():  # only root can connect as someone else, so play the other end
        with socket.create_connection(("127.0.0.1", running.port)) as client:
            assert is_ours(client.getsockname(), client.getpeername())
            monkeypatch.setattr(os, "geteuid", lambda: uid + 1)
            assert not is_ours(client.getsockname(), client.getpeername())
        return
    fetch = (
        "import http.client, os, sys, encodings.idna; os.setuid(int(sys.argv[1]));"
        f"server = http.client.HTTPConnection('127.0.0.1', {running.port});"
        "server.request('GET', '/api/people'); print(server.getresponse().status)"
    )
    answers = [
        subprocess.check_output([sys.executable, "-c", fetch, uid]) for uid in ("0", "65534")
    ]
    assert answers == [b"200\n", b"403\n"]


def test_logins_over_tls_have_rights_and_can_be_withdrawn(desk):
    logins, pem = Logins(desk.folder / "logins"), desk.folder / "site.pem"
    wall, editor = (("wall", logins.add("wall", False)), ("editor", logins.add("editor", True)))
    assert logins.path.stat().st_mode & 0o077 == 0
    assert wall[1] not in logins.path.read_text()
    make = (
        "openssl req -x509 -newkey ed25519 -nodes -subj /CN=d -addext subjectAltName=IP:127.0.0.1"
    )
    pem.write_bytes(subprocess.check_output([*make.split(), "-keyout", "-"]))
    desk.start_dashboard(*desk.endpoints, "--logins", logins.path, "--tls-cert", pem)
    trust = ssl.create_default_context(cafile=pem)
    address = desk.url.replace("http", "https")
    with httpx.Client(base_url=address, verify=trust, timeout=60, trust_env=False) as http:
        for stranger in (None, ("wall", editor[1]), ("nobody", "")):
            assert http.get("/", auth=stranger).status_code == 401
        assert http.get("/", auth=wall, headers={"Host": "desk.example"}).status_code == 200
        assert http.post("/page/name", auth=wall, json={}).status_code == 403
        assert "daemon" in http.post("/page/name", auth=editor, json={}).json()["error"]
        with http.stream("GET", "/page/live", auth=wall) as feed:
            logins.add("wall", False)
            deadline = time.monotonic() + 60
            assert all(time.monotonic() < deadline for _ in feed.iter_lines())
        assert http.get("/", auth=wall).status_code == 401


def test_unsafe_or_unusable_settings_are_refused(running, tmp_path):
    def refused(status, words, *options):
        assert_one_line(streamdiar("dashboard", *running.endpoints, *options), status, words)

    logins = tmp_path / "logins"
    refused(2, "streamdiar login", "--logins", logins)
    logins.write_text("wall secret\n")
    refused(2, "line 1", "--logins", logins)
    refused(2, "--tls-cert", "--host", "0.0.0.0", "--logins", logins)
    refused(2, "PEM", "--tls-cert", logins)
    refused(1, "--port", "--port", running.port)


def test_a_missing_extra_says_how_to_get_it():
    program = "import sys; sys.modules['uvicorn'] = None; from streamdiar.cli import main; main()"
    result = subprocess.run(
        [sys.executable, "-c", program, "demo", "--dashboard"], capture_output=True, text=True
    )
    assert_one_line(result, 1, "pip install", "[dashboard]")


def test_the_demo_needs_no_set_up(desk):
    arguments = command("demo", "--dashboard", "--speed", 10, "--port", desk.port)
    with background(arguments, stderr=subprocess.PIPE, text=True) as demo:
        try:
            assert any(desk.url in line for line in demo.stderr)
            wait_for(
                lambda: any(s["speaking"] for s in desk.http.get("/api/streams").json()["streams"])
            )
        finally:
            demo.terminate()
            log = demo.communicate(timeout=60)[1]
    assert (demo.returncode, "Traceback" in log) == (0, False)
