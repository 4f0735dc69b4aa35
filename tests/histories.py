"""Journals made from written-out events, for tests of what is read from them."""

from contextlib import closing
from datetime import UTC, datetime

from streamdiar import events
from streamdiar.store.journal import Entry, Journal
from streamdiar.store.people import Person, changing_people

ORIGIN = datetime(2026, 3, 28, tzinfo=UTC).timestamp()  # Europe's clocks go forward the next day
HOUR, DAY = 3600, 86_400


def turn(id, speaker, start, end):
    return events.TurnRevised(at=end or start, id=id, speaker=speaker, start=start, end=end)


def content(id, kind, start, end):
    return events.Content(at=end or start, id=id, kind=kind, start=start, end=end)


def airing(id, clip, start, end, matched=1.0):
    about = {"clip": clip, "first_start": None, "offset": 0.0, "matched": matched}
    return events.Repeat(at=end or start, id=id, start=start, end=end, **about)


def named(speaker, person, at=0.0):
    return events.SpeakerIdentified(at=at, speaker=speaker, person=person)


def merged(speaker, into, at=0.0):
    return events.SpeakerMerged(at=at, speaker=speaker, into=into)


def entry(*happened, stream="news", at=None, origin=ORIGIN, correction=None):
    at = max(event.at for event in happened) if at is None else at
    return Entry(stream, happened, at, origin, correction=correction)


def write(state, *entries, people=()):
    """Add to the folder's journal, and return the events as they would be published."""
    state.mkdir(exist_ok=True)
    for person in people:
        with changing_people(state) as tables:
            tables.put_person(Person(*person))
    with closing(Journal(state)) as journal:
        published = journal.append(entries)
        assert journal.trouble is None
    return published
