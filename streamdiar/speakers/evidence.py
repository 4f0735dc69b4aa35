"""What is known of a voice, and the odds that two such records are of one speaker.

A record is a flat vector, so that the record of a cluster is the sum of its pieces' records.
The functions that give odds broadcast over leading axes.
"""

import math

import numpy as np

from streamdiar.acoustics.features import DYNAMIC_RANGE, MEL_BANDS, cepstra
from streamdiar.acoustics.hearing import VOICEPRINT_SIZE
from streamdiar.acoustics.neural import DEEP_VOICEPRINT_SIZE
from streamdiar.acoustics.phones import subspace_posteriors
from streamdiar.acoustics.units import FRAMES_PER_TICK, TICKS_PER_SECOND, Floats
from streamdiar.speakers import psm
from streamdiar.speakers.tuning import Calibration, Tuning

CEPSTRA = 19
# Cepstra shrink with their order; this brings each near the unit variance of the PSM's prior.
LIFTER = ((np.arange(1, CEPSTRA + 1) + 2) / 36).astype(np.float32)
PRIOR_FRAMES = 10.0

# The steps at the two edges of the telephone band: from 100 to 400 Hz, and from 4.7 to 2.5 kHz.
# Nothing higher counts, as AM radio and low bit rates lose that too.
NARROWNESS = np.zeros(MEL_BANDS, np.float32)
NARROWNESS[1:5], NARROWNESS[10:16] = -1 / 4, 1 / 6
NARROWNESS[62:68], NARROWNESS[40:54] = -1 / 6, 1 / 14
WIDE_BAND, TELEPHONE_BAND = 4.0, 8.5
# Audio that was sampled at 8 kHz has nothing at all above 5 kHz, not even hiss.
TOP_BANDS = slice(66, 78)
EMPTY_LEVEL = math.log(DYNAMIC_RANGE) + 0.2

SECONDS, DEEP_SECONDS, NARROW_SECONDS, EMPTY_SECONDS = range(4)
VOICE = slice(4, 4 + VOICEPRINT_SIZE)
DEEP_VOICE = slice(VOICE.stop, VOICE.stop + DEEP_VOICEPRINT_SIZE)
PSM = slice(DEEP_VOICE.stop, None)


def record_width(tuning: Tuning) -> int:
    return DEEP_VOICE.stop + tuning.subspaces * (CEPSTRA + 1) ** 2


def tick_records(voice: Floats, banks: Floats, phones: Floats, tuning: Tuning) -> Floats:
    """A raw record of each tick. Those of a piece are summed, then `sealed`."""
    shape = (len(voice), FRAMES_PER_TICK, -1)
    frames = (cepstra(banks, CEPSTRA) * LIFTER).reshape(shape)
    posteriors = subspace_posteriors(phones, tuning.subspaces).reshape(shape)
    rows = np.zeros((len(voice), record_width(tuning)), np.float32)
    rows[:, SECONDS], rows[:, VOICE] = 1 / TICKS_PER_SECOND, voice
    rows[:, NARROW_SECONDS] = banks[::FRAMES_PER_TICK] @ NARROWNESS / TICKS_PER_SECOND
    top = banks[::FRAMES_PER_TICK, TOP_BANDS].max(axis=1)
    rows[:, EMPTY_SECONDS] = (top < EMPTY_LEVEL) / TICKS_PER_SECOND
    rows[:, PSM] = psm.statistics(frames, posteriors).reshape(len(voice), -1)
    return rows


def weighed(vector: Floats, seconds: float, calibration: Calibration) -> Floats:
    """Scale one stretch's voiceprint for a record, making up for the share of it that is noise."""
    signal = seconds / (seconds + calibration.half_seconds)
    return vector * (seconds / math.sqrt(signal * float(vector @ vector) + 1e-12))


