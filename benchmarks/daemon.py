"""Event latency, memory and CPU of a daemon with one live stream. Linux only.

    python benchmarks/daemon.py

It takes about two minutes, and needs what the tests need: pulseaudio and icecast2.
"""

import os
import re
import statistics
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path

from rack import readiness

# isort: split
import numpy as np
import psutil
from processes import DEMO, Station
from recordings import read, resampled, save
from servers import icecast, play, pulseaudio, trickle

from streamdiar import Control

LISTEN_SECONDS = 38


def cpu_seconds(pid: int) -> float:
    return sum(psutil.Process(pid).cpu_times()[:2])


def peak_megabytes(pid: int) -> float:
    return int(re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1e3


def live(
    title: str,
    folder: Path,
    source: object,
    begin: Callable[[ExitStack, float], float | None],
    env: Mapping[str, str] = os.environ,
) -> None:
    """`begin` starts the audio, and returns the UTC time of the timeline's 0, if it can know it."""
    station, launched = Station(folder), time.time()
    with (
        readiness(folder) as (notifying, wait_until_ready),
        station.subscriber,
        station.daemon(source, env={**env, **notifying}) as daemon,
        ExitStack() as stack,
    ):
        wait_until_ready()
        started = time.time()  # a file begins to play now
        origin = begin(stack, started)
        pids = [daemon.pid, *Control(station.control).status()["workers"]]
        idle = sum(map(cpu_seconds, pids))
        delays = []
        while (event := station.listen_until(lambda _: True)).at < LISTEN_SECONDS:
            if event.type != "heartbeat":
                origin = origin or event.start_utc - event.start
                delays.append(1e3 * (time.time() - origin - event.at))
        share = (sum(map(cpu_seconds, pids)) - idle) / event.at
        print(
            f"{title}: ready in {started - launched:.1f} s; {len(delays)} events, late by "
            f"{statistics.median(delays):.0f} ms (median), {max(delays):.0f} ms (worst); "
            f"{share:.1%} of a core; peak MB {[round(peak_megabytes(pid)) for pid in pids]}",
            flush=True,
        )
        daemon.terminate()
        station.finish(daemon)


def from_card(folder: Path, speech: np.ndarray) -> None:
    np.stack([speech, speech], axis=1).tofile(folder / "demo.f32")
    with pulseaudio(folder) as environment:

        def begin(stack: ExitStack, _: float) -> None:
            stack.enter_context(play(folder / "demo.f32", environment))

        live("sound card", folder, "device:pulse", begin, env=environment)


def from_icecast(folder: Path, speech: np.ndarray) -> None:
    bare = {"write_xing": "0", "id3v2_version": "0"}
    wide = resampled(np.tile(speech, 2), 48_000)
    path = save(folder / "a.mp3", wide, 48_000, "libmp3lame", bit_rate=128_000, options=bare)
    data = path.read_bytes()
    frames = [data[at : at + 384] for at in range(0, len(data), 384)]  # 24 ms each
    with icecast(folder) as (address, feed):

        def begin(stack: ExitStack, _: float) -> float:
            # Icecast's burst on connect reaches back to the first frame.
            stack.enter_context(trickle(feed.sendall, frames, 0.024))
            return time.time()

        live("Icecast", folder, address, begin)


def main() -> None:
    speech = read(DEMO)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        live("file", folder, DEMO, lambda _, started: started)
        from_card(folder, speech)
        from_icecast(folder, speech)


if __name__ == "__main__":
    main()
