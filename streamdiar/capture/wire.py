"""A stream of bytes that cannot seek, for one demuxer after another.

FFmpeg fixes the format and the codec when it opens a stream. When a sender changes them, the bytes
that gave no audio are given again to a new demuxer, so that nothing is lost.
"""

import io
import re
import time
from collections.abc import Iterator
from contextlib import suppress

import av

from streamdiar.acoustics.units import SAMPLE_RATE, STEP_SAMPLES
from streamdiar.capture.base import STALL_SECONDS

_SIGNATURES = re.compile(
    rb"RF64|riff|FORM|caff|\.snd|fLaC|OggS|ID3|FLV\x01|0&\xb2u|\x1aE\xdf\xa3|....ftyp", re.DOTALL
)
_FRAME_STARTS = {"mp3": b"\xff", "aac": b"\xff", "ac3": b"\x0bw"}
# What begins anew in the middle of a stream that began with the key.
_SEAMS = {b"RIFF": re.compile(rb"RIFF....WAVE", re.DOTALL), b"OggS": re.compile(rb"OggS\x00\x02")}
_SEAM_BYTES = 12
_HEADER_BYTES = 512  # each track of an Ogg stream has a first page
_SNIFFED_BYTES = (2_048, 4_096, 8_192)
_TS_PACKET_BYTES = (188, 192)  # M2TS puts a time before each
_PADDING = 0x1FFF  # the last of its 13-bit track numbers
_LONGEST_TRUE_WAV_BYTES = 1 << 30  # a sender that cannot know the length claims 2 or 4 GB
_MOST_FRUITLESS_SECONDS = 3.0
_LONGEST_COUNTED_WAIT_SECONDS = 0.5  # a sender's silence says nothing about its format
_MOST_FRUITLESS_BYTES = 16 << 20


