"""Enrolling people, and naming the speakers who are them."""

import pickle
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from processes import view_of
from programme import speaker_of
from recordings import RATE
from scipy import signal

from streamdiar.engine import (
    Diarizer,
    Economise,
    EngineSettings,
    Name,
    People,
    SavedSpeakers,
    SetPeople,
    Voiceprint,
    enrol,
)
from streamdiar.events import SpeakerIdentified, SpeakerMerged
from streamdiar.speakers.clusterer import Clusterer

ANN, BOB, STRANGER = "libri-1993", "libri-7367", "libri-2078"


@cache
def voiceprint(corpus, models, speaker):
    """`builtin` names only a close match, so it is given the speech that will be aired."""
    start, seconds = (70, 16) if models.neural else (0, 27)
    return enrol(corpus.voice(speaker, start, seconds), models).voiceprint


@pytest.fixture
def enrolled(corpus, models):
    """`enrolled(key=speaker, ...)` is the command that makes these the people."""

    def command(**speakers):
        prints = {key: [voiceprint(corpus, models, each)] for key, each in speakers.items()}
        return SetPeople(People(prints, models.naming_model))

    return command


def identities(events):
    return [(e.speaker, e.person) for e in events if isinstance(e, SpeakerIdentified)]


def named_between(events, start, end):
    """The names on more than a second of a span."""
    persons, turns = dict(identities(events)), view_of(events).turns()
    there = [turn for turn in turns if min(end, turn.end) - max(start, turn.start) > 1]
    return {persons.get(turn.speaker) for turn in there} - {None}


@cache
def _three_voices(corpus, models):
    engine = Diarizer(models)
    audio = np.concatenate([corpus.voice(each, 0, 9) for each in (ANN, STRANGER, BOB)])
    events = engine.push(audio) + engine.finish()
    return engine.save(), [speaker_of(events, start, start + 9) for start in (0, 9, 18)]


@pytest.fixture
def heard(corpus, models):
    """An engine that has heard Ann, a stranger and Bob, and their ids."""
    saved, speakers = _three_voices(corpus, models)
    return Diarizer.restore(saved, models), *speakers


def test_people_are_named_promptly_and_a_stranger_is_not(corpus, models, enrolled):
    audio = np.concatenate([corpus.voice(each, 0, 8) for each in (ANN, STRANGER, BOB)])
    runs = []
    for count in (1, 7):
        engine = Diarizer(models, id_prefix="x")
        engine.apply(enrolled(ann=ANN, bob=BOB))
        chunks = np.array_split(audio, count)
        runs.append([event for chunk in chunks for event in engine.push(chunk)] + engine.finish())
    events = runs[0]
    assert runs[1] == events
    assert [named_between(events, n, n + 8) for n in (0, 8, 16)] == [{"ann"}, set(), {"bob"}]
    first = {e.person: e.at for e in reversed(events) if isinstance(e, SpeakerIdentified)}
    wait = 5 if models.neural else 8
    assert first["ann"] <= wait and first["bob"] <= 16 + wait


def test_known_speakers_follow_the_list_of_people(heard, enrolled):
    engine, ann, _, bob = heard
    assert identities(engine.apply(enrolled(ann=ANN))) == [(ann, "ann")]
    assert identities(engine.apply(enrolled(ann=ANN, bob=BOB))) == [(bob, "bob")]
    assert identities(engine.apply(enrolled(bob=BOB))) == [(ann, None)]
    assert set(identities(engine.apply(enrolled(bob=ANN)))) == {(ann, "bob"), (bob, None)}
    assert identities(engine.apply(enrolled())) == [(ann, None)]


def test_neither_of_two_people_with_one_voice_is_named(heard, enrolled):
    engine, ann, _, bob = heard
    engine.apply(enrolled(ann=ANN))
    twins = enrolled(ann=ANN, twin=ANN, bob=BOB)
    assert set(identities(engine.apply(twins))) == {(ann, None), (bob, "bob")}
    assert twins.people.alike("ann") == ["twin"] and twins.people.alike("bob") == []


def test_an_operators_name_stands_until_it_is_unpinned(heard, enrolled, corpus):
    engine, ann, stranger, bob = heard
    for command in Name(ann, "bob"), Name(stranger, "carl"), Name(bob, None):
        engine.apply(command)
    events = engine.apply(enrolled(ann=ANN, bob=BOB)) + engine.push(corpus.voice(ANN, 20, 6))
    assert not {ann, stranger, bob} & dict(identities(events + engine.finish())).keys()
    engine.apply(Name(bob, None, pinned=False))
    assert identities(engine.apply(enrolled(ann=ANN, bob=BOB))) == [(bob, "bob")]


