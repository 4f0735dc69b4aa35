"""Chen, Cheng and Wang: BIC segmentation, then agglomerative clustering by PSM-ΔBIC."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from streamdiar.acoustics.features import Mfcc
from streamdiar.acoustics.networks import BuiltinNetworks, Memory
from streamdiar.acoustics.phones import LOOK_AHEAD_FRAMES, subspace_posteriors
from streamdiar.acoustics.units import FRAMES_PER_TICK, Doubles, Floats, Indices
from streamdiar.papers.agglomeration import cluster
from streamdiar.papers.changes import confirmed, divided
from streamdiar.papers.recording import Listener, Speech, standardised
from streamdiar.speakers import psm
from streamdiar.turns import Turn

# By the number of subspaces, from benchmarks/papers.py.
TUNED_LAMBDA = {1: 0.63, 2: 0.36, 3: 0.26, 4: 0.21, 5: 0.19}
# Segmentation was tuned for one subspace, as in the paper. Deltas only blurred the changes.
STATIC_FEATURES = 13
CHANGE_LAMBDA = 1.1


@dataclass
class Heard:
    speech: Speech
    frames: Floats  # [speech ticks, frames, 39]
    phones: Floats  # [speech ticks, frames, phone classes]
    bounds: Indices  # of the segments, which no setting changes


def hear(blocks: Iterable[Floats], networks: BuiltinNetworks) -> Heard:
    listener, mfcc, memory = Listener(networks), Mfcc(), Memory()
    frames, phones = [], []
    for chunk in listener.chunks(blocks):
        frames.append(mfcc.push(chunk.banks))
        phones.append(networks.phones(chunk.banks, memory))
    speech = listener.speech()
    spoken = speech.ticks[:, None] * FRAMES_PER_TICK + np.arange(FRAMES_PER_TICK)
    features = standardised(np.concatenate(frames)[spoken])
    posteriors = np.concatenate(phones)[spoken + LOOK_AHEAD_FRAMES]
    static = features[..., :STATIC_FEATURES]
    bounds = confirmed(static, divided(static, speech.breaks), CHANGE_LAMBDA)
    return Heard(speech, features, posteriors, bounds)


def segment_models(heard: Heard, subspaces: int) -> Doubles:
    return np.array(
        [
            psm.statistics(
                np.concatenate(heard.frames[start:end], dtype=np.float64),
                subspace_posteriors(np.concatenate(heard.phones[start:end]), subspaces),
            )
            for start, end in pairwise(heard.bounds)
        ]
    )


@dataclass(frozen=True)
class Psm:
    subspaces: int = 2
    bic_lambda: float | None = None  # None for the tuned one

    def diarize(self, blocks: Iterable[Floats], networks: BuiltinNetworks) -> list[Turn]:
        return self.turns(hear(blocks, networks))

    def turns(self, heard: Heard) -> list[Turn]:
        labels = cluster(segment_models(heard, self.subspaces), self.distance)
        return heard.speech.turns(labels.repeat(np.diff(heard.bounds)))

    def distance(self, one: psm.Statistics, others: psm.Statistics) -> Doubles:
        weight = self.bic_lambda or TUNED_LAMBDA[self.subspaces]
        return psm.delta_bic(one, others, weight)
