"""Audio from files, network streams, sound cards and standard input, as 16 kHz mono blocks."""

from streamdiar.capture.base import Block, Down, Lost, Source, SourceError, SourceSpec, Up
from streamdiar.capture.sources import open_source, probe, read_recording

__all__ = [
    "Block",
    "Down",
    "Lost",
    "Source",
    "SourceError",
    "SourceSpec",
    "Up",
    "open_source",
    "probe",
    "read_recording",
]
