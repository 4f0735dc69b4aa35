"""Opening files, addresses and standard input for FFmpeg."""

import errno
import io
import os
import ssl
import stat
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

import av
from av.container import InputContainer

from streamdiar.acoustics.units import SAMPLE_RATE
from streamdiar.capture import hls
from streamdiar.capture.base import STALL_SECONDS, SourceError, SourceSpec, UnusableSourceError
from streamdiar.capture.wire import Wire

_BYTE_SCHEMES = ("http", "https", "tcp", "udp")
_SCHEMES = (*_BYTE_SCHEMES, "rtp", "rtsp", "rtmp", "rtmps")
_CHUNK_BYTES = 1 << 16
_QUICK_START = {"analyzeduration": "500000"}
# These let a sender name files of ours, or servers whose certificates FFmpeg would not check.
_LISTS = {"concat", "dash", "hls", "imf", "sdp"}
_SELF_CONTAINED = {"format_whitelist": ",".join(av.formats_available - _LISTS)}
# Left to FFmpeg's own probing, which for many other formats would take raw samples too.
_PROBED = {"format_whitelist": "mpegts,loas,wv,tta,amr,spdif"}
_MOST_HEADER_BYTES = 1_024
_HEADERS = (b"OggS", b"ID3", b"\x1aE\xdf\xa3")  # of Ogg, MP3 and Matroska
_FILE_OPTIONS = {
    # Few, large packets, and no search of the samples for a hidden codec, which takes much CPU.
    ".wav": {"max_size": "131072", "max_probe_packets": "1"},
    # The parser would renumber byte positions, and so hide how much damage was skipped.
    ".aac": {"fflags": "+noparse+nofillin"},
}


@dataclass
class Input:
    container: InputContainer
    live: bool = False
    wire: Wire | None = None  # where another container may follow this one
    fetcher: hls.Fetcher | None = None

    def raise_any_error(self) -> None:
        """Raise what FFmpeg was shown as the end of its input."""
        if (transport := self.wire or self.fetcher) and transport.error:
            raise transport.error


def open_input(spec: SourceSpec, cleanup: ExitStack) -> Input:
    """The caller closes the container, and then `cleanup`."""
    if spec.kind == "address":
        return _open_address(spec, cleanup)
    return _open_stdin(spec) if spec.kind == "stdin" else _open_path(spec)


def open_wire(wire: Wire) -> InputContainer:
    name, options = wire.sniff() or (None, {})
    try:
        return _open_sent(wire, name, options | _QUICK_START)
    except av.FFmpegError as error:
        raise wire.error or error from None


def _open(target: Any, **arguments: Any) -> InputContainer:
    # Tags come in every encoding, and none of them is needed.
    container: InputContainer = av.open(target, "r", metadata_errors="ignore", **arguments)
    return container


def _open_sent(target: Wire | str, name: str | None, options: dict[str, str]) -> InputContainer:
    try:
        return _open(target, format=name, container_options=options | _SELF_CONTAINED)
    except av.ArgumentError:  # which is how FFmpeg refuses a format
        raise av.InvalidDataError(errno.EINVAL, "not audio") from None


def _open_path(spec: SourceSpec) -> Input:
    path = Path(spec.location).absolute()  # or FFmpeg takes "12:30.wav" for an address
    status = path.stat()
    if stat.S_ISDIR(status.st_mode):
        raise SourceError(f"{spec.label}: is a folder; name the recordings in it")
    if not stat.S_ISREG(status.st_mode):
        return Input(_open(str(path)))
    if status.st_size == 0:
        raise SourceError(f"{spec.label}: is empty (0 bytes), not a recording; copy it again")
    if spec.is_session:
        options = {"protocol_whitelist": "file,udp,rtp"}
        return Input(_open(str(path), options=options, timeout=STALL_SECONDS), live=True)
    return Input(_open_file(path) or _open(io.BytesIO(), format="s16le"))


def _open_file(path: Path) -> InputContainer | None:
    """None for a compressed recording with no samples, in which FFmpeg finds no track."""
    small = path.stat().st_size <= _MOST_HEADER_BYTES
    try:
        container = _open(str(path), container_options=_FILE_OPTIONS.get(path.suffix.lower()))
    except (av.EOFError, av.InvalidDataError):
        if small and path.read_bytes().startswith(_HEADERS):
            return None
        raise
    if container.streams or not (small and "mp4" in container.format.name):
        return container
    container.close()
    return None


