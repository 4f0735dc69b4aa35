"""Every event in order, and the view that they add up to. docs/state.md describes both."""

from streamdiar.store.journal.backlog import Backlog
from streamdiar.store.journal.reader import Reader, read_journal
from streamdiar.store.journal.records import (
    Correction,
    Cursor,
    Entry,
    Resumption,
    Speaker,
    Standing,
)
from streamdiar.store.journal.retention import Retention
from streamdiar.store.journal.writer import Journal

__all__ = [
    "Backlog",
    "Correction",
    "Cursor",
    "Entry",
    "Journal",
    "Reader",
    "Resumption",
    "Retention",
    "Speaker",
    "Standing",
    "read_journal",
]
