"""Summing one stream's spans over a period, in SQL, since a year has millions."""

import json
from collections.abc import Collection
from typing import NamedTuple

from streamdiar.store.journal.schema import (
    HOUR_MS,
    IS_LONG,
    LONG_MS,
    Track,
    current_of,
    person_of,
)
from streamdiar.store.journal.spans import LONG_SPANS, OF_TRACK, UNTIL, Spans


def _one_by_one(table: str, condition: str) -> str:
    ms = f"min({UNTIL}, :last) - max(from_ms, :first)"
    return f"""SELECT ifnull({current_of("label")}, label), {person_of("label")}, {ms}, 1
        FROM {table} WHERE {OF_TRACK} AND {condition} AND from_ms < :last AND {ms} > 0"""


def _voice_of(side: str) -> str:
    """SQL for the person on one side of an overlap, or else the speaker after every merge."""
    heirs = f"(SELECT person FROM speakers WHERE id = {side}.current)"
    person = f"CASE WHEN {side}.merged_into IS NULL THEN {side}.person ELSE {heirs} END"
    return f"coalesce(' ' || {person}, {side}.current, {side}_label)"  # no id has a space


_BEFORE_THE_HOURS = f"from_ms >= :first - {LONG_MS} AND from_ms < :first_hour * {HOUR_MS}"
_AFTER_THE_HOURS = f"from_ms >= :last_hour * {HOUR_MS}"
# Whole hours come ready summed. Only the period's ends and long spans are taken one by one.
_PARTS = f"""(
    SELECT ifnull(current, label) AS label, person, ms, count FROM hours
    WHERE stream = :stream AND track = :track AND hour >= :first_hour AND hour < :last_hour
    UNION ALL {_one_by_one("spans", f"{_BEFORE_THE_HOURS} AND NOT {IS_LONG}")}
    UNION ALL {_one_by_one("spans", f"{_AFTER_THE_HOURS} AND NOT {IS_LONG}")}
    UNION ALL {_one_by_one(LONG_SPANS, f"until_ms > :first AND {IS_LONG}")}
    UNION ALL SELECT {", ".join(f"json_extract(value, '$[{n}]')" for n in range(4))}
    FROM json_each(:doubled) WHERE :track = {Track.TURN}
)"""
# The turns that begin while their voice is already speaking, and until when it is.
_DOUBLED = f"""SELECT id, covered_ms, ifnull({current_of("label")}, label), {person_of("label")},
    max(from_ms, :first), min({UNTIL}, :last) FROM (
        SELECT later, max(until_ms) AS covered_ms FROM overlaps
        LEFT JOIN speakers AS one ON one.id = one_label
        LEFT JOIN speakers AS other ON other.id = other_label
        WHERE overlaps.stream = :stream AND from_ms >= :first - {24 * HOUR_MS} AND from_ms < :last
        AND until_ms > :first AND {_voice_of("one")} = {_voice_of("other")} GROUP BY later
    ) CROSS JOIN spans ON id = later"""
_CHOSEN = "(:only IS NULL OR label IN (SELECT value FROM json_each(:only)))"
_BUT = "(SELECT value FROM json_each(:but))"


class Total(NamedTuple):
    ms: int = 0
    spans: int = 0

    def less(self, parts: Collection["Total"]) -> "Total":
        ms, spans = sum(part.ms for part in parts), sum(part.spans for part in parts)
        return Total(self.ms - ms, self.spans - spans)


class Aired(NamedTuple):
    clip: str
    airings: int = 0
    full: int = 0
    on_air: int = 0
    ms: int = 0
    longest: str = ""  # an airing's id


class Sums:
    def __init__(self, spans: Spans, from_ms: int, until_ms: int) -> None:
        self._run = spans.run
        # The short spans that begin in these hours lie wholly within the period.
        first_hour = -(-from_ms // HOUR_MS)
        last_hour = max(first_hour, (until_ms - LONG_MS) // HOUR_MS)
        self._period: dict[str, object] = {
            "first": from_ms,
            "last": until_ms,
            "first_hour": first_hour,
            "last_hour": last_hour,
        }
        # One voice counts once. Of each of these turns, only what follows its time here counts.
        self.covered_until: dict[str, int] = {}
        doubled = []
        for id, covered, speaker, person, first, last in self._run(_DOUBLED, **self._period):
            self.covered_until[id] = covered
            if first < last:
                doubled.append([speaker, person, first - min(covered, last), -(covered >= last)])
        self._period["doubled"] = json.dumps(doubled)

    def total(self, track: Track) -> Total:
        query = f"SELECT ifnull(sum(ms), 0), ifnull(sum(count), 0) FROM {_PARTS}"
        return Total(*self._run(query, track=track, **self._period).fetchone())

    def by_person(self) -> dict[str, Total]:
        query = f"""SELECT person, sum(ms), sum(count) FROM {_PARTS} WHERE person NOT NULL
            GROUP BY person HAVING sum(count)"""
        rows = self._run(query, track=Track.TURN, **self._period)
        return {person: Total(ms, count) for person, ms, count in rows}

    def by_label(
        self,
        track: Track,
        only: Collection[str] | None = None,
        but_people: Collection[str] = (),
        limit: int = -1,
    ) -> dict[str, Total]:
        """For each speaker or kind of content, longest first."""
        query = f"""SELECT label, sum(ms), sum(count) FROM {_PARTS}
            WHERE {_CHOSEN} AND (person IS NULL OR person NOT IN {_BUT})
            GROUP BY label HAVING sum(count) ORDER BY 2 DESC LIMIT :limit"""
        rows = self._run(query, track=track, **_choice(only, but_people, limit), **self._period)
        return {label: Total(ms, count) for label, ms, count in rows}

    def by_clip(
        self, full: float, only: Collection[str] | None, but: Collection[str] = (), limit: int = -1
    ) -> list[Aired]:
        """The airings that begin in the period, most aired clip first."""
        # Beside one max(), SQLite takes the bare `id` from the row that has the maximum.
        query = f"""SELECT label, count(*), sum("end" NOT NULL AND score >= :full),
            sum("end" IS NULL), sum({UNTIL} - from_ms), id, max({UNTIL} - from_ms)
            FROM spans WHERE {OF_TRACK} AND from_ms >= :first AND from_ms < :last
            AND {_CHOSEN} AND label NOT IN {_BUT}
            GROUP BY label ORDER BY 2 DESC, 5 DESC LIMIT :limit"""
        choice = _choice(only, but, limit)
        rows = self._run(query, track=Track.AIRING, full=full, **choice, **self._period)
        return [Aired(*row[:-1]) for row in rows]


def _choice(only: Collection[str] | None, but: Collection[str], limit: int) -> dict[str, object]:
    chosen = None if only is None else json.dumps([*only])
    return {"only": chosen, "but": json.dumps([*but]), "limit": limit}
