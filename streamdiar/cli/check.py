"""`streamdiar check`."""

from collections.abc import Mapping
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import typer

from streamdiar.cli import options
from streamdiar.cli.terminal import BAD_USAGE, FAILURE, fail, printable


def check(
    config_file: Annotated[
        Path, typer.Option("--config", metavar="FILE", help="The configuration to try.")
    ] = Path("/etc/streamdiar/streamdiar.toml"),
    profile: options.Profile = None,
    models: options.Models = None,
) -> None:
    """Try a configuration, its models and its sources. A running daemon is not disturbed."""
    from streamdiar.client import ClientError, Control, Unreachable
    from streamdiar.service.checks import Finding, check_models, check_sources
    from streamdiar.service.config import ConfigError, load_config

    try:
        config = load_config(config_file, {"profile": profile, "models": models})
    except ConfigError as error:
        fail(error, BAD_USAGE)

    def running_streams() -> list[Mapping[str, Any]]:
        try:
            return list(Control(config.control).status()["streams"])
        except Unreachable:
            return []
        except ClientError as error:
            fail(error)

    remark = config.stream_settings().horizon_shortfall or "valid"
    findings = [Finding(True, "configuration", f"{config_file}: {remark}"), check_models(config)]
    failed = False
    for good, subject, message in chain(findings, check_sources(config, running_streams)):
        print(printable(f"{'ok  ' if good else 'FAIL'}  {subject}: {message}"), flush=True)
        failed |= not good
    if failed:
        raise typer.Exit(FAILURE)
