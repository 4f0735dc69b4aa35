"""The dashboard's delays and memory in headless Chromium, and what viewers cost the daemon."""

import argparse
import socket
import statistics
import tempfile
import threading
import time
import wave
from contextlib import closing, suppress
from pathlib import Path

import httpx
import psutil
from newsroom import Newsroom
from rack import Rack, Verdicts  # puts tests/ on the path

# isort: split
from dashboard_desk import Desk, bulletin, chromium
from processes import wait_for

from streamdiar.events import TurnRevised

DAY = 86_400
WALL = {"width": 1920, "height": 1080}
PAINTED = """(selector) => new Promise((resolve) => {
    const look = () => document.querySelector(selector)
        ? setTimeout(() => resolve(Date.now() / 1000))
        : requestAnimationFrame(look);
    look();
})"""
ZOOM_OUT = """() => new Promise((resolve) => {
    const start = Date.now() / 1000;
    document.querySelector("[data-span='86400']").click();
    requestAnimationFrame(() => resolve(start));
})"""


def seconds_to(page, selector: str, act) -> float:
    """From the action to the end of the first frame that has the element."""
    start = time.time()
    act()
    return page.evaluate(PAINTED, selector) - start


def overview(desk: Desk, browser, verdict: Verdicts) -> None:
    names = [f"station-{number}" for number in range(200)]
    with closing(Newsroom(desk.folder, names, time.time() - 120)) as room:
        for name in names:
            room.advance(name, 120)
        desk.start_dashboard()
        with room.in_real_time():
            wait_for(lambda: sum(map(bool, _summaries(desk, "recent"))) == 200)
            opening = []
            for _ in range(5):
                with browser.new_page(viewport=WALL) as page:
                    time.sleep(2)  # for the browser to finish starting the tab's process
                    all_tiles = ".tile:nth-child(200) .who"
                    opening.append(seconds_to(page, all_tiles, lambda: page.goto(desk.url)))
            verdict(max(opening) < 1, f"200 streams open in {_spread(opening)}")

            with browser.new_page(viewport=WALL) as page:
                for place, address, selector in (
                    ("overview", "", '.tile [title="Voice 00-{}"]'),
                    ("timeline", "/#/stream?name=station-0", '#log [title="Voice 00-{}"]'),
                ):
                    page.goto(desk.url + address)
                    page.wait_for_selector("#log li" if address else ".tile")
                    delays = [_delay(page, room, selector, f"{len(address)}{n}") for n in range(40)]
                    verdict(max(delays) < 0.3, f"an event is on the {place} in {_spread(delays)}")


def _delay(page, room: Newsroom, selector: str, number: str) -> float:
    time.sleep(0.13)
    at = room.at["station-0"]
    turn = TurnRevised(at=at, id="probe", speaker=f"00-s{number}", start=at - 0.5)
    return seconds_to(page, selector.format(number), lambda: room.send("station-0", [turn]))


def day(desk: Desk, browser, verdict: Verdicts) -> None:
    with closing(Newsroom(desk.folder, ["news"], time.time() - DAY)) as room:
        room.advance("news", 120)
        desk.start_dashboard()
        pages = {name: browser.new_page(viewport=WALL) for name in ("overview", "timeline")}
        pages["overview"].goto(desk.url)
        pages["timeline"].goto(f"{desk.url}/#/stream?name=news")
        pages["timeline"].wait_for_selector("#log li")
        sizes: dict[str, list] = {name: [] for name in pages}
        for _ in range(24):
            for _ in range(30):
                room.advance("news", 120)
                latest = (f'#log [data-key$="-t{room.at["news"] - n:.0f}"]' for n in range(1, 5))
                pages["timeline"].evaluate(PAINTED, ",".join(latest))
            for name, page in pages.items():
                sizes[name].append(_memory(page))
        for name, ((early, nodes), (late, last_nodes)) in ((n, s[5::18]) for n, s in sizes.items()):
            verdict(
                late < early + 0.25 and last_nodes < 1.1 * nodes,  # compiled code grows a little
                f"the {name} holds {early:.2f} MB and {nodes} nodes after 6 h, "
                f"{late:.2f} MB and {last_nodes} after 24 h",
            )
        pages["overview"].close()

        page, opening = pages["timeline"], []
        with room.in_real_time():
            for _ in range(5):
                page.reload()
                page.wait_for_selector("#log li")
                start = page.evaluate(ZOOM_OUT)
                opening.append(page.evaluate(PAINTED, "canvas[aria-busy=false]") - start)
        verdict(max(opening) < 1, f"a 24 h timeline of 21,600 turns opens in {_spread(opening)}")


