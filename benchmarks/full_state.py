"""A state folder as days on air would leave it, made in seconds from a few minutes of audio."""

import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from repeats import HOUR, spectra, with_history

from streamdiar.acoustics.repeats.fingerprint import Fingerprinter, pack
from streamdiar.acoustics.units import SAMPLE_RATE as RATE
from streamdiar.engine import Diarizer, EngineSettings, SavedHistory, SavedSpeakers, snapshot
from streamdiar.speakers.evidence import DEEP_VOICE, VOICE
from streamdiar.speakers.finder import Models
from streamdiar.store.engines import Header, SavedPart
from streamdiar.store.journal import Entry, Journal
from streamdiar.store.lock import FolderLock

HOURS, TURN_SECONDS = 48, 6


def fill(state: Path, streams: list[str], models: Models, audio: np.ndarray) -> None:
    """Each stream gets 48 h of fingerprints, airings and turns, and the most speakers allowed."""
    engine, random = Diarizer(models, id_prefix="old"), np.random.default_rng(0)
    unused = SavedHistory.load(engine.save_history())
    engine.push(audio[: 180 * RATE])
    count, end = EngineSettings().max_speakers, HOURS * HOUR

    heard = SavedSpeakers.load(engine.save_speakers())
    records = heard.records[random.integers(len(heard.ids), size=count)]
    for columns in (VOICE, DEEP_VOICE):
        records[:, columns] = random.permuted(records[:, columns], axis=1)
    ids = [unused.speaker_ids.name("s", number + 1) for number in range(count)]
    last_heard = random.integers(end, size=count).tolist()
    speakers = SavedSpeakers(models.voiceprint_digests, ids, last_heard, records, {}, [], {}, [])

    fingerprinter = Fingerprinter()
    words, _ = pack(np.concatenate([fingerprinter.push(power) for power in spectra(audio)]))
    starts = np.arange(0, end, step := TURN_SECONDS * RATE)
    turns = np.stack([starts, starts + step, random.integers(count, size=len(starts)) + 1], axis=1)
    history = replace(unused, repeats=with_history(HOURS, words, []), turns=turns)

    at = end / RATE
    with FolderLock(state):
        journal = Journal(state)
        journal.append([Entry(name, [], at, time.time() - at, at) for name in streams])
        journal.close()
        for part, saved in (("speakers", speakers), ("history", history)):
            data = snapshot.dump(saved)
            for name in streams:
                SavedPart(state, name, part).write(Header(at), data)
