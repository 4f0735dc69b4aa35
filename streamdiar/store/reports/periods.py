"""Periods as people write them, in their own time zone."""

import re
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from streamdiar.store.reports import ReportError

_LAST_UTC = datetime(9999, 1, 1, tzinfo=UTC).timestamp()
_DAYS_AGO = {"today": 0, "yesterday": 1}


def zone_named(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ReportError(f"{name}: no such time zone; use a name like Europe/Lisbon") from None


def bounds(when: str | float, zone: ZoneInfo) -> tuple[float, float]:
    """The Unix times at which a year, month, week, day or instant begins and ends."""
    try:
        if not isinstance(when, str):
            start = end = when
        elif days := _days(when.strip(), zone):
            start, end = (datetime.combine(day, time(), zone).timestamp() for day in days)
        else:
            start = end = _instant(when.strip(), zone)
    except ReportError:
        raise
    except (ValueError, OverflowError):
        raise ReportError(
            f"{when}: is not a time; write it like 2026-03-29T18:30, 2026-03-29, 2026-W13, "
            "2026-03, 2026, today or yesterday"
        ) from None
    if not 0 <= start <= end < _LAST_UTC:
        raise ReportError(f"{when}: is out of range; use a time from 1970 to 9998")
    return start, end


def local_time(utc: float, zone: ZoneInfo) -> str:
    """With its offset, which tells apart the two hours that share a name when clocks go back."""
    return datetime.fromtimestamp(utc, zone).isoformat(" ", "seconds")


def _days(text: str, zone: ZoneInfo) -> tuple[date, date] | None:
    """The first day and the one after the last, unless the text has a time of day."""
    if text.lower() in _DAYS_AGO:
        first = datetime.now(zone).date() - timedelta(_DAYS_AGO[text.lower()])
        return first, first + timedelta(1)
    if re.fullmatch(r"\d{4}", text):
        return date(int(text), 1, 1), date(int(text) + 1, 1, 1)
    if re.fullmatch(r"\d{4}-\d\d", text):
        first = date.fromisoformat(f"{text}-01")
        return first, (first + timedelta(31)).replace(day=1)
    try:
        first = date.fromisoformat(text.upper())
    except ValueError:
        return None
    return first, first + timedelta(7 if re.fullmatch(r"\d{4}-?[Ww]\d\d", text) else 1)


def _instant(text: str, zone: ZoneInfo) -> float:
    moment = datetime.fromisoformat(text)
    if moment.tzinfo:
        return moment.timestamp()
    one, other = (moment.replace(tzinfo=zone, fold=fold) for fold in (0, 1))
    if one.utcoffset() != other.utcoffset():
        raise ReportError(
            f"{text}: the clocks in {zone.key} skip or repeat that time; "
            f"write {one.isoformat()} or {other.isoformat()}"
        )
    return one.timestamp()
