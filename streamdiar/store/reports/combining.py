"""Adding up rows: those of several streams, or of several daemons."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from streamdiar.store.reports import Report, ReportError, Row
from streamdiar.store.reports.periods import local_time, zone_named

# For each kind of report, or each way of dividing talk: what a row is about, then its figures.
COLUMNS = {
    "person": ["person", "name", "seconds", "turns", "share"],
    "tag": ["tag", "seconds", "turns", "share"],
    "speaker": ["stream", "speaker", "person", "name", "seconds", "turns", "share"],
    "content": ["stream", "kind", "seconds", "share"],
    "airings": ["clip", "kind", "airings", "full", "partial", "on_air", "seconds"],
    "repeats": ["stream", "clip", "airings", "seconds", "longest"],
    "outages": ["stream", "kind", "count", "seconds"],
}
_SUMMED = ("seconds", "turns", "airings", "full", "partial", "on_air", "count")
_HEADER = ("kind", "by", "timezone", "limit")


def assemble(
    header: Mapping[str, Any],
    period: tuple[float, float],
    streams: list[Row],
    rows: Iterable[Row],
    details: list[Row] | None,
) -> Report:
    """A whole report, from rows that may be about the same thing, and have no shares yet."""
    kind, zone = header["kind"], zone_named(header["timezone"])
    columns = COLUMNS[header["by"] if kind == "talk" else kind]
    seconds = period[1] - period[0]
    analysed, talk, unnamed = (
        round(sum(stream[f"{name}_seconds"] for stream in streams), 3)
        for name in ("analysed", "talk", "unnamed")
    )
    merged = _merged(rows, columns)
    rank = "airings" if "airings" in columns else "seconds"
    merged.sort(key=lambda row: (row[rank], row["seconds"]), reverse=True)
    if kind in ("content", "outages"):
        merged.sort(key=lambda row: row["stream"])
    if "share" in columns:
        of_stream = {stream["stream"]: stream["analysed_seconds"] for stream in streams}
        for row in merged:
            whole = talk if kind == "talk" else of_stream[row["stream"]]
            row["share"] = _share(row["seconds"], whole)
    if kind == "repeats":
        merged = merged[: header["limit"]]
        clips = {row["clip"] for row in merged}
        details = details and [detail for detail in details if detail["clip"] in clips]
    return {
        **{name: header[name] for name in _HEADER},
        "start": local_time(period[0], zone),
        "end": local_time(period[1], zone),
        "start_utc": period[0],
        "end_utc": period[1],
        "coverage": {
            "analysed_seconds": analysed,
            "analysed_share": _share(analysed, seconds * len(streams)),
            "talk_seconds": talk,
            "unnamed_seconds": unnamed,
            "unnamed_share": _share(unnamed, talk),
        },
        "streams": [
            {
                **stream,
                "analysed_share": _share(stream["analysed_seconds"], seconds),
                "unnamed_share": _share(stream["unnamed_seconds"], stream["talk_seconds"]),
            }
            for stream in streams
        ],
        "columns": columns,
        "rows": merged,
        "details": details and sorted(details, key=lambda row: (row["start_utc"], row["stream"])),
    }


def combine(reports: Mapping[str, Report]) -> Report:
    """One report from the answers of several daemons to the same request, each under a label.

    People, tags and registered clips meet by their keys. Streams that share a name stay apart,
    as `NAME@LABEL`.
    """
    answers = [report for report in reports.values() if report["streams"]] or [*reports.values()]
    streams = [stream for report in answers for stream in report["streams"]]
    if len({stream["run"] for stream in streams}) < len(streams):
        raise ReportError("one journal is named twice, and would count double; name each once")
    shared = Counter(stream["stream"] for stream in streams)

    def gathered(part: str) -> list[Row]:
        return [
            {**row, "stream": f"{row['stream']}@{label}"} if shared[row.get("stream")] > 1 else row
            for label, report in reports.items()
            for row in report[part] or ()
        ]

    period = min(each["start_utc"] for each in answers), max(each["end_utc"] for each in answers)
    details = None if answers[0]["details"] is None else gathered("details")
    return assemble(answers[0], period, gathered("streams"), gathered("rows"), details)


def _merged(rows: Iterable[Row], columns: list[str]) -> list[Row]:
    keys = columns[:2] if columns[0] == "stream" else columns[:1]
    summed = [name for name in columns if name in _SUMMED]
    merged: dict[tuple[object, ...], Row] = {}
    for row in rows:
        if (known := merged.get(key := tuple([row[name] for name in keys]))) is None:
            merged[key] = dict(row)
            continue
        for name in summed:
            known[name] = round(known[name] + row[name], 3)
        if row.get("name") and not known["name"]:
            known["name"] = row["name"]
    return list(merged.values())


def _share(part: float, whole: float) -> float:
    """At most 1, though a sender with a fast clock gives a little more audio than time."""
    return round(min(part / whole, 1.0), 6) if whole else 0.0
