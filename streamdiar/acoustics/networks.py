"""Runs ONNX networks on one thread, and streams those that keep state between calls."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from streamdiar.acoustics.models import ModelError
from streamdiar.acoustics.units import Floats

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when onnxruntime is imported
import onnxruntime

onnxruntime.disable_telemetry_events()  # a program that uses us may have imported it first

WEIGHTS = Path(__file__).with_name("weights")


def open_session(
    path: Path, read: Callable[[Path], str | bytes] = str
) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    try:
        # Its fallback would print to standard output, and try the same provider again.
        return onnxruntime.InferenceSession(
            read(path), options, ["CPUExecutionProvider"], enable_fallback=0
        )
    except Exception as error:  # onnxruntime's errors share no narrower base
        cause = str(error).splitlines()[0].rpartition(":")[2].strip(" .")
        raise ModelError(f"{path} is damaged, or not an ONNX model ({cause})") from error


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass
class Memory:
    """What one stream's last call to a StreamingNetwork left for its next."""

    kept: list[Floats] = field(default_factory=list)


class StreamingNetwork:
    """One of the networks in the wheel. Streams share it, and each brings its own Memory."""

    def __init__(self, name: str) -> None:
        self._session = open_session(WEIGHTS / f"{name}.onnx")
        inputs = self._session.get_inputs()
        self._inputs = [each.name for each in inputs]
        self._outputs = [each.name for each in self._session.get_outputs()]
        self._blank = [np.zeros(each.shape, np.float32) for each in inputs[1:]]

    def __call__(self, banks: Floats, memory: Memory) -> Floats:
        """Take the next [frames, bands] levelled filter banks: a whole number of steps."""
        feed = dict(zip(self._inputs, [banks[None], *(memory.kept or self._blank)], strict=True))
        result, *memory.kept = self._session.run(self._outputs, feed)
        rows: Floats = result[0]
        return rows


class BuiltinNetworks:
    def __init__(self) -> None:
        self.phones = StreamingNetwork("phones")
        self.content = StreamingNetwork("content")
        self.voiceprint = StreamingNetwork("voiceprint")
        self.voiceprint_digest = digest(WEIGHTS / "voiceprint.onnx")
