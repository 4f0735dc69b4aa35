"""How much a voice has to be like an enrolled person's, for each use of the name."""

import math
from dataclasses import dataclass

import numpy as np

from streamdiar.acoustics.units import Floats
from streamdiar.speakers.people import UNLIKE_ODDS, People, Scale, Voiceprint, scale_of

RIVAL_ODDS = 0.5
FEWEST_PEOPLE = 20  # a shorter list is no reason to accept a poorer match
TELLING_SECONDS = 2.0  # less speech can only be plainly unlike someone


@dataclass(frozen=True)
class Judge:
    people: People
    digests: list[str]

    @property
    def scale(self) -> Scale:
        return scale_of(self.digests)

    def voice(self, record: Floats) -> Voiceprint | None:
        return Voiceprint.of(record, self.digests)

    def likeliest(self, voice: Voiceprint | None) -> tuple[str | None, float]:
        """A person, and their log-odds against all the others and a stranger."""
        if voice is None or not self.people.keys:
            return None, -math.inf
        odds = self.people.odds(voice)
        best = int(odds.argmax())
        # The longer the list, the likelier it is to hold a stranger's double.
        own, odds[best] = float(odds[best]), math.log(max(len(odds), FEWEST_PEOPLE))
        caution = self.scale.caution + self._caller_caution(voice)
        return self.people.keys[best], own - math.log(np.exp(odds).sum()) - caution

    def bears_out(self, person: str, voice: Voiceprint | None, pooled: bool = False) -> bool:
        """Whether speech is like enough to a person, and not more like someone else enrolled.

        It is `pooled` if it is of many pieces, which can no longer be told apart.
        """
        if voice is None:
            return False
        odds = self.people.odds_of(person, voice)
        needed = self.scale.pooled_odds if pooled else self.scale.doubting_odds
        if odds <= needed + self._caller_caution(voice):
            return False
        return bool(odds > self.people.odds(voice).max() - RIVAL_ODDS)

    def belies(self, person: str, voice: Voiceprint | None, pooled: bool = False) -> bool:
        """Whether speech may well be someone else's. If it is brief, it has to be plainly so."""
        if voice is None or person not in self.people:
            return False
        if voice.seconds < TELLING_SECONDS:
            return self.people.odds_of(person, voice) < UNLIKE_ODDS
        return not self.bears_out(person, voice, pooled)

    def _caller_caution(self, voice: Voiceprint) -> float:
        return self.scale.telephone_caution if voice.narrow > 0.5 else 0.0
