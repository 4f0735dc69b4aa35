"""`streamdiar models`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from streamdiar.cli.terminal import FAILURE, say

app = typer.Typer(no_args_is_help=True, help="Manage the neural profile's models.")


@app.command()
def fetch(
    models: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Where to put them. [default: ~/.local/share/streamdiar/models]"
        ),
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Overwrite a file that is not the pinned one.")
    ] = False,
) -> None:
    """Download segmentation-3.0 and CAM++ (34 MB) from huggingface.co, and check their hashes."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from streamdiar.acoustics import hub
    from streamdiar.acoustics.models import ModelError, default_folder

    folder, failed = models or default_folder(), False
    for pin in hub.PINS:
        try:
            fetched = hub.fetch(pin, folder, replace)
            print(f"{folder / pin.name}: {'fetched' if fetched else 'already there'}")
        except ModelError as error:
            say(str(error))
            failed = True
    if failed:
        raise typer.Exit(FAILURE)
