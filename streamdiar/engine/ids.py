"""The ids that events use for the engine's numbers."""

from collections.abc import Container
from dataclasses import dataclass, field

from streamdiar.speakers.member import NOBODY


@dataclass
class Ids:
    """An id is a prefix, a letter and a number, unless an earlier engine or an operator made it."""

    prefix: str
    adopted: dict[int, str] = field(default_factory=dict)
    lowest: int = NOBODY  # ids from elsewhere count down from here, clear of the engine's own
    _numbers: dict[str, int] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self._numbers = {name: number for number, name in self.adopted.items()}

    def name(self, letter: str, number: int) -> str:
        return self.adopted.get(number) or f"{self.prefix}-{letter}{number}"

    def find(self, letter: str, name: str) -> int | None:
        stem, _, digits = name.rpartition(f"-{letter}")
        own = stem == self.prefix and digits.isdecimal()
        return self._numbers.get(name, int(digits) if own else None)

    def number(self, letter: str, name: str) -> int:
        """Find an id's number, or give it one."""
        if (number := self.find(letter, name)) is None:
            number = self.lowest = self.lowest - 1
            self.adopted[number], self._numbers[name] = name, number
        return number

    def keep(self, numbers: Container[int]) -> None:
        self.adopted = {n: name for n, name in self.adopted.items() if n in numbers}
        self.__post_init__()
