"""How messages travel between the daemon and a worker: a length, then a pickle."""

import asyncio
import pickle
import struct
from typing import Any, BinaryIO

_LENGTH = struct.Struct("<Q")


def pack(message: object) -> bytes:
    data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return _LENGTH.pack(len(data)) + data


def read(file: BinaryIO) -> Any:
    """Raises EOFError once the other end has gone."""
    file.read(_LENGTH.size)
    return pickle.load(file)


async def receive(reader: asyncio.StreamReader) -> Any:
    """Raises EOFError once the other end has gone."""
    (length,) = _LENGTH.unpack(await reader.readexactly(_LENGTH.size))
    return pickle.loads(await reader.readexactly(length))
