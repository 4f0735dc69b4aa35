"""Which speaker id each group gets, after pieces have been clustered afresh."""

from collections import defaultdict
from collections.abc import Callable

from streamdiar.speakers.member import NOBODY

ESTABLISHED_SECONDS = 5.0
FORMER_SHARE = 0.9  # of a piece's say in its group's id


def ids_of_groups(
    groups: list[int],
    seconds: list[float],
    owners: list[int],
    formers: list[int],
    pinned: set[int],
    fresh_id: Callable[[], int],
) -> tuple[dict[int, int], list[tuple[int, int]]]:
    """Give each group the id that subscribers know most of it by.

    The records that have `formers` are revisable pieces, and the rest are speakers' final ones.
    Return the ids by group, and each (speaker, into) whose group has gone to another id.
    """
    recent = len(formers)
    shares: defaultdict[tuple[int, int], float] = defaultdict(float)
    for index, (each, speaker, share) in enumerate(zip(groups, owners, seconds, strict=True)):
        # An id stays with the voice of its final pieces, unless they are too few to have one.
        established = index >= recent and (share >= ESTABLISHED_SECONDS or speaker in pinned)
        shares[each, speaker] += share + established * sum(seconds)
        if index < recent and formers[index] != NOBODY:
            shares[each, speaker] -= FORMER_SHARE * share
            shares[each, formers[index]] += FORMER_SHARE * share
    home: dict[int, int] = {}
    ids: dict[int, int] = {}
    for each, speaker in sorted(shares, key=lambda pair: -shares[pair]):
        if speaker not in home:
            home[speaker] = each
            ids.setdefault(each, speaker)
    for each in groups[:recent]:
        if each not in ids:
            ids[each] = fresh_id()
    return ids, [(speaker, ids[each]) for speaker, each in home.items() if ids[each] != speaker]
