"""`streamdiar keys`."""

from pathlib import Path
from typing import Annotated

import typer

from streamdiar.cli.terminal import BAD_USAGE, fail, say

app = typer.Typer(
    no_args_is_help=True, help="Make the keys with which other machines reach a daemon."
)

_File = Annotated[Path, typer.Argument(metavar="FILE", help="The secret key's file.")]


@app.command()
def make(
    path: _File,
    daemon: Annotated[
        str | None,
        typer.Option(
            metavar="PUBLIC_KEY", help="Make a client's key, for the daemon with this public key."
        ),
    ] = None,
) -> None:
    """Write a new secret key, and print its public key."""
    from streamdiar.keys import KeyFileError, check_key, make_key

    try:
        trusted = None if daemon is None else check_key(daemon)
    except KeyFileError as error:
        fail(f"--daemon {error}", BAD_USAGE)
    try:
        print(make_key(path, trusted).public)
    except KeyFileError as error:
        fail(error)
    if daemon:
        say("add this public key to `read` or `change` under the daemon's [security], and reload")
    else:
        say(f"set `key` to {path} under [security]; clients make theirs with --daemon PUBLIC_KEY")


@app.command()
def show(path: _File) -> None:
    """Print a key's public key."""
    from streamdiar.keys import KeyFileError, load_key

    try:
        print(load_key(path).public)
    except KeyFileError as error:
        fail(error)
