"""One thread for each source, moving its audio into a ring, and opening it again when it fails."""

import logging
import math
import random
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing

from streamdiar.acoustics.units import SAMPLE_RATE, STEP_SAMPLES, Floats
from streamdiar.capture import Block, Lost, Source, SourceError, SourceSpec, Up, open_source
from streamdiar.capture.base import UnusableSourceError, cut
from streamdiar.capture.clock import Instant, UtcClock
from streamdiar.capture.ring import RingBuffer
from streamdiar.capture.splice import Splicer
from streamdiar.service.processes import join_readers

log = logging.getLogger(__name__)

# A recorder may be writing to a pipe. Holding it to exactly real time would turn our start-up into
# a delay for good, and its card's drift into an overflow.
_PIPE_HEAD_START_SECONDS = 3.0
_PIPE_HASTE = 1.001
# Many streams' full rings would take longer to analyse than anyone waits for a stop.
_BACKLOG_KEPT_AT_STOP_SAMPLES = 4 * SAMPLE_RATE
_FIRST_RETRY_SECONDS = 0.25
_LONGEST_RETRY_SECONDS = 4.0
_SOUND_CONNECTION_SECONDS = 10.0  # one that fails sooner does not reset the back-off
_WAKE_EARLY_SECONDS = 0.02  # audio that is already there then shows that the sender is ahead


