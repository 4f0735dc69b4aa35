"""What all of a daemon's streams share."""

import asyncio
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from streamdiar.service.config import Config
from streamdiar.service.pool import Pool
from streamdiar.service.scribe import Scribe
from streamdiar.store.engines import PARTS, Part
from streamdiar.store.recordings import Recorder


@dataclass
class Rack:
    config: Config
    folder: Path
    temporary: bool
    scribe: Scribe
    pool: Pool
    recorder: Recorder
    edition: int = 0  # of the stored people and clips
    started: asyncio.Event = field(default_factory=asyncio.Event)  # sources may be read
    files_may_play: asyncio.Event = field(default_factory=asyncio.Event)
    # By stream, whether it runs or not: held while its engine starts or hears audio.
    turns: defaultdict[str, asyncio.Lock] = field(default_factory=lambda: defaultdict(asyncio.Lock))
    # One history at a time is in memory on its way to the disk.
    writers: dict[Part, asyncio.Semaphore] = field(
        default_factory=lambda: dict(zip(PARTS, map(asyncio.Semaphore, (4, 1)), strict=True))
    )
