"""What the daemon tells systemd, as sd_notify(3) describes. Elsewhere it tells nobody."""

import os
import socket
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

# A source hands over audio in blocks, so a little of it is always on its way.
_WAITING_SECONDS = 2.0


class Notifier:
    """Make it before any worker is started, so that they do not inherit the socket's name."""

    def __init__(self) -> None:
        address = os.environ.pop("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._positions: dict[str, float] = {}

    def ready(self) -> None:
        self._send("READY=1")

    def beat(self, status: Mapping[str, Any]) -> None:
        """Feed the watchdog, unless audio is waiting and no stream has moved since the last beat.

        A lost source is no reason to restart, and one stuck worker is the daemon's to replace.
        """
        streams = status["streams"]
        before, self._positions = self._positions, {each["name"]: each["at"] for each in streams}
        waiting = any(each["lag"] > _WAITING_SECONDS for each in streams)
        if self._positions != before or not waiting:
            # If systemd is too busy to read, the next beat will do: the live feed must not wait.
            self._send(f"WATCHDOG=1\nSTATUS={_summary(streams)}", socket.MSG_DONTWAIT)

    def stopping(self) -> None:
        self._send("STOPPING=1\nSTATUS=closing turns and saving state", socket.MSG_DONTWAIT)

    def _send(self, message: str, flags: int = 0) -> None:
        if not self._address:
            return
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            sender.sendto(message.encode(), flags, self._address)


def _summary(streams: list[Mapping[str, Any]]) -> str:
    states = Counter(each["state"] for each in streams)
    alarms = Counter(kind for each in streams for kind in each["alarms"])
    return "; ".join(
        f"{title}: {', '.join(f'{count} {name}' for name, count in counts.items()) or 'none'}"
        for title, counts in (("streams", states), ("alarms", alarms))
    )