class Feed:
    """A live source never waits, and loses what does not fit. A file is paced, and loses none.

    A resumed timeline starts at sample `position`, which aired at `last_utc`. `tap` is given each
    block of audio with its position, and must not wait.
    """

    def __init__(
        self,
        spec: SourceSpec,
        speed: float,
        buffer_seconds: float,
        *,
        name: str = "",
        position: int = 0,
        last_utc: float | None = None,
        anchors: Iterable[Sequence[float]] = (),
        tap: Callable[[int, Floats], None] | None = None,
    ) -> None:
        self.spec = spec
        self.ring = RingBuffer(round(buffer_seconds * SAMPLE_RATE), position)
        self.clock = UtcClock()
        self.live = spec.kind in ("address", "device") or spec.is_session  # until it is open
        self.error: str | None = None  # why it has ended for good
        self.outage: str | None = None  # why it is down for now
        self.reconnections = 0
        self.one_of_many = False  # then it spares the CPU, and its audio comes later
        self.crowded = False  # the process is too busy to read its sources at once
        self._name = name or spec.stem
        self._speed = speed
        self._past = last_utc, anchors
        self._tap = tap
        self._notify: Callable[[], None] = lambda: None
        self._opened: Source | None = None
        self._was_live = self._abandoning = False
        self._splicer: Splicer | None = None
        self._splicing = threading.Lock()
        self._timer: threading.Timer | None = None
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    @property
    def unread_seconds(self) -> float:
        """Of audio that is due, and waits in the network."""
        return self._splicer.behind if self._splicer else 0.0

    def shed(self, keep_seconds: float) -> None:
        """Give up all but the newest audio. What waits in the network goes with its connection."""
        self.ring.shed(round(keep_seconds * SAMPLE_RATE))
        self._abandoning = self.unread_seconds > keep_seconds

    def open_if_quick(self) -> None:
        """Open a local file now. Others may keep us waiting, so their own threads open them."""
        if not self.live and not self.spec.is_pipe:
            try:
                self._opened = open_source(self.spec)
            except SourceError as error:
                self.error = str(error)

    def start(self, notify: Callable[[], None]) -> None:
        """`notify` is called whenever the ring has changed."""
        self._notify = notify
        self._thread.start()

    def stop(self) -> None:
        """The ring ends now, even if the thread is stuck in a read."""
        with self._splicing:
            if self._splicer and self.live:
                self._deliver(self._splicer.stop(Instant.now()))
            self._stopped.set()
            self.ring.close()
        self.ring.cut_short(_BACKLOG_KEPT_AT_STOP_SAMPLES, as_loss=self.live)

    def join(self, deadline: float) -> None:
        if self._thread.is_alive():
            self._thread.join(max(0.0, deadline - time.monotonic()))

    def _run(self) -> None:
        try:
            pause = _FIRST_RETRY_SECONDS
            while self.error is None and not self._stopped.is_set():
                began = time.monotonic()
                if (cause := self._connect()) is None or self._stopped.is_set():
                    break
                if not cause:
                    self._splice(Splicer.abandon)
                    continue
                if self.outage is None and time.monotonic() - began > _SOUND_CONNECTION_SECONDS:
                    pause = _FIRST_RETRY_SECONDS
                self._lose(cause)
                # Uneven, so that a server's many streams do not all come back at one moment.
                self._stopped.wait(pause * random.uniform(0.7, 1.0))
                pause = min(2 * pause, _LONGEST_RETRY_SECONDS)
        finally:
            self.ring.close()
            self._notify()

    def _connect(self) -> str | None:
        """Read the source to its end. Returns why it must be opened again, if it must.

        That is empty if we hung up ourselves.
        """
        try:
            with closing(self._opened or open_source(self.spec)) as source:
                if source.live:
                    return self._follow(source)
                if self._was_live:
                    return f"{self.spec.label}: now gives a recording; check its sender"
                self._play(source)
                return None
        except UnusableSourceError as error:
            self.error = str(error)
            return None
        except SourceError as error:
            cause = str(error)
        except Exception as error:
            # Only where it happened: an error's text may quote the address.
            cause = f"{self.spec.label}: capture failed ({type(error).__name__}); please report it"
            if cause != self.outage:
                log.error("%s", "".join(traceback.format_tb(error.__traceback__)))
        if self.live:
            return cause
        self.error = cause
        return None

    def _lose(self, cause: str) -> None:
        self._splice(Splicer.disconnect)
        if cause != self.outage:
            log.warning("%s: %s (trying again until it is back)", self._name, cause)
        self.outage = cause

    def _follow(self, source: Source) -> str:
        self._was_live, self._abandoning = True, False
        splicer = self._live_splicer()
        splicer.connect(segmented=source.segmented)
        rest_at, may_join = 0, self.spec.kind == "address"
        for block in source.blocks():
            if self._stopped.is_set() or self._abandoning:
                return ""
            if may_join and self.one_of_many:
                join_readers()
                may_join = False
            with self._splicing:
                now = Instant.now()
                ahead = splicer.due(len(block)) - now.steady > _WAKE_EARLY_SECONDS / 2
                self._deliver(splicer.hear(block, now, crowded=self.crowded))
                self._watch_deadline()
                stride = STEP_SAMPLES * (2 if self.one_of_many else 1)
                wake = splicer.due(stride) - _WAKE_EARLY_SECONDS
            # Waking for each packet would cost more than decoding it, so let them gather.
            if splicer.position >= rest_at and not ahead and wake > now.steady:
                rest_at = splicer.position + stride
                time.sleep(max(0.0, wake - time.monotonic()))
        return f"{self.spec.label}: the stream has ended; check its sender"

    def _live_splicer(self) -> Splicer:
        if self._splicer is None:
            last_utc, anchors = self._past
            self.clock.anchors = UtcClock(anchors).anchors
            self._splicer = Splicer(self.clock, self.ring.written, last_utc, Instant.now())
        return self._splicer

    def _splice(self, act: Callable[[Splicer, Instant], list[Block]]) -> None:
        with self._splicing:
            self._deliver(act(self._live_splicer(), Instant.now()))

    def _watch_deadline(self) -> None:
        """Audio that is held must come out even while the source's thread waits in a read."""
        deadline = self._live_splicer().deadline
        if deadline is not None and self._timer is None:
            self._timer = threading.Timer(deadline - time.monotonic(), self._expire)
            self._timer.daemon = True
            self._timer.start()

    def _expire(self) -> None:
        self._splice(Splicer.expire)
        with self._splicing:
            self._timer = None
            self._watch_deadline()

    def _play(self, source: Source) -> None:
        if self.outage:
            self._deliver([Up(0)])
        self.live = False
        piped = self.spec.is_pipe
        rate = SAMPLE_RATE * self._speed * (_PIPE_HASTE if piped else 1)
        head_start = _PIPE_HEAD_START_SECONDS * SAMPLE_RATE if piped else 0
        began = time.monotonic() - (self.ring.written + head_start) / rate
        # Waking costs more than analysing, so a faster pace takes longer strides.
        stride = math.ceil(min(self._speed, SAMPLE_RATE / STEP_SAMPLES)) * STEP_SAMPLES
        for block in source.blocks():
            for piece in cut(block, stride):
                due = began + (self.ring.written + len(piece)) / rate
                if self._stopped.wait(max(0.0, due - time.monotonic())):
                    return
                self._deliver([piece])

    def _deliver(self, blocks: list[Block]) -> None:
        if not blocks or self._stopped.is_set():
            return
        for block in blocks:
            if isinstance(block, Up):
                log.info("%s: %s is back", self._name, self.spec.label)
                self.outage = None
                self.reconnections += 1
            if self._tap and not isinstance(block, Lost):
                self._tap(self.ring.written, block)
            for piece in cut(block, SAMPLE_RATE):
                self.ring.put(piece, wait=not self.live)
        self._notify()
