"""The page in headless Chromium, in front of a real daemon."""

import csv
import http.server
import io
import re
import shutil
import signal
import threading
import time

import pytest
from dashboard_desk import CHROMIUM, Desk, bulletin, chromium, silence
from playwright.sync_api import expect
from processes import PATIENCE_SECONDS, background, command, free_port, streamdiar, wait_for

AWKWARD_NAME = '=1+1 <img src=x onerror="document.title=1"> & "Presenter"'
SHOWN_TURNS = """() => Object.fromEntries(
    [...document.querySelectorAll("#log .turn .who")].map(
        (who) => [who.closest("li").dataset.key, [who.textContent, who.style.cssText]]
    )
)"""
PIXELS_OF_COLOUR = """(style) => {
    const probe = new OffscreenCanvas(1, 1).getContext("2d");
    probe.fillStyle = style.match(/oklch.*\\)/)[0];
    probe.fillRect(0, 0, 1, 1);
    const [colour] = new Uint32Array(probe.getImageData(0, 0, 1, 1).data.buffer);
    const canvas = document.querySelector("canvas");
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    return new Uint32Array(data.buffer).filter((pixel) => pixel === colour).length;
}"""

expect.set_options(timeout=PATIENCE_SECONDS * 1000)


@pytest.fixture(scope="module")
def browser(require):
    require(CHROMIUM, "needs chromium")
    with chromium() as browser:
        yield browser


@pytest.fixture
def desk(socket_folder):
    with Desk(socket_folder) as desk:
        desk.start_dashboard()
        desk.start_daemon()
        yield desk


@pytest.fixture
def page(browser):
    """Fails on any error in a script, and on anything that the page's own policy blocks."""
    problems = []
    with browser.new_context(viewport={"width": 1400, "height": 1000}) as context:
        page = context.new_page()
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda line: "Policy" in line.text and problems.append(line.text))
        yield page
    assert not problems


def open_stream(desk, page):
    page.goto(desk.url)
    page.get_by_role("link", name="news").first.click()
    page.get_by_role("button", name="10 min").click()
    expect(page.locator("canvas")).to_have_attribute("aria-busy", "false")


def agreed_turns(desk, page):
    """Waits until the page shows the journal's turns, with one look for each voice or person."""

    def compare():
        people = {e["speaker"]: e["person"] for e in desk.journal("speaker.identified")}
        voices = {t["id"]: people.get(t["speaker"], t["speaker"]) for t in desk.journal()}
        shown = page.evaluate(SHOWN_TURNS)
        if shown.keys() != voices.keys():
            return None
        pairs = {(voices[turn], *shown[turn]) for turn in shown}
        return len(pairs) == len({*voices.values()}) == len({p[1] for p in pairs}) and shown

    return wait_for(compare)


def pick(page, item):
    page.locator(f'#log [data-key="{item["id"]}"] button').click()
    expect(page.locator("#picked")).to_be_visible()


def two_voices(desk):
    first, *rest = desk.journal()
    return first, next(turn for turn in rest if turn["speaker"] != first["speaker"])


def test_turns_appear_and_a_merge_recolours_them(desk, page):
    elsewhere = []
    page.on("request", lambda sent: desk.url in sent.url or elsewhere.append(sent.url))
    open_stream(desk, page)
    desk.play(bulletin())
    before = agreed_turns(desk, page)
    kept, gone = two_voices(desk)
    kept_colour, gone_colour = before[kept["id"]][1], before[gone["id"]][1]
    painted = page.evaluate(PIXELS_OF_COLOUR, kept_colour)
    assert page.evaluate(PIXELS_OF_COLOUR, gone_colour) > 100

    desk.ask("correct.merge", speaker=gone["speaker"], into=kept["speaker"], who="t", why="t")
    after = agreed_turns(desk, page)
    assert after[gone["id"]] == after[kept["id"]] == before[kept["id"]]
    assert page.evaluate(PIXELS_OF_COLOUR, gone_colour) == 0
    assert page.evaluate(PIXELS_OF_COLOUR, kept_colour) > painted

    page.reload()
    page.get_by_role("button", name="10 min").click()
    assert agreed_turns(desk, page) == after
    assert not elsewhere


