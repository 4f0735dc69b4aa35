import os
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from recordings import RATE, delay, read, ruin, save, warble, without_length

from streamdiar.capture import Lost, SourceError, SourceSpec, open_source
from streamdiar.capture.convert import Converter, pcm_frame

CLEAN = warble(8)


def assert_same_sound(samples, *, within_seconds=0.001):
    late, likeness = delay(samples, CLEAN, 6)
    assert abs(late) <= within_seconds
    assert likeness > 0.9


@pytest.mark.parametrize(
    ("name", "rate", "codec"),
    [
        ("a.wav", 8_000, "pcm_u8"),
        ("a.wav", 8_000, "pcm_mulaw"),
        ("a.wav", 22_050, "pcm_s16le"),
        ("a.wav", 96_000, "pcm_s24le"),
        ("a.wav", 48_000, "pcm_f32le"),
        ("a.wav", 44_100, "pcm_f64le"),
        ("a.flac", 44_100, "flac"),
        ("a.mp3", 44_100, "libmp3lame"),
        ("a.m4a", 48_000, "aac"),
        ("a.opus", 48_000, "libopus"),
        ("a.webm", 48_000, "libopus"),
        ("Émission du 12:30 [100%d].wav", 16_000, "pcm_s16le"),
    ],
)
def test_every_format_gives_the_same_sound_at_the_same_time(tmp_path, name, rate, codec):
    samples = read(save(tmp_path / name, warble(8, rate), rate, codec))
    assert_same_sound(samples)
    assert len(samples) == pytest.approx(len(CLEAN), abs=0.03 * RATE)
    assert samples.std() == pytest.approx(CLEAN.std(), rel=0.1)


def test_a_relative_name_with_a_colon_is_not_an_address(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "news:12.wav", CLEAN)
    assert_same_sound(read("news:12.wav"))


@pytest.mark.parametrize(
    ("name", "codec", "picture"),
    [("a.mp3", "libmp3lame", "cover"), ("a.mp4", "aac", "video"), ("a.ts", "mp2", "video")],
)
def test_pictures_are_passed_over(tmp_path, name, codec, picture):
    path = save(tmp_path / name, CLEAN, codec=codec, picture=picture)
    assert_same_sound(read(path), within_seconds=0.04)  # MPEG-TS keeps the encoder's delay


def test_a_file_starts_at_zero_whatever_its_timestamps(tmp_path):
    path = save(tmp_path / "a.ts", CLEAN, codec="mp2", first_sample=3600 * RATE)
    assert_same_sound(read(path), within_seconds=0.04)


@pytest.mark.parametrize("filler", [b"\x00", b"\xff"])
def test_a_wav_with_no_length_is_read_to_its_end(tmp_path, filler):
    whole = read(save(tmp_path / "a.wav", CLEAN))
    assert np.array_equal(read(without_length(tmp_path / "a.wav", filler)), whole)


def test_tags_that_are_not_utf8_are_ignored(tmp_path):
    path = save(tmp_path / "a.wav", CLEAN)
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"\xe9t\xe9 ", 1))
    assert_same_sound(read(path))


@pytest.mark.parametrize(
    "gains",
    [
        (1, 1),
        (1, 0),
        (0, 1),
        (1, -1),
        (0, 0, 1, 0, 0, 0),
        (0.5, -0.5, 1, 0, 0.2, 0.2),
        (0, 0, 0, 0, 0, 0, 0, 1),
    ],
)
def test_any_spread_over_channels_gives_the_mono_signal_back(tmp_path, gains):
    path = save(tmp_path / "a.wav", np.outer(gains, CLEAN), codec="pcm_f32le")
    np.testing.assert_allclose(read(path), CLEAN, atol=1e-5)


def test_an_offset_does_not_hide_that_channels_are_out_of_phase(tmp_path):
    assert_same_sound(read(save(tmp_path / "a.wav", np.outer((1, -1), CLEAN) + 0.3)))


def test_the_mix_follows_a_polarity_that_changes(tmp_path):
    right = np.where(np.arange(len(CLEAN)) < 3 * RATE, CLEAN, -CLEAN)
    assert_same_sound(read(save(tmp_path / "a.wav", [CLEAN, right])))


