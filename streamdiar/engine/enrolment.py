"""Makes a voiceprint from a recording, by listening to it as to a stream."""

from dataclasses import dataclass

from numpy.typing import ArrayLike

from streamdiar.engine.diarizer import Diarizer
from streamdiar.speakers.evidence import SECONDS
from streamdiar.speakers.finder import Models
from streamdiar.speakers.people import Voiceprint

LEAST_SPEECH_SECONDS = 5
ADVISED_SPEECH_SECONDS = 15


@dataclass(frozen=True)
class Sample:
    """The voiceprint and `speech_seconds` are those of whoever speaks most."""

    voiceprint: Voiceprint | None
    speech_seconds: float
    other_voices_seconds: float

    @property
    def several_voices(self) -> bool:
        return self.other_voices_seconds > 2


def enrol(samples: ArrayLike, models: Models) -> Sample:
    engine = Diarizer(models)
    engine.push(samples)
    engine.finish()
    roster = engine._state.turns.clusterer.roster
    if not roster.ids:
        return Sample(None, 0, 0)
    seconds = roster.total[:, SECONDS]
    voiceprint = Voiceprint.of(roster.total[seconds.argmax()], models.voiceprint_digests)
    return Sample(voiceprint, float(seconds.max()), float(seconds.sum() - seconds.max()))
