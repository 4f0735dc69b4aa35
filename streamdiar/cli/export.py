"""`streamdiar export`."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from streamdiar.cli import options
from streamdiar.cli.terminal import fail

# Read at a time, so that a slow pipe never holds a running daemon's log open.
_PAGE_EVENTS = 20_000


def export(
    state: Annotated[Path, typer.Option(metavar="DIR", help="The state folder.")],
    form: Annotated[
        Literal["jsonl"], typer.Option("--format", help="One JSON object a line.")
    ] = "jsonl",
    streams: options.Streams = None,
) -> None:
    """Print the journal's events in order. Needs no daemon, and writes nothing to the folder."""
    from streamdiar.events import unpack_event
    from streamdiar.store.database import StoreError
    from streamdiar.store.journal import read_journal
    from streamdiar.store.journal.schema import FILE_NAME

    if not state.exists():
        fail(f"{state}: no such state folder; name the one that `streamdiar run` was given")
    try:
        with read_journal(state) as reader:
            unknown, newest = set(streams or ()) - set(reader.streams()), reader.last_number()
        if unknown:
            fail(f"{min(unknown)}: no such stream in {state}; leave out --stream to see them all")
        number = 0
        while number < newest:
            with read_journal(state) as reader:
                page = reader.stored_after(number, _PAGE_EVENTS)
                overtaken = page[:1] == reader.stored_after(0, 1)
            if page and number and overtaken and page[0][0] > number + 1:
                fail(f"{state}: retention removed events before they were printed; try again")
            for _, body in page:
                event = unpack_event(body)
                if not streams or event["stream"] in streams:
                    print(json.dumps(event))
            number = page[-1][0] if page else newest
    except StoreError as error:
        fail(error)
    except (TypeError, ValueError):
        fail(f"{state / FILE_NAME}: holds a damaged event; restore the folder from a backup")
