"""The stream's own fingerprint, and where each word lies on its timeline."""

from bisect import bisect_right
from dataclasses import dataclass, field

import numpy as np

from streamdiar.acoustics.repeats.comparison import Tallies, padded, tally
from streamdiar.acoustics.repeats.fingerprint import DELAY_WORDS, WORD_SAMPLES, Words
from streamdiar.acoustics.repeats.index import WordIndex

RECENT_WORDS = 4096  # 82 s: how far back a match that is noticed late can be followed


@dataclass
class History:
    """Words are numbered without holes. A stretch is the words between two losses of audio."""

    index: WordIndex
    stretch_words: list[int]
    stretch_samples: list[int]
    # The end of the current stretch, with the strong bits that the index has no room for.
    recent: Words = field(default_factory=lambda: np.zeros(0, np.uint32))
    strong: Words = field(default_factory=lambda: np.zeros(0, np.uint32))
    oldest: int = 0

    @property
    def now(self) -> int:
        return self.index.count

    @property
    def recent_start(self) -> int:
        return self.index.count - len(self.recent)

    def append(self, words: Words, strong: Words) -> None:
        self.index.append(words)
        self.recent = np.concatenate([self.recent[len(words) - RECENT_WORDS :], words])
        self.strong = np.concatenate([self.strong[len(words) - RECENT_WORDS :], strong])

    def resume_at(self, sample: int) -> None:
        if self.stretch_words[-1] < self.now:
            self.stretch_words.append(self.now)
            self.stretch_samples.append(sample)
        self.stretch_samples[-1] = sample
        self.recent, self.strong = self.recent[:0], self.strong[:0]

    def forget_before(self, sample: int) -> None:
        stretch = max(0, bisect_right(self.stretch_samples, sample) - 1)
        word = (
            self.stretch_words[stretch] + (sample - self.stretch_samples[stretch]) // WORD_SAMPLES
        )
        self.oldest = max(self.oldest, self.index.oldest, min(word, self._stretch_end(stretch)))
        # Airings are held a little longer than their words, and must keep their times.
        if stretch > 0 and self.stretch_words[1] < self.oldest - self.index.capacity:
            del self.stretch_words[0], self.stretch_samples[0]

    def stretch_around(self, word: int) -> tuple[int, int]:
        stretch = self._stretch(word)
        return self.stretch_words[stretch], self._stretch_end(stretch)

    def sample_at(self, word: int) -> int:
        """Where the sound that the word describes begins."""
        stretch = self._stretch(word)
        elapsed = max(0, word - self.stretch_words[stretch] - DELAY_WORDS)
        return self.stretch_samples[stretch] + elapsed * WORD_SAMPLES

    def word_at(self, sample: int) -> int:
        """The inverse of `sample_at`. Sound that is not in the history gives the next that is."""
        stretch = max(0, bisect_right(self.stretch_samples, sample) - 1)
        elapsed = (sample - self.stretch_samples[stretch]) // WORD_SAMPLES
        return min(self.stretch_words[stretch] + elapsed + DELAY_WORDS, self._stretch_end(stretch))

    def against_past(self, lag: int, first: int, last: int) -> Tallies:
        held = min(last, max(first, self.oldest + lag))
        rows = slice(held - self.recent_start, last - self.recent_start)
        past = self.index.read(held - lag, last - lag)
        return padded(tally(self.recent[rows], self.strong[rows], past), held - first, last - first)

    def _stretch(self, word: int) -> int:
        return max(0, bisect_right(self.stretch_words, word) - 1)

    def _stretch_end(self, stretch: int) -> int:
        following = stretch + 1
        return self.stretch_words[following] if following < len(self.stretch_words) else self.now
