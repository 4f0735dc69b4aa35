"""Whether this release may write to a state folder."""

from pathlib import Path

from streamdiar.store import clip_list, engines, people
from streamdiar.store.database import NewerFormat, StoreError, reading
from streamdiar.store.journal import read_journal


def refuse_newer(state: Path) -> None:
    """Raise NewerFormat if a later release wrote any of its files. Writes nothing."""
    databases = [reading(state / each.FILE_NAME, each.SCHEMA) for each in (people, clip_list)]
    for database in (read_journal(state), *databases):
        try:
            with database:
                pass
        except NewerFormat:
            raise
        except StoreError:
            continue  # whoever uses the file deals with that
    engines.refuse_newer(state)
