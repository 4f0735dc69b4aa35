"""What the commands about people, clips, corrections and airtime have in common."""

import getpass
import json
import os
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from streamdiar.cli.tables import print_table
from streamdiar.cli.terminal import BAD_USAGE, fail, say

Json = Annotated[bool, typer.Option("--json", help="One JSON object a line.")]
Who = Annotated[
    str | None, typer.Option(metavar="TEXT", help="Who does this. [default: your login name]")
]
Why = Annotated[str | None, typer.Option(metavar="TEXT", help="The reason, for the record.")]
TimeZone = Annotated[
    str, typer.Option(metavar="ZONE", envvar="STREAMDIAR_TIMEZONE", help="Like Europe/Lisbon.")
]


def signature(who: str | None, why: str | None) -> dict[str, str | None]:
    try:
        return {"who": who or os.environ.get("SUDO_USER") or getpass.getuser(), "why": why}
    except (KeyError, OSError):
        fail("this user has no login name; say who you are with --who", BAD_USAGE)


def utc_bounds(when: str, timezone: str) -> tuple[float, float]:
    from streamdiar.store.reports import ReportError
    from streamdiar.store.reports.periods import bounds, zone_named

    try:
        return bounds(when, zone_named(timezone))
    except ReportError as error:
        fail(error, BAD_USAGE)


def range_fields(start: str, end: str, timezone: str) -> dict[str, float]:
    """Two edges, as seconds on a stream's timeline or as times, in the fields of a request."""
    numbers = [text.replace(".", "", 1).isdecimal() for text in (start, end)]
    if all(numbers):
        return {"start": float(start), "end": float(end)}
    if any(numbers):
        fail(f"{start} to {end}: give both edges as times, or both as seconds", BAD_USAGE)
    return {"start_utc": utc_bounds(start, timezone)[0], "end_utc": utc_bounds(end, timezone)[1]}


def show(rows: list[dict[str, Any]], columns: Sequence[str], as_json: bool, none: str) -> None:
    """Print rows whole as JSON, or these columns of them as a table."""
    if not rows:
        say(none)
    elif as_json:
        print("\n".join(map(json.dumps, rows)))
    else:
        print_table(columns, ([_cell(row[column]) for column in columns] for row in rows))


def _cell(value: Any) -> Any:
    if isinstance(value, dict):
        return " ".join(f"{name}={_cell(each)}" for name, each in value.items())
    return ", ".join(value) if isinstance(value, list) else value