def test_a_resumed_engine_withdraws_a_name_that_came_after_its_save(heard, enrolled, models):
    engine, ann, stranger, _ = heard
    engine.apply(enrolled(ann=ANN))
    since = [SpeakerIdentified(at=28, speaker=stranger, person="forgotten")]
    saved = SavedSpeakers.load(engine.save_speakers())
    engine = Diarizer.resume(models, EngineSettings(), 30 * RATE, saved, None, since)
    assert identities(engine.apply(enrolled(ann=ANN))) == [(stranger, None)]
    assert identities(engine.apply(enrolled())) == [(ann, None)]


def test_a_name_is_sent_again_for_whoever_inherits_it(heard, corpus, models):
    saved = SavedSpeakers.load(heard[0].save_speakers())
    saved.ids, saved.last_heard = ["long", "brief"], [0, 0]
    saved.records = saved.records[0] * np.array([[8], [1]], np.float32)
    engine = Diarizer.resume(models, EngineSettings(), 0, saved, None, [Name("brief", "ann")])
    events = engine.push(corpus.voice(ANN, 20, 13)) + engine.finish()
    (merge,) = [e for e in events if isinstance(e, SpeakerMerged) and e.speaker == "brief"]
    assert identities(events[events.index(merge) :]) == [("long", "ann")]


@pytest.mark.parametrize("order", [(BOB, STRANGER, BOB), (STRANGER, BOB, BOB)])
def test_a_stranger_in_a_persons_cluster_does_not_get_the_name(
    corpus, models, enrolled, order, request
):
    command = enrolled(bob=BOB)
    request.getfixturevalue("one_cluster")  # after enrolment, which clusters too
    engine, events, starts = Diarizer(models), [], []
    engine.apply(command)
    for n, speaker in enumerate(order):
        starts.append(engine.now)
        events += engine.push(corpus.voice(speaker, 10 * n, 7)) + engine.finish()
    names = [named_between(events, start, start + 7) for start in starts]
    assert names == [{"bob"} if speaker == BOB else set() for speaker in order]


def test_a_speaker_who_was_heard_can_be_enrolled_for_another_stream(heard, corpus, models):
    engine, *_, bob = heard
    saved = SavedSpeakers.load(engine.save_speakers()).voiceprint(bob)
    assert saved.to_bytes() == engine.voiceprint(bob).to_bytes()
    people = People({"bob": [Voiceprint.from_bytes(saved.to_bytes())]}, models.naming_model)
    other = Diarizer(models)
    other.apply(pickle.loads(pickle.dumps(SetPeople(people))))
    assert named_between(other.push(corpus.voice(BOB, 30 if models.neural else 1, 8)), 0, 8) == {
        "bob"
    }


def test_a_caller_is_named_from_a_studio_sample(corpus, neural):
    band = signal.butter(6, [300, 3400], "bandpass", fs=RATE, output="sos")
    calls = np.concatenate([corpus.voice(each, 0, 8) for each in (STRANGER, BOB)])
    engine = Diarizer(neural)
    engine.apply(SetPeople(People({"bob": [voiceprint(corpus, neural, BOB)]}, neural.naming_model)))
    events = engine.push(signal.sosfilt(band, calls)) + engine.finish()
    assert [named_between(events, n, n + 8) for n in (0, 8)] == [set(), {"bob"}]


def test_speech_that_overload_left_unchecked_gets_no_name(corpus, neural):
    engine = Diarizer(neural)
    engine.apply(SetPeople(People({"bob": [voiceprint(corpus, neural, BOB)]}, neural.naming_model)))
    events = []
    for n, resting in enumerate([False, True, False]):
        engine.apply(Economise(resting))
        events += engine.push(corpus.voice(BOB, 7 * n, 7)) + engine.finish()
    assert [named_between(events, n, n + 7) for n in (0, 7, 14)] == [{"bob"}, set(), {"bob"}]


