"""Many machines' events in NATS JetStream. Only using it needs the `fleet` extra."""

from importlib.util import find_spec
from typing import Any

from streamdiar.client import ClientError, EndpointError, EventReader, Subscriber
from streamdiar.extras import missing_extra


def is_nats(endpoint: str) -> bool:
    return endpoint.lower().startswith(("nats://", "tls://"))


def require_extra() -> None:
    if find_spec("nats") is None:
        raise ClientError(missing_extra("fleet"))


def subscribe(*endpoints: str, **options: Any) -> EventReader:
    """A subscriber to daemons, or to the servers of one NATS cluster. Options: see Subscriber."""
    if not any(map(is_nats, endpoints)):
        return Subscriber(*endpoints, **options)
    if not all(map(is_nats, endpoints)):
        raise EndpointError("give either daemons' endpoints or NATS addresses, not both")
    require_extra()
    from streamdiar.fleet.subscriber import FleetSubscriber

    for daemons_only in ("control", "key", "insist"):
        options.pop(daemons_only, None)
    return FleetSubscriber(*endpoints, **options)
