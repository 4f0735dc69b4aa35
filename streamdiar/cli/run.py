"""`streamdiar run`."""

import signal
from typing import Annotated

import typer

from streamdiar.cli import options
from streamdiar.cli.logs import start_logging
from streamdiar.cli.terminal import BAD_USAGE, FAILURE, fail, importing, until_stopped
from streamdiar.endpoints import DEFAULT_EVENTS


def run(
    sources: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="SOURCE",
            help="A file, an address, device:NAME for a sound card, or - for standard input.",
        ),
    ] = None,
    config_file: options.ConfigFile = None,
    events: Annotated[
        str | None,
        typer.Option(metavar="ENDPOINT", help=f"Where to publish. [default: {DEFAULT_EVENTS}]"),
    ] = None,
    control: Annotated[
        str | None,
        typer.Option(metavar="ENDPOINT", help="Where to take commands. [default: private IPC]"),
    ] = None,
    speed: Annotated[
        float | None,
        typer.Option(metavar="N", help="Play files at N times real time; inf for no limit."),
    ] = None,
    state: options.State = None,
    profile: options.Profile = None,
    models: options.Models = None,
    channel: options.Channel = None,
    rate: options.Rate = None,
    channels: options.Channels = 1,
    pcm_format: options.Format = "s16le",
) -> None:
    """Run the daemon: analyse sources, and publish their events."""
    if bool(sources) == bool(config_file):
        fail("give either sources or --config FILE, as in `streamdiar run show.mp3`", BAD_USAGE)
    if config_file and (channel, rate, channels, pcm_format) != (None, None, 1, "s16le"):
        fail(f"set channel, rate, channels and format in {config_file}'s [[streams]]", BAD_USAGE)
    start_logging()
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # until there is something to reload

    with until_stopped():
        with importing():
            from streamdiar.engine import ModelError
            from streamdiar.service.config import ConfigError, load_config, stream_tables
            from streamdiar.service.daemon import DaemonError, run_daemon
            from streamdiar.service.sockets import BindError
            from streamdiar.store.database import StoreError

        given = {
            "streams": sources and stream_tables(sources, channel, rate, channels, pcm_format),
            "events": events,
            "control": control,
            "speed": speed,
            "state": state,
            "profile": profile,
            "models": models,
        }
        try:
            if not run_daemon(lambda: load_config(config_file, given)):
                raise typer.Exit(FAILURE)
        except ConfigError as error:
            fail(error, BAD_USAGE)
        except (BindError, DaemonError, ModelError, StoreError) as error:
            fail(error)
