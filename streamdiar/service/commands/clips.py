"""Commands that register, list and remove clips."""

from contextlib import suppress
from dataclasses import asdict
from typing import Any, Literal, Self

from pydantic import StrictBytes, model_validator

from streamdiar.acoustics.repeats import Clip, ClipError, make_clip
from streamdiar.engine import AddClip, RemoveClip
from streamdiar.service.commands import Command, CommandError, Request
from streamdiar.service.commands.fields import Id, Key
from streamdiar.service.station import Station
from streamdiar.store.clip_list import list_clips
from streamdiar.store.clips import DEFAULT_KIND, add_clip, remove_clip
from streamdiar.store.journal import read_journal
from streamdiar.store.pcm import from_pcm, to_pcm
from streamdiar.store.recordings import RecordingError, read_range

AIRINGS_TRIED = 10


class Add(Request):
    key: Key
    kind: Literal["advert", "jingle", "song"] | None = None
    replace: bool = False
    pcm: StrictBytes | None = None
    heard: Id | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.pcm is None) == (self.heard is None):
            raise ValueError("give either a recording or the id of a clip that was heard")
        return self


class Remove(Request):
    key: Key


def add(station: Station, request: Add) -> dict[str, Any]:
    kinds = {clip.key: clip.kind for clip in list_clips(station.folder)}
    key, kind = request.key, request.kind or kinds.get(request.key, DEFAULT_KIND)
    try:
        if request.pcm is None:
            clip, pcm = _as_heard(station, request.heard or "", key, kind)
        else:
            clip, pcm = make_clip(key, kind, from_pcm(request.pcm)), request.pcm
        outcome = add_clip(station.folder, clip, pcm, request.replace)
    except ClipError as error:
        raise CommandError(str(error)) from None
    station.tell(None, AddClip(clip))
    return {"key": key, "outcome": outcome}


def _as_heard(station: Station, heard: str, key: str, kind: str) -> tuple[Clip, bytes | None]:
    """From a recording of its fullest airing, or else from the engine's fingerprint of it."""
    with read_journal(station.folder) as journal:
        airings = journal.airings_of(heard)
    if not airings:
        raise ClipError(f"{heard}: no such clip was heard; `streamdiar report repeats` shows ids")
    if len(airings) <= 2 and any(airing.end is None for airing in airings):
        raise ClipError(f"{heard}: its end is not known yet; register it once this airing is over")
    airings.sort(key=lambda airing: (-airing.matched, -airing.start))
    for airing in airings[:AIRINGS_TRIED]:
        if airing.end is not None and airing.matched > 0.95 * airings[0].matched:
            with suppress(RecordingError, ClipError):
                place = airing.stream, airing.start, airing.end
                pcm = to_pcm(read_range(station.folder, *place, whole=True))
                return make_clip(key, kind, from_pcm(pcm)), pcm
    if clip := station.heard_clip(airings[0].stream, key, kind, heard):
        return clip, None
    raise ClipError(f"{heard}: is neither recorded nor within the horizon; register it from a file")


def show(station: Station, request: Request) -> dict[str, Any]:
    return {"clips": [*map(asdict, list_clips(station.folder))]}


def remove(station: Station, request: Remove) -> dict[str, Any]:
    if not remove_clip(station.folder, request.key):
        raise CommandError(f"{request.key}: no such clip; `streamdiar clips list` shows the keys")
    station.tell(None, RemoveClip(request.key))
    return {"key": request.key}


COMMANDS = {
    "clips.add": Command(add, Add, changes=True),
    "clips.list": Command(show),
    "clips.remove": Command(remove, Remove, changes=True),
}
