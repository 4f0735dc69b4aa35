"""`streamdiar listen`."""

import json
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from streamdiar.cli import options
from streamdiar.cli.logs import start_logging
from streamdiar.cli.terminal import BAD_USAGE, fail, importing, say, uninterrupted, until_stopped
from streamdiar.endpoints import DEFAULT_EVENTS

if TYPE_CHECKING:
    from streamdiar.client import EventReader

_QUIET_SECONDS = 5.0  # a daemon sends a heartbeat every second


class Unconverted(TyperCommand):
    """Values stay as they were typed. Typer would load pydantic for them, a third of our start."""

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        for parameter in self.params:
            parameter.process_value = lambda ctx, value: value  # type: ignore[method-assign]


def listen(
    endpoints: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="ENDPOINT",
            help=f"Where daemons publish, or nats://HOST for a fleet. [default: {DEFAULT_EVENTS}]",
        ),
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print every event whole, one to a line.")
    ] = False,
    streams: options.Streams = None,
    history: Annotated[
        bool | None,
        typer.Option(
            "--all/--now",
            help="Start from the oldest event kept, or from a snapshot of the present. "
            "[default: --all with --json or --cursor, else --now]",
            show_default=False,
        ),
    ] = None,
    cursor: Annotated[
        str | None,
        typer.Option(
            "--cursor", metavar="FILE", help="Keep the place here, and go on from it next time."
        ),
    ] = None,
    controls: Annotated[
        list[str] | None,
        typer.Option(
            "--control",
            metavar="ENDPOINT",
            help="Where to catch up, once for each daemon. [default: what the daemon announces]",
        ),
    ] = None,
    keys: Annotated[
        list[Path] | None,  # so that the variable is split as PATH is
        typer.Option(
            "--key",
            metavar="FILE",
            envvar="STREAMDIAR_KEY",
            help="A client's key: one for all daemons, or one for each.",
        ),
    ] = None,
) -> None:
    """Print events once and in order: in words from now on, or all that are kept as JSON."""
    with importing():
        from streamdiar.client import ClientError, EndpointError, load_cursors
        from streamdiar.events import ProtocolError
        from streamdiar.fleet import subscribe

    cursor_file = None if cursor is None else Path(cursor)
    if history is None:  # a program must miss nothing, but nobody reads through weeks of events
        history = as_json or cursor_file is not None
    start_logging()
    try:
        with (
            until_stopped(),
            subscribe(
                *endpoints or [DEFAULT_EVENTS],
                streams=streams or (),
                control=controls,
                key=keys,
                cursors=load_cursors(cursor_file) if cursor_file else None,
                history=history,
                view_seconds=None,
            ) as subscriber,
        ):
            _print_all(subscriber, as_json, cursor_file)
    except EndpointError as error:
        fail(error, BAD_USAGE)
    except (ClientError, ProtocolError) as error:
        fail(error)


def _print_all(subscriber: "EventReader", as_json: bool, cursor_file: Path | None) -> None:
    from streamdiar.cli.narration import narrate
    from streamdiar.client import save_cursors
    from streamdiar.events import from_wire

    def in_words(message: dict[str, Any]) -> str | None:
        event = from_wire(message)
        return narrate(event, message.get("machine")) if event else None

    saved = subscriber.cursors
    if cursor_file:
        save_cursors(cursor_file, saved)  # a bad path must fail before anything is printed
    while True:
        if not (batch := subscriber.receive_maps(_QUIET_SECONDS)):
            say(f"nothing from {', '.join(subscriber.connected)}; waiting for a daemon's events")
            batch = subscriber.receive_maps()
        lines = (json.dumps(each, default=repr) if as_json else in_words(each) for each in batch)
        text = "".join(f"{line}\n" for line in lines if line)
        with uninterrupted() if cursor_file else nullcontext():
            print(text, end="", flush=True)
            if cursor_file and saved != (saved := subscriber.cursors):
                save_cursors(cursor_file, saved)
