"""The whole search for repeats, one engine step at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from streamdiar.acoustics.repeats.clips import Clip, Library, clip_from_words
from streamdiar.acoustics.repeats.fingerprint import (
    WORD_SAMPLES,
    WORDS_PER_SECOND,
    WORDS_PER_STEP,
    Fingerprinter,
    Words,
    pack,
)
from streamdiar.acoustics.repeats.history import RECENT_WORDS, History
from streamdiar.acoustics.repeats.index import Query, WordIndex, doubtful_bits, index_bytes
from streamdiar.acoustics.repeats.ledger import Airing, Ledger
from streamdiar.acoustics.repeats.seams import Seams
from streamdiar.acoustics.repeats.spotting import ClipTracker, search_history
from streamdiar.acoustics.repeats.unprompted import RepeatTracker
from streamdiar.acoustics.units import STEP_SAMPLES, Floats

STEPS_PER_LOOK_UP = 3
CLEAN_ERROR_RATE = 0.07  # of strong bits; speech as loud as the song under it gives about 0.25
MATCHING_ERROR_RATE = 0.2  # allows for a codec and a compressor
CLEAN_STEPS = 5  # longer than the pauses between words
WORDS_PER_HOUR = 3600 * WORDS_PER_SECOND
LEDGER_BYTES_PER_HOUR = 150_000  # an airing and two seams every 10 s
FIXED_BYTES = 1_000_000


def horizon_hours_within(megabytes: float) -> float:
    """The hours of history, in whole minutes, that one stream can hold in this much memory."""
    budget = megabytes * 1e6 - FIXED_BYTES
    fits, too_many = 0, int(max(0, budget) / (4 * WORDS_PER_HOUR) * 60) + 1
    while too_many - fits > 1:
        minutes = (fits + too_many) // 2
        size = index_bytes(minutes * WORDS_PER_HOUR // 60) + minutes * LEDGER_BYTES_PER_HOUR / 60
        fits, too_many = (minutes, too_many) if size <= budget else (fits, minutes)
    return fits / 60


def _capacity(horizon_samples: int) -> int:
    return max(RECENT_WORDS, horizon_samples // WORD_SAMPLES)


@dataclass
class RepeatFinder:
    """Reports airings of registered clips, and of any sound that aired within the horizon."""

    horizon_samples: int
    position: int = 0
    history: History = None  # type: ignore[assignment]  # sized by __post_init__
    fingerprinter: Fingerprinter = field(default_factory=Fingerprinter)
    seams: Seams = field(default_factory=Seams)
    library: Library = field(default_factory=Library)
    ledger: Ledger = field(default_factory=Ledger)
    clips: ClipTracker = field(default_factory=ClipTracker)
    repeats: RepeatTracker = field(default_factory=RepeatTracker)
    margins: list[Floats] = field(default_factory=list)  # of the steps since the last look-up
    echo_lag: int = 0  # in words, to the earlier airing of what is on air
    clean_steps: int = 0
    matching: bool = False  # the last step is much like the same step of the earlier airing

    def __post_init__(self) -> None:
        if self.history is None:
            self.history = History(WordIndex(_capacity(self.horizon_samples)), [0], [self.position])

    def resumed(self, horizon_samples: int, position: int) -> "RepeatFinder":
        """A finder that takes over this one's past, and follows none of its matches."""
        self.history.resume_at(position)
        self.ledger.seal_open()
        finder = RepeatFinder(
            0, position, self.history, seams=self.seams, library=self.library, ledger=self.ledger
        )
        finder.set_horizon(horizon_samples)
        return finder

    def set_horizon(self, samples: int) -> None:
        self.horizon_samples = samples
        self.history.index = self.history.index.resized(_capacity(samples))
        self.history.forget_before(self.position - samples)

    @property
    def echo(self) -> int | None:
        """Samples back to an earlier airing, if the last second repeats it with nothing added."""
        if self.clean_steps < CLEAN_STEPS:
            return None
        word = self.history.now - 1
        return self.history.sample_at(word) - self.history.sample_at(word - self.echo_lag)

    def push(self, power: Floats, speech: bool) -> list[Airing]:
        """Take one step's [20, 257] power spectra, and whether speech was heard lately."""
        self.position += STEP_SAMPLES
        self.margins.append(self.fingerprinter.push(power))
        self.seams.push(power, self.fingerprinter, speech)
        error_rate = self._error_rate(*pack(self.margins[-1])) if self.echo_lag else 1
        self.clean_steps = self.clean_steps + 1 if error_rate <= CLEAN_ERROR_RATE else 0
        self.matching = error_rate <= MATCHING_ERROR_RATE
        if len(self.margins) < STEPS_PER_LOOK_UP:
            return []
        self._look_up()
        return self._report()

    def skip(self, samples: int) -> list[Airing]:
        """Pass over lost audio. Open airings end before it."""
        if samples <= 0:
            return []
        ended = self.finish()
        self.position += samples
        self.history.resume_at(self.position)
        self.history.forget_before(self.position - self.horizon_samples)
        self.fingerprinter.bands = np.zeros_like(self.fingerprinter.bands)
        return ended

    def finish(self) -> list[Airing]:
        if self.margins:
            self._look_up()
        self.clips.close(self.history, self.library, self.ledger)
        self.repeats.close(self.history, self.seams, self.ledger)
        return self._report()

    def add_clip(self, clip: Clip) -> list[Airing]:
        """Register a clip, in place of any with its key, and report its airings in the history."""
        if self.library.holds(clip):
            return []
        ended = self.remove_clip(clip.key) if clip.key in self.library.by_key else []
        self.library.add(clip)
        self.clips.matches += search_history(clip, self.history, self.library, self.ledger)
        return ended + self._report()

    def remove_clip(self, key: str) -> list[Airing]:
        """Stop looking for a clip, and end its airing if it is on air."""
        if key in self.library.by_key:
            self.clips.forget(key)
            self.library.remove(key)
        ended = self._report()
        self.ledger.retire(key)
        return ended

    def set_clips(self, clips: Sequence[Clip]) -> list[Airing]:
        unwanted = {*self.library.by_key, *self.ledger.clip_keys()} - {clip.key for clip in clips}
        ended = [airing for key in sorted(unwanted) for airing in self.remove_clip(key)]
        return ended + [airing for clip in clips for airing in self.add_clip(clip)]

    def heard_clip(self, key: str, kind: str, sound: int | None) -> Clip | None:
        """A clip of the longest airing of a sound, if the history still holds one."""
        airings = self.ledger.of(sound) if sound else []
        held = [each for each in airings if each.start >= self.history.oldest]
        if not held:
            return None
        longest = max(held, key=lambda each: each.end - each.start)
        words = self.history.index.read(longest.heard_from, longest.end - longest.blur)
        return clip_from_words(key, kind, words)

    def _look_up(self) -> None:
        history, margins, start = self.history, np.concatenate(self.margins), self.history.now
        history.append(*pack(margins))
        history.forget_before(self.position - self.horizon_samples)
        self.seams.end_batch(start, history.now)
        self.seams.forget_before(history.oldest)
        self.margins = []
        query = Query(history.recent, history.strong, doubtful_bits(margins))
        self.clips.push(query, history, self.library, self.ledger)
        self.repeats.push(query, history, self.seams, self.ledger)

    def _report(self) -> list[Airing]:
        going = {match.number for match in self.clips.matches if match.number}
        lag = 0
        for match in self.repeats.matches:
            entry = self.ledger.get(match.number)
            if entry is not None and isinstance(entry.clip, int):
                going.add(entry.number)
            if not lag and match.sure and self.history.now - match.end < 2 * WORDS_PER_SECOND:
                lag = match.lag
        if not lag:
            self.clean_steps = 0
        self.echo_lag = lag
        news = self.ledger.report(self.history, going)
        self.ledger.forget(self.history)
        return news

    def _error_rate(self, words: Words, strong: Words) -> float:
        end = self.history.now + len(self.margins) * WORDS_PER_STEP - self.echo_lag
        if end - WORDS_PER_STEP < self.history.oldest:
            return 1
        earlier = self.history.index.read(end - WORDS_PER_STEP, end)
        # Packed into two integers, the step is compared without more array calls.
        mask = int.from_bytes(strong.tobytes())
        wrong = int.from_bytes((words ^ earlier).tobytes())
        if mask.bit_count() < WORDS_PER_STEP:
            # Too quiet to tell by strong bits: a pause in both, or dead air in place of a song?
            return 0 if wrong.bit_count() < 0.3 * 32 * WORDS_PER_STEP else 1
        return (wrong & mask).bit_count() / mask.bit_count()
