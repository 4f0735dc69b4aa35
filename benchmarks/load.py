"""Many live streams over loopback HTTP, in real time: start-up, drops, lag, CPU and memory.

    python benchmarks/load.py --streams 200
    python benchmarks/load.py --streams 50 --profile neural
    python benchmarks/load.py --streams 12 --profile neural --codec aac --full

Each takes eleven minutes, on a machine that does nothing else. Every stream plays its own part
of the news, talk and music programmes. `--seconds 0` only measures the start.
"""

import os
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from common import Yardstick, parser
from rack import Rack, Verdicts, readiness, transmitter

# isort: split
import numpy as np
from full_state import fill
from processes import free_port
from recordings import RATE, read, save
from scipy.signal import resample_poly

from streamdiar.client import Subscriber
from streamdiar.engine import load_models
from streamdiar.events import AlarmRaised, Event, Gap, Heartbeat
from streamdiar.service.config import load_config

STAGGER_SECONDS = 8  # a source that keeps the daemon waiting much longer counts as lost


def programme_audio(yardstick: Yardstick) -> np.ndarray:
    """Talk, music and news take turns every five minutes, so that any half holds all three."""
    whole = [read(path) for path in sorted(yardstick.programmes().glob("*-1.wav"), reverse=True)]
    return np.concatenate([np.array_split(each, 4)[part] for part in range(4) for each in whole])


def recording(yardstick: Yardstick, codec: str) -> Path:
    path = yardstick.work / {"wav": "load.wav", "aac": "load.ts"}[codec]
    if not path.exists():
        audio, partial = programme_audio(yardstick), path.with_stem("partial")
        if codec == "wav":
            save(partial, audio)
        else:  # as television sends it
            wide = resample_poly(audio, 3, 1)
            save(partial, [wide, 0.8 * wide], 3 * RATE, "aac", bit_rate=128_000)
        partial.rename(path)
    return path


def is_trouble(event: Event | None) -> bool:
    """The programmes have dead air, and a stream that has a past begins with a gap."""
    if isinstance(event, Gap):
        return event.reason != "restart"
    return isinstance(event, AlarmRaised) and event.kind != "dead_air"


def watch(rack: Rack, subscriber: Subscriber, seconds: float, verdict: Verdicts) -> None:
    began, cpu = time.monotonic(), rack.cpu_seconds()
    own_cpu = {each["name"]: each["cpu_seconds"] for each in rack.status()["streams"]}
    beats, first, troubles, count = defaultdict(list), {}, [], 0
    while time.monotonic() < began + seconds:
        event = subscriber.receive(1)
        count += event is not None and not isinstance(event, Heartbeat)
        if isinstance(event, Heartbeat):
            if event.at > first.setdefault(event.stream, event.at):  # its station is on air
                beats[event.stream].append((event.lag, time.monotonic() - event.at))
        elif is_trouble(event):
            troubles.append(event)
    seconds, status = time.monotonic() - began, rack.status()
    streams, megabytes = status["streams"], rack.megabytes()
    # A reader that falls behind leaves audio in its socket, where the daemon's `lag` misses it.
    lags = np.concatenate(
        [np.maximum(lag, late - late.min()) for lag, late in map(np.transpose, beats.values())]
    )
    engines = sum(each["cpu_seconds"] - own_cpu[each["name"]] for each in streams)
    print(
        f"{(rack.cpu_seconds() - cpu) / seconds:.2f} cores, {engines / seconds:.2f} of them in "
        f"engines; {count / seconds:.0f} events a second\n"
        f"{sum(megabytes):.0f} MB: daemon {megabytes[0]:.0f}, "
        f"{len(status['workers'])} workers of at most {max(megabytes[1:]):.0f}\n"
        f"speakers a stream: {np.mean([each['speakers'] for each in streams]):.0f}"
    )
    dropped = sum(each["dropped"] for each in streams)
    verdict(not dropped, f"{dropped:.1f} s of audio dropped in {seconds:.0f} s")
    verdict(not troubles, f"{len(troubles)} gaps and alarms {troubles[:1] or ''}")
    verdict(not status["worker_restarts"], f"{status['worker_restarts']} workers replaced")
    median, most, worst = np.percentile(lags, [50, 99, 100])
    verdict(
        worst < 1 and len(beats) == len(streams),
        f"{len(beats)} streams lag {median:.2f} s (median), {most:.2f} (99%), {worst:.2f} (most)",
    )


def main() -> None:
    options = parser(__doc__.splitlines()[0])
    options.add_argument("--streams", type=int, default=200)
    options.add_argument("--profile", choices=["builtin", "neural"], default="builtin")
    options.add_argument("--codec", choices=["wav", "aac"], default="wav")
    options.add_argument("--full", action="store_true", help="begin with 48 h of history")
    options.add_argument("--seconds", type=float, default=600)
    arguments, verdict, port = options.parse_args(), Verdicts(), free_port()
    yardstick = Yardstick(arguments)
    models = yardstick.models().resolve() if arguments.profile == "neural" else None
    settings = f'profile = "{arguments.profile}"' + (f'\nmodels = "{models}"' if models else "")
    sources = {f"station-{n}": f"http://127.0.0.1:{port}/{n}" for n in range(arguments.streams)}
    path = recording(yardstick, arguments.codec)
    with (
        tempfile.TemporaryDirectory() as folder,
        readiness(Path(folder)) as (notifying, wait_until_ready),
        transmitter(path, port, len(sources), STAGGER_SECONDS),
    ):
        rack = Rack(Path(folder), sources, settings)
        if arguments.full:
            audio = programme_audio(yardstick)
            fill(rack.state, list(sources), load_models(arguments.profile, models), audio)
        hours = load_config(rack.config, {}).stream_settings().effective_horizon_hours
        print(f"history: {hours:.3g} h a stream, {'full' if arguments.full else 'empty'} at first")
        began = time.monotonic()
        with (
            Subscriber(rack.events, history=False, view_seconds=None) as events,
            rack.running(env=os.environ | notifying),
        ):
            wait_until_ready()
            ready = time.monotonic() - began
            verdict(ready <= (15 if arguments.full else 2), f"ready in {ready:.1f} s")
            if arguments.seconds:
                watch(rack, events, STAGGER_SECONDS + arguments.seconds, verdict)
            began = time.monotonic()
        verdict(not rack.daemon.returncode, f"stopped in {time.monotonic() - began:.1f} s")
        log = rack.log.read_text()
        verdict("Traceback" not in log, "the log holds no traceback. It ends:")
        print(*log.splitlines()[-5:], sep="\n")
    verdict.exit()


if __name__ == "__main__":
    main()
