"""Options that more than one command takes."""

from pathlib import Path
from typing import Annotated, Literal

import typer

Profile = Annotated[
    Literal["auto", "builtin", "neural"] | None,
    typer.Option(help="Which networks to use. [default: auto, which is neural if it is installed]"),
]
Models = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="A folder with segmentation.onnx and voiceprint.onnx."),
]
State = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR",
        readable=False,  # or Typer refuses a closed folder, without saying what to do
        help="The state folder: journal, speakers, people and clips.",
    ),
]
Control = Annotated[
    str | None,
    typer.Option(
        metavar="ENDPOINT", help="A daemon's control endpoint. [default: this machine's daemon]"
    ),
]
Key = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", envvar="STREAMDIAR_KEY", help="A key file, for a daemon that needs one."
    ),
]
Streams = Annotated[
    list[str] | None,
    typer.Option("--stream", metavar="NAME", help="Only this stream; repeatable."),
]
ConfigFile = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE", help="A TOML file. Options here override it."),
]
Channel = Annotated[
    int | None, typer.Option(metavar="N", help="Use one channel, counted from 1, not a mix.")
]
Rate = Annotated[
    int | None,
    typer.Option(metavar="HZ", help="The rate of raw PCM [default: 16000], or of a sound card."),
]
Channels = Annotated[int, typer.Option(metavar="N", help="The channels of raw PCM.")]
Format = Annotated[
    Literal["u8", "s16le", "s24le", "s32le", "f32le"],
    typer.Option("--format", help="The sample format of raw PCM."),
]
