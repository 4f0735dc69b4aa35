"""Rolling recordings of the streams, and stretches cut out of them."""

from streamdiar.store.recordings.cutting import RecordingError, cut_range, read_range
from streamdiar.store.recordings.recorder import Recorder, RecordingSettings

__all__ = ["Recorder", "RecordingError", "RecordingSettings", "cut_range", "read_range"]
