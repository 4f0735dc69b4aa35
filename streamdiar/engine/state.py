"""Everything that an engine remembers."""

from dataclasses import dataclass, field

import numpy as np

from streamdiar.acoustics.dead_air import DeadAirWatch
from streamdiar.acoustics.hearing import Hearing
from streamdiar.acoustics.repeats import RepeatFinder
from streamdiar.acoustics.units import SAMPLE_RATE, Floats
from streamdiar.engine.announcer import Announcer
from streamdiar.engine.content_track import ContentTrack
from streamdiar.engine.ids import Ids
from streamdiar.engine.settings import EngineSettings
from streamdiar.engine.turn_track import TurnTrack
from streamdiar.engine.votes import Votes
from streamdiar.speakers.finder import Models, PieceFinder
from streamdiar.speakers.judge import Judge
from streamdiar.speakers.people import People
from streamdiar.speakers.recognition import Recogniser


@dataclass
class State:
    profile: str
    voiceprint_digests: list[str]
    settings: dict[str, float]
    origin: int  # the sample at which `hearing` began
    position: int  # the end of the last step
    final_before: int
    tidied_at: int
    announcer: Announcer
    repeats: RepeatFinder
    dead_air: DeadAirWatch
    turns: TurnTrack
    content: ContentTrack
    speech_heard: bool = False
    economising: bool = False
    pending: Floats = field(default_factory=lambda: np.zeros(0, np.float32))
    hearing: Hearing = field(default_factory=Hearing)
    votes: Votes = field(default_factory=Votes)

    @classmethod
    def fresh(cls, models: Models, settings: EngineSettings, prefix: str, start: int) -> "State":
        return cls(
            profile=models.profile,
            voiceprint_digests=models.voiceprint_digests,
            settings=settings.model_dump(),
            origin=start,
            position=start,
            final_before=start,
            tidied_at=start,
            announcer=Announcer(prefix, Ids(prefix), Ids(prefix)),
            repeats=RepeatFinder(settings.horizon_samples, start),
            dead_air=DeadAirWatch(
                settings.dead_air_level_db, settings.dead_air_seconds * SAMPLE_RATE, start
            ),
            turns=TurnTrack(PieceFinder.fresh(models), final_before=start),
            content=ContentTrack(final_before=start),
        )

    def recogniser(self, people: People) -> Recogniser:
        turns, judge = self.turns, Judge(people, self.voiceprint_digests)
        return Recogniser(turns.recognition, turns.names, turns.clusterer, judge, self.economising)

    def tidy(self) -> None:
        """Drop the ids and names of what has been forgotten."""
        self.tidied_at = self.position
        speakers = self.turns.speakers()
        self.turns.names.keep(speakers)
        self.turns.recognition.judged.clear()
        self.announcer.speakers.keep(speakers)
        self.announcer.repeats.keep(self.repeats.ledger.numbers())
