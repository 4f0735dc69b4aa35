"""Enrolled people, and the odds that a voice is one of theirs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import msgpack
import numpy as np

from streamdiar.acoustics.hearing import VOICEPRINT_SIZE
from streamdiar.acoustics.neural import DEEP_VOICEPRINT_SIZE
from streamdiar.acoustics.units import Floats
from streamdiar.speakers.evidence import DEEP_SECONDS, DEEP_VOICE, NARROW_SECONDS, SECONDS, VOICE

VOICEPRINT_FORMAT = 1
ALIKE_ODDS = 6.0  # a sample of one would be taken for the other
UNLIKE_ODDS = -1.0


@dataclass(frozen=True)
class Scale:
    """Where a record holds one network's voiceprint, and what a cosine between two is worth."""

    columns: slice
    seconds: int
    slope: float  # the odds rise by 1 as strangers who score so high grow e times rarer
    threshold: float  # the cosine that about one stranger in 100 reaches
    half_seconds: float  # short speech scores lower, whoever it is
    telephone_shift: float  # added to the threshold when both sides came by telephone
    mismatch_relief: float  # taken off it when only one did
    doubting_odds: float  # below these, a piece of speech does not bear its speaker's name out
    pooled_odds: float  # the same for many pieces together, which a second voice can hide among
    caution: float  # further odds that a name needs, where clusters pool several strangers
    telephone_caution: float  # further odds that a caller needs: their clusters are less pure


SCALES = {
    VOICEPRINT_SIZE: Scale(VOICE, SECONDS, 25, 0.52, 0.6, 0.05, 0.02, 4.5, 10.0, 1.0, 3.0),
    DEEP_VOICEPRINT_SIZE: Scale(
        DEEP_VOICE, DEEP_SECONDS, 35, 0.42, 0.4, 0.17, 0.07, 1.0, 1.0, 0.0, 2.0
    ),
}


@dataclass(frozen=True, eq=False)
class Voiceprint:
    model: str  # the hash of the network that made it
    seconds: float
    narrow: float  # the share of that speech that came by telephone
    vector: Floats  # of length 1
    filtered: Floats | None = None  # the same speech, passed through a telephone's band

    @classmethod
    def of(cls, record: Floats, digests: Sequence[str]) -> "Voiceprint | None":
        """By the last of a profile's networks; None if that has not heard the voice."""
        scale = scale_of(digests)
        vector, seconds = record[scale.columns], float(record[scale.seconds])
        if seconds < 0.1 or record[SECONDS] <= 0 or not vector.any():
            return None
        narrow = float(record[NARROW_SECONDS] / record[SECONDS])
        return cls(digests[-1], seconds, narrow, _unit(vector))

    def to_bytes(self) -> bytes:
        vectors = [v.astype("<f4").tobytes() for v in (self.vector, self.filtered) if v is not None]
        fields = [VOICEPRINT_FORMAT, self.model, self.seconds, self.narrow, *vectors]
        return bytes(msgpack.packb(fields))

    @classmethod
    def from_bytes(cls, data: bytes) -> "Voiceprint":
        """Raise ValueError if these are not the bytes of one."""
        match msgpack.unpackb(data):
            case [form, str(model), float(seconds), float(narrow), bytes(vector), *more] if (
                form == VOICEPRINT_FORMAT and len(vector) / 4 in SCALES
            ):
                filtered = np.frombuffer(more[0], "<f4") if more else None
                return cls(model, seconds, narrow, np.frombuffer(vector, "<f4"), filtered)
        raise ValueError(f"not a voiceprint in format {VOICEPRINT_FORMAT}")


def is_narrow(record: Floats) -> bool:
    return bool(2 * record[NARROW_SECONDS] > record[SECONDS])


def scale_of(digests: Sequence[str]) -> Scale:
    return SCALES[DEEP_VOICEPRINT_SIZE if len(digests) > 1 else VOICEPRINT_SIZE]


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
        rows: list[Voiceprint] = []
        self._rows: dict[str, slice] = {}
        for key, prints in self._prints.items():
            first = len(rows)
            rows += _by_band(prints)
            self._rows[key] = slice(first, len(rows))
        self._firsts = np.array([each.start for each in self._rows.values()], np.intp)
        self._vectors = np.array([each.vector for each in rows], np.float32)
        self._seconds = np.array([each.seconds for each in rows], np.float32)
        self._narrow = np.array([each.narrow for each in rows], np.float32)

    def __contains__(self, key: object) -> bool:
        return key in self._rows

    def odds(self, voice: Voiceprint) -> Floats:
        """For each of `keys`, the log-odds that the voice is that person's and not a stranger's."""
        return np.maximum.reduceat(self._odds(voice, slice(None)), self._firsts)

    def odds_of(self, key: str, voice: Voiceprint) -> float:
        return float(self._odds(voice, self._rows[key]).max())

    def alike(self, key: str) -> list[str]:
        """The others who sound so like this person that neither may get named."""
        near = [self.odds(each) > ALIKE_ODDS for each in self._prints.get(key, [])]
        return sorted({self.keys[row] for each in near for row in np.flatnonzero(each)} - {key})

    def at_odds(self, key: str) -> bool:
        """Whether one of a person's samples seems to be of another voice than the rest."""
        prints = self._prints.get(key, [])
        rests = [[*prints[:n], *prints[n + 1 :]] for n in range(len(prints))]
        return any(rest and unlike(each, rest) for each, rest in zip(prints, rests, strict=True))

    def _odds(self, voice: Voiceprint, rows: slice) -> Floats:
        scale, enrolled, narrow = SCALES[len(voice.vector)], self._seconds[rows], voice.narrow
        half, relief = scale.half_seconds, scale.mismatch_relief
        trust = np.sqrt(enrolled / (enrolled + half) * (voice.seconds / (voice.seconds + half)))
        per_narrow = (scale.telephone_shift + 2 * relief) * narrow - relief
        threshold = scale.threshold - relief * narrow + per_narrow * self._narrow[rows]
        odds = scale.slope * (self._vectors[rows] @ voice.vector - threshold * trust)
        return np.asarray(odds, np.float32)


def unlike(voice: Voiceprint, others: Sequence[Voiceprint]) -> bool:
    """Whether a voice is someone else's than these, which are all one person's."""
    return People({"": others}, voice.model).odds_of("", voice) < UNLIKE_ODDS


def _unit(vector: Floats) -> Floats:
    return np.asarray(vector / np.sqrt(vector @ vector + np.float32(1e-20)), np.float32)


def _by_band(prints: Sequence[Voiceprint]) -> list[Voiceprint]:
    """A person's voice in the studio, and on the telephone, as far as each is known.

    A caller is recognised best by the mean of the two: one has the whole voice, one the channel.
    """
    wide = [each for each in prints if each.narrow <= 0.5]
    narrow = [each for each in prints if each.narrow > 0.5]
    narrow += [replace(e, vector=e.filtered, narrow=1.0) for e in wide if e.filtered is not None]
    bands = [_mean(band, [each.seconds for each in band]) for band in (wide, narrow) if band]
    if len(bands) == 2:
        bands[1] = replace(_mean(bands, [1, 1]), seconds=bands[1].seconds)
    return bands


def _mean(prints: Sequence[Voiceprint], weights: Sequence[float]) -> Voiceprint:
    shares = np.array(weights, np.float32) / np.float32(sum(weights))
    return Voiceprint(
        prints[0].model,
        sum(each.seconds for each in prints),
        float(shares @ [each.narrow for each in prints]),
        _unit(shares @ [each.vector for each in prints]),
    )
