"""Commands that reassign turns, merge speakers and undo merges."""

import math
import secrets
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from typing import Any, Self

from pydantic import Field, model_validator

from streamdiar.engine import KeepApart, Merge, Unmerge
from streamdiar.events import SpeakerIdentified, SpeakerMerged, TurnRevised
from streamdiar.service.commands import Command, CommandError, Request
from streamdiar.service.commands.correcting import Plan, Signed, find_speaker, settled
from streamdiar.service.commands.fields import Id, Key, Remark
from streamdiar.service.station import Station
from streamdiar.store.journal import Correction, Reader, Speaker, read_journal
from streamdiar.store.people import list_people
from streamdiar.store.reassigning import SLIVER_SECONDS, end_of, reassigned

LONGEST_RANGE_SECONDS = 86_400


class Explained(Signed):
    why: Remark


class Reassign(Explained):
    turn: Id | None = None
    stream: Id | None = None
    start: float | None = None
    end: float | None = None
    start_utc: float | None = None
    end_utc: float | None = None
    speaker: Id | None = None
    to: Id | None = None
    person: Key | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        given = {name for name, value in self if value is not None}
        if {"to", "person"} <= given:
            raise ValueError("give a speaker or a person to reassign to, not both")
        ranges = ({"stream", "start", "end"}, {"stream", "start_utc", "end_utc"})
        what = given - {"who", "why", "to", "person"}
        if what != {"turn"} and what - {"speaker"} not in ranges:
            raise ValueError("give a turn, or else a stream with a start and an end of one kind")
        if not self.turn and not 0 < self.span[1] - self.span[0] <= LONGEST_RANGE_SECONDS:
            raise ValueError("the end must come after the start, by a day at most")
        return self

    @property
    def span(self) -> tuple[float, float]:
        return self.start or self.start_utc or 0, self.end or self.end_utc or 0


class MergeSpeakers(Explained):
    speaker: Id
    into: Id


class UndoMerge(Explained):
    speaker: Id


class Merges(Request):
    speaker: Id


class Listing(Request):
    stream: Id | None = None
    limit: int = Field(1000, ge=1, le=100_000)


def _fresh_ids(letter: str) -> Iterator[str]:
    prefix = secrets.token_hex(6)
    return (f"{prefix}-{letter}{number}" for number in count(1))


def reassign(station: Station, request: Reassign) -> dict[str, Any]:
    with read_journal(station.folder) as journal:
        stream, start, end = _locate(journal, request)
    if request.person and request.person not in list_people(station.folder):
        raise CommandError(f"{request.person}: no such person; `streamdiar people add` makes one")
    if request.to:
        _check_stream(find_speaker(station, request.to), stream)
    with settled(station, stream, end):
        # A person gets a speaker of their own, as the engine may withdraw any other's name.
        to = find_speaker(station, request.to).current if request.to else next(_fresh_ids("s"))
        with read_journal(station.folder) as journal:
            _, start, end = _locate(journal, request)  # settling may have moved a turn's edges
            turns = journal.turns_between(stream, start + SLIVER_SECONDS, end - SLIVER_SECONDS)
            only = request.speaker and journal.current_id(request.speaker)
        moving = [
            turn
            for turn in turns
            if turn.speaker != to
            and request.turn in (None, turn.id)
            and only in (None, turn.speaker)
        ]
        if not moving:
            raise CommandError(f"{request.turn or stream}: holds no speech there to reassign")
        before = sorted({turn.speaker for turn in moving})
        plan = Plan("reassign", {"start": start, "end": end, "from": before, "speaker": to})
        own = [turn for turn in turns if turn.speaker == to]
        plan.events += reassigned(own + moving, start, end, to, _fresh_ids("t"))
        plan.commands += [KeepApart(speaker, to, start, end) for speaker in before]
        if request.person:
            plan.details["person"] = request.person
            plan.name(to, request.person)
        plan.carry_out(station, stream, request)
    return {"stream": stream, "speaker": to, "turns": len(moving)}


def _locate(journal: Reader, request: Reassign) -> tuple[str, float, float]:
    """The stream, and the stretch of its timeline."""
    if request.stream is None:
        if not (turn := journal.turn(request.turn or "")):
            raise CommandError(f"{request.turn}: no such turn; it may have been revised away")
        return turn.stream, turn.start, end_of(turn)
    if not (standing := journal.streams().get(request.stream)):
        raise CommandError(f"{request.stream}: no such stream in the journal")
    start, end = request.span
    if request.start_utc is not None:
        heard = journal.timeline(request.stream, start, end)
        origins = [
            e.start_utc - e.start for e in heard if isinstance(e, TurnRevised) and e.start_utc
        ]
        origins = origins or [standing.origin_utc]
        start, end = start - origins[0], end - origins[-1]
    return request.stream, start, end