def _memory(page) -> tuple[float, int]:
    tools = page.context.new_cdp_session(page)
    tools.send("HeapProfiler.collectGarbage")
    used = tools.send("Runtime.getHeapUsage")["usedSize"] / 1e6
    nodes = tools.send("Memory.getDOMCounters")["nodes"]
    tools.detach()
    return used, nodes


def viewers(desk: Desk, browser, verdict: Verdicts, seconds: int = 30) -> None:
    """A real daemon. Each viewer asks for what a stream's page does; one more never reads."""

    def view(stream: str) -> None:
        with suppress(httpx.HTTPError), httpx.Client(base_url=desk.url, trust_env=False) as http:
            http.get("/api/timeline", params={"stream": stream, "start": time.time() - 1200})
            with http.stream("GET", "/page/live", params={"stream": stream}) as feed:
                for line in feed.iter_lines():
                    heard.add((threading.get_ident(), int(time.time()) if line else 0))

    def watch() -> tuple[float, float, float]:
        def used() -> tuple[float, float]:
            return rack.cpu_seconds(), sum(psutil.Process(desk.dashboard.pid).cpu_times()[:2])

        before, lags = used(), []
        for _ in range(seconds * 2):
            time.sleep(0.5)
            lags += [stream["lag"] for stream in rack.status()["streams"]]
        daemon, dashboard = (100 * (b - a) / seconds for a, b in zip(before, used(), strict=True))
        return statistics.mean(lags), daemon, dashboard

    with wave.open(str(source := desk.folder / "bulletins.wav"), "wb") as file:
        file.setparams((1, 2, 16_000, 0, "NONE", ""))
        file.writeframes(bulletin() * 4)
    names, heard = [f"news-{number}" for number in range(12)], set()
    rack = Rack(desk.folder, dict.fromkeys(names, str(source)), 'profile = "builtin"')
    desk.start_dashboard()
    with rack.running():
        wait_for(lambda: sum(at > 5 for at in _summaries(desk, "at")) == len(names))
        alone = watch()
        with socket.create_connection(("127.0.0.1", desk.port)) as stalled:
            stalled.sendall(b"GET /api/events HTTP/1.1\r\nHost: localhost\r\n\r\n")
            for number in range(20):
                threading.Thread(target=view, args=[names[number % 12]], daemon=True).start()
            watched = watch()
    verdict(
        watched[0] < alone[0] + 0.05 and len(heard) > 20 * seconds * 0.8,
        "; ".join(
            f"with {count} viewers, lag {lag:.2f} s, daemon {daemon:.1f}% and dashboard {own:.1f}%"
            for count, (lag, daemon, own) in ((0, alone), (20, watched))
        ),
    )


def _summaries(desk: Desk, field: str) -> list:
    return [stream[field] for stream in desk.http.get("/api/streams").json()["streams"]]


def _spread(seconds: list[float]) -> str:
    return f"{1000 * statistics.median(seconds):.0f} ms, at worst {1000 * max(seconds):.0f} ms"


def main() -> None:
    parts = {part.__name__: part for part in (overview, day, viewers)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only, verdict = parser.parse_args().only, Verdicts()
    for name in [only] if only else parts:
        with tempfile.TemporaryDirectory() as f, Desk(Path(f)) as desk, chromium() as browser:
            parts[name](desk, browser, verdict)
    verdict.exit()


if __name__ == "__main__":
    main()
