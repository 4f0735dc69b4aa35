"""An engine that goes on from saves which are older than what subscribers were told."""

from functools import cache
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from programme import speaker_of
from recordings import RATE
from test_engine import AUDIO, assert_consistent

from streamdiar.acoustics.repeats import make_clip
from streamdiar.acoustics.repeats.index import WordIndex
from streamdiar.engine import (
    Diarizer,
    EngineSettings,
    LimitHistory,
    SavedHistory,
    SavedSpeakers,
    SetClips,
    SnapshotError,
)
from streamdiar.events import Repeat, SpeakerMerged, TimedEvent, TurnEvent

SETTINGS = EngineSettings(repeat_horizon_hours=0.5)
PRESENTER, GUESTS = "libri-7367", ["libri-1993", "libri-2078", "libri-1988"]
TURN = 8  # seconds
PAUSE = 20


def advert(corpus):
    return corpus.voice("libri-422", 0, TURN)


@cache
def first_run(corpus, models):
    """The events, and the saves at each second with the number of events before them."""
    parts = []
    for n, guest in enumerate(GUESTS):
        parts += [corpus.voice(PRESENTER, n * TURN, TURN), advert(corpus)]
        parts.append(corpus.voice(guest, 0, TURN))
    engine, events, saves = Diarizer(models, SETTINGS), [], []
    for second in np.concatenate(parts).reshape(-1, RATE):
        saves.append((len(events), engine.save_speakers(), engine.save_history()))
        events += engine.push(second)
    return events, saves


def closed(events, now):
    """As the journal is after a crash."""
    last = {event.id: event for event in events if hasattr(event, "id")}.values()
    still_open = [each for each in last if isinstance(each, TimedEvent) and each.end is None]
    merges = [each for each in events if isinstance(each, SpeakerMerged)]
    for event in still_open:
        fields = {**vars(event), "at": now, "end": now}
        for merge in merges:
            if fields.get("speaker") == merge.speaker:
                fields["speaker"] = merge.into
        events = [*events, type(event)(**fields)]
    return events


def resumed(corpus, models, speakers_at, history_at, crash, settings=SETTINGS):
    events, saves = first_run(corpus, models)
    journal = closed(events[: saves[crash][0]], crash)
    engine = Diarizer.resume(
        models,
        settings,
        (crash + PAUSE) * RATE,
        SavedSpeakers.load(saves[speakers_at][1]),
        SavedHistory.load(saves[history_at][2]),
        journal[saves[min(speakers_at, history_at)][0] :],
    )
    return journal, engine


def carry_on(engine, corpus):
    parts = [corpus.voice(PRESENTER, 60, TURN), advert(corpus), corpus.voice(GUESTS[0], 30, 4)]
    return engine.push(np.concatenate(parts)) + engine.finish()


def airings(events):
    last = {event.id: event for event in events if isinstance(event, Repeat)}
    return sorted(last.values(), key=lambda airing: airing.start)


@settings(max_examples=20)
@given(
    times=st.lists(st.integers(4, 71), min_size=3, max_size=3),
    hours=st.sampled_from([0.05, 0.5, 2.0]),
    swapped=st.booleans(),
)
def test_nothing_contradicts_the_journal(corpus, builtin, times, hours, swapped):
    history_at, speakers_at, crash = sorted(times)
    if swapped:
        history_at, speakers_at = speakers_at, history_at
    changed = EngineSettings(repeat_horizon_hours=hours)
    journal, engine = resumed(corpus, builtin, speakers_at, history_at, crash, changed)
    news, start = carry_on(engine, corpus), crash + PAUSE
    assert_consistent(journal + news)

    used = {event.id: event for event in journal if hasattr(event, "id")}
    for event in news:
        if isinstance(event, Repeat) and event.id in used:
            before = used[event.id]
            assert event.clip == before.clip
            assert event.start <= before.start + 0.5 and event.end >= before.end - 0.5
        else:
            assert getattr(event, "id", None) not in used
            assert isinstance(event, Repeat) or getattr(event, "start", start) >= start
    found = airings(journal + news)
    assert all(a.end < b.start + 1 for a, b in pairwise(found))
    # A crash in the airing that first shows a sound to be a repeat leaves only part of it known.
    if history_at > 2 * TURN and not 4 * TURN < crash < 5 * TURN + 3:
        assert len({airing.clip for airing in found}) == 1 and found[-1].start > start
    if speakers_at > TURN + 2:
        assert speaker_of(journal + news, start, start + TURN) == speaker_of(journal + news, 0, 7)


def test_the_presenter_and_the_advert_keep_their_ids_through_several_restarts(corpus, models):
    events, engine = resumed(corpus, models, 60, 20, 70)
    for n in range(2):
        start, count = engine.now, len(events)
        parts = [corpus.voice(PRESENTER, 40 + 10 * n, TURN), advert(corpus)]
        events += engine.push(np.concatenate(parts)) + engine.finish()
        assert speaker_of(events, start, start + TURN) == speaker_of(events, 0, TURN)
        assert speaker_of(events, start + 11, start + 16) == speaker_of(events, TURN, 2 * TURN)
        assert any(isinstance(event, Repeat) for event in events[count:])
        saved = SavedSpeakers.load(engine.save_speakers()), SavedHistory.load(engine.save_history())
        engine = Diarizer.resume(models, SETTINGS, int(engine.now + PAUSE) * RATE, *saved)
    assert len(airings(events)) == 5 and len({each.clip for each in airings(events)}) == 1


