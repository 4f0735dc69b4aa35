"""Kills the daemon and its workers at random moments, and stops icecast2 and PulseAudio under it.

    python benchmarks/crashes.py [--kills 100] [--seed 1]

It takes about a quarter of an hour. The state, the log and what was heard stay in WORK/crashes.
"""

import json
import random
import shutil
import subprocess
import tempfile
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path

from common import STREAMDIAR, Yardstick, parser
from contradictions import Audit
from load import recording
from rack import Rack, Verdicts, transmitter

# isort: split
import msgpack
import numpy as np
import psutil
import zmq
from processes import DEMO, free_port, wait_for
from recordings import read, resampled, save
from servers import icecast, play, pulseaudio, trickle

from streamdiar.client import Subscriber
from streamdiar.events import from_wire

FILE_SPEED = 25  # so that a kill often falls between storing an event and publishing it
CALM_SECONDS = 35  # in which fingerprints are saved, so that repeats cross a crash too
OUTAGE_SECONDS = 20  # long enough for the back-off to reach its limit


@contextmanager
def listening(rack: Rack) -> Iterator[tuple[list[dict], list[dict]]]:
    """What the client delivers, and what a bare socket hears, from before the daemon starts."""
    delivered, published, done = [], [], threading.Event()

    def deliver() -> None:
        with closing(Subscriber(rack.events, view_seconds=None)) as subscriber:
            while (message := subscriber.receive_map(1)) or not done.is_set():
                delivered.extend([message] if message else [])

    def overhear() -> None:
        with zmq.Context() as context, context.socket(zmq.SUB) as bare:
            bare.subscribe(b"")
            bare.connect(rack.events)
            while (waiting := bare.poll(1000)) or not done.is_set():
                published.extend([msgpack.unpackb(bare.recv_multipart()[1])] if waiting else [])

    threads = [threading.Thread(target=each) for each in (deliver, overhear)]
    for thread in threads:
        thread.start()
    try:
        yield delivered, published
    finally:
        done.set()
        for thread in threads:
            thread.join()


def kill_at_random(rack: Rack, kills: int, chance: random.Random, verdict: Verdicts) -> None:
    killed, orphans = Counter(), []
    while killed.total() < kills:
        if chance.random() < 0.8:  # otherwise it may still be starting, or mending the last kill
            wait_for(lambda: all(each["state"] != "starting" for each in rack.status()["streams"]))
        if killed.total() % 25 == 0:
            time.sleep(CALM_SECONDS)
        time.sleep(chance.expovariate(1 / 2.5))
        if rack.daemon.poll() is not None:
            raise SystemExit(f"the daemon ended by itself; see {rack.log}")
        children = psutil.Process(rack.daemon.pid).children(recursive=True)
        if children and chance.random() < 0.5:
            with suppress(psutil.NoSuchProcess):
                chance.choice(children).kill()
                killed["workers"] += 1
        else:
            rack.daemon.kill()
            rack.daemon.wait()
            killed["daemon"] += 1
            orphans += children
            rack.start()
    wait_for(lambda: all(each["state"] == "running" for each in rack.status()["streams"]))
    time.sleep(10)
    left = [each.pid for each in orphans if each.is_running() and each.status() != "zombie"]
    verdict(not left, f"after kills of {dict(killed)}, workers left behind: {left}")


def by_stream(messages: list[dict], heartbeats: bool = False) -> dict[str, list[dict]]:
    streams = defaultdict(list)
    for message in messages:
        if heartbeats or message["type"] != "heartbeat":
            streams[message["stream"]].append(message)
    return streams


