"""A daemon with a configuration file and a state folder, heard with no help from the client."""

import itertools
import json
import os
import time
from collections import defaultdict
from contextlib import contextmanager

import numpy as np
import pytest
import zmq
from processes import DEMO, PATIENCE_SECONDS, Station
from recordings import RATE, read, save
from servers import sender

from streamdiar.client import Control
from streamdiar.events import from_wire, unpack
from streamdiar.store.journal import read_journal

# Python runs these as it starts. Each `{}` is a statement to put before the real work.
BEFORE_ANALYSING = """
import os, sys, time
if {{"run", "streamdiar.service.worker"}} & set(sys.orig_argv):
    from streamdiar.service.jobs import Analyse
    sound = Analyse.run
    def run(job, shop):
        seconds = sum(len(each) for each in job.blocks if hasattr(each, "dtype")) / 16000
        now = shop.engines[job.stream].now
        {}
        return sound(job, shop)
    Analyse.run = run
"""
BEFORE_CLASSIFYING = """
import itertools, time
from streamdiar.acoustics.hearing import Hearing
sound, calls = Hearing.classify, itertools.count()
def classify(hearing, networks):
    {}
    return sound(hearing, networks)
Hearing.classify = classify
"""
BEFORE_DECODING = """
import os, time
from streamdiar.capture.convert import Converter
time.process_time = time.monotonic  # as if it had a core to itself, and used it all
sound = Converter.convert
def convert(converter, frame):
    seconds = frame.samples / frame.sample_rate
    {}
    return sound(converter, frame)
Converter.convert = convert
"""
IN_A_COMMIT = """
import os, time
from streamdiar.store.journal.view import ViewWriter
sound = ViewWriter.store
def store(view, numbered):
    if numbered.entry.events:
        {}
    return sound(view, numbered)
ViewWriter.store = store
"""
AFTER_A_COMMIT = """
import os, time
from streamdiar.store.journal.seal import Seal
sound, counts = Seal.set, set()
def set_(seal, stored):
    if stored not in counts:
        {}
    counts.add(stored)
    return sound(seal, stored)
Seal.set = set_
"""


class Wire:
    """A bare SUB socket, so that nothing is put in order or fetched again."""

    def __init__(self, endpoint):
        self.socket = zmq.Context.instance().socket(zmq.SUB)
        self.socket.linger = 0
        self.socket.subscribe("")
        self.socket.connect(endpoint)

    def receive(self, seconds):
        if self.socket.poll(int(seconds * 1000)):
            return from_wire(unpack(self.socket.recv_multipart()[1]))
        return None


class Installation(Station):
    def __init__(self, sockets, folder):
        super().__init__(sockets)
        self.subscriber.close()
        self.subscriber = Wire(self.events)
        self.folder, self.state, self.config = folder, folder / "state", folder / "c.toml"
        self.ask = Control(self.control, PATIENCE_SECONDS).request

    def configure(self, settings="", **sources):
        tables = [
            f"[[streams]]\nname = '{name}'\nsource = {json.dumps(str(source))}"
            for name, source in sources.items()
        ]
        self.config.write_text("\n".join([f"state = '{self.state}'", settings, *tables]))

    def run(self, *arguments, sabotage=None, place=BEFORE_ANALYSING, **options):
        if sabotage:
            (self.folder / "sitecustomize.py").write_text(place.format(sabotage))
            options["env"] = os.environ | {"PYTHONPATH": str(self.folder)}
        return self.daemon("--config", self.config, *arguments, **options)

    def stop(self, daemon):
        daemon.terminate()
        log = self.finish(daemon)
        assert daemon.returncode == 0, log
        return log

    def hear(self, kind, condition=lambda _: True, /, **fields):
        return self.listen_until(
            lambda event: (
                event.type == kind and fields.items() <= vars(event).items() and condition(event)
            )
        )

    def of(self, stream, kind=None):
        return [e for e in self.heard if e.stream == stream and kind in (None, e.type)]

    def status(self, stream):
        return next(each for each in self.ask("status")["streams"] if each["name"] == stream)

    def journal(self):
        streams = defaultdict(list)
        with read_journal(self.state) as reader:
            for _, packed in reader.stored_after(0, 1_000_000):
                event = from_wire(unpack(packed))
                streams[event.stream].append(event)
        return streams


@pytest.fixture
def site(socket_folder, tmp_path):
    site = Installation(socket_folder, tmp_path)
    with site.subscriber.socket:
        yield site


@pytest.fixture(scope="session")
def talk(tmp_path_factory):
    """A recording that begins with speech, and goes on for minutes."""
    speech = read(DEMO)[5 * RATE : 19 * RATE]
    return save(tmp_path_factory.mktemp("talk") / "talk.wav", np.tile(speech, 24))


@contextmanager
def radio(port=0):
    """The address of a station that plays the demo over and over, in real time."""
    pcm = (read(DEMO)[5 * RATE : 35 * RATE] * 32767).astype("<i2")
    header = b"RIFF\xff\xff\xff\xffWAVEfmt \x10\0\0\0\1\0\1\0"
    header += np.array([RATE, 2 * RATE], "<u4").tobytes() + b"\2\0\x10\0data\xff\xff\xff\xff"
    blocks, began = pcm.reshape(-1, RATE // 5), time.monotonic()

    def serve(send, _):
        send(header)
        for number in itertools.count(int((time.monotonic() - began) * 5)):
            time.sleep(max(0, began + (number + 1) / 5 - time.monotonic()))
            send(blocks[number % len(blocks)].tobytes())

    with sender(serve, port) as address:
        yield address


def assert_sound(events):
    """A stream's whole journal: one run with no holes, nothing left open, and no id used again."""
    assert [(e.run, e.seq) for e in events] == [(events[0].run, n + 1) for n in range(len(events))]
    assert [e.at for e in events] == sorted(e.at for e in events)
    started = [e.id for e in events if e.type == "turn.started"]
    assert len(started) == len(set(started))
    latest = {e.id: e for e in events if hasattr(e, "id")}
    assert not [e for e in latest.values() if getattr(e, "end", 0) is None]
    gone = set()
    for event in events:
        assert gone.isdisjoint({getattr(event, "speaker", 0), getattr(event, "into", 0)})
        if event.type == "speaker.merged":
            gone.add(event.speaker)
