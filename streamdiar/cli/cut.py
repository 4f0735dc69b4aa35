"""`streamdiar cut`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from streamdiar.cli import options
from streamdiar.cli.operating import TimeZone, range_fields
from streamdiar.cli.station import ask
from streamdiar.cli.terminal import BAD_USAGE, fail, say

_FORMATS = {".opus": "opus", ".ogg": "opus", ".wav": "wav"}


def cut(
    out: Annotated[Path, typer.Option(metavar="FILE", help="A new .opus, .ogg or .wav file.")],
    span: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="The id of a turn or an airing.")
    ] = None,
    stream: Annotated[str | None, typer.Option(metavar="NAME", help="For a range.")] = None,
    start: Annotated[
        str | None,
        typer.Option(
            "--from", metavar="WHEN", help="2026-03-29T18:30, or seconds on the stream's timeline."
        ),
    ] = None,
    end: Annotated[str | None, typer.Option("--to", metavar="WHEN", help="The same.")] = None,
    timezone: TimeZone = "UTC",
    margin: Annotated[
        float, typer.Option(metavar="SECONDS", help="Include this much before and after.")
    ] = 0.0,
    state: options.State = None,
    control: options.Control = None,
    key: options.Key = None,
) -> None:
    """Save a turn, an airing or any range of a recorded stream as an audio file."""
    if (form := _FORMATS.get(out.suffix.lower())) is None:
        fail(f"{out}: must end in .opus, .ogg or .wav", BAD_USAGE)
    if os.path.lexists(out):
        fail(f"{out}: already exists; choose another name, or remove it")
    if span and not (stream or start or end):
        what: dict[str, object] = {"id": span}
    elif stream and start and end and not span:
        what = {"stream": stream, **range_fields(start, end, timezone)}
    else:
        fail("give either an id, or --stream with --from and --to", BAD_USAGE)
    result = ask("recording.cut", state, control, key, margin=margin, format=form, **what)
    _save(out, result["audio"])
    unrecorded = result["seconds"] - result["recorded_seconds"]
    silence = f", of which {unrecorded:.1f} s were not recorded" if unrecorded >= 0.05 else ""
    say(f"{out}: {result['seconds']:.1f} s of {result['stream']}{silence}")


def _save(out: Path, audio: bytes) -> None:
    try:
        file = out.open("xb")
        try:
            with file:
                file.write(audio)
        except OSError:
            out.unlink()
            raise
    except OSError as error:
        fail(f"{out}: {error.strerror}; check the folder and the free space")