def test_a_sample_is_of_its_main_voice_and_the_others_are_pointed_out(corpus, models):
    music = corpus.sound("songs/" + min((corpus.folder / "songs").iterdir()).stem, 0, 5)
    mixed = [music, corpus.voice(ANN, 0, 12), corpus.voice(BOB, 0, 6)]
    sample = enrol(np.concatenate(mixed), models)
    assert sample.several_voices and sample.speech_seconds == pytest.approx(12, abs=1.5)
    assert not enrol(corpus.voice(ANN, 0, 10), models).several_voices
    ann, bob = (voiceprint(corpus, models, each) for each in (ANN, BOB))
    samples = {"one": [ann, sample.voiceprint], "two": [bob, sample.voiceprint]}
    people = People(samples, models.naming_model)
    assert not people.at_odds("one") and people.at_odds("two")


@pytest.mark.parametrize("samples", [[], [0.0] * 50_000, [np.nan, 1e30] * 9_000])
def test_a_sample_with_no_speech_has_no_voiceprint(models, samples):
    sample = enrol(np.array(samples), models)
    assert (sample.voiceprint, sample.speech_seconds) == (None, 0)


def test_voiceprints_of_another_model_name_nobody(corpus, builtin, neural):
    prints = {"ann": [voiceprint(corpus, builtin, ANN)]}
    assert People(prints, neural.naming_model).keys == []
    with pytest.raises(ValueError, match="another model"):
        Diarizer(neural).apply(SetPeople(People(prints, builtin.naming_model)))


@given(cut=st.integers(0, 1000))
def test_a_voiceprint_that_is_cut_short_is_refused(corpus, builtin, cut):
    with pytest.raises(ValueError):
        Voiceprint.from_bytes(voiceprint(corpus, builtin, ANN).to_bytes()[:cut])


@pytest.fixture
def one_cluster(monkeypatch):
    """A clusterer that takes everyone for one speaker."""

    def as_one_speaker(clusterer, member, *_):
        clusterer.issued = max(clusterer.issued, 1)
        member.speaker = [*clusterer.roster.ids, *(m.speaker for m in clusterer.guesses), 1][0]

    monkeypatch.setattr(Clusterer, "_choose", as_one_speaker)
    monkeypatch.setattr(Clusterer, "regroup", lambda *_: [])


def test_a_person_in_a_strangers_cluster_is_named_promptly(corpus, neural, request):
    people = People({"bob": [voiceprint(corpus, neural, BOB)]}, neural.naming_model)
    request.getfixturevalue("one_cluster")
    engine = Diarizer(neural)
    engine.apply(SetPeople(people))
    events = engine.push(np.concatenate([corpus.voice(STRANGER, 0, 30), corpus.voice(BOB, 0, 5)]))
    assert named_between(events, 0, 30) == set()
    assert named_between(events, 30, 35) == {"bob"}


def test_a_stranger_who_was_set_aside_is_not_merged_back(heard, enrolled):
    engine, ann, stranger, bob = heard
    people = enrolled(bob=BOB)
    engine.apply(people)
    number = engine._state.announcer.speaker_number
    clash = engine._state.recogniser(people.people).clash
    assert clash(number(stranger), number(bob)) and clash(number(bob), number(stranger))
    assert not clash(number(stranger), number(ann))


def test_a_sample_with_no_treble_is_not_taken_for_a_caller(corpus, builtin):
    speech = corpus.voice(ANN, 0, 16)
    bands = {"AM radio": (60, 5500), "telephone": (300, 3400)}
    narrow = {
        name: enrol(
            signal.sosfilt(signal.butter(8, band, "band", fs=RATE, output="sos"), speech), builtin
        ).voiceprint.narrow
        for name, band in bands.items()
    }
    assert narrow["AM radio"] < 0.5 < narrow["telephone"]


def test_a_name_never_falls_on_final_turns_that_hide_a_stranger(corpus, builtin, one_cluster):
    engine = Diarizer(builtin)
    past = [corpus.voice(BOB, 0, 14), corpus.voice(STRANGER, 0, 9)]
    events = engine.push(np.concatenate(past)) + engine.finish()
    events += engine.apply(
        SetPeople(
            People(
                {"bob": [enrol(corpus.voice(BOB, 0, 27), builtin).voiceprint]}, builtin.naming_model
            )
        )
    )
    events += engine.push(corpus.voice(BOB, 14, 10)) + engine.finish()
    assert [named_between(events, *span) for span in [(14, 23), (23, 33)]] == [set(), {"bob"}]
