"""Decides which speakers are enrolled people. A wrong name is worse than none."""

import math
from collections import defaultdict
from dataclasses import dataclass, field

from streamdiar.acoustics.units import SAMPLE_RATE, Floats
from streamdiar.speakers.clusterer import Clusterer
from streamdiar.speakers.evidence import SECONDS
from streamdiar.speakers.judge import TELLING_SECONDS, Judge
from streamdiar.speakers.member import Member
from streamdiar.speakers.names import Names
from streamdiar.speakers.people import Voiceprint, is_narrow

# Log-odds of the likeliest person against all the others and a stranger.
NAMING_ODDS, KEEPING_ODDS, PROMISING_ODDS = 2.5, 0.5, -2.5
PLAIN_ODDS = 5.0  # for one piece to be named against the word of the clusterer
# A speaker or a piece is judged again when this much of its speech has come or gone.
NEWS_SHARE, NEWS_SECONDS = 0.2, 10.0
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
    judge: Judge
    economising: bool  # the network that names people is at rest, so no new piece can be checked

    def judge_all(self) -> dict[int, str | None]:
        """For when the people have changed. Return the names that have."""
        speakers = sorted({*self.clusterer.roster.ids, *self.names.persons})
        self.state.verdicts = {}
        return self._tell({each: self._person(each, self._whole(each)) for each in speakers})

    def judge_news(self) -> dict[int, str | None]:
        """Return the names that have changed."""
        judged, column = self.state.judged, self.judge.scale.seconds
        lately: defaultdict[int, float] = defaultdict(float, dict.fromkeys(judged, 0.0))
        for member in self.clusterer.revisable:
            lately[self.state.label(member)] += member.record.item(column)
        self._screen_pieces()
        persons = {}
        for speaker, seconds in lately.items():
            before, whole = judged.get(speaker, (0, 0))
            if abs(seconds - before) > min(NEWS_SHARE * whole, NEWS_SECONDS):
                speaker = self._parted_from_past(speaker) or speaker
                voice = self._whole(speaker)
                persons[speaker] = self._person(speaker, voice)
                judged[speaker] = [seconds, voice.seconds if voice else 0]
            if not seconds:
                judged.pop(speaker, None)
        if news := self._tell(persons):
            self._screen_pieces()
        self.state.promising = [
            guess.middle
            for guess in self.clusterer.guesses
            if guess.is_barely_probed and self._is_promising(guess)
        ]
        return news

    def clash(self, one: int, other: int) -> bool:
        """Whether a merge would put a name on speech that does not bear it out, for good."""
        persons = self.names.persons
        named, unnamed = (one, other) if persons.get(one) else (other, one)
        key = persons.get(named)
        if not key or unnamed in persons:
            return self.names.clash(one, other)
        return self._past_belies(key, unnamed) or self.judge.belies(key, self._whole(unnamed))

    def _is_promising(self, guess: Member) -> bool:
        key, odds = self.judge.likeliest(self.judge.voice(guess.record))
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
            return before if before in self.judge.people else None
        key, odds = self.judge.likeliest(voice)
        if key == before:
            return key if odds > KEEPING_ODDS else None
        return key if key and odds > NAMING_ODDS and not self._past_belies(key, speaker) else None

    def _past_belies(self, person: str, speaker: int) -> bool:
        """A new name would fall on all of a speaker's final turns, and none was screened for it."""
        final = self.clusterer.roster.final_of(speaker)
        if final is None or person not in self.judge.people:
            return False
        if voice := self.judge.voice(final):
            return self.judge.belies(person, voice, pooled=True)
        return bool(final[SECONDS] >= TELLING_SECONDS)

    def _parted_from_past(self, speaker: int) -> int | None:
        """Give a person a fresh id, if the final turns of theirs cannot take the name.

        The old id's voice is forgotten, or the clusterer would join the two again.
        """
        clusterer, roster = self.clusterer, self.clusterer.roster
        members = [member for member in clusterer.revisable if member.speaker == speaker]
        if speaker in self.names.persons or not members or roster.final_of(speaker) is None:
            return None
        key, odds = self.judge.likeliest(self._voice_of([member.record for member in members]))
        if key is None or odds <= NAMING_ODDS or not self._past_belies(key, speaker):
            return None
        fresh = clusterer.fresh_id()
        for member in members:
            member.speaker = fresh
        roster.row(fresh, len(members[0].record))
        roster.remove(speaker)
        clusterer.retire(speaker)
        clusterer.recount()
        return fresh

    def _screen_pieces(self) -> None:
        """A cluster can hold two voices, so each piece has to bear out its name, or its lack."""
        verdicts: dict[int, Verdict] = {}
        members = self.clusterer.revisable
        for before, member in zip([None, *members], members, strict=False):
            person = self.names.persons.get(member.speaker)
            if member.speaker in self.names.given or (person and person not in self.judge.people):
                continue
            verdict = self.state.verdicts.get(member.start)
            seconds = member.record.item(self.judge.scale.seconds)
            if not (verdict and verdict.holds_for(person, seconds)):
                lead = (
                    verdicts.get(before.start) if before and self._goes_on(before, member) else None
                )
                verdict = Verdict(person, seconds, self._aside(member, person, verdict, lead))
            verdicts[member.start] = verdict
        self.state.verdicts = verdicts

    def _goes_on(self, before: Member, member: Member) -> bool:
        """Whether a piece follows straight on from one of the same speaker, or person."""
        one, other = (self.names.persons.get(m.speaker) or m.speaker for m in (before, member))
        return one == other and member.start - before.end <= LONGEST_PAUSE

    def _aside(
        self, member: Member, person: str | None, earlier: Verdict | None, lead: Verdict | None
    ) -> int | None:
        """`earlier` was the verdict on this piece, and `lead` on the one that it goes on from."""
        voice = self.judge.voice(member.record)
        shown = self.names.persons.get(lead.aside) if lead and lead.aside else person
        if shown and self.judge.belies(shown, voice):
            lead = None
        brief = member.end - member.start < TELLING_SECONDS * SAMPLE_RATE
        if (voice is None and not self.economising) or (brief and lead):
            return lead.aside if lead else None
        if self.judge.bears_out(person, voice) if person else not self._stands_out(member, voice):
            return None
        return (lead and lead.aside) or (earlier and earlier.aside) or self.clusterer.fresh_id()

    def _stands_out(self, member: Member, voice: Voiceprint | None) -> bool:
        """Whether a piece is plainly a person's, and the rest of its speaker is a stranger."""
        key, odds = self.judge.likeliest(voice)
        if key is None or odds <= PLAIN_ODDS:
            return False
        return self.judge.belies(key, self._whole(member.speaker, but=member))

    def _whole(self, speaker: int, but: Member | None = None) -> Voiceprint | None:
        """With the open pieces, so that a name need not wait, and without those set aside."""
        members = [m for m in self.clusterer.revisable if m is not but and not m.repeated]
        records = [m.record for m in members if self.state.label(m) == speaker]
        final = self.clusterer.roster.final_of(speaker)
        return self._voice_of(records if final is None else [*records, final])

    def _voice_of(self, records: list[Floats]) -> Voiceprint | None:
        return self.judge.voice(sum(records[1:], records[0])) if records else None
