"""`streamdiar people`."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from streamdiar.cli import options
from streamdiar.cli.operating import Json, TimeZone, Who, Why, show, signature, utc_bounds
from streamdiar.cli.station import ask
from streamdiar.cli.terminal import FAILURE, fail, printable, say

if TYPE_CHECKING:
    from streamdiar.store.people_csv import Listed

app = typer.Typer(
    no_args_is_help=True,
    help="Enrol people, so that their turns carry your own key on every stream.",
)

MINUTES_OF_A_FILE = 5
MINUTES_OF_A_PERSON = 20  # which one request can carry
PEOPLE_AT_ONCE = 20

PersonKey = Annotated[
    str, typer.Argument(metavar="KEY", help="What events will carry. It cannot be erased.")
]
Speaker = Annotated[str, typer.Argument(metavar="SPEAKER", help="A speaker's id.")]
Name = Annotated[str | None, typer.Option(metavar="TEXT", help="The name that reports show.")]
Tags = Annotated[
    list[str] | None,
    typer.Option("--tag", metavar="TEXT", help="Like party=Green; repeatable. Replaces old tags."),
]
Replace = Annotated[
    bool, typer.Option("--replace", help="Drop a person's samples other than these.")
]


@app.command()
def add(
    person: PersonKey,
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="FILE...", readable=False, help="20 s or more of them alone."),
    ] = None,
    name: Name = None,
    tags: Tags = None,
    replace: Replace = False,
    profile: options.Profile = None,
    models: options.Models = None,
    state: options.State = None,
    control: options.Control = None,
    key: options.Key = None,
) -> None:
    """Enrol a person from recordings, or change their name and tags."""
    from streamdiar.capture import SourceError

    try:
        audio = _read(files or [])
    except SourceError as error:
        fail(error)
    fields = {"key": person, "name": name, "tags": _tags(tags), "audio": audio, "replace": replace}
    _tell(ask("people.add", state, control, key, profile=profile, models=models, **fields))


@app.command("import")
def import_(
    file: Annotated[
        Path, typer.Argument(metavar="CSV", readable=False, help="Columns: key,name,tags,file.")
    ],
    encoding: Annotated[str, typer.Option(metavar="NAME", help="Of the list's text.")] = "utf-8",
    replace: Replace = False,
    profile: options.Profile = None,
    models: options.Models = None,
    state: options.State = None,
    control: options.Control = None,
    key: options.Key = None,
) -> None:
    """Enrol everyone in a list. Importing it again changes nothing."""
    from streamdiar.capture import SourceError
    from streamdiar.store.people_csv import SheetError, read_people

    try:
        listed = {person.key: person for person in read_people(file, encoding)}
        if faults := list(_faults(listed.values())):
            raise SheetError(*faults)
    except SheetError as error:
        for fault in error.args:
            say(f"{file}: {fault}")
        raise typer.Exit(FAILURE) from None

    def requests() -> Iterator[dict[str, Any]]:
        for each in listed.values():
            try:
                fields = {"key": each.key, "name": each.name, "tags": each.tags}
                yield fields | {"audio": _read(each.files), "replace": replace}
            except SourceError as error:
                say(f"{file}: row {each.row}: {error}")

    stored, where = 0, {"profile": profile, "models": models}
    for batch in _batches(requests()):
        for result in ask("people.import", state, control, key, people=batch, **where)["results"]:
            place = f"{file}: row {listed[result['key']].row}: "
            if "fault" in result:
                say(place + result["fault"])
            else:
                _tell(result, place)
                stored += 1
    if stored < len(listed):
        fail(f"{len(listed) - stored} of {len(listed)} were left out; mend them and import again")


@app.command("list")
def list_(
    as_json: Json = False,
    state: options.State = None,
    control: options.Control = None,
    key: options.Key = None,
) -> None:
    """Show each person's key, name and tags, and how much of their speech is enrolled."""
    people = ask("people.list", state, control, key)["people"]
    columns = ["key", "name", "tags", "samples", "without_audio", "seconds"]
    show(people, columns, as_json, "nobody is enrolled; `streamdiar people add` enrols someone")


