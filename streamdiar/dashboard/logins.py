"""Who may use the dashboard: those in a logins file, or else the user who runs it."""

import base64
import getpass
import hashlib
import hmac
import ipaddress
import os
import re
import secrets
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_NAME = r"[A-Za-z0-9_.@-]{1,64}"
_LINE = re.compile(rf"({_NAME})\s+(read|change)\s+([0-9a-f]{{64}})")

SOCKET_TABLE = Path("/proc/net/tcp")


class LoginError(Exception):
    """A logins file cannot be used. The message is one line for the user."""


@dataclass(frozen=True)
class Viewer:
    name: str
    may_change: bool


def _digest(password: bytes) -> str:
    # Passwords are 144 random bits, so they need neither a slow hash nor a limit on tries.
    return hashlib.sha256(password).hexdigest()


class Logins:
    """A file of `NAME RIGHT DIGEST` lines. It is read for each request, so edits apply at once."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def read(self) -> dict[str, tuple[str, str]]:
        try:
            lines = self.path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
        except OSError as error:
            raise LoginError(
                f"{self.path}: {error.strerror}; make it with `streamdiar login NAME --logins FILE`"
            ) from None
        logins = {}
        for number, line in enumerate(map(str.strip, lines), 1):
            if found := _LINE.fullmatch(line):
                logins[found[1]] = (found[2], found[3])
            elif line:
                raise LoginError(
                    f"{self.path}: line {number} is not a name, `read` or `change`, and a digest; "
                    "delete it, and add that login again with `streamdiar login`"
                )
        return logins

    def add(self, name: str, may_change: bool) -> str:
        """Add or replace a login, and return its new password."""
        if not re.fullmatch(_NAME, name):
            raise LoginError(f"{name}: is not a login name; use up to 64 of A-Z a-z 0-9 _ . @ -")
        password = secrets.token_urlsafe(18)
        logins = self.read() if self.path.exists() else {}
        logins[name] = ("change" if may_change else "read", _digest(password.encode()))
        try:
            path = self.path.resolve()
            with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as file:
                file.writelines(f"{n} {right} {digest}\n" for n, (right, digest) in logins.items())
                # A dashboard that runs as another user must still be able to read it.
                with suppress(FileNotFoundError, PermissionError):
                    before = path.stat()
                    os.fchmod(file.fileno(), before.st_mode)
                    os.fchown(file.fileno(), before.st_uid, before.st_gid)
            Path(file.name).replace(path)
        except OSError as error:
            raise LoginError(
                f"{self.path}: cannot be written ({error.strerror}); choose a folder of your own"
            ) from None
        return password

    def viewer(self, authorization: str) -> Viewer | None:
        """Whom an HTTP Basic `Authorization` header proves its sender to be."""
        try:
            user, _, password = base64.b64decode(authorization.partition(" ")[2]).partition(b":")
            name = user.decode()
        except ValueError:
            return None
        right, digest = self.read().get(name, ("", ""))
        if hmac.compare_digest(digest, _digest(password)):
            return Viewer(name, right == "change")
        return None


def own_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # as in a container that is run under any number
        return f"user {os.geteuid()}"


def _as_in_table(host: str, port: int, version: int) -> str:
    address = ipaddress.ip_address(host)
    mapped = b"\0" * 10 + b"\xff\xff" if address.version < version else b""
    packed = mapped + address.packed
    words = (int.from_bytes(packed[i : i + 4], sys.byteorder) for i in range(0, len(packed), 4))
    return "".join(f"{word:08X}" for word in words) + f":{port:04X}"


def is_ours(client: tuple[str, int], server: tuple[str, int]) -> bool:
    """Whether the far end of a loopback connection is held by this user, or by root."""
    tables = [(4, SOCKET_TABLE), (6, SOCKET_TABLE.with_name("tcp6"))]
    for version, table in tables * 3:  # a table that changes while it is read can skip a line
        if not table.exists():
            continue
        ends = f": {_as_in_table(*client, version)} {_as_in_table(*server, version)} "
        with table.open() as lines:
            for line in lines:
                if ends in line:
                    uid, _, inode = line.split()[7:10]
                    # A socket that its process has closed has no inode, and is listed as root's.
                    return inode != "0" and int(uid) in (0, os.geteuid())
    return False
