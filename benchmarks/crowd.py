"""The longest that a step holds up events, with thousands of known speakers."""

import time

import common
import numpy as np
from common import Yardstick, table

from streamdiar.acoustics.units import SAMPLE_RATE, STEP_SAMPLES
from streamdiar.capture import read_recording
from streamdiar.engine import Diarizer, EngineSettings, Models, load_models
from streamdiar.speakers.evidence import DEEP_VOICE, SECONDS, VOICE

MOST_MILLISECONDS = 300


def crowded(models: Models, audio: np.ndarray, count: int) -> Diarizer:
    """An engine that has heard the audio, and knows made-up speakers besides.

    Each is a real one with its voiceprints half replaced, so that many are near the voices on air.
    """
    engine = Diarizer(models, EngineSettings(max_speakers=count))
    engine.push(audio)
    clusterer, random = engine._state.turns.clusterer, np.random.default_rng(0)
    roster = clusterer.roster
    real = roster.final[roster.final[:, SECONDS] > 2]
    while len(roster.ids) < count:
        record = random.choice(real)
        for columns in (VOICE, DEEP_VOICE):
            record[columns] = 0.4 * record[columns] + 0.9 * random.permutation(record[columns])
        clusterer.issued += 1
        row = roster.row(clusterer.issued, len(record))
        roster.final[row] = roster.total[row] = record
    return engine


def step_times(engine: Diarizer, audio: np.ndarray) -> np.ndarray:
    """[steps, 2] milliseconds, on the clock and of CPU."""
    marks = [(time.perf_counter(), time.process_time())]
    for step in audio.reshape(-1, STEP_SAMPLES):
        engine.push(step)
        marks.append((time.perf_counter(), time.process_time()))
    return 1000 * np.diff(marks, axis=0)


def main() -> None:
    yardstick = Yardstick(common.parser(__doc__).parse_args())
    audio = np.concatenate(list(read_recording(yardstick.programmes() / "news-1.wav")))
    before, after = audio[: 600 * SAMPLE_RATE].reshape(2, -1)
    rows, slowest = [], 0.0
    for profile in ("builtin", "neural"):
        models = load_models(profile, yardstick.models())
        for count in (100, 1000, 5000):
            clock, cpu = step_times(crowded(models, before, count), after).T
            cost = cpu.sum() / 1000 / (len(after) / SAMPLE_RATE)
            rows.append([profile, count, clock.max(), cpu.max(), f"{cost:.4f}"])
            slowest = max(slowest, clock.max())
    table(["Profile", "Speakers", "Slowest step, ms", "Its CPU, ms", "Cost"], rows)
    raise SystemExit(int(slowest > MOST_MILLISECONDS))


if __name__ == "__main__":
    main()
