"""Which endpoints a daemon may bind, and whose keys it admits: the [security] table."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from streamdiar.endpoints import is_local
from streamdiar.keys import check_key


def _bindable(endpoint: str) -> str:
    scheme, _, address = endpoint.partition("://")
    if scheme == "ipc" and address:
        return endpoint
    host, _, port = address.rpartition(":")
    if scheme != "tcp" or not host or ";" in host or not (port == "*" or port.isdecimal()):
        raise ValueError("must look like tcp://127.0.0.1:PORT or ipc://PATH")
    if port != "*" and int(port) > 65_535:
        raise ValueError("must have a port of at most 65535")
    return f"tcp://127.0.0.1:{port}" if host == "localhost" else endpoint  # ZeroMQ binds no names


def _local(endpoint: str) -> str:
    if not is_local(endpoint):
        raise ValueError(
            "would be open to other machines; use tcp://127.0.0.1:PORT or ipc://PATH, "
            "or give it keys under [security], as docs/security.md shows"
        )
    return endpoint


def _tcp(endpoint: str) -> str:
    if not endpoint.startswith("tcp://"):
        raise ValueError("must look like tcp://0.0.0.0:PORT")
    return endpoint


LocalEndpoint = Annotated[str, AfterValidator(_bindable), AfterValidator(_local)]
_KeyedEndpoint = Annotated[str, AfterValidator(_tcp), AfterValidator(_bindable)]
_PublicKey = Annotated[str, AfterValidator(check_key)]


class Security(BaseModel):
    """Further endpoints, which other machines may reach, and which admit only listed keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    key: Annotated[Path, Field(strict=False)]
    control: _KeyedEndpoint
    events: _KeyedEndpoint | None = None
    read: list[_PublicKey] = []
    change: list[_PublicKey] = []

    @property
    def admitted(self) -> frozenset[str]:
        return frozenset(self.read + self.change)
