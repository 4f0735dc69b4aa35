"""Each command, Python call, request and page, on a small input, a usual one, and ten times that.

    python benchmarks/interfaces.py [--peer]

It takes about ten minutes. The audio is corpus/radio, on which nothing was trained or tuned.
"""

import shutil
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from common import SHARED, STREAMDIAR, TOOLS, Yardstick, measured, parser, table
from dashboard import WALL, ZOOM_OUT, seconds_to
from rack import Rack

# isort: split
import numpy as np
from dashboard_desk import Desk, chromium
from processes import wait_for
from recordings import RATE, read, save
from scipy.signal import resample_poly

from streamdiar import Control, Diarizer, Subscriber, load_models


class Size(NamedTuple):
    minutes: int  # of a programme
    sample_seconds: int  # of a clip, and of speech to enrol
    people: int


SIZES = {"Small": Size(1, 10, 2), "Usual": Size(15, 30, 20), "Ten times": Size(150, 300, 200)}
SPEECH_BEGINS = 60 * RATE

Figures = Iterator[tuple[str, str]]


def radio() -> np.ndarray:
    """The corpus has one hour. At two other speeds, it is other voices and no repeat."""
    hour = np.concatenate([read(path) for path in sorted(SHARED.glob("corpus/radio/*.mp3"))])
    return np.concatenate([hour, *(resample_poly(hour, up, 9) for up in (8, 10))])


def run(*words: object) -> str:
    usage = measured([*STREAMDIAR, *words])
    return f"{usage.wall_seconds:.2f} s, {usage.peak_mb:.0f} MB"


def timed(call: Callable[[], object]) -> str:
    began = time.monotonic()
    call()
    return in_time(time.monotonic() - began)


