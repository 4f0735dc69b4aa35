"""`streamdiar people` on a state folder that no daemon holds."""

import re
import resource
import shutil
import sqlite3
import tracemalloc
from contextlib import closing

import numpy as np
import pytest
from desk import CALLER, GUEST, PRESENTER, Desk
from histories import entry, named, turn, write
from processes import DEMO
from programme import speaker_of
from recordings import RATE, read, save

from streamdiar.engine import Diarizer, SetPeople, enrol
from streamdiar.events import SpeakerIdentified
from streamdiar.service.commands import execute
from streamdiar.service.commands.people import enrol_again
from streamdiar.service.station import StoppedStation
from streamdiar.store.database import writing
from streamdiar.store.enrolment import load_people
from streamdiar.store.journal import read_journal
from streamdiar.store.pcm import BYTES_PER_SECOND, to_pcm
from streamdiar.store.people import FILE_NAME, SCHEMA, Person, changing_people, list_people
from streamdiar.store.recordings import Recorder, RecordingSettings

AWKWARD = "=1+1 \"Bob\" O'Neil'); DROP TABLE people;-- [bold]<b>x</b>\x1b[2J\nsecond line"


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path / "state")


@pytest.fixture
def voice(corpus, tmp_path):
    def make(*parts, name=None):
        file = tmp_path / (name or f"{'-'.join(map(str, parts[0]))}-{len(parts)}.wav")
        file.parent.mkdir(exist_ok=True)
        return save(file, np.concatenate([corpus.voice(*part) for part in parts]))

    return make


def test_adding_again_changes_only_what_is_new(desk, voice):
    first, second = voice((PRESENTER, 0, 18)), voice((PRESENTER, 18, 8))
    added = desk.do("people", "add", "p", first, "--name", "Anchor", "--tag", "b", "--tag", "a")
    assert (added.stdout, added.stderr) == ("added p\n", "")
    before = desk.files()
    assert (
        desk.do("people", "add", "p", first, "--tag", "a", "--tag", "b").stdout == "unchanged p\n"
    )
    assert desk.files() == before
    assert desk.do("people", "add", "p", first, second).stdout == "updated p\n"
    [row] = desk.rows("people", "list")
    seconds = pytest.approx(26, abs=3)
    assert row == {
        "key": "p",
        "name": "Anchor",
        "tags": ["a", "b"],
        "samples": 2,
        "without_audio": 0,
        "seconds": seconds,
    }
    desk.do("people", "add", "p", second, "--replace", "--tag", "")
    [row] = desk.rows("people", "list")
    assert (row["tags"], row["samples"], row["seconds"]) == ([], 1, pytest.approx(8, abs=1.5))
    assert len(list(desk.state.rglob("*.pcm"))) == 1
    assert not any(path.stat().st_mode & 0o077 for path in (desk.state, *desk.state.rglob("*")))


def test_doubtful_samples_are_pointed_out(desk, voice):
    def warnings(key, *files):
        return desk.do("people", "add", key, *files).stderr

    assert "too little speech" in warnings("guest", voice((GUEST, 0, 8)))
    interview = voice((PRESENTER, 0, 18), (CALLER, 0, 8))
    assert f"{interview}: has several voices" in warnings("host", interview)
    assert "twin and host sound alike" in warnings("twin", voice((PRESENTER, 18, 17)))
    assert "do not sound like one voice" in warnings("guest", voice((CALLER, 8, 10)))


def test_nobody_is_named_from_a_sample_with_no_main_voice(desk, voice, builtin):
    interview = voice((PRESENTER, 0, 12), (CALLER, 0, 10))
    assert "no main one" in desk.do("people", "add", "caller", interview).stderr
    assert load_people(desk.state, builtin).keys == []
    assert [(row["samples"], row["seconds"]) for row in desk.rows("people", "list")] == [(1, 0)]


def test_a_speaker_who_is_two_voices_is_named_but_not_enrolled(desk, corpus, builtin):
    write(desk.state, entry(turn("t1", "s1", 0, 12), turn("t2", "s1", 12, 22)))
    recorder = Recorder(desk.state, RecordingSettings())
    air = np.concatenate([corpus.voice(PRESENTER, 0, 12), corpus.voice(CALLER, 0, 10)])
    recorder.tap("news", lambda seconds: None)(0, air)
    recorder.close()
    named_as = desk.do("people", "name", "s1", "p")
    assert named_as.stdout == "named s1 as p\n" and "several voices" in named_as.stderr
    assert load_people(desk.state, builtin).keys == []