def _check_stream(speaker: Speaker, stream: str) -> None:
    if speaker.stream != stream:
        raise CommandError(
            f"{speaker.id}: is on {speaker.stream}, not {stream}; "
            "to link speakers across streams, name them as one person"
        )


def merge(station: Station, request: MergeSpeakers) -> dict[str, Any]:
    stream = find_speaker(station, request.into).stream
    _check_stream(find_speaker(station, request.speaker), stream)
    with settled(station, stream):
        speaker, into = (find_speaker(station, each) for each in (request.speaker, request.into))
        if speaker.current == into.current:
            raise CommandError(f"{speaker.id} and {into.id} are one speaker already")
        _check_names(station, speaker, into)
        plan = Plan("merge", {"speaker": speaker.current, "into": into.current})
        plan.events.append(SpeakerMerged(at=0, speaker=speaker.current, into=into.current))
        plan.commands.append(Merge(speaker.current, into.current))
        if speaker.person and not into.person:
            plan.details["person"] = speaker.person
            plan.events.append(SpeakerIdentified(at=0, speaker=into.current, person=speaker.person))
        plan.carry_out(station, stream, request)
    return {"stream": stream, "speaker": into.current}


def _check_names(station: Station, *speakers: Speaker) -> None:
    """To have withdrawn a speaker's name is as much a decision as to have given one."""
    with read_journal(station.folder) as journal:
        given = _names_given(journal.corrections(speakers[0].stream))
        names = [
            each.person
            for each in speakers
            if each.person or any(given.get(id, "") is None for id in journal.family(each.current))
        ]
    if len(set(names)) > 1:
        both = (f"{each.id} is {each.person or 'unnamed by an operator'}" for each in speakers)
        raise CommandError(
            f"{' and '.join(both)}; correct the wrong one first, with `streamdiar people name`"
        )


def unmerge(station: Station, request: UndoMerge) -> dict[str, Any]:
    stream, fresh = find_speaker(station, request.speaker).stream, next(_fresh_ids("s"))
    with settled(station, stream):
        speaker = find_speaker(station, request.speaker)
        if speaker.into is None:
            raise CommandError(
                f"{speaker.id}: was not merged into another; "
                f"`streamdiar correct merges {speaker.id}` shows the ids that it took in"
            )
        with read_journal(station.folder) as journal:
            turns, given = journal.turns_of(speaker.id), _names_given(journal.corrections(stream))
        if not turns:
            raise CommandError(
                f"{speaker.id}: has no turns left to take back; "
                "move them with `streamdiar correct reassign` or `correct range`"
            )
        plan = Plan("unmerge", {"merged": speaker.id, "into": speaker.current, "speaker": fresh})
        plan.events += [replace(turn, speaker=fresh) for turn in turns]
        # After a further merge, the voices from before this one no longer describe `current`.
        plan.commands.append(
            Unmerge(speaker.id, speaker.current, fresh)
            if speaker.into == speaker.current
            else KeepApart(speaker.current, fresh)
        )
        if (person := given.get(speaker.id)) and person in list_people(station.folder):
            plan.details["person"] = person
            plan.name(fresh, person)
            if speaker.person == person and speaker.current not in given:
                # It had the name only through the merge, and may yet earn another.
                plan.name(speaker.current, None, pinned=False)
        plan.carry_out(station, stream, request)
    return {"stream": stream, "speaker": fresh, "turns": len(turns)}


def _names_given(corrections: list[Correction]) -> dict[str, str | None]:
    """By speaker, the name that an operator last gave it, or passed on by merging it."""
    details = (correction.details for correction in corrections)
    return {each["speaker"]: each["person"] for each in details if {"speaker", "person"} <= {*each}}


def merges(station: Station, request: Merges) -> dict[str, Any]:
    """The merges into a speaker that can be undone, with what each brought."""
    family, found = [find_speaker(station, request.speaker).current], []
    with read_journal(station.folder) as journal:
        for into in family:
            for speaker in journal.merged_into(into):
                if turns := journal.turns_of(speaker):
                    family.append(speaker)
                    seconds = round(math.fsum(end_of(turn) - turn.start for turn in turns), 3)
                    found.append(
                        {"speaker": speaker, "into": into, "turns": len(turns), "seconds": seconds}
                    )
    return {"merges": found}


def show(station: Station, request: Listing) -> dict[str, Any]:
    with read_journal(station.folder) as journal:
        latest = journal.corrections(request.stream)[-request.limit :]
    rows = [
        {name: getattr(each, name) for name in ("utc", "stream", "who", "why", "action")}
        | {"details": {name: value for name, value in each.details.items() if name != "engine"}}
        for each in latest
    ]
    return {"corrections": rows}


COMMANDS = {
    "correct.reassign": Command(reassign, Reassign, changes=True),
    "correct.merge": Command(merge, MergeSpeakers, changes=True),
    "correct.unmerge": Command(unmerge, UndoMerge, changes=True),
    "correct.merges": Command(merges, Merges),
    "correct.list": Command(show, Listing),
}
