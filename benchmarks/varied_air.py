"""A station that runs for ever on a few hours of recordings, and is mostly new to a fingerprint.

A voice is a recording at a speed of its own. Each time it is played, the speed wavers anew.
"""

import itertools
from collections import deque
from collections.abc import Iterator

import numpy as np
from repeats_material import at_level, load, recordings

from streamdiar.acoustics.units import SAMPLE_RATE as RATE

PRESENTERS, CLIPS_IN_ROTATION = 6, 40
WAVER, WAVERS_A_SECOND = 0.05, 2

Voice = tuple[np.ndarray, float]


class VariedAir:
    """By time, about 70% talk, 20% music and 10% adverts that air again."""

    def __init__(self, seed: int) -> None:
        self._random = np.random.default_rng(seed)
        self._speech = _material("t*/voices/*.opus")
        self._music = _material("t*/music/*.opus", "t*/songs/*.opus")
        self._presenters = [self._pick(self._speech) for _ in range(PRESENTERS)]
        self._clips = deque((self._advert() for _ in range(CLIPS_IN_ROTATION)), CLIPS_IN_ROTATION)

    def items(self) -> Iterator[np.ndarray]:
        random = self._random
        for count in itertools.count():
            presenter = self._presenters[count // 50 % PRESENTERS]
            for _ in range(3):
                guest = self._pick(self._speech)
                for _ in range(2):
                    yield self._play(presenter, random.uniform(3, 10))
                    yield self._play(guest, random.uniform(8, 25))
            yield self._play(self._pick(self._music), random.uniform(20, 60))
            yield self._clips[random.integers(CLIPS_IN_ROTATION)]
            if random.random() < 0.05:
                self._clips.append(self._advert())

    def _pick(self, material: list[np.ndarray]) -> Voice:
        return material[self._random.integers(len(material))], self._random.uniform(0.8, 1.25)

    def _play(self, voice: Voice, seconds: float) -> np.ndarray:
        samples, speed = voice
        wavers = self._random.uniform(1 - WAVER, 1 + WAVER, int(seconds * WAVERS_A_SECOND))
        places = np.repeat(speed * wavers, RATE // WAVERS_A_SECOND).cumsum()
        places += self._random.integers(len(samples))
        whole = places.astype(np.intp)
        before, after = samples.take(whole, mode="wrap"), samples.take(whole + 1, mode="wrap")
        return before + (places - whole).astype(np.float32) * (after - before)

    def _advert(self) -> np.ndarray:
        words, bed = (self._play(self._pick(each), 20) for each in (self._speech, self._music))
        return words + 0.25 * bed


def _material(*patterns: str) -> list[np.ndarray]:
    whole = (load.__wrapped__(path) for path in recordings(*patterns))
    return [at_level(each) for each in whole if len(each) > 20 * RATE]
