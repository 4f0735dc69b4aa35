"""Opening the SQLite files of a state folder: private, versioned, and untouched by readers."""

import shutil
import sqlite3
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

BUSY_SECONDS = 30


class StoreError(OSError):
    """The state folder cannot be read or written."""


class DamagedFile(StoreError):
    """A file's contents make no sense, so trying again will not help."""


class NewerFormat(StoreError):
    """A later release wrote the file."""

    def __init__(self, path: Path) -> None:
        super().__init__(f"{path}: was written by a newer streamdiar; upgrade to read it")


def connect(path: Path, busy_seconds: float = BUSY_SECONDS) -> sqlite3.Connection:
    """A connection for writing, to a file that only its owner can read."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not path.exists():
        path.touch(mode=0o600)
    return sqlite3.connect(
        path, timeout=busy_seconds, isolation_level=None, check_same_thread=False
    )


@contextmanager
def transaction(database: sqlite3.Connection, path: Path, schema: Sequence[str]) -> Iterator[None]:
    """`schema` only ever grows: a file's version counts the statements that it has."""
    database.execute("BEGIN IMMEDIATE")
    with database:
        if missing := schema[_version(database, path, schema) :]:
            for statement in missing:
                database.execute(statement)
            database.execute(f"PRAGMA user_version = {len(schema)}")
        yield


@contextmanager
def writing(path: Path, schema: Sequence[str]) -> Iterator[sqlite3.Connection]:
    """One transaction, which overwrites whatever it deletes."""
    with explained(path), closing(connect(path)) as database:
        database.execute("PRAGMA secure_delete = ON")
        with transaction(database, path, schema):
            yield database


@contextmanager
def reading(
    path: Path, schema: Sequence[str], options: str = ""
) -> Iterator[sqlite3.Connection | None]:
    """A consistent view that writes nothing to the file, or None if nothing is stored yet."""
    with explained(path), ExitStack() as stack:

        def begin(file: Path, mode: str) -> sqlite3.Connection | None:
            address = f"{file.absolute().as_uri()}?mode={mode}&{options}"
            database = sqlite3.connect(
                address, timeout=BUSY_SECONDS, isolation_level=None, uri=True
            )
            stack.callback(database.close)
            database.execute("BEGIN")
            return database if _version(database, path, schema) else None

        if path.parent.exists() and not path.parent.is_dir():
            raise NotADirectoryError
        try:
            database = begin(path, "ro") if path.exists() else None
        except sqlite3.OperationalError as error:
            if error.sqlite_errorname != "SQLITE_READONLY_ROLLBACK":
                raise
            # A writer died. Undoing its half-made change is a write, so that is done on a copy.
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            for name in (f"{path.name}-journal", path.name):
                shutil.copyfile(path.with_name(name), scratch / name)
            database = begin(scratch / path.name, "rw")
        yield database


def _version(database: sqlite3.Connection, path: Path, schema: Sequence[str]) -> int:
    version: int = database.execute("PRAGMA user_version").fetchone()[0]
    if version > len(schema):
        raise NewerFormat(path)
    return version


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn a failure to use `path` into one line for the user."""
    try:
        yield
    except StoreError:
        raise
    except (FileExistsError, NotADirectoryError):
        raise StoreError(f"{path.parent}: is not a folder; name a state folder") from None
    except (OSError, sqlite3.OperationalError) as error:
        cause = getattr(error, "strerror", None) or error
        raise StoreError(f"{path}: {cause}; check its owner and the free space") from None
    except sqlite3.ProgrammingError:
        raise
    except sqlite3.DatabaseError as error:
        raise DamagedFile(f"{path}: {error}; restore it from a backup, or move it away") from None
