"""Where a daemon and its clients meet, and how much may pass between them."""

import ipaddress
import os
import stat
import tempfile
import zlib
from pathlib import Path

DEFAULT_EVENTS = "tcp://127.0.0.1:7370"
SERVICE_CONTROL = "ipc:///run/streamdiar/control"  # the systemd unit's

MOST_REQUEST_BYTES = 64 << 10
MOST_CHANGE_BYTES = 40 << 20  # twenty minutes of 16-bit audio


def runtime_folder() -> Path:
    """This user's folder for sockets."""
    return Path(os.environ.get("XDG_RUNTIME_DIR") or tempfile.gettempdir()) / (
        f"streamdiar-{os.getuid()}"
    )


def is_private(folder: Path) -> bool:
    """Under /tmp, another user may have made the folder first."""
    try:
        status = folder.lstat()
    except OSError:
        return False
    ours = stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid()
    return ours and not status.st_mode & 0o027


def default_control(events: str = DEFAULT_EVENTS) -> str:
    """Named after the events endpoint, so that two daemons do not want the same one."""
    return f"ipc://{runtime_folder()}/control-{zlib.crc32(os.fsencode(events)):08x}"


def socket_file(endpoint: str) -> Path | None:
    """The file whose permissions guard the endpoint. TCP and abstract sockets have none."""
    scheme, _, address = endpoint.partition("://")
    return Path(address) if scheme == "ipc" and address[:1] not in "@*" else None


def tcp_host(endpoint: str) -> str:
    return endpoint.removeprefix("tcp://").rpartition(":")[0]


def is_local(endpoint: str) -> bool:
    """Whether only this machine is at the other end."""
    if endpoint.startswith("ipc://") or tcp_host(endpoint) == "localhost":
        return True
    try:
        return ipaddress.ip_address(tcp_host(endpoint).strip("[]")).is_loopback
    except ValueError:
        return False