def test_a_quiet_voice_on_its_own_channel_stays_in_the_mix(tmp_path):
    other = 0.2 * np.random.default_rng(0).standard_normal(len(CLEAN))
    mixed = read(save(tmp_path / "a.wav", [other, 0.3 * CLEAN], codec="pcm_f32le"))
    gains = np.linalg.lstsq(np.stack([other, 0.3 * CLEAN], axis=1), mixed)[0]
    assert gains[1] == pytest.approx(gains[0], rel=0.05)


def test_one_channel_can_be_chosen(tmp_path):
    path = str(save(tmp_path / "a.wav", [CLEAN[::-1], CLEAN]))
    assert_same_sound(np.concatenate(list(open_source(SourceSpec(path, channel=2)).blocks())))
    with pytest.raises(SourceError, match="no channel 3; choose one from 1 to 2"):
        list(open_source(SourceSpec(path, channel=3)).blocks())


def test_nan_samples_do_not_poison_the_mix(tmp_path):
    channels = np.outer((1, -1), CLEAN)
    channels[0, 100:200], channels[1, 300] = np.nan, np.inf
    samples = read(save(tmp_path / "a.wav", channels, codec="pcm_f32le"))
    assert np.isfinite(samples).all()
    assert_same_sound(samples)


STEREO = np.stack([warble(1, 44_100), -warble(1, 44_100)[::-1]], axis=1).astype(np.float32)


def converted(pieces):
    converter = Converter(SourceSpec("test"))
    blocks = [block for piece in pieces for block in converter.convert(pcm_frame(piece, 44_100))]
    return np.concatenate([*blocks, *converter.flush()])


@given(st.sets(st.integers(1, len(STEREO) - 1), max_size=12))
def test_the_samples_do_not_depend_on_how_frames_are_cut(cuts):
    assert np.array_equal(converted(np.split(STEREO, sorted(cuts))), converted([STEREO]))


@given(st.integers(1, 4))
def test_later_audio_has_no_part_in_a_step(steps):
    cut = converted([STEREO[: steps * 8_820 + 100]])  # 2 ms more, for the resampler's filter
    assert np.array_equal(cut[: steps * 3_200], converted([STEREO])[: steps * 3_200])


@pytest.mark.parametrize("filler", [None, b"\x00"])
@pytest.mark.parametrize(
    ("name", "codec", "within_seconds"),
    [
        ("a.mp3", "libmp3lame", 0.001),
        ("a.aac", "aac", 0.05),
        ("a.m4a", "aac", 0.016),
        ("a.opus", "libopus", 0.016),
        ("a.flac", "flac", 0.016),
        ("a.ts", "aac", 0.016),
        ("a.mkv", "libopus", 0.016),
    ],
)
def test_damage_does_not_shift_what_follows(tmp_path, name, codec, within_seconds, filler):
    path = save(tmp_path / name, warble(8, 48_000), 48_000, codec, bit_rate=64_000)
    whole = read(path)
    damaged = read(ruin(path, 0.3, 2_500, filler))
    assert not np.array_equal(damaged, whole)
    late, likeness = delay(damaged, whole, 6.5)
    assert abs(late) <= within_seconds
    assert likeness > 0.9


def test_long_damage_is_reported_as_lost(tmp_path):
    path = save(tmp_path / "a.mp3", warble(8, 48_000), 48_000, "libmp3lame", bit_rate=64_000)
    blocks = list(open_source(SourceSpec(str(ruin(path, 0.3, 16_000)))).blocks())
    (lost,) = [block for block in blocks if isinstance(block, Lost)]
    assert (lost.samples / RATE, lost.reason) == (pytest.approx(2, abs=0.1), "damaged")


@pytest.mark.parametrize(("suffix", "codec"), [("mp3", "libmp3lame"), ("ts", "aac")])
def test_joined_files_may_change_rate_and_layout(tmp_path, suffix, codec):
    cover = "cover" if suffix == "mp3" else None
    first = save(tmp_path / f"1.{suffix}", warble(3, 44_100)[::-1], 44_100, codec)
    second = save(tmp_path / f"2.{suffix}", [warble(8, 32_000)] * 2, 32_000, codec, picture=cover)
    joined = tmp_path / f"joined.{suffix}"
    joined.write_bytes(first.read_bytes() + second.read_bytes())
    late, likeness = delay(read(joined), CLEAN, 6)
    assert late == pytest.approx(3, abs=0.2)
    assert likeness > 0.9


