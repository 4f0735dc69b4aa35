"""One thread that writes every stream's recording, and prunes the oldest."""

import errno
import logging
import os
import shutil
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from streamdiar.acoustics.units import SAMPLE_RATE, Floats
from streamdiar.store.recordings.segments import (
    LONGEST_SAMPLES,
    Segment,
    all_files,
    list_segments,
    stream_folder,
)

if TYPE_CHECKING:
    from streamdiar.store.recordings.codec import OpusEncoder

log = logging.getLogger(__name__)

_ROUND_SECONDS = 1.0
_IDLE_SECONDS = 15.0  # longer than a bursty source is quiet
_HURRY_SAMPLES = 30 * SAMPLE_RATE  # of one stream, as when a file plays at speed
_MOST_WAITING_SAMPLES = 2_000 * SAMPLE_RATE  # of all streams: 128 MB
_MOST_UTC_ERROR_SECONDS = 0.1
_LEAST_SAMPLES_BY_ONE_CLOCK = 5 * SAMPLE_RATE  # or a hasty sender would get a file for each block
_SPARED_BYTES = 256 << 20  # left for the journal, or a twentieth of a small disk
_RETRY_SECONDS = 3.0
_CLOSING_SECONDS = 5.0


class RecordingSettings(BaseModel):
    """The [recording] table."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)

    enabled: bool = False
    days: float = Field(7.0, gt=0)
    max_gigabytes: float = Field(10.0, gt=0)
    kbps: int = Field(24, ge=8, le=64)


@dataclass
class _Open:
    """A segment that is being written."""

    path: Path
    encoder: "OpusEncoder"
    start: int
    origin: float  # UTC less timeline seconds
    samples: int = 0
    unencoded: list[Floats] = field(default_factory=list)
    size: int = 0
    written_at: float = field(default_factory=time.time)

    def goes_on_at(self, position: int, origin: float) -> bool:
        in_step = abs(origin - self.origin) <= _MOST_UTC_ERROR_SECONDS
        return (
            position == self.start + self.samples
            and self.samples < LONGEST_SAMPLES
            and (in_step or self.samples < _LEAST_SAMPLES_BY_ONE_CLOCK)
        )


@dataclass
class _Track:
    folder: Path
    # Each is a position, its origin in UTC, and audio.
    waiting: list[tuple[int, float, Floats]] = field(default_factory=list)
    overrun: bool = False
    trouble: str | None = None
    retry_at: float = 0.0
    segment: _Open | None = None
    serial: int | None = None


class Recorder:
    def __init__(self, state: Path, settings: RecordingSettings) -> None:
        self.settings = settings
        self._state = state
        self._tracks: dict[str, _Track] = {}
        self._waiting_samples = 0
        self._lock = threading.Lock()
        self._wake = threading.Event()
        self._closing = False
        self._kept: deque[tuple[float, int, str]] = deque()  # time, size and path, oldest first
        self._bytes = 0
        self._prune_trouble: str | None = None
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def tap(
        self, stream: str, utc_of: Callable[[float], float | None]
    ) -> Callable[[int, Floats], None]:
        """A function that takes a position and the audio there, and never waits for the disk."""
        folder = stream_folder(self._state, stream)

        def record(position: int, samples: Floats) -> None:
            seconds = position / SAMPLE_RATE
            origin = (utc_of(seconds) or time.time()) - seconds
            with self._lock:
                track = self._tracks.get(stream) or self._tracks.setdefault(stream, _Track(folder))
                if self._waiting_samples > _MOST_WAITING_SAMPLES:
                    track.overrun = True
                    return
                track.waiting.append((position, origin, samples))
                self._waiting_samples += len(samples)
                if position - track.waiting[0][0] > _HURRY_SAMPLES:
                    self._wake.set()

        return record

    def trouble(self, stream: str) -> str | None:
        """Why the stream is not being recorded as it should be."""
        if (track := self._tracks.get(stream)) is None:
            return None
        if track.overrun:
            return f"{track.folder}: recording has fallen behind; check the disk and the load"
        return track.trouble or self._prune_trouble

    def close(self) -> None:
        self._closing = True
        self._wake.set()
        self._thread.join(_CLOSING_SECONDS)

    def _run(self) -> None:
        counted = last = False
        logged: set[str | None] = set()
        while not last:
            self._wake.wait(_ROUND_SECONDS)
            self._wake.clear()
            last = self._closing
            with self._lock:
                tracks = list(self._tracks.values())
            # A daemon that was told nothing of recording must not prune another's by the defaults.
            if not tracks and not self.settings.model_fields_set:
                continue
            if not counted:
                counted = True
                self._count()
            for track in tracks:
                self._serve(track, last=last)
            self._prune(tracks)
            troubles = {self.trouble(stream) for stream in list(self._tracks)}
            for trouble in filter(None, troubles - logged):
                log.error("%s", trouble)
            logged = troubles

    def _count(self) -> None:
        files = []
        for path in all_files(self._state):
            with suppress(OSError):
                status = path.stat()
                files.append((status.st_mtime, status.st_size, str(path)))
        self._kept = deque(sorted(files))
        self._bytes = sum(size for _, size, _ in files)

    def _serve(self, track: _Track, *, last: bool) -> None:
        with self._lock:
            blocks, track.waiting = track.waiting, []
            self._waiting_samples -= sum(len(samples) for _, _, samples in blocks)
            track.overrun = track.overrun and self._waiting_samples > _MOST_WAITING_SAMPLES / 2
        if time.monotonic() < track.retry_at:
            return
        try:
            if blocks:
                self._check_space()
                for block in blocks:
                    self._add(track, *block)
                self._write(track)
            if blocks or time.monotonic() > track.retry_at + _IDLE_SECONDS:
                track.trouble = None
            if track.segment and (last or time.time() - track.segment.written_at > _IDLE_SECONDS):
                self._end(track)
        except Exception as error:  # whatever it is, the other streams and the pruning must go on
            track.trouble = _explain(track.folder, error)
            track.retry_at = time.monotonic() + _RETRY_SECONDS
            self._shelve(track)

    def _check_space(self) -> None:
        disk = shutil.disk_usage(self._state)
        if disk.free < min(_SPARED_BYTES, disk.total // 20):
            raise OSError(errno.ENOSPC, "the disk is nearly full")

    def _add(self, track: _Track, position: int, origin: float, samples: Floats) -> None:
        while len(samples):
            if track.segment and not track.segment.goes_on_at(position, origin):
                self._end(track)
            segment = track.segment = track.segment or self._begin(track, position, origin)
            piece, samples = np.split(samples, [LONGEST_SAMPLES - segment.samples])
            segment.unencoded.append(piece)
            segment.samples += len(piece)
            position += len(piece)

    def _begin(self, track: _Track, position: int, origin: float) -> _Open:
        from streamdiar.store.recordings.codec import OpusEncoder

        for folder in (track.folder.parent, track.folder):
            folder.mkdir(mode=0o700, exist_ok=True)
        if track.serial is None:
            track.serial = max((each.serial for each in list_segments(track.folder)), default=0)
        track.serial += 1
        utc_ms = round((origin + position / SAMPLE_RATE) * 1_000)
        path = track.folder / Segment(track.serial, position, utc_ms).name
        path.touch(mode=0o600)
        return _Open(path, OpusEncoder(self.settings.kbps), position, origin)

    def _write(self, track: _Track, *, finish: bool = False) -> None:
        segment = track.segment
        assert segment
        audio, segment.unencoded = segment.unencoded, []
        data = segment.encoder.encode(np.concatenate(audio)) if audio else b""
        data += segment.encoder.finish() if finish else b""
        segment.size += len(data)
        segment.written_at = time.time()
        self._bytes += len(data)
        # Without O_CREAT: if it was deleted, the rest of it would not play.
        with os.fdopen(os.open(segment.path, os.O_WRONLY | os.O_APPEND), "wb") as file:
            file.write(data)

    def _end(self, track: _Track) -> None:
        self._write(track, finish=True)
        self._shelve(track)

    def _shelve(self, track: _Track) -> None:
        if segment := track.segment:
            self._kept.append((segment.written_at, segment.size, str(segment.path)))
        track.segment = None

    def _prune(self, tracks: list[_Track]) -> None:
        most_bytes = self.settings.max_gigabytes * 1e9
        oldest = time.time() - self.settings.days * 86_400
        for track in tracks:
            # Only a finished segment can be pruned, so none may be a large part of what is kept.
            if (segment := track.segment) and (
                segment.size > most_bytes / (4 * len(tracks))
                or segment.samples / SAMPLE_RATE > self.settings.days * 86_400 / 4
            ):
                self._serve(track, last=True)
        self._prune_trouble = None
        for _ in range(len(self._kept)):
            written_at, size, path = self._kept[0]
            if self._bytes <= most_bytes and written_at >= oldest:
                break
            try:
                Path(path).unlink(missing_ok=True)
            except OSError as error:
                self._prune_trouble = _explain(Path(path), error)
                break
            self._kept.popleft()
            self._bytes -= size


def _explain(path: Path, error: Exception) -> str:
    cause = getattr(error, "strerror", None) or repr(error)
    return f"{path}: cannot keep the recording ({cause}); check its owner and the free space"