def test_a_merge_into_a_speaker_from_after_the_save_is_followed(corpus, builtin):
    events, saves = first_run(corpus, builtin)
    presenter, quoted = speaker_of(events, 0, TURN), speaker_of(events, TURN, 2 * TURN)
    since = [
        SpeakerMerged(at=70, speaker=presenter, into="later-s1"),
        SpeakerMerged(at=71, speaker="later-s1", into="later-s2"),
        SpeakerMerged(at=72, speaker=quoted, into="later-s3"),
    ]
    saved = SavedSpeakers.load(saves[60][1]), SavedHistory.load(saves[60][2])
    news = carry_on(Diarizer.resume(builtin, SETTINGS, 100 * RATE, *saved, since), corpus)
    assert speaker_of(news, 100, 108) == "later-s2" and speaker_of(news, 108, 116) == "later-s3"
    assert not {presenter, quoted} & {e.speaker for e in news if isinstance(e, TurnEvent)}


def test_a_clip_registered_after_a_restart_renames_the_airings_from_before_it(corpus, builtin):
    journal, engine = resumed(corpus, builtin, 70, 70, 70)
    clips = SetClips([make_clip("soap", "advert", advert(corpus))])
    found = airings(journal + engine.apply(clips))
    assert [(each.id, each.clip) for each in found] == [(a.id, "soap") for a in airings(journal)]
    assert len(found) == 3 and not engine.apply(clips)
    engine.apply(SetClips([]))
    assert "soap" not in [each.clip for each in airings(carry_on(engine, corpus))]


@pytest.mark.parametrize("again", ["soap", "renamed"])
def test_a_clip_that_is_replaced_or_removed_and_added_has_each_airing_once(corpus, builtin, again):
    journal, engine = resumed(corpus, builtin, 70, 70, 70)
    journal += engine.apply(SetClips([make_clip("soap", "advert", advert(corpus))]))
    ids = [each.id for each in airings(journal)]
    journal += engine.apply(SetClips([make_clip("soap", "advert", advert(corpus)[RATE // 2 :])]))
    journal += engine.apply(SetClips([]))
    history = SavedHistory.load(engine.save_history())
    engine = Diarizer.resume(builtin, SETTINGS, history.position, None, history)
    journal += engine.apply(SetClips([make_clip(again, "advert", advert(corpus))]))
    assert [(each.id, each.clip) for each in airings(journal)] == [(id, again) for id in ids]


def test_sound_that_was_heard_twice_can_be_registered_without_its_audio(corpus, builtin):
    events, saves = first_run(corpus, builtin)
    history = SavedHistory.load(saves[-1][2])
    assert history.heard_clip("soap", "advert", "unknown-k1") is None
    engine = Diarizer(builtin)
    engine.apply(SetClips([history.heard_clip("soap", "advert", airings(events)[0].clip)]))
    (airing,) = airings(carry_on(engine, corpus))
    assert (airing.clip, airing.start) == ("soap", pytest.approx(TURN, abs=0.4))
    assert airing.matched > 0.95


def test_another_profile_keeps_the_history_and_none_of_the_voices(corpus, builtin, neural):
    events, saves = first_run(corpus, builtin)
    speakers, history = SavedSpeakers.load(saves[-1][1]), SavedHistory.load(saves[-1][2])
    assert speakers.fits(builtin) and not speakers.fits(neural)
    news = carry_on(Diarizer.resume(neural, SETTINGS, 100 * RATE, speakers, history), corpus)
    assert airings(news)[-1].clip == airings(events)[0].clip
    assert not set(speakers.ids) & {e.speaker for e in news if isinstance(e, TurnEvent)}


def test_a_history_from_later_than_the_start_is_left_out(corpus, builtin):
    _, saves = first_run(corpus, builtin)
    engine = Diarizer.resume(builtin, SETTINGS, 0, None, SavedHistory.load(saves[-1][2]))
    news = carry_on(engine, corpus)
    assert_consistent(news)
    assert not airings(news)


@given(share=st.floats(0, 1, exclude_max=True), bit=st.integers(0, 7))
def test_one_wrong_bit_in_a_save_is_noticed(corpus, builtin, share, bit):
    _, *parts = first_run(corpus, builtin)[1][-1]
    for kind, data in zip((SavedSpeakers, SavedHistory), map(bytearray, parts), strict=True):
        data[int(share * len(data))] ^= 1 << bit
        with pytest.raises(SnapshotError):
            kind.load(bytes(data))


def test_a_running_engine_forgets_what_no_longer_fits_its_memory(builtin):
    quiet, found = np.zeros(100 * RATE, np.float32), []
    for commands in ([], [LimitHistory(1.04)]):  # one minute
        engine = Diarizer(builtin)
        engine.push(AUDIO[: 20 * RATE]), engine.push(quiet)
        events = engine.push(AUDIO[: 10 * RATE])
        assert not [event for command in commands for event in engine.apply(command)]
        events += engine.push(AUDIO[10 * RATE : 20 * RATE]) + engine.finish()
        assert_consistent(events)
        found.append(airings(events)[-1].end)
    assert found == [pytest.approx(140, abs=1), pytest.approx(130, abs=1)]


def test_saving_changes_no_event(builtin):
    saving, plain = (Diarizer(builtin, id_prefix="x") for _ in range(2))
    for chunk in np.array_split(AUDIO, 9):
        assert saving.push(chunk) == plain.push(chunk)
        saving.save_speakers(), saving.save_history()


@given(count=st.integers(0, 1500), before=st.integers(1, 700), after=st.integers(1, 700))
def test_a_resized_index_holds_the_newest_words(count, before, after):
    words, index = np.arange(1, count + 1, dtype=np.uint32), WordIndex(before)
    for first in range(0, count, 100):
        index.append(words[first : first + 100])
    resized = index.resized(after)
    resized.append(np.array([7], np.uint32))
    first = max(index.oldest, resized.oldest)
    assert resized.read(first, count + 1).tolist() == [*words[first:].tolist(), 7]
