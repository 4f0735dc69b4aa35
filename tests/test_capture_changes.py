"""Streams that cannot seek: joined late, untagged, or changing on the way."""

import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from recordings import RATE, delay, save, warble, without_length
from servers import sender

from streamdiar.capture import Lost, SourceError, SourceSpec, open_source
from streamdiar.capture.wire import Wire

CLEAN = warble(8)
BARE = {"write_xing": "0", "id3v2_version": "0"}
FORMS = {
    "mp3": ("mp3", "libmp3lame", 44_100, 2, BARE),
    "small mp3": ("mp3", "libmp3lame", 22_050, 1, BARE),
    "aac": ("aac", "aac", 48_000, 2, {}),
    "ts": ("ts", "aac", 48_000, 2, {}),
    "surround ts": ("ts", "aac", 44_100, 8, {}),
    "mp2 ts": ("ts", "mp2", 32_000, 1, {}),
    "ac3 ts": ("ts", "ac3", 48_000, 2, {"mpegts_start_pid": "400"}),
    "m2ts": ("m2ts", "ac3", 48_000, 2, {}),
    "latm": ("latm", "aac", 48_000, 8, {}),
    "spdif": ("spdif", "ac3", 48_000, 2, {}),
    "wavpack": ("wv", "wavpack", 16_000, 1, {}),
    "ac3": ("ac3", "ac3", 48_000, 2, {}),
    "au": ("au", "pcm_s16be", 8_000, 1, {}),
    "flv": ("flv", "aac", 44_100, 1, {}),
    "m4a": ("m4a", "aac", 44_100, 2, {}),
    "opus": ("opus", "libopus", 48_000, 1, {}),
    "stereo opus": ("opus", "libopus", 48_000, 2, {}),
    "wav": ("wav", "pcm_s16le", 16_000, 1, {}),
    "big wav": ("wav", "pcm_s24le", 48_000, 2, {}),
}


def encoded(folder, form, seconds=8, backwards=False, **track):
    suffix, codec, rate, channels, options = FORMS[form]
    sound = [warble(seconds, rate)[:: -1 if backwards else 1]] * channels
    bit_rate = 32_000 * max(2, channels)
    path = save(
        folder / f"a.{suffix}", sound, rate, codec, options=options, bit_rate=bit_rate, **track
    )
    return (without_length(path, b"\xff") if suffix == "wav" else path).read_bytes()


def heard_live(data):
    with (
        sender(lambda send, _: send(data)) as address,
        closing(open_source(SourceSpec(address))) as source,
    ):
        blocks = list(source.blocks())
    assert [block for block in blocks if isinstance(block, Lost)] == []
    return np.concatenate(blocks)


def heard_on_stdin(data):
    script = (
        "import sys; from streamdiar.capture import read_recording as read\n"
        "sys.stdout.buffer.writelines(block.tobytes() for block in read('-'))"
    )
    return np.frombuffer(subprocess.check_output([sys.executable, "-c", script], input=data), "f4")


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("mp3", "small mp3"),
        ("mp3", "aac"),
        ("aac", "mp3"),
        ("ts", "surround ts"),
        ("ts", "mp2 ts"),
        ("mp2 ts", "ts"),
        ("ts", "ac3 ts"),
        ("opus", "stereo opus"),
        ("wav", "big wav"),
    ],
)
def test_a_live_stream_may_change_its_rate_layout_and_codec(tmp_path, first, second):
    samples = heard_live(encoded(tmp_path, first, 3, backwards=True) + encoded(tmp_path, second))
    late, likeness = delay(samples, CLEAN, 1)
    assert late == pytest.approx(3, abs=0.3)
    assert likeness > 0.9
    assert len(samples) / RATE == pytest.approx(11, abs=0.3)


@pytest.mark.parametrize("wraps", [1, 2])
def test_timestamps_that_wrap_add_and_lose_no_time(tmp_path, wraps):
    first_sample = round((2**33 / 90_000 - 4) * 48_000)
    samples = heard_live(encoded(tmp_path, "ts", first_sample=first_sample) * wraps)
    assert len(samples) / RATE == pytest.approx(8 * wraps, abs=0.1)


@pytest.mark.parametrize(
    ("form", "skipped"),
    [(form, 0) for form in ("mp3", "au", "flv", "m2ts", "latm", "wavpack", "spdif")]
    + [(form, 99) for form in ("mp3", "aac", "ts", "ac3", "m2ts", "latm")],
)
def test_encoded_audio_on_standard_input_is_not_taken_for_raw_samples(tmp_path, form, skipped):
    late, likeness = delay(heard_on_stdin(encoded(tmp_path, form)[skipped:]), CLEAN, 4)
    assert abs(late) < 0.5
    assert likeness > 0.9


def test_m2ts_is_known_by_its_packets_long_before_its_first_table(tmp_path):
    random = np.random.default_rng(0)
    video = (b"time\x47\x10\x11" + bytes([16 + n % 16]) + random.bytes(184) for n in range(500))
    data = b"".join(video)[99:] + encoded(tmp_path, "m2ts")
    assert delay(heard_on_stdin(data), CLEAN, 4)[1] > 0.9


@given(st.sampled_from([94, 96]), st.integers(0, 2**32))
def test_a_noisy_tone_whose_samples_look_like_sync_bytes_is_not_mpeg_ts(period, seed):
    random = np.random.default_rng(seed)
    tone = 0x4780 * np.cos(np.arange(RATE) * 2 * np.pi / period)
    pcm = (tone + random.normal(0, random.uniform(0.5, 20), RATE)).astype("<i2")
    assert Wire(iter([pcm.tobytes()])).sniff() is None


def test_an_mp4_that_needs_seeking_does_not_pass_for_silence(tmp_path):
    with pytest.raises(SourceError, match="save it as a file first"):
        heard_live(encoded(tmp_path, "m4a", 20))


@pytest.mark.parametrize(
    "pcm",
    [
        np.full(RATE, 0x4747),
        np.tile(12_000 * np.sin(np.arange(96) * np.pi / 48), 500),
        np.random.default_rng(0).integers(-30, 30, RATE),
        CLEAN * 9_000,
    ],
    ids=["sync bytes", "a tone as long as a packet", "near silence", "sound"],
)
def test_raw_samples_are_not_taken_for_anything_else(pcm):
    pcm = pcm.astype("<i2")
    assert np.array_equal(heard_on_stdin(pcm.tobytes()) * 32_768, pcm)