def sealed(raw: Floats, tuning: Tuning) -> Floats:
    """Make a piece's raw record ready to be compared, and added to others."""
    result, seconds = raw.copy(), max(0.0, float(raw[SECONDS]))
    result[VOICE] = weighed(raw[VOICE], seconds, tuning.voiceprint)
    narrow = (float(raw[NARROW_SECONDS]) - WIDE_BAND * seconds) / (TELEPHONE_BAND - WIDE_BAND)
    result[NARROW_SECONDS] = min(max(narrow, 0), seconds)
    return result


def _both(one: Floats, other: Floats, column: int) -> Floats:
    """From 0 to 1: how far both sides are narrow, or empty, at the top of the band."""
    a, b = (each[..., column] / (each[..., SECONDS] + 1e-9) for each in (one, other))
    product: Floats = a * b
    return product


def _trust(one: Floats, other: Floats, seconds: int, calibration: Calibration) -> Floats:
    """From 0 to 1: the product of the shares of two voiceprints that are not noise."""
    a, b, half = one[..., seconds], other[..., seconds], calibration.half_seconds
    trust: Floats = a / (a + half) * (b / (b + half))
    return trust


def _calibrated(
    one: Floats, other: Floats, seconds: int, columns: slice, band: int, calibration: Calibration
) -> Floats:
    a, b, half = one[..., seconds], other[..., seconds], calibration.half_seconds
    u, v = one[..., columns], other[..., columns]
    likeness = np.vecdot(u, v) / ((a + half) * (b + half))
    purity = np.vecdot(u, u) / (a * (a + half) + 1e-9) * (np.vecdot(v, v) / (b * (b + half) + 1e-9))
    likeness = likeness / (purity + 1e-9) ** (calibration.centroid / 2)
    threshold = calibration.threshold + calibration.narrow_shift * _both(one, other, band)
    odds: Floats = calibration.slope * (
        likeness - threshold * _trust(one, other, seconds, calibration)
    )
    return odds


def _cheap_share(one: Floats, other: Floats, tuning: Tuning) -> Floats:
    """The cheap evidence says much the same as a deep voiceprint, less well, so it gives way."""
    trust = _trust(one, other, DEEP_SECONDS, tuning.deep_voiceprint)
    share: Floats = 1 - np.float32(tuning.deep_precedence) * np.sqrt(trust)
    return share


def voice_odds(one: Floats, other: Floats, tuning: Tuning) -> Floats:
    odds = _calibrated(one, other, SECONDS, VOICE, EMPTY_SECONDS, tuning.voiceprint)
    if not one[..., DEEP_SECONDS].any():
        return odds
    deep = _calibrated(one, other, DEEP_SECONDS, DEEP_VOICE, NARROW_SECONDS, tuning.deep_voiceprint)
    return deep + odds * _cheap_share(one, other, tuning)


def bic_odds(one: Floats, other: Floats, tuning: Tuning) -> Floats:
    """PSM-ΔBIC as log-odds.

    Between two recordings of one speaker ΔBIC still grows with their size, so both its penalty
    and its scale grow too.
    """
    shape = (tuning.subspaces, CEPSTRA + 1, CEPSTRA + 1)
    a, b = (each[..., PSM].reshape(*each.shape[:-1], *shape) for each in (one, other))
    a_seconds, b_seconds = one[..., SECONDS], other[..., SECONDS]
    growth = 1 + a_seconds * b_seconds / (a_seconds + b_seconds + 1e-9) / tuning.bic_growth_seconds
    # Empty bands leave fewer parameters to penalise.
    weight = tuning.bic_lambda * (1 - tuning.bic_empty_relief * _both(one, other, EMPTY_SECONDS))
    delta = psm.delta_bic(a, b, weight / tuning.subspaces * growth, PRIOR_FRAMES)
    odds = np.tanh(-tuning.bic_weight / tuning.bic_limit * delta / growth) * tuning.bic_limit
    if one[..., DEEP_SECONDS].any():
        odds *= _cheap_share(one, other, tuning)
    weighted: Floats = odds.astype(np.float32)
    return weighted
