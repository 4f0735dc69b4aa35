"""The journal's tables. Times that end in `_ms` are Unix milliseconds, so that sums are exact."""

from enum import IntEnum

FILE_NAME = "journal.sqlite3"
HOUR_MS = 3_600_000
FOREVER_MS = 2**60  # where an open span ends

# A span that overlaps a period began at most LONG_MS before it, or else is in `long_spans`.
LONG_MS = 600_000
IS_LONG = f"until_ms - from_ms > {LONG_MS}"


class Track(IntEnum):
    TURN = 0
    CONTENT = 1
    AIRING = 2
    ALARM = 3
    GAP = 4


def milliseconds(seconds: float) -> int:
    return round(max(-FOREVER_MS, min(seconds * 1000, FOREVER_MS)))


def current_of(speaker: str) -> str:
    """SQL for the id that a speaker has after every merge. Null means its own."""
    return f"(SELECT current FROM speakers WHERE speakers.id = {speaker})"


def person_of(speaker: str) -> str:
    current = f"ifnull({current_of(speaker)}, {speaker})"
    return f"(SELECT person FROM speakers WHERE speakers.id = {current})"


def _is_summed(row: str) -> str:
    return f"{row}.track <= {Track.CONTENT} AND {row}.until_ms - {row}.from_ms <= {LONG_MS}"


_ITS_HOUR = f"""(stream, track, hour, label)
    = (old.stream, old.track, old.from_ms / {HOUR_MS}, old.label)"""


def _note_overlaps(table: str, condition: str) -> str:
    later = "(new.from_ms, new.id) > (from_ms, id)"
    return f"""INSERT INTO overlaps SELECT stream, max(from_ms, new.from_ms),
        iif({later}, new.id, id), iif({later}, id, new.id),
        min(until_ms, new.until_ms), label, new.label
        FROM {table} WHERE stream = new.stream AND track = {Track.TURN} AND id != new.id
        AND from_ms < new.until_ms AND until_ms > new.from_ms AND {condition}"""


SCHEMA = (
    # `body` is the map as it was published, in msgpack.
    """CREATE TABLE events (
        number INTEGER PRIMARY KEY AUTOINCREMENT, stream TEXT NOT NULL, run TEXT NOT NULL,
        seq INTEGER NOT NULL, noted_ms INTEGER NOT NULL, body BLOB NOT NULL,
        UNIQUE (stream, run, seq)
    )""",
    """CREATE TABLE streams (
        stream TEXT PRIMARY KEY, run TEXT NOT NULL, seq INTEGER NOT NULL, at REAL NOT NULL,
        origin_utc REAL NOT NULL, final_before REAL NOT NULL, noted_utc REAL NOT NULL
    ) WITHOUT ROWID""",
    # From `at` on, the stream's timeline had this origin.
    """CREATE TABLE clocks (
        stream TEXT, at REAL, origin_utc REAL NOT NULL, PRIMARY KEY (stream, at)
    ) WITHOUT ROWID""",
    # The latest form of each turn, stretch of content, airing, alarm and gap. `label` is its
    # speaker as last published, kind, clip or reason; `score` its confidence or matched fraction.
    """CREATE TABLE spans (
        stream TEXT, track INTEGER, from_ms INTEGER, id TEXT UNIQUE, until_ms INTEGER NOT NULL,
        label TEXT NOT NULL, start REAL NOT NULL, "end" REAL, at REAL NOT NULL,
        score REAL, first_start REAL, "offset" REAL,
        PRIMARY KEY (stream, track, from_ms, id)
    ) WITHOUT ROWID""",
    f"CREATE INDEX long_spans ON spans (stream, track, until_ms) WHERE {IS_LONG}",
    # Sums of the short turns and content that begin in each hour, which long reports read instead.
    # `current` and `person` are kept as in `speakers`, to save a look-up for each row.
    """CREATE TABLE hours (
        stream TEXT, track INTEGER, hour INTEGER, label TEXT,
        ms INTEGER NOT NULL, count INTEGER NOT NULL, current TEXT, person TEXT,
        PRIMARY KEY (stream, track, hour, label)
    ) WITHOUT ROWID""",
    f"CREATE INDEX speakers_hours ON hours (label) WHERE track = {Track.TURN}",
    f"""CREATE TRIGGER span_added AFTER INSERT ON spans WHEN {_is_summed("new")} BEGIN
        INSERT INTO hours VALUES (
            new.stream, new.track, new.from_ms / {HOUR_MS}, new.label,
            new.until_ms - new.from_ms, 1, {current_of("new.label")}, {person_of("new.label")}
        ) ON CONFLICT (stream, track, hour, label) DO UPDATE SET
            ms = ms + excluded.ms, count = count + 1;
    END""",
    f"""CREATE TRIGGER span_removed AFTER DELETE ON spans WHEN {_is_summed("old")} BEGIN
        UPDATE hours SET ms = ms - (old.until_ms - old.from_ms), count = count - 1
        WHERE {_ITS_HOUR};
        DELETE FROM hours WHERE {_ITS_HOUR} AND count = 0;
    END""",
    # Speakers that were merged or identified. A merge leaves `spans` alone, so it is quick
    # and can be undone. `number` is that of the last event about it.
    """CREATE TABLE speakers (
        id TEXT PRIMARY KEY, stream TEXT NOT NULL, merged_into TEXT, current TEXT NOT NULL,
        person TEXT, at REAL NOT NULL, number INTEGER NOT NULL, heard_at REAL NOT NULL
    ) WITHOUT ROWID""",
    "CREATE INDEX speakers_merged ON speakers (current)",
    "CREATE INDEX speakers_changed ON speakers (stream, at)",
    "CREATE INDEX speakers_named ON speakers (stream, heard_at) WHERE person IS NOT NULL",
    """CREATE TABLE corrections (
        number INTEGER PRIMARY KEY AUTOINCREMENT, stream TEXT NOT NULL, at REAL NOT NULL,
        utc REAL NOT NULL, after_event INTEGER NOT NULL,
        action TEXT NOT NULL, who TEXT NOT NULL, why TEXT NOT NULL, details BLOB NOT NULL
    )""",
    "CREATE TABLE horizon (kept_since_ms INTEGER NOT NULL)",
    "INSERT INTO horizon VALUES (0)",
    # Each time that two turns share. A merge or a name may show that both are one voice.
    """CREATE TABLE overlaps (
        stream TEXT, from_ms INTEGER, later TEXT, earlier TEXT, until_ms INTEGER NOT NULL,
        one_label TEXT NOT NULL, other_label TEXT NOT NULL,
        PRIMARY KEY (stream, from_ms, later, earlier)
    ) WITHOUT ROWID""",
    f"""CREATE TRIGGER turn_added AFTER INSERT ON spans WHEN new.track = {Track.TURN} BEGIN
        {_note_overlaps("spans", f"from_ms >= new.from_ms - {LONG_MS} AND NOT {IS_LONG}")};
        {_note_overlaps("spans INDEXED BY long_spans", IS_LONG)};
    END""",
    f"""CREATE TRIGGER turn_removed AFTER DELETE ON spans WHEN old.track = {Track.TURN} BEGIN
        DELETE FROM overlaps WHERE stream = old.stream AND old.id IN (later, earlier)
        AND from_ms >= old.from_ms AND from_ms < old.until_ms;
    END""",
    # The limits that were last given, in JSON. Some files of the version before this have it.
    "CREATE TABLE IF NOT EXISTS retention (limits TEXT NOT NULL)",
)
