"""Decides which speakers are enrolled people. A wrong name is worse than none."""

import math
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from streamdiar.acoustics.units import SAMPLE_RATE, Floats
from streamdiar.speakers.clusterer import Clusterer, Member
from streamdiar.speakers.evidence import DEEP_SECONDS, SECONDS
from streamdiar.speakers.names import Names
from streamdiar.speakers.people import UNLIKE_ODDS, People, Voiceprint, is_narrow, scale_of

# Log-odds of the likeliest person against all the others and a stranger.
NAMING_ODDS, KEEPING_ODDS, PROMISING_ODDS = 2.5, 0.5, -2.5
PLAIN_ODDS = 5.0  # for one piece to be named against the word of the clusterer
RIVAL_ODDS = 0.5
FEWEST_PEOPLE = 20  # a shorter list is no reason to accept a poorer match
# A speaker or a piece is judged again when this much of its speech has come or gone.
NEWS_SHARE, NEWS_SECONDS = 0.2, 10.0
TELLING_SECONDS = 2.0  # a shorter piece goes with the one before it, unless it is unlike
ENOUGH_PROBED_SECONDS = 3.5
LONGEST_PAUSE = SAMPLE_RATE


@dataclass
class Verdict:
    """On one piece of a speaker, who is this person or else has no name."""

    person: str | None
    seconds: float
    aside: int | None  # the id that it is shown with, if it does not sound like its speaker

    def holds_for(self, person: str | None, seconds: float) -> bool:
        return person == self.person and abs(seconds - self.seconds) <= NEWS_SHARE * self.seconds


@dataclass
class Recognition:
    """What has been judged, so that only news costs anything."""

    # For a speaker heard lately: seconds of their revisable speech then, and of all their speech.
    judged: dict[int, list[float]] = field(default_factory=dict)
    verdicts: dict[int, Verdict] = field(default_factory=dict)  # by the piece's start
    promising: list[int] = field(default_factory=list)  # middles of open pieces worth a longer look

    def needs_proof(self, start: int, record: Floats) -> bool:
        """Whether the cheap evidence is too little for the name that a piece may get.

        One caller can pass for another, and a piece can open with the last words of someone else.
        """
        if is_narrow(record):
            return any(verdict.person for verdict in self.verdicts.values())
        verdict = self.verdicts.get(start)
        return bool(verdict and verdict.person and 0 < 2 * verdict.seconds < record[SECONDS])

    def label(self, member: Member) -> int:
        verdict = self.verdicts.get(member.start)
        return verdict.aside if verdict and verdict.aside else member.speaker

    def part_for_good(self, clusterer: Clusterer, before: int) -> None:
        """Pieces that become final while set aside found speakers, and leave the person's pure."""
        parting = [m for m in clusterer.recent if m.end <= before and self.label(m) != m.speaker]
        for member in parting:
            member.speaker = self.label(member)
            clusterer.roster.row(member.speaker, len(member.record))
        if parting:
            clusterer.recount()

    def relabel(self, speaker: int, into: int) -> None:
        self.judged[into] = [math.inf, 0]
        for verdict in self.verdicts.values():
            if verdict.aside == speaker:
                verdict.aside = into


