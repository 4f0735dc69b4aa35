"""Commands that enrol, list and forget people."""

import logging
import threading
import time
from functools import cache
from typing import Any

from pydantic import StrictBytes

from streamdiar.engine import Erase, ModelError, Models, People, SetPeople, load_models
from streamdiar.events import SpeakerIdentified
from streamdiar.service.commands import Command, CommandError, Request
from streamdiar.service.commands.correcting import Plan, Signed, settled
from streamdiar.service.commands.fields import Key, Name, Tag
from streamdiar.service.station import Station
from streamdiar.store.database import StoreError
from streamdiar.store.enrolment import (
    EnrolmentError,
    check_likeness,
    check_model,
    check_samples,
    listen,
    load_people,
    renew_print,
    source_of,
    store_person,
)
from streamdiar.store.journal import read_journal
from streamdiar.store.people import changing_people, reading_people, scrub_people

SECONDS_BETWEEN_UPDATES = 5

log = logging.getLogger(__name__)
_load_models = cache(load_models)
_announcing = threading.Lock()  # an older set of people must not reach the engines last


class Recording(Request):
    label: Name
    pcm: StrictBytes


class Add(Request):
    key: Key
    name: Name | None = None
    tags: list[Tag] | None = None
    audio: list[Recording] = []  # noqa: RUF012 (pydantic copies it)
    replace: bool = False


class Import(Request):
    people: list[Add]


class Forget(Signed):
    key: Key


def models_of(station: Station) -> Models:
    try:
        return _load_models(station.profile, station.models)
    except ModelError as error:
        raise CommandError(str(error)) from None


def announce_people(station: Station) -> People:
    """Give every engine the people who are stored now."""
    with _announcing:
        people = load_people(station.folder, models_of(station), stored_only=True)
        station.tell(None, SetPeople(people))
    return people


def enrol_again(station: Station) -> None:
    """Make the voiceprints that the station's model lacks, from the audio that was kept."""
    with reading_people(station.folder) as tables:
        if not tables.enrolled():
            return
        models = models_of(station)
        unheard = tables.unheard_by(models.naming_model)
    if unheard:
        log.info("enrolling people again for this voiceprint model; samples: %d", len(unheard))
    announced = time.monotonic()
    for sample in unheard:
        renew_print(station.folder, *sample, models)
        if sample == unheard[-1] or time.monotonic() > announced + SECONDS_BETWEEN_UPDATES:
            announce_people(station)
            announced = time.monotonic()
    if warning := check_model(station.folder, models):
        log.warning("%s", warning)


def show(station: Station, request: Request) -> dict[str, Any]:
    with reading_people(station.folder) as tables:
        everyone = [(person, tables.samples(key)) for key, person in tables.everyone().items()]
        without_audio = tables.without_audio()
    rows = [
        {
            "key": person.key,
            "name": person.name,
            "tags": list(person.tags),
            "samples": len(samples),
            "without_audio": without_audio[person.key],
            "seconds": round(sum(samples.values()), 1),
        }
        for person, samples in everyone
    ]
    return {"people": rows}


def add(station: Station, request: Add) -> dict[str, Any]:
    result: dict[str, Any] = import_(station, Import(people=[request]))["results"][0]
    if "fault" in result:
        raise CommandError(result["fault"])
    return result


def import_(station: Station, request: Import) -> dict[str, Any]:
    """Each person is stored whole or not at all. One who fails does not stop the others."""
    results = []
    for person in request.people:
        try:
            results.append(_enrol(station, person))
        except (EnrolmentError, StoreError) as error:
            results.append({"key": person.key, "fault": str(error)})
    changed = [result for result in results if result.pop("voice_changed", False)]
    if changed:
        people = announce_people(station)
        for result in changed:
            result["warnings"] += check_likeness(result["key"], people)
    return {"results": results}


def _enrol(station: Station, request: Add) -> dict[str, Any]:
    key, given = request.key, {source_of(each.pcm): each for each in request.audio}
    with reading_people(station.folder) as tables:
        held = tables.samples(key)
    dropped = [source for source in held if request.replace and given and source not in given]
    fresh = [
        listen(each.label, source, each.pcm, models_of(station))
        for source, each in given.items()
        if source not in held
    ]
    warnings = check_samples(fresh, sum(held[each] for each in held if each not in dropped))
    with changing_people(station.folder) as tables:
        outcome = store_person(tables, key, request.name, request.tags, fresh, dropped)
    if outcome == "added" and not fresh:
        warnings.append(f"{key}: has no recording, so is named only where you name a speaker")
    changed = bool(fresh or dropped)
    return {"key": key, "outcome": outcome, "warnings": warnings, "voice_changed": changed}


def forget(station: Station, request: Forget) -> dict[str, Any]:
    """The person's row goes last, so that a failure on the way is mended by asking again."""
    with read_journal(station.folder) as journal:
        streams = [s for s in journal.streams() if request.key in journal.identities(s).values()]
    withdrawn = sum(_erase_speakers(station, stream, request) for stream in streams)
    with reading_people(station.folder) as tables:
        known = tables.person(request.key) is not None
    if known:
        with changing_people(station.folder) as tables:
            tables.drop_person(request.key)
        if station.running:
            announce_people(station)
    scrub_people(station.folder)
    if not known and not streams:
        raise CommandError(f"{request.key}: no such person; `streamdiar people list` has the keys")
    return {"key": request.key, "speakers": withdrawn}


def _erase_speakers(station: Station, stream: str, request: Forget) -> int:
    """A stream's engine has a voiceprint of its own for each speaker who is this person."""
    with settled(station, stream):
        with read_journal(station.folder) as journal:
            named = journal.identities(stream)
            speakers = [speaker for speaker, person in named.items() if person == request.key]
            family = list(speakers)
            for member in family:  # a save may date from before a merge
                family += journal.merged_into(member)
        station.erase(stream, family)
        plan = Plan("forget", {"person": request.key, "speakers": speakers})
        plan.events += [SpeakerIdentified(at=0, speaker=each, person=None) for each in speakers]
        plan.commands += map(Erase, speakers)
        plan.carry_out(station, stream, request)
    return len(speakers)


COMMANDS = {
    "people.list": Command(show),
    "people.add": Command(add, Add, changes=True),
    "people.import": Command(import_, Import, changes=True),
    "people.forget": Command(forget, Forget, changes=True),
}