def test_a_chained_ogg_is_read_past_its_first_title(tmp_path):
    parts = [save(tmp_path / f"{n}.opus", warble(3, 48_000), 48_000, "libopus") for n in (1, 2)]
    (tmp_path / "chain.opus").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert len(read(tmp_path / "chain.opus")) / RATE == pytest.approx(6, abs=0.05)


@pytest.mark.parametrize(("name", "codec"), [("a.wav", "pcm_s24le"), ("a.flac", "flac")])
def test_a_truncated_file_gives_what_it_has(tmp_path, name, codec):
    path = save(tmp_path / name, CLEAN, codec=codec)
    os.truncate(path, path.stat().st_size // 2 + 1)
    assert len(read(path)) / RATE == pytest.approx(4, abs=0.5)


def test_a_file_that_has_lost_all_its_audio_does_not_pass_for_an_empty_one(tmp_path):
    path = save(tmp_path / "a.m4a", CLEAN, codec="aac", options={"movflags": "faststart"})
    os.truncate(path, path.read_bytes().index(b"mdat") + 4)
    with pytest.raises(SourceError, match="none of its audio"):
        read(path)


@pytest.mark.parametrize(("rate", "channels"), [(1, 1), (2**31 - 1, 1), (RATE, 100)])
def test_an_impossible_header_is_refused(tmp_path, rate, channels):
    data = save(tmp_path / "a.wav", CLEAN[:100]).read_bytes()
    (tmp_path / "a.wav").write_bytes(data[:22] + struct.pack("<HI", channels, rate) + data[28:])
    with pytest.raises(SourceError, match=f"claims {rate} Hz, channels {channels};"):
        read(tmp_path / "a.wav")


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.wav", "pcm_s16le"),
        ("a.flac", "flac"),
        ("a.mp3", "libmp3lame"),
        ("a.m4a", "aac"),
        ("a.opus", "libopus"),
        ("a.webm", "libopus"),
    ],
)
def test_a_recording_with_no_samples_is_valid(tmp_path, name, codec):
    assert len(read(save(tmp_path / name, np.zeros(0), codec=codec))) == 0


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("missing.wav", None, "No such file"),
        ("empty.wav", b"", "is empty"),
        ("notes.wav", b"not a recording\n" * 100, "not audio"),
        ("notes.mp3", b"not a recording\n" * 100, "audio"),
        ("notes.flac", b"not a recording\n" * 100, "audio"),
        ("notes.txt", b"not a recording\n" * 100, "audio"),
        ("ruined.opus", b"OggS" + bytes(5_000), "not audio"),
        (".", None, "is a folder"),
    ],
)
def test_what_is_not_a_recording_gets_one_line(tmp_path, name, content, cause):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(SourceError, match=cause) as caught:
        read(tmp_path / name)
    assert str(caught.value).startswith(f"{tmp_path / name}: ")
    assert "\n" not in str(caught.value)


def test_a_bang_from_a_decoder_is_silenced_and_loud_pcm_is_not(tmp_path):
    banged = CLEAN.copy()
    banged[RATE : RATE + 500] *= 1_000
    samples = read(save(tmp_path / "a.mp3", banged, codec="libmp3lame", bit_rate=128_000))
    assert np.abs(samples).max() < 10
    assert_same_sound(samples)
    assert_same_sound(read(save(tmp_path / "a.wav", CLEAN * 32_768, codec="pcm_f32le")))


def test_a_chained_ogg_that_changes_its_channels_says_so(tmp_path):
    sound = warble(2, 48_000)
    parts = [save(tmp_path / f"{n}.opus", [sound] * n, 48_000, "libopus") for n in (1, 2)]
    (tmp_path / "chain.opus").write_bytes(b"".join(part.read_bytes() for part in parts))
    with pytest.raises(SourceError, match="changes format midway"):
        read(tmp_path / "chain.opus")