def test_naming_again_keeps_the_audio_after_the_recording_has_expired(desk, corpus, builtin):
    write(desk.state, entry(turn("t1", "s1", 0, 12)))
    air = corpus.voice(PRESENTER, 0, 12)
    with closing(Recorder(desk.state, RecordingSettings())) as recorder:
        recorder.tap("news", lambda seconds: None)(0, air)
    desk.do("people", "name", "s1", "p")
    shutil.rmtree(desk.state / "recordings")
    station = StoppedStation(desk.state, "builtin", None)
    station.voiceprint = lambda stream, speaker: enrol(air, builtin).voiceprint
    execute(station, "people.name", {"speaker": "s1", "key": "p", "name": "P", "who": "me"})
    [row] = desk.rows("people", "list")
    assert (row["name"], row["samples"], row["without_audio"]) == ("P", 1, 0)


def test_a_full_disk_leaves_no_stray_audio_and_engines_learn_of_those_who_fitted(desk, corpus):
    told = []
    station = StoppedStation(desk.state, "builtin", None)
    station.tell = lambda stream, command: told.append(command.people.keys)
    people = [
        {"key": key, "audio": [{"label": key, "pcm": to_pcm(corpus.voice(key, 0, seconds))}]}
        for key, seconds in ((GUEST, 8), (CALLER, 12))
    ]
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10 * BYTES_PER_SECOND, limits[1]))
    try:
        fitted, too_large = execute(station, "people.import", {"people": people})["results"]
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert fitted["outcome"] == "added" and "free space" in too_large["fault"]
    assert (told, len(list(desk.state.rglob("*.pcm")))) == ([[GUEST]], 1)


def test_a_refusal_names_the_file_and_stores_nothing(desk, voice, corpus, tmp_path):
    good, brief = voice((GUEST, 0, 8)), voice((GUEST, 0, 3))
    music = save(tmp_path / "m.wav", corpus.sound("music/librosa-kevin-macleod-vibe-ace", 5, 8))
    (broken := tmp_path / "broken.mp3").write_text("not audio")
    assert f"{brief}: too little speech" in desk.refuses("people", "add", "p", brief)
    for file in (music, save(tmp_path / "empty.wav", np.zeros(1)), broken, tmp_path / "absent.wav"):
        assert f"{file}: " in desk.refuses("people", "add", "p", good, file)
    assert "bad key" in desk.refuses("people", "add", "a\nb", good, status=2)
    assert list_people(desk.state) == {}


def test_enrolling_makes_no_copy_of_a_long_sample(builtin):
    def peak(minutes):
        samples = np.zeros(minutes * 60 * RATE, np.float32)
        samples[: 14 * RATE] = read(DEMO)[5 * RATE : 19 * RATE]
        tracemalloc.start()
        assert enrol(samples, builtin).voiceprint.filtered is not None
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(2) - peak(1) < 60 * RATE * 4


def test_a_name_stays_text(desk):
    desk.do("people", "add", "=k", "--name", AWKWARD, "--tag", AWKWARD)
    [row] = desk.rows("people", "list")
    assert (row["name"], row["tags"]) == (AWKWARD, [AWKWARD])
    _, line = desk.do("people", "list").stdout.splitlines()
    assert line.count(AWKWARD.replace("\x1b", r"\x1b").replace("\n", r"\n")) == 2


