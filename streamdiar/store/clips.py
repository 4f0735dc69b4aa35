"""Registered clips' fingerprints and audio in the state folder."""

import hashlib
import logging
import sqlite3
from pathlib import Path
from typing import Literal

import numpy as np

from streamdiar.acoustics.repeats import Clip, ClipError, make_clip
from streamdiar.acoustics.repeats.fingerprint import FINGERPRINT_VERSION
from streamdiar.store.clip_list import FILE_NAME, SCHEMA, list_clips
from streamdiar.store.database import reading, writing
from streamdiar.store.pcm import from_pcm

DEFAULT_KIND = "advert"

log = logging.getLogger(__name__)


def add_clip(
    state: Path, clip: Clip, pcm: bytes | None, replace: bool = False
) -> Literal["added", "unchanged", "updated"]:
    """Store a clip, or raise ClipError if its key is taken."""
    key, words = clip.key, clip.words.tobytes()
    digest = hashlib.sha256(pcm or words).hexdigest()
    with writing(state / FILE_NAME, SCHEMA) as database:
        query = "SELECT sha256, kind, fingerprint_version FROM clips WHERE key = ?"
        known = database.execute(query, (key,)).fetchone()
        if known == (digest, clip.kind, FINGERPRINT_VERSION):
            return "unchanged"
        if known and known[0] != digest and not replace:
            raise ClipError(f"the key {key} names other audio; choose another, or pass --replace")
        prints = (words, clip.strong.tobytes(), clip.doubts.tobytes())
        row = (key, clip.kind, clip.seconds, digest, FINGERPRINT_VERSION, *prints)
        database.execute("REPLACE INTO clips VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)
        database.execute("REPLACE INTO audio VALUES (?, ?)", (key, pcm))
    return "updated" if known else "added"


def remove_clip(state: Path, key: str) -> bool:
    """Erase a clip and its audio. Returns whether there was one."""
    if key not in {clip.key for clip in list_clips(state)}:
        return False
    with writing(state / FILE_NAME, SCHEMA) as database:
        database.execute("DELETE FROM clips WHERE key = ?", (key,))
        database.execute("DELETE FROM audio WHERE key = ?", (key,))
    return True


def load_clips(state: Path) -> list[Clip]:
    """Every clip, by key; none if the folder has none. Writes nothing. Raises StoreError."""
    with reading(state / FILE_NAME, SCHEMA) as database:
        query = (
            "SELECT key, kind, fingerprint_version, words, strong, doubts FROM clips ORDER BY key"
        )
        clips = (
            _stored(key, kind, *prints)
            if version == FINGERPRINT_VERSION
            else _made_again(database, key, kind)
            for key, kind, version, *prints in database.execute(query).fetchall()
        )
        return [clip for clip in clips if clip]


def _stored(key: str, kind: str, words: bytes, strong: bytes, doubts: bytes) -> Clip:
    rows = np.frombuffer(doubts, np.uint8).reshape(len(words) // 4, -1)
    return Clip(key, kind, np.frombuffer(words, "<u4"), np.frombuffer(strong, "<u4"), rows)


def _made_again(database: sqlite3.Connection, key: str, kind: str) -> Clip | None:
    [pcm] = database.execute("SELECT pcm FROM audio WHERE key = ?", (key,)).fetchone()
    if pcm is None:
        log.warning("the clip %s has an older fingerprint and no audio; register it again", key)
        return None
    return make_clip(key, kind, from_pcm(pcm))
