"""How fast events are caught up with and forwarded, and what they weigh.

    python benchmarks/fleet.py [--events N] [--cluster] [AUDIO...]

The events are the engine's own, from the audio (by default the demo), stored over and over. Needs
nats-server and the fleet extra.
"""

import argparse
import asyncio
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from subprocess import DEVNULL
from types import SimpleNamespace

import msgpack
import nats
import psutil
from common import ROOT, STREAMDIAR, table

sys.path.insert(0, str(ROOT / "tests"))

from processes import free_port

from streamdiar import Diarizer, Subscriber, read_recording
from streamdiar.cli.demo import RECORDING
from streamdiar.events import Heartbeat, TimedEvent, to_wire
from streamdiar.fleet import subscribe
from streamdiar.service.sockets import Sockets
from streamdiar.store.journal import Entry, Journal

MACHINES = ("north", "south", "west")
STREAMS = 10
LIVE_STREAMS, LIVE_SECONDS, TICKS = 200, 15, 20
CATCH_UP_TARGET, FORWARD_TARGET = 20_000, 5_000


def analyse(paths: list[Path]) -> tuple[list, float]:
    events, seconds, now = [], 0.0, time.time()
    for path in paths:
        diarizer = Diarizer()
        found = [event for samples in read_recording(path) for event in diarizer.push(samples)]
        events += [as_live(event, now + seconds) for event in found + diarizer.finish()]
        seconds += diarizer.now
    return events, seconds


def as_live(event, origin: float):
    if not isinstance(event, TimedEvent):
        return event
    return replace(event, start_utc=origin + event.start, end_utc=event.end and origin + event.end)


def stand_in(folder: Path) -> SimpleNamespace:
    """As much of a daemon as a forwarder asks for."""
    return SimpleNamespace(folder=folder, status=lambda: {"streams": []})


