"""`streamdiar forward`."""

import logging
import re
import socket
from typing import Annotated

import typer

from streamdiar.cli import options
from streamdiar.cli.logs import start_logging
from streamdiar.cli.terminal import BAD_USAGE, fail, until_stopped
from streamdiar.endpoints import DEFAULT_EVENTS

log = logging.getLogger(__name__)


def forward(
    addresses: Annotated[
        list[str],
        typer.Argument(metavar="ADDRESS", help="nats://HOST:PORT, for each server of a cluster."),
    ],
    machine: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="This daemon's name in the fleet. [default: the host's]"),
    ] = None,
    events: Annotated[
        str, typer.Option(metavar="ENDPOINT", help="Where the daemon publishes.")
    ] = DEFAULT_EVENTS,
    control: options.Control = None,
    key: options.Key = None,
    keep_days: Annotated[
        float | None,
        typer.Option(metavar="N", help="How long JetStream keeps events. [default: 7 at first]"),
    ] = None,
    replicas: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, max=5, help="Servers with a copy. [default: 1 at first]"),
    ] = None,
) -> None:
    """Copy a daemon's events to NATS JetStream, once and in order."""
    import asyncio
    import signal

    from streamdiar.client import ClientError, EndpointError
    from streamdiar.events import ProtocolError
    from streamdiar.fleet import require_extra

    if machine is None:
        machine = re.sub(r"[^A-Za-z0-9_-]", "_", socket.gethostname())
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,100}", machine):
        fail(f"--machine {machine!r} must be 1 to 100 of A-Z a-z 0-9 _ -", BAD_USAGE)
    if keep_days is not None and not 1 / 86_400 <= keep_days <= 36_500:
        fail(f"--keep-days {keep_days} must be from a second to 36500 days", BAD_USAGE)
    start_logging()
    try:
        require_extra()
        from streamdiar.fleet import forwarder
        from streamdiar.fleet.cluster import Cluster

        cluster = Cluster(*addresses)
        daemon = forwarder.Daemon(events, control, key)
        daemon.follow({}).close()  # a bad endpoint or key must not wait for NATS
        log.info("forwarding %s to %s as %s", events, ", ".join(cluster.servers), machine)
        store = forwarder.Store(machine, keep_days, replicas)
        with until_stopped():
            # asyncio unwinds in good order on SIGINT.
            signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
            signal.signal(signal.SIGINT, signal.default_int_handler)
            asyncio.run(forwarder.forward(cluster, store, daemon))
    except EndpointError as error:
        fail(error, BAD_USAGE)
    except (ClientError, ProtocolError) as error:
        fail(error)