def test_an_operator_hears_names_corrects_and_registers(desk, page):
    desk.play(bulletin())
    open_stream(desk, page)
    agreed_turns(desk, page)
    first, second = two_voices(desk)

    pick(page, first)
    wait_for(lambda: page.locator("audio").evaluate("(audio) => audio.currentTime > 0"))
    heard = page.locator("audio").evaluate("(audio) => audio.duration")
    assert heard == pytest.approx(first["end"] - first["start"], abs=0.2)

    page.locator("#naming").get_by_label("Name").fill(AWKWARD_NAME)
    page.keyboard.press("Enter")
    expect(page.locator("#picked-name")).to_have_text(AWKWARD_NAME)
    assert agreed_turns(desk, page)[first["id"]][0] == AWKWARD_NAME
    (person,) = desk.ask("people.list")["people"]
    assert person["name"] == AWKWARD_NAME
    assert "Presenter" not in person["key"]
    assert page.locator("main img").count() == 0

    pick(page, second)
    page.get_by_label("Really spoken by").select_option(first["speaker"])
    page.get_by_label("Why").fill("same voice")
    page.get_by_role("button", name="Move this turn").click()
    expect(page.locator("#picked-name")).to_have_text(AWKWARD_NAME)
    (moved,) = (c for c in desk.ask("correct.list")["corrections"] if c["why"] == "same voice")
    assert moved["who"].endswith("(dashboard)")

    desk.play(silence(20))  # in which the jingle's second airing is found to be over
    pick(page, desk.journal("repeat")[0])
    page.locator("#registering").get_by_label("Key").fill("jingle")
    page.get_by_role("button", name="Register").click()
    expect(page.locator("#outcome")).to_contain_text("Registered")
    assert [clip["key"] for clip in desk.ask("clips.list")["clips"]] == ["jingle"]

    page.get_by_role("link", name="Talk time").click()
    page.get_by_label("From").fill(
        time.strftime("%Y-01-01T00:00", time.localtime(first["start_utc"] - 1e6))
    )
    page.get_by_label("To", exact=True).fill(
        time.strftime("%Y-%m-%dT00:00", time.localtime(time.time() + 2e5))
    )
    expect(page.locator("#talkers bdi").filter(has_text="Presenter")).to_have_text(AWKWARD_NAME)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").click()
    rows = csv.DictReader(io.StringIO(download.value.path().read_text(encoding="utf-8-sig")))
    (row,) = (row for row in rows if row["person"] == person["key"])
    theirs = [turn for turn in desk.journal() if turn["speaker"] == first["speaker"]]
    assert row["name"] == f"'{AWKWARD_NAME}"
    assert float(row["seconds"]) == pytest.approx(sum(t["end"] - t["start"] for t in theirs), 0.01)


def test_the_keyboard_picks_turns_and_moves_through_the_journal(desk, page):
    desk.play(bulletin())
    open_stream(desk, page)
    turns = agreed_turns(desk, page)
    page.locator("canvas").press("ArrowUp")
    expect(page.locator("#log li:first-child button")).to_have_attribute("aria-pressed", "true")
    for key in ["ArrowLeft"] * 24:
        page.keyboard.press(key)
    expect(page.locator("#log li")).to_have_count(0)
    expect(page.get_by_role("button", name="Follow")).to_have_attribute("aria-pressed", "false")
    page.keyboard.press("End")
    assert agreed_turns(desk, page) == turns
    for key in "++++++":
        page.keyboard.press(key)
    wait_for(lambda: len(page.evaluate(SHOWN_TURNS)) < len(turns))
    page.get_by_role("button", name="24 h").click()
    assert agreed_turns(desk, page) == turns


def test_the_page_says_when_it_is_not_live_and_catches_up_by_itself(desk, page):
    open_stream(desk, page)
    desk.play(bulletin())
    first = agreed_turns(desk, page)

    desk.stop_dashboard()
    expect(page.locator("#lost")).to_contain_text("connection to the dashboard is lost")
    desk.play(bulletin())
    desk.start_dashboard()
    second = agreed_turns(desk, page)
    assert len(second) > len(first)
    expect(page.locator("#lost")).to_be_hidden()

    desk.daemon.kill()
    expect(page.locator("#lost")).to_contain_text("lost its source of events")
    expect(page.locator("#stream-now")).to_contain_text("No data")
    desk.start_daemon()
    desk.play(bulletin())
    assert len(agreed_turns(desk, page)) > len(second)
    expect(page.locator("#connection")).to_have_text("Live")


