"""The thresholds of change detection and clustering. Odds are log-odds of one speaker."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Calibration:
    """Turns the likeness of two voiceprints into odds."""

    slope: float
    threshold: float  # the likeness of even odds, between very long stretches
    half_seconds: float  # a voiceprint from this much speech is half noise
    centroid: float  # at 0 clusters compare by the mean over pairs of pieces, at 1 by centroids
    narrow_shift: float = 0.0  # added to the threshold when both sides are narrow-band


@dataclass(frozen=True)
class Tuning:
    """The defaults are those of the `builtin` profile."""

    # A whole number of steps. A decision costs nearly as much for one step as for four.
    decision_ticks: int = 8

    # Evidence.
    voiceprint: Calibration = Calibration(20, 0.555, 1.25, 0.7, 0.12)
    deep_voiceprint: Calibration = Calibration(35, 0.58, 0.8, 0.9, 0.15)
    deep_precedence: float = 0.9  # how far a deep voiceprint displaces the cheap evidence
    subspaces: int = 4
    bic_lambda: float = 0.12
    bic_growth_seconds: float = 1.3  # the penalty doubles for clusters of twice this size
    bic_empty_relief: float = 0.6  # the share of the penalty dropped for 8 kHz audio
    bic_weight: float = 0.013
    bic_limit: float = 3.7  # ΔBIC moves the odds by at most this, so clear cases skip it

    # Pieces.
    speech_probability: float = 0.45
    overlap_probability: float = 0.3
    hint_pull: float = 0.05  # draws a cut towards a pause, or a change that a network heard
    change_odds: float = 0.4  # a cut is made below these odds
    change_doubt: float = 0.5  # and is not looked into if the voiceprint's are this far above

    # Clusters.
    continuity: float = 0.3  # prior odds for the speaker of the piece just before
    change_continuity: float = 0.1  # the same, across a cut
    crowd_penalty: float = 1.0  # times the log of an absent speaker's share of the talk
    newcomer_odds: float = -2.0  # a first label is a new speaker if all others score below this
    sure_odds: float = 8.0  # an open piece keeps a label with this margin, and is not probed more
    merge_odds: float = -0.9
    inertia: float = 2.0  # against joining two speakers who are both well known
    well_known_seconds: float = 12
    loyalty: float = 3.0  # for the group that merging put a piece in
    lasting_seconds: float = 2.0
    scrap_odds: float = 5.5  # for merging a very small group; they fade as it grows
    young_scrap_odds: float = 2.0  # the most that it gets while the voice may yet say more
    young_seconds: float = 30  # for so long, too, a new id that was emptied may be filled again
    regroup_seconds: float = 12
    revisable_seconds: float = 90
    bridge_seconds: float = 0.7  # a speaker holds the floor through a pause this long

    # When the neural profile calls segmentation-3.0, and how far it is believed.
    speech_doubt: float = 0.08
    overlap_doubt: float = 0.2
    patience_ticks: int = 16
    window_ticks: int = 50
    first_opinion_weight: float = 0.1
    change_weight: float = 5.5
    veto_odds: float = 2.5  # the most that it counts against a cut: it misses some plain changes

    # When it calls CAM++. It does not for a piece with `sure_odds` and both of the last two.
    first_probe_ticks: int = 14
    longest_probe_ticks: int = 30
    sure_bond: float = 4.0
    enough_deep_seconds: float = 6.0


BUILTIN = Tuning()
NEURAL = Tuning(
    decision_ticks=4,
    regroup_seconds=4,
    voiceprint=Calibration(20, 0.5, 1.0, 0.5),
    subspaces=2,
    bic_lambda=0.15,
    bic_growth_seconds=1.0,
    bic_empty_relief=0.0,
    bic_weight=0.01,
    bic_limit=3.0,
    speech_probability=0.6,
    overlap_probability=0.4,
    hint_pull=1.0,
    change_odds=0.0,
    change_doubt=3.0,
    continuity=0.5,
    change_continuity=-0.4,
    crowd_penalty=1.2,
    newcomer_odds=-2.5,
    sure_odds=7.0,
    merge_odds=-1.5,
    inertia=4.0,
    well_known_seconds=15,
    loyalty=1.5,
    scrap_odds=4.0,
    young_scrap_odds=1.0,
    bridge_seconds=0.5,
)