@dataclass
class Recogniser:
    """One look at a stream's speakers."""

    state: Recognition
    names: Names
    clusterer: Clusterer
    people: People
    digests: list[str]
    economising: bool  # the network that names people is at rest, so no new piece can be checked

    def judge_all(self) -> dict[int, str | None]:
        """For when the people have changed. Return the names that have."""
        speakers = sorted({*self.clusterer.roster.ids, *self.names.persons})
        self.state.verdicts = {}
        return self._tell({each: self._person(each, self._whole(each)) for each in speakers})

    def judge_news(self) -> dict[int, str | None]:
        """Return the names that have changed."""
        judged, column = self.state.judged, scale_of(self.digests).seconds
        lately: defaultdict[int, float] = defaultdict(float, dict.fromkeys(judged, 0.0))
        for member in self.clusterer.recent + self.clusterer.guesses:
            lately[self.state.label(member)] += member.record.item(column)
        self._screen_pieces()
        persons = {}
        for speaker, seconds in lately.items():
            before, whole = judged.get(speaker, (0, 0))
            if abs(seconds - before) > min(NEWS_SHARE * whole, NEWS_SECONDS):
                speaker = self._parted_from_stranger(speaker) or speaker
                voice = self._whole(speaker)
                persons[speaker] = self._person(speaker, voice)
                judged[speaker] = [seconds, voice.seconds if voice else 0]
            if not seconds:
                judged.pop(speaker, None)
        if news := self._tell(persons):
            self._screen_pieces()
        self.state.promising = [
            (guess.start + guess.end) // 2
            for guess in self.clusterer.guesses
            if 0 < guess.record[DEEP_SECONDS] < ENOUGH_PROBED_SECONDS and self._is_promising(guess)
        ]
        return news

    def identities(self) -> dict[int, str | None]:
        """The names, and None for each speaker who is unlike all the people heard lately.

        A merge cannot be taken back, and would put a person's name on that speaker's final turns.
        """
        persons, roster, scale = self.names.persons, self.clusterer.roster, scale_of(self.digests)
        lately = {persons.get(member.speaker) for member in self.clusterer.recent}
        keys = [key for key in lately if key and key in self.people]
        if not keys:
            return persons
        unlike = self.people.best_odds(keys, roster.final) <= scale.doubting_odds
        unlike &= roster.final[:, SECONDS] >= TELLING_SECONDS
        return {roster.ids[row]: None for row in np.flatnonzero(unlike)} | persons

    def misnames(self, one: int, other: int) -> bool:
        """Whether a merge would put a person's name on speech that does not bear it out."""
        persons = self.names.persons
        named, unnamed = (one, other) if persons.get(one) else (other, one)
        key = persons.get(named)
        if not key or unnamed in persons:
            return False
        return any(
            self._belies(key, voice) for voice in (self._final(unnamed), self._whole(unnamed))
        )

    def _is_promising(self, guess: Member) -> bool:
        key, odds = self._likeliest(self._voice(guess.record))
        return odds > PROMISING_ODDS and key != self.names.persons.get(self.state.label(guess))

    def _tell(self, persons: dict[int, str | None]) -> dict[int, str | None]:
        news = {n: key for n, key in persons.items() if key != self.names.persons.get(n)}
        for speaker, person in news.items():
            self.names.note(speaker, person)
        return news

    def _person(self, speaker: int, voice: Voiceprint | None) -> str | None:
        before = self.names.persons.get(speaker)
        if speaker in self.names.given:
            return before
        if voice is None:  # forgotten, or all set aside: there is nothing against the name
            return before if before in self.people else None
        key, odds = self._likeliest(voice)
        return key if odds > (KEEPING_ODDS if key == before else NAMING_ODDS) else None

    def _likeliest(self, voice: Voiceprint | None) -> tuple[str | None, float]:
        if voice is None or not self.people.keys:
            return None, -math.inf
        odds = self.people.odds(voice)
        best = int(odds.argmax())
        # The longer the list, the likelier it is to hold a stranger's double.
        own, odds[best] = float(odds[best]), math.log(max(len(odds), FEWEST_PEOPLE))
        caution = scale_of(self.digests).caution + self._caller_caution(voice)
        return self.people.keys[best], own - math.log(np.exp(odds).sum()) - caution

    def _parted_from_stranger(self, speaker: int) -> int | None:
        """If a person has taken up the id of someone else, whose turns are final, give a fresh one.

        The stranger's voice is forgotten, or the clusterer would join the two again.
        """
        clusterer, roster = self.clusterer, self.clusterer.roster
        if speaker in self.names.persons or speaker not in roster.ids:
            return None
        final = roster.final[roster.ids.index(speaker)]
        members = [m for m in clusterer.recent + clusterer.guesses if m.speaker == speaker]
        if not members or not final[SECONDS]:
            return None
        key, odds = self._likeliest(self._voice(np.sum([m.record for m in members], axis=0)))
        if key is None or odds <= NAMING_ODDS:
            return None
        voice = self._voice(final)
        unchecked = voice is None and final[SECONDS] >= TELLING_SECONDS
        if not (unchecked or self._belies(key, voice)):
            return None
        fresh = self._fresh_id()
        for member in members:
            member.speaker = fresh
        roster.row(fresh, len(members[0].record))
        roster.remove(speaker)
        clusterer.recount()
        return fresh

    def _screen_pieces(self) -> None:
        """A cluster can hold two voices, so each piece has to bear out its name, or its lack."""
        known, verdicts, before = self.state.verdicts, {}, None
        for member in self.clusterer.recent + self.clusterer.guesses:
            person = self.names.persons.get(member.speaker)
            if (not person or person in self.people) and member.speaker not in self.names.given:
                verdict = known.get(member.start)
                seconds = member.record.item(scale_of(self.digests).seconds)
                if not (verdict and verdict.holds_for(person, seconds)):
                    goes_on = before and member.start - before.end <= LONGEST_PAUSE
                    goes_on = goes_on and (person or (before and before.speaker == member.speaker))
                    last = verdicts.get(before.start) if before and goes_on else None
                    verdict = Verdict(person, seconds, self._aside(member, person, verdict, last))
                verdicts[member.start] = verdict
            before = member
        self.state.verdicts = verdicts

    def _aside(
        self, member: Member, person: str | None, earlier: Verdict | None, last: Verdict | None
    ) -> int | None:
        """`earlier` was the verdict on this piece, and `last` is on the piece that it follows."""
        voice = self._voice(member.record)
        shown = self.names.persons.get(last.aside) if last and last.aside else person
        if last and (last.person != person or (shown and self._belies(shown, voice))):
            last = None
        brief = member.end - member.start < TELLING_SECONDS * SAMPLE_RATE
        if (voice is None and not self.economising) or (brief and last):
            return last.aside if last else None
        if self._bears_out(person, voice) if person else not self._stands_out(member, voice):
            return None
        return (last and last.aside) or (earlier and earlier.aside) or self._fresh_id()

    def _stands_out(self, member: Member, voice: Voiceprint | None) -> bool:
        """Whether a piece is plainly a person's, and the rest of its speaker is a stranger."""
        key, odds = self._likeliest(voice)
        if key is None or odds <= PLAIN_ODDS:
            return False
        return self._belies(key, self._whole(member.speaker, but=member))

    def _belies(self, person: str, voice: Voiceprint | None) -> bool:
        """Whether speech is someone else's. If it is brief, it has to be plainly so."""
        if voice is None or person not in self.people:
            return False
        if voice.seconds < TELLING_SECONDS:
            return self.people.odds_of(person, voice) < UNLIKE_ODDS
        return not self._bears_out(person, voice)

    def _bears_out(self, person: str, voice: Voiceprint | None) -> bool:
        """Whether speech is like enough to a person, and not more like someone else enrolled."""
        if voice is None:
            return False
        odds = self.people.odds_of(person, voice)
        if odds <= scale_of(self.digests).doubting_odds + self._caller_caution(voice):
            return False
        return bool(odds > self.people.odds(voice).max() - RIVAL_ODDS)

    def _caller_caution(self, voice: Voiceprint) -> float:
        return scale_of(self.digests).telephone_caution if voice.narrow > 0.5 else 0.0

    def _whole(self, speaker: int, but: Member | None = None) -> Voiceprint | None:
        """With the open pieces, so that a name need not wait, and without those set aside."""
        roster = self.clusterer.roster
        members = [m for m in self.clusterer.recent + self.clusterer.guesses if m is not but]
        records = [m.record for m in members if self.state.label(m) == speaker and not m.repeated]
        if speaker in roster.ids:
            records.append(roster.final[roster.ids.index(speaker)])
        return self._voice(sum(records[1:], records[0])) if records else None

    def _final(self, speaker: int) -> Voiceprint | None:
        roster = self.clusterer.roster
        known = speaker in roster.ids
        return self._voice(roster.final[roster.ids.index(speaker)]) if known else None

    def _voice(self, record: Floats) -> Voiceprint | None:
        return Voiceprint.of(record, self.digests)

    def _fresh_id(self) -> int:
        self.clusterer.issued += 1
        return self.clusterer.issued