def judge(rack: Rack, delivered: list[dict], published: list[dict], verdict: Verdicts) -> None:
    rack.log.with_name("delivered.jsonl").write_text("\n".join(map(json.dumps, delivered)))
    export = subprocess.check_output([*STREAMDIAR, "export", "--state", rack.state])
    stored = by_stream([json.loads(line) for line in export.splitlines()])
    got, heard = by_stream(delivered), by_stream(published)
    numbered = all(
        [(each["run"], each["seq"]) for each in events]
        == [(events[0]["run"], seq + 1) for seq in range(len(events))]
        for events in got.values()
    )
    print(dict(Counter(each["type"] for each in delivered)))
    total = sum(map(len, stored.values()))
    verdict(numbered and got == stored and total, f"the client got each of {total} events once")
    missing = [
        each
        for name, events in heard.items()
        for each in events
        if stored[name][each["seq"] - 1 : each["seq"]] != [each]
    ]
    count = sum(map(len, heard.values()))
    verdict(count and not missing, f"{len(missing)} of {count} heard live are not in the journal")
    audits = [Audit(map(from_wire, events)) for events in by_stream(delivered, True).values()]
    owners = Counter(id_ for audit in audits for id_ in {*audit.spans, *audit.gone})
    reused = [f"{id_} is in two streams" for id_, streams in owners.items() if streams > 1]
    reused += [each for audit in audits for each in audit.reused]
    wrong = [each for audit in audits for each in audit.contradictions]
    verdict(
        not reused, "\n  ".join([f"{len(reused)} of {len(owners)} ids used again", *reused[:5]])
    )
    verdict(not wrong, "\n  ".join([f"{len(wrong)} contradictions", *wrong[:5]]))
    verdict("Traceback" not in rack.log.read_text(), "the log holds no traceback")


def outage(
    title: str, server: Callable[[], AbstractContextManager], folder: Path, verdict: Verdicts
) -> None:
    """`server` yields the source and the daemon's environment, the same each time."""

    def seconds_until(kind: str) -> float:
        began, seen = time.monotonic(), len(delivered)
        wanted = {"type": kind, "kind": "source_lost"}.items()
        wait_for(lambda: any(wanted <= each.items() for each in delivered[seen:]))
        return time.monotonic() - began

    with server() as (source, environment):
        rack = Rack(folder, {title: source}, 'profile = "builtin"')
    with listening(rack) as (delivered, published), rack.running(env=environment):
        seconds_until("alarm.raised")
        for _ in range(3):
            with server():
                back = seconds_until("alarm.cleared")
                time.sleep(8)
            noticed = seconds_until("alarm.raised")
            verdict(back <= 10, f"{title}: back in {back:.1f} s; its loss seen in {noticed:.1f} s")
            time.sleep(OUTAGE_SECONDS - noticed)
    judge(rack, delivered, published, verdict)


def outages(folder: Path, verdict: Verdicts) -> None:
    speech, port = read(DEMO), free_port()
    bare = {"bit_rate": 128_000, "options": {"write_xing": "0", "id3v2_version": "0"}}
    mp3 = save(folder / "a.mp3", resampled(speech, 48_000), 48_000, "libmp3lame", **bare)
    data = mp3.read_bytes()
    frames = (data[at : at + 384] for at in range(0, len(data), 384))  # 24 ms each
    np.stack([speech, speech], axis=1).tofile(folder / "a.f32")

    @contextmanager
    def radio() -> Iterator[tuple]:
        with icecast(folder, port) as (address, feed), trickle(feed.sendall, frames, 0.024):
            yield address, None

    @contextmanager
    def card() -> Iterator[tuple]:
        with pulseaudio(folder) as environment, play(folder / "a.f32", environment):
            yield "device:pulse", environment

    for title, server in (("icecast2", radio), ("PulseAudio", card)):
        (folder / title).mkdir()
        outage(title, server, folder / title, verdict)


def main() -> None:
    options = parser(__doc__.splitlines()[0])
    options.add_argument("--kills", type=int, default=100)
    options.add_argument("--seed", type=int, default=1)
    options.add_argument("--only", choices=["kills", "outages"])
    arguments, verdict, port = options.parse_args(), Verdicts(), free_port()
    if arguments.only != "outages":
        path = recording(Yardstick(arguments), "wav").resolve()
        shutil.rmtree(folder := path.with_name("crashes"), ignore_errors=True)
        folder.mkdir()
        sources = {f"live-{n}": f"http://127.0.0.1:{port}/{n}" for n in range(4)}
        settings = f'profile = "builtin"\nworkers = 2\nspeed = {FILE_SPEED}'
        rack = Rack(folder, sources | {"file": str(path)}, settings)
        with transmitter(path, port, len(sources)), listening(rack) as heard, rack.running():
            kill_at_random(rack, arguments.kills, random.Random(arguments.seed), verdict)
        judge(rack, *heard, verdict)
    if arguments.only != "kills":
        with tempfile.TemporaryDirectory() as name:
            outages(Path(name), verdict)
    verdict.exit()


if __name__ == "__main__":
    main()