def _open_address(spec: SourceSpec, cleanup: ExitStack) -> Input:
    bare, login = spec.split_login()
    scheme, _, rest = bare.partition("://")
    if scheme not in _SCHEMES:
        raise UnusableSourceError(f"{spec.label}: cannot read {scheme}; use {', '.join(_SCHEMES)}")
    # Escaped, or FFmpeg would take a part of the password for the host, and look it up.
    address = f"{scheme}://{quote(login, safe=':')}@{rest}" if login else bare
    options = {"tls_verify": "1"}
    if authorities := ssl.get_default_verify_paths().cafile:
        options["ca_file"] = authorities
    if scheme not in _BYTE_SCHEMES:
        container = _open(address, container_options=options | _QUICK_START, timeout=STALL_SECONDS)
        return Input(container, live=not (scheme == "rtsp" and container.duration))

    # Not PyAV's timeout, which takes the GIL several times for each read.
    options["rw_timeout"] = str(round(STALL_SECONDS * 1e6))
    raw = {"raw_packet_size": str(_CHUNK_BYTES), "probesize": "32", "overrun_nonfatal": "1"}
    if scheme == "udp":
        raw["timeout"] = options["rw_timeout"]  # which it overwrites, by default with "for ever"
    carrier = cleanup.enter_context(_open(address, format="data", container_options=options | raw))
    wire = Wire(_chunks(carrier))
    if not wire.head(1):
        raise wire.error or TimeoutError
    if hls.is_playlist(wire.head(8)):
        if b"#EXT-X-" not in wire.head(_CHUNK_BYTES):  # we would wait for a station's end
            raise SourceError(f"{spec.label}: is a list of streams; give one of its addresses")
        cleanup.close()
        return _open_playlist(bare, login)
    if not carrier.size:
        return Input(open_wire(wire), live=True, wire=wire)
    cleanup.close()  # a recording may need to seek
    options |= _FILE_OPTIONS.get(Path(spec.label).suffix.lower(), {})
    return Input(_open_sent(address, None, options))


def _chunks(carrier: InputContainer) -> Iterator[bytes]:
    try:
        yield from map(bytes, carrier.demux())
    except av.FFmpegError as error:
        if error.errno != errno.EIO:  # a hang-up where no length was given, or UDP's timeout
            raise


def _open_playlist(address: str, login: str | None) -> Input:
    fetcher = hls.Fetcher(address, login)
    # A segment may have any name, but FFmpeg expects a suffix that it knows.
    options = {"http_persistent": "0", "http_multiple": "0", "extension_picky": "0"}
    try:
        container = _open(
            address,
            format="hls",
            io_open=fetcher,
            container_options=options | _QUICK_START,
            timeout=(2 * STALL_SECONDS, 3 * STALL_SECONDS),  # it is quiet for a whole segment
        )
    except av.FFmpegError as error:
        raise fetcher.error or error from None
    return Input(container, live=not container.duration, fetcher=fetcher)


def _open_stdin(spec: SourceSpec) -> Input:
    if os.isatty(0):
        raise SourceError("standard input: is a terminal; pipe audio into the command")
    # Not sys.stdin, whose lock a waiting thread would hold while the interpreter exits.
    wire = Wire(iter(lambda: os.read(0, _CHUNK_BYTES), b""))
    # A recording that says what it is would be noise if it were read as raw samples.
    if wire.sniff() or _ffmpeg_knows(wire):
        return Input(open_wire(wire), wire=wire)
    options = {
        "sample_rate": str(spec.rate or SAMPLE_RATE),
        "ch_layout": f"{spec.channels} channels",
        "probesize": "32",
    }
    return Input(_open(wire, format=spec.format, container_options=options), wire=wire)


def _ffmpeg_knows(wire: Wire) -> bool:
    # In LOAS that was joined late, a chance sync word can hide the true ones that follow it.
    verdicts = {_has_track(wire.head(8_192)[start:]) for start in range(0, 4_000, 1_000)}
    # A steady tone can pass for a format's packets, but not for a track in them.
    return True in verdicts or (False in verdicts and bool(_has_track(wire.head(_CHUNK_BYTES))))


def _has_track(data: bytes) -> bool | None:
    """None if it does not even look like one of the probed formats."""
    try:
        with _open(io.BytesIO(data), container_options=_PROBED) as container:
            tracks = container.streams
            return bool(tracks.video) or any(t.codec_context and t.rate for t in tracks.audio)
    except av.EOFError:  # it looks like one, so far with no track
        return False
    except av.FFmpegError:
        return None
