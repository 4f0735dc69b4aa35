"""`streamdiar report`."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from streamdiar.cli import options
from streamdiar.cli.operating import TimeZone
from streamdiar.cli.station import ask
from streamdiar.cli.tables import print_table
from streamdiar.cli.terminal import BAD_USAGE, fail, printable, say

_TITLES = {
    "talk": "Talk time",
    "content": "Content",
    "airings": "Airings of registered clips",
    "repeats": "Most repeated unregistered clips",
    "outages": "Dead air and outages",
}
_SHARES = ("share", "matched", "analysed_share", "unnamed_share")


def _text(*names: str, metavar: str, help: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help)


def report(
    kind: Annotated[
        Literal["talk", "content", "airings", "repeats", "outages"],
        typer.Argument(metavar="[KIND]", help="What to sum up."),
    ] = "talk",
    by: Annotated[
        Literal["person", "tag", "speaker"], typer.Option(help="How to divide talk time.")
    ] = "person",
    period: Annotated[
        str | None,
        _text(metavar="WHEN", help="2026, 2026-03, 2026-W13, 2026-03-29, today or yesterday."),
    ] = None,
    start: Annotated[
        str | None, _text("--from", metavar="WHEN", help="The same, or 2026-03-29T18:30.")
    ] = None,
    end: Annotated[
        str | None, _text("--to", metavar="WHEN", help="A day or longer is included whole.")
    ] = None,
    timezone: TimeZone = "UTC",
    streams: options.Streams = None,
    only: Annotated[
        list[str] | None,
        _text(metavar="KEY", help="Only this person, tag, speaker, clip or kind; repeatable."),
    ] = None,
    limit: Annotated[
        int | None,
        _text(metavar="N", help="How many repeated clips (20), or speakers a stream (1000)."),
    ] = None,
    detailed: Annotated[
        bool, typer.Option("--detailed", help="List what is behind each figure.")
    ] = False,
    form: Annotated[
        Literal["table", "csv", "json", "rttm"], typer.Option("--format", help="RTTM is for talk.")
    ] = "table",
    states: Annotated[
        list[Path] | None,
        typer.Option("--state", metavar="DIR", readable=False, help="A state folder; repeatable."),
    ] = None,
    controls: Annotated[
        list[str] | None, _text("--control", metavar="ENDPOINT", help="A daemon; repeatable.")
    ] = None,
    key: options.Key = None,
) -> None:
    """Who was on and for how long, what aired, and what went wrong."""
    from streamdiar.store.reports import ReportError
    from streamdiar.store.reports.combining import combine
    from streamdiar.store.reports.formats import as_csv, as_rttm

    if period and (start or end):
        fail("--period cannot go with --from or --to; give one or the other", BAD_USAGE)
    if form == "rttm" and kind != "talk":
        fail(f"RTTM holds only turns; choose another format for {kind}", BAD_USAGE)
    sources: dict[str, tuple[Path | None, str | None]] = {
        **{str(state): (state, None) for state in states or ()},
        **{control: (None, control) for control in controls or ()},
    } or {"": (None, None)}
    question: dict[str, Any] = {
        "kind": kind,
        "by": by,
        "start": period or start,
        "end": period or end,
        "timezone": timezone,
        "streams": streams,
        "skip_unknown_streams": len(sources) > 1,
        "only": only or [],
        "limit": limit,
        "detailed": detailed or form == "rttm",
    }
    answers = {label: ask("report", *source, key, **question) for label, source in sources.items()}
    known = {stream["stream"] for answer in answers.values() for stream in answer["streams"]}
    if unknown := set(streams or ()) - known:
        fail(f"{min(unknown)}: none of those has such a stream; check its name", BAD_USAGE)
    try:
        whole = combine(answers)
    except ReportError as error:
        fail(error, BAD_USAGE)
    if form == "table":
        _show(whole)
    elif form == "json":
        print(json.dumps(whole))
    else:
        text = as_csv(whole) if form == "csv" else as_rttm(whole)
        typer.echo(text.encode(errors="backslashreplace"), nl=False)  # UTF-8 in any locale
        say(_coverage(whole))
    _warn(whole, only or [])


def _show(report: dict[str, Any]) -> None:
    from streamdiar.store.reports.formats import cells, detail_columns

    title = _TITLES[report["kind"]]
    print(printable(f"{title}, {report['start']} to {report['end']} ({report['timezone']})"))
    print(_coverage(report))
    tables = [(report["columns"], report["rows"])]
    streams = ["stream", "analysed_share", "unnamed_share"]
    if report["details"] is not None:
        tables.append((detail_columns(report), report["details"]))
        streams += ["run", "seq"]
    for columns, rows in [*tables, (streams, report["streams"])]:
        print()
        print_table(columns, cells(report, columns, rows), _SHARES)


def _coverage(report: dict[str, Any]) -> str:
    analysed, unnamed = (report["coverage"][name] for name in _SHARES[2:])
    return f"{analysed:.1%} of the period was analysed; {unnamed:.1%} of the talk is unnamed"


def _warn(report: dict[str, Any], only: list[str]) -> None:
    from streamdiar.store.reports.periods import local_time, zone_named

    if removed := max((each["removed_before_utc"] or 0 for each in report["streams"]), default=0):
        when = local_time(removed, zone_named(report["timezone"]))
        say(f"retention has removed what came before {when}, so that counts as not analysed")
    about = report["columns"][report["columns"][0] == "stream"]
    for key in sorted(set(only) - {row[about] for row in report["rows"]}):
        say(f"{key}: no such {about} in this period; leave out --only to see those that there are")
