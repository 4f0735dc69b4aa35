"""Removing what is too old, or does not fit, a few rows at a time."""

import logging
import sqlite3
from datetime import UTC, datetime

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from streamdiar.store.journal.reader import Reader
from streamdiar.store.journal.schema import HOUR_MS, Track, milliseconds

log = logging.getLogger(__name__)

_SLICE_ROWS = 400
_SLICE_PAGES = 100


class Retention(BaseModel):
    """The `[journal]` table of the configuration."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)

    event_days: float = Field(default=30, gt=0)
    report_days: float = Field(default=800, gt=0)
    max_gigabytes: float = Field(default=50, ge=0.001)


class Pruner:
    """Each step goes in one transaction of its own. Freed pages are used again."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._execute = database.execute
        self._reader = Reader(database)
        self._unswept: list[str] = []  # streams that may have spans before the horizon
        self._days_applied_ms = self._swept_ms = self._warned_ms = 0
        self._given: Retention | None = None
        self._in_force: Retention | None = None

    def step(self, given: Retention, now_utc: float) -> bool:
        """Whether there may be more to do."""
        if given is not self._given:
            self._given, self._in_force = given, self._last_given(given)
        if (retention := self._in_force) is None:
            return False

        def days_ago(days: float) -> int:
            return milliseconds(now_utc - days * 86_400) // HOUR_MS * HOUR_MS

        if self._drop_events(days_ago(retention.event_days)) or self._sweep():
            return True
        if (horizon := days_ago(retention.report_days)) != self._days_applied_ms:
            self._days_applied_ms = horizon
            if self._oldest_span_ms(horizon) < horizon:
                self._move_horizon(horizon)
                return True
        pages, free, size = (
            self._execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("page_count", "freelist_count", "page_size")
        )
        most = retention.max_gigabytes * 1e9 / size
        if pages <= most:
            return False
        # Leave some free, or the file would shrink and grow again with every commit.
        if pages - free > 0.98 * most and self._make_room(milliseconds(now_utc)):
            return True
        for _ in range(min(free, _SLICE_PAGES)):
            self._execute("PRAGMA incremental_vacuum(1)").fetchall()
        return bool(free)

    def _last_given(self, retention: Retention) -> Retention | None:
        """A daemon that was told no limits must not cut another's journal down to the defaults."""
        if retention.model_fields_set:
            limits = retention.model_dump_json()
            self._execute("REPLACE INTO retention (rowid, limits) VALUES (1, ?)", (limits,))
            return retention
        stored = self._execute("SELECT CAST(limits AS BLOB) FROM retention").fetchone()
        try:
            last = Retention.model_validate_json(stored[0]) if stored else retention
        except ValidationError:
            log.warning(
                "the journal's stored limits are damaged, so nothing old is removed; "
                "set them under [journal]"
            )
            return None
        return Retention(**{name: max(getattr(last, name), value) for name, value in retention})

    def _make_room(self, now_ms: int) -> bool:
        """Old events go first, since the view says the same in less; the last hour goes last."""
        if self._drop_events(now_ms - HOUR_MS):
            return True
        streams = self._reader.streams().values()
        newest = milliseconds(max((each.origin_utc + each.at for each in streams), default=0))
        horizon = (self._oldest_span_ms(newest) // HOUR_MS + 1) * HOUR_MS
        if horizon > newest - HOUR_MS:
            return self._drop_events(now_ms + HOUR_MS)
        if now_ms - self._warned_ms > 24 * HOUR_MS:
            self._warned_ms = now_ms
            log.warning(
                "the journal has reached max_gigabytes, so reports are losing their oldest hours, "
                "from %s on; raise the limit to keep them",
                f"{datetime.fromtimestamp(horizon / 1000, UTC):%Y-%m-%d}",
            )
        self._move_horizon(horizon)
        return True

    def _drop_events(self, before_ms: int) -> bool:
        """Only from the head, so that what remains has no holes."""
        query = "SELECT number, noted_ms < ? FROM events ORDER BY number LIMIT ?"
        last = None
        for number, old in self._execute(query, (before_ms, _SLICE_ROWS)):
            if not old:
                break
            last = number
        if last is not None:
            self._execute("DELETE FROM events WHERE number <= ?", (last,))
        return last is not None

    def _horizon_ms(self) -> int:
        return int(self._execute("SELECT kept_since_ms FROM horizon").fetchone()[0])

    def _move_horizon(self, horizon_ms: int) -> None:
        """Reports stop at the horizon at once, so they never count a half-removed hour."""
        self._execute("UPDATE horizon SET kept_since_ms = max(kept_since_ms, ?)", (horizon_ms,))

    def _oldest_span_ms(self, at_most: int) -> int:
        query = "SELECT min(from_ms) FROM spans WHERE stream = ? AND track = ? AND from_ms >= ?"
        horizon = self._horizon_ms()
        starts = (
            self._execute(query, (stream, track, horizon)).fetchone()[0]
            for stream in self._reader.streams()
            for track in Track
        )
        return min([at_most, *(start for start in starts if start is not None)])

    def _sweep(self) -> bool:
        if (horizon := self._horizon_ms()) != self._swept_ms:
            self._swept_ms, self._unswept = horizon, list(self._reader.streams())
        if not self._unswept:
            return False
        stream = self._unswept[-1]
        spans = f"""DELETE FROM spans WHERE id IN (SELECT id FROM spans WHERE stream = ?1
            AND track IN ({", ".join(map(str, Track))}) AND from_ms < ?2 AND until_ms <= ?2
            LIMIT {_SLICE_ROWS})"""
        if not self._execute(spans, (stream, horizon)).rowcount:
            self._forget_speakers(stream, horizon)
            self._unswept.pop()
        return True

    def _forget_speakers(self, stream: str, horizon_ms: int) -> None:
        """With no span left before a position, nothing needs the merges or clocks before it."""
        first = "SELECT start FROM spans WHERE stream = ? AND track = ? ORDER BY from_ms LIMIT 1"
        starts = [row[0] for track in Track for row in self._execute(first, (stream, track))]
        position = min([self._reader.streams(stream)[stream].at, *starts])
        # A name stays, since its speaker may yet be heard again.
        speakers = "DELETE FROM speakers WHERE stream = ? AND at < ? AND person IS NULL"
        clocks = """DELETE FROM clocks WHERE stream = ?1
            AND at < (SELECT max(at) FROM clocks WHERE stream = ?1 AND at <= ?2)"""
        for statement in (speakers, clocks):
            self._execute(statement, (stream, position))
        corrections = "DELETE FROM corrections WHERE stream = ? AND utc < ?"
        self._execute(corrections, (stream, horizon_ms / 1000))
