"""Labels each piece at once, and regroups the recent ones as more is heard."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from itertools import combinations, compress, pairwise

import numpy as np

from streamdiar.acoustics.units import Flags, Floats
from streamdiar.speakers.evidence import DEEP_SECONDS, SECONDS, bic_odds, voice_odds
from streamdiar.speakers.group_ids import ids_of_groups
from streamdiar.speakers.grouping import group, reconsider
from streamdiar.speakers.member import NOBODY, Member, bond
from streamdiar.speakers.roster import Roster
from streamdiar.speakers.tuning import Tuning


@dataclass
class Clusterer:
    roster: Roster = field(default_factory=Roster)
    recent: list[Member] = field(default_factory=list)  # closed, and still revisable
    guesses: list[Member] = field(default_factory=list)  # open, and replaced at each look
    apart: list[list[int]] = field(default_factory=list)  # pairs that an operator told apart
    issued: int = 0
    awaited: int = NOBODY

    @property
    def revisable(self) -> list[Member]:
        return self.recent + self.guesses

    def label(self, closed: list[Member], unsettled: list[Member], tuning: Tuning) -> None:
        """Give first labels to pieces that have just closed, and to those still open."""
        guesses: list[Member] = []
        for member in closed:
            self._choose(member, self.recent[-1:], tuning)
            self.recent.append(member)
            row = self.roster.row(member.speaker, len(member.record))
            self.roster.total[row] += member.record
            self.stop_awaiting(member.speaker)
        sure = {each.start: each for each in self.guesses if each.margin > tuning.sure_odds}
        for member in unsettled:
            guess = sure.get(member.start)
            if (
                guess
                and guess.speaker in self.roster.ids
                and guess.end <= member.end
                and guess.record[DEEP_SECONDS] == member.record[DEEP_SECONDS]
            ):
                member.speaker, member.margin = guess.speaker, guess.margin
            else:
                self._choose(member, self.recent[-1:] + guesses, tuning)
            guesses.append(member)
        self.guesses = guesses

    def is_sure(self, start: int, end: int, tuning: Tuning) -> bool:
        """Whether the last guess at this span was, beyond doubt, a well-known voice going on."""
        for before, guess in pairwise(self.recent[-1:] + self.guesses):
            goes_on = guess.speaker == before.speaker and bond(before, guess) > tuning.sure_bond
            goes_on = goes_on and before.record[DEEP_SECONDS] > 0
            if (
                goes_on
                and guess.start <= (start + end) // 2 < guess.end
                and guess.speaker in self.roster.ids
            ):
                known = self.roster.total[self.roster.ids.index(guess.speaker), DEEP_SECONDS]
                return guess.margin > tuning.sure_odds and bool(known > tuning.enough_deep_seconds)
        return False

    def _choose(self, member: Member, before: list[Member], tuning: Tuning) -> None:
        speakers, records = self.roster.ids, self.roster.total
        priors = -self._penalties(tuning)
        for guess in before:
            if guess.speaker not in speakers and not guess.repeated:
                speakers = [*speakers, guess.speaker]
                records = np.vstack([records.reshape(-1, len(guess.record)), guess.record])
                priors = np.append(priors, np.float32(0))
        if not speakers:
            member.speaker = self._newcomer(member, speakers)
            return
        if before and before[-1].speaker in speakers:
            priors[speakers.index(before[-1].speaker)] += bond(before[-1], member)
        scores = voice_odds(member.record, records, tuning) + priors
        rivals = (scores > max(scores.max(), tuning.newcomer_odds) - tuning.bic_limit).nonzero()[0]
        if len(rivals) > 1 or abs(scores.max() - tuning.newcomer_odds) < tuning.bic_limit:
            scores[rivals] += bic_odds(member.record, records[rivals], tuning)
        options = [*scores.tolist(), tuning.newcomer_odds]
        second, best = sorted(options)[-2:]
        choice = options.index(best)
        member.speaker = (
            speakers[choice] if choice < len(speakers) else self._newcomer(member, speakers)
        )
        member.margin = best - second

    def _newcomer(self, member: Member, taken: list[int]) -> int:
        """The id that this piece's earlier guess was given, or else a fresh one."""
        for guess in self.guesses:
            shared = min(guess.end, member.end) - max(guess.start, member.start)
            if guess.speaker not in taken and 2 * shared > min(
                guess.end - guess.start, member.end - member.start
            ):
                return guess.speaker
        return self.fresh_id() if self.awaited in (NOBODY, *taken) else self.awaited

    def await_voice(self) -> int:
        """An id for someone who has only talked over others. The next newcomer takes it on."""
        if self.awaited == NOBODY:
            self.awaited = self.fresh_id()
        return self.awaited

    def stop_awaiting(self, speaker: int) -> None:
        if speaker == self.awaited:
            self.awaited = NOBODY

    def fresh_id(self) -> int:
        self.issued += 1
        return self.issued

    def _penalties(self, tuning: Tuning) -> Floats:
        """A speaker not heard lately is as likely to return as their share of the talk so far."""
        present = {member.speaker for member in self.recent}
        seconds = self.roster.total[:, SECONDS : SECONDS + 1].ravel() + 1
        absent = [each not in present for each in self.roster.ids]
        penalties: Floats = np.log(seconds.sum() / seconds) * absent * tuning.crowd_penalty
        return penalties

    def regroup(
        self,
        tuning: Tuning,
        named: Collection[int] = (),
        clash: Callable[[int, int], bool] = lambda *_: False,
        young_after: float = math.inf,
    ) -> list[tuple[int, int]]:
        """Cluster the recent pieces afresh, with the speakers they may belong to.

        This one pass merges, splits and relabels. It returns each (speaker, into) that it merged.
        Two speakers whose names would `clash` stay apart. Pieces that end after the sample
        `young_after` are too fresh to be sure of: a new id that they leave is not merged away yet,
        so that it is still theirs if they part again.
        """
        members = [member for member in self.recent if not member.repeated]
        if not members:
            return []
        records = np.stack([member.record for member in members])
        anchors = self._anchors(members, records, tuning)
        records = np.vstack([records, self.roster.final[anchors]])
        bonds = np.zeros((len(records), len(records)), np.float32)
        for index, pair in enumerate(pairwise(members)):
            bonds[index, index + 1] = bonds[index + 1, index] = bond(*pair)
        owners = [member.speaker for member in members] + [self.roster.ids[row] for row in anchors]
        pinned = {*named, *(speaker for pair in self.apart for speaker in pair)}
        for one, other in combinations(range(len(members), len(owners)), 2):
            if self._distinct(owners[one], owners[other], clash):
                bonds[one, other] = bonds[other, one] = -np.inf
                pinned |= {owners[one], owners[other]}
        penalties = np.pad(self._penalties(tuning)[anchors], (len(members), 0))
        standing = self._standing(owners, tuning)
        young = [member.end > young_after for member in members]
        merged = group(
            records, bonds, penalties, standing, np.pad(young, (0, len(anchors))), tuning
        )
        chosen, margins = reconsider(records, bonds, merged, len(members), tuning)
        groups = chosen.tolist()
        formers = [self._note_former(member, pinned) for member in members]
        seconds = records[:, SECONDS].tolist()
        names, merges = ids_of_groups(groups, seconds, owners, formers, pinned, self.fresh_id)
        for member, each, margin in zip(members, groups, margins.tolist(), strict=False):
            member.speaker, member.margin = names[each], margin
            self.roster.row(member.speaker, len(member.record))
        allowed = []
        for speaker, into in merges:
            if speaker not in compress(formers, young) and not self._distinct(speaker, into, clash):
                self.merge(speaker, into)
                allowed.append((speaker, into))
        self.recount()
        return allowed

    def _note_former(self, member: Member, pinned: set[int]) -> int:
        """Only an id with no final piece and no name is free to follow the pieces that it had."""
        free = (
            each
            for each in (member.former, member.speaker)
            if each != NOBODY and each not in pinned and self.roster.final_of(each) is None
        )
        member.former = next(free, NOBODY)
        return member.former

    def _distinct(self, one: int, other: int, clash: Callable[[int, int], bool]) -> bool:
        return sorted([one, other]) in self.apart or clash(one, other)

    def _standing(self, owners: list[int], tuning: Tuning) -> Flags:
        """[owners, well-known speakers]: which of these each record belongs to now."""
        roster = self.roster
        well_known = [
            speaker
            for speaker in sorted(set(owners))
            if roster.total[roster.ids.index(speaker), SECONDS] > tuning.well_known_seconds
        ]
        standing: Flags = np.array(owners)[:, None] == well_known
        return standing

    def merge(self, speaker: int, into: int) -> None:
        """Either of the two may be unknown here, or long forgotten."""
        if speaker in self.roster.ids:
            self.roster.row(into, self.roster.final.shape[1])
            self.roster.merge(speaker, into)
        for member in self.revisable:
            if member.speaker == speaker:
                member.speaker = into
        self.retire(speaker)
        pairs = {frozenset(into if each == speaker else each for each in two) for two in self.apart}
        self.apart = sorted(sorted(pair) for pair in pairs if len(pair) == 2)

    def retire(self, speaker: int) -> None:
        """See that an id which has left the roster is not given again."""
        self.stop_awaiting(speaker)
        for member in self.recent:
            if member.former == speaker:
                member.former = NOBODY

    def keep_apart(self, one: int, other: int) -> None:
        """Never merge these two, nor whoever they are merged into."""
        if (pair := sorted([one, other])) not in self.apart:
            self.apart.append(pair)

    def _anchors(self, members: list[Member], records: Floats, tuning: Tuning) -> list[int]:
        """Rows of the speakers with final pieces who are worth comparing with these members."""
        rows = {self.roster.ids.index(member.speaker) for member in members}
        for probes in (records, self.roster.total[sorted(rows)]):
            scores = voice_odds(probes[:, None], self.roster.final, tuning)
            scores[:, self.roster.final[:, SECONDS] == 0] = -np.inf
            nearest = np.argsort(-scores, axis=1)[:, :2]
            near = np.take_along_axis(scores, nearest, 1) > tuning.merge_odds - tuning.bic_limit
            near[:, 0] |= probes[:, SECONDS] < tuning.lasting_seconds  # too brief to stand alone
            rows.update(nearest[near].tolist())
        return [row for row in sorted(rows) if self.roster.final[row, SECONDS] > 0]

    def recount(self) -> None:
        """Rebuild the totals, after members have changed speaker or proved to be repeats."""
        roster = self.roster
        revisable = (roster.total[:, :1] != roster.final[:, :1]).nonzero()[0]
        roster.total[revisable] = roster.final[revisable]
        for member in self.recent:
            if not member.repeated:
                roster.total[roster.ids.index(member.speaker)] += member.record
        for row in (roster.total[:, :1] == 0).nonzero()[0][::-1]:
            roster.remove(roster.ids[row])

    def settle(self, before: int) -> list[Member]:
        """Make final, and return, the pieces that end before a sample."""
        final = []
        while self.recent and self.recent[0].end <= before:
            final.append(member := self.recent.pop(0))
            if not member.repeated:
                self.roster.add_final(member.speaker, member.record, member.end)
        return final

    def forget_beyond(self, max_speakers: int) -> None:
        self.roster.forget_beyond(max_speakers, {each.speaker for each in self.revisable})
        self.apart = [pair for pair in self.apart if all(each in self.roster.ids for each in pair)]