def in_time(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{1000 * seconds:.0f} ms"


def files(show: Path, models: Path) -> Figures:
    diarize = ["diarize", show, "--out", show.parent / "out"]
    for method in ("psm", "mixture-turns"):
        yield f"`diarize --method {method}`", run(*diarize, "--method", method)
    yield "`diarize`, `builtin`", run(*diarize, "--profile", "builtin")
    first = shutil.copy(result := show.parent / "out" / "show.rttm", show.parent)
    yield "`diarize`, `neural`", run(*diarize, "--profile", "neural", "--models", models)
    yield "`score`", run("score", first, result)


def state_folder(rack: Rack, audio: np.ndarray, size: Size) -> Figures:
    folder, state = rack.state.parent, ["--state", rack.state]
    speech, builtin = audio[SPEECH_BEGINS:], ["--profile", "builtin"]
    sample = save(folder / "sample.wav", speech[: size.sample_seconds * RATE])
    yield "`clips add`", run("clips", "add", "opening", sample, *state)
    yield "`people add`", run("people", "add", "host", sample, *state, *builtin)
    # Music, which cannot be enrolled, comes after twenty of these.
    voices = [speech[n % 20 * 20 * RATE + n :][: 20 * RATE] for n in range(size.people)]
    rows = [f"p{n},{save(folder / f'{n}.wav', voice)}" for n, voice in enumerate(voices)]
    (people := folder / "people.csv").write_text("\n".join(["key,file", *rows]))
    yield "`people import`", run("people", "import", people, "--state", folder / "list", *builtin)
    yield "`run --speed inf`, recording", run("run", "--config", rack.config, "--speed", "inf")
    yield "`export`", run("export", *state)
    yield "`report --detailed`", run("report", "--detailed", "--format", "csv", *state)
    yield "`people unnamed`", run("people", "unnamed", *state)
    fifth = ["--stream", "show", "--from", 0, "--to", 12 * size.minutes]
    yield "`cut`, a fifth of it", run("cut", *fifth, "--out", folder / "part.opus", *state)
    whole = ["show", 0, 60 * size.minutes, "--person", "host", "--why", "to time it"]
    yield "`correct range`, all of it", run("correct", "range", *whole, *state)


def python(audio: np.ndarray) -> Figures:
    models = load_models("builtin")
    for name, samples in (("20 ms", RATE // 50), ("10 s", 10 * RATE)):
        engine = Diarizer(models)
        pushes = map(engine.push, audio.reshape(-1, samples))
        yield f"`Diarizer.push`, {name} at a time", timed(lambda each=pushes: list(each))
    yield "`save` and `restore`", timed(lambda: Diarizer.restore(engine.save(), models))


def sockets_and_page(rack: Rack, desk: Desk) -> Figures:
    """A daemon on the state that `run` left. Its stream waits on standard input."""

    def catch_up() -> None:
        with Subscriber(rack.events, control=rack.control) as subscriber:
            while subscriber.receive().seq < stream["seq"]:
                pass

    with rack.running(stdin=subprocess.PIPE), chromium() as browser:
        (stream,), control = rack.status()["streams"], Control(rack.control)
        start, end = stream["utc"] - stream["at"], stream["utc"]
        yield "`status`", run("status", "--state", rack.state)
        yield "`Subscriber`, the whole journal", timed(catch_up)
        for name, fields in {
            "snapshot": {"seconds": 3600},
            "timeline": {"stream": "show", "start_utc": start, "end_utc": end},
            "report": {"detailed": True},
        }.items():
            yield f"The `{name}` request", timed(lambda n=name, f=fields: control.request(n, **f))
        desk.start_dashboard()
        wait_for(
            lambda: all(desk.http.get("/api/streams").json()[k] for k in ("connected", "streams"))
        )
        period = {"stream": "show", "start": start, "end": end}
        yield (
            "`GET /api/timeline`",
            timed(lambda: desk.http.get("/api/timeline", params=period).raise_for_status()),
        )
        page, drawn = browser.new_page(viewport=WALL), "canvas[aria-busy=false]"
        address = f"{desk.url}/#/stream?name=show"
        yield (
            "Opening the stream's page",
            in_time(seconds_to(page, drawn, lambda: page.goto(address))),
        )
        zooming = seconds_to(page, drawn, lambda: page.evaluate(ZOOM_OUT))
        yield "Zooming out to all of it", in_time(zooming)


def measure(size: Size, audio: np.ndarray, yardstick: Yardstick, peer: bool) -> Figures:
    settings, aired = (
        'profile = "builtin"\nrecording.enabled = true',
        audio[: size.minutes * 60 * RATE],
    )
    with tempfile.TemporaryDirectory() as name, Desk(folder := Path(name)) as desk:
        show = save(folder / "show.wav", aired)
        if peer and size.minutes <= SIZES["Usual"].minutes:
            diart = [yardstick.python, TOOLS / "run_peer.py", "diart", "--out", folder, show]
            usage = measured(diart)
            yield "diart", f"{usage.wall_seconds:.1f} s, {usage.peak_mb:.0f} MB"
        yield from files(show, yardstick.models())
        yield from state_folder(Rack(folder, {"show": str(show)}, settings), audio, size)
        yield from python(aired)
        yield from sockets_and_page(Rack(folder, {"show": "-"}, settings), desk)


def main() -> None:
    options = parser(__doc__.splitlines()[0])
    options.add_argument("--peer", action="store_true", help="time diart too: three minutes more")
    options.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    arguments, audio, rows = options.parse_args(), radio(), defaultdict(dict)
    yardstick = Yardstick(arguments)
    # A malformed endpoint makes `listen` exit just after it has loaded everything.
    for words in (["--help"], ["listen", "nowhere"]):
        starts = [measured([*STREAMDIAR, *words], check=False).wall_seconds for _ in range(9)]
        print(f"`{words[0]}` starts in {in_time(np.median(starts))}")
    for name in arguments.sizes:
        for row, figure in measure(SIZES[name], audio, yardstick, arguments.peer):
            rows[row][name] = figure
            print(f"{name}: {row}: {figure}", flush=True)
    table(
        ["", *arguments.sizes],
        ([row, *(cells.get(name, "") for name in arguments.sizes)] for row, cells in rows.items()),
    )


if __name__ == "__main__":
    main()
