"""People, corrections and clips on a running daemon, whose audio the test hands it bit by bit."""

import json
import subprocess
from contextlib import contextmanager

import numpy as np
import pytest
from desk import CALLER, GUEST, PRESENTER, Desk
from installation import assert_sound, site  # noqa: F401
from processes import view_of, wait_for
from programme import speaker_of, talk_between
from recordings import RATE, save

from streamdiar.client import Refused
from streamdiar.engine import SavedSpeakers
from streamdiar.speakers.evidence import VOICE
from streamdiar.store.clip_list import FILE_NAME, SCHEMA
from streamdiar.store.database import reading
from streamdiar.store.engines import SavedPart
from streamdiar.store.enrolment import load_people
from streamdiar.store.journal import read_journal
from streamdiar.store.pcm import to_pcm
from streamdiar.store.people import reading_people
from streamdiar.store.recordings import RecordingError, read_range

WHY = ("--why", "heard it")
JINGLE = "music/librosa-kevin-macleod-vibe-ace"


class Studio:
    def __init__(self, installation, corpus):
        self.site, self.corpus, self.desk = installation, corpus, Desk(installation.state)
        self.now = 0

    @contextmanager
    def on_air(self, record=False):
        self.site.configure(f"speed = inf\nrecording.enabled = {str(record).lower()}", news="-")
        with self.site.run(stdin=subprocess.PIPE) as self.daemon:
            self.site.hear("heartbeat")
            yield
            self.site.finish(self.daemon)  # which ends its input
            assert self.daemon.returncode == 0
        assert_sound(self.events())

    def play(self, samples, pause=4):
        """Air these and a pause, wait until they are analysed, and return where they lie."""
        span = (self.now, self.now + len(samples) / RATE)
        self.daemon.stdin.buffer.write(to_pcm(np.pad(samples, (0, pause * RATE))))
        self.daemon.stdin.flush()
        self.now = span[1] + pause
        self.site.hear("heartbeat", lambda beat: beat.at > self.now - 1)
        return span

    def speak(self, voice, start, seconds=8):
        return self.play(self.corpus.voice(voice, start, seconds))

    def events(self):
        return self.site.journal()["news"]

    def speaker(self, span):
        return speaker_of(self.events(), *span)

    def person(self, span):
        with read_journal(self.site.state) as journal:
            return journal.identities().get(self.speaker(span))

    def traces(self, key, speaker):
        """Bytes that show that something of this person is on disk."""
        saved = SavedSpeakers.load(SavedPart(self.site.state, "news", "speakers").read())
        with reading_people(self.site.state) as tables:
            person, [source] = tables.person(key), tables.samples(key)
            [made] = [p for p in tables.prints(saved.voiceprint_digests[-1]) if p.person == key]
            audio = tables.audio(key, source)
        return {
            "name": person.name.encode(),
            "tag": person.tags[0].encode(),
            "voiceprint": made.voiceprint[-32:],
            "engine's voiceprint": saved.records[saved.ids.index(speaker), VOICE][:8].tobytes(),
        } | ({"audio": audio[100_000:100_032]} if audio else {})


@pytest.fixture
def studio(site, corpus):  # noqa: F811
    return Studio(site, corpus)


def test_naming_a_voice_that_has_only_talked_over_another_stores_nobody(studio, corpus):
    guest = np.pad(corpus.voice(GUEST, 0, 2), (5 * RATE, 4 * RATE))
    with studio.on_air():
        studio.play(corpus.voice(PRESENTER, 0, 11) + guest)
        _, provisional = studio.desk.rows("people", "unnamed")
        assert "revised away" in studio.desk.refuses("people", "name", provisional["speaker"], "p")
        assert studio.desk.rows("people", "list") == []


def test_people_are_named_at_once_and_forgetting_leaves_no_trace(studio, corpus, builtin, tmp_path):
    desk = studio.desk
    # `builtin` names only a close match, so these samples hold some of the speech that airs.
    sample = save(tmp_path / "sample.wav", corpus.voice(PRESENTER, 12, 18))
    with studio.on_air():
        host, guest = studio.speak(PRESENTER, 18, 12), studio.speak(GUEST, 0, 12)
        desk.do("people", "add", "p1", sample, "--name", "Anchor Person", "--tag", "first tag")
        assert studio.site.hear("speaker.identified", person="p1").speaker == studio.speaker(host)
        [unnamed] = desk.rows("people", "unnamed")
        details = ("--name", "Guest Person", "--tag", "second tag")
        caveat = desk.do("people", "name", unnamed["speaker"], "p2", *details).stderr
        assert "for this model only" in caveat
        assert [each["without_audio"] for each in desk.rows("people", "list")] == [0, 1]
        assert studio.site.hear("speaker.identified", person="p2").speaker == studio.speaker(guest)
        with pytest.raises(Refused, match="pcm"):
            studio.site.ask("people.add", key="p3", audio=[{"label": "a", "pcm": str(sample)}])
    assert load_people(desk.state, builtin).keys == ["p1", "p2"]
    first = studio.traces("p1", studio.speaker(host))
    assert set(desk.holding(first)) == set(first)

    with studio.on_air():
        assert studio.person(studio.speak(GUEST, 12)) == "p2"
        desk.do("people", "forget", "p1")
        assert desk.holding(first) == {}
        studio.site.hear("speaker.identified", speaker=studio.speaker(host), person=None)
        again = studio.speak(PRESENTER, 30)
        assert studio.speaker(again) != studio.speaker(host)
        assert studio.person(again) is None
    second = studio.traces("p2", studio.speaker(guest))
    assert (desk.holding(first), set(desk.holding(second))) == ({}, set(second))
    desk.do("people", "forget", "p2")
    assert (desk.holding(second), studio.person(guest)) == ({}, None)


