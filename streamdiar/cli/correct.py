"""`streamdiar correct`."""

from datetime import UTC, datetime
from typing import Annotated, Any

import typer

from streamdiar.cli import options
from streamdiar.cli.operating import Json, TimeZone, Who, range_fields, show, signature
from streamdiar.cli.station import ask
from streamdiar.cli.terminal import printable

app = typer.Typer(
    no_args_is_help=True,
    help="Overrule the clusterer: reassign turns, merge speakers, undo merges.",
)

Why = Annotated[str, typer.Option(metavar="TEXT", help="The reason, for the record.")]
Speaker = Annotated[str, typer.Argument(metavar="SPEAKER", help="A speaker's id.")]
To = Annotated[
    str | None, typer.Option(metavar="SPEAKER", help="Who spoke. [default: a new speaker]")
]
Person = Annotated[str | None, typer.Option(metavar="KEY", help="Who spoke, as a person.")]
_EDGE = "Seconds on the stream's timeline, or a time like 2026-03-29T18:30:15."


@app.command()
def reassign(
    turn: Annotated[str, typer.Argument(metavar="TURN", help="A turn's id.")],
    why: Why,
    to: To = None,
    person: Person = None,
    who: Who = None,
    state: options.State = None,
    control: options.Control = None,
    key: options.Key = None,
) -> None:
    """Give a turn to another speaker."""
    fields = {"turn": turn, "to": to, "person": person} | signature(who, why)
    _tell(ask("correct.reassign", state, control, key, **fields))


@app.command("range")
def range_(
    stream: Annotated[str, typer.Argument(metavar="STREAM")],
    start: Annotated[str, typer.Argument(metavar="START", help=_EDGE)],
    end: Annotated[str, typer.Argument(metavar="END", help="The same.")],
    why: Why,
    to: To = None,
    person: Person = None,
    speaker: Annotated[
        str | None, typer.Option(metavar="ID", help="Only this speaker's turns.")
    ] = None,
    timezone: TimeZone = "UTC",
    who: Who = None,
    state: options.State = None,
    control: options.Control = None,
    key: options.Key = None,
) -> None:
    """Give the speech between two times to another speaker."""
    fields: dict[str, Any] = {"stream": stream, "speaker": speaker, "to": to, "person": person}
    fields |= range_fields(start, end, timezone)
    _tell(ask("correct.reassign", state, control, key, **fields, **signature(who, why)))


@app.command()
def merge(
    speaker: Speaker,
    into: Annotated[str, typer.Argument(metavar="INTO", help="The speaker whose id stays.")],
    why: Why,
    who: Who = None,
    state: options.State = None,
    control: options.Control = None,
    key: options.Key = None,
) -> None:
    """Make two speakers on a stream one."""
    fields = {"speaker": speaker, "into": into} | signature(who, why)
    answer = ask("correct.merge", state, control, key, **fields)
    print(printable(f"merged {speaker} into {answer['speaker']}"))


@app.command()
def unmerge(
    speaker: Annotated[str, typer.Argument(metavar="SPEAKER", help="The id that was merged away.")],
    why: Why,
    who: Who = None,
    state: options.State = None,
    control: options.Control = None,
    key: options.Key = None,
) -> None:
    """Undo a merge, the clusterer's or an operator's."""
    _tell(ask("correct.unmerge", state, control, key, speaker=speaker, **signature(who, why)))


@app.command()
def merges(
    speaker: Speaker,
    as_json: Json = False,
    state: options.State = None,
    control: options.Control = None,
    key: options.Key = None,
) -> None:
    """List the merges into a speaker that can be undone."""
    rows = ask("correct.merges", state, control, key, speaker=speaker)["merges"]
    show(rows, ["speaker", "into", "seconds", "turns"], as_json, f"{speaker}: has no merge to undo")


@app.command("list")
def list_(
    stream: Annotated[str | None, typer.Option(metavar="NAME", help="Only this stream.")] = None,
    limit: Annotated[int, typer.Option(metavar="N", help="How many of the latest.")] = 1000,
    as_json: Json = False,
    state: options.State = None,
    control: options.Control = None,
    key: options.Key = None,
) -> None:
    """Show who corrected what, and why."""
    rows = ask("correct.list", state, control, key, stream=stream, limit=limit)["corrections"]
    if not as_json:
        rows = [row | {"utc": f"{datetime.fromtimestamp(row['utc'], UTC):%F %T}"} for row in rows]
    columns = ["utc", "stream", "action", "who", "why", "details"]
    show(rows, columns, as_json, "no correction was made")


def _tell(answer: dict[str, Any]) -> None:
    turns = f"{answer['turns']} turn{'s' * (answer['turns'] != 1)}"
    print(printable(f"gave {turns} to {answer['speaker']}"))