class Wire:
    """A file for `av.open`. It ends at a seam, or when its bytes have stopped giving audio."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self.error: av.FFmpegError | OSError | None = None
        self._chunks = chunks
        self._kept = bytearray()
        # Offsets are in the present demuxer's terms.
        self._kept_from = self._offset = self._heard_to = 0
        self._seam: re.Pattern[bytes] | None = None
        self._seam_at: int | None = None
        self._fruitless_seconds = 0.0
        self._gave_up = False

    def head(self, count: int) -> bytes:
        """The first bytes, before any is read. Waits for them."""
        while len(self._kept) < count and self._receive():
            pass
        return bytes(self._kept[:count])

    def sniff(self) -> tuple[str | None, dict[str, str]] | None:
        """The format and options to open it with, or None if it does not say what it is.

        The format is None where FFmpeg knows it at once. Otherwise FFmpeg would take seconds to be
        sure, or take quiet PCM for MP3.
        """
        head = self.head(_SEAM_BYTES)
        self._seam = _SEAMS.get(head[:4])
        if head.startswith(b"RIFF"):
            return None, _wav_options(self.head(32))
        if _SIGNATURES.match(head):
            return None, {}
        for count in _SNIFFED_BYTES:
            if found := _bare_format(self.head(count)):
                return found, {}
        return None

    def read(self, size: int) -> bytes:
        if self._heard_to > self._kept_from:
            del self._kept[: self._heard_to - self._kept_from]
            self._kept_from = self._heard_to
        start = self._offset - self._kept_from
        patience = _MOST_FRUITLESS_SECONDS if self._heard_to else STALL_SECONDS
        if self._fruitless_seconds > patience or start > _MOST_FRUITLESS_BYTES:
            self._gave_up = True
        if self._gave_up or (start == len(self._kept) and not self._receive()):
            return b""
        if self._seam and self._seam_at is None:
            first = max(0, start - _SEAM_BYTES, _HEADER_BYTES - self._kept_from)
            if seam := self._seam.search(self._kept, first, start + size + _SEAM_BYTES):
                self._seam_at = self._kept_from + seam.start()
        if self._seam_at is not None:
            size = max(0, min(size, self._seam_at - self._offset))
        data = bytes(self._kept[start : start + size])
        self._offset += len(data)
        return data

    def heard(self, offset: int | None) -> None:
        """Audio has come, from the bytes before `offset` if that is known."""
        self._fruitless_seconds = 0.0
        offset = self._offset - _MOST_FRUITLESS_BYTES // 16 if offset is None else offset
        self._heard_to = max(self._heard_to, min(offset, self._offset) - _SEAM_BYTES)

    def give_up(self) -> None:
        self._gave_up = True

    def rewind(self) -> bool:
        """Start again where the audio stopped. False if there is nothing new to try there."""
        start = self._seam_at or (self._heard_to and self._heard_to + _SEAM_BYTES)
        unheard = self._kept_from + len(self._kept) - start
        if not start or not (self._seam_at or self._gave_up or unheard > _SNIFFED_BYTES[-1] * 8):
            return False
        del self._kept[: start - self._kept_from]
        self._kept_from = self._offset = self._heard_to = 0
        self._seam_at, self._gave_up, self._fruitless_seconds = None, False, 0.0
        return True

    def _receive(self) -> bool:
        began = time.monotonic()
        try:
            chunk = next(self._chunks, b"")
        except (av.FFmpegError, OSError) as error:
            # Raised inside FFmpeg, it would cost the audio that the decoder still holds.
            self.error, chunk = error, b""
        self._fruitless_seconds += min(time.monotonic() - began, _LONGEST_COUNTED_WAIT_SECONDS)
        self._kept += chunk
        return bool(chunk)


def _wav_options(head: bytes) -> dict[str, str]:
    """Each packet costs more than its samples, so make few."""
    options = {"max_probe_packets": "1"}
    if int.from_bytes(head[4:8], "little") > _LONGEST_TRUE_WAV_BYTES:
        options["ignore_length"] = "1"
    if head[12:16] == b"fmt ":
        rate, bytes_a_second = (int.from_bytes(head[at : at + 4], "little") for at in (24, 28))
        # A resampler ends each step just after a packet, which then makes it late by its length.
        seconds = STEP_SAMPLES / SAMPLE_RATE / (1 if rate == SAMPLE_RATE else 2)
        options["max_size"] = str(min(max(round(bytes_a_second * seconds), 1_024), 1 << 20))
    return options


def _bare_format(head: bytes) -> str | None:
    """MPEG-TS, MP3, AAC and AC-3 have no header, and may be joined in the middle of a packet."""
    if len(head) < _SNIFFED_BYTES[0]:
        return None
    for size in _TS_PACKET_BYTES:
        for start in range(size):
            if set(head[start::size]) == {0x47} and _counts_up(head[start:], size):
                return "mpegts"
    return next((name for name in _FRAME_STARTS if _mostly_decodes(head, name)), None)


def _counts_up(packets: bytes, size: int) -> bool:
    """Each track of MPEG-TS numbers its packets. A steady tone can mimic the rest of a header."""
    counts: dict[int, int] = {}
    steps = []
    for start in range(0, len(packets) - 3, size):
        track, count = int.from_bytes(packets[start + 1 : start + 3]) & _PADDING, packets[start + 3]
        if track in counts and track != _PADDING:
            steps.append((count - counts[track]) % 16)
        counts[track] = count
    return steps.count(1) >= max(6, 0.8 * len(steps))


def _mostly_decodes(head: bytes, name: str) -> bool:
    sizes = []
    try:
        with av.open(io.BytesIO(head), "r", format=name, metadata_errors="ignore") as container:
            for packet in container.demux(audio=0):
                with suppress(av.FFmpegError):
                    if bytes(packet).startswith(_FRAME_STARTS[name]) and packet.decode():
                        sizes.append(packet.size)
    except av.FFmpegError:
        pass  # the last packet is cut short
    return len(sizes) >= 4 and sum(sizes) > len(head) * 0.6
