"""Enrolling people, and loading their voiceprints for whichever model is in use."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from streamdiar.engine import (
    ADVISED_SPEECH_SECONDS,
    LEAST_SPEECH_SECONDS,
    Models,
    People,
    Sample,
    Voiceprint,
    enrol,
)
from streamdiar.store.database import StoreError
from streamdiar.store.pcm import from_pcm
from streamdiar.store.people import (
    FILE_NAME,
    PeopleTables,
    Person,
    StoredPrint,
    changing_people,
    reading_people,
)

Outcome = Literal["added", "unchanged", "updated"]


class EnrolmentError(ValueError):
    """Samples that a person could not be recognised from."""


@dataclass(frozen=True)
class Offered:
    """A sample that a model has heard, and that is not stored yet. Messages use its `label`."""

    label: str
    source: str
    pcm: bytes | None
    heard: Sample


def source_of(pcm: bytes) -> str:
    return hashlib.sha256(pcm).hexdigest()


def listen(label: str, source: str, pcm: bytes, models: Models) -> Offered:
    return Offered(label, source, pcm, enrol(from_pcm(pcm), models))


def check_samples(samples: Sequence[Offered], seconds_held: float) -> list[str]:
    """The warnings about a person's new samples. Raises EnrolmentError if they will not do."""
    warnings = []
    for each in samples:
        if each.heard.voiceprint is None:
            raise EnrolmentError(f"{each.label}: has too little speech, or none; use another")
        if each.heard.mixed:
            warnings.append(
                f"{each.label}: has several voices and no main one, so nobody will be named from "
                "it; cut out this person's speech, and enrol that with --replace"
            )
        elif each.heard.several_voices:
            warnings.append(
                f"{each.label}: has several voices; the one with {each.heard.speech_seconds:.0f} s "
                f"was enrolled, and {each.heard.other_voices_seconds:.0f} s were left out. "
                "If that may be someone else, cut the recording and enrol it with --replace"
            )
    used = [each for each in samples if not each.heard.mixed]
    seconds = seconds_held + sum(each.heard.speech_seconds for each in used)
    if used and seconds < ADVISED_SPEECH_SECONDS:
        labels = ", ".join(each.label for each in used)
        shortage = f"{labels}: too little speech ({seconds:.1f} s)"
        if seconds < LEAST_SPEECH_SECONDS:
            raise EnrolmentError(
                f"{shortage} to enrol; {LEAST_SPEECH_SECONDS} s is the least, "
                f"and {ADVISED_SPEECH_SECONDS} s is advised"
            )
        warnings.append(f"{shortage} to be named often; {ADVISED_SPEECH_SECONDS} s is advised")
    return warnings


def check_likeness(key: str, people: People) -> list[str]:
    """The warnings about how a person's samples compare with each other, and with everyone's."""
    warnings = []
    if alike := people.alike(key):
        more = f" (and {len(alike) - 1} more)" if alike[1:] else ""
        warnings.append(
            f"{key} and {alike[0]}{more} sound alike, so neither may be named; "
            "check that they are two people, and that each has their own recordings"
        )
    if people.at_odds(key):
        warnings.append(
            f"{key}: the samples do not sound like one voice; enrol the right ones with --replace"
        )
    return warnings


def store_person(
    tables: PeopleTables,
    key: str,
    name: str | None,
    tags: Sequence[str] | None,
    samples: Sequence[Offered] = (),
    dropped: Sequence[str] = (),
) -> Outcome:
    """Add a person, or change them. A name or tags of None are left as they are."""
    known = tables.person(key)
    person = known or Person(key)
    if name is not None:
        person = replace(person, name=name)
    if tags is not None:
        person = replace(person, tags=tuple(sorted(set(tags))))
    if person == known and not samples and not dropped:
        return "unchanged"
    tables.put_person(person)
    tables.drop_samples(key, dropped)
    for each in samples:
        assert each.heard.voiceprint is not None
        model = each.heard.voiceprint.model
        tables.put_sample(each.pcm, _stored(key, each.source, model, each.heard))
    return "updated" if known else "added"


def load_people(state: Path, models: Models, stored_only: bool = False) -> People:
    """Everyone who can be recognised. Writes nothing. Raises StoreError.

    Voiceprints that this model has yet to make are made from the audio, unless `stored_only`.
    """
    with reading_people(state) as tables:
        prints = tables.prints(models.naming_model)
        unheard = [] if stored_only else tables.unheard_by(models.naming_model)
    prints += filter(None, (_heard_again(state, *sample, models) for sample in unheard))
    voiceprints = defaultdict(list)
    for each in prints:
        try:
            if each.voiceprint is not None:
                voiceprints[each.person].append(Voiceprint.from_bytes(each.voiceprint))
        except ValueError:
            raise StoreError(
                f"{state / FILE_NAME}: a voiceprint of {each.person} is damaged; "
                "forget that person, and enrol them again"
            ) from None
    return People(voiceprints, models.naming_model)


def check_model(state: Path, models: Models) -> str | None:
    """The warning about those who were enrolled, but whom this model cannot recognise."""
    with reading_people(state) as tables:
        served = {each.person for each in tables.prints(models.naming_model) if each.voiceprint}
        served |= {
            each[0] for each in tables.unheard_by(models.naming_model) if tables.audio(*each)
        }
        if not (unserved := tables.enrolled() - served):
            return None
    return (
        f"{', '.join(sorted(unserved))}: will not be recognised, as this voiceprint model has no "
        "sample to use; names, tags and past turns stay. Add audio with `streamdiar people add`"
    )


def renew_print(state: Path, person: str, source: str, models: Models) -> None:
    """Store this model's voiceprint of a sample."""
    if made := _heard_again(state, person, source, models):
        with changing_people(state) as tables:
            if tables.audio(person, source) is not None:  # it may have been erased meanwhile
                tables.put_print(made)


def _heard_again(state: Path, person: str, source: str, models: Models) -> StoredPrint | None:
    with reading_people(state) as tables:
        pcm = tables.audio(person, source)
    if pcm is None:
        return None
    return _stored(person, source, models.naming_model, enrol(from_pcm(pcm), models))


def _stored(person: str, source: str, model: str, heard: Sample) -> StoredPrint:
    if heard.voiceprint is None or heard.mixed:  # another model may yet hear one voice in it
        return StoredPrint(person, source, model, 0, None)
    return StoredPrint(person, source, model, heard.speech_seconds, heard.voiceprint.to_bytes())
