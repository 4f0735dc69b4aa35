"""Enrolled people, and the odds that a voice is one of theirs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import msgpack
import numpy as np

from streamdiar.acoustics.hearing import VOICEPRINT_SIZE
from streamdiar.acoustics.neural import DEEP_VOICEPRINT_SIZE
from streamdiar.acoustics.units import Floats
from streamdiar.speakers.evidence import DEEP_SECONDS, DEEP_VOICE, NARROW_SECONDS, SECONDS, VOICE

VOICEPRINT_FORMAT = 1


@dataclass(frozen=True)
class Scale:
    """Where a record holds one network's voiceprint, and what a cosine between two is worth."""

    columns: slice
    seconds: int
    slope: float
    threshold: float  # the cosine of even odds, between very long stretches
    half_seconds: float  # a voiceprint from this much speech is half noise
    narrow_shift: float  # added to the threshold when both sides are narrow-band
    mismatch_relief: float  # taken off it when only one is


SCALES = {
    VOICEPRINT_SIZE: Scale(VOICE, SECONDS, 25, 0.52, 0.6, 0.05, 0.05),
    DEEP_VOICEPRINT_SIZE: Scale(DEEP_VOICE, DEEP_SECONDS, 35, 0.42, 0.4, 0.17, 0.08),
}


@dataclass(frozen=True, eq=False)
class Voiceprint:
    model: str  # the hash of the network that made it
    seconds: float
    narrow: float  # the share of that speech that came by telephone
    vector: Floats  # of length 1

    @classmethod
    def of(cls, record: Floats, digests: Sequence[str]) -> "Voiceprint | None":
        """By the best of a profile's networks; None if that has not heard the voice."""
        scale = SCALES[DEEP_VOICEPRINT_SIZE if len(digests) > 1 else VOICEPRINT_SIZE]
        vector, seconds = record[scale.columns], float(record[scale.seconds])
        if seconds <= 0 or not vector.any():
            return None
        narrow = float(record[NARROW_SECONDS] / record[SECONDS])
        return cls(digests[-1], seconds, narrow, vector / np.linalg.norm(vector))

    def to_bytes(self) -> bytes:
        vector = self.vector.astype("<f4").tobytes()
        return bytes(
            msgpack.packb([VOICEPRINT_FORMAT, self.model, self.seconds, self.narrow, vector])
        )

    @classmethod
    def from_bytes(cls, data: bytes) -> "Voiceprint":
        """Raise ValueError if these are not the bytes of one."""
        match msgpack.unpackb(data):
            case [int(form), str(model), float(seconds), float(narrow), bytes(vector)] if (
                form == VOICEPRINT_FORMAT and len(vector) / 4 in SCALES
            ):
                return cls(model, seconds, narrow, np.frombuffer(vector, "<f4"))
        raise ValueError(f"not a voiceprint in format {VOICEPRINT_FORMAT}")


class People:
    """Never changes, so any number of engines can share it. Other models' prints are left out."""

    def __init__(self, voiceprints: Mapping[str, Sequence[Voiceprint]], model: str) -> None:
        self.model = model
        self._prints = {
            key: usable
            for key, prints in voiceprints.items()
            if (usable := [each for each in prints if each.model == model])
        }
        self.keys = list(self._prints)
        # Each person has a row for the studio and a row for the telephone, if heard there.
        rows = [
            (owner, _pooled(band))
            for owner, prints in enumerate(self._prints.values())
            for narrow in (False, True)
            if (band := [each for each in prints if (each.narrow > 0.5) == narrow])
        ]
        self._firsts = np.unique([owner for owner, _ in rows], return_index=True)[1]
        self._vectors = np.array([row.vector for _, row in rows], np.float32)
        self._seconds = np.array([row.seconds for _, row in rows], np.float32)
        self._narrow = np.array([row.narrow for _, row in rows], np.float32)

    def odds(self, voice: Voiceprint) -> Floats:
        """For each of `keys`, the log-odds that the voice is that person and not a stranger."""
        odds = _odds(voice, self._vectors, self._seconds, self._narrow)
        return np.maximum.reduceat(odds, self._firsts)

    def alike(self, key: str) -> list[str]:
        """The others who sound so like this person that neither may get named."""
        prints = self._prints.get(key, [])
        near = {self.keys[i] for each in prints for i in np.flatnonzero(self.odds(each) > 4)}
        return sorted(near - {key})

    def at_odds(self, key: str) -> bool:
        """Whether one of a person's samples seems to be of another voice than the rest."""
        prints = self._prints.get(key, [])
        return len(prints) > 1 and any(
            People({key: prints[:n] + prints[n + 1 :]}, self.model).odds(each)[0] < -4
            for n, each in enumerate(prints)
        )


def _pooled(prints: Sequence[Voiceprint]) -> Voiceprint:
    seconds = np.array([each.seconds for each in prints], np.float32)
    vector = seconds @ np.stack([each.vector for each in prints])
    narrow = float(np.average([each.narrow for each in prints], weights=seconds))
    return Voiceprint(
        prints[0].model, float(seconds.sum()), narrow, vector / np.linalg.norm(vector)
    )


def _odds(voice: Voiceprint, vectors: Floats, seconds: Floats, narrow: Floats) -> Floats:
    scale = SCALES[len(voice.vector)]
    half = scale.half_seconds
    trust = np.sqrt(voice.seconds / (voice.seconds + half) * seconds / (seconds + half))
    shift = scale.narrow_shift * np.minimum(voice.narrow, narrow)
    threshold = (
        scale.threshold + shift - scale.mismatch_relief * abs(voice.narrow - narrow)
    ) * trust
    odds: Floats = scale.slope * (vectors @ voice.vector - threshold)
    return odds
