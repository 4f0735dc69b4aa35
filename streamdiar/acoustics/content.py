"""Turns the content network's opinions into runs of one of Veiga et al.'s five classes."""

from dataclasses import dataclass, field

import numpy as np

from streamdiar.acoustics.units import Floats
from streamdiar.events import ContentKind

KINDS: tuple[ContentKind, ...] = ("speech", "speech_music", "speech_noise", "music", "other")
MUSIC = KINDS.index("music")
# The network's columns after the five classes.
SPEAKING, OVERLAPPING = 5, 6
QUICK_DELAY_TICKS = 2
CONSIDERED_DELAY_TICKS = 10

LEAST_PROBABILITY = 0.01
# Log-odds, summed over ticks, that a class needs to take over from the current one.
# Telling one background from another is the harder call, and the less urgent.
SWITCH_EVIDENCE = np.full((len(KINDS), len(KINDS)), 20.0)
SWITCH_EVIDENCE[:3, :3] = 30
# Loud guitars under a voice sound much like noise, and music that was playing tends to go on.
SWITCH_EVIDENCE[MUSIC, KINDS.index("speech_noise")] = 35
LONGEST_DOUBT_TICKS = 100


@dataclass
class ContentTracker:
    """One cumulative-sum test for each class that could replace the current one."""

    current: int | None = None
    tick: int = 0
    evidence: list[float] = field(default_factory=lambda: [0.0] * len(KINDS))
    since: list[int] = field(default_factory=lambda: [0] * len(KINDS))

    def push(self, opinions: Floats) -> list[tuple[int, ContentKind]]:
        """Take the next ticks' considered opinions; return the tick and class of each new run."""
        runs = []
        for scores in np.log(opinions[:, : len(KINDS)] + LEAST_PROBABILITY).tolist():
            self.tick += 1
            if self.current is None:
                self.current = scores.index(max(scores))
                runs.append((0, KINDS[self.current]))
            for kind, score in enumerate(scores):
                self.evidence[kind] += score - scores[self.current]
                if self.evidence[kind] <= 0:
                    self.evidence[kind], self.since[kind] = 0.0, self.tick
            surplus = np.subtract(self.evidence, SWITCH_EVIDENCE[self.current])
            best = int(surplus.argmax())
            if surplus[best] > 0:
                start = max(self.since[best], self.tick - LONGEST_DOUBT_TICKS)
                runs.append((start, KINDS[best]))
                self.current = best
                self.evidence, self.since = [0.0] * len(KINDS), [self.tick] * len(KINDS)
        return runs
