"""Opening the SQLite files of a state folder: private, versioned, and untouched by readers."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

BUSY_SECONDS = 30
OLDEST_SQLITE = (3, 32)  # for iif()
_CHECK_THE_DISK = "check its owner and the free space"


class StoreError(OSError):
    """The state folder cannot be read or written."""


class DamagedFile(StoreError):
    """A file's contents make no sense, so trying again will not help."""


class Nonsense(sqlite3.DatabaseError):
    """A row holds what was never written. `explained` names the file."""


class NewerFormat(StoreError):
    """A later release wrote the file."""

    def __init__(self, path: Path) -> None:
        super().__init__(f"{path}: was written by a newer streamdiar; upgrade to read it")


def connect(path: Path, busy_seconds: float = BUSY_SECONDS) -> sqlite3.Connection:
    """A connection for writing, to a file that only its owner can read."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not path.exists():
        path.touch(mode=0o600)
    return _open(path, "mode=rw", busy_seconds)


def _open(path: Path, options: str, busy_seconds: float = BUSY_SECONDS) -> sqlite3.Connection:
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        raise StoreError(
            f"{path}: needs SQLite {'.'.join(map(str, OLDEST_SQLITE))} or later, "
            f"and this Python has {sqlite3.sqlite_version}; use a newer build of Python"
        )
    address = f"{path.absolute().as_uri()}?{options}"
    database = sqlite3.connect(
        address, timeout=busy_seconds, isolation_level=None, check_same_thread=False, uri=True
    )
    # Or large sorts and VACUUM would write names and voiceprints outside the state folder.
    database.execute("PRAGMA temp_store = MEMORY")
    return database


@contextmanager
def transaction(database: sqlite3.Connection, path: Path, schema: Sequence[str]) -> Iterator[None]:
    """`schema` only ever grows: a file's version counts the statements that it has."""
    database.execute("BEGIN IMMEDIATE")
    with database, _suspecting(database):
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
        database.execute("PRAGMA synchronous = EXTRA")  # or a power cut may undo the commit
        with transaction(database, path, schema):
            yield database


@contextmanager
def reading(path: Path, schema: Sequence[str], options: str = "") -> Iterator[sqlite3.Connection]:
    """A consistent view that writes nothing to the file; of empty tables, if there is none yet."""
    with explained(path), ExitStack() as stack:

        def begin(file: Path, mode: str) -> sqlite3.Connection | None:
            database = stack.enter_context(closing(_open(file, f"mode={mode}&{options}")))
            database.execute("BEGIN")
            return database if _version(database, path, schema) else None

        if path.parent.exists() and not path.parent.is_dir():
            raise NotADirectoryError
        try:
            database = begin(path, "ro") if path.exists() else None
        except sqlite3.OperationalError as error:
            if error_name(error) != "SQLITE_READONLY_ROLLBACK":
                raise
            # A writer died. Undoing its half-made change is a write, so that is done on a copy.
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            for name in (f"{path.name}-journal", path.name):
                shutil.copyfile(path.with_name(name), scratch / name)
            database = begin(scratch / path.name, "rw")
        if database is None:
            database = stack.enter_context(closing(sqlite3.connect(":memory:")))
            database.executescript(";".join(schema))
        with _suspecting(database):
            yield database


@contextmanager
def _suspecting(database: sqlite3.Connection) -> Iterator[None]:
    """SQLite has no checksums, so damage may first show as nonsense in Python. So may a bug."""
    try:
        yield
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        if type(error).__module__ == "builtins" and not _is_sound(database):
            raise Nonsense from None
        raise


def _is_sound(database: sqlite3.Connection) -> bool:
    """Reads the whole file."""
    columns = """SELECT t.name, c.name, lower(c.type) FROM sqlite_master t,
        pragma_table_info(t.name) c WHERE t.type = 'table' AND c.type != ''"""
    misfit = """SELECT 1 FROM "{}" WHERE typeof("{}") NOT IN ('{}', 'null') LIMIT 1"""
    return database.execute("PRAGMA integrity_check(1)").fetchone() == ("ok",) and not any(
        database.execute(misfit.format(*column)).fetchone() for column in database.execute(columns)
    )


def _version(database: sqlite3.Connection, path: Path, schema: Sequence[str]) -> int:
    version: int = database.execute("PRAGMA user_version").fetchone()[0]
    if version > len(schema):
        raise NewerFormat(path)
    return version


def sync_folder(folder: Path) -> None:
    """Until then, a power cut may undo the making or removal of a file in it."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def error_name(error: Exception) -> str:
    """Like SQLITE_BUSY. Empty where Python itself objects, as to stored text that is not UTF-8."""
    return getattr(error, "sqlite_errorname", "")


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn a failure to use `path` into one line for the user."""
    try:
        yield
    except StoreError:
        raise
    except (FileExistsError, NotADirectoryError):
        raise StoreError(f"{path.parent}: is not a folder; name a state folder") from None
    except OSError as error:
        raise StoreError(f"{path}: {error.strerror or error}; {_CHECK_THE_DISK}") from None
    except sqlite3.ProgrammingError:
        raise
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        name = error_name(error)
        if name.startswith("SQLITE_BUSY"):
            raise StoreError(f"{path}: is locked by another program; close that one") from None
        if name and isinstance(error, sqlite3.OperationalError):
            raise StoreError(f"{path}: {error}; {_CHECK_THE_DISK}") from None
        cause = error if name else "holds damaged data"  # Python's message would quote it
        raise DamagedFile(f"{path}: {cause}; restore it from a backup, or move it away") from None
