"""Decides which speakers are enrolled people. A wrong name is worse than none."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, field

import numpy as np

from streamdiar.acoustics.units import Floats
from streamdiar.speakers.clusterer import Clusterer
from streamdiar.speakers.people import People, Voiceprint

NAMING_ODDS = 3.0
KEEPING_ODDS = 0.0


@dataclass
class Names:
    """The names that subscribers hold. An operator's are `given`, and may be None."""

    persons: dict[int, str | None] = field(default_factory=dict)
    given: list[int] = field(default_factory=list)
    judged: dict[int, float] = field(default_factory=dict)  # on how many seconds, if heard lately

    def review(
        self, clusterer: Clusterer, people: People, digests: Sequence[str]
    ) -> dict[int, str | None]:
        """Judge the speakers whose records have changed. Return the names that have."""
        lately = {each.speaker for each in clusterer.recent + clusterer.guesses}
        before, self.judged, news = self.judged, {}, {}
        for speaker in sorted({*lately, *before}):
            voice = Voiceprint.of(_record(speaker, clusterer), digests)
            seconds = voice.seconds if voice else 0
            if seconds != before.get(speaker, 0) and self._judge(speaker, voice, people):
                news[speaker] = self.persons.get(speaker)
            if speaker in lately:
                self.judged[speaker] = seconds
        return news

    def review_all(
        self, clusterer: Clusterer, people: People, digests: Sequence[str]
    ) -> dict[int, str | None]:
        self.judged = dict.fromkeys([*clusterer.roster.ids, *self.persons], -1.0)
        return self.review(clusterer, people, digests)

    def _judge(self, speaker: int, voice: Voiceprint | None, people: People) -> bool:
        """Name a speaker, or withdraw the name, as the voice now stands. Return whether it did."""
        if speaker in self.given:
            return False
        before = self.persons.get(speaker)
        person = before if before in people.keys else None
        if voice and people.keys:
            odds = people.odds(voice) - np.log(len(people.keys))
            best = int(odds.argmax())
            margin, odds[best] = float(odds[best]), 0
            margin -= float(np.logaddexp.reduce(odds))
            needed = KEEPING_ODDS if people.keys[best] == before else NAMING_ODDS
            person = people.keys[best] if margin > needed else None
        self.note(speaker, person)
        return person != before

    def note(self, speaker: int, person: str | None) -> None:
        self.persons[speaker] = person
        if person is None and speaker not in self.given:
            del self.persons[speaker]

    def give(self, speaker: int, person: str | None) -> None:
        self.drop(speaker)
        self.persons[speaker] = person
        self.given.append(speaker)

    def merge(self, speaker: int, into: int) -> bool:
        """Return whether `into` has another name now. An operator's word outranks a voiceprint."""
        before = self.persons.get(into)
        if into not in self.given:
            if speaker in self.given:
                self.give(into, self.persons[speaker])
            elif before is None:
                self.note(into, self.persons.get(speaker))
        self.drop(speaker)
        return self.persons.get(into) != before

    def drop(self, speaker: int) -> None:
        self.persons.pop(speaker, None)
        if speaker in self.given:
            self.given.remove(speaker)

    def keep(self, speakers: Container[int]) -> None:
        self.persons = {each: key for each, key in self.persons.items() if each in speakers}
        self.given = [each for each in self.given if each in speakers]


def _record(speaker: int, clusterer: Clusterer) -> Floats:
    """With the pieces that are still open, so that a name need not wait for them."""
    roster = clusterer.roster
    records = [each.record for each in clusterer.guesses if each.speaker == speaker]
    if speaker in roster.ids:
        records.append(roster.total[roster.ids.index(speaker)])
    return sum(records[1:], records[0]) if records else np.zeros(400, np.float32)
