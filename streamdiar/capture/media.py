"""Whatever FFmpeg can read: files, network streams, and standard input."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import av
from av.stream import Discard

from streamdiar.acoustics.units import SAMPLE_RATE
from streamdiar.capture.base import Block, Source, SourceError, SourceSpec
from streamdiar.capture.convert import Converter
from streamdiar.capture.holes import ByteHoles, TimestampHoles
from streamdiar.capture.inputs import open_input, open_wire

# A shorter hole is filled with silence: like a short pause, it should not end a turn.
_SHORTEST_GAP_SECONDS = 0.5
_MOST_READ_ERRORS_IN_A_ROW = 100
_MOST_BAD_PACKETS_IN_A_ROW = 20  # of a stream: by then it is likelier to be another codec


class MediaSource(Source):
    """The main audio track of a file, an address or standard input."""

    def __init__(self, spec: SourceSpec) -> None:
        self._spec = spec
        with self._explained(), ExitStack() as cleanup:
            try:
                self._input = open_input(spec, cleanup)
            except (av.FFmpegError, OSError):
                raise
            except ValueError:  # its text may quote the address
                raise SourceError(f"{spec.label}: is not a usable name; rename it") from None
            cleanup.callback(lambda: self._input.container.close())
            self._choose_track()
            self._cleanup = cleanup.pop_all()
        container, codec = self._input.container, self._track.codec_context
        self.live = self._input.live
        self.segmented = container.format.name == "hls"
        self.description = (
            f"{codec.codec.canonical_name}, {codec.sample_rate} Hz, channels {codec.channels}"
        )
        if container.duration and not self.live:
            self.seconds = container.duration / av.time_base

    def blocks(self) -> Iterator[Block]:
        compressed = not self._track.codec_context.name.startswith("pcm_")
        converter = Converter(self._spec, compressed=compressed)
        wire = self._input.wire
        try:
            with self._explained():
                yield from self._decode(converter)
                while wire and wire.rewind():
                    self._input.container.close()
                    self._input.container = open_wire(wire)
                    self._choose_track()
                    yield from self._decode(converter)
                self._input.raise_any_error()
        except SourceError:
            yield from converter.flush()
            raise
        yield from converter.flush()

    def close(self) -> None:
        self._cleanup.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (av.FFmpegError, OSError) as error:
            raise SourceError(f"{self._spec.label}: {_explain(error, self._spec)}") from None

    def _choose_track(self) -> None:
        streams = self._input.container.streams
        track = streams.best("audio")
        if not isinstance(track, av.AudioStream) or track.codec_context is None:
            raise SourceError(
                f"{self._spec.label}: has no audio that can be decoded; choose a recording"
            )
        self._track = track
        for other in streams:
            if other.index != track.index:
                other.discard = Discard.all

    def _decode(self, converter: Converter) -> Iterator[Block]:
        bare = self._input.container.format.name in ByteHoles.FORMATS
        holes = ByteHoles() if bare else TimestampHoles()
        wire = self._input.wire
        heard, bad_packets, doubtful = False, 0, False
        for packet in self._packets():
            try:
                frames = self._track.decode(packet)
            except av.FFmpegError:
                frames, bad_packets, doubtful = None, bad_packets + 1, bare and bool(wire)
                if bad_packets > _MOST_BAD_PACKETS_IN_A_ROW and (wire or self.live):
                    if wire:
                        wire.give_up()
                    break
            if frames and doubtful:  # another codec's bytes can pass for one frame by chance
                frames, doubtful = None, False
            if missing := holes.before(packet, frames):
                samples = round(missing * SAMPLE_RATE)
                if missing < _SHORTEST_GAP_SECONDS:
                    yield from converter.conceal(samples)
                else:
                    yield from converter.lose(samples, "damaged")
            if frames:
                heard, bad_packets = True, 0
                if wire:
                    wire.heard(None if packet.pos is None else packet.pos + packet.size)
                for frame in frames:
                    yield from converter.convert(frame)
        if wire and not heard and "mp4" in self._input.container.format.name:
            raise SourceError(
                f"{self._spec.label}: is an MP4 whose index follows its audio; "
                "save it as a file first"
            )
        if not heard and (bad_packets or (self.seconds or 0) >= _SHORTEST_GAP_SECONDS):
            raise SourceError(
                f"{self._spec.label}: none of its audio can be decoded; "
                "check that it plays elsewhere"
            )

    def _packets(self) -> Iterator["av.Packet[Any]"]:
        """Every packet, reading on past damage to the container itself."""
        errors = 0
        while errors < _MOST_READ_ERRORS_IN_A_ROW:
            try:
                for packet in self._input.container.demux(self._track):
                    errors = 0
                    yield packet
                return
            except av.InvalidDataError:
                errors += 1
            except IndexError:
                return  # PyAV's way of ending, if a track was added on the way


def _explain(error: av.FFmpegError | OSError, spec: SourceSpec) -> str:
    """The cause and the fix. FFmpeg's own text would show an address's password."""
    if isinstance(error, av.InvalidDataError | av.EOFError):
        return "is not audio in a known format; use WAV, FLAC, MP3, AAC, Opus, MP4 or MPEG-TS"
    if isinstance(error, av.PatchWelcomeError):
        return "changes format midway, or uses one that FFmpeg lacks; save it as one WAV or FLAC"
    if isinstance(error, av.ExitError | TimeoutError):
        return "sent nothing in time; check the address, and that the sender is running"
    if spec.kind == "address":
        cause = error.strerror or "cannot be reached"
        return f"{cause}; check the address, the server and, for https, its certificate"
    return f"{error.strerror}; check the path and its permissions"
