"""Decides who speaks at each moment, and what subscribers need to be told of it."""

from bisect import bisect_left
from dataclasses import dataclass, field

from streamdiar.acoustics.hearing import Hearing
from streamdiar.acoustics.units import SAMPLE_RATE, TICK_SAMPLES
from streamdiar.engine.content_track import ContentTrack
from streamdiar.engine.moment import Moment
from streamdiar.engine.second_voices import second_voices
from streamdiar.engine.spans import END, Change, Span, Timeline, within
from streamdiar.engine.votes import Votes, majority
from streamdiar.speakers.activity import Activity
from streamdiar.speakers.clusterer import Clusterer
from streamdiar.speakers.finder import Interest, Models, PieceFinder
from streamdiar.speakers.member import Member
from streamdiar.speakers.names import Names
from streamdiar.speakers.recognition import Recogniser, Recognition
from streamdiar.speakers.segmenter import Piece
from streamdiar.speakers.tuning import Tuning

MOST_MUSIC_SHARE = 0.7


@dataclass
class TurnTrack:
    finder: PieceFinder
    clusterer: Clusterer = field(default_factory=Clusterer)
    timeline: Timeline = field(default_factory=Timeline)
    names: Names = field(default_factory=Names)
    recognition: Recognition = field(default_factory=Recognition)
    heard: list[Span] = field(default_factory=list)  # final pieces before any vote, to the horizon
    final_before: int = 0
    reviewed_at: int = 0
    unreviewed: bool = False
    unpublished: bool = False
    going_on: bool = False  # the last piece's turn is still open

    def hear(
        self, activity: Activity, hearing: Hearing, models: Models, moment: Moment, resting: bool
    ) -> None:
        """Cut the newest speech into pieces, and give each a first label."""
        clusterer, tuning = self.clusterer, models.tuning
        doubtful = [each for each in clusterer.guesses if each.margin < tuning.sure_odds]
        worth_more = [each.middle for each in doubtful if each.is_barely_probed]
        worth_more += self.recognition.promising

        def sample(tick: int) -> int:
            at_end = moment.ending and tick == hearing.horizon
            return moment.now if at_end else moment.origin + tick * TICK_SAMPLES

        def interest(piece: Piece) -> Interest:
            start, end = sample(piece.start), sample(piece.end)
            if resting:
                return Interest.NONE
            if any(start <= middle < end for middle in worth_more):
                return Interest.MORE
            unproven = self.recognition.needs_proof(start, piece.record)
            sure = not unproven and clusterer.is_sure(start, end, tuning)
            return Interest.NONE if sure else Interest.LABEL

        def member(piece: Piece) -> Member:
            overlaps = [[sample(start), sample(end)] for start, end in piece.overlaps]
            return Member(
                sample(piece.start), sample(piece.end), piece.record, piece.bond, overlaps
            )

        before = self._outline()
        closed, unsettled = self.finder.advance(activity, hearing, models, interest, moment.closing)
        clusterer.label([*map(member, closed)], [*map(member, unsettled)], tuning)
        pause_began = max(
            moment.origin + 1, sample(hearing.horizon) - tuning.bridge_seconds * SAMPLE_RATE
        )
        last = (clusterer.guesses or clusterer.recent)[-1:]
        self.going_on = not moment.closing and any(each.end >= pause_began for each in last)
        self.unreviewed |= bool(closed)
        self.unpublished |= bool(closed) or self._outline() != before
        if moment.ending:
            self.finder = PieceFinder.fresh(models)
            self.timeline.breaks.append(moment.now)
        elif moment.correcting:
            self.finder.segmenter.cursor = hearing.horizon

    def _outline(self) -> object:
        """Stays the same for as long as one voice simply goes on."""
        guesses = self.clusterer.guesses
        ends = [each.end for each in guesses[: -1 if self.going_on else None]]
        return self.going_on, ends, [(each.start, each.speaker, each.overlaps) for each in guesses]

    def review(
        self,
        votes: Votes,
        content: ContentTrack,
        tuning: Tuning,
        moment: Moment,
        recogniser: Recogniser | None,
    ) -> tuple[list[tuple[int, int]], dict[int, str | None]]:
        """Now and then, drop what proved to be music and regroup the rest.

        Return the merges, and the names that speakers inherit through them.
        """
        due = moment.now - self.reviewed_at >= tuning.regroup_seconds * SAMPLE_RATE
        if not (moment.closing or (self.unreviewed and due)):
            return [], {}
        self.reviewed_at, self.unpublished = moment.now, True
        clusterer = self.clusterer
        clusterer.recent = [
            each
            for each in clusterer.recent
            if content.music_share(each.start, each.end) <= MOST_MUSIC_SHARE
        ]
        recent = [Span(each.start, each.end, each.speaker) for each in clusterer.recent]
        for member in clusterer.recent:
            middle = member.middle
            member.repeated = member.repeated or any(
                lag > 0 and any(within(spans, middle - lag, middle - lag + 1))
                for lag in votes.lags(member.start, member.end)
                for spans in (self.heard, recent)
            )
        clusterer.recount()
        if moment.correcting:
            return [], {}
        young_after = max(moment.final_before, moment.now - tuning.young_seconds * SAMPLE_RATE)
        self.unreviewed = any(each.end > young_after for each in clusterer.recent[-1:])
        clash = (recogniser or self.names).clash
        merges = clusterer.regroup(tuning, self.names.persons, clash, young_after)
        heirs: dict[int, str | None] = {}
        for speaker, into in merges:
            self.relabel(speaker, into)
            if self.names.merge(speaker, into):
                heirs[into] = self.names.persons[into]
        return merges, heirs

    def recognise(self, recogniser: Recogniser, everyone: bool = False) -> dict[int, str | None]:
        """Name the speakers with news, or `everyone`. Return the names that have changed."""
        members = self.clusterer.revisable
        before = [*map(self.recognition.label, members)]
        names = (recogniser.judge_all() if everyone else {}) | recogniser.judge_news()
        self.unpublished |= before != [*map(self.recognition.label, members)]
        return names

    def relabel(self, speaker: int, into: int) -> None:
        self.recognition.relabel(speaker, into)
        self.timeline.relabel(speaker, into)
        for span in self.heard:
            if span.label == speaker:
                span.label = into

    def speakers(self) -> set[int]:
        """All who may yet appear in an event."""
        clusterer = self.clusterer
        spans = [*self.heard, *self.timeline.published.values()]
        return {
            *clusterer.roster.ids,
            *clusterer.roster.before_merge,
            *(each for pair in clusterer.apart for each in pair),
            *(each.speaker for each in clusterer.revisable),
            *(each.former for each in clusterer.recent),
            clusterer.awaited,
            *(span.label for span in spans),
        }

    def may_change(self, before: float) -> bool:
        """Whether a turn that begins before this sample may yet be changed or added."""
        starts = [span.start for span in self.timeline.published.values()]
        return min([self.final_before, *starts]) < before

    def publish(self, votes: Votes, tuning: Tuning, moment: Moment) -> list[Change]:
        if not (self.unpublished or moment.routine):
            return []
        self.unpublished = False
        members = self.clusterer.revisable
        label = self.recognition.label
        heard = [Span(each.start, each.end, label(each), each.confidence) for each in members]
        shown = list(heard)
        for index, span in enumerate(heard if votes.current else []):
            if lags := votes.lags(span.start, span.end):
                winner = majority(span, lags, [self.heard, heard])
                shown[index] = Span(span.start, span.end, winner, span.confidence)
        if shown and self.going_on:
            shown[-1].open = True
        self.recognition.part_for_good(self.clusterer, moment.final_before)
        count = len(self.clusterer.settle(moment.final_before))
        final, revisable = shown[:count], shown[count:]
        for index, span in second_voices(members, shown, self.clusterer, self.names, moment):
            (final if index < count else revisable).append(span)
        self.heard += heard[:count]
        del self.heard[: bisect_left(self.heard, moment.oldest, key=END)]
        frontier = min([moment.final_before, *(span.start for span in heard[count:])])
        bridge = int(tuning.bridge_seconds * SAMPLE_RATE)
        self.final_before = frontier - bridge
        return self.timeline.update(final, revisable, frontier, bridge)
