"""Fills a fresh engine from its saves, and from the events that were published after them."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache

from streamdiar import events
from streamdiar.acoustics.repeats import Airing
from streamdiar.engine.announcer import in_samples
from streamdiar.engine.commands import Correction, Merge
from streamdiar.engine.corrections import follow
from streamdiar.engine.ids import Ids
from streamdiar.engine.saved import SavedHistory, SavedSpeakers
from streamdiar.engine.spans import Span
from streamdiar.engine.state import State
from streamdiar.speakers.roster import Roster


def take_speakers(saved: SavedSpeakers, state: State) -> None:
    number, clusterer, names = (
        state.announcer.speaker_number,
        state.turns.clusterer,
        state.turns.names,
    )
    last_heard = [min(each, state.position) for each in saved.last_heard]
    clusterer.roster = Roster(
        [*map(number, saved.ids)], last_heard, saved.records.copy(), saved.records.copy()
    )
    clusterer.roster.before_merge = {number(each): two for each, two in saved.before_merge.items()}
    for one, other in saved.apart:
        clusterer.keep_apart(number(one), number(other))
    names.persons = {number(speaker): person for speaker, person in saved.persons.items()}
    names.given = [*map(number, saved.given)]


def take_history(saved: SavedHistory, state: State) -> None:
    """The state takes over the parts of `saved`, which cannot be used again."""

    @cache
    def speaker(label: int) -> int:
        return state.announcer.speaker_number(saved.speaker_ids.name("s", label))

    state.turns.heard = [Span(start, end, speaker(n)) for start, end, n in saved.turns.tolist()]
    state.content.heard = [Span(*row) for row in saved.content.tolist()]
    state.votes = saved.votes
    for sightings in state.votes.by_clip.values():
        for sighting in sightings:
            sighting.end = saved.position if sighting.end is None else sighting.end
    ids, ledger = saved.repeat_ids, saved.repeats.ledger
    adopted = {n: ids.name("k" if n in ledger.sounds else "r", n) for n in ledger.numbers()}
    state.announcer.repeats = Ids(state.announcer.prefix, adopted, ids.lowest)
    state.repeats = saved.repeats.resumed(state.repeats.horizon_samples, state.position)


def catch_up(since: Iterable[events.Event | Correction], state: State) -> None:
    turns, repeats = state.turns, []
    for each in since:
        if isinstance(each, events.SpeakerMerged):
            follow(Merge(each.speaker, each.into), state)
        elif isinstance(each, events.SpeakerIdentified):
            turns.names.note(state.announcer.speaker_number(each.speaker), each.person)
        elif isinstance(each, events.Repeat):
            repeats.append(each)
        elif not isinstance(each, events.Event):
            follow(each, state)
    _restate(repeats, state)
    # A label with no voice behind it may be an id that is gone.
    known = set(turns.clusterer.roster.ids)
    turns.heard = [span for span in turns.heard if span.label in known]
    state.votes.current = []
    state.tidy()


def _restate(repeats: list[events.Repeat], state: State) -> None:
    """Airings within the saved history may have been found, changed or closed after the save."""
    ids = state.announcer.repeats
    prefixes = {each.id.rpartition("-r")[0] for each in repeats}
    for each in repeats:
        # Sound that was heard twice gets its id from the engine that found one of its airings.
        heard = each.clip.rpartition("-k")[0] in prefixes or ids.find("k", each.clip) is not None
        airing = Airing(
            number=ids.number("r", each.id),
            clip=ids.number("k", each.clip) if heard else each.clip,
            start=in_samples(each.start),
            end=None if each.end is None else in_samples(each.end),
            first_start=None if each.first_start is None else in_samples(each.first_start),
            offset=in_samples(each.offset),
            matched=each.matched,
        )
        if state.repeats.ledger.restate(airing, state.repeats.history):
            state.votes.note(replace(airing, end=airing.end or state.position))
