"""Every event of one or more daemons, once and in order."""

import math
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import zmq

from streamdiar.client.connection import EndpointError, client_key
from streamdiar.client.link import Address, Link
from streamdiar.client.order import Wishes
from streamdiar.client.reader import EventReader, Message, SavedCursors, log
from streamdiar.endpoints import DEFAULT_EVENTS

_TICK_SECONDS = 0.25  # for the links' timers


class Subscriber(EventReader):
    """The daemons may start later, and may restart. docs/python-api.md has the arguments."""

    def __init__(
        self,
        *endpoints: str,
        streams: Iterable[str] = (),
        control: str | Sequence[str] | None = None,
        key: Path | str | Sequence[Path | str] | None = None,
        cursors: SavedCursors | None = None,
        history: bool = True,
        view_seconds: float | None = 3600.0,
        insist: bool = False,
    ) -> None:
        super().__init__(cursors, view_seconds)
        endpoints = endpoints or (DEFAULT_EVENTS,)
        names = [streams] if isinstance(streams, str) else list(streams)
        controls = [control] if isinstance(control, str) else control or [""] * len(endpoints)
        keys: Sequence[Path | str | None] = [key] if isinstance(key, str | Path) else key or [None]
        if len(controls) != len(endpoints) or len(keys) not in (1, len(endpoints)):
            raise EndpointError(
                "give a control endpoint for each events endpoint or for none, "
                "and a key for each or one for all"
            )
        for source in self._cursors.keys() - set(endpoints):
            log.warning("the cursors of %s are not used, as that endpoint was not given", source)
        wishes = Wishes(history, view_seconds)
        self._links: dict[str, Link] = {}
        with ExitStack() as self._cleanup:
            for index, events in enumerate(endpoints):
                if events not in self._links:
                    address = Address(events, controls[index], client_key(keys[index % len(keys)]))
                    saved, deliver = self._cursors.get(events, {}), partial(self._deliver, events)
                    link = self._links[events] = Link(
                        address, names, saved, wishes, insist, deliver
                    )
                    self._cleanup.callback(link.close)
            self._cleanup = self._cleanup.pop_all()

    @property
    def connected(self) -> dict[str, bool]:
        return {endpoint: link.events.up for endpoint, link in self._links.items()}

    @property
    def missed(self) -> int:
        return sum(order.missed for link in self._links.values() for order in link.orders.values())

    def close(self) -> None:
        self._cleanup.close()

    def _deliver(self, source: str, message: Message) -> None:
        self._ready.append((source, message))

    def _fetch(self, seconds: float) -> None:
        sockets = [(each, zmq.POLLIN) for link in self._links.values() for each in link.sockets]
        zmq.zmq_poll(sockets, math.ceil(min(seconds, _TICK_SECONDS) * 1000))
        for link in self._links.values():
            link.advance()
