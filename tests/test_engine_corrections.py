"""What an operator tells the engine is not undone by it."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from processes import view_of
from programme import speaker_of, talk_between
from recordings import RATE
from test_engine import AUDIO, assert_consistent

from streamdiar.engine import (
    Diarizer,
    Economise,
    EngineSettings,
    Erase,
    KeepApart,
    Merge,
    Name,
    SavedSpeakers,
    Settle,
    Unmerge,
    decode_corrections,
    encode_corrections,
)
from streamdiar.events import Content, Repeat, SpeakerMerged, TurnEvent, TurnRetracted

ONE, OTHER = "libri-7367", "libri-1993"


def ids_of_turns(events):
    return {event.id for event in events if isinstance(event, TurnEvent | TurnRetracted)}


@settings(max_examples=10)
@given(cut=st.integers(0, len(AUDIO)))
def test_settled_turns_are_closed_and_never_mentioned_again(builtin, cut):
    engine = Diarizer(builtin)
    before = engine.push(AUDIO[:cut]) + engine.apply(Settle())
    assert not view_of(before).speaking()
    after = engine.push(AUDIO[cut:]) + engine.finish()
    assert_consistent(before + after)
    assert not ids_of_turns(before) & ids_of_turns(after)
    settled = max([0, *(turn.end for turn in view_of(before).turns())])
    assert all(event.start >= settled for event in after if isinstance(event, TurnEvent))
    assert talk_between(before + after, 5, 11).total() > 5


def test_settling_ends_neither_an_airing_nor_a_run_of_content(models, corpus):
    quote, engine = corpus.voice(ONE, 0, 10), Diarizer(models)
    events = engine.push(np.concatenate([quote, corpus.voice(OTHER, 0, 6), quote[: 6 * RATE]]))
    events += engine.apply(Settle()) + engine.push(quote[6 * RATE :]) + engine.finish()
    assert len({event.id for event in events if isinstance(event, Repeat)}) == 2
    assert not [e for e in events if isinstance(e, Content) and 21 < (e.end or 0) < 23]
    assert speaker_of(events, 16, 26) == speaker_of(events, 0, 10)


def test_settling_leaves_a_newcomer_the_id_that_the_operator_sees(models, corpus):
    parts = [corpus.voice(ONE, 0, 20), np.zeros(RATE), corpus.voice(OTHER, 0.3, 1.7)]
    engine = Diarizer(models)
    events = engine.push(np.concatenate([*parts, np.zeros(3 * RATE)]))
    newcomer = speaker_of(events, 21.2, 22.5)
    events += engine.apply(Settle())
    assert speaker_of(events, 21.2, 22.5) == newcomer != speaker_of(events, 0, 20)


def test_settling_what_is_final_already_changes_nothing(builtin):
    engine = Diarizer(builtin)
    engine.push(AUDIO), engine.skip(100 * RATE, "overflow"), engine.push(AUDIO[: 9 * RATE])
    assert engine.apply(Settle(until=30)) == []
    assert engine.apply(Settle(until=engine.now)) != []


@cache
def _two_speakers(corpus, models):
    engine = Diarizer(models, EngineSettings(repeat_horizon_hours=1.0))
    events = engine.push(np.concatenate([corpus.voice(ONE, 0, 12), corpus.voice(OTHER, 0, 12)]))
    events += engine.apply(Settle())
    return engine.save(), speaker_of(events, 0, 12), speaker_of(events, 12, 24)


@pytest.fixture
def pair(corpus, models):
    """An engine that has heard two speakers for 12 s each, and their ids."""
    saved, one, other = _two_speakers(corpus, models)
    return Diarizer.restore(saved, models), one, other


def hear(engine, *parts):
    """The events, and who is taken to have said each part."""
    ends = engine.now + np.cumsum([0, *map(len, parts)]) / RATE
    events = engine.push(np.concatenate(parts)) + engine.finish()
    return events, [speaker_of(events, *ends[n : n + 2]) for n in range(len(parts))]


def test_a_merged_id_never_returns_even_when_its_sound_does(pair, corpus):
    engine, one, other = pair
    assert engine.apply(Merge(one, other)) == []
    again = np.pad(corpus.voice(ONE, 0, 10), (0, RATE))  # so that no piece runs on past the repeat
    events, (repeated, _) = hear(engine, again, corpus.voice(ONE, 30, 8))
    assert repeated == other
    assert one not in [getattr(event, "speaker", None) for event in events]


def test_undoing_a_merge_gives_each_their_voice_back(pair, corpus):
    engine, one, other = pair
    engine.apply(Merge(one, other)), engine.apply(Unmerge(one, other, "fresh"))
    parts = corpus.voice(ONE, 30, 8), corpus.voice(OTHER, 30, 8), corpus.voice(ONE, 0, 8)
    assert hear(engine, *parts)[1] == ["fresh", other, "fresh"]


def test_a_later_airing_follows_a_reassignment(pair, corpus):
    engine, one, _ = pair
    engine.apply(KeepApart(one, "fresh", 0, 12))
    assert hear(engine, corpus.voice(ONE, 0, 12))[1] == ["fresh"]


@pytest.mark.parametrize(
    ("corrections", "merged"),
    [
        ([], True),
        ([KeepApart("a", "b")], False),
        ([KeepApart("a", "c"), Merge("c", "b")], False),
        ([Name("a", "ann"), Name("b", "bea")], False),
        ([Name("a", "ann"), Name("b", None)], False),
        ([Name("a", "ann"), Name("b", "ann")], True),
    ],
)
def test_two_ids_of_one_voice_are_merged_unless_told_apart(
    pair, corpus, models, corrections, merged
):
    engine, one, _ = pair
    saved = SavedSpeakers.load(engine.save_speakers())
    saved.ids, saved.records = ["a", "b"], saved.records[[saved.ids.index(one)] * 2]
    saved.last_heard = [0, 0]
    since = decode_corrections(encode_corrections(corrections))
    engine = Diarizer.resume(models, EngineSettings(), 0, saved, None, since)
    saved = SavedSpeakers.load(engine.save_speakers())
    engine = Diarizer.resume(models, EngineSettings(), 0, saved, None)
    events = engine.push(corpus.voice(ONE, 30, 14)) + engine.finish()
    merges = [{e.speaker, e.into} for e in events if isinstance(e, SpeakerMerged)]
    assert ({"a", "b"} in merges) == merged


def test_an_erased_voice_is_in_no_save_and_is_new_when_it_returns(pair, corpus):
    engine, one, other = pair
    engine.apply(Merge(other, "later"))
    before = engine.save_speakers()
    saved = SavedSpeakers.load(before)
    voice = saved.records[saved.ids.index(one), 4:12].tobytes()
    assert voice in before and voice not in saved.without([one])
    assert SavedSpeakers.load(saved.without([one])).voiceprint("later")
    engine.apply(Erase(one))
    assert voice not in engine.save_speakers() and engine.voiceprint(one) is None
    assert hear(engine, corpus.voice(ONE, 30, 8))[1] != [one]


def test_corrections_of_unknown_speakers_leave_nothing_behind(builtin):
    engine, plain = Diarizer(builtin, id_prefix="x"), Diarizer(builtin, id_prefix="x")
    for n in range(100):
        for correction in Merge(f"a{n}", "b"), Unmerge("c", "d", f"e{n}"), Name(f"f{n}", "ann"):
            engine.apply(correction)
    for each in (engine, plain):
        each.skip(3600 * RATE, "overflow")
    assert engine.push(AUDIO[: 12 * RATE]) == plain.push(AUDIO[: 12 * RATE])
    plain.skip(3600 * RATE, "overflow"), engine.skip(3600 * RATE, "overflow")
    assert engine.finish() == plain.finish()
    assert len(engine.save()) < len(plain.save()) + 50


def test_economising_rests_the_large_networks_and_still_gives_turns(neural, monkeypatch):
    engine = Diarizer(neural)
    engine.apply(Economise(True))
    with monkeypatch.context() as patch:
        patch.setattr(neural.neural, "segment", None)
        patch.setattr(neural.neural, "voiceprint", None)
        events = engine.push(AUDIO[: 23 * RATE])
    engine.apply(Economise(False))
    events += engine.push(AUDIO[23 * RATE :]) + engine.finish()
    first, second, third = (speaker_of(events, *span) for span in ((5, 11), (12, 19), (24, 31)))
    assert len({first, second, third}) == 3 and engine.voiceprint(third)
