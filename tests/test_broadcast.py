"""What the engine makes of songs, beds, repeats and returning voices."""

import numpy as np
import pytest
from processes import view_of
from programme import content_between, diarized, speaker_of, talk_between
from recordings import RATE, read, resampled, save

from streamdiar.engine import Diarizer, EngineSettings
from streamdiar.events import Repeat, TurnEvent
from streamdiar.speakers.evidence import SECONDS

PRESENTER, GUEST, CALLER = "libri-1993", "libri-7367", "libri-2078"
SONG, BED = "songs/ultrastar-jonathan-coulton-code-monkey", "music/librosa-kevin-macleod-vibe-ace"


def test_a_song_is_music_and_founds_no_speaker(models, corpus):
    events = diarized([corpus.sound(SONG, 20, 40)], models)
    assert content_between(events, 0, 40)["music"] > 38
    assert not view_of(events).turns()


def test_each_background_gets_its_class(builtin, corpus):
    speech = [corpus.voice(PRESENTER, start, 10) for start in (0, 10, 20)]
    parts = {
        "speech": speech[0],
        "speech_music": speech[1] + corpus.sound(BED, 5, 10) / 4,
        "music": corpus.sound(BED, 15, 10),
        "speech_noise": speech[2] + corpus.sound("noise/blanket-boat", 0, 10) / 2,
        "other": np.zeros(10 * RATE),
    }
    events = diarized(list(parts.values()), builtin)
    for index, kind in enumerate(parts):
        assert content_between(events, 10 * index, 10 * index + 10)[kind] > 8


def test_a_presenter_stays_one_speaker_over_a_bed_and_after_an_hour_away(models, corpus):
    engine = Diarizer(models)
    bedded = corpus.voice(PRESENTER, 15, 10) + corpus.sound(BED, 5, 10) / 5
    events = engine.push(
        np.concatenate([corpus.voice(PRESENTER, 0, 15), corpus.voice(GUEST, 0, 10), bedded])
    )
    events += engine.skip(3600 * RATE, "lost")
    events += engine.push(
        np.concatenate([corpus.voice(CALLER, 0, 10), corpus.voice(PRESENTER, 25, 10)])
    )
    events += engine.finish()
    first, guest, over_bed, caller, back = (
        speaker_of(events, t, t + 10) for t in (0, 15, 25, 3635, 3645)
    )
    assert first == over_bed == back
    assert len({first, guest, caller}) == 3


def test_most_voices_sampled_at_8_khz_are_told_apart(models, corpus, tmp_path):
    others = (f"libri-{number}" for number in (332, 1988, 2428, 422, 2086, 8629, 1688))
    speakers = (PRESENTER, GUEST, CALLER, *others)
    audio = np.concatenate([corpus.voice(speaker, 0, 10) for speaker in speakers])
    events = diarized([read(save(tmp_path / "8.wav", resampled(audio, 8_000), 8_000))], models)
    assert (
        len({talk_between(events, t, t + 10).most_common(1)[0][0] for t in range(0, 100, 10)}) >= 8
    )


def test_a_one_second_remark_founds_no_lasting_speaker(models, corpus):
    parts = [
        corpus.voice(PRESENTER, 0, 10),
        corpus.voice(GUEST, 0.3, 1),
        corpus.voice(PRESENTER, 10, 10),
    ]
    assert len(talk_between(diarized(parts, models), 0, 21)) == 1


def test_a_one_second_remark_after_a_long_silence_founds_none_either(models, corpus):
    parts = [
        corpus.voice(PRESENTER, 0, 10),
        np.zeros(100 * RATE),
        corpus.voice(GUEST, 0.3, 1.2),
        np.zeros(RATE),
    ]
    assert len(talk_between(diarized(parts, models), 0, 113)) == 1


def test_a_last_remark_founds_no_speaker_though_the_stream_goes_on_in_silence(models, corpus):
    parts = [corpus.voice(PRESENTER, 0, 20), np.zeros(RATE), corpus.voice(GUEST, 0.3, 1.5)]
    events = diarized([*parts, np.zeros(120 * RATE)], models)
    assert len(talk_between(events, 0, 23)) == 1


def talked_over(corpus, guest_seconds):
    """A guest begins at 5 s, before the presenter ends at 11."""
    guest = np.pad(corpus.voice(GUEST, 0, guest_seconds), (5 * RATE, (15 - guest_seconds) * RATE))
    return np.pad(corpus.voice(PRESENTER, 0, 11), (0, 9 * RATE)) + guest


def test_someone_who_begins_by_talking_over_another_has_their_id_at_once(models, corpus):
    events = diarized([talked_over(corpus, 15)], models)
    view = view_of(event for event in events if event.at <= 9)
    view.now = 9
    assert len({turn.speaker for turn in view.turns()}) == 2
    assert {turn.speaker for turn in view.turns()} == set(talk_between(events, 0, 20))


def test_someone_who_only_talks_over_another_founds_no_lasting_speaker(models, corpus):
    events = diarized([talked_over(corpus, 2), np.zeros(100 * RATE)], models)
    assert len({event.speaker for event in events if isinstance(event, TurnEvent)}) > 1
    assert len(talk_between(events, 0, 20)) == 1


