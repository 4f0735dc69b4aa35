"""Finds the pieces of one voice in an unbroken stretch of audio, in either profile."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto

from streamdiar.acoustics.hearing import KEPT_TICKS, Hearing
from streamdiar.acoustics.networks import BuiltinNetworks
from streamdiar.acoustics.neural import NeuralNetworks
from streamdiar.acoustics.tape import Tape
from streamdiar.acoustics.units import FRAMES_PER_TICK, Floats
from streamdiar.speakers.activity import Activity, builtin_activity
from streamdiar.speakers.evidence import record_width, tick_records
from streamdiar.speakers.probes import Prober
from streamdiar.speakers.second_opinion import SecondOpinion
from streamdiar.speakers.segmenter import Cutter, Piece, Segmenter
from streamdiar.speakers.tuning import Tuning


@dataclass(frozen=True)
class Models:
    """A profile's networks and thresholds, loaded once and shared by any number of engines."""

    builtin: BuiltinNetworks
    neural: NeuralNetworks | None
    tuning: Tuning

    @property
    def profile(self) -> str:
        return "neural" if self.neural else "builtin"

    @property
    def voiceprint_digests(self) -> list[str]:
        return [each.voiceprint_digest for each in (self.builtin, self.neural) if each]

    @property
    def naming_model(self) -> str:
        """The hash of the network whose voiceprints name people."""
        return self.voiceprint_digests[-1]


class Interest(Enum):
    """What a piece needs CAM++ for."""

    NONE = auto()
    LABEL = auto()  # it is probed once while open, and again when it closes
    MORE = auto()  # a little more speech may settle its label or name, so it is probed as it grows


@dataclass
class PieceFinder:
    records: Tape  # the raw record of each tick that may be speech
    segmenter: Segmenter = field(default_factory=Segmenter)
    second_opinion: SecondOpinion | None = None
    prober: Prober = field(default_factory=Prober)
    suspects: list[int] = field(default_factory=list)  # ticks where the voice may have changed

    @classmethod
    def fresh(cls, models: Models) -> "PieceFinder":
        records = Tape.blank(KEPT_TICKS, record_width(models.tuning))
        return cls(records, second_opinion=SecondOpinion() if models.neural else None)

    def push(self, samples: Floats) -> None:
        if self.second_opinion:
            self.second_opinion.push(samples)

    def listen(self, hearing: Hearing, models: Models, resting: bool, ending: bool) -> Activity:
        """Find the speech that is in no closed piece, and describe its newest ticks.

        The neural networks are `resting` under overload, and during a clean repeat.
        """
        tuning, first = models.tuning, self.segmenter.cursor
        if models.neural and self.second_opinion:
            if resting:
                self.second_opinion.pass_over(hearing)
            else:
                self.second_opinion.consult(hearing, self.suspects, models.neural, tuning, ending)
            activity = self.second_opinion.activity(first, hearing, tuning)
        else:
            activity = builtin_activity(first, hearing, tuning)
        if activity.speaking.any():
            self._record_ticks(first, hearing, models)
        return activity

    def advance(
        self,
        activity: Activity,
        hearing: Hearing,
        models: Models,
        interest_in: Callable[[Piece], Interest],
        ending: bool,
    ) -> tuple[list[Piece], list[Piece]]:
        """Return the pieces that have closed, and those still open."""
        cutter = Cutter(activity, self.records, models.tuning)
        closed, unsettled = self.segmenter.advance(cutter, ending)
        self.suspects = cutter.suspects
        if models.neural:
            for index, piece in enumerate(closed + unsettled):
                if (interest := interest_in(piece)) is not Interest.NONE:
                    again = index < len(closed) or interest is Interest.MORE
                    self.prober.probe(piece, again, activity, hearing, models.neural, models.tuning)
                self.prober.add_to_record(piece)
            self.prober.forget_before(self.segmenter.cursor)
        return closed, unsettled

    def _record_ticks(self, first: int, hearing: Hearing, models: Models) -> None:
        start, end = max(first, self.records.end), hearing.horizon
        if start < end:
            hearing.describe_voices(start, models.builtin)
            frames = slice(start * FRAMES_PER_TICK, end * FRAMES_PER_TICK)
            voice, banks, phones = (
                hearing.voice[start:end],
                hearing.banks[frames],
                hearing.phones[frames],
            )
            self.records.write(start, tick_records(voice, banks, phones, models.tuning))
