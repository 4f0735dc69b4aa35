"""Whether a configuration would work: its models, its sound cards and its other sources."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from streamdiar.capture import SourceError, SourceSpec, probe
from streamdiar.engine import ModelError, load_models
from streamdiar.service.config import Config

_PROBES_AT_ONCE = 32


class Finding(NamedTuple):
    good: bool
    subject: str
    message: str


def check_models(config: Config) -> Finding:
    try:
        return Finding(
            True, "models", f"{load_models(config.profile, config.models).profile} profile"
        )
    except ModelError as error:
        return Finding(False, "models", str(error))


def check_sources(
    config: Config, running_streams: Callable[[], list[Mapping[str, Any]]]
) -> Iterator[Finding]:
    """Opens each, but for one that only the running daemon can have: its word is taken."""
    sources = config.named_sources()
    exclusive = {spec.label for spec in sources.values() if _has_one_reader(spec)}
    held = {
        stream["source"]: stream
        for stream in (running_streams() if exclusive else [])
        if stream["source"] in exclusive and stream["state"] in ("running", "lost")
    }

    def check(name: str, spec: SourceSpec) -> Finding:
        if stream := held.get(spec.label):
            good = stream["state"] == "running"
            return Finding(
                good, name, stream["outage"] or f"{spec.label}: the daemon is reading it"
            )
        try:
            return Finding(True, name, f"{spec.label}: {probe(spec)}")
        except SourceError as error:
            return Finding(False, name, str(error))

    with ThreadPoolExecutor(_PROBES_AT_ONCE) as pool:
        yield from pool.map(check, sources, sources.values())


def _has_one_reader(spec: SourceSpec) -> bool:
    """A second reader of a card is refused, and one of a UDP port may take the first's packets."""
    datagrams = spec.location.lower().startswith(("udp://", "rtp://"))
    return spec.kind == "device" or spec.is_session or datagrams
