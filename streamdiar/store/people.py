"""People in the state folder: their names and tags, samples of their speech, and voiceprints."""

import json
import os
import secrets
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from streamdiar.store.database import connect, explained, reading, sync_folder, writing

FILE_NAME = "people.sqlite3"
AUDIO_FOLDER = "samples"  # apart from the database, which forgetting must write anew
SCHEMA = (
    "CREATE TABLE people (key TEXT PRIMARY KEY, name TEXT NOT NULL, tags TEXT NOT NULL)",
    # The source is the hash of a recording, or the id of a speaker who was heard. `audio` names a
    # file of PCM; a speaker on a stream that is not recorded leaves none.
    """CREATE TABLE samples (
        person TEXT NOT NULL REFERENCES people, source TEXT NOT NULL, audio TEXT,
        PRIMARY KEY (person, source)
    )""",
    # The voiceprint is null where a model found no voice to use, so that it need not listen again.
    """CREATE TABLE voiceprints (
        person TEXT NOT NULL, source TEXT NOT NULL, model TEXT NOT NULL,
        seconds REAL NOT NULL, voiceprint BLOB,
        PRIMARY KEY (person, source, model)
    )""",
)


@dataclass(frozen=True)
class Person:
    key: str
    name: str = ""
    tags: tuple[str, ...] = ()


@dataclass(frozen=True)
class StoredPrint:
    """What one model made of one sample. `seconds` counts the speech in it."""

    person: str
    source: str
    model: str
    seconds: float
    voiceprint: bytes | None


class PeopleTables:
    """The store, within one transaction."""

    def __init__(self, database: sqlite3.Connection, state: Path) -> None:
        self._run = database.execute
        self._folder = state / AUDIO_FOLDER
        self.dropped: list[Path] = []  # to be deleted if the transaction is committed
        self.written: list[Path] = []  # and if it is not

    def everyone(self) -> dict[str, Person]:
        return {row[0]: _person(*row) for row in self._run("SELECT * FROM people ORDER BY key")}

    def person(self, key: str) -> Person | None:
        row = self._run("SELECT * FROM people WHERE key = ?", (key,)).fetchone()
        return _person(*row) if row else None

    def samples(self, person: str) -> dict[str, float]:
        """The seconds of speech by source. Models differ a little, and the most generous counts."""
        query = "SELECT source, max(seconds) FROM voiceprints WHERE person = ? GROUP BY source"
        return dict(self._run(query, (person,)))

    def enrolled(self) -> set[str]:
        """The keys of those who have a sample."""
        return {person for (person,) in self._run("SELECT person FROM samples")}

    def without_audio(self) -> Counter[str]:
        """How many of each person's samples are a voiceprint alone, and serve only its model."""
        rows = self._run("SELECT person FROM samples WHERE audio IS NULL")
        return Counter(person for (person,) in rows)

    def prints(self, model: str) -> list[StoredPrint]:
        query = "SELECT * FROM voiceprints WHERE model = ? ORDER BY person, source"
        return [StoredPrint(*row) for row in self._run(query, (model,))]

    def unheard_by(self, model: str) -> list[tuple[str, str]]:
        """The person and source of each sample that this model has yet to hear."""
        query = """SELECT person, source FROM samples WHERE audio IS NOT NULL
            EXCEPT SELECT person, source FROM voiceprints WHERE model = ?"""
        return self._run(query, (model,)).fetchall()

    def audio(self, person: str, source: str) -> bytes | None:
        with suppress(FileNotFoundError):
            for file in self._audio_files(person, source):
                return file.read_bytes()
        return None

    def _audio_files(self, person: str, source: str) -> list[Path]:
        query = "SELECT audio FROM samples WHERE person = ? AND source = ? AND audio IS NOT NULL"
        return [self._folder / name for (name,) in self._run(query, (person, source))]

    def put_person(self, person: Person) -> None:
        row = (person.key, person.name, json.dumps(person.tags, ensure_ascii=False))
        self._run("REPLACE INTO people VALUES (?, ?, ?)", row)

    def put_sample(self, pcm: bytes | None, made: StoredPrint) -> None:
        self.drop_samples(made.person, [made.source])
        name = None
        if pcm is not None:
            name = f"{secrets.token_hex(8)}.pcm"
            self._folder.mkdir(mode=0o700, exist_ok=True)
            self.written.append(path := self._folder / name)
            path.touch(mode=0o600)
            with path.open("wb") as file:
                file.write(pcm)
                file.flush()
                os.fsync(file.fileno())
            sync_folder(self._folder)
        self._run("INSERT INTO samples VALUES (?, ?, ?)", (made.person, made.source, name))
        self.put_print(made)

    def put_print(self, made: StoredPrint) -> None:
        self._run("REPLACE INTO voiceprints VALUES (?, ?, ?, ?, ?)", tuple(vars(made).values()))

    def drop_samples(self, person: str, sources: Iterable[str]) -> None:
        for source in sources:
            self.dropped += self._audio_files(person, source)
            self._run("DELETE FROM samples WHERE person = ? AND source = ?", (person, source))
            self._run("DELETE FROM voiceprints WHERE person = ? AND source = ?", (person, source))

    def drop_person(self, key: str) -> None:
        self.drop_samples(key, self.samples(key))
        self._run("DELETE FROM people WHERE key = ?", (key,))


def _person(key: str, name: str, tags: str) -> Person:
    return Person(key, name, tuple(json.loads(tags)))


@contextmanager
def reading_people(state: Path) -> Iterator[PeopleTables]:
    """Writes nothing to the folder. Raises StoreError."""
    with reading(state / FILE_NAME, SCHEMA) as database:
        yield PeopleTables(database, state)


@contextmanager
def changing_people(state: Path) -> Iterator[PeopleTables]:
    unused: list[Path] = []
    try:
        with writing(state / FILE_NAME, SCHEMA) as database:
            tables = PeopleTables(database, state)
            unused = tables.written
            yield tables
        unused = tables.dropped
    finally:
        with explained(state / AUDIO_FOLDER):
            for file in unused:
                file.unlink(missing_ok=True)


def list_people(state: Path) -> dict[str, Person]:
    """By key. A key that the journal holds and this does not is of someone who was forgotten."""
    with reading_people(state) as tables:
        return tables.everyone()


def scrub_people(state: Path) -> None:
    """Remove what is left of deleted rows and of changes that a crash cut short."""
    if (path := state / FILE_NAME).exists():
        with explained(path), closing(connect(path)) as database:
            # SQLite blanks a deleted row, but not the copies left wherever it was moved from.
            database.execute("VACUUM")
        with writing(path, SCHEMA) as database:
            used = {name for (name,) in database.execute("SELECT audio FROM samples")}
            for file in (state / AUDIO_FOLDER).glob("*.pcm"):
                if file.name not in used:
                    file.unlink()
