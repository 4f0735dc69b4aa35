"""Which clips are registered. Reports ask this without loading what fingerprints need."""

from dataclasses import dataclass
from pathlib import Path

from streamdiar.store.database import reading

FILE_NAME = "clips.sqlite3"
SCHEMA = (
    """CREATE TABLE clips (
        key TEXT PRIMARY KEY, kind TEXT NOT NULL, seconds REAL NOT NULL, sha256 TEXT NOT NULL,
        fingerprint_version INTEGER NOT NULL,
        words BLOB NOT NULL, strong BLOB NOT NULL, doubts BLOB NOT NULL
    )""",
    # Kept so that a later fingerprint can be made from it. A clip that was heard may have none.
    "CREATE TABLE audio (key TEXT PRIMARY KEY, pcm BLOB)",
)


@dataclass(frozen=True)
class ClipListing:
    key: str
    kind: str
    seconds: float


def list_clips(state: Path) -> list[ClipListing]:
    with reading(state / FILE_NAME, SCHEMA) as database:
        query = "SELECT key, kind, seconds FROM clips ORDER BY key"
        return [ClipListing(*row) for row in database.execute(query)]