def test_the_overview_shows_the_speaker_alarms_and_silence_from_upstream(desk, page):
    page.goto(desk.url)
    tile = page.locator(".tile")
    desk.play(bulletin()[: len(silence(11))])
    expect(tile.locator(".now")).to_contain_text("Voice")
    expect(tile.locator(".detail")).to_contain_text("Speech")

    for process in (desk.daemon, desk.dashboard):  # frozen, so that no connection closes
        process.send_signal(signal.SIGSTOP)
        expect(tile.locator(".now")).to_have_text("No data")
        process.send_signal(signal.SIGCONT)
        expect(tile.locator(".now")).to_contain_text("Voice")

    desk.play(silence(16))
    expect(page.locator("#alarms")).to_contain_text("news · Dead air")
    expect(page).to_have_title(re.compile("1 alarm"))
    desk.play(bulletin())
    expect(page.locator("#alarms")).to_be_hidden()


def test_a_login_that_may_only_read_gets_no_forms(desk, browser):
    logins = desk.folder / "logins"
    password = streamdiar("login", "wall", "--logins", logins).stdout.strip()
    desk.stop_dashboard()
    desk.start_dashboard("--events", desk.events, "--logins", logins)
    desk.play(bulletin())
    with browser.new_context(http_credentials={"username": "wall", "password": password}) as wall:
        open_stream(desk, page := wall.new_page())
        pick(page, desk.journal()[0])
        expect(page.locator("#read-only")).to_contain_text("may only read")
        expect(page.locator("#naming")).to_be_hidden()


class BlankSite(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()


def test_another_site_can_neither_read_nor_change_nor_frame(desk, browser):
    desk.play(bulletin())
    turn = desk.journal()[0]
    attempts = """async ([url, body, audio]) => {
        const worked = (attempt) => attempt.then(() => true, () => false);
        const loads = (element) => worked(new Promise((resolve, reject) => {
            Object.assign(element, { onmessage: resolve, oncanplay: resolve, onerror: reject });
        }));
        const post = { method: "POST", body, headers: { "Content-Type": "application/json" } };
        await worked(fetch(`${url}/page/name`, { ...post, mode: "no-cors" }));
        const frame = Object.assign(document.createElement("iframe"), { src: url });
        await new Promise((loaded) => (document.body.appendChild(frame).onload = loaded));
        return [
            await worked(fetch(`${url}/page/name`, post)),
            await worked(fetch(`${url}/api/people`)),
            await loads(new EventSource(`${url}/api/events`)),
            await loads(new Audio(url + audio)),
        ];
    }"""
    audio = f"/api/audio?stream=news&start={turn['start_utc']}&end={turn['end_utc']}"
    assert desk.http.get(audio).content.startswith(b"OggS")
    with (
        http.server.ThreadingHTTPServer(("127.0.0.1", 0), BlankSite) as site,
        browser.new_context() as context,
    ):
        threading.Thread(target=site.serve_forever, daemon=True).start()
        page = context.new_page()
        page.goto(f"http://127.0.0.1:{site.server_port}")
        body = f'{{"speaker": "{turn["speaker"]}", "key": "planted"}}'
        assert page.evaluate(attempts, [desk.url, body, audio]) == [False] * 4
        assert page.frames[1].locator("#tiles").count() == 0
        site.shutdown()
    assert desk.ask("people.list")["people"] == []


def test_two_machines_streams_of_one_name_are_shown_apart_from_nats(desk, page, require):
    require(shutil.which("nats-server"), "needs nats-server")
    port = free_port()
    address = f"nats://127.0.0.1:{port}"
    server = ["nats-server", "-a", "127.0.0.1", "-p", str(port), "-js", "-sd", desk.folder]
    nats = desk.enter_context(background(server))
    north, _ = (
        desk.enter_context(background(command("forward", address, *desk.endpoints, "--machine", m)))
        for m in ("north", "south")
    )
    desk.stop_dashboard()
    desk.start_dashboard("--events", address)
    desk.play(bulletin()[: len(silence(11))])
    page.goto(desk.url)
    expect(page.locator(".tile h2")).to_have_text(["north/news", "south/news"])
    expect(page.locator(".tile .now")).to_contain_text(["Voice", "Voice"])
    north.kill()
    expect(page.locator(".tile .now")).to_contain_text(["No data", "Voice"])

    page.get_by_role("link", name="south/news").click()
    agreed_turns(desk, page)
    pick(page, desk.journal()[0])
    expect(page.locator("#read-only")).to_contain_text("live view")
    nats.kill()
    expect(page.locator("#lost")).to_be_visible()
