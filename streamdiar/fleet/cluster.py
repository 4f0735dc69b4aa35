"""Staying connected to NATS. A login is split off at once, so that no message can hold it."""

import asyncio
import os
import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, NoReturn
from urllib.parse import unquote, urlsplit

import nats.errors
import nats.js.errors
from nats.aio.client import Client

from streamdiar.client import EndpointError
from streamdiar.client.reader import log
from streamdiar.fleet import is_nats

LOGIN_VARIABLE = "STREAMDIAR_NATS_LOGIN"
REQUEST_SECONDS = 10.0

_RETRY_SECONDS = 0.5
_PING_SECONDS = 10


class Cluster:
    """One server, or any of several that form a cluster."""

    def __init__(self, *addresses: str) -> None:
        self.servers: list[str] = []
        self.up = False
        login = os.environ.get(LOGIN_VARIABLE, "").split(":", 1)
        for address in addresses:
            scheme, _, rest = address.partition("://")
            given, _, host = rest.rpartition("@")
            self.servers.append(_checked(f"{scheme.lower()}://{host}"))
            if given:
                login = [unquote(part) for part in given.split(":", 1)]
        names = ("user", "password") if len(login) == 2 else ("token",)
        self._login: dict[str, Any] = {n: v for n, v in zip(names, login, strict=True) if v}
        self._trouble: str | None = None
        self._cause: Exception | None = None

    async def stay(self, work: Callable[[Client], Awaitable[None]]) -> NoReturn:
        """Run `work` on a connection, and afresh on a new one after each of NATS's failures."""
        while True:
            try:
                await self._connect_and(work)
            except (nats.errors.Error, OSError) as error:  # timeouts too
                self._complain(self._cause or error)
            await asyncio.sleep(_RETRY_SECONDS)

    def working(self) -> None:
        """`work` calls this once it has got going."""
        self.up = True
        if self._trouble:
            self._trouble = None
            log.info("%s: connected", ", ".join(self.servers))

    async def _connect_and(self, work: Callable[[Client], Awaitable[None]]) -> None:
        client, closed = Client(), asyncio.Event()
        self._cause = None

        async def note_error(error: Exception) -> None:
            self._cause = error

        async def note_closed() -> None:
            closed.set()

        tasks: list[asyncio.Future[Any]] = []
        try:
            # The library's own reconnection would send buffered messages again, out of turn.
            await client.connect(
                list(self.servers),
                allow_reconnect=False,
                max_reconnect_attempts=1,
                reconnect_time_wait=0,
                ping_interval=_PING_SECONDS,
                error_cb=note_error,
                closed_cb=note_closed,
                **self._login,
            )
            self._cause = None
            tasks = [asyncio.ensure_future(work(client)), asyncio.ensure_future(closed.wait())]
            for task in (await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED))[0]:
                task.result()
            raise nats.errors.ConnectionClosedError
        finally:
            self.up = False
            await stop(*tasks)
            with suppress(nats.errors.Error, OSError):
                await asyncio.wait_for(client.close(), _RETRY_SECONDS)

    def _complain(self, error: Exception) -> None:
        trouble = in_words(error)
        if trouble != self._trouble:
            self._trouble = trouble
            log.warning("%s: %s; trying again", ", ".join(self.servers), trouble)


async def stop(*tasks: asyncio.Future[Any]) -> None:
    """Before Python 3.12, a wait that is just ending can swallow a cancellation: so repeat it."""
    while running := [task for task in tasks if task.cancel()]:
        await asyncio.wait(running, timeout=0.05)
    await asyncio.gather(*tasks, return_exceptions=True)


def _checked(server: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(server)
        if is_nats(server) and parts.hostname and parts.port != 0 and parts.path in ("", "/"):
            return server.removesuffix("/")
    # The address is left out, as a mistyped one may still hold a password.
    raise EndpointError("a NATS address must look like nats://HOST:PORT or tls://HOST:PORT")


def in_words(error: Exception) -> str:
    text = str(getattr(error, "description", None) or error).removeprefix("nats: ")
    if "authorization" in text.lower():
        return f"the login was refused; give USER:PASSWORD in {LOGIN_VARIABLE}"
    if isinstance(error, nats.js.errors.ServiceUnavailableError) and not error.description:
        return "JetStream is not available; start the server with --jetstream"
    if isinstance(error, ssl.SSLCertVerificationError):
        return (
            f"its certificate is not trusted ({error.verify_message}); "
            "use the name that it was made for, and name a private authority in SSL_CERT_FILE"
        )
    if isinstance(error, nats.errors.SecureConnWantedError):
        return "the server offers no TLS; give it a certificate"
    if isinstance(error, ConnectionRefusedError):
        return "no server is there"
    if isinstance(error, nats.errors.StaleConnectionError | nats.errors.ConnectionClosedError):
        return "the connection was lost"
    return "no answer in time" if isinstance(error, TimeoutError) else text
