"""Engine state to bytes and back. Only the state's own dataclasses are ever built."""

import zlib
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar, get_args, get_type_hints

import msgpack
import numpy as np

FORMAT = 1
KIND = None  # the key of a map's class: no user's text can equal it
Root = TypeVar("Root")


class SnapshotError(ValueError):
    """Saved state that cannot be restored."""


def _encode(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return {
            KIND: "array",
            "type": value.dtype.str,
            "shape": value.shape,
            "data": value.tobytes(),
        }
    if isinstance(value, np.generic):
        return value.item()
    if is_dataclass(value):
        # A field with init=False is derived, and rebuilt by its class.
        saved = {each.name: getattr(value, each.name) for each in fields(value) if each.init}
        return {KIND: type(value).__name__, **saved}
    raise TypeError(f"{type(value).__name__} cannot be part of the engine's state")


def dump(state: object) -> bytes:
    """Encode dataclasses that hold numbers, text, lists, dicts, arrays and other dataclasses."""
    packed = msgpack.packb(state, default=_encode)
    return b"".join([msgpack.packb(FORMAT), _checksum(packed), packed])


def _checksum(data: bytes | memoryview) -> bytes:
    return zlib.crc32(data).to_bytes(4)


def _classes(root: type) -> dict[str, type]:
    """Every dataclass that the annotations of `root` lead to."""
    found: dict[str, type] = {}
    hints: list[Any] = [root]
    while hints:
        hint = hints.pop()
        hints += get_args(hint)
        if isinstance(hint, type) and is_dataclass(hint) and found.get(hint.__name__) is not hint:
            assert hint.__name__ not in found, f"two classes of state are named {hint.__name__}"
            found[hint.__name__] = hint
            hints += get_type_hints(hint).values()
    return found


def load(data: bytes, root: type[Root]) -> Root:
    known = _classes(root)

    def decode(entries: dict[Any, Any]) -> Any:
        name = entries.pop(KIND, None)
        if name == "array":
            return np.frombuffer(entries["data"], entries["type"]).reshape(entries["shape"]).copy()
        return entries if name is None else known[name](**entries)

    if data[:1] != msgpack.packb(FORMAT):
        raise SnapshotError(f"saved state is not in format {FORMAT}, which this version reads")
    packed = memoryview(data)[5:]
    if data[1:5] != _checksum(packed):
        raise SnapshotError("saved state is damaged: its checksum is wrong")
    try:
        state = msgpack.unpackb(packed, object_hook=decode, strict_map_key=False)
    except (ValueError, TypeError, LookupError) as error:
        raise SnapshotError(f"saved state is damaged: {error!r}") from error
    if not isinstance(state, root):
        raise SnapshotError(f"saved state holds a {type(state).__name__}, not a {root.__name__}")
    return state
