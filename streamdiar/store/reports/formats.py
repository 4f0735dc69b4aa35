"""A report as rows of cells, as CSV and as RTTM. Names stay text in each."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from urllib.parse import quote
from zoneinfo import ZoneInfo

from streamdiar.store.reports import Report, Row
from streamdiar.store.reports.periods import local_time, zone_named
from streamdiar.turns import Turn, format_rttm

Cell = str | float

_ABOUT_AIRINGS = ["clip", "status", "matched", "offset"]
_DETAILS = {
    "talk": ["speaker", "person", "name", "tags"],
    "airings": _ABOUT_AIRINGS,
    "repeats": _ABOUT_AIRINGS,
}
# Where a spreadsheet would see a formula begin. Some locales also split cells at a semicolon.
_FORMULA = re.compile(r"(^|;)(?=[\s\"]*[=+\-@])")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def detail_columns(report: Report) -> list[str]:
    about = _DETAILS.get(report["kind"], ["kind"])
    return ["stream", "start", "end", "seconds", *about, "position", "id"]


def cells(report: Report, columns: Sequence[str], rows: Sequence[Row]) -> Iterator[list[Cell]]:
    zone = zone_named(report["timezone"])
    return ([_cell(row, column, zone) for column in columns] for row in rows)


def as_csv(report: Report) -> str:
    """The details if there are any, else the totals. Each row says what the report covers."""
    detailed = report["details"] is not None
    columns = detail_columns(report) if detailed else report["columns"]
    rows = report["details"] if detailed else report["rows"]
    covered = {
        "period_start": report["start"],
        "period_end": report["end"],
        **{name: report["coverage"][name] for name in ("analysed_share", "unnamed_share")},
    }
    cursors = {stream["stream"]: [stream["run"], stream["seq"]] for stream in report["streams"]}
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow([*columns, *covered, *(("run", "seq") if detailed else ())])
    for line in cells(report, columns, rows):
        cursor = cursors[line[0]] if detailed else ()
        writer.writerow([*map(_inert, line), *covered.values(), *cursor])
    return text.getvalue()


def as_rttm(report: Report) -> str:
    """A detailed report of talk, on each stream's own timeline."""
    turns = defaultdict(list)
    for row in report["details"]:
        label = row["person"] if report["by"] == "person" and row["person"] else row["speaker"]
        # Percent-encoding keeps a key in one field, and different keys different.
        turn = Turn(row["position"], row["position"] + row["seconds"], quote(label, safe=""))
        turns[row["stream"]].append(turn)
    return "".join(format_rttm(stream, turns[stream]) for stream in sorted(turns))


def _cell(row: Row, column: str, zone: ZoneInfo) -> Cell:
    if column in ("start", "end"):
        return local_time(row[f"{column}_utc"], zone)
    value: Cell | list[str] | None = row[column]
    if value is None:
        return "(others)" if column == "speaker" else "(unnamed)"
    if column == "tag":
        value = value or "(no tag)"
    return ", ".join(value) if isinstance(value, list) else value


def _inert(cell: Cell) -> Cell:
    if not isinstance(cell, str):
        return cell
    return _FORMULA.sub(r"\1'", _CONTROL.sub(lambda found: ascii(found[0])[1:-1], cell))
