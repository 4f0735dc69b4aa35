"""Brings an engine into line with an operator's corrections."""

from streamdiar.engine.announcer import in_samples
from streamdiar.engine.commands import Correction, Erase, KeepApart, Merge, Name, Unmerge
from streamdiar.engine.spans import within
from streamdiar.engine.state import State
from streamdiar.engine.turn_track import TurnTrack
from streamdiar.speakers.evidence import SECONDS


def follow(correction: Correction, state: State) -> None:
    """Any id will do, known here or not. Following a correction twice does no harm."""
    turns, number = state.turns, state.announcer.speaker_number
    speaker = number(correction.speaker)
    match correction:
        case Merge(into=into) if into != correction.speaker:
            turns.clusterer.merge(speaker, number(into))
            turns.relabel(speaker, number(into))
            turns.names.merge(speaker, number(into))
        case Unmerge(into=into, fresh=fresh):
            _unmerge(turns, speaker, number(into), number(fresh))
        case KeepApart(other=other, start=start, end=end) if other != correction.speaker:
            turns.clusterer.keep_apart(speaker, number(other))
            first, last = in_samples(start), in_samples(end)
            for span in within(turns.heard, first, last):
                if span.label == speaker and 2 * span.shared(first, last) > span.end - span.start:
                    span.label = number(other)
        case Name(person=person, pinned=True):
            turns.names.give(speaker, person)
        case Name(person=person):
            turns.names.drop(speaker)
            turns.names.note(speaker, person)
        case Erase():
            _erase(turns, speaker)


def _unmerge(turns: TurnTrack, speaker: int, into: int, fresh: int) -> None:
    """Both go back to their records from before the merge, as what came later may be either's."""
    roster = turns.clusterer.roster
    if (records := roster.before_merge.pop(speaker, None)) is not None:
        for each, record in zip((fresh, into), records, strict=True):
            if record[SECONDS] > 0:
                row = roster.row(each, len(record))
                roster.total[row] += record - roster.final[row]
                roster.final[row], roster.last_heard[row] = record, turns.final_before
    turns.clusterer.keep_apart(fresh, into)
    turns.heard = [span for span in turns.heard if span.label != into]


def _erase(turns: TurnTrack, speaker: int) -> None:
    """None of the speaker's pieces may be revisable."""
    roster = turns.clusterer.roster
    if speaker in roster.ids:
        roster.remove(speaker)
    roster.before_merge.clear()  # these do not say whose voices they have since become part of
    turns.names.drop(speaker)