def test_an_import_says_who_was_left_out_and_again_changes_nothing(desk, voice, tmp_path):
    voice((GUEST, 0, 18), name="good.wav")
    voice((CALLER, 0, 2), name="brief.wav")
    (tmp_path / "broken.wav").write_text("not audio")
    rows = ["Staff;;", "KEY;Name;File", "a;A;brief.wav", ";;", "b;B;good.wav", "c;C;broken.wav"]
    (sheet := tmp_path / "people.csv").write_text("\n".join([*rows, "d;D;gone.wav"]), "utf-8-sig")
    assert re.search(r"row 7: .*gone.wav: no such file", desk.refuses("people", "import", sheet))
    sheet.write_text("\n".join([*rows, f"d;{'D' * 501};"]))
    assert "row 7: name: String should have at most" in desk.refuses("people", "import", sheet)
    assert not desk.state.exists()

    sheet.write_text("\n".join(rows))
    result = desk("people", "import", sheet)
    assert (result.exit_code, result.stdout) == (1, "added b\n")
    assert re.search(r"row 3: .*brief.wav: too little speech", result.stderr)
    assert re.search(r"row 6: .*broken.wav: ", result.stderr)
    assert "2 of 3 were left out" in result.stderr
    before = desk.files()
    assert desk("people", "import", sheet).stdout == "unchanged b\n"
    assert desk.files() == before


def test_another_model_enrols_everyone_again_from_the_audio(
    desk, voice, corpus, neural, models_folder
):
    desk.do("people", "add", "p", voice((PRESENTER, 0, 18)), "--profile", "builtin")
    before = desk.files()
    assert load_people(desk.state, neural, stored_only=True).keys == []
    engine = Diarizer(neural)
    engine.apply(SetPeople(load_people(desk.state, neural)))
    assert desk.files() == before
    events = engine.push(
        np.concatenate([corpus.voice(GUEST, 0, 8), corpus.voice(PRESENTER, 20, 10)])
    )
    events += engine.finish()
    names = {(e.speaker, e.person) for e in events if isinstance(e, SpeakerIdentified)}
    assert names == {(speaker_of(events, 8, 18), "p")}
    enrol_again(StoppedStation(desk.state, "neural", models_folder))
    assert load_people(desk.state, neural, stored_only=True).keys == ["p"]


def test_forgetting_withdraws_the_name_from_every_stream(desk):
    news = entry(
        turn("t1", "s1", 0, 5), turn("t2", "s2", 5, 9), named("s1", "p1"), named("s2", "q")
    )
    talk = entry(turn("t3", "s3", 0, 5), named("s3", "p1"), stream="talk")
    write(desk.state, news, talk, people=[("p1", "Gone"), ("q", "Stays")])
    desk.do("people", "forget", "p1")
    with read_journal(desk.state) as journal:
        assert journal.identities() == {"s2": "q"}
    assert list(list_people(desk.state)) == ["q"]
    assert "p1: no such person" in desk.refuses("people", "forget", "p1")


def test_forgetting_also_removes_what_moved_rows_and_crashes_left(desk):
    rng = np.random.default_rng(0)
    with changing_people(desk.state) as tables:
        for number in rng.integers(0, 300, 1500):
            tables.put_person(Person(f"k{number}", f"<name {number}>" + "x" * rng.integers(200)))
        keys = list(tables.everyone())
    with changing_people(desk.state) as tables:
        for key in rng.permutation(keys[1:]):
            if key.endswith(("1", "2", "3", "4", "5")):
                tables.drop_person(key)
    (desk.state / "samples").mkdir()
    (desk.state / "samples" / "left-by-a-crash.pcm").write_bytes(b"<name 0>")
    execute(StoppedStation(desk.state, "auto", None), "people.forget", {"key": "k0", "who": "me"})
    names = {key: f"<name {key[1:]}>".encode() for key in keys}
    assert set(desk.holding(names)) == set(list_people(desk.state))


def test_a_damaged_or_newer_store_is_explained_and_left_alone(desk):
    desk.do("people", "add", "p", "--name", "P")
    with closing(sqlite3.connect(desk.state / FILE_NAME)) as database:
        database.execute("PRAGMA user_version = 99")
    assert "newer streamdiar" in desk.refuses("people", "list")
    (desk.state / FILE_NAME).write_text("something else entirely " * 20)
    before = desk.files()
    assert "restore it from a backup" in desk.refuses("people", "forget", "p")
    assert desk.files() == before


def test_a_change_survives_a_power_cut_and_sqlite_writes_nothing_elsewhere(tmp_path):
    with writing(tmp_path / FILE_NAME, SCHEMA) as database:
        query = "SELECT * FROM pragma_synchronous, pragma_temp_store"
        assert database.execute(query).fetchone() == (3, 2)  # EXTRA, and MEMORY
