"""What capture alone costs: many feeds from a sender in another process, paced in real time.

python benchmarks/capture.py [--streams 200] [--seconds 20] [--steps 2]
"""

import argparse
import io
import multiprocessing
import socket
import time
from contextlib import suppress

import av
import numpy as np

from streamdiar.acoustics.units import SAMPLE_RATE
from streamdiar.capture import Lost, SourceSpec, read_recording
from streamdiar.cli.demo import RECORDING
from streamdiar.service.feed import Feed

FORMS = {
    "WAV, 16 kHz mono": ("wav", "pcm_s16le", 16_000, "mono"),
    "WAV, 48 kHz stereo": ("wav", "pcm_s16le", 48_000, "stereo"),
    "AAC in MPEG-TS, 48 kHz stereo": ("mpegts", "aac", 48_000, "stereo"),
}
SENDS_A_SECOND = 10
WARM_UP_SECONDS = 4
MOST_OF_A_CORE = 0.5  # for 200 streams of the first form


def encode(seconds: float, muxer: str, codec: str, rate: int, layout: str) -> bytes:
    samples = np.resize(np.concatenate(list(read_recording(RECORDING))), int(seconds * SAMPLE_RATE))
    frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
    frame.sample_rate, frame.pts = SAMPLE_RATE, 0
    file = io.BytesIO()
    with av.open(file, "w", format=muxer) as container:
        track = container.add_stream(codec, rate=rate, layout=layout)
        container.mux([*track.encode(frame), *track.encode(None)])
    return file.getvalue()


def serve(server: socket.socket, data: bytes, seconds: float) -> None:
    size = len(data) / seconds / SENDS_A_SECOND
    listeners: dict[socket.socket, int] = {}
    server.setblocking(False)
    began = time.monotonic()
    for tick in range(1 << 30):
        time.sleep(max(0.0, began + tick / SENDS_A_SECOND - time.monotonic()))
        with suppress(BlockingIOError):
            while listener := server.accept()[0]:
                listener.sendall(b"HTTP/1.0 200 OK\r\n\r\n")
                listeners[listener] = tick
        for listener, first in listeners.items():
            with suppress(OSError):
                start, end = (round((tick - first + step) * size) for step in (0, 1))
                listener.sendall(data[start:end])


def measure(form: str, streams: int, seconds: float) -> tuple[float, int]:
    """CPU seconds for each second of each stream, and the number of gaps."""
    length = seconds + 10 * WARM_UP_SECONDS
    with socket.create_server(("127.0.0.1", 0), backlog=streams) as server:
        arguments = (server, encode(length, *FORMS[form]), length)
        sender = multiprocessing.Process(target=serve, args=arguments, daemon=True)
        sender.start()
        spec = SourceSpec(f"http://127.0.0.1:{server.getsockname()[1]}/radio")
    feeds = [Feed(spec, 1, 600) for _ in range(streams)]
    for feed in feeds:
        feed.one_of_many = True
        feed.start(lambda: None)
        time.sleep(WARM_UP_SECONDS / 2 / streams)
    time.sleep(WARM_UP_SECONDS / 2)
    cpu, written = time.process_time(), sum(feed.ring.written for feed in feeds)
    time.sleep(seconds)
    cpu, written = time.process_time() - cpu, sum(feed.ring.written for feed in feeds) - written
    blocks = [block for feed in feeds for block in feed.ring.take(feed.ring.held)]
    for feed in feeds:
        feed.stop()
    for feed in feeds:
        feed.join(time.monotonic() + 1)
    sender.kill()
    cost = cpu / (written / SAMPLE_RATE)
    gaps = sum(isinstance(block, Lost) for block in blocks)
    print(f"{streams} of {form}: {cost * 1000:.2f} ms a stream-second, {gaps} gaps")
    return cost, gaps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=200)
    parser.add_argument("--seconds", type=float, default=20)
    options = parser.parse_args()
    first, *heavier = FORMS
    cost, gaps = measure(first, options.streams, options.seconds)
    for form in heavier:
        gaps += measure(form, max(1, options.streams // 4), options.seconds)[1]
    verdict = "pass" if 200 * cost < MOST_OF_A_CORE and not gaps else "FAIL"
    print(f"200 streams of the first take {200 * cost:.2f} of a core: {verdict}")


if __name__ == "__main__":
    main()
