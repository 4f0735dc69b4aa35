import socket
import struct
from contextlib import closing
from itertools import count

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from processes import free_port
from recordings import RATE, add_audio, delay, read, save, warble
from servers import make_certificate, trickle, web_server

from streamdiar.capture import SourceError, SourceSpec, open_source, probe

CLEAN = warble(8)


def first_seconds(source, seconds):
    samples = np.zeros(0)
    for block in source.blocks():
        if len(samples := np.concatenate([samples, block])) >= seconds * RATE:
            break
    return samples


def save_playlist(folder, **options):
    options |= {"hls_time": "3", "hls_list_size": "0"}
    with av.open(str(folder / "a.m3u8"), "w", container_options=options) as playlist:
        add_audio(playlist, CLEAN, RATE, "aac")


def test_an_address_of_known_length_is_a_file_and_any_other_is_live(tmp_path):
    path = save(tmp_path / "a.mp3", CLEAN, codec="libmp3lame")
    with web_server(tmp_path) as server:
        assert np.array_equal(read(f"{server}/a.mp3")[: len(CLEAN)], read(path))
        with pytest.raises(SourceError, match="is live, not a recording"):
            read(f"{server}/live/a.mp3")


@pytest.mark.parametrize("finished", [True, False])
def test_hls_is_live_until_its_playlist_ends(tmp_path, finished):
    save_playlist(tmp_path, **{} if finished else {"hls_flags": "omit_endlist"})
    with (
        web_server(tmp_path) as server,
        closing(open_source(SourceSpec(f"{server}/a.m3u8"))) as hls,
    ):
        assert hls.live != finished
        late, likeness = delay(first_seconds(hls, 7), CLEAN, 5)
    assert late == pytest.approx(1024 / RATE, abs=0.001)  # the encoder's own delay
    assert likeness > 0.9


@pytest.mark.parametrize("described", [False, True])
def test_rtp_keeps_its_timeline_through_lost_packets(tmp_path, described):
    port = free_port(socket.SOCK_DGRAM)
    location, payload_type, rate = f"rtp://127.0.0.1:{port}?localaddr=127.0.0.1", 11, 44_100
    if described:
        location, payload_type, rate = str(tmp_path / "a.sdp"), 96, 48_000
        (tmp_path / "a.sdp").write_text(
            f"v=0\nc=IN IP4 127.0.0.1\nm=audio {port} RTP/AVP 96\na=rtpmap:96 L16/48000/1\n"
        )
    pcm, size = (warble(30, rate) * 32_767).astype(">i2"), rate // 100
    packets = (
        struct.pack("!BBHII", 0x80, payload_type, n, n * size, 1)
        + pcm[n % 3_000 * size :][:size].tobytes()
        for n in count()
        if n % 50 != 49
    )
    with (
        socket.socket(type=socket.SOCK_DGRAM) as sender,
        trickle(lambda packet: sender.sendto(packet, ("127.0.0.1", port)), packets, 0.005),
        closing(open_source(SourceSpec(location))) as source,
    ):
        assert source.live
        samples = first_seconds(source, 4)
    (early, _), (late, likeness) = delay(warble(30), samples, 0.5), delay(warble(30), samples, 3)
    assert late == pytest.approx(early, abs=0.016)
    assert likeness > 0.4


def test_a_refusal_is_explained_without_the_password(tmp_path):
    with web_server(tmp_path) as server, pytest.raises(SourceError, match="404") as caught:
        read(server.replace("//", "//user:secret@") + "/none.mp3?token=secret")
    assert "secret" not in str(caught.value)
    with pytest.raises(SourceError, match="Connection refused"):
        read(f"http://127.0.0.1:{free_port()}/a.mp3")


def test_a_server_that_says_nothing_times_out(monkeypatch):
    monkeypatch.setattr("streamdiar.capture.inputs.STALL_SECONDS", 0.3)
    with (
        socket.create_server(("127.0.0.1", 0)) as mute,
        pytest.raises(SourceError, match="in time"),
    ):
        read(f"http://127.0.0.1:{mute.getsockname()[1]}/a.mp3")


def test_a_quiet_udp_port_times_out(monkeypatch):
    monkeypatch.setattr("streamdiar.capture.inputs.STALL_SECONDS", 0.3)
    with pytest.raises(SourceError, match="in time"):
        read(f"udp://127.0.0.1:{free_port(socket.SOCK_DGRAM)}?localaddr=127.0.0.1")


@pytest.fixture
def certificate(tmp_path, require):
    return make_certificate(tmp_path, require)


def test_https_needs_a_trusted_certificate(tmp_path, monkeypatch, certificate):
    save(tmp_path / "a.wav", CLEAN)
    with web_server(tmp_path, certificate) as server:
        with pytest.raises(SourceError, match="certificate"):
            read(f"{server}/a.wav")
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert len(read(f"{server}/a.wav")) == len(CLEAN)


