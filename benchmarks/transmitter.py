"""Hundreds of live stations from one recording, on loopback HTTP, for about 2% of a core.

    python benchmarks/transmitter.py RECORDING PORT [STATIONS [STAGGER_SECONDS]]

The recording is a WAV, or AAC in MPEG-TS. Station /N plays it in real time from its own place in
the first half, and begins at its own moment within the stagger.
"""

import asyncio
import struct
import sys
import time
from contextlib import suppress
from pathlib import Path

import av
import numpy as np

BLOCK_SECONDS = 0.2


def blocks_of(path: Path) -> tuple[bytes, list[bytes]]:
    """What a listener gets first, and then the bytes of each BLOCK_SECONDS."""
    data = path.read_bytes()
    with av.open(path) as container:
        if path.suffix == ".wav":
            start, unknown = data.index(b"data") + 8, b"\xff" * 4
            (bytes_a_second,) = struct.unpack_from("<I", data, data.index(b"fmt ") + 16)
            header = data[:4] + unknown + data[8 : start - 4] + unknown
            cuts = range(start, len(data), round(bytes_a_second * BLOCK_SECONDS))
        else:
            placed = [each for each in container.demux(audio=0) if each.pos]
            times = [float(each.pts * each.time_base) for each in placed]
            firsts = np.searchsorted(times, np.arange(times[0], times[-1], BLOCK_SECONDS))
            header, cuts = b"", [placed[first].pos for first in firsts]
    return header, [data[cuts[at] : cuts[at + 1]] for at in range(len(cuts) - 1)]


async def transmit(path: Path, port: int, stations: int = 1, stagger: float = 0) -> None:
    header, blocks = blocks_of(path)
    epoch = None

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        nonlocal epoch
        with suppress(ConnectionError, asyncio.IncompleteReadError):
            request = await reader.readuntil(b"\r\n\r\n")
            share = int(request.split()[1][1:]) / stations % 1
            epoch = epoch or time.monotonic()
            began, first = epoch + share * stagger, int(share * len(blocks) / 2)
            await asyncio.sleep(began - time.monotonic())
            writer.write(b"HTTP/1.0 200 OK\r\n\r\n" + header)
            count = int((time.monotonic() - began) / BLOCK_SECONDS)
            while True:
                await asyncio.sleep(began + (count + 1) * BLOCK_SECONDS - time.monotonic())
                writer.write(blocks[(first + count) % len(blocks)])
                await writer.drain()
                count += 1
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", port, backlog=1024) as server:
        print("on air", flush=True)
        await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(transmit(Path(sys.argv[1]), *map(int, sys.argv[2:])))
