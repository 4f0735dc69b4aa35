"""Agglomerative clustering of records by voiceprint and PSM-ΔBIC."""

import numpy as np

from streamdiar.acoustics.units import Flags, Floats, Indices
from streamdiar.speakers.evidence import PSM, SECONDS, VOICE, bic_odds, voice_odds
from streamdiar.speakers.tuning import Tuning

PAIRS_AT_ONCE = 3
SCRAP_SECONDS = 8


def group(
    records: Floats, bonds: Floats, penalties: Floats, standing: Flags, young: Flags, tuning: Tuning
) -> Indices:
    """Return for each record the index of one that stands for its group.

    `bonds[i, j]` are prior log-odds that i and j are one speaker. Between groups they are averaged,
    as two people in conversation are neighbours many times over.
    `penalties[i]` count against every merge of i, until it joins a record with a smaller one.
    `standing[i, s]` says that i now belongs to the well-known speaker s. Joining two such speakers
    takes more evidence: it is tried at every pass, and one wrong merge is for good.
    `young[i]` says that i was heard so lately that it may be the first words of a newcomer.
    """
    records, bonds, penalties = records.copy(), bonds.copy(), penalties.copy()
    count = len(records)
    groups, gone = np.arange(count), np.zeros(count, np.float32)
    scores = voice_odds(records[:, None], records, tuning) + bonds - penalties - penalties[:, None]
    talk = standing * records[:, SECONDS, None]

    def reluctance(rows: int | slice) -> Floats:
        shares = talk / records[:, SECONDS, None].clip(1e-3)
        known = shares.sum(axis=1)
        differing: Floats = np.multiply.outer(known[rows], known) - shares[rows] @ shares.T
        return tuning.inertia * differing

    scores -= reluctance(slice(None))
    np.fill_diagonal(scores, -np.inf)
    sizes, with_bic = np.ones(count, np.float32), np.zeros((count, count), bool)
    upper = ~np.tri(count, dtype=bool)

    def merge(keep: int, drop: int) -> None:
        records[keep] += records[drop]
        talk[keep] += talk[drop]
        bonds[keep] = bonds[:, keep] = bonds[keep] + bonds[drop]
        penalties[keep], gone[drop] = min(penalties[keep], penalties[drop]), -np.inf
        groups[groups == drop] = keep
        sizes[keep] += sizes[drop]
        fresh = voice_odds(records[keep], records, tuning) + bonds[keep] / np.minimum(
            sizes, sizes[keep]
        )
        scores[keep] = scores[:, keep] = (
            fresh - reluctance(keep) - penalties - penalties[keep] + gone
        )
        scores[drop] = scores[:, drop] = scores[keep, keep] = -np.inf
        with_bic[keep] = with_bic[:, keep] = False

    while True:
        one, other = divmod(int(scores.argmax()), count)
        margin = scores[one, other] - tuning.merge_odds
        if margin > (0 if with_bic[one, other] else tuning.bic_limit):
            merge(one, other)
            continue
        # ΔBIC is costly, and each merge outdates some of it, so it goes to the best pairs first.
        pairs = (upper & ~with_bic & (scores > tuning.merge_odds - tuning.bic_limit)).nonzero()
        best = (-scores[pairs]).argsort()[: PAIRS_AT_ONCE if margin > 0 else None]
        rows, columns = pairs[0][best], pairs[1][best]
        if not len(rows):
            break
        scores[rows, columns] += bic_odds(records[rows], records[columns], tuning)
        scores[columns, rows] = scores[rows, columns]
        with_bic[rows, columns] = with_bic[columns, rows] = True

    # A cough or a lone "yes" goes to the nearest voice instead of founding a speaker, and
    # a scrap of a few seconds is more often an odd phrase of a known voice than a new one.
    for small in records[:, SECONDS].argsort().tolist():
        seconds = float(records[small, SECONDS])
        grace = (
            np.inf
            if seconds < tuning.lasting_seconds
            else tuning.scrap_odds * (1 - seconds / SCRAP_SECONDS)
        )
        if young[groups == small].any():
            grace = min(grace, tuning.young_scrap_odds)
        if scores[small].max() > tuning.merge_odds - max(grace, 0):
            merge(int(scores[small].argmax()), small)
    return groups


def reconsider(
    records: Floats, bonds: Floats, groups: Indices, count: int, tuning: Tuning
) -> tuple[Indices, Floats]:
    """Let each of the first `count` records choose among the finished groups, itself left out.

    Merging never undoes an early mistake; this does. Return the groups, and the log-odds by
    which each record prefers its own to the next best or to none.
    """
    names = np.unique(groups)
    inside = (groups[:, None] == names).astype(np.float32)
    voices = records[:, : PSM.start]
    others = np.where(inside[:count, :, None], -voices[:count, None], 0) + inside.T @ voices
    others[..., : VOICE.start] = np.abs(
        others[..., : VOICE.start]
    )  # rounding must not leave negative seconds
    scores = voice_odds(voices[:count, None], others, tuning) + bonds[:count] @ inside
    scores += inside[:count] * tuning.loyalty
    scores[(others[..., SECONDS] < tuning.lasting_seconds) & (inside[:count] == 0)] = -np.inf
    # A scrap that the rest of its group walks away from must not be left as a speaker.
    favourites = scores.argmax(axis=1)
    staying = np.vstack([favourites[:, None] == np.arange(len(names)), inside[count:]])
    before, after = records[:, SECONDS] @ inside, records[:, SECONDS] @ staying
    deserted = (after < tuning.lasting_seconds) & (after < before)
    elsewhere = np.where(deserted, -np.inf, scores)
    choices = np.where(np.isfinite(elsewhere.max(axis=1)), elsewhere.argmax(axis=1), favourites)
    margins = scores[range(count), choices]
    scores[range(count), choices] = tuning.newcomer_odds
    return np.concatenate([names[choices], groups[count:]]), margins - scores.max(axis=1)
