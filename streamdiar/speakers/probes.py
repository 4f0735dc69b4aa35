"""Spends CAM++ on the pieces whose speaker the cheap evidence leaves in doubt."""

from dataclasses import dataclass, field

import numpy as np

from streamdiar.acoustics.hearing import Hearing
from streamdiar.acoustics.neural import NeuralNetworks
from streamdiar.acoustics.units import FRAMES_PER_TICK, TICKS_PER_SECOND, Floats
from streamdiar.speakers.activity import Activity
from streamdiar.speakers.evidence import DEEP_SECONDS, DEEP_VOICE, weighed
from streamdiar.speakers.segmenter import Piece
from streamdiar.speakers.tuning import Tuning

SHORTEST_PROBE_TICKS = 5
LEAST_SHARE_INSIDE = 0.75


@dataclass
class Probe:
    start: int
    end: int
    seconds: float
    vector: Floats


@dataclass
class Prober:
    """Keeps the probes of speech that is not yet in a closed piece."""

    probes: list[Probe] = field(default_factory=list)

    def _inside(self, piece: Piece) -> list[Probe]:
        return [
            probe
            for probe in self.probes
            if min(probe.end, piece.end) - max(probe.start, piece.start)
            >= LEAST_SHARE_INSIDE * (probe.end - probe.start)
        ]

    def probe(
        self,
        piece: Piece,
        again: bool,
        activity: Activity,
        hearing: Hearing,
        networks: NeuralNetworks,
        tuning: Tuning,
    ) -> None:
        """Probe a piece once, in time for its live label, and its rest when asked `again`."""
        done = self._inside(piece)
        start = max([piece.start, *(probe.end for probe in done)])
        weights = activity.weights[activity.ticks(min(start, piece.end), piece.end)]
        # One voice alone is best, but a piece that is mostly overlap still needs a label.
        alone = weights == 1
        ticks = (alone if 2 * alone.sum() > np.count_nonzero(weights) else weights).nonzero()[0]
        ticks = ticks[: tuning.longest_probe_ticks]
        if again:
            due = len(ticks) >= (tuning.first_probe_ticks if done else SHORTEST_PROBE_TICKS)
        else:
            waited = hearing.horizon - piece.start >= tuning.first_probe_ticks
            due = not done and waited and len(ticks) >= SHORTEST_PROBE_TICKS
        if due:
            banks = hearing.banks[start * FRAMES_PER_TICK : piece.end * FRAMES_PER_TICK]
            chosen = banks.reshape(len(weights), FRAMES_PER_TICK, -1)[ticks]
            vector = networks.voiceprint(chosen.reshape(-1, banks.shape[1]))
            seconds = float(weights[ticks].sum()) / TICKS_PER_SECOND
            self.probes.append(
                Probe(
                    start,
                    start + int(ticks[-1]) + 1,
                    seconds,
                    weighed(vector, seconds, tuning.deep_voiceprint),
                )
            )

    def add_to_record(self, piece: Piece) -> None:
        for probe in self._inside(piece):
            piece.record[DEEP_SECONDS] += probe.seconds
            piece.record[DEEP_VOICE] += probe.vector

    def forget_before(self, tick: int) -> None:
        self.probes = [probe for probe in self.probes if probe.end > tick]
