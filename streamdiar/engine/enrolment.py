"""Makes a voiceprint from a recording, by listening to it as to a stream."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from streamdiar.acoustics.features import usable
from streamdiar.acoustics.units import SAMPLE_RATE, Floats
from streamdiar.engine.diarizer import Diarizer
from streamdiar.engine.saved import SavedSpeakers
from streamdiar.engine.settings import EngineSettings
from streamdiar.speakers.evidence import SECONDS
from streamdiar.speakers.finder import Models
from streamdiar.speakers.people import Voiceprint, unlike

LEAST_SPEECH_SECONDS = 5
ADVISED_SPEECH_SECONDS = 15
STRAY_SECONDS = 2
LEAST_LEAD = 2  # how many times as long the main voice must speak as all the others
TELEPHONE_HZ = 300, 3400
_BLOCK_SAMPLES = 10 * SAMPLE_RATE
_RINGING_SAMPLES = SAMPLE_RATE // 8  # of the telephone filter, to either side


@dataclass(frozen=True)
class Sample:
    """The voiceprint and `speech_seconds` are those of whoever speaks most."""

    voiceprint: Voiceprint | None
    speech_seconds: float
    other_voices_seconds: float

    @property
    def several_voices(self) -> bool:
        return self.other_voices_seconds > STRAY_SECONDS

    @property
    def mixed(self) -> bool:
        """No voice leads by enough to be the one meant: an interviewer may well talk most."""
        return self.speech_seconds < LEAST_LEAD * self.other_voices_seconds


def enrol(samples: ArrayLike, models: Models) -> Sample:
    """Take one recording, as 16 kHz mono floats. Its pauses and music are passed over."""
    audio = np.asarray(samples)
    sample = _listen(np.array_split(audio, len(audio) // _BLOCK_SAMPLES + 1), models)
    if (voice := sample.voiceprint) and voice.narrow <= 0.5:
        filtered = _listen(_by_telephone(audio), models).voiceprint
        if filtered and not unlike(filtered, [voice]):
            return replace(sample, voiceprint=replace(voice, filtered=filtered.vector))
    return sample


def _listen(blocks: Iterable[Floats], models: Models) -> Sample:
    engine = Diarizer(models, EngineSettings(repeat_horizon_hours=0.5))
    for block in blocks:
        engine.push(block)
    engine.finish()
    records, digests = SavedSpeakers.load(engine.save_speakers()).records, models.voiceprint_digests
    voices = [(each, voice) for each in records if (voice := Voiceprint.of(each, digests))]
    if not voices:
        return Sample(None, 0, 0)
    # The clusterer may part one voice in two rooms, which is just what a voiceprint should span.
    main = max(voices, key=lambda each: each[0][SECONDS])[1]
    own = np.sum([record for record, voice in voices if not unlike(voice, [main])], axis=0)
    seconds = float(own[SECONDS])
    others = max(0.0, float(records[:, SECONDS].sum()) - seconds)
    return Sample(Voiceprint.of(own, digests), seconds, others)


def _by_telephone(samples: Floats) -> Iterator[Floats]:
    size = fft.next_fast_len(_BLOCK_SAMPLES + 2 * _RINGING_SAMPLES, real=True)
    hertz, (low, high) = fft.rfftfreq(size, 1 / SAMPLE_RATE) + 1, TELEPHONE_HZ
    gain = 1 / np.sqrt((1 + (low / hertz) ** 12) * (1 + (hertz / high) ** 20))
    for start in range(0, len(samples), _BLOCK_SAMPLES):
        lead = min(start, _RINGING_SAMPLES)
        wider = usable(samples[start - lead : start + _BLOCK_SAMPLES + _RINGING_SAMPLES])
        filtered = fft.irfft(fft.rfft(wider, size) * gain, size)[: len(wider)]
        yield np.asarray(filtered[lead : lead + _BLOCK_SAMPLES], np.float32)
