"""The airings within the horizon, and which of them have news to report."""

from bisect import bisect_left, insort
from collections.abc import Collection
from dataclasses import dataclass, field
from operator import attrgetter

from streamdiar.acoustics.repeats.fingerprint import WORD_SAMPLES, WORDS_PER_SECOND
from streamdiar.acoustics.repeats.history import RECENT_WORDS, History
from streamdiar.acoustics.repeats.matching import EDGE_WORDS, SAME_LAG_WORDS, SHORTEST_WORDS

BLUR_WORDS = 3
LONGEST_TALK_OVER_WORDS = 60 * WORDS_PER_SECOND
SHORTEST_ITEM_WORDS = 4 * WORDS_PER_SECOND  # anything shorter is more often part of a theme

_START, _PLACE = attrgetter("start"), attrgetter("start", "number")


@dataclass(frozen=True)
class Airing:
    """One airing, in samples on the timeline. It replaces any earlier one of its number."""

    number: int
    clip: str | int  # the operator's key, or a number for sound that was heard twice
    start: int
    end: int | None
    first_start: int | None
    offset: int
    matched: float


@dataclass(slots=True)
class Entry:
    """An airing in words. Had the clip aired from its word 0, that would have been at `origin`."""

    number: int
    clip: str | int
    start: int
    end: int
    origin: int
    lag: int = 0  # back to the airing that it was matched with, for sound that was heard twice
    matched: float = 0.0  # this and the merit are for registered clips
    merit: float = 0.0
    first_start: int | None = None  # in samples, handed down by airings that left the horizon
    sealed: bool = False  # a restart cut it short here, so what was last reported must stand

    @property
    def blur(self) -> int:
        """A registered clip has known edges. Other sound seems to spread into a pause beside it."""
        return BLUR_WORDS if isinstance(self.clip, int) else 0

    @property
    def heard_from(self) -> int:
        return self.start + self.blur

    def overlap(self, start: int, end: int) -> int:
        return min(self.end, end) - max(self.start, start)

    def explains(self, start: int, end: int) -> bool:
        return 2 * self.overlap(start, end) > min(end - start, self.end - self.start)


@dataclass(slots=True)
class Sound:
    """The extent of sound that was heard twice, counted from the origin of its airings."""

    start: int
    end: int
    founder: int  # the airing that showed it to be a repeat


