"""CURVE keys, and the files that hold them."""

import os
import struct
import tomllib
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import zmq
from zmq.utils import z85

_MOST_BYTES = 4096


class KeyFileError(ValueError):
    """A key cannot be used. The message is one line for the user, and never holds a secret."""


@dataclass(frozen=True)
class Key:
    """A secret key. A client's also names the daemon that it trusts, by that one's public key."""

    secret: str = field(repr=False)
    daemon: str | None = None

    @property
    def public(self) -> str:
        return zmq.curve_public(self.secret.encode()).decode()


def check_key(text: object) -> str:
    with suppress(ValueError, KeyError, struct.error):
        if isinstance(text, str) and len(text) == 40 and z85.decode(text):
            return text
    raise KeyFileError("is not a key; give the 40 characters that `streamdiar keys` printed")


def make_key(path: Path, daemon: str | None = None) -> Key:
    """Write a new key that only its owner can read. An existing file is never replaced."""
    key = Key(zmq.curve_keypair()[1].decode(), daemon)
    text = f"# A secret streamdiar key. Its public key is {key.public}\nsecret = '{key.secret}'\n"
    try:
        with open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(text + (f"daemon = '{daemon}'\n" if daemon else ""))
    except OSError as error:
        raise KeyFileError(f"{path}: {error.strerror}; choose another path") from None
    return key


def load_key(path: Path) -> Key:
    try:
        with path.open("rb") as file:
            mode = os.fstat(file.fileno()).st_mode
            table = tomllib.loads(file.read(_MOST_BYTES).decode("utf-8-sig"))
        daemon = check_key(table["daemon"]) if "daemon" in table else None
        key = Key(check_key(table.get("secret")), daemon)
    except OSError as error:
        raise KeyFileError(
            f"{path}: {error.strerror}; check the path and its permissions"
        ) from None
    except (ValueError, RecursionError):
        raise KeyFileError(f"{path}: is not a key file; make one with `streamdiar keys`") from None
    if mode & 0o007:
        raise KeyFileError(f"{path}: is open to every user of this machine; run chmod o= on it")
    return key
