"""What all of a daemon's streams share."""

import asyncio
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from streamdiar.service.config import Config
from streamdiar.service.gathering import Gatherer
from streamdiar.service.pool import Pool
from streamdiar.service.scribe import Scribe
from streamdiar.service.storage import StorageWatch
from streamdiar.store.engines import Part
from streamdiar.store.recordings import Recorder

_HISTORY_MB_AT_ONCE = 40


@dataclass
class Rack:
    config: Config
    folder: Path
    temporary: bool
    scribe: Scribe
    pool: Pool
    recorder: Recorder
    gatherer: Gatherer = field(default_factory=Gatherer)
    edition: int = 0  # of the stored people and clips
    started: asyncio.Event = field(default_factory=asyncio.Event)  # sources may be read
    files_may_play: asyncio.Event = field(default_factory=asyncio.Event)
    # By stream, whether it runs or not: held while its engine starts or hears audio.
    turns: defaultdict[str, asyncio.Lock] = field(default_factory=lambda: defaultdict(asyncio.Lock))

    def __post_init__(self) -> None:
        self.storage = StorageWatch(self.scribe)
        # A save is in memory on its way to the disk, so few are under way at once.
        histories = _HISTORY_MB_AT_ONCE // self.config.stream_settings().repeat_memory_mb
        self.writers: dict[Part, asyncio.Semaphore] = {
            "speakers": asyncio.Semaphore(4),
            "history": asyncio.Semaphore(max(1, int(histories))),
        }