@dataclass
class Ledger:
    entries: list[Entry] = field(default_factory=list)  # by start; they overlap little
    sounds: dict[int, Sound] = field(default_factory=dict)
    next_number: int = 1
    announced: dict[int, Airing] = field(default_factory=dict)  # the open ones, as last reported
    waiting: dict[int, bool] = field(default_factory=dict)  # a set: changed, and not yet reported
    # Airings of removed clips. One that is found again takes its old number, so as to count once.
    retired: dict[int, Entry] = field(default_factory=dict)
    _by_number: dict[int, Entry] = field(init=False, repr=False)
    _by_clip: dict[str | int, dict[int, Entry]] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self._by_number, self._by_clip = {}, {}
        for entry in self.entries:
            self._file(entry)

    def get(self, number: int | None) -> Entry | None:
        return None if number is None else self._by_number.get(number)

    def of(self, clip: str | int) -> list[Entry]:
        return sorted(self._by_clip.get(clip, {}).values(), key=_PLACE)

    def within(self, start: int, end: int) -> list[Entry]:
        """The entries that overlap [start, end) by more than the doubt about an edge."""
        first = max(0, bisect_left(self.entries, start, key=_START) - 2)
        nearby = self.entries[first : bisect_left(self.entries, end, first, key=_START)]
        return [entry for entry in nearby if entry.overlap(start, end) > EDGE_WORDS]

    def rivals(self, start: int, end: int) -> list[Entry]:
        """The entries that explain much the same audio as [start, end), most overlap first."""
        found = [entry for entry in self.within(start, end) if entry.explains(start, end)]
        return sorted(found, key=lambda entry: -entry.overlap(start, end))

    def interrupted(self, start: int, lag: int) -> Entry | None:
        """The airing that a match from `start` takes up again, if any."""
        aired = self.within(start - LONGEST_TALK_OVER_WORDS, start)
        return next((e for e in reversed(aired) if abs(e.lag - lag) <= SAME_LAG_WORDS), None)

    def add(self, clip: str | int, start: int, end: int, origin: int, lag: int = 0) -> Entry:
        before = (old.number for old in self.retired.values() if old.explains(start, end))
        entry = Entry(next(before, self.next_number), clip, start, end, origin, lag)
        self.next_number += 1
        insort(self.entries, entry, key=_START)
        self._file(entry)
        self.touch(entry)
        return entry

    def add_sound(self, start: int, end: int, founder: int) -> int:
        self.sounds[self.next_number] = Sound(start, end, founder)
        self.next_number += 1
        return self.next_number - 1

    def resize(self, entry: Entry, start: int, end: int) -> None:
        if (start, end) != (entry.start, entry.end):
            moved, entry.start, entry.end = start != entry.start, start, end
            if moved:
                self.entries.sort(key=_START)
            self.touch(entry)

    def rename(self, entry: Entry, clip: str | int) -> None:
        if clip != entry.clip:
            self._unfile(entry)
            entry.clip, entry.first_start = clip, None
            self._file(entry)
            self.touch(entry)

    def drop(self, entry: Entry) -> None:
        """Forget an entry, unless there is more to report on it. What was reported stands."""
        if not self._has_news(entry):
            self._unfile(entry)
            first = bisect_left(self.entries, entry.start, key=_START)
            del self.entries[self.entries.index(entry, first)]

    def retire(self, key: str) -> None:
        for entry in self.of(key):
            self.drop(entry)
            if not self.get(entry.number):
                self.retired[entry.number] = entry

    def touch(self, entry: Entry) -> None:
        if not entry.sealed:
            self.waiting[entry.number] = True

    def numbers(self) -> set[int]:
        return {*self._by_number, *self.sounds, *self.retired}

    def clip_keys(self) -> set[str]:
        return {clip for clip in self._by_clip if isinstance(clip, str)}

    def seal_open(self) -> None:
        for number in self.announced:
            self._by_number[number].sealed = True
            self.waiting.pop(number, None)
        self.announced = {}

    def restate(self, airing: Airing, history: History) -> bool:
        """Take in an airing that was reported after a save. Return whether the history holds it."""
        blur = BLUR_WORDS if isinstance(airing.clip, int) else 0
        start = history.word_at(airing.start) - blur
        last = history.stretch_around(start + blur)[1]
        end = last + 1
        if airing.end is not None:
            end = start + (airing.end - airing.start) // WORD_SAMPLES + 2 * blur
        for old in [self.get(airing.number), *self.rivals(start, min(end, last))]:
            if old is not None and self.get(old.number):
                self.waiting.pop(old.number, None)
                self.drop(old)
        if start + blur >= last or end <= history.oldest:
            return False
        origin = start - airing.offset // WORD_SAMPLES
        if isinstance(airing.clip, int):
            sound = self.sounds.setdefault(airing.clip, Sound(0, end - origin, founder=0))
            origin -= sound.start
            if airing.end is not None and airing.matched:
                sound.end = sound.start + round((end - start) / airing.matched)
        entry = Entry(airing.number, airing.clip, start, min(end, last), origin)
        entry.matched, entry.first_start = airing.matched, airing.first_start
        entry.sealed = end > last
        insort(self.entries, entry, key=_START)
        self._file(entry)
        return True

    def _has_news(self, entry: Entry) -> bool:
        return entry.number in self.announced or entry.number in self.waiting

    def _file(self, entry: Entry) -> None:
        self._by_number[entry.number] = entry
        self.retired.pop(entry.number, None)
        self._by_clip.setdefault(entry.clip, {})[entry.number] = entry

    def _unfile(self, entry: Entry) -> None:
        del self._by_number[entry.number], self._by_clip[entry.clip][entry.number]
        if not self._by_clip[entry.clip]:
            del self._by_clip[entry.clip]
            if isinstance(entry.clip, int):
                del self.sounds[entry.clip]

    def split_at(self, entry: Entry, word: int) -> None:
        """Make two clips of an entry's sound, in all its airings, if both are long enough."""
        assert isinstance(entry.clip, int)
        sound, cut = self.sounds[entry.clip], word - entry.origin
        if min(cut - sound.start, sound.end - cut) < SHORTEST_ITEM_WORDS:
            return
        later = self.add_sound(cut, sound.end, founder=0)
        sound.end = cut
        for airing in self.of(entry.clip):
            at = airing.origin + cut
            if at - airing.start < SHORTEST_WORDS and airing.end - at > at - airing.start:
                self.rename(airing, later)
            elif airing.end - at >= SHORTEST_WORDS:
                self.add(later, at, airing.end, airing.origin, airing.lag)
                airing.end = at
            self.touch(airing)
        if later not in self._by_clip:
            del self.sounds[later]

    def forget(self, history: History) -> None:
        """Drop the airings that have left the horizon."""
        limit = min(history.oldest, history.now - RECENT_WORDS)  # a recent one may yet go on
        while self.entries and self.entries[0].end <= limit and not self._has_news(self.entries[0]):
            oldest = self.entries[0]
            for heir in self.of(oldest.clip)[1:2]:
                heir.first_start = _first_start(oldest, history)
            self.drop(oldest)
        self.retired = {number: old for number, old in self.retired.items() if old.end > limit}

    def report(self, history: History, going: Collection[int]) -> list[Airing]:
        """The airings that began, changed or ended; `going` numbers those still on air."""
        news, deferred = [], []
        growing = {self._by_number[number].clip for number in going if number in self.announced}
        for number in sorted({*self.waiting, *self.announced, *going}):
            entry, before = self._by_number[number], self.announced.get(number)
            if number in going:
                start = history.sample_at(entry.heard_from)
                if before is None or (before.clip, before.start) != (entry.clip, start):
                    self.announced[number] = self._airing(entry, history, ended=False)
                    news.append(self.announced[number])
            elif before is None and isinstance(entry.clip, int) and entry.clip in growing:
                deferred.append(number)  # a first airing grows along with the second
            else:
                self.announced.pop(number, None)
                news.append(self._airing(entry, history, ended=True))
        self.waiting = dict.fromkeys(deferred, True)
        return sorted(news, key=_START)

    def _airing(self, entry: Entry, history: History, ended: bool) -> Airing:
        offset, matched = entry.start - entry.origin, entry.matched
        if isinstance(entry.clip, int):
            sound = self.sounds[entry.clip]
            offset -= sound.start
            matched = (entry.end - entry.start) / (sound.end - sound.start)
        return Airing(
            entry.number,
            entry.clip,
            history.sample_at(entry.heard_from),
            history.sample_at(entry.end - entry.blur - 1) + WORD_SAMPLES if ended else None,
            _first_start(self.of(entry.clip)[0], history),
            max(0, offset) * WORD_SAMPLES,
            min(1.0, matched),
        )


def _first_start(earliest: Entry, history: History) -> int:
    handed_down = earliest.first_start
    return history.sample_at(earliest.heard_from) if handed_down is None else handed_down
