"""The engine's promises about time and state, in both profiles."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from processes import DEMO, view_of
from programme import decoded, diarized, talk_between
from recordings import RATE

from streamdiar.acoustics.repeats import make_clip
from streamdiar.engine import AddClip, Diarizer, EngineSettings, SnapshotError
from streamdiar.engine.stages import interleave
from streamdiar.events import (
    AlarmCleared,
    AlarmRaised,
    Gap,
    SpeakerMerged,
    TimedEvent,
    TurnEvent,
    TurnStarted,
)

AUDIO = decoded(DEMO)
positions = st.integers(0, len(AUDIO))


@cache
def whole(models):
    return diarized([AUDIO], models, id_prefix="x")


def assert_consistent(events):
    """Time runs forwards, nothing describes the future, and a merged id never returns."""
    merged, now = set(), 0
    for event in events:
        assert event.at >= now
        now = event.at
        if isinstance(event, TimedEvent):
            assert 0 <= event.start <= (now if event.end is None else event.end) <= now
        assert not merged & {getattr(event, "speaker", None), getattr(event, "into", None)}
        if isinstance(event, SpeakerMerged):
            merged.add(event.speaker)
    last = {event.id: event for event in events if hasattr(event, "id")}
    assert all(event.end is not None for event in last.values() if isinstance(event, TimedEvent))


def test_the_demo_has_three_speakers_who_each_keep_one_id(models):
    turns = view_of(whole(models)).turns()
    at = [next(t.speaker for t in turns if t.start <= time < t.end) for time in (8, 15, 21, 27, 33)]
    assert at[0] == at[2] == at[4] and len({turn.speaker for turn in turns}) == len(set(at)) == 3
    assert_consistent(whole(models))


def test_each_turn_has_a_label_within_two_seconds(models):
    for start in (5.0, 11.6, 19.7, 23.7, 31.6):
        view = view_of(event for event in whole(models) if event.at <= start + 2)
        view.now = start + 2
        assert any(turn.start < start + 0.5 and turn.end > start + 1 for turn in view.turns())
    assert all(
        0 <= event.confidence <= 1 for event in whole(models) if isinstance(event, TurnEvent)
    )


@pytest.mark.parametrize("seed", range(3))
def test_chunking_and_restoring_change_no_event(models, seed):
    cuts = np.sort(np.random.default_rng(seed).integers(len(AUDIO), size=12))
    engine, events = Diarizer(models, id_prefix="x"), []
    for chunk in np.split(AUDIO, cuts):
        events += engine.push(chunk)
        engine = Diarizer.restore(engine.save(), models)
    assert events + engine.finish() == whole(models)


def test_engines_that_take_turns_give_the_events_that_each_would_alone(models):
    engines, events = [Diarizer(models, id_prefix="x") for _ in range(3)], [[], [], []]
    cuts = np.sort(np.random.default_rng(0).integers(len(AUDIO), size=(3, 20)))
    for chunks in zip(*(np.split(AUDIO, each) for each in cuts), strict=True):
        news = interleave([*map(Diarizer.push_in_stages, engines, chunks)])
        events = [*map(list.__add__, events, news)]
    for engine, so_far in zip(engines, events, strict=True):
        assert so_far + engine.finish() == whole(models)


@settings(max_examples=8)
@given(end=positions)
def test_audio_cut_short_gives_the_same_events_before_the_cut(builtin, end):
    events = diarized([AUDIO[:end]], builtin, id_prefix="x")
    assert_consistent(events)
    assert [e for e in events if e.at < end / RATE] == [
        e for e in whole(builtin) if e.at < end / RATE
    ]


@pytest.mark.parametrize("seed", range(6))
def test_nothing_is_open_across_a_gap_or_inside_it(models, seed):
    random = np.random.default_rng(seed)
    engine, events, expected, now = Diarizer(models), [], [], 0
    for chunk in np.split(AUDIO, np.cumsum(random.choice([1, 900, 3200, 20_000, 90_001], 10))):
        lost = int(random.choice([1, 5_000, 70 * RATE]))
        events += engine.push(chunk) + engine.skip(lost, "overflow")
        assert_consistent(events)
        expected.append(((now + len(chunk)) / RATE, (now := now + len(chunk) + lost) / RATE))
    events += engine.finish()
    assert [(event.start, event.end) for event in events if isinstance(event, Gap)] == expected
    turns = view_of(events).turns()
    assert turns
    assert not any(
        turn.start < end and turn.end > start for turn in turns for start, end in expected
    )


def test_labels_before_final_before_change_only_by_merges(models, corpus):
    speakers = ["libri-1993", "libri-7367", "libri-2078"]
    audio = np.concatenate(
        [corpus.voice(speakers[n % 3], n, 3) for n in range(0, 8)] * 2 + [AUDIO] * 3
    )
    engine, events, promises = Diarizer(models), [], []
    for second in np.array_split(audio, len(audio) // (4 * RATE)):
        events += engine.push(second)
        promises.append((len(events), engine.final_before))
    assert engine.now - 150 < engine.final_before > 0
    events += engine.finish()

    def labels(events, before):
        turns = view_of(events).turns()
        return {
            (t.speaker, n)
            for t in turns
            for n in range(round(t.start * 10), round(min(t.end, before) * 10))
        }

    for count, final_before in promises:
        merges = [event for event in events[count:] if isinstance(event, SpeakerMerged)]
        assert labels(
            events[:count] + merges + [Gap(at=1e3, start=0, end=0, reason="")], final_before
        ) == labels(events, final_before)


@pytest.mark.parametrize(
    "samples", [[], [0.0] * 50_000, [0.5, -0.5] * 4_000, [np.nan, np.inf, 1e30] * 9_000]
)
def test_sound_with_no_speech_gives_no_turn(models, samples):
    events = diarized([np.array(samples)], models)
    assert_consistent(events)
    assert not [event for event in events if isinstance(event, TurnEvent)]
    assert all(event.kind in ("other", "music") for event in events)


def test_nan_samples_do_not_reach_the_speakers(models):
    holed = AUDIO.copy()
    holed[::5_000] = np.nan
    assert len({turn.speaker for turn in view_of(diarized([holed], models)).turns()}) == 3


@pytest.mark.parametrize(
    ("gain", "click", "samples"), [(1, 9e4, 1), (0.01, 1, 800), (0.003, 1, 8_000)]
)
def test_a_loud_moment_does_not_deafen_the_engine(builtin, gain, click, samples):
    audio = AUDIO * gain
    audio[4 * RATE : 4 * RATE + samples] = click * np.random.default_rng(0).choice([-1, 1], samples)
    heard, clean = (
        talk_between(each, 10, 40).total() for each in (diarized([audio], builtin), whole(builtin))
    )
    assert heard > 0.95 * clean


def test_spaced_microphones_do_not_make_voices_alike(builtin):
    for delay in (8, 20, 40):
        turns = view_of(diarized([AUDIO + np.roll(AUDIO, delay)], builtin)).turns()
        assert len({turn.speaker for turn in turns}) == 3


def test_state_with_any_clip_key_is_restored(builtin):
    engine = Diarizer(builtin)
    engine.apply(AddClip(make_clip("@", "advert", AUDIO[5 * RATE : 11 * RATE])))
    assert "@" in [getattr(event, "clip", None) for event in engine.push(AUDIO[: 13 * RATE])]
    assert Diarizer.restore(engine.save(), builtin).finish() == engine.finish()


def test_state_is_refused_by_another_voiceprint_model(builtin, monkeypatch):
    saved = Diarizer(builtin).save()
    monkeypatch.setattr(builtin.builtin, "voiceprint_digest", "0" * 64)
    with pytest.raises(SnapshotError, match="another model"):
        Diarizer.restore(saved, builtin)


def test_ids_differ_between_engines(builtin):
    first, second = (diarized([AUDIO[: 8 * RATE]], builtin) for _ in range(2))
    assert any(isinstance(event, TurnStarted) for event in first)
    assert not {event.id for event in first} & {event.id for event in second}


@pytest.mark.parametrize("samples", [np.zeros((2, 10)), np.zeros(10, np.int16)])
def test_samples_of_the_wrong_kind_are_refused(builtin, samples):
    with pytest.raises(ValueError, match="one channel of floats"):
        Diarizer(builtin).push(samples)


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-9], lambda data: b"\2" + data[1:], lambda _: b""]
)
def test_damaged_or_newer_state_is_refused(builtin, damage):
    with pytest.raises(SnapshotError):
        Diarizer.restore(damage(Diarizer(builtin).save()), builtin)


def test_state_is_refused_by_the_other_profile(builtin, neural):
    with pytest.raises(SnapshotError, match="builtin profile"):
        Diarizer.restore(Diarizer(builtin).save(), neural)


def alarms(parts, models, **settings):
    events = diarized(parts, models, settings=EngineSettings(**settings))
    return [event for event in events if isinstance(event, AlarmRaised | AlarmCleared)]


TIME = np.arange(14 * RATE) / RATE
HISS = np.random.default_rng(0).normal(0, 0.003, len(TIME))
CLICKS = np.where(np.arange(len(TIME)) % (3 * RATE) == 45_000, 0.9, 0)


@pytest.mark.parametrize(
    "dead", [0 * TIME, HISS, 0.005 * np.sin(2 * np.pi * 50 * TIME), CLICKS + 0.2]
)
def test_silence_hiss_and_hum_raise_an_alarm_until_sound_returns(builtin, dead):
    raised, cleared = alarms([AUDIO[: 10 * RATE], dead, AUDIO[12 * RATE : 15 * RATE]], builtin)
    assert (raised.kind, raised.start, raised.at) == (
        "dead_air",
        pytest.approx(10, abs=0.31),
        pytest.approx(20, abs=0.5),
    )
    assert (cleared.start, cleared.end) == (raised.start, pytest.approx(24, abs=0.3))


def test_the_time_and_level_of_dead_air_are_settings(builtin):
    assert not alarms([HISS], builtin, dead_air_seconds=15)
    assert not alarms([HISS], builtin, dead_air_level_db=-55)


def test_a_slow_drum_is_not_dead_air(builtin):
    assert not alarms([np.where(TIME % 1 < 0.05, HISS * 50, 0)], builtin)


def test_a_quiet_feed_with_speech_is_not_dead_air(builtin):
    assert not alarms([AUDIO / 100], builtin)