def test_the_clusterer_undoes_no_correction_not_even_after_a_restart(studio):
    desk, speaker = studio.desk, studio.speaker
    with studio.on_air():
        studio.speak(PRESENTER, 0, 12)
        guest, caller = studio.speak(GUEST, 0), studio.speak(CALLER, 0)
        merged = speaker(guest)
        desk.do("correct", "range", "news", 4, 8, *WHY)  # still revisable, and plainly wrong
        desk.do("correct", "merge", merged, speaker((0, 4)), *WHY)
        studio.speak(PRESENTER, 12, 12)
        assert speaker(guest) == speaker((0, 4)) == speaker((8, 12)) != speaker((4, 8))
        desk.do("correct", "unmerge", merged, *WHY)
        assert speaker(studio.speak(GUEST, 8)) == speaker(guest) not in (merged, speaker((0, 4)))
    assert view_of(studio.site.of("news")).turns() == view_of(studio.events()).turns()

    desk.do("correct", "merge", speaker(caller), speaker(guest), *WHY)
    before = talk_between(studio.events(), 0, until := studio.now)
    with studio.on_air():
        assert speaker(studio.speak(PRESENTER, 24, 12)) == speaker((0, 4))
        studio.speak(CALLER, 8)
    assert talk_between(studio.events(), 0, until) == before
    assert len(desk.rows("correct", "list")) == 4


@pytest.mark.parametrize("record", [False, True])
def test_what_was_heard_is_registered_with_its_audio_if_there_is_any(studio, corpus, record):
    desk, jingle = studio.desk, corpus.sound(JINGLE, 5, 8)

    def airings():
        latest = {each.id: each for each in studio.events() if each.type == "repeat"}
        return sorted(latest.values(), key=lambda airing: airing.start)

    def recorded():
        try:
            return len(read_range(desk.state, "news", studio.now - 6, studio.now - 5))
        except RecordingError:
            return False

    with studio.on_air(record):
        studio.play(jingle)
        guest = studio.speak(GUEST, 0, 10)
        studio.play(jingle[: 7 * RATE], pause=0)
        heard = airings()[0].clip
        assert "end is not known yet" in desk.refuses("clips", "add", "sting", "--heard", heard)
        studio.play(jingle[7 * RATE :], pause=8)
        wait_for(lambda: not record or recorded())
        assert desk.do("clips", "add", "sting", "--heard", heard).stdout == "added sting\n"
        assert "no such clip was heard" in desk.refuses("clips", "add", "x", "--heard", "nothing")
        desk.do("people", "name", studio.speaker(guest), "p1")
        start, _ = studio.play(jingle, pause=8)
        assert [(each.clip, each.matched > 0.9) for each in airings()] == [("sting", True)] * 3
        assert airings()[-1].start == pytest.approx(start, abs=0.4)
        with reading(desk.state / FILE_NAME, SCHEMA) as clips, reading_people(desk.state) as people:
            kept = [*clips.execute("SELECT pcm FROM audio").fetchone()]
            kept.append(people.audio("p1", studio.speaker(guest)))
        assert [audio is not None for audio in kept] == [record, record]

        desk.do("people", "name", studio.speaker(guest), "p2", "--no-enrol")
        assert [each["samples"] for each in desk.rows("people", "list")] == [0, 0]
        desk.do("clips", "remove", "sting")
        start, _ = studio.play(jingle)
    assert not [each for each in airings() if each.clip == "sting" and each.start > start - 1]


def test_another_model_keeps_a_person_with_no_audio_and_says_so(site, corpus, models_folder):  # noqa: F811
    desk, show = Desk(site.state), save(site.folder / "a.wav", corpus.voice(GUEST, 0, 12))
    neural = ("--profile", "neural", "--models", models_folder)

    def air(stream, *profile):
        site.configure("speed = inf", **{stream: show})
        with site.run(*profile) as daemon:
            return site.finish(daemon)

    def talk():
        return json.loads(desk.do("report", "--only", "p", "--format", "json").stdout)["rows"][0]

    air("news")
    speaker = desk.rows("people", "unnamed")[0]["speaker"]
    desk.do("people", "name", speaker, "p", "--name", "Guest", "--tag", "minister")
    people, seconds = desk.rows("people", "list"), talk()["seconds"]
    warning = "p: will not be recognised"
    assert warning in desk.do("diarize", show, "--out", site.folder, *neural).stderr
    assert warning in air("news", *neural)
    assert (desk.rows("people", "list"), talk()["seconds"]) == (people, seconds)
    assert warning not in air("sport")
    assert talk()["seconds"] > 1.5 * seconds
