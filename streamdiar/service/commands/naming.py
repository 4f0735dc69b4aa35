"""The command that says who a speaker is, and enrols the person from what was heard."""

from contextlib import suppress
from typing import Any

import numpy as np

from streamdiar.engine import LEAST_SPEECH_SECONDS, Sample
from streamdiar.service.commands import Command
from streamdiar.service.commands.correcting import Plan, Signed, find_speaker, settled
from streamdiar.service.commands.fields import Id, Key, Name, Tag
from streamdiar.service.commands.people import announce_people, models_of
from streamdiar.service.station import Station
from streamdiar.store.enrolment import Offered, check_likeness, listen, store_person
from streamdiar.store.journal import Speaker, read_journal
from streamdiar.store.pcm import to_pcm
from streamdiar.store.people import changing_people
from streamdiar.store.reassigning import end_of
from streamdiar.store.recordings import RecordingError, read_range

RECENT_TURNS = 200
SAMPLED_TURNS = 8
SECONDS_OF_A_TURN = 15


class NameSpeaker(Signed):
    speaker: Id
    key: Key | None
    name: Name | None = None
    tags: list[Tag] | None = None
    enrol: bool = True


def name(station: Station, request: NameSpeaker) -> dict[str, Any]:
    speaker, key = find_speaker(station, request.speaker), request.key
    if station.voiceprint(speaker.stream, speaker.current) is None:
        # Settling retracts a voice that has only talked over others: refuse before storing anyone.
        with settled(station, speaker.stream):
            speaker = find_speaker(station, speaker.current)
    sample, caveat = _sample(station, speaker) if key and request.enrol else (None, None)
    with changing_people(station.folder) as tables, read_journal(station.folder) as journal:
        mistaken = []
        if speaker.person and speaker.person != key:
            sources = tables.samples(speaker.person)
            mistaken = [each for each in sources if journal.current_id(each) == speaker.current]
            tables.drop_samples(speaker.person, mistaken)
        if key and sample and sample.pcm is None and tables.audio(key, sample.source):
            sample = None  # an earlier naming kept audio, which the recording no longer has
        if key:
            store_person(tables, key, request.name, request.tags, [sample] if sample else [])
        has_audio = key and len(tables.samples(key)) > tables.without_audio()[key]
    try:
        with settled(station, speaker.stream):
            current = find_speaker(station, speaker.current).current
            plan = Plan("name", {"speaker": current, "person": key})
            plan.name(current, key)
            plan.carry_out(station, speaker.stream, request)
    finally:  # the samples have changed, even if the journal has failed
        people = announce_people(station) if sample or mistaken else None
    warnings = check_likeness(key, people) if people and key and sample else []
    if caveat and not has_audio:
        warnings.append(f"{current}: {caveat}; add a recording with `streamdiar people add`")
    return {"key": key, "stream": speaker.stream, "speaker": current, "warnings": warnings}


def _sample(station: Station, speaker: Speaker) -> tuple[Offered | None, str | None]:
    """The speaker's voice, from the stream's recording if there is one, and what it lacks."""
    with read_journal(station.folder) as journal:
        turns = sorted(journal.turns_of(speaker.current), key=lambda turn: turn.start)
    spans = [(turn.start, end_of(turn)) for turn in turns[-RECENT_TURNS:]]
    parts = []
    for start, end in sorted(spans, key=lambda span: span[0] - span[1])[:SAMPLED_TURNS]:
        with suppress(RecordingError):
            until = min(end, start + SECONDS_OF_A_TURN)
            parts.append(read_range(station.folder, speaker.stream, start, until))
    if parts:
        pcm = to_pcm(np.concatenate(parts))
        recorded = listen(speaker.current, speaker.current, pcm, models_of(station))
        if recorded.heard.mixed:
            return None, "seems to be several voices, so none of them was enrolled"
        if recorded.heard.voiceprint and recorded.heard.speech_seconds >= LEAST_SPEECH_SECONDS:
            return recorded, None
    seconds = sum(end - start for start, end in spans)
    voiceprint = station.voiceprint(speaker.stream, speaker.current)
    if voiceprint is None or seconds < LEAST_SPEECH_SECONDS:
        return None, "has too little speech to enrol, so the voice will not be recognised elsewhere"
    unrecorded = Offered(speaker.current, speaker.current, None, Sample(voiceprint, seconds, 0))
    return unrecorded, (
        "was not recorded, so the voice is enrolled for this model only, "
        "and will not be recognised after a change of profile"
    )


COMMANDS = {"people.name": Command(name, NameSpeaker, changes=True)}