def serve_journal(folder: Path, events: list, count: int, cleanup: ExitStack) -> list[str]:
    """A daemon's journal and sockets. Returns the options that lead to them."""
    folder.mkdir()
    with closing(Journal(folder)) as journal:
        for number in range(STREAMS):
            some = list(islice(cycle(events), count // STREAMS))
            journal.append([Entry(f"channel-{number}", some, some[-1].at, time.time())])
    sockets = cleanup.enter_context(closing(Sockets(f"ipc://{folder}/e", f"ipc://{folder}/c")))
    sockets.serve(stand_in(folder))
    return ["--events", sockets.events_endpoint, "--control", sockets.control_endpoint]


def start(cleanup: ExitStack, *arguments: object) -> psutil.Popen:
    process = psutil.Popen([*map(str, arguments)], stdout=DEVNULL, stderr=DEVNULL)
    cleanup.callback(process.wait)
    cleanup.callback(process.kill)
    return process


def start_servers(folder: Path, count: int, cleanup: ExitStack) -> tuple[list, list[str]]:
    ports, routes = ([free_port() for _ in range(count)] for _ in range(2))
    peers = ",".join(f"nats://127.0.0.1:{route}" for route in routes)
    servers = []
    for port, route in zip(ports, routes, strict=True):
        options = ["-a", "127.0.0.1", "-p", port, "-js", "-sd", folder / str(port), "-n", port]
        if count > 1:
            options += ["--cluster_name", "c", "--cluster", f"nats://127.0.0.1:{route}"]
            options += ["--routes", peers]
        servers.append(start(cleanup, "nats-server", *options))
    return servers, [f"nats://127.0.0.1:{port}" for port in ports]


def cpu_seconds(processes: list) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def read(subscriber, count: int) -> tuple[float, float]:
    """Wall and CPU seconds for that many typed events, each checked to be the next."""
    reached: Counter = Counter()
    began, cpu = time.perf_counter(), time.process_time()
    with subscriber:
        for event in islice((e for e in subscriber if e.type != Heartbeat.type), count):
            reached[subscriber.source, event.stream] += 1
            if event.seq != reached[subscriber.source, event.stream]:
                raise SystemExit(f"out of order: {event}")
    return time.perf_counter() - began, time.process_time() - cpu


async def watch(addresses: list[str], count: int, processes: list) -> tuple[float, list, int]:
    """Seconds from the first stored event to the last, each group's CPU, and the bytes stored."""
    # The default pause after a refusal is long enough to miss the whole of the forwarding.
    eager = {"reconnect_time_wait": 0.02, "max_reconnect_attempts": 1000}
    async with await nats.connect(addresses, error_cb=ignore, **eager) as client:
        began, states = None, []
        while sum(state.messages for state in states) < count:
            await asyncio.sleep(0.05)
            with suppress(nats.errors.Error):
                stores = await client.jetstream(timeout=0.2).streams_info()
                states = [s.state for s in stores if s.config.name.startswith("streamdiar-")]
            if began is None and any(state.messages for state in states):
                began, first = time.perf_counter(), sum(state.messages for state in states)
                used = [cpu_seconds(group) for group in processes]
        scale = count / (count - first)
        used = [(cpu_seconds(group) - u) * scale for group, u in zip(processes, used, strict=True)]
        return (time.perf_counter() - began) * scale, used, sum(state.bytes for state in states)


def play_live(folder: Path, events: list, rate: float, addresses: list[str], servers: list) -> list:
    """The shares of a core that one machine's real-time flow takes: forwarder, servers, reader."""
    folder.mkdir()
    with ExitStack() as cleanup:
        journal = cleanup.enter_context(closing(Journal(folder)))
        sockets = cleanup.enter_context(closing(Sockets(f"ipc://{folder}/e", f"ipc://{folder}/c")))
        sockets.serve(stand_in(folder))
        forward = ["forward", *addresses, "--machine", "live", "--events", sockets.events_endpoint]
        listen = ["listen", *addresses, "--json", "--stream", "live/"]
        groups = [[start(cleanup, *STREAMDIAR, *forward)], servers]
        groups.append([start(cleanup, *STREAMDIAR, *listen)])
        source, names = cycle(events), [f"channel-{n}" for n in range(LIVE_STREAMS)]
        speaking = cycle(names)
        for tick in range(2 * LIVE_SECONDS * TICKS):
            if tick == LIVE_SECONDS * TICKS:  # the first half is for starting
                used = [cpu_seconds(group) for group in groups]
            at, count = tick / TICKS, round(rate * LIVE_STREAMS / TICKS)
            entries = [Entry(next(speaking), [next(source)], at, 0.0) for _ in range(count)]
            for event in journal.append(entries):
                sockets.publish(event)
            for name in names[tick % TICKS :: TICKS]:
                place = {"stream": name, **journal.cursor(name)._asdict()}
                sockets.publish(Heartbeat(at=at, **place, utc=at, lag=0.0, final_before=0.0))
            time.sleep(1 / TICKS)
        return [(cpu_seconds(g) - u) / LIVE_SECONDS for g, u in zip(groups, used, strict=True)]


async def ignore(_: Exception) -> None:
    """Servers refuse connections while they start."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("audio", nargs="*", type=Path, default=[RECORDING])
    parser.add_argument("--events", type=int, default=50_000, help="for each of three machines")
    parser.add_argument("--cluster", action="store_true", help="three servers, three replicas")
    options = parser.parse_args()
    each = options.events // STREAMS * STREAMS
    total, replicas = each * len(MACHINES), 3 if options.cluster else 1
    events, audio_seconds = analyse(options.audio)

    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        daemons = {name: serve_journal(folder / name, events, each, cleanup) for name in MACHINES}
        _, endpoint, _, control = daemons[MACHINES[0]]
        catch_up = read(Subscriber(endpoint, control=control), each)
        servers, addresses = start_servers(folder, replicas, cleanup)
        forward = [*STREAMDIAR, "forward", *addresses, "--replicas", replicas, "--machine"]
        forwarders = [start(cleanup, *forward, name, *daemons[name]) for name in MACHINES]
        seconds, used, stored = asyncio.run(watch(addresses, total, [forwarders, servers]))
        reading = read(subscribe(*addresses), total)
        live = play_live(folder / "live", events, len(events) / audio_seconds, addresses, servers)

    rows = [
        ("catch-up from a daemon (CPU of both ends)", each, *catch_up),
        ("three forwarders", total, seconds, used[0]),
        (f"{replicas} nats-server, storing", total, seconds, used[1]),
        ("one reader of JetStream", total, *reading),
    ]
    table(
        ["step", "events a second", "CPU µs an event"],
        [(name, round(count / wall), round(cpu / count * 1e6)) for name, count, wall, cpu in rows],
    )
    print(f"cores for {LIVE_STREAMS} streams in real time:", end=" ")
    print("forwarder {:.3f}, nats-server {:.3f}, listen {:.3f}".format(*live))
    beat = Heartbeat(at=1.5, stream="channel-0", run="0" * 16, utc=1.5, lag=0.5, final_before=1.5)
    print(f"{len(events) / audio_seconds:.2f} events a second of audio, over {audio_seconds:.0f} s")
    print(f"{stored / total:.0f} bytes an event in JetStream")
    print(f"{len(msgpack.packb(to_wire(beat) | {'machine': 'north'}))} bytes a heartbeat")
    passed = each / catch_up[0] >= CATCH_UP_TARGET and total / seconds >= FORWARD_TARGET
    print(
        f"catch-up {CATCH_UP_TARGET}/s, forwarding {FORWARD_TARGET}/s:",
        "pass" if passed else "FAIL",
    )
    raise SystemExit(not passed)


if __name__ == "__main__":
    main()
