"""The command line: parse arguments, call below, print.

Each command imports what it needs when it runs, so that `--help` and `listen` start at once.
"""

import io
import os
import sys
from typing import Annotated

import typer

from streamdiar import __version__
from streamdiar.cli import (
    check,
    clips,
    correct,
    cut,
    dashboard,
    demo,
    devices,
    diarize,
    export,
    forward,
    keys,
    listen,
    models,
    people,
    report,
    run,
    score,
    status,
)
from streamdiar.cli.terminal import FAILURE, say

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={
        "help_option_names": ["-h", "--help"],
        # Typer loads pydantic for any value but a bool, and so for the None of an absent --help.
        "default_map": {"help": False, "listen": {"help": False}},
    },
)
for command in (
    *(demo.demo, run.run, listen.listen, diarize.diarize, devices.devices),
    *(status.status, status.reload, check.check, export.export, report.report),
    *(score.score, cut.cut, dashboard.dashboard, dashboard.login, forward.forward),
):
    app.command(cls=listen.Unconverted if command is listen.listen else None)(command)
app.add_typer(people.app, name="people")
app.add_typer(correct.app, name="correct")
app.add_typer(keys.app, name="keys")
app.add_typer(clips.app, name="clips")
app.add_typer(models.app, name="models")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"streamdiar {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Who is speaking on air, live, published over ZeroMQ. Start with `streamdiar demo`."""


def main() -> None:
    # Before numpy loads, and inherited by workers: on matrices this small, more threads only spin.
    for name in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ[name] = "1"
    os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)  # our children run this same code
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Buffered even under PYTHONUNBUFFERED, where a signal would cut a write short unnoticed.
        sys.stdout = open(  # noqa: SIM115
            sys.stdout.fileno(),
            "w",
            buffering=1 if sys.stdout.line_buffering or sys.stdout.write_through else -1,
            encoding=sys.stdout.encoding,
            errors="backslashreplace",  # names need not fit the locale
            closefd=False,
        )
    try:
        try:
            app(prog_name="streamdiar")
        finally:
            sys.stdout.flush()
    except OSError as error:  # such as a full disk behind standard output
        say(error)
        os._exit(FAILURE)  # Python would try to flush again
