"""Binding the port, and serving until a signal comes."""

import asyncio
import logging
import socket
import ssl
from dataclasses import dataclass
from pathlib import Path

import uvicorn

from streamdiar.dashboard.app import make_app
from streamdiar.dashboard.guard import is_loopback
from streamdiar.dashboard.hub import Hub
from streamdiar.dashboard.logins import SOCKET_TABLE, Logins

log = logging.getLogger(__name__)


class SiteError(Exception):
    """These settings are unsafe or cannot be used. The message is one line for the user."""


class PortError(Exception):
    """The port cannot be had. The message is one line for the user."""


@dataclass(frozen=True)
class Site:
    host: str
    port: int
    logins: Logins | None = None
    certificate: Path | None = None
    private_key: Path | None = None

    def check(self) -> None:
        if not is_loopback(self.host) and not (self.logins and self.certificate):
            raise SiteError(
                f"{self.host}: other machines could reach it, so it needs --logins, and --tls-cert "
                "to keep their passwords secret; `streamdiar login` makes a login"
            )
        if not self.logins and not SOCKET_TABLE.exists():
            raise SiteError(
                "this system does not tell who opened a connection, so the dashboard needs "
                "--logins; `streamdiar login` makes a login"
            )
        if self.private_key and not self.certificate:
            raise SiteError("--tls-key is of no use alone; add --tls-cert")
        if self.logins:
            self.logins.read()
        if self.certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            try:
                context.load_cert_chain(self.certificate, self.private_key, password="")
            except OSError as error:
                raise SiteError(
                    f"{self.certificate}: cannot be used ({error.strerror}); give a PEM "
                    "certificate, and its key, without a passphrase, in it or with --tls-key"
                ) from None

    def bind(self) -> socket.socket:
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        try:
            listener = socket.create_server((self.host, self.port), family=family)
        except OSError as error:
            raise PortError(f"{error.strerror}; choose another --port or --host") from None
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return listener

    def address(self, listener: socket.socket) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"http{'s' if self.certificate else ''}://{host}:{listener.getsockname()[1]}/"


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, hub: Hub) -> None:
        super().__init__(config)
        self._hub = hub

    async def main_loop(self) -> None:
        # The hub ends first, and with it the feeds, which uvicorn would otherwise wait for.
        following = asyncio.create_task(self._hub.run())
        following.add_done_callback(lambda _: setattr(self, "should_exit", True))
        await super().main_loop()
        self._hub.closing = True
        await following


def serve(hub: Hub, site: Site, listener: socket.socket) -> None:
    config = uvicorn.Config(
        make_app(hub, site.logins),
        http="h11",
        ws="none",
        lifespan="off",
        proxy_headers=False,  # the guard must see who really connected
        server_header=False,
        access_log=False,
        log_config=None,
        log_level="warning",
        timeout_graceful_shutdown=2,
        ssl_certfile=site.certificate,
        ssl_keyfile=site.private_key,
    )
    log.info("the dashboard is at %s", site.address(listener))
    _Server(config, hub).run([listener])