@app.command()
def unnamed(
    streams: options.Streams = None,
    period: Annotated[
        str | None, typer.Option(metavar="WHEN", help="2026-03, 2026-W13, 2026-03-29 or today.")
    ] = None,
    timezone: TimeZone = "UTC",
    limit: Annotated[int, typer.Option(metavar="N", help="How many to list.")] = 20,
    as_json: Json = False,
    state: options.State = None,
    control: options.Control = None,
    key: options.Key = None,
) -> None:
    """List the speakers who have no name, by talk time, each with a turn to listen to."""
    start, end = utc_bounds(period, timezone) if period else (None, None)
    scope = {"streams": streams, "start_utc": start, "end_utc": end, "limit": limit}
    speakers = ask("speakers.unnamed", state, control, key, **scope)["speakers"]
    if not as_json:
        speakers = [each | {"sample": each["sample"]["id"]} for each in speakers]
    columns = ["speaker", "stream", "seconds", "turns", "sample"]
    show(speakers, columns, as_json, "no unnamed speaker was heard")


@app.command("name")
def name_(
    speaker: Speaker,
    person: PersonKey,
    name: Name = None,
    tags: Tags = None,
    enrol: Annotated[bool, typer.Option(help="Learn the voice, to name it elsewhere.")] = True,
    who: Who = None,
    why: Why = None,
    profile: options.Profile = None,
    models: options.Models = None,
    state: options.State = None,
    control: options.Control = None,
    key: options.Key = None,
) -> None:
    """Say who a speaker is, in past turns too. A new key makes a new person."""
    fields = {"speaker": speaker, "key": person, "name": name, "tags": _tags(tags), "enrol": enrol}
    fields |= signature(who, why)
    answer = ask("people.name", state, control, key, profile=profile, models=models, **fields)
    _tell(answer | {"outcome": f"named {answer['speaker']} as"})


@app.command()
def unname(
    speaker: Speaker,
    who: Who = None,
    why: Why = None,
    state: options.State = None,
    control: options.Control = None,
    key: options.Key = None,
) -> None:
    """Withdraw a speaker's name. The engine will not give that speaker another."""
    answer = ask(
        "people.name", state, control, key, speaker=speaker, key=None, **signature(who, why)
    )
    print(printable(f"unnamed {answer['speaker']}"))


@app.command()
def forget(
    person: PersonKey,
    who: Who = None,
    why: Why = None,
    state: options.State = None,
    control: options.Control = None,
    key: options.Key = None,
) -> None:
    """Erase a person's name, tags, samples and voiceprints, and withdraw their identification."""
    ask("people.forget", state, control, key, key=person, **signature(who, why))
    print(printable(f"forgot {person}"))


def _tags(tags: list[str] | None) -> list[str] | None:
    return None if tags is None else [tag for tag in tags if tag.strip()]


def _faults(people: Iterable["Listed"]) -> Iterator[str]:
    """What a daemon would refuse, but could not give the row of."""
    from pydantic import ValidationError

    from streamdiar.service.commands.people import Add

    for each in people:
        try:
            Add(key=each.key, name=each.name, tags=each.tags)
        except ValidationError as error:
            fault = error.errors()[0]
            yield f"row {each.row}: {fault['loc'][0]}: {fault['msg'].removeprefix('Value error, ')}"


def _read(files: Sequence[Path]) -> list[dict[str, Any]]:
    """Raises SourceError."""
    from streamdiar.capture import SourceError
    from streamdiar.store.pcm import BYTES_PER_SECOND, read_pcm

    audio: list[dict[str, Any]] = []
    for file in dict.fromkeys(files):
        label = printable(file)[-200:]
        audio.append({"label": label, "pcm": read_pcm(file, 60 * MINUTES_OF_A_FILE)})
        if _size(audio) > 60 * MINUTES_OF_A_PERSON * BYTES_PER_SECOND:
            raise SourceError(f"{file}: makes over {MINUTES_OF_A_PERSON} minutes; give fewer files")
    return audio


def _size(audio: list[dict[str, Any]]) -> int:
    return sum(len(each["pcm"]) for each in audio)


def _batches(people: Iterator[dict[str, Any]]) -> Iterator[list[dict[str, Any]]]:
    from streamdiar.store.pcm import BYTES_PER_SECOND

    batch: list[dict[str, Any]] = []
    for person in people:
        size = sum(_size(each["audio"]) for each in (*batch, person))
        if len(batch) == PEOPLE_AT_ONCE or size > 60 * MINUTES_OF_A_PERSON * BYTES_PER_SECOND:
            yield batch
            batch = []
        batch.append(person)
    if batch:
        yield batch


def _tell(result: dict[str, Any], place: str = "") -> None:
    print(printable(f"{result['outcome']} {result['key']}"), flush=True)
    for warning in result["warnings"]:
        say(f"{place}warning: {warning}")