def test_so_do_the_segments_of_a_playlist(tmp_path, monkeypatch, certificate):
    with web_server(tmp_path) as plain, web_server(tmp_path, certificate) as secure:
        save_playlist(tmp_path, hls_base_url=f"{secure}/")
        with pytest.raises(SourceError, match="certificate"):
            read(f"{plain}/a.m3u8")
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert delay(read(f"{plain}/a.m3u8"), CLEAN, 5)[1] > 0.9


@pytest.mark.parametrize(
    "kind", ["moved", "private", "encrypted", "fmp4", "master", "holed", "oddly named", "ranged"]
)
def test_playlists_of_every_kind_keep_their_time(tmp_path, kind):
    (folder := tmp_path / "in").mkdir()
    (folder / "key").write_bytes(bytes(range(16)))
    (folder / "key.info").write_text(f"key\n{folder}/key\n")
    options = {
        "encrypted": {"hls_key_info_file": str(folder / "key.info")},
        "fmp4": {"hls_segment_type": "fmp4"},
        "oddly named": {"hls_segment_filename": str(folder / "émission %d")},
        "ranged": {"hls_flags": "single_file"},
    }
    save_playlist(folder, **options.get(kind, {}))
    (tmp_path / "all").write_text("#EXTM3U\r\n#EXT-X-STREAM-INF:BANDWIDTH=1\r\nin/a.m3u8\r\n")
    if kind == "holed":
        (folder / "a1.ts").unlink()
    path = {"moved": "moved/in+a.m3u8", "private": "private/in/a.m3u8", "master": "all"}
    path["ranged"] = "ranged/in/a.m3u8"
    with web_server(tmp_path) as server:
        samples = read(f"{server.replace('//', '//me:s/c@ret@')}/{path.get(kind, 'in/a.m3u8')}")
    late, likeness = delay(samples, CLEAN, 6.5)
    assert abs(late) < 0.07
    assert likeness > 0.9


def test_a_playlist_cannot_name_a_local_file(tmp_path):
    save_playlist(tmp_path, hls_base_url=f"file://{tmp_path}/")
    with web_server(tmp_path) as server, pytest.raises(SourceError):
        read(f"{server}/a.m3u8")


def test_segments_that_cannot_be_had_whole_are_refused(tmp_path, monkeypatch):
    save_playlist(tmp_path, hls_flags="single_file")
    with web_server(tmp_path) as server:
        with pytest.raises(SourceError, match="does not send the byte ranges"):
            read(f"{server}/a.m3u8")
        monkeypatch.setattr("streamdiar.capture.hls._MOST_BYTES", 1_000)
        with pytest.raises(SourceError, match="a segment is over"):
            read(f"{server}/ranged/a.m3u8")


@pytest.mark.parametrize("folder", ["", "live/"])
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("ffconcat version 1.0\nfile a.mp3\n", "not audio"),
        ("#EXTM3U\n#EXTINF:-1,Radio\na.mp3\n", "is a list of streams"),
    ],
)
def test_no_other_kind_of_list_is_followed(tmp_path, monkeypatch, folder, text, cause):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "a.mp3", CLEAN, codec="libmp3lame")
    (tmp_path / "list").write_text(text)
    with web_server(tmp_path) as server, pytest.raises(SourceError, match=cause):
        probe(SourceSpec(f"{server}/{folder}list"))


@pytest.mark.parametrize("login", ["me:s/c@ret", "me:s%2Fc%40ret"])
def test_a_password_works_escaped_or_not(tmp_path, login):
    save(tmp_path / "a.wav", CLEAN)
    with web_server(tmp_path) as server:
        spec = SourceSpec(f"{server.replace('//', f'//{login}@')}/private/a.wav")
        assert probe(spec) == "a recording, pcm_s16le, 16000 Hz, channels 1"


@given(st.text("sS:@/#%& \\", min_size=1), st.sampled_from(["", "?token=s", "?a=s@s"]))
def test_no_part_of_a_login_or_a_query_is_shown(password, query):
    spec = SourceSpec(f"http://me:{password}@host:80/a/b.mp3{query}")
    assert (spec.label, spec.stem) == ("http://host:80/a/b.mp3", "b")


@given(st.lists(st.sampled_from([*":/@?#[]% .\n\0é", "a", "80"]), max_size=12).map("".join))
def test_any_address_can_be_named_and_split(rest):
    spec = SourceSpec(f"http://{rest}")
    assert spec.stem
    assert spec.label.startswith("http://")
    assert "?" not in spec.label
    assert spec.split_login()[0].startswith("http://")


@pytest.mark.parametrize(
    ("address", "login"),
    [
        ("http://{}host/i/live@123/a.m3u8", None),
        ("http://{}host:80/i/live@123/a.m3u8?to=a@b", "me:secret"),
        ("http://{}[::1]:80/a@b", None),
        ("http://{}host/a.mp3", "me:se?cr/et"),
        ("udp://{}239.0.0.1:1234?localaddr=127.0.0.1", ""),
    ],
)
def test_an_at_sign_in_a_path_does_not_change_the_host(address, login):
    spec = SourceSpec(address.format("" if login is None else f"{login}@"))
    assert spec.split_login() == (address.format(""), login)
    assert "me:" not in spec.label