def test_two_voices_at_once_give_overlapping_turns(neural, corpus):
    host, guest = corpus.voice(PRESENTER, 0, 11), corpus.voice(GUEST, 0, 11)
    events = diarized([np.pad(host, (0, 8 * RATE)) + np.pad(guest, (8 * RATE, 0))], neural)
    both = talk_between(events, 8, 11)
    assert both[speaker_of(events, 0, 8)] > 2 and both[speaker_of(events, 11, 19)] > 2


def test_a_repeat_is_talk_time_of_the_same_speaker_but_not_new_evidence(models, corpus):
    quote = corpus.voice(GUEST, 0, 10)
    links = [corpus.voice(PRESENTER, start, 8) for start in (0, 8, 16)]
    engine = Diarizer(models)
    events = (
        engine.push(np.concatenate([part for link in links for part in (quote, link)]))
        + engine.finish()
    )
    airings = {event.id: event for event in events if isinstance(event, Repeat)}.values()
    assert sorted(airing.start for airing in airings) == pytest.approx([0, 18, 36], abs=0.3)
    assert len({airing.clip for airing in airings}) == 1
    (speaker,) = {speaker_of(events, start, start + 10) for start in (0, 18, 36)}
    roster = engine._state.turns.clusterer.roster
    assert 8 < roster.total[roster.ids.index(int(speaker.rpartition("-s")[2])), SECONDS] < 12


@pytest.mark.parametrize("seconds", [3, 10])
def test_speech_over_a_song_that_aired_before_is_still_a_turn(models, corpus, seconds):
    song, link = corpus.sound(SONG, 20, 30), corpus.voice(GUEST, 0, 8)
    voiced_over = song.copy()
    span = slice(12 * RATE, (12 + seconds) * RATE)
    voiced_over[span] = song[span] / 3 + corpus.voice(PRESENTER, 0, seconds)
    events = diarized([song, link, song, corpus.voice(GUEST, 8, 8), voiced_over], models)
    assert any(isinstance(event, Repeat) and event.start > 75 for event in events)
    assert speaker_of(events, 88.3, 88 + seconds) != speaker_of(events, 30, 38)
    assert content_between(events, 88, 88 + seconds)["speech_music"] > 0.6 * seconds


def test_the_vote_keeps_a_word_over_a_known_jingle_and_a_new_bed_under_a_known_quote(
    builtin, corpus
):
    jingle, quote = corpus.sound(BED, 5, 8), corpus.voice(GUEST, 0, 10)
    links = [corpus.voice(PRESENTER, start, 6) for start in range(0, 30, 6)]
    voiced_over = jingle.copy()
    voiced_over[: 2 * RATE] = jingle[: 2 * RATE] / 3 + corpus.voice(CALLER, 0, 2)
    bedded = quote + corpus.sound(BED, 30, 10) / 5
    parts = [
        jingle,
        links[0],
        quote,
        links[1],
        jingle,
        links[2],
        quote,
        links[3],
        voiced_over,
        links[4],
        bedded,
    ]
    events = diarized(parts, builtin)
    assert talk_between(events, 60, 62).total() > 1.5
    assert content_between(events, 74, 84)["speech_music"] > 7


def test_a_clean_repeat_takes_the_class_of_its_earlier_airings(builtin, corpus, monkeypatch):
    quote, engine, network = corpus.voice(GUEST, 0, 10), Diarizer(builtin), builtin.builtin.content
    links = [corpus.voice(PRESENTER, start, 6) for start in (0, 6, 12)]
    events = engine.push(np.concatenate([quote, links[0], quote, links[1]]))
    # From here on, the network mishears clean speech as speech over noise.
    monkeypatch.setattr(
        builtin.builtin, "content", lambda *given: network(*given)[..., [2, 1, 0, 3, 4, 5, 6]]
    )
    events += engine.push(np.concatenate([quote, links[2]])) + engine.finish()
    assert content_between(events, 32, 42)["speech"] > 9
    assert content_between(events, 42, 48)["speech_noise"] > 5


def test_the_neural_networks_rest_in_music_and_in_a_clean_repeat(neural, corpus, monkeypatch):
    calls = []
    for name in ("segment", "voiceprint"):
        network = getattr(neural.neural, name)
        monkeypatch.setattr(
            neural.neural, name, lambda x, run=network: calls.append(engine.now) or run(x)
        )
    quote, engine = corpus.voice(GUEST, 0, 25), Diarizer(neural)
    engine.push(np.concatenate([quote, corpus.sound(BED, 5, 20), quote]))
    assert [time for time in calls if time < 25]
    assert not [time for time in calls if 29 < time < 45 or time > 51]


def test_memory_for_speakers_is_bounded(builtin, corpus):
    engine = Diarizer(builtin, EngineSettings(max_speakers=2))
    events = []
    for speaker in (PRESENTER, GUEST, CALLER, "libri-332", "libri-1988"):
        events += engine.push(corpus.voice(speaker, 0, 10)) + engine.skip(300 * RATE, "lost")
    assert len({turn.speaker for turn in view_of(events + engine.finish()).turns()}) == 5
    assert len(engine._state.turns.clusterer.roster.ids) == 2
