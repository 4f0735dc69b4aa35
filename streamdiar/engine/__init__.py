"""The `Diarizer`: wires the stages together and turns their decisions into events."""

from streamdiar.acoustics.models import ModelError
from streamdiar.engine.commands import (
    AddClip,
    Command,
    Correction,
    Economise,
    Erase,
    KeepApart,
    LimitHistory,
    Merge,
    Name,
    RemoveClip,
    SetClips,
    SetPeople,
    Settle,
    Unmerge,
    decode_corrections,
    encode_corrections,
)
from streamdiar.engine.diarizer import Diarizer
from streamdiar.engine.enrolment import ADVISED_SPEECH_SECONDS, LEAST_SPEECH_SECONDS, Sample, enrol
from streamdiar.engine.models import load_models
from streamdiar.engine.saved import SavedHistory, SavedSpeakers
from streamdiar.engine.settings import EngineSettings
from streamdiar.engine.snapshot import SnapshotError
from streamdiar.speakers.finder import Models
from streamdiar.speakers.people import People, Voiceprint

__all__ = [
    "ADVISED_SPEECH_SECONDS",
    "LEAST_SPEECH_SECONDS",
    "AddClip",
    "Command",
    "Correction",
    "Diarizer",
    "Economise",
    "EngineSettings",
    "Erase",
    "KeepApart",
    "LimitHistory",
    "Merge",
    "ModelError",
    "Models",
    "Name",
    "People",
    "RemoveClip",
    "Sample",
    "SavedHistory",
    "SavedSpeakers",
    "SetClips",
    "SetPeople",
    "Settle",
    "SnapshotError",
    "Unmerge",
    "Voiceprint",
    "decode_corrections",
    "encode_corrections",
    "enrol",
    "load_models",
]
