"""The neural profile's two networks: pyannote segmentation-3.0 and CAM++."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np

from streamdiar.acoustics.features import MEL_BANDS
from streamdiar.acoustics.models import SEGMENTATION_FILE, VOICEPRINT_FILE, ModelError
from streamdiar.acoustics.networks import digest, open_session
from streamdiar.acoustics.units import SAMPLE_RATE, TICK_SAMPLES, Floats

DEEP_VOICEPRINT_SIZE = 192
POWERSET_CLASSES = 7  # nobody; each of three local speakers; each pair of them
SEGMENTATION_HOP, SEGMENTATION_FIELD = 270, 991


@cache
def _frames_to_ticks(frames: int, ticks: int) -> Floats:
    centres = (np.arange(frames) * SEGMENTATION_HOP + SEGMENTATION_FIELD // 2) // TICK_SAMPLES
    inside = centres == np.arange(ticks)[:, None]
    shares: Floats = (inside / inside.sum(axis=1, keepdims=True).clip(1)).astype(np.float32)
    return shares


def _load(
    path: Path, example: Floats, width: int, role: str, read: Callable[[Path], str | bytes] = str
) -> Callable[[Floats], Floats]:
    """Open a model, and try it once so that a wrong file fails now and not on air."""
    session = open_session(path, read)
    name = session.get_inputs()[0].name

    def run(tensor: Floats) -> Floats:
        result: Floats = session.run(None, {name: tensor})[0][0]
        return result

    try:
        output = run(example)
    except Exception as error:  # onnxruntime's errors share no narrower base
        raise ModelError(f"{path} is not a {role} model: it refuses that kind of input") from error
    if output.shape[-1:] != (width,) or not np.isfinite(output).all():
        raise ModelError(f"{path} is damaged, or not a {role} model: it must give {width} numbers")
    return run


class NeuralNetworks:
    def __init__(self, folder: Path) -> None:
        from streamdiar.acoustics.quantise import with_integer_lstms  # protobuf is slow to load

        noise = np.random.default_rng(0).standard_normal(SAMPLE_RATE, np.float32)
        self._segment = _load(
            folder / SEGMENTATION_FILE,
            noise.reshape(1, 1, -1),
            POWERSET_CLASSES,
            "segmentation",
            with_integer_lstms,
        )
        self._embed = _load(
            folder / VOICEPRINT_FILE,
            noise.reshape(1, -1, MEL_BANDS),
            DEEP_VOICEPRINT_SIZE,
            "voiceprint",
        )
        self.voiceprint_digest = digest(folder / VOICEPRINT_FILE)

    def segment(self, samples: Floats) -> Floats:
        """Whole ticks of audio to [ticks, 7] probabilities of the powerset classes."""
        # The network normalises its input too, but not enough for a quiet feed.
        scaled = (samples - samples.mean()) / (samples.std() + 1e-7)
        scores = self._segment(scaled[None, None])
        return _frames_to_ticks(len(scores), len(samples) // TICK_SAMPLES) @ np.exp(scores)

    def voiceprint(self, banks: Floats) -> Floats:
        """[frames, bands] log filter banks to a unit vector; zeros if there is no voice to tell."""
        vector = np.nan_to_num(self._embed((banks - banks.mean(axis=0))[None]), posinf=0, neginf=0)
        unit: Floats = vector / (np.linalg.norm(vector) + np.float32(1e-9))
        return unit
