"""`streamdiar clips`."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Literal

import typer

from streamdiar.cli import options
from streamdiar.cli.operating import Json, show
from streamdiar.cli.station import Declined, ask, request
from streamdiar.cli.terminal import BAD_USAGE, FAILURE, fail, printable, say

app = typer.Typer(
    no_args_is_help=True,
    help="Register adverts, jingles and songs, so that their airings carry your own key.",
)

Kind = Annotated[
    Literal["advert", "jingle", "song"] | None,
    typer.Option(help="What it is. [default: advert, or the kind that the key already has]"),
]
Replace = Annotated[
    bool, typer.Option("--replace", help="Let new audio replace what a key already names.")
]
Where = tuple[Path | None, str | None, Path | None]  # state folder, control endpoint, key file


@app.command()
def add(
    clip: Annotated[str, typer.Argument(metavar="KEY", help="The name that events will carry.")],
    file: Annotated[
        Path | None, typer.Argument(metavar="FILE", readable=False, help="Its recording.")
    ] = None,
    heard: Annotated[
        str | None, typer.Option(metavar="ID", help="In place of FILE, a repeated clip's id.")
    ] = None,
    kind: Kind = None,
    replace: Replace = False,
    state: options.State = None,
    control: options.Control = None,
    key: options.Key = None,
) -> None:
    """Register one clip, from a file or as it was heard on air."""
    if (file is None) == (heard is None):
        fail("give either a FILE or --heard", BAD_USAGE)
    if file is None:
        fields = {"key": clip, "heard": heard, "kind": kind, "replace": replace}
        print(printable(f"{ask('clips.add', state, control, key, **fields)['outcome']} {clip}"))
    elif file.is_dir():
        fail(f"{file}: is a folder; use `streamdiar clips import` for it", BAD_USAGE)
    else:
        _register([(clip, file)], (state, control, key), kind, replace)


@app.command("import")
def import_(
    paths: Annotated[list[Path], typer.Argument(metavar="FILE_OR_FOLDER...", readable=False)],
    kind: Kind = None,
    replace: Replace = False,
    state: options.State = None,
    control: options.Control = None,
    key: options.Key = None,
) -> None:
    """Register many clips. A file's key is its name without the extension."""
    files = list(dict.fromkeys(_files_in(paths)))
    if not files:
        fail(f"{paths[0]}: holds no files that can be listed; name a folder of recordings")
    _register([(file.stem, file) for file in files], (state, control, key), kind, replace)


@app.command("list")
def list_(
    as_json: Json = False,
    state: options.State = None,
    control: options.Control = None,
    key: options.Key = None,
) -> None:
    """Show each clip's length, kind and key."""
    clips = ask("clips.list", state, control, key)["clips"]
    none = "no clip is registered; `streamdiar clips add` registers one"
    show(clips, ["seconds", "kind", "key"], as_json, none)


@app.command()
def remove(
    clips: Annotated[list[str], typer.Argument(metavar="KEY...")],
    state: options.State = None,
    control: options.Control = None,
    key: options.Key = None,
) -> None:
    """Erase clips and their stored audio."""
    refused = False
    for clip in dict.fromkeys(clips):
        try:
            request("clips.remove", state, control, key, key=clip)
        except Declined as error:
            say(error)
            refused = True
        else:
            print(printable(f"removed {clip}"))
    if refused:
        raise typer.Exit(FAILURE)


def _files_in(paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        if not path.is_dir():
            yield path
            continue
        for file in sorted(path.rglob("*")):
            hidden = any(part.startswith(".") for part in file.relative_to(path).parts)
            if not hidden and not file.is_dir():
                yield file


def _register(files: list[tuple[str, Path]], where: Where, kind: Kind, replace: bool) -> None:
    """Add every clip that can be added, and fail at the end if any was refused."""
    from streamdiar.acoustics.repeats.clips import LONGEST_CLIP_SECONDS
    from streamdiar.capture import SourceError
    from streamdiar.store.pcm import read_pcm

    done: dict[str, Path] = {}
    for key, file in files:
        if key in done:
            say(f"{file}: has the same key as {done[key]}; rename one of them")
            continue
        try:
            pcm = read_pcm(file, LONGEST_CLIP_SECONDS + 1)  # enough to know that it is too long
            answer = request("clips.add", *where, key=key, pcm=pcm, kind=kind, replace=replace)
        except Declined as error:
            say(f"{file}: {error}")
        except SourceError as error:
            say(error)
        else:
            done[key] = file
            print(printable(f"{answer['outcome']} {key}"), flush=True)
    if len(done) < len(files):
        raise typer.Exit(FAILURE)
