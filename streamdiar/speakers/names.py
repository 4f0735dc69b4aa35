"""The name that subscribers hold for each speaker, and who gave it."""

from collections.abc import Container
from dataclasses import dataclass, field


@dataclass
class Names:
    """An operator's names are `given`: only those can be None, and no voiceprint alters them."""

    persons: dict[int, str | None] = field(default_factory=dict)
    given: list[int] = field(default_factory=list)

    def note(self, speaker: int, person: str | None) -> None:
        self.persons[speaker] = person
        if person is None and speaker not in self.given:
            del self.persons[speaker]

    def give(self, speaker: int, person: str | None) -> None:
        self.drop(speaker)
        self.persons[speaker] = person
        self.given.append(speaker)

    def clash(self, one: int, other: int) -> bool:
        persons = self.persons
        return one in persons and other in persons and persons[one] != persons[other]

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
