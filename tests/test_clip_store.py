"""`streamdiar clips`, and what it keeps in the state folder."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
from airtime import Listener, in_turn, silence, tune
from desk import Desk
from recordings import resampled, save

from streamdiar.acoustics.repeats import make_clip
from streamdiar.acoustics.repeats.fingerprint import FINGERPRINT_VERSION
from streamdiar.store.clip_list import FILE_NAME, list_clips
from streamdiar.store.clips import add_clip, load_clips
from streamdiar.store.database import StoreError
from streamdiar.store.pcm import to_pcm

ADVERT = tune(6, 1)
CLIP = make_clip("k", "advert", ADVERT)


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state #1?"


@pytest.fixture
def clips(state):
    return lambda *words: Desk(state)("clips", *words)


def contents(folder):
    files = (path for path in folder.iterdir() if path.name != "lock")
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


def sql(state, statement):
    with closing(sqlite3.connect(state / FILE_NAME, isolation_level=None)) as database:
        return database.execute(statement).fetchall()


def test_a_clip_from_a_stereo_mp3_is_listed_found_on_air_and_removed(clips, state, tmp_path):
    key = "[b]Café'); DROP TABLE clips;--"
    stereo = np.stack([resampled(ADVERT, 44_100)] * 2)
    file = save(tmp_path / "a.mp3", stereo, 44_100, "libmp3lame")
    assert clips("add", key, file, "--kind", "jingle").stdout == f"added {key}\n"
    assert json.loads(clips("list", "--json").stdout) == {
        "key": key,
        "kind": "jingle",
        "seconds": pytest.approx(6, abs=0.1),
    }
    assert clips("list").stdout.splitlines()[1] == f"00:06.0  jingle  {key}"
    listener = Listener()
    listener.finder.add_clip(*load_clips(state))
    assert [a.clip for a in listener.hear(in_turn(tune(2, 3), ADVERT)[0]).finish()] == [key]

    removal = clips("remove", "unknown", key)
    assert (removal.exit_code, removal.stdout) == (1, f"removed {key}\n")
    assert "unknown: no such clip" in removal.stderr
    assert load_clips(state) == sql(state, "SELECT * FROM audio") == []


def test_bad_files_are_refused_with_the_reason_and_the_others_are_added(clips, state, tmp_path):
    folder = tmp_path / "adverts"
    (folder / "more").mkdir(parents=True)
    save(folder / "good.wav", ADVERT)
    save(folder / "more" / "good.wav", tune(4, 2))
    save(folder / "more" / "zed.wav", tune(4, 3))
    save(folder / "brief.wav", tune(1, 4))
    save(folder / "mute.wav", silence(5))
    (folder / "broken.mp3").write_text("not audio")
    (folder / ".DS_Store").write_text("not audio")
    result = clips("import", folder)
    assert (result.exit_code, result.stdout) == (1, "added good\nadded zed\n")
    reasons = ["brief.wav: too short", "broken.mp3: ", "good.wav: has the same", "mute.wav: silent"]
    lines = result.stderr.splitlines()
    assert all(reason in line for reason, line in zip(reasons, lines, strict=True))

    before = contents(state)
    assert clips("import", folder).stdout == "unchanged good\nunchanged zed\n"
    assert contents(state) == before


def test_a_key_keeps_its_audio_and_kind_unless_told_otherwise(clips, state, tmp_path):
    one, other = save(tmp_path / "1.wav", ADVERT), save(tmp_path / "2.wav", tune(4, 2))
    clips("add", "k", one, "--kind", "song")
    refused = clips("add", "k", other)
    assert (refused.exit_code, "--replace" in refused.stderr) == (1, True)
    assert load_clips(state)[0].seconds == 6
    assert clips("add", "k", other, "--replace").stdout == "updated k\n"
    assert [(clip.kind, clip.seconds) for clip in load_clips(state)] == [("song", 4)]


@pytest.mark.parametrize("key", ["", " ", "a\x1b[2J", "k" * 201])
def test_a_bad_key_is_refused_and_nothing_is_stored(clips, state, tmp_path, key):
    result = clips("add", key, save(tmp_path / "1.wav", ADVERT))
    assert (result.exit_code, "bad key" in result.stderr, list_clips(state)) == (1, True, [])


def test_the_folder_is_private_and_reading_writes_nothing(state):
    assert (load_clips(state), state.exists()) == ([], False)
    add_clip(state, CLIP, to_pcm(ADVERT))
    assert [path.stat().st_mode & 0o077 for path in (state, *state.iterdir())] == [0, 0]
    before = contents(state), state.stat().st_mtime_ns
    assert len(load_clips(state)) == 1
    assert (contents(state), state.stat().st_mtime_ns) == before


def test_clips_are_read_after_a_writer_died_and_still_nothing_is_written(state):
    add_clip(state, CLIP, to_pcm(ADVERT))
    dying = (
        "import os, sqlite3, sys; d = sqlite3.connect(sys.argv[1]);"
        "d.execute('PRAGMA cache_size = 1'); d.execute('DELETE FROM clips');"
        "d.execute('UPDATE audio SET pcm = zeroblob(2000000)'); os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", dying, state / FILE_NAME], check=True)
    before = contents(state)
    assert len(before) == 2
    assert [clip.key for clip in load_clips(state)] == ["k"]
    assert contents(state) == before


def test_the_words_change_only_with_the_fingerprint_version():
    released = {1: [0x30C0C1CC, 0x7F1B0E0B, 0x80F00BB3, 0x7F203325, 0xA73F39AC]}
    words = CLIP.words[20:180:32]
    assert np.bitwise_count(words ^ np.uint32(released[FINGERPRINT_VERSION])).sum() <= 2


def test_an_older_fingerprint_is_made_again_from_the_audio(state):
    add_clip(state, CLIP, to_pcm(ADVERT))
    [current] = load_clips(state)
    add_clip(state, make_clip("heard, with no audio", "song", ADVERT), None)
    sql(state, "UPDATE clips SET fingerprint_version = 0, words = x''")
    [again] = load_clips(state)
    assert np.bitwise_count((again.words ^ current.words) & current.strong).sum() == 0


def test_a_newer_damaged_or_misnamed_store_is_explained_and_left_alone(clips, state, tmp_path):
    file = save(tmp_path / "1.wav", ADVERT)
    clips("add", "k", file)
    sql(state, "PRAGMA user_version = 99")
    assert "newer streamdiar" in clips("list").stderr
    (state / FILE_NAME).write_text("something else entirely " * 20)
    before = contents(state)
    assert "restore it from a backup" in clips("add", "k", file).stderr
    assert contents(state) == before
    with pytest.raises(StoreError, match="is not a folder"):
        load_clips(file)
