"""`streamdiar dashboard` and `streamdiar login`."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamdiar.cli import options
from streamdiar.cli.terminal import BAD_USAGE, fail, say, until_stopped
from streamdiar.endpoints import DEFAULT_EVENTS
from streamdiar.extras import missing_extra

if TYPE_CHECKING:
    from streamdiar.dashboard.server import Site


def require_extra() -> None:
    if not (find_spec("starlette") and find_spec("uvicorn")):
        fail(missing_extra("dashboard"))


def serve_page(
    site: "Site",
    events: str,
    control: str | None,
    key: Path | None = None,
    streams: Sequence[str] = (),
) -> None:
    from streamdiar.cli.logs import start_logging
    from streamdiar.client import ClientError, EndpointError
    from streamdiar.dashboard.hub import Hub
    from streamdiar.dashboard.logins import LoginError
    from streamdiar.dashboard.server import PortError, SiteError, serve
    from streamdiar.events import ProtocolError

    start_logging()
    try:
        with until_stopped():
            site.check()
            with site.bind() as listener:
                serve(Hub(events, control, key, streams), site, listener)
    except (EndpointError, LoginError, SiteError) as error:
        fail(error, BAD_USAGE)
    except (ClientError, PortError, ProtocolError) as error:
        fail(error)


def dashboard(
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65_535, help="0 takes any free port.")
    ] = 7380,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Beyond loopback, needs --logins and --tls-cert.")
    ] = "127.0.0.1",
    events: Annotated[
        str, typer.Option(metavar="ENDPOINT", help="Where a daemon publishes, or nats://HOST:PORT.")
    ] = DEFAULT_EVENTS,
    control: options.Control = None,
    key: options.Key = None,
    streams: options.Streams = None,
    logins: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Who may use the page. [default: only this user]"),
    ] = None,
    tls_cert: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Serve HTTPS with this PEM certificate.")
    ] = None,
    tls_key: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Its key, unless that file holds it.")
    ] = None,
) -> None:
    """Serve the monitoring desk's page, and the HTTP API."""
    require_extra()
    from streamdiar.dashboard.logins import Logins
    from streamdiar.dashboard.server import Site

    site = Site(host, port, Logins(logins) if logins else None, tls_cert, tls_key)
    serve_page(site, events, control, key, streams or ())


def login(
    name: Annotated[str, typer.Argument(help="Corrections are recorded under this name.")],
    logins: Annotated[Path, typer.Option(metavar="FILE", help="The file to add it to.")],
    change: Annotated[
        bool, typer.Option("--change", help="It may also name, correct and register.")
    ] = False,
) -> None:
    """Make a login for the dashboard, or a new password for one, and print the password."""
    from streamdiar.dashboard.logins import LoginError, Logins

    try:
        password = Logins(logins).add(name, change)
    except LoginError as error:
        fail(error, BAD_USAGE)
    say(f"{name} may {'read and change' if change else 'read'}; the password is shown only now")
    print(password)
