"""Registered clips: their fingerprints, and the library that a stream is checked against."""

from bisect import bisect_right
from dataclasses import dataclass, field

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamdiar.acoustics.features import Framer, power_spectra
from streamdiar.acoustics.repeats.fingerprint import (
    DELAY_WORDS,
    STRONG_MARGIN,
    TELLING_BITS,
    WORD_SAMPLES,
    WORDS_PER_SECOND,
    Fingerprinter,
    Words,
    pack,
)
from streamdiar.acoustics.repeats.index import BLOCK_WORDS, Doubts, WordIndex, doubtful_bits
from streamdiar.acoustics.units import SAMPLE_RATE, STEP_SAMPLES, Floats

SHORTEST_CLIP_SECONDS = 3
LONGEST_CLIP_SECONDS = 20 * 60
SILENT_LEVEL = 1e-3  # -60 dBFS
FEWEST_TELLING_WORDS = 3 * WORDS_PER_SECOND // 2
SILENCE_BELOW_PEAK = 10 ** (-50 / 20)
OUTER_WORDS = DELAY_WORDS + 2
STEADY_WORDS = 4  # on either side
PADDING_WORDS = WORDS_PER_SECOND  # a longer silence at either end is not part of the clip


class ClipError(ValueError):
    """Sound that cannot be registered as a clip."""


@dataclass(frozen=True, eq=False)
class Clip:
    """Word n describes the sound n * 20 ms into the clip. Silent padding has words of 0."""

    key: str
    kind: str
    words: Words
    strong: Words
    doubts: Doubts

    @property
    def seconds(self) -> float:
        return len(self.words) / WORDS_PER_SECOND


def _telling(strong: Words) -> list[int]:
    rows: list[int] = np.flatnonzero(np.bitwise_count(strong) >= TELLING_BITS).tolist()
    return rows


def make_clip(key: str, kind: str, samples: Floats) -> Clip:
    """Fingerprint 16 kHz mono samples, or raise ClipError if they could never be recognised."""
    seconds = len(samples) / SAMPLE_RATE
    if seconds > LONGEST_CLIP_SECONDS:
        raise ClipError(f"too long: a clip may last {LONGEST_CLIP_SECONDS // 60} minutes; cut it")
    if seconds < SHORTEST_CLIP_SECONDS - 0.05:  # decoders trim a few milliseconds
        raise ClipError(f"too short: it lasts {seconds:.1f} s and needs {SHORTEST_CLIP_SECONDS} s")
    if not np.isfinite(samples).all():
        raise ClipError("damaged: some samples are not numbers; export it again")
    whole_words = samples[: len(samples) - len(samples) % WORD_SAMPLES]
    levels = whole_words.reshape(-1, WORD_SAMPLES).std(axis=1)
    if levels.max() < SILENT_LEVEL:
        raise ClipError("silent: it never reaches -60 dBFS; check how it was exported")
    padded = np.pad(samples, (0, STEP_SAMPLES + -len(samples) % STEP_SAMPLES))
    framer, fingerprinter = Framer(), Fingerprinter()
    steps = padded.reshape(-1, STEP_SAMPLES)
    margins = np.concatenate([fingerprinter.push(power_spectra(framer.push(s))) for s in steps])
    margins = margins[DELAY_WORDS : DELAY_WORDS + len(samples) // WORD_SAMPLES]
    words, strong = pack(margins)
    audible = np.flatnonzero(levels >= levels.max() * SILENCE_BELOW_PEAK)
    for padding in (slice(audible[0]), slice(audible[-1] + 1, None)):
        if len(words[padding]) > PADDING_WORDS:
            words[padding] = strong[padding] = 0
    telling = _telling(strong)
    if len(telling) < FEWEST_TELLING_WORDS or telling[-1] - telling[0] < 2.7 * WORDS_PER_SECOND:
        raise ClipError(
            f"too short: it is mostly silence or a steady tone, and needs {SHORTEST_CLIP_SECONDS} s"
            " of changing sound"
        )
    return Clip(key, kind, words, strong, doubtful_bits(margins))


def clip_from_words(key: str, kind: str, words: Words) -> Clip:
    """With no audio to measure margins in, the bits that hold steady are taken as the strong."""
    bits = np.unpackbits(words.astype("<u4").view(np.uint8), bitorder="little").reshape(-1, 32)
    signs = np.pad(2 * bits.astype(np.float32) - 1, ((STEADY_WORDS, STEADY_WORDS), (0, 0)))
    agreeing = sliding_window_view(signs, 2 * STEADY_WORDS + 1, axis=0).sum(axis=2)
    steadiness = np.maximum(agreeing * signs[STEADY_WORDS:-STEADY_WORDS], 0)
    strong = pack(steadiness / (2 * STEADY_WORDS) * STRONG_MARGIN)[1]
    return Clip(key, kind, words.copy(), strong, doubtful_bits(steadiness))


@dataclass
class Registered:
    """A clip in the library. Its words are in the library's index, from `place` on."""

    key: str
    place: int
    strong: Words
    start: int  # without its padding
    end: int
    sound_start: int  # without held notes and fades too, which cannot be matched
    sound_end: int


@dataclass
class Library:
    clips: list[Registered] = field(default_factory=list)
    index: WordIndex = field(default_factory=lambda: WordIndex(BLOCK_WORDS))
    by_key: dict[str, Registered] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self.by_key = {clip.key: clip for clip in self.clips}

    def holds(self, clip: Clip) -> bool:
        known = self.by_key.get(clip.key)
        return known is not None and np.array_equal(self.words(known), clip.words)

    def words(self, clip: Registered) -> Words:
        return self.index.read(clip.place, clip.place + len(clip.strong))

    def at(self, place: int) -> Registered:
        return self.clips[bisect_right(self.clips, place, key=lambda clip: clip.place) - 1]

    def add(self, clip: Clip) -> None:
        held, (start, last) = self.index.count, np.flatnonzero(clip.words)[[0, -1]].tolist()
        # The outermost words show the file starting and stopping, which is not what airs.
        inner = _telling(clip.strong[start + OUTER_WORDS : last - OUTER_WORDS])
        edges = (start, last + 1, start + inner[0], start + inner[-1] + 2 * OUTER_WORDS)
        self.clips.append(Registered(clip.key, held, clip.strong, *edges))
        self.by_key[clip.key] = self.clips[-1]
        words = np.pad(clip.words, (0, -len(clip.words) % BLOCK_WORDS))
        if held + len(words) > self.index.capacity:
            self.index = WordIndex(3 * (held + len(words)) // 2, held, self.index.words)
        self.index.append(words)

    def remove(self, key: str) -> None:
        gone = self.by_key.pop(key)
        size = len(gone.strong) + -len(gone.strong) % BLOCK_WORDS
        self.clips = list(self.by_key.values())
        for clip in self.clips:
            if clip.place > gone.place:
                clip.place -= size
        words = np.delete(self.index.words, slice(gone.place, gone.place + size))
        self.index = WordIndex(self.index.capacity, len(words), words)
